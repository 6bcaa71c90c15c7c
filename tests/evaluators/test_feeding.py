import contextlib

import numpy as np
import pytest

import fairjax
from fairjax.data.dataset import ArraySource, Dataset
from fairjax.data.images import Frame
from fairjax.embedding.feeding import check_feeding
from fairjax.embedding.function import FunctionModel
from fairjax.errors import InputError
from fairjax.labels.pairs import Pairs
from tests.models.test_onnx import foreign

RANDOM = np.random.default_rng(0)
IDENTITY = np.arange(80) // 2
PIXELS = (RANDOM.integers(140, 240, (40, 4, 4, 3))[IDENTITY] + RANDOM.integers(0, 9, (80, 4, 4, 3))).astype(np.uint8)
DATASET = Dataset(ArraySource(PIXELS), Frame(4), np.arange(80))
LISTED = Pairs(np.column_stack([np.arange(79), np.arange(1, 80)]), IDENTITY[:-1] == IDENTITY[1:])
# It needs pixels above 120, so only unscaled ones work, and the graph does not say so.
WANTS_BYTES = "a = Clip(data, low) out = Flatten(a)"


def model_of(tmp_path, nodes, **feeding):
    path = foreign(tmp_path, "(float[N,3,4,4] data) => (float[N,48] out) <float low = {150}>", nodes)
    return fairjax.load_model(path, **feeding)


@pytest.mark.parametrize("labels", [(IDENTITY, None), (None, LISTED)], ids=["identities", "pairs"])
def test_the_convention_that_works_is_named(tmp_path, labels):
    with pytest.raises(InputError, match=r"fed wrongly.*0\.0% with --mean=0 --std=1 --channels=rgb"):
        check_feeding(model_of(tmp_path, WANTS_BYTES), DATASET, *labels)


@pytest.mark.parametrize(("noise", "is_refused"), [(0.5, True), (0.4, False)], ids=["many pairs", "a few pairs"])
def test_a_small_loss_is_named_only_if_it_is_beyond_chance(noise, is_refused):
    random = np.random.default_rng(0)
    centres, errors = random.normal(size=(40, 16))[IDENTITY], random.normal(size=(80, 16))
    model = FunctionModel(lambda images: centres + errors * (noise if images.dtype == np.uint8 else 0.1))
    with pytest.raises(InputError, match=r"its EER is [1-4]\.\d%") if is_refused else contextlib.nullcontext():
        assert not check_feeding(model, DATASET, IDENTITY)


def test_a_model_that_is_fed_well_draws_no_warning(tmp_path):
    assert not check_feeding(model_of(tmp_path, WANTS_BYTES, mean=0, std=1), DATASET, IDENTITY)


def test_no_convention_is_named_for_a_model_that_none_helps(tmp_path):
    (doubt,) = check_feeding(model_of(tmp_path, "a = Sub(data, data) out = Flatten(a)"), DATASET, IDENTITY)
    assert doubt.stops_pass
    assert "near chance" in doubt.text
    assert "--channels" not in doubt.text


@pytest.mark.parametrize("identity", [None, np.arange(80), np.zeros(80, int)], ids=["none", "all differ", "one person"])
def test_labels_that_allow_no_trial_are_passed_over(tmp_path, identity):
    assert not check_feeding(model_of(tmp_path, WANTS_BYTES), DATASET, identity)
