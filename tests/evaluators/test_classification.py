import dataclasses

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from fairjax.data.dataset import ArraySource, Dataset
from fairjax.data.experiments.tasks import ClassificationTask, Names, Probe, ProbeSettings
from fairjax.data.images import Frame
from fairjax.evaluators import classifiers
from fairjax.evaluators.classification import Labels, evaluate, evaluate_answers, probe_features
from fairjax.jobs.writing import write_output
from fairjax.methods.leace import fit_eraser
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import combine
from fairjax.report.output import brief_page

RANDOM = np.random.default_rng(0)
LABEL, GROUPS = RANDOM.integers(0, 3, 300), RANDOM.integers(0, 2, (300, 2))
PIXELS = (RANDOM.integers(0, 90, (300, 3)) + np.c_[40 * LABEL, 160 * GROUPS[:, 0], 0 * LABEL]).astype(np.uint8)
NAMES = Names("kind", ["a", "$b$", "<c>"], {"site": ["north", "south"], "shift": ["day", "night"]})


def embed(images):
    return images.reshape(-1, 3) * np.float32([1, 1000, 0.001]) + np.sin(images.reshape(-1, 3)[:, ::-1], dtype="f")


def task(classifier, label=LABEL, inverse_penalty=1.0, map_points=0):
    dataset = Dataset(ArraySource(PIXELS[:, None, None]), Frame(1), np.arange(300), {"label": label, "group": GROUPS})
    probe = Probe(classifier, 5, inverse_penalty, map_points, thorough=False)
    return ClassificationTask(dataset.take(np.arange(200)), dataset.take(np.arange(200, 300)), NAMES, probe)


@pytest.mark.parametrize(
    ("classifier", "name", "reference"),
    [("knn", "target_accuracy", KNeighborsClassifier(5)), ("probe", "accuracy", LogisticRegression(C=0.05))],
)
def test_agrees_with_scikit_learn_and_leaves_unknown_targets_out(classifier, name, reference):
    label = np.where(np.arange(300) % 7 == 0, -1, LABEL)
    results = evaluate(task(classifier, label, inverse_penalty=0.05), embed)

    features, train = embed(PIXELS), np.arange(300) < 200
    features = StandardScaler().fit(features[train]).transform(features)

    def right(values):
        model = reference.fit(features[train & (values >= 0)], values[train & (values >= 0)])
        return model.predict(features) == values

    scored, correct = ~train & (label >= 0), right(label)
    joint = 2 * GROUPS[:, 0] + GROUPS[:, 1]
    cells = [correct[scored & (label == y) & (joint == b)].mean() for y in range(3) for b in range(4)]
    assert results.metrics[name] == pytest.approx(correct[scored].mean())
    assert results.metrics["worst_group_accuracy"] == pytest.approx(min(cells))
    assert results.metrics["bias_accuracy"] == pytest.approx(right(joint)[~train].mean())
    assert results.metrics["bias_accuracy/site"] == 1 > 0.7 > results.metrics["bias_accuracy/shift"]
    assert results.intervals[name][0] < results.metrics[name] < results.intervals[name][1]
    assert any("fewer than 20 test images" in warning for warning in results.warnings)


def test_constant_features_are_called_collapsed():
    results = evaluate(task("probe", map_points=50), lambda images: np.ones((len(images), 4), np.float32))
    assert any("collapsed" in warning for warning in results.warnings)
    assert results.metrics["equalized_odds"] == 0


@pytest.mark.slow
def test_the_report_has_the_map_coloured_both_ways(tmp_path):
    write_output(OutputFolder(tmp_path), combine({"knn": evaluate(task("knn", map_points=40), embed)}))
    figure, page = (tmp_path / "figures/knn_tsne.svg").read_text(), (tmp_path / "report.html").read_text()
    assert all(text in figure for text in ("By kind", "By site &amp; shift", "$b$", "south &amp; night"))
    assert "&lt;c&gt;" in page and "<c>" not in page


def test_only_the_nonlinear_classifier_adds_metrics_and_it_changes_none():
    def metrics(*classifiers):
        settings = ProbeSettings(split="test", classifiers=classifiers, neighbours=5, inverse_penalty=1.0, map_points=0)
        tasks = settings.tasks(task("knn").reference, task("knn").test, Names("", [], NAMES.groups))
        return combine({name: evaluate(each, embed) for name, each in tasks.items()})

    plain, thorough = metrics("knn", "probe"), metrics("knn", "nonlinear")
    assert {key.metric for key in plain.estimates} == {"bias_accuracy"}
    assert plain.metrics.items() < thorough.metrics.items() and plain.intervals.items() < thorough.intervals.items()
    assert {"probe/bias_accuracy_nonlinear", "knn/bias_balanced_accuracy/site"} < thorough.intervals.keys()


