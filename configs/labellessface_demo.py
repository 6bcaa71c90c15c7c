"""LabellessFace on generated identities whose hidden groups differ in difficulty. It needs no data.

    fairjax --config=labellessface_demo --workdir=runs/demo-faces

It is sized for a CPU, so the variant `cpu` changes nothing. `rare`, `noisy` and `few_shot` have two groups, one of them
at that disadvantage, and `balanced` has neither at one. The method `oracle` sets the margins from the true groups.

Scores are in docs/results/faces.md.
"""

from ml_collections import ConfigDict

from fairjax.config.encoders import encoder_variants
from fairjax.config.faces import CPU, METHODS, SMOKE, face_config, method_variant
from fairjax.config.variants import split_variants
from fairjax.errors import InputError

# Margins shift the training effort only once confidences are well above 0, so the network is one that fits in seconds.
BALANCED = {
    "data.name": "demo_two_groups",
    "data.test_people_per_group": 200,
    "data.test_images_each": 5,
    "data.affected_share": 0.5,
    "data.affected_images_each": 10,
    "data.affected_variation": 1.0,
    "data.image_size": 16,
    "model.name": "strided_cnn",
    "model.channels": (32, 64),
    "model.kernels": (4, 2),
    "model.strides": (4, 2),
    "model.embedding_size": 32,
    "model.dropout": 0.0,
    "method.scale": 16.0,
    "optimizer.weight_decay": 5e-4,
    "train.epochs": 20,
    "checkpoint.every_epochs": 20,
}
GROUPS = {
    "balanced": BALANCED,
    "rare": BALANCED | {"data.affected_share": 0.1},
    "noisy": BALANCED | {"data.affected_variation": 1.5},
    "few_shot": BALANCED | {"data.images_each": 16, "data.affected_images_each": 3},
}
ORACLE = {"oracle": method_variant("group_margins", reference_coefficient=0.5, affected_coefficient=1.5)}


def get_config(variants: str = "") -> ConfigDict:
    fields = CPU | {
        "data.name": "demo_faces",
        "data.train_people": 300,
        "data.test_people_per_group": 60,
        "data.images_each": 10,
        "data.image_size": 32,
        "data.border": 1,
        "method.gamma": 3.0,  # The paper's 10 saturates here: nearly every coefficient ends at 0 or 2.
        "train.batch_size": 64,
        "train.epochs": 15,
    }
    smoke = SMOKE | {
        "data.train_people": 16,
        "data.test_people_per_group": 4,
        "data.validation": 0.1,
        "checkpoint.every_epochs": 1,
    }
    methods = [name for name in split_variants(variants) if name in METHODS | ORACLE]
    if len(methods) > 1:
        raise InputError(f"The variants {' and '.join(methods)} each set the method. Choose one.")
    sizes = {"cpu": {}, "smoke": smoke}
    return face_config(variants, fields, groups=GROUPS, size=sizes, backbone=encoder_variants(variants), oracle=ORACLE)
