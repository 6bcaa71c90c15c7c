"""UOWReg on Synthetic Engraving: recognise a part by its faint imprint, not by the code that dominates the image.

    fairjax --config=uowreg_engraving:cpu --workdir=runs/engraving --config.data.imprints_per_code=2

The data is generated. `cpu` and `short` have easier views than the paper. `registered` has the paper's views, and an
encoder that knows the generator's grid. Scores are in docs/results/uowreg.md.
"""

from ml_collections import ConfigDict

from fairjax.config import uowreg

# The authors' code with its option resnet18. Their default, and the paper's encoder, is DINOv3 ConvNeXt-Small.
RECIPE = uowreg.GPU | {
    "data.name": "engraving",
    "data.imprints_per_code": 2,
    "data.noise": "gaussian",
    "data.steps_per_epoch": 100,
    "data.image_size": 112,
    "data.ramp": 0.0,
    "data.augment": {"degrees": 30.0, "shift": 0.1, "light": 0.3, "blur": 0.5, "noise": 0.05, "erase": 0.1},
    "data.augment.pillow": True,
    "data.repeats": 8,
    "model.name": "resnet18",
    "model.pretrained": uowreg.RESNET18,
    "model.grey_stem": "mean",
    "model.input_mean": "127.5",
    "model.input_std": "127.5",
    "model.embedding_size": 0,
    "method.projector": (256,),
    "method.discrepancy": "sphere_kl",
    "method.t": 2 / 256,
    "method.weight": 1 / 3,
    "method.alpha": 0.25,
    "optimizer.learning_rate": 1e-4,
    "optimizer.warmup_steps": 200,
    "train.batch_size": 128,
    "train.epochs": 40,
    "train.patience": 8,
    "train.monitor": "validation/map_given_code",
    "train.monitor_mode": "max",
    "evaluation.imprints": 100,
    "evaluation.codes": 20,
    "evaluation.codes_each_epoch": 20,
}
AS_PRINTED = {"data.noise": "uniform", "method.weight": 0.05}

FRESH = {"data.augment.pillow": False, "data.repeats": 0, "model.grey_stem": "sum"}
FRESH |= {"model.input_mean": "", "model.input_std": ""}
FROM_SCRATCH = (
    uowreg.CPU
    | FRESH
    | {
        "model.channels": (32, 48, 96),
        "model.kernels": (4, 3, 3),
        "model.strides": (4, 2, 2),
        "model.embedding_size": 256,
        "optimizer.learning_rate": 6e-3,
        "optimizer.weight_decay": 0.05,
        "evaluation.codes_each_epoch": 2,
    }
)
# The paper's views. The encoder is ours: it undoes each view's pose before its first layer.
REGISTERED = FROM_SCRATCH | {"model.name": "registered_cnn", "train.epochs": 4, "evaluation.codes_each_epoch": 5}
# Easier views. A plain CNN finds the imprint only if they begin nearly aligned. Hence the ramp.
CPU = FROM_SCRATCH | {
    "data.image_size": 64,
    "data.ramp": 0.7,
    "data.augment.degrees": 10.0,
    "data.augment.shift": 2 / 64,
    "train.epochs": 10,
}
SHORT = CPU | {"train.epochs": 4}
SMOKE = (
    uowreg.SMOKE
    | FRESH
    | {
        "data.image_size": 64,
        "data.steps_per_epoch": 3,
        "evaluation.imprints": 8,
        "evaluation.codes": 2,
        "evaluation.codes_each_epoch": 1,
    }
)


def get_config(variants: str = "") -> ConfigDict:
    sizes = {"registered": REGISTERED, "cpu": CPU, "short": SHORT, "smoke": SMOKE}
    return uowreg.uowreg_config(variants, RECIPE, size=sizes, recipe={"as_printed": AS_PRINTED})
