"""UOWReg on CelebA: probe for one attribute after removing another.

    fairjax --config=uowreg_celeba:big_nose --workdir=runs/celeba --config.data.path=FOLDER

FOLDER holds the original files or Kaggle's copy. Without it, the data comes from TensorFlow Datasets. data.target and
data.bias take any of the 40 attributes. This has run only on generated files in CelebA's layouts, so it has no score.
"""

from ml_collections import ConfigDict

from fairjax.config import uowreg

RECIPE = uowreg.GPU | uowreg.PHOTOS | {"data.name": "celeba", "data.target": "Attractive", "data.bias": ("Male",)}
RECIPE |= {"data.last_batch": True}
SMALL = {"data.last_batch": False}  # Batches of one size need one compilation.


def get_config(variants: str = "") -> ConfigDict:
    return uowreg.uowreg_config(
        variants,
        RECIPE,
        size={"cpu": uowreg.PHOTOS_CPU | SMALL | {"train.epochs": 4}, "smoke": uowreg.PHOTOS_SMOKE | SMALL},
        task={"attractive": {}, "big_nose": {"data.target": "Big_Nose", "evaluation.inverse_penalty": 0.001}},
        recipe={"as_printed": {}},  # Here the paper's text and the authors' code agree.
    )
