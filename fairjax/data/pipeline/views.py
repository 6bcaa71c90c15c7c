"""The random views of UOWReg's experiments. Each is a pure function of a key and one image."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np

from fairjax.data.pipeline import transforms
from fairjax.fusion import materialized
from fairjax.settings import bounded

DIGIT_CANVAS = 1.5
"""The side of the canvas that a digit is padded to, relative to the digit's: 42 pixels for MNIST's 28."""
DIGIT_ZOOM = 1.4


@dataclasses.dataclass(frozen=True)
class _AffineViews:
    """Views of `size` pixels that are moved and relit.

    Attributes:
        degrees: the largest rotation.
        shift: the largest shift, as a share of the side.
        light: brightness and contrast are multiplied by up to 1 ± this.
    """

    size: int
    degrees: float = bounded(at_least=0, at_most=180)
    shift: float = bounded(at_least=0, at_most=0.5)
    light: float = bounded(at_least=0, below=1)

    def _relight(self, image: jax.Array, signed: jax.Array) -> jax.Array:
        # Contrast goes first: its mean makes XLA finish the warp in one loop, which is several times faster on a CPU.
        return transforms.brightness(transforms.contrast(image, 1 + self.light * signed[0]), 1 + self.light * signed[1])


@dataclasses.dataclass(frozen=True)
class DigitViews(_AffineViews):
    """Colored MNIST's views. They never change the hue, so only the loss can remove the colour.

    Attributes:
        min_zoom: each view's zoom is drawn between this and `DIGIT_ZOOM`. The authors' views all have `DIGIT_ZOOM`.
        kornia: warp and relight on the canvas, and resize last. The light changes as in Kornia's `RandomBrightness`
            and `RandomContrast`: the first adds to the pixels, and the second scales them about black.
        antialias: whether that last resize smooths. Kornia's does not, and aligns the corners.
    """

    shear_degrees: float = bounded(at_least=0, at_most=60)
    min_zoom: float = bounded(DIGIT_ZOOM, at_least=0.5, at_most=DIGIT_ZOOM)
    kornia: bool = False
    antialias: bool = True

    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        signed = jax.random.uniform(key, (6,), minval=-1)
        zoom = jax.random.uniform(jax.random.fold_in(key, 1), minval=self.min_zoom, maxval=DIGIT_ZOOM)
        side = round(DIGIT_CANVAS * len(image)) if self.kornia else self.size
        image = transforms.warp(
            image,
            side,
            degrees=self.degrees * signed[0],
            shift=self.shift * side * signed[1:3],
            zoom=zoom * side / (DIGIT_CANVAS * len(image)),
            shear_degrees=self.shear_degrees * signed[3],
        )
        if not self.kornia:
            return self._relight(image, signed[4:])
        image = jnp.clip(materialized(image) + self.light * signed[4], 0, 1)
        image = transforms.brightness(image, 1 + self.light * signed[5])  # Kornia calls this contrast.
        if self.antialias:
            return jax.image.resize(image, (self.size, self.size, image.shape[2]), "linear")
        resize = transforms.interpolation(np.linspace(0, side - 1, self.size), side)
        return jnp.einsum("ij,jkc,lk->ilc", resize, image, resize, precision="highest")


@dataclasses.dataclass(frozen=True)
class EngravingViews(_AffineViews):
    """An engraving as a camera might see it, at its own scale on a black canvas.

    Attributes:
        blur: the largest σ, in pixels.
        noise: the bound of the uniform noise.
        erase: the largest share of the canvas that one rectangle hides. The smallest is a fifth of it.
        pillow: warp as torchvision does a Pillow image: by whole pixels, with a sharper kernel, and to 8 bits.
            Brightness then changes before contrast.
    """

    blur: float = bounded(at_least=0, at_most=2)
    noise: float = bounded(at_least=0, at_most=1)
    erase: float = bounded(at_least=0, at_most=0.5)
    pillow: bool = dataclasses.field(default=False, repr=False)  # Stored runs know their galleries by this repr.

    def __call__(self, key: jax.Array, image: jax.Array, motion: jax.Array | float = 1.0) -> jax.Array:
        """`motion` scales the rotation and the shift."""
        key, noise_key = jax.random.split(key)
        draws = jax.random.uniform(key, (10,))
        signed = 2 * draws - 1
        degrees, shift = motion * self.degrees * signed[0], motion * self.shift * self.size * signed[1:3]
        if self.pillow:
            image = transforms.warp(image, self.size, degrees=degrees, shift=jnp.round(shift), cubic=-1.0)
            image = transforms.brightness(jnp.floor(255 * jnp.clip(image, 0, 1)) / 255, 1 + self.light * signed[4])
            image = transforms.contrast(image, 1 + self.light * signed[3])
        else:
            image = transforms.warp(image, self.size, degrees=degrees, shift=shift, cubic=-0.75)
            image = self._relight(image, signed[3:5])
        if self.blur:
            image = transforms.blur(image, 0.01 + draws[5] * max(self.blur - 0.01, 0))
        image += self.noise * jax.random.uniform(noise_key, image.shape, minval=-1)
        if self.erase:
            image = transforms.erase(image, *transforms.random_box(draws[6:], (self.erase / 5, self.erase), 2.0))
        return jnp.clip(image, 0, 1)


@dataclasses.dataclass(frozen=True)
class PhotoViews:
    """SimCLR's views of a photograph: a crop, a flip, colour jitter, and sometimes grey.

    Attributes:
        min_area: the smallest share of the image that a crop keeps.
        jitter: brightness, contrast and saturation are multiplied by up to 1 ± this, in that order. The hue then
            turns by up to a quarter of it.
    """

    size: int
    min_area: float = bounded(above=0, at_most=1)
    flip_probability: float = bounded(at_least=0, at_most=1)
    jitter: float = bounded(at_least=0, at_most=1)
    jitter_probability: float = bounded(at_least=0, at_most=1)
    grey_probability: float = bounded(at_least=0, at_most=1)

    def __call__(self, key: jax.Array, image: jax.Array) -> jax.Array:
        draws = jax.random.uniform(key, (11,))
        image = transforms.crop(image, self.size, *transforms.random_box(draws[:4], (self.min_area, 1.0), 4 / 3))
        image = jnp.where(draws[4] < self.flip_probability, image[:, ::-1], image)
        change = self.jitter * (2 * draws[5:9] - 1) * (draws[9] < self.jitter_probability)
        image = transforms.contrast(transforms.brightness(image, 1 + change[0]), 1 + change[1])
        image = transforms.hue(transforms.saturation(image, 1 + change[2]), change[3] / 4)
        return jnp.where(draws[10] < self.grey_probability, transforms.grey(image), image)
