import pickle

import jax
import numpy as np
import pytest
from scipy import ndimage, signal

from fairjax.data.experiment import build_data
from fairjax.data.experiments import engraver
from fairjax.errors import InputError
from tests import tiny


def data_of(**fields):
    return build_data(tiny.config_of("uowreg_engraving:smoke", **fields))


def riesz(image, order):
    kernel = np.maximum(np.hypot(*np.mgrid[-32:32, -32:32]), 1) ** (order - 2)
    smooth = signal.fftconvolve(np.tile(image, (3, 3)), kernel)[96:160, 96:160]
    return (smooth - smooth.mean()) / smooth.std()


def stretch(image):
    low, high = np.quantile(image, [0.005, 0.995])
    return np.clip((image - low) / (high - low), 0, 1)


def test_an_engraving_follows_the_recipe_step_by_step():
    code = engraver.draw_codes(np.random.default_rng(0), 1)
    dots = np.zeros((64, 64))
    dots[4::8, 4::8] = 255 * code[0]
    blurred = 10 * ndimage.gaussian_filter(dots, 1.5, mode="wrap", truncate=8)
    relief = riesz(np.clip(ndimage.laplace(blurred, mode="reflect"), 2, 16), 0.3)
    shaded = stretch(20 + 0.8 * relief + np.gradient(relief, axis=0) + 2 * np.gradient(relief, axis=1))
    rendered = engraver.render(code)
    np.testing.assert_allclose(rendered[0], shaded, atol=0.51 / 255)

    field = np.random.default_rng(1).standard_normal((2, 64, 64), np.float32)
    displacement = np.stack([0.7 * riesz(channel, 1) for channel in field])
    warped = ndimage.map_coordinates(rendered[0], np.indices((64, 64)) + displacement, order=1, mode="nearest")
    noisy = stretch(warped) + 0.05 * np.random.default_rng(2).standard_normal((64, 64), np.float32)
    found = engraver.engrave(np.random.default_rng(2), rendered, engraver.draw_imprints(np.random.default_rng(1), 1))
    np.testing.assert_allclose(found[0, ..., 0] / 255, np.clip(noisy, 0, 1), atol=0.52 / 255)


@pytest.mark.parametrize(("per_code", "sizes"), [(2, [2] * 8), (5, [5, 5, 5, 1]), (16, [16])])
def test_a_batch_is_built_by_code(per_code, sizes):
    arrays = data_of(data__imprints_per_code=per_code).feed(0).arrays
    groups = arrays["group"][:, 0]
    assert np.bincount(groups).tolist() == sizes
    codes = engraver.SIZE // 8
    cells = arrays["image"][..., 0].reshape(16, 8, codes, 8, codes).mean(axis=(2, 4)).reshape(16, -1)
    np.testing.assert_array_equal(np.corrcoef(cells) > 0.85, groups[:, None] == groups)
    drawn = engraver.render(arrays["code"].reshape(16, 8, 8).astype(int))
    drawn = drawn.reshape(16, 8, codes, 8, codes).mean(axis=(2, 4))
    np.testing.assert_array_equal(np.corrcoef(cells, drawn.reshape(16, -1))[:16, 16:] > 0.85, groups[:, None] == groups)


def test_every_step_seed_and_split_has_fresh_data_and_a_step_repeats():
    data, other = data_of(), data_of(seed=1, data__imprints_per_code=4)
    batches = [feed(step).arrays["image"][0, ..., 0] for feed in (data.feed, other.feed) for step in (0, 1, 3)]
    assert len({batch.tobytes() for batch in batches}) == 6
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(data.feed))(3).arrays["image"][0, ..., 0], batches[2])
    test, other_test = data.tests["retrieval"].given_code(0), other.tests["retrieval"].given_code(0)
    np.testing.assert_array_equal(test.queries, other_test.queries)
    assert (test.queries != test.candidates).mean() > 0.5
    assert (test.queries != data.validation.given_code(0).queries).mean() > 0.5


def test_motion_ramps_up_in_training():
    still = {f"data__augment__{name}": 0 for name in ("light", "blur", "noise", "erase")}
    data = data_of(data__ramp=0.5, **still)
    levels = [data.feed(step).arrays["image"][0, 0, 0, 1] for step in range(5)]
    assert levels == [26, 102, 178, 255, 255]
    image, view = data.feed(0).arrays["image"][0] / np.float32(255), jax.jit(data.augment)
    changes = [np.abs(view(jax.random.key(0), image * [1, level]) - image[..., :1]).mean() for level in (0, 1, 10)]
    assert changes[0] < 1e-5 < changes[1] < changes[2]


def test_more_imprints_on_a_code_than_fit_a_batch_are_refused():
    with pytest.raises(InputError, match=r"at most train.batch_size"):
        data_of(data__imprints_per_code=17)


def test_the_authors_pool_has_13_batches_that_come_eight_times_in_a_row_with_fresh_noise():
    feed = build_data(tiny.config_of("uowreg_engraving", train__batch_size=2)).feed
    codes = [feed(step).arrays["code"].tobytes() for step in range(200)]
    first, again = (feed(step).arrays["image"][..., 0] / 255 for step in (0, 107))
    assert len(set(codes)) == 13
    assert codes == 2 * [codes[step // 8 * 8] for step in range(100)]
    assert np.std(first - again) == pytest.approx(0.05 * 2**0.5, rel=0.1)
