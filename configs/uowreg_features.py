"""UOWReg on features: an .npz file of `embeddings` with an array for each label, or a table. It takes seconds.

    fairjax --config=uowreg_features --workdir=runs/mine --config.data.path=FILE \
        --config.data.bias=gender,age --config.data.target=topic
    fairjax embed runs/mine --data=NEW_FILE --out=fair.npz

The target's labels decide how batches are drawn, unless data.decouple is false.
See docs/how-to/remove-a-bias.md.
"""

from ml_collections import ConfigDict

from fairjax.config import uowreg

RECIPE = uowreg.PROBE | {
    "data.name": "features",
    "data.target": "",
    "data.bias": (),
    "data.features": (),
    "data.ignore": (),
    "data.as_listed": False,
    "data.bins": 5,
    "data.unbinned": (),
    "data.incomplete": "refuse",
    "data.split_by": "",
    "data.test_share": 0.2,
    "data.validation_share": 0.0,
    "data.split_seed": 0,
    "data.decouple": True,
    "data.views": "row",
    "data.augment": {"noise": 1.2, "mask": 0.0},
    "data.steps_per_epoch": 100,
    "data.threads": 1,
    "model.name": "mlp",
    "model.hidden": (),
    "model.embedding_size": 16,
    "model.unit_length": True,
    "method.projector": (),
    "method.t": 0.08,
    "method.alpha": 0.0,
    "method.weight": 0.1,
    "optimizer.learning_rate": 0.01,
    "optimizer.weight_decay": 0.05,
    "optimizer.schedule": "cosine",
    "optimizer.warmup_steps": 20,
    "train.epochs": 4,
    "checkpoint.every_epochs": 100,
    "evaluation.map_points": 0,
}
SMOKE = {"data.steps_per_epoch": 4, "train.epochs": 2, "train.batch_size": 32, "optimizer.warmup_steps": 0}
# No network: the standardised features themselves, for LEACE, for a classifier alone, or to be probed as they are.
RAW = {"model.hidden": (), "model.embedding_size": 0, "model.unit_length": False, "method.projector": (16,)}
# UOWReg and its self-supervised baselines, OW among them, get the same batches, so that they differ in the loss alone.
# The supervised methods draw theirs as published, and `label_free` must not see the bias.
DECOUPLED = ("uowreg", "decorrelated", "simclr", "fscl_dagger", "lejepa", "vicreg")
ON_THE_SPHERE = ("uowreg", "label_free", "decorrelated", "contrastive")


def get_config(variants: str = "") -> ConfigDict:
    config = uowreg.uowreg_config(
        variants,
        RECIPE,
        size={"cpu": {}, "smoke": SMOKE},
        network={"raw": RAW},
        method={"leace": uowreg.LEACE | RAW | {"train.epochs": 1}},
    )
    config.data.decouple = config.method.get("loss", config.method.name) in DECOUPLED
    if config.method.name not in ON_THE_SPHERE or config.method.get("discrepancy") == "gaussian_mmd":
        config.model.unit_length = False
    return config
