import numpy as np
import pytest
from scipy import stats

from benchmarks import probe_coverage
from benchmarks.odds_coverage import Design, measure
from fairjax.audit.classification.cells import Cells, accuracy_estimate
from fairjax.audit.classification.predictions import Predicted, audit_predictions
from fairjax.report.output import brief_page


@pytest.mark.slow
@pytest.mark.parametrize(
    "design", [Design(2, 4, 20, 1, 0.75, 0), Design(2, 2, 20, 1, 0.75, 0.3), Design(2, 2, 100, 5, 0.9, 0)], ids=str
)
def test_the_intervals_cover_the_truth_and_chance_is_what_fair_classifiers_show(design):
    figures = measure(design, 100, np.random.default_rng(11))
    assert figures["odds"] >= 0.93 and figures["worst"] >= 0.93
    if design.gap == 0:
        assert figures["alarms"] <= 0.1 and figures["chance"] == pytest.approx(figures["value"], rel=0.3)


def test_a_clear_gap_has_a_narrow_interval_that_excludes_zero():
    figures = measure(Design(2, 2, 200, 1, 0.75, 0.3), 10, np.random.default_rng(11))
    assert figures["excludes_0"] == 1 and figures["width"] < 0.2


@pytest.mark.parametrize("right", [150, 197])
def test_an_accuracy_of_independent_examples_has_jeffreys_interval(right):
    estimate = accuracy_estimate(np.arange(200) < right, np.arange(200))
    assert estimate.value == right / 200
    assert estimate.interval == pytest.approx(stats.beta.interval(0.95, right + 0.5, 200.5 - right), abs=0.008)


def test_cells_without_errors_prove_no_fairness():
    label, group = np.arange(40) % 2, np.arange(40) // 20
    odds = Cells(label, label, group, np.arange(40)).equalized_odds()
    assert odds.value == odds.interval[0] == 0 and odds.interval[1] > 0.1


def audited(label, group):
    target = Predicted("smile", ["no", "yes"], label, np.arange(len(label)) % 3 % 2)
    bias = Predicted("site", ["north", "south"], group, group)
    return audit_predictions(target, bias, [], accuracy="accuracy", clusters=np.arange(len(label)), fingerprint="")


def test_results_and_report_give_the_chance_figure_and_count_what_is_left_out():
    label, group = np.repeat([0, 1, 0, -1], 30), np.repeat([0, 1], 60)
    results = audited(label, group)
    odds = results.overall["equalized_odds"]
    assert odds.interval[0] == 0 < odds.chance["median"] < odds.chance["limit"] and len(odds.replicates) == 400
    assert "30 test images have no smile and are not scored for it (south: 30)" in results.warnings[0]
    assert "1 (class, group) cells have no test image, such as (yes, south)" in results.warnings[1]
    assert "by chance" in str(brief_page(results))


def test_equalized_odds_is_undefined_when_no_class_is_in_two_groups():
    results = audited(np.repeat([0, 1], 30), np.repeat([0, 1], 30))
    assert results.overall["equalized_odds"].value is None and "undefined" in str(brief_page(results))


def test_balanced_accuracy_and_parity_are_covered_where_people_repeat_and_a_group_is_rare():
    figures = probe_coverage.measure(2, 100, 4, 0.8, 0.3, 100, np.random.default_rng(11))
    assert figures["balanced"] >= 0.9 and figures["parity"] >= 0.9 and figures["alarms"] > 0.6
