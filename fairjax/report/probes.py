"""Sets the linear, k-NN and non-linear probes side by side, and says whether the bias is still readable."""

import dataclasses
from collections.abc import Iterator, Mapping

import numpy as np

from fairjax.audit.classification.predictions import CHANCE_LEVEL, ClassificationFindings
from fairjax.metrics.classification import demographic_parity
from fairjax.outputs.results import Estimate, MetricKey, Results
from fairjax.report.numbers import estimate_cell, percent, span
from fairjax.report.page import Section
from fairjax.report.tables import DisplayTable, as_paragraph, as_text

_KINDS = {"accuracy": "plain", "balanced_accuracy": "balanced"}
_TITLES = (
    "The bias is not shown to be readable",
    "The bias is readable, but perhaps only through the target",
    "The bias is still readable",
)
_GAPS = {
    "worst_group_accuracy": "worst group",
    "equalized_odds": "Equalized Odds",
    "demographic_parity": "demographic parity",
}


@dataclasses.dataclass(frozen=True)
class _Probes:
    """The results of the evaluator `probe`, and of `knn` if it ran."""

    main: Results
    knn: Results | None
    findings: ClassificationFindings

    def estimates(self, metric: str, attribute: str = "") -> dict[str, Estimate]:
        """Returns one metric, by probe."""
        found = {"linear": self.main.estimate(MetricKey(metric, attribute=attribute))}
        if self.knn is not None:
            name = "target_accuracy" if metric == "accuracy" else metric
            found["k-NN"] = self.knn.estimate(MetricKey(name, attribute=attribute))
        return found | {"non-linear": self.main.estimate(MetricKey(f"{metric}_nonlinear", attribute=attribute))}

    def chance(self, metric: str, attribute: str = "") -> float:
        return self.main.notes[CHANCE_LEVEL][str(MetricKey(metric, attribute=attribute))]

    def floor(self, metric: str, attribute: str) -> Estimate | None:
        return self.main.estimates.get(MetricKey(f"{metric}_floor", attribute=attribute))

    @property
    def biases(self) -> dict[str, str]:
        """By the `attribute` of its metrics, the name of each bias column and then of their intersection."""
        return {name: name for name in self.main.by_attribute.get("bias_accuracy", {})} | {"": self.findings.bias.name}


def _ends(estimate: Estimate) -> tuple[float, float]:
    low, high = estimate.interval or (None, None)
    return low or 0.0, 1.0 if high is None else high


def _best(probes: _Probes, metric: str, attribute: str = "") -> tuple[Estimate, str]:
    """Returns the estimate with the most evidence, and a clause that gives it beside chance."""
    estimates, chance = probes.estimates(metric, attribute), probes.chance(metric, attribute)
    name, best = max(estimates.items(), key=lambda item: (_ends(item[1])[0], item[1].value))
    figure = f"{percent(best.value)} {span(_ends(best), percent)}"
    return best, f"the {name} probe has a balanced accuracy of {figure}, where chance is {percent(chance)}"


def _bias_verdict(probes: _Probes, attribute: str, name: str) -> tuple[int, str]:
    """Returns how readable the bias is shown to be, as a position in `_TITLES`, and a paragraph on that."""
    estimates = probes.estimates("bias_balanced_accuracy", attribute)
    best, evidence = _best(probes, "bias_balanced_accuracy", attribute)
    floor, target = probes.floor("bias_balanced_accuracy", attribute), probes.findings.target
    if floor is not None and target is not None:
        evidence += f" and {target.name} alone gives {percent(floor.value)}"
    low, high = _ends(best)[0], max(_ends(estimate)[1] for estimate in estimates.values())
    caveat = f"The intervals allow up to {percent(high)}, and a stronger probe or more data may find more."
    if low <= probes.chance("bias_balanced_accuracy", attribute):
        return 0, f"No probe is shown to read {name} better than chance: {evidence}. {caveat}"
    if floor is not None and low <= _ends(floor)[1]:
        return 1, f"Here {name} is readable, but not clearly beyond what the target reveals: {evidence}. {caveat}"
    return 2, f"In these features {name} is still readable: {evidence}."


def _accuracy_table(probes: _Probes) -> DisplayTable:
    target = probes.findings.target
    subjects = [(target.name, "", "")] if target else []
    subjects += [(name, "bias_", attribute) for attribute, name in probes.biases.items()]
    rows = []
    for name, prefix, attribute in subjects:
        for metric, kind in _KINDS.items():
            estimates, floor = probes.estimates(prefix + metric, attribute), probes.floor(prefix + metric, attribute)
            cells = [estimate_cell(estimate, percent) for estimate in estimates.values()]
            floors = [percent(floor.value) if floor else ""] if target else []
            rows.append([f"{name}, {kind}", *cells, percent(probes.chance(prefix + metric, attribute)), *floors])
    header = ["", *probes.estimates("bias_accuracy"), "chance", *(["floor"] if target else [])]
    note = "Balanced accuracy is the mean recall of a probe that weighs all values equally."
    if target:
        note += f" The floor is what the true {target.name} alone reveals of the bias."
    return DisplayTable("Accuracy, with 95% intervals", header, rows, note)


def _gap_tables(probes: _Probes) -> Iterator[DisplayTable]:
    target, counts = probes.findings.target, probes.findings.counts
    if target is None or counts is None:
        return
    rows = []
    for attribute, name in probes.biases.items():
        for metric, title in _GAPS.items():
            cells = [estimate_cell(estimate, percent) for estimate in probes.estimates(metric, attribute).values()]
            rows.append([f"{title}, {name}" if len(probes.biases) > 1 else title, *cells])
    note = "The worst group is the least accurate cell of class and group. The others are mean gaps, where 0 is fair."
    own_gap = demographic_parity(counts.sum(axis=2, keepdims=True) * np.eye(len(counts))[:, None])
    if np.isfinite(own_gap):
        note += f" By {probes.findings.bias.name}, the true labels have a demographic parity gap of {percent(own_gap)}."
    header = ["", *probes.estimates("bias_accuracy")]
    yield DisplayTable(f"Fairness of the plain probes for {target.name}", header, rows, note)


def verdict_section(results: Mapping[str, Results]) -> Section | None:
    """Returns the section that opens a page, or None unless the non-linear probe ran. Its tone is never `pass`."""
    main = results.get("probe")
    if main is None or "bias_accuracy_nonlinear" not in main.metrics:
        return None
    assert isinstance(main.details, ClassificationFindings)
    probes = _Probes(main, results.get("knn"), main.details)
    verdicts = {name: _bias_verdict(probes, attribute, name) for attribute, name in probes.biases.items()}
    paragraphs = [text for _, text in verdicts.values()]
    if probes.findings.target is not None:
        evidence = _best(probes, "balanced_accuracy")[1]
        paragraphs.append(f"For the target, {probes.findings.target.name}, {evidence}.")
    blocks: list[str | DisplayTable] = [*paragraphs, _accuracy_table(probes), *_gap_tables(probes)]
    worst = max(level for level, _ in verdicts.values())
    return Section(_TITLES[worst], blocks, tone="fail" if worst == 2 else "doubt")


def verdict_text(results: Mapping[str, Results]) -> str:
    """Returns the same for a terminal, or an empty string."""
    section = verdict_section(results)
    if section is None:
        return ""
    blocks = [
        as_text(block) if isinstance(block, DisplayTable) else as_paragraph(str(block)) for block in section.blocks
    ]
    return "\n\n".join([f"{section.title}.", *blocks])
