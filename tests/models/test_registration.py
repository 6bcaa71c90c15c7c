import jax
import numpy as np
import pytest
from scipy import ndimage

from fairjax.data.experiments import engraver
from fairjax.data.images import Frame
from fairjax.errors import InputError
from fairjax.models.nets.backbones import build_backbone
from fairjax.models.nets.registration import grid_pose, register
from fairjax.models.onnx.export import to_onnx
from tests import tiny
from tests.checkpoints import made_up_weights

register_all = jax.jit(jax.vmap(register))
COUNT = 32


def posed_by_scipy(side, most_degrees, most_shift):
    """Returns engravings, their angles, and views of them that none of our transforms made."""
    random = np.random.default_rng(0)
    rendered = engraver.render(engraver.draw_codes(random, COUNT))
    images = engraver.engrave(random, rendered, engraver.draw_imprints(random, COUNT))[..., 0] / np.float32(255)
    angles = np.linspace(-most_degrees, most_degrees, COUNT)
    views = []
    for image, angle in zip(images, angles, strict=True):
        turned = ndimage.rotate(np.pad(image, (side - 64) // 2), angle, reshape=False)
        views.append(ndimage.shift(turned, random.uniform(-most_shift, most_shift, 2)))
    return images, angles, np.stack(views)


def offsets(registered, images):
    """Returns the whole pixels by which each registered view lies off its engraving."""
    correlation = np.fft.irfft2(np.fft.rfft2(registered[..., 0]) * np.fft.rfft2(images).conj())
    best = np.unravel_index(correlation.reshape(len(images), -1).argmax(axis=1), (64, 64))
    return (np.stack(best) + 32) % 64 - 32


def test_the_angle_is_read_from_the_image():
    _, angles, views = posed_by_scipy(112, 40, 11)
    errors = np.abs(jax.jit(jax.vmap(grid_pose))(views)[0] - angles)
    assert errors.max() < 1.5
    assert np.median(errors) < 0.45  # Without interpolation between the searched angles, it is above 0.5.


@pytest.mark.slow
@pytest.mark.parametrize(("side", "degrees", "shift"), [(112, 30, 11), (70, 3, 2)])
def test_a_view_is_put_back_within_a_pixel_though_dimmed_and_partly_erased(side, degrees, shift):
    images, _, views = posed_by_scipy(side, degrees, shift)
    views = 0.05 + 0.6 * views
    views[:, 20:45, 30:55] = 0
    assert np.abs(offsets(register_all(views[..., None]), images)).max() <= 1


def test_a_blank_view_stays_blank():
    np.testing.assert_array_equal(register_all(np.zeros((COUNT, 112, 112, 1), np.float32)), 0)


def test_the_variant_keeps_the_papers_views_and_loss():
    paper, ours = (tiny.config_of(f"uowreg_engraving:{name}") for name in ("", "registered"))
    assert (ours.data.image_size, ours.data.augment.degrees, ours.data.augment.shift) == (112, 30, 0.1)
    paper.data.augment.pillow = False  # Ours also shifts by parts of a pixel.
    assert (ours.data.augment, ours.data.ramp, ours.method) == (paper.data.augment, 0, paper.method)


@pytest.mark.slow
def test_the_backbone_sees_an_engraving_alike_wherever_it_lies():
    weights = made_up_weights(tiny.config_of("uowreg_engraving:registered").model.to_dict(), Frame(112, channels=1))
    views = posed_by_scipy(112, 0, 0)[2][:2, ..., None]
    embeddings = jax.jit(weights.apply)(weights.variables, np.concatenate([views, np.roll(views, (9, -5), (1, 2))]))
    moved, other = (np.linalg.norm(embeddings[0] - embeddings[row]) for row in (2, 1))
    assert moved < 0.01 * other
    with pytest.raises(InputError, match="cannot be exported"):
        to_onnx(weights, {})


@pytest.mark.parametrize("shape", [(112, 112, 3), (32, 32, 1)])
def test_other_images_are_refused(shape):
    backbone = build_backbone(tiny.config_of("uowreg_engraving:registered").model)
    with pytest.raises(InputError, match="takes engravings"):
        jax.eval_shape(lambda: backbone.init(jax.random.key(0), np.zeros((2, *shape), np.float32), train=False))
