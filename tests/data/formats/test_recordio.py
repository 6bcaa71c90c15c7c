import pickle

import numpy as np
import pytest

from fairjax.data.experiment import build_data
from fairjax.data.experiments.evaluation_sets import open_images
from fairjax.data.experiments.face_sources import open_people
from fairjax.data.formats.recordio import read_record
from fairjax.data.images import Frame, UnreadableImage
from fairjax.errors import InputError
from tests.face_files import MAGIC, chunks, encoded, face, insightface_records, record, said, write, write_records
from tests.tiny import config_of

LABELS = [3, 3, 7, 7, 7, 40]
IMAGES = [encoded(face(label, row), "PNG") for row, label in enumerate(LABELS)]


def assert_all_read(folder):
    people = open_people("data.path", folder)
    assert people.identity.tolist() == list(map(str, LABELS))
    assert people.labels.tolist() == [0, 0, 1, 1, 1, 2]
    source = pickle.loads(pickle.dumps(people.source))
    assert [encoded(source.read(row), "PNG") for row in people.rows] == IMAGES
    return people


@pytest.mark.parametrize(
    ("written", "payload"),
    [
        (
            "0a23d7ce 1d000000 00000000 0000e040 01000000 00000000 00000000 00000000 61626364 65000000",
            bytes.fromhex("00000000 0000e040 01000000 00000000 00000000 00000000") + b"abcde",
        ),
        (
            "0a23d7ce 04000020 41414141 0a23d7ce 04000040 42424242 0a23d7ce 01000060 43000000",
            b"AAAA" + MAGIC + b"BBBB" + MAGIC + b"C",
        ),
        ("0a23d7ce 06000000 780a23d7 ce790000", b"x" + MAGIC + b"y"),
    ],
)
def test_what_mxnet_wrote(tmp_path, written, payload):
    with write(tmp_path / "a.rec", bytes.fromhex(written)).open("rb") as file:
        assert read_record(file.fileno(), 0) == (payload, len(bytes.fromhex(written)))
    assert chunks(payload) == bytes.fromhex(written)  # So the other tests' writer can be trusted.


