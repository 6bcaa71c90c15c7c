"""A reassuring verdict on a bias needs the same evidence as a pass."""

import numpy as np
import pytest

from fairjax.audit.classification.predictions import CHANCE_LEVEL, ClassificationFindings, Predicted, audit_predictions
from fairjax.audit.classification.readability import Probes, Readability
from fairjax.doubts import Doubt
from fairjax.metrics.classification import demographic_parity
from fairjax.outputs.results import Estimate, Results


def readability(nonlinear, floor=None, doubts=(), linear=(0.46, 0.54)):
    results = Results()
    for suffix, interval in {"": linear, "_nonlinear": nonlinear, "_floor": floor}.items():
        if interval:
            results.add(f"bias_balanced_accuracy{suffix}", Estimate(np.mean(interval), interval))
    results.sections[CHANCE_LEVEL] = {"bias_balanced_accuracy": 0.5}
    findings = ClassificationFindings("accuracy", None, Predicted("site", ["a", "b"], np.arange(2)), None)
    return Probes(results, None, findings).verdicts(doubts)[0].readability


@pytest.mark.parametrize(
    ("interval", "floor", "expected"),
    [
        ((0.48, 0.58), None, Readability.NEAR_CHANCE),
        ((0.45, 1.0), None, Readability.CANNOT_TELL),
        ((0.05, 0.15), None, Readability.CANNOT_TELL),
        ((0.51, 0.55), None, Readability.READABLE),
        ((0.70, 0.80), (0.70, 0.78), Readability.NEAR_FLOOR),
        ((0.70, 0.95), (0.70, 0.78), Readability.PERHAPS_PAST_FLOOR),
        ((0.80, 0.90), (0.70, 0.78), Readability.READABLE),
    ],
)
def test_only_a_bounded_interval_reassures(interval, floor, expected):
    assert readability(interval, floor) is expected


def test_a_doubt_in_scope_stops_only_the_reassuring_verdicts():
    stopping = [Doubt("A column is left out.", stops_pass=True)]
    others = [Doubt("Noted.", stops_pass=False), Doubt("Few people.", stops_pass=True, families=("age",))]
    assert readability((0.48, 0.58), doubts=stopping) is Readability.CANNOT_TELL
    assert readability((0.70, 0.80), (0.70, 0.78), stopping) is Readability.PERHAPS_PAST_FLOOR
    assert readability((0.80, 0.90), doubts=stopping) is Readability.READABLE
    assert readability((0.48, 0.58), doubts=others) is Readability.NEAR_CHANCE


def test_a_group_of_few_people_stops_a_pass_on_its_attribute():
    truth = (np.arange(100) < 4).astype(int)
    bias = Predicted("site", ["a", "b"], truth, truth, truth)
    results = audit_predictions(None, bias, [], accuracy="accuracy", clusters=np.arange(100), fingerprint="")
    assert [(doubt.stops_pass, doubt.families) for doubt in results.doubts] == [(True, ("site",))]


@pytest.mark.parametrize("groups", range(2, 12))
def test_equal_shares_have_a_gap_of_exactly_zero(groups):
    assert demographic_parity(np.outer(np.arange(1, groups + 1), [1, 2, 7])[None]) == 0


def test_digits_are_judged_by_their_recoloured_probes():
    results = {name: Results() for name in ("probe", "knn", "probe_recoloured", "knn_recoloured")}
    for one in results.values():
        one.add("bias_accuracy_nonlinear", Estimate(0.5))
        one.details = ClassificationFindings("accuracy", None, Predicted("colour", ["a", "b"], np.arange(2)), None)
    probes = Probes.among(results)
    assert probes.main is results["probe_recoloured"]
    assert probes.knn is results["knn_recoloured"]
