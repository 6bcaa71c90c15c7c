import colorsys

import jax
import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from fairjax.data.pipeline import transforms
from fairjax.data.pipeline.views import DigitViews, EngravingViews, PhotoViews

IMAGE = np.random.default_rng(0).random((12, 12, 3), np.float32)


def views_of(views, image, count=64):
    return np.asarray(jax.jit(jax.vmap(views, (0, None)))(jax.random.split(jax.random.key(0), count), image))


def test_warp_agrees_with_scipy():
    found = jax.jit(lambda image: transforms.warp(image, 20, degrees=25.0, shift=(2.0, -3.0)))(IMAGE)
    canvas = np.pad(IMAGE, ((4, 4), (4, 4), (0, 0)))
    turned = ndimage.rotate(canvas, 25, reshape=False, order=1, mode="grid-constant")
    np.testing.assert_allclose(found, ndimage.shift(turned, (2, -3, 0), order=0), atol=1e-5)


def test_cubic_warp_has_keys_weights_and_reads_black_far_outside():
    spot = np.pad(np.ones((1, 1, 1), np.float32), ((3, 3), (3, 3), (0, 0)))
    shifted = jax.jit(lambda image, by: transforms.warp(image, 7, shift=by, cubic=-0.75))
    expected = [-0.10546875, 0.87890625, 0.26171875, -0.03515625]
    np.testing.assert_allclose(shifted(spot, np.array([0, 0.25]))[3, 2:6, 0], expected, atol=1e-6)
    assert not any(shifted(spot + 1, np.array(by)).any() for by in ([9.5, 0.0], [0.0, -9.5], [-50.0, 50.0]))


def test_crop_agrees_with_pillow():
    found = jax.jit(lambda image: transforms.crop(image, 4, np.array([0.25, 0.0]), np.array([0.5, 0.75])))(IMAGE)
    expected = Image.fromarray(IMAGE[..., 0]).resize((4, 4), Image.Resampling.BILINEAR, (0, 3, 9, 9))
    np.testing.assert_allclose(found[..., 0], expected, atol=1e-5)


def test_blur_agrees_with_scipy():
    expected = ndimage.gaussian_filter(IMAGE, 0.8, radius=3, mode="constant", axes=(0, 1))
    np.testing.assert_allclose(jax.jit(transforms.blur)(IMAGE, 0.8), expected, atol=1e-6)


def test_hue_agrees_with_colorsys():
    colours = np.concatenate([IMAGE.reshape(-1, 3), [[0.5, 0.5, 0.5], [1, 1, 0]]])
    expected = [colorsys.hsv_to_rgb((h - 0.2) % 1, s, v) for h, s, v in (colorsys.rgb_to_hsv(*rgb) for rgb in colours)]
    np.testing.assert_allclose(jax.jit(transforms.hue)(colours, -0.2), expected, atol=1e-5)


def test_digit_views_vary_but_keep_the_colour():
    views = views_of(DigitViews(16, 20, 0.2, 0.4, 10), IMAGE * np.float32([1, 0, 0]))
    assert views.shape == (64, 16, 16, 3) and len(np.unique(views.sum(axis=(1, 2, 3)))) == 64
    assert (views[..., 0] >= views[..., 1]).all() and (views[..., 1] == views[..., 2]).all()


def test_still_kornia_views_are_pillows_resize_of_the_canvas():
    (view,) = views_of(DigitViews(8, 0, 0, 0, 0, kornia=True), IMAGE, 1)
    canvas = np.pad(IMAGE[..., 0], 3)
    zoomed = ndimage.affine_transform(canvas, [1 / 1.4] * 2, 8.5 * (1 - 1 / 1.4), order=1)
    expected = Image.fromarray(zoomed).resize((8, 8), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(view[..., 0], expected, atol=1e-5)


def test_kornia_views_add_brightness_and_then_scale_about_black():
    image = np.full((12, 12, 3), [0, 0.45, 0.3], np.float32)
    black, high, low = views_of(DigitViews(8, 0, 0, 0.25, 0, kornia=True), image, 500)[:, 4, 4].T
    contrast = (high - low) / 0.15
    brightness = low / contrast - 0.3
    np.testing.assert_allclose([contrast.min(), contrast.max()], [0.75, 1.25], atol=0.01)
    np.testing.assert_allclose([brightness.min(), brightness.max()], [-0.25, 0.25], atol=0.01)
    np.testing.assert_allclose(black, contrast * np.maximum(brightness, 0), atol=1e-5)


def test_an_erased_rectangle_covers_its_share():
    views = views_of(EngravingViews(64, 0, 0, 0, 0, 0, 0.1), np.ones((64, 64, 1), np.float32))
    hidden = np.mean(views == 0, axis=(1, 2, 3))
    assert 0.015 < hidden.min() < 0.03 and 0.09 < hidden.max() < 0.11


def test_photo_views_flip_and_turn_grey_as_often_as_asked():
    ramp = np.linspace(0.2, 0.8, 12, dtype=np.float32)[None, :, None] * np.float32([[[1, 0.5, 0.2]]] * 12)
    views = views_of(PhotoViews(8, 0.08, 0.5, 0.4, 0.8, 0.2), ramp, 600)
    assert views.min() >= 0 and views.max() <= 1
    assert np.ptp(views, axis=1).max() < 1e-4  # A crop that reached past the edge would have darker rows.
    assert np.mean(np.ptp(views, axis=-1).max(axis=(1, 2)) == 0) == pytest.approx(0.2, abs=0.05)
    assert np.mean(views[:, 0, 0].sum(-1) > views[:, 0, -1].sum(-1)) == pytest.approx(0.5, abs=0.06)
