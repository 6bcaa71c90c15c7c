"""UOWReg on your own images, with the recipe that its authors use on CelebA.

    fairjax --config=uowreg_folder:cpu --workdir=runs/mine --config.data.path=FOLDER --config.data.groups=TABLE \
        --config.data.bias=gender,site --config.data.target=smiling

TABLE has a column `path` and one for each attribute. data.path may also be an image set of TensorFlow Datasets.
See docs/how-to/remove-a-bias.md.
"""

from ml_collections import ConfigDict

from fairjax.config import uowreg

RECIPE = uowreg.GPU | uowreg.PHOTOS | {"data.name": "attribute_folder", "data.groups": "", "data.as_listed": False}


def get_config(variants: str = "") -> ConfigDict:
    return uowreg.uowreg_config(variants, RECIPE, size={"cpu": uowreg.PHOTOS_CPU, "smoke": uowreg.PHOTOS_SMOKE})
