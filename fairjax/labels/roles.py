"""The names that columns go by. Case, spaces and punctuation are ignored, so `subject_id` is also `Subject ID`."""

import re

_WORDS_FOR_PERSON = ("identity", "person", "subject", "speaker", "patient", "participant")
PERSON = (*_WORDS_FOR_PERSON, "identities", *(f"{word}_id" for word in _WORDS_FOR_PERSON))
# These name people in some files, and rows or classes in others, so their values must bear them out.
PERSON_OR_ROW = ("name", "id", "folder")
PERSON_OR_CLASS = ("label", "labels", "class")
PATH = (
    *("path", "image", "file", "filename", "image_path", "file_path", "image_id", "image_name", "img"),
    *("img_filename", "paths", "filenames"),
)
PERSONAL_NAME = (*(f"{part}_name" for part in ("first", "last", "full", "given", "family")), "forename", "surname")
"""People share these, so they do not say who is who. A report must not show them."""
IMAGE_NUMBER = "imagenum"
"""With a person's name, this gives the image in `lfw_attributes.txt`."""
ROW_NUMBER = re.compile(
    r"(?i:unnamed.*|level_0|_*index.*|idx|row([ _.]?(names?|id|number|no))?|line|counter|n[or]?\.?|\.\.\.1|#)|X"
)
IDENTIFIER = re.compile(r"(?i:(.*[ _.-])?id)|.*[a-z](Id|ID)")

SPLIT = ("split", "partition")
SPLIT_VALUES = {
    "train": ("train", "training", "0"),
    "validation": ("validation", "valid", "val", "dev", "1"),
    "test": ("test", "testing", "2"),
}
PROTOCOL = (*SPLIT, "role", "fold")
"""Columns that say how a row is used, and not what it shows."""
REMARK = ("note", "notes", "comment", "comments", "remark", "remarks")
AGE = ("age", "age_years", "age_in_years")

EMBEDDING = ("embedding", "embeddings")
EMBEDDING_STEMS = ("e", "emb", "embed", *EMBEDDING)

SCORE = (
    *("score", "scores", "similarity", "cosine", "cosine similarity", "similarity score"),
    *("distance", "distances", "dist", "cosine distance", "euclidean distance", "sc", "llr"),
)
TRUTH = ("same", "is same", "same person", "genuine", "is genuine", "mated", "ground truth")
# Some tools put the truth under these names, and others the system's own decision.
TRUTH_OR_DECISION = ("match", "is match", "label", "labels", "lab", "target", "decision")

# The columns of a production log.
DECISION = ("decision",)
USER = tuple(f"{word}{ending}" for word in ("user", "account", "customer", "member") for ending in ("", "_id", "_name"))
TIME = ("timestamp", "time", "date", "datetime", "when", "ts", "created_at", "event_time")

SIDES = (
    *(("{}1", "{}2"), ("{}a", "{}b"), ("{}x", "{}y"), ("{}left", "{}right"), ("left{}", "right{}")),
    *(("{}1path", "{}2path"), ("ref{}", "com{}"), ("bioref{}", "probe{}"), ("{}0", "{}1")),
)
"""How a table tells a pair's two images apart. deepface has file_x and img1_path, and bob has bio_ref_subject_id."""
PAIR_STEMS = {"id": ("id", *PERSON), "path": (*PATH, "p"), "group": ("group", "att")}
BFW_STEMS = {"g": "gender", "e": "ethnicity"}
