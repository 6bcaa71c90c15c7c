"""Sets the linear, k-NN and non-linear probes side by side, and words the verdict on each bias."""

from collections.abc import Iterator, Sequence

import numpy as np

from fairjax.audit.classification.readability import MARGIN, BiasVerdict, Probes, Readability
from fairjax.doubts import Doubt
from fairjax.report.classification import odds_findings
from fairjax.report.first_page import Finding, Topic
from fairjax.report.numbers import estimate_cell, percent, with_interval
from fairjax.report.page import Chapter, Section
from fairjax.report.tables import DisplayTable

_KINDS = {"accuracy": "plain", "balanced_accuracy": "balanced"}
# The title, and the opening of the paragraph on one bias.
_WORDS = {
    Readability.NEAR_CHANCE: (
        "The bias is not shown to be readable",
        "No probe is shown to read {} better than chance",
    ),
    Readability.CANNOT_TELL: (
        "These probes cannot tell whether the bias is readable",
        "These probes cannot tell whether {} is readable",
    ),
    Readability.NEAR_FLOOR: (
        "The bias is readable, but perhaps only through the target",
        "Here {} is readable, but not clearly beyond what the target reveals",
    ),
    Readability.PERHAPS_PAST_FLOOR: (
        "The bias is readable",
        "Here {} is readable, and these probes cannot tell whether only through the target",
    ),
    Readability.READABLE: ("The bias is still readable", "In these features {} is still readable"),
}
_GAPS = {
    "worst_group_accuracy": "worst group",
    "equalized_odds": "Equalized Odds",
    "demographic_parity": "demographic parity",
}


def _best_clause(probes: Probes, metric: str, attribute: str = "") -> str:
    name, best = probes.best(metric, attribute)
    chance = percent(probes.chance(metric, attribute))
    return f"the {name} probe has a balanced accuracy of {with_interval(best)}, where guessing gives {chance}"


def _paragraph(probes: Probes, verdict: BiasVerdict) -> str:
    evidence = _best_clause(probes, "bias_balanced_accuracy", verdict.attribute)
    floor, target = probes.floor("bias_balanced_accuracy", verdict.attribute), probes.findings.target
    if floor is not None and target is not None:
        evidence += f" and {target.name} alone gives {percent(floor.value)}"
    text = f"{_WORDS[verdict.readability][1].format(verdict.name)}: {evidence}."
    if verdict.readability is Readability.READABLE:
        return text
    text += f" The intervals allow up to {percent(verdict.most)}"
    if verdict.readability in (Readability.NEAR_CHANCE, Readability.NEAR_FLOOR):
        return f"{text}, and a stronger probe or more data may find more."
    if verdict.doubts:
        return " ".join([f"{text}, but the evidence is in doubt.", *(doubt.text for doubt in verdict.doubts)])
    level = "chance" if verdict.readability is Readability.CANNOT_TELL else "what the target reveals"
    return f"{text}. To settle it, each must end within {100 * MARGIN:.0f} points of {level}. Add test people."


def _accuracy_table(probes: Probes) -> DisplayTable:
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
    header = [
        "",
        *probes.estimates("bias_accuracy", next(iter(probes.biases))),
        "chance",
        *(["floor"] if target else []),
    ]
    note = "Balanced accuracy is the mean recall of a probe that weighs all values equally."
    if target:
        note += f" The floor is what the true {target.name} alone reveals of the bias."
    return DisplayTable("Accuracy, with 95% intervals", header, rows, note)


def _gap_tables(probes: Probes) -> Iterator[DisplayTable]:
    target, own_gap = probes.findings.target, probes.findings.parity_of_labels
    if target is None:
        return
    rows = []
    for attribute, name in probes.biases.items():
        for metric, title in _GAPS.items():
            cells = [estimate_cell(estimate, percent) for estimate in probes.estimates(metric, attribute).values()]
            rows.append([f"{title}, {name}" if len(probes.biases) > 1 else title, *cells])
    note = "The worst group is the least accurate cell of class and group. The others are mean gaps, where 0 is fair."
    if np.isfinite(own_gap):
        note += f" By {probes.findings.bias.name}, the true labels have a demographic parity gap of {percent(own_gap)}."
    header = ["", *probes.estimates("bias_accuracy", next(iter(probes.biases)))]
    yield DisplayTable(f"Fairness of the plain probes for {target.name}", header, rows, note)


def probes_chapter(probes: Probes, doubts: Sequence[Doubt]) -> Chapter:
    """Its verdict is never a pass."""
    verdicts, target = probes.verdicts(doubts), probes.findings.target
    worst = max(verdict.readability for verdict in verdicts)
    tested = (
        f"The model's features were tested on {len(probes.findings.bias.truth):,} {probes.findings.noun}, with "
        f"{len(probes.estimates('bias_accuracy', verdicts[0].attribute))} kinds of probe. The bias, which they should "
        f"not reveal, is {probes.findings.bias.name}."
    )
    findings = [
        Finding(Topic.VERDICT, _WORDS[worst][0], tone="fail" if worst is Readability.READABLE else "doubt"),
        Finding(Topic.TESTED, tested + (f" The target, which they should, is {target.name}." if target else "")),
    ]
    for verdict in verdicts:
        topic = Topic.SHOWN if verdict.readability >= Readability.NEAR_FLOOR else Topic.NOT_SHOWN
        findings.append(Finding(topic, _paragraph(probes, verdict), verdict.readability))
    if target:
        text = f"For the target, {target.name}, {_best_clause(probes, 'balanced_accuracy')}."
        name, widest = probes.best("equalized_odds")
        odds = odds_findings(widest, f"The {name} probe's")
        findings += [Finding(Topic.SHOWN, text), *(each for each in odds if each.topic is not Topic.VERDICT)]
    return Chapter(findings, [Section("Probes", [_accuracy_table(probes), *_gap_tables(probes)])])
