"""LabellessFace on LFW's development split, whose training and test people are apart.

    fairjax --config=labellessface_lfw:cpu --workdir=runs/lfw --config.data.path=FOLDER

FOLDER holds LFW's images, peopleDevTrain.txt and pairsDevTest.txt. Add --config.data.groups=lfw_attributes.txt for
errors by attribute.

Scores are in docs/results/faces.md.
"""

from ml_collections import ConfigDict

from fairjax.config.encoders import encoder_variants
from fairjax.config.faces import CPU, GPU, SMOKE, face_config


def get_config(variants: str = "") -> ConfigDict:
    fields = GPU | {
        "data.name": "lfw",
        "data.people": "peopleDevTrain.txt",
        "data.pairs": "pairsDevTest.txt",
        "data.crop": 134 / 250,  # The face; the rest of an LFW photograph is background.
        "data.min_images": 2,
        "data.landmarks_path": "",
        "data.min_attribute_images": 101,  # The paper keeps attributes with more than 100 samples.
    }
    cpu = CPU | {"train.batch_size": 128, "train.epochs": 30}
    return face_config(variants, fields, size={"cpu": cpu, "smoke": SMOKE}, backbone=encoder_variants(variants))