LAYOUTS = {
    "insightface": insightface_records(LABELS, IMAGES),
    "plain": {key: record(LABELS[key], key, IMAGES[key]) for key in range(6)},
    "plain with array labels": {key: record([LABELS[key], 1], key, IMAGES[key]) for key in range(6)},
    "keys unsorted from 10": {key + 10: record(LABELS[key], key + 10, IMAGES[key]) for key in (4, 0, 5, 2, 1, 3)},
    "split inside the head": {key: record(LABELS[key], 0xCED7230A, IMAGES[key]) for key in range(6)},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_reads_alike_with_and_without_its_index(tmp_path, layout):
    write_records(tmp_path, LAYOUTS[layout])
    indexed = assert_all_read(tmp_path).source.fingerprint()
    (tmp_path / "train.idx").unlink()
    people = assert_all_read(tmp_path / "train.rec")
    assert people.source.fingerprint() == indexed
    assert not people.doubts


def test_a_record_split_into_empty_parts(tmp_path):
    tails = [bytes(-len(image) % 4) + 2 * MAGIC for image in IMAGES]
    write_records(tmp_path, {key: record(LABELS[key], key, IMAGES[key] + tails[key]) for key in range(6)})
    assert_all_read(tmp_path)


def test_offsets_past_four_gigabytes(tmp_path):
    with (tmp_path / "train.rec").open("wb") as file, (tmp_path / "train.idx").open("w") as index:
        for key, content in LAYOUTS["plain"].items():
            print(key, file.seek(key * (2**30 + 4)), sep="\t", file=index)
            file.write(content)
    assert assert_all_read(tmp_path).source.offsets[-1] > 2**32


def test_keys_that_a_float_cannot_hold(tmp_path):
    first = 2**24 + 11  # The first identity record's key is odd, so key 0 stores it rounded.
    records = {first + row: record(LABELS[row], first + row, IMAGES[row]) for row in range(6)}
    records[0] = record([first + 6, first + 9], 0)
    records |= {first + 6 + person: record([first, first + 2], 0) for person in range(3)}
    write_records(tmp_path, records)
    assert_all_read(tmp_path)


@pytest.mark.parametrize("indexed", [True, False])
@pytest.mark.parametrize("damage", ["cut", "magic"])
def test_damage_is_named_with_record_and_offset(tmp_path, indexed, damage):
    offset = write_records(tmp_path, LAYOUTS["plain"])[4]
    content = (tmp_path / "train.rec").read_bytes()
    write(
        tmp_path / "train.rec",
        content[: offset + 50] if damage == "cut" else content[:offset] + b"?" + content[offset + 1 :],
    )
    if not indexed:
        (tmp_path / "train.idx").unlink()
    with pytest.raises(InputError, match=rf"train.rec, record 4.*offset {offset}: (the file ends|no record begins)"):
        open_people("data.path", tmp_path)


@pytest.mark.parametrize("body", [b"", b"not an image"])
def test_a_bad_image_is_kept_to_be_reported(tmp_path, body):
    offsets = write_records(tmp_path, LAYOUTS["insightface"] | {2: record([3, 1], 2, body)})
    people = open_people("data.path", tmp_path)
    assert people.paths() == [f"record {key}" for key in range(1, 7)]
    with pytest.raises(UnreadableImage, match=f"offset {offsets[2]} of .*train.rec"):
        people.source.read(1)


@pytest.mark.parametrize("label", [-1, 0.5, np.nan, 2**25])
def test_a_label_that_is_no_identity(tmp_path, label):
    write_records(tmp_path, LAYOUTS["plain"] | {2: record(label, 2, IMAGES[2])})
    with pytest.raises(InputError, match=r"record 2, offset \d+: the label"):
        open_people("data.path", tmp_path)


@pytest.mark.parametrize(
    ("index", "message"),
    [("0\t0\n0\t8\n", "line 2: an earlier line has the same key"), ("0\t0\n1\t\n", "line 2"), ("0\n", "line 1")],
)
def test_a_bad_index(tmp_path, index, message):
    write_records(tmp_path, LAYOUTS["plain"])
    write(tmp_path / "train.idx", index)
    with pytest.raises(InputError, match=message):
        open_people("data.path", tmp_path)


@pytest.mark.parametrize(
    ("label", "warning", "people"),
    [
        (lambda key: [4, 5, 16, 16, key, 0.1, 0.1, 0.9, 0.9], "up to 9 labels each", None),
        (lambda key: 0, "has the same label", None),
        (lambda key: [key % 2, 30 + key, 1], "up to 3 labels each", {"0", "1"}),
    ],
    ids=["boxes", "no labels", "attributes"],
)
def test_labels_that_may_be_no_identities(tmp_path, label, warning, people):
    write_records(tmp_path, {key: record(label(key), key, IMAGES[key]) for key in range(6)})
    images = open_images(tmp_path, Frame(16))
    assert (len(images), None if images.identity is None else set(images.identity)) == (6, people)
    assert warning in said(images)


def test_a_short_index_is_noticed(tmp_path):
    offsets = write_records(tmp_path, LAYOUTS["plain"])
    write(tmp_path / "train.idx", "".join(f"{key}\t{offsets[key]}\r\n" for key in range(5)))
    write(tmp_path / "property", "3,112,112\n6\n")
    people = open_people("data.path", tmp_path)
    assert len(people) == 5
    assert "does not list" in said(people, stops_pass=True)
    assert "states 3 people and 6 images, but the records hold 5 images of 2 people" in said(people, stops_pass=True)


def test_orl_as_mxnet_wrote_it_is_the_same_experiment_as_its_folders(shared_data):
    folders, records = (
        build_data(config_of("labellessface_folder:cpu", data__path=shared_data / name)) for name in ("orl", "orl_rec")
    )
    assert [f"s{int(label) + 1}" for label in records.tests["heldout"].identity] == list(
        folders.tests["heldout"].identity
    )
    ours, theirs = records.feed(0).arrays, folders.feed(0).arrays
    np.testing.assert_array_equal(ours["label"], theirs["label"])
    assert np.abs(ours["image"].astype(int) - theirs["image"]).mean(axis=(1, 2, 3)).max() < 1
