"""UOWReg on your own images, with the recipe that its authors use on CelebA.

    fairjax --config=uowreg_folder:cpu --workdir=runs/mine --config.data.path=FOLDER --config.data.groups=TABLE \
        --config.data.bias=gender,site --config.data.target=smiling

TABLE has a column `path` and one for each attribute. data.path may also be an image set of TensorFlow Datasets.
See docs/how-to/remove-a-bias.md.
"""

from ml_collections import ConfigDict

from fairjax.config import uowreg

RECIPE = uowreg.GPU | uowreg.PHOTOS | {"data.name": "attribute_folder", "data.groups": "", "data.as_listed": False}
# The authors' loss leaves the bias readable in the features. This hides it, down to about what the target reveals.
# Where the two are correlated, that costs accuracy and Equalized Odds, so it is not the default.
HIDE = {
    "model.embedding_size": 64,
    "method.projector": (),
    "method.t": 3 / 64,
    "method.alpha": 0.0,
    "method.weight": 0.15,
    "method.matching": 1.0,
}


def get_config(variants: str = "") -> ConfigDict:
    sizes = {"cpu": uowreg.PHOTOS_CPU, "smoke": uowreg.PHOTOS_SMOKE}
    return uowreg.uowreg_config(variants, RECIPE, size=sizes, recipe={"hide": HIDE})