def test_the_thorough_figures_agree_with_scikit_learn():
    random = np.random.default_rng(1)
    group = (random.random(600) < 0.25).astype(int)
    label = (random.random(600) < 0.2 + 0.5 * group).astype(int)
    features = random.normal(size=(600, 4)) * (1 + group[:, None] * [0, 0, 2, 2]) + label[:, None] * [1, 1, 0, 0]
    fit, test = ({"label": label[rows], "group": group[rows, None]} for rows in (slice(300), slice(300, 600)))
    labels = Labels(fit, test, Names("kind", ["a", "b"], {"site": ["north", "south"]}), "")
    results = probe_features(Probe("probe", 5, 1.0, 0, True), features[:300].copy(), features[300:].copy(), labels)

    def answer(model, values, inputs=features):
        return make_pipeline(StandardScaler(), model).fit(inputs[:300], values[:300]).predict(inputs[300:])

    expected = {}
    for suffix, kind in {"": LogisticRegression, "_nonlinear": SVC}.items():
        for prefix, values in {"": label, "bias_": group}.items():
            expected[f"{prefix}accuracy{suffix}"] = accuracy_score(values[300:], answer(kind(), values))
            balanced = answer(kind(class_weight="balanced"), values)
            expected[f"{prefix}balanced_accuracy{suffix}"] = balanced_accuracy_score(values[300:], balanced)
        rates = [answer(kind(), label)[group[300:] == site].mean() for site in (0, 1)]
        expected[f"demographic_parity{suffix}"] = abs(rates[0] - rates[1])
    from_target = answer(DecisionTreeClassifier(class_weight="balanced"), group, label[:, None])
    expected["bias_balanced_accuracy_floor"] = balanced_accuracy_score(group[300:], from_target)
    expected["bias_accuracy_floor"] = accuracy_score(
        group[300:], answer(DecisionTreeClassifier(), group, label[:, None])
    )
    assert {name: results.metrics[name] for name in expected} == pytest.approx(expected)
    assert results.notes["chance_level"]["bias_accuracy_nonlinear"] == np.mean(group[300:] == 0)
    assert results.notes["chance_level"]["bias_balanced_accuracy"] == 0.5
    assert results.intervals.keys() == results.replicates.keys() == results.metrics.keys()


def test_balanced_neighbours_divide_their_votes_by_the_size_of_each_class():
    reference, values = np.arange(10.0)[:, None], np.array([1, 1, 0, 0, 0, 0, 0, 0, 0, 0])
    plain, balanced = classifiers.nearest_neighbours(reference, np.array([[0.0], [9]]), (None, "balanced"), 5)(values)
    assert plain.tolist() == [0, 0] and balanced.tolist() == [1, 0]


def test_the_capped_machine_keeps_a_rare_group_and_says_that_it_sampled(monkeypatch):
    monkeypatch.setattr(classifiers, "MOST_SVM_ROWS", 60)
    random, values, notes = np.random.default_rng(2), (np.arange(3000) % 100 == 0).astype(int), []
    reference, test = random.normal(size=(2, 3000, 2)) + 1.5 * values[:, None]
    plain, balanced = classifiers.support_vector_machine(reference, test, (None, "balanced"), notes)(values)
    assert balanced_accuracy_score(values, balanced) > 0.75 and np.mean(plain == values) > 0.98
    assert "at most 60 examples" in notes[0].text


def test_another_classifiers_answers_are_scored_without_a_probe_of_the_bias():
    results = evaluate_answers(task("probe"), np.where(GROUPS[200:, 0] == 0, LABEL[200:], 0))
    assert results.metrics["accuracy"] == np.mean((GROUPS[200:, 0] == 0) | (LABEL[200:] == 0))
    assert results.metrics["worst_group_accuracy/site"] == 0 and "bias_accuracy" not in results.metrics
    assert "reveal" not in str(brief_page(results))


def probed(features, fields, fitted, classifier="probe", **changes):
    """Probes features whose first `fitted` rows a method has trained on. Each image is its row number."""
    rows = np.arange(len(features))
    pixels = np.c_[rows // 256, rows % 256, 0 * rows].astype(np.uint8)[:, None, None]
    dataset = Dataset(ArraySource(pixels), Frame(1), rows, {"label": np.full(len(rows), -1), **fields})
    settings = ProbeSettings(split="test", classifiers=(classifier,), neighbours=1, inverse_penalty=1, map_points=0)
    names = Names("", [], {"site": ["north", "south"]})
    task = settings.tasks(dataset.take(rows[:fitted]), dataset.take(rows[fitted:]), names)[classifier]
    return evaluate(dataclasses.replace(task, **changes), lambda images: features[images[:, 0, 0] @ [256, 1, 0]])


def test_a_bias_that_an_eraser_hid_only_in_its_own_rows_is_found():
    random = np.random.default_rng(0)
    site = random.integers(0, 2, (1080, 1))
    features = random.normal(size=(1080, 64)) + 0.7 * site
    mean, matrix = fit_eraser(features[:80], site[:80])
    erased = features - (features - mean) @ matrix
    folds = PredefinedSplit(classifiers.deal_folds(site[80:], np.arange(1000), 5))
    scaled = StandardScaler().fit(erased[:80]).transform(erased[80:])
    expected = cross_val_score(LogisticRegression(max_iter=1000), scaled, site[80:, 0], cv=folds).mean()
    results = probed(erased, {"group": site}, 80)
    assert expected > 0.7
    assert results.metrics["bias_accuracy"] == pytest.approx(expected, abs=0.005)
    assert not results.doubts
    assert probed(erased, {"group": site}, 80, unseen=None).metrics["bias_accuracy"] < 0.55
    assert any(doubt.stops_pass for doubt in probed(erased[:100], {"group": site[:100]}, 80).doubts)


def test_a_probe_is_never_scored_on_a_person_that_it_was_fitted_on():
    random, person = np.random.default_rng(0), np.arange(1200) // 4
    features, site = random.normal(size=(300, 8))[person], random.integers(0, 2, (300, 1))[person]
    assert probed(features, {"group": site, "cluster": person}, 200, "knn").metrics["bias_accuracy"] < 0.6
    assert probed(features, {"group": site}, 200, "knn").metrics["bias_accuracy"] > 0.95


def test_cross_validation_widens_the_intervals_of_the_bias_alone():
    plain = task("knn")
    results = [evaluate(one, embed) for one in (plain, dataclasses.replace(plain, unseen=plain.test))]
    widths = [np.ptp(one.intervals["bias_accuracy/shift"]) for one in results]
    assert widths[1] / widths[0] == pytest.approx(2**0.5, rel=0.1)
    assert results[0].intervals["target_accuracy"] == results[1].intervals["target_accuracy"]
