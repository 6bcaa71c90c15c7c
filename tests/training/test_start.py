import gc

import flax.linen as nn
import pytest

import fairjax
from fairjax.methods import CentreModel
from fairjax.training.trainer import Trainer

pytestmark = pytest.mark.slow


def live_trainers():
    gc.collect()
    return sum(type(each) is Trainer for each in gc.get_objects())


def test_a_run_traces_its_initialisation_once_and_leaves_no_trainer_alive(tmp_path):
    initialisations, before = [], live_trainers()

    def count(call, arguments, options, context):
        if isinstance(context.module, CentreModel) and context.method_name == "__call__":
            initialisations.append(context.module.is_initializing())
        return call(*arguments, **options)

    config = fairjax.load_config("labellessface_demo:smoke", {"method.confidence": "validation"})
    with nn.intercept_methods(count):
        fairjax.train(config, tmp_path)
    assert initialisations == [True, False, False]  # Then one step and one pass over the validation split.
    assert live_trainers() <= before
