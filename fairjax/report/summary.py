"""The plain sentences that open a verification report: who is served worst, by how much, and whether it is noise."""

from fairjax.audit.intervals.rates import Rate
from fairjax.audit.verification.disparities import KINDS
from fairjax.audit.verification.findings import FamilyFindings, Gap, VerificationFindings
from fairjax.outputs.results import Estimate, MetricKey, Results
from fairjax.report.numbers import percent

_RATE_NAMES = {"eer": "equal error rate", "fmr": "false match rate", "fnmr": "false non-match rate"}


def _overall_eer(rate: Rate) -> str:
    low, high = rate.bounds()
    if rate.value == 0:
        return f"One threshold separates all these pairs, but the true equal error rate may be up to {percent(high)}."
    return (
        f"Over all pairs the equal error rate is {percent(rate.value)} "
        f"(95% interval {percent(low)} to {percent(high)})."
    )


def _contrast(gap: Gap) -> str:
    worse, better = gap.worse.comparable[gap.kind], gap.better.comparable[gap.kind]
    if better.value == 0:
        return f"{percent(worse.value)}, against no errors seen for {gap.better.label}"
    ratio = worse.value / better.value
    times = f"{ratio:.2f}" if ratio < 2 else f"{ratio:,.1f}"
    return f"{percent(worse.value)}, {times} times the {percent(better.value)} of {gap.better.label}"


def _among_groups_with_errors(kind: str, family: FamilyFindings) -> str:
    """A group with no errors makes the widest gap a ratio to zero, which would hide the gap between the others."""
    groups = [group for group in family.groups if kind in group.comparable and group.comparable[kind].value]
    groups.sort(key=lambda group: group.comparable[kind].value)
    if len(groups) < 2:
        return ""
    return f" Among groups with errors, {groups[-1].label} has {_contrast(Gap(kind, groups[-1], groups[0], False))}."


def _gap_sentences(family: FamilyFindings, kind: str, gaps: list[Gap], ratio: Estimate) -> str:
    widest, name = gaps[0], _RATE_NAMES[kind]
    rates = widest.worse.comparable[kind], widest.better.comparable[kind]
    if rates[0].value == rates[1].value:
        text = f"Every group's {name} is {percent(rates[0].value)}."
    elif kind == "eer":
        text = f"{widest.worse.label} is served worst: its {name} is {_contrast(widest)}."
    else:
        text = f"At the shared threshold, {widest.worse.label} has the highest {name}: {_contrast(widest)}."
    others = _among_groups_with_errors(kind, family) if rates[1].value == 0 else ""
    if widest.beyond_noise:
        return f"{text} This gap is beyond noise.{others}"
    if any(rate.too_few for rate in rates):
        text += " There are too few errors to tell this from noise."
    elif len(gaps) == 1 and ratio.interval and (ratio.interval[0] or 1) > 1:
        text += " This is borderline: among all the comparisons made here, noise could give one such gap."
    else:
        text += " This gap is within noise."
    for gap in gaps[1:]:
        text += f" The gap for {gap.worse.label} is beyond noise: {_contrast(gap)}."
    return text + others


def _family_sentences(results: Results, family: FamilyFindings, *, named: bool) -> list[str]:
    sentences, errorless = [], []
    for kind, ratio in KINDS.items():
        gaps = [gap for gap in family.gaps if gap.kind == kind]
        if gaps and gaps[0].worse.comparable[kind].value == 0:
            errorless.append(f"{_RATE_NAMES[kind]}s")
        elif gaps:
            estimate = results.estimate(MetricKey(ratio, attribute=family.attribute))
            sentences.append(_gap_sentences(family, kind, gaps, estimate))
    if errorless:
        sentences.append(f"There are too few errors to compare the groups' {' or '.join(errorless)}: no group has any.")
    sentences = sentences or ["Fewer than two groups have pairs, so there are no groups to compare."]
    return [f"By {family.name}: {sentences[0]}", *sentences[1:]] if named else sentences


def summarize(results: Results, findings: VerificationFindings) -> list[str]:
    """Returns a paragraph for each kind of gap in the main groups, one for each other family, and one overall."""
    sentences = [doubt.text for doubt in results.doubts if doubt.stops_pass and doubt.families is None]
    for family in findings.families:
        own = _family_sentences(results, family, named=len(findings.families) > 1)
        sentences += [" ".join(own)] if family.attribute else own
    overall = findings.overall.comparable
    sentences.append(
        f"{_overall_eer(overall['eer'])} "
        f"The threshold {results.metrics['threshold']:.6g} accepts {overall['fmr'].errors:,} of "
        f"{overall['fmr'].trials:,} impostor pairs and rejects {overall['fnmr'].errors:,} of "
        f"{overall['fnmr'].trials:,} genuine pairs."
    )
    if not findings.families:
        sentences.append("No groups were given, so this says nothing about fairness.")
    return sentences
