"""LabellessFace on your own faces, one subfolder a person. A quarter of the people are held out for the test.

    fairjax --config=labellessface_folder:cpu --workdir=runs/faces --config.data.path=FOLDER

FOLDER may also hold RecordIO or a pack. `data.landmarks_path` aligns photographs, and `data.test_path=A,B` adds test
sets of any kind. With no size variant it is the paper's recipe, for GPUs. With a few dozen people, use the variant
`dinov2`, or `frozen` with a published face model: see docs/how-to/encoders.md.

Scores are in docs/results/faces.md.
"""

from ml_collections import ConfigDict

from fairjax.config.encoders import encoder_variants
from fairjax.config.faces import CPU, GPU, SMOKE, face_config

# For tens or hundreds of people. A low scale and a wide embedding keep features that only unseen people will need.
FEW_PEOPLE = CPU | {
    "data.image_size": 64,
    "data.border": 4,
    "model.embedding_size": 512,
    "method.scale": 8.0,
    "method.gamma": 3.0,  # The paper's 10 saturates within a few epochs here.
    "train.batch_size": 48,
    "train.epochs": 30,
}


def get_config(variants: str = "") -> ConfigDict:
    fields = GPU | {
        "data.name": "face_folder",
        "data.landmarks_path": "",
        "data.heldout": 0.25,
        "data.max_heldout_images": 10_000,
        "data.test_path": (),
        "data.attribute_rule": "positive",
    }
    return face_config(variants, fields, size={"cpu": FEW_PEOPLE, "smoke": SMOKE}, backbone=encoder_variants(variants))
