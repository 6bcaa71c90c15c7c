"""UOWReg on Colored MNIST: keep the digit, and forget the colour.

    fairjax --config=uowreg_cmnist:cpu --workdir=runs/cmnist --config.data.path=FOLDER

FOLDER holds MNIST's IDX files. Without it, the digits come from TensorFlow Datasets. `demo` and `smoke` use the digits
that scikit-learn bundles. Scores are in docs/results/uowreg.md.
"""

from ml_collections import ConfigDict

from fairjax.config import uowreg
from fairjax.data.formats.digits import BUNDLED

# The authors' code. Its warm-up never ends, so its rate stays at a hundredth of the configured 0.25.
RECIPE = (
    uowreg.AUTHORS
    | uowreg.PROBE
    | {
        "data.name": "colored_mnist",
        "data.coloured": "stroke",
        "data.label_noise": 0.25,
        "data.colour_noise": (0.2, 0.1, 0.9),
        "data.train_images": 0,
        "data.test_images": 0,
        "data.split_seed": 0,
        "data.image_size": 32,
        "data.cache_mb": 128,
        "data.augment": {"degrees": 20.0, "shift": 0.2, "shear_degrees": 10.0, "light": 0.4, "min_zoom": 1.4},
        "data.augment.kornia": True,
        "data.augment.antialias": False,
        "data.last_batch": True,
        "model.name": "lenet",
        "model.width": 32,
        "method.alpha": 0.0,
        "optimizer.learning_rate": 2.5e-3,
        "train.epochs": 100,
        "evaluation.recoloured": True,
    }
)
AS_PRINTED = {"data.coloured": "background", "method.alpha": 0.5}

# One resampling is faster, and a small image needs it smooth. Batches of one size need one compilation.
QUICK = {"data.augment.kornia": False, "data.augment.antialias": True, "data.last_batch": False}
# The views cover the smaller scale of the evaluation.
SMALL = {
    "data.image_size": 20,
    "data.augment.shift": 0.07,
    "data.augment.light": 0.7,
    "model.channels": (32, 64),
    "model.kernels": (5, 3),
    "model.strides": (2, 2),
    "model.batch_norm": False,
    "model.chroma": 1.0,
    "train.batch_size": 128,
    "evaluation.map_points": 1000,
}
# Without a projector the regulariser acts on the features themselves. `matching` undoes the shift between the colours
# with which it would offset their different digits.
CPU = {
    "data.augment.min_zoom": 0.8,
    "model.embedding_size": 64,
    "method.projector": (),
    "method.t": 3 / 64,
    "method.weight": 0.03,
    "method.alpha": 0.3,
    "method.matching": 2.0,
    "optimizer.learning_rate": 3e-3,
    "optimizer.weight_decay": 0.35,
    "train.epochs": 12,
}
# The paper's loss alone, for a few hundred steps. One square layer leaves little room for what it cannot see.
BRIEF = {
    "data.augment.min_zoom": 0.9,
    "model.embedding_size": 32,
    "method.projector": (32,),
    "method.t": 2 / 32,
    "method.weight": 0.03,
    "optimizer.learning_rate": 1.2e-2,
    "optimizer.weight_decay": 1.0,
}
SHORT = BRIEF | {"data.train_images": 8000, "data.test_images": 2000, "train.epochs": 5, "evaluation.map_points": 0}
DEMO = BRIEF | {"data.path": BUNDLED, "train.epochs": 80}
SMOKE = {
    "data.path": BUNDLED,
    "data.image_size": 16,
    "data.train_images": 128,
    "data.test_images": 64,
    "evaluation.classifiers": ("knn",),
    "evaluation.recoloured": False,
    "evaluation.map_points": 50,
}


def get_config(variants: str = "") -> ConfigDict:
    small = uowreg.CPU | QUICK | SMALL
    sizes = {"cpu": small | CPU, "short": small | SHORT, "demo": small | DEMO, "smoke": uowreg.SMOKE | QUICK | SMOKE}
    return uowreg.uowreg_config(variants, RECIPE, size=sizes, recipe={"as_printed": AS_PRINTED})
