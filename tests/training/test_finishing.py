"""What a method fits after training is what the run saves and scores."""

import numpy as np
import pytest

import fairjax
from fairjax.data.experiment import build_data
from fairjax.data.experiments import engraver
from fairjax.data.experiments.engraving_sample import EngravingSample
from tests import tiny

pytestmark = pytest.mark.slow


def run_and_data(variant, folder, **fields):
    fields |= {"train__epochs": 1, "evaluation__map_points": 0}
    config = tiny.config_of(f"uowreg_cmnist:smoke,{variant}", **fields)
    return fairjax.train(config, folder), build_data(config)


def embedded(run, dataset):
    return run.model.embed([dataset.image(index) for index in range(len(dataset))])


def test_the_saved_model_of_leace_gives_both_colours_one_mean(tmp_path):
    run, data = run_and_data("leace", tmp_path / "run", train__devices=1)
    features, green = embedded(run, data.splits["train"]), data.splits["train"].fields["group"][:, 0] == 1
    np.testing.assert_allclose(features[green].mean(axis=0), features[~green].mean(axis=0), atol=1e-4)
    assert features.std(axis=0).min() > 0.01 and not run.folder.classifier.exists()


@pytest.mark.four_devices
def test_dfr_saves_and_scores_its_retrained_classifier(tmp_path):
    fields = {"method__held_out": 0.5, "method__retrainings": 1, "method__inverse_penalties": 10}
    run, data = run_and_data("dfr", tmp_path / "run", train__parallel="pmap", train__devices=2, **fields)
    with np.load(run.folder.classifier) as layer:
        kernel, bias, classes = layer["kernel"], layer["bias"], layer["classes"]
    assert classes.tolist() == list("0123456789")
    assert (kernel == 0).any() and run.state.params["Dense_0"]["kernel"].all()  # Only the L1 penalty gives zeros.
    for scale in ("", "_unzoomed"):
        test = data.tests[f"knn{scale}"].test
        right = np.argmax(embedded(run, test) @ kernel + bias, axis=1) == test.fields["label"]
        assert run.results.metrics[f"classifier{scale}/accuracy"] == pytest.approx(right.mean())


def test_engravings_offer_a_fixed_sample_with_its_codes():
    first, second = (build_data(tiny.config_of("uowreg_engraving:smoke", seed=seed)).splits["train"] for seed in (0, 1))
    assert first.fields["code"].shape == (48, 64) and first.fingerprint() == second.fingerprint()
    plain = EngravingSample(first.source.codes, "gaussian", lambda seed, images: images)
    images = np.array([plain.read(index).ravel() for index in range(48)])
    rendered = engraver.render(first.fields["code"].astype(int).reshape(48, 8, 8))
    likeness = np.corrcoef(images, rendered.reshape(48, -1))[:48, 48:]
    assert likeness.argmax(axis=1).tolist() == list(range(48))
