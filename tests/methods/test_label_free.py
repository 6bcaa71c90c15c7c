import chex
import jax
import numpy as np
import pytest

from fairjax.data.experiment import build_data
from fairjax.errors import InputError
from fairjax.methods.method import Peers, build_method
from tests import tiny
from tests.methods.test_two_view import BATCH, method_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("coloured", "twin"), [("stroke", "uowreg"), ("nothing", "ow")])
def test_it_is_uowreg_on_coloured_digits_and_ow_on_plain_ones(coloured, twin):
    config, other = (
        tiny.config_of(f"uowreg_cmnist:smoke,{name}", data__coloured=coloured, train__batch_size=128)
        for name in ("label_free", twin)
    )
    data, method, key = build_data(config), build_method(config, 0), jax.random.key(0)
    assert method.fields == ()
    batch = data.feed(0).arrays

    @jax.jit
    def step(state, number):
        keys = jax.random.split(jax.random.fold_in(key, number), (128, 2))
        views = jax.vmap(jax.vmap(data.augment, (0, None)))(keys, batch["image"] / 255)
        outputs = method.model.init_with_output(key, views, train=False, peers=Peers())[0]
        return *method.loss(outputs, {}, state, key), build_method(other, 0).loss(outputs, batch, {}, key)[0]

    state = method.init_state()
    for number in range(12):
        loss, state, logs, expected = step(state, number)
    np.testing.assert_allclose(loss, expected, rtol=1e-6)
    assert (abs(logs["conditional"] - logs["global"]) > 0.1) == (twin == "uowreg")
    assert any("trains like OW" in warning for warning in method.diagnose([logs])) == (twin == "ow")


def test_four_devices_split_the_batch_as_one_does():
    method = method_of("label_free", method__projector=64, method__min_agreement=0)
    gradients, _, logs = tiny.one_step(method, BATCH, devices=1, parallel="jit")
    assert logs["conditional"] != logs["global"]
    for parallel in ("jit", "pmap"):
        found = tiny.one_step(method, BATCH, devices=4, parallel=parallel)
        chex.assert_trees_all_close((found[0], found[2]), (gradients, logs), rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("field", ["method__min_agreement", "method__alpha", "train__batch_size"])
def test_bad_settings_are_refused(field):
    with pytest.raises(InputError, match=field.replace("__", ".")):
        method_of("label_free", **{field: 2 if "agreement" in field else 1})
