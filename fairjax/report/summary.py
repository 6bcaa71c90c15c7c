"""An audit's findings on its groups: the gaps that are beyond noise, and what the data cannot tell."""

import math
from collections.abc import Mapping, Sequence

from fairjax.audit.evidence.worst_case import ends_of
from fairjax.audit.intervals.gaps import Gap
from fairjax.audit.verification.disparities import RATIOS
from fairjax.doubts import Doubt
from fairjax.outputs.metrics import METRICS
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.first_page import Finding, Topic, abridged
from fairjax.report.numbers import percent
from fairjax.report.tables import shortened

# Among the parts of one report, the gravest verdict is the headline.
GAP = Finding(Topic.VERDICT, "The groups are not served equally", 3, "fail")
NO_GAP_SHOWN = Finding(Topic.VERDICT, "No gap between the groups is shown, which does not prove them equal", 2, "doubt")
NO_GROUPS = Finding(Topic.VERDICT, "No groups are compared, so this says nothing about fairness", 1, "doubt")


def times(ratio: float) -> str:
    return f"{ratio:.2f} times" if ratio < 2 else f"{ratio:.1f} times" if ratio < 10 else f"{ratio:,.0f} times"


def _shown(gap: Gap) -> str:
    worse, better = gap.worse_rate.value, gap.better_rate.value
    contrast = f"{times(worse / better)} the {percent(better)} for" if better else "against no errors seen for"
    return (
        f"The {METRICS[gap.kind].words} is {percent(worse)} for {shortened(gap.worse)}, {contrast} "
        f"{shortened(gap.better)}. This gap is beyond noise."
    )


def _not_shown(gap: Gap, most: float) -> str:
    """A gap within noise does not show that groups are equal, so this gives how far apart they may be."""
    worse, better = gap.worse_rate.value, gap.better_rate.value
    text = f"The test cannot tell whether the groups differ in {METRICS[gap.kind].words}"
    if not worse:
        return f"{text}: no group has any errors."
    text += f", which runs from {percent(better)} ({shortened(gap.better)})"
    text += f" to {percent(worse)} ({shortened(gap.worse)})"
    if math.isinf(gap.most):
        return f"{text}: there are too few errors."
    return f"{text}." if math.isinf(most) else f"{text}: the highest may be up to {times(most)} the lowest."


def most_telling(gaps: Mapping[str, Sequence[Gap]]) -> str | None:
    """Returns the family with the surest gap, or else the first."""
    return max(gaps, key=lambda family: max([1, *(gap.least for gap in gaps[family])]), default=None)


def _undermines_all(doubt: Doubt) -> bool:
    return doubt.stops_pass and doubt.families is None and not (doubt.across_groups or doubt.at_threshold)


def worst_ratio(results: Results, metric: str, family: str) -> float:
    """Returns the most that a highest rate may be over the lowest, as a gate has it: whatever is missing."""
    key = MetricKey(metric, attribute=results.sections["families"][family]["attribute"])
    worst = results.sections.get("worst_case", {}).get(str(key))
    return ends_of(worst["interval"] if worst else results.estimate(key).interval)[1]


def _split_pairs(results: Results, family: str) -> list[Finding]:
    split = results.sections.get("omitted", {}).get(f"split_pairs/{family}")
    if not split or len(results.sections["families"][family]["columns"]) > 1:
        return []
    share = min(split["count"] / results.sections["counts"]["genuine_pairs"], 1)
    text = f"In {percent(share)} of the pairs of one person, the images differ in {shortened(family)}."
    return [Finding(Topic.NOT_SHOWN, f"{text} The rates by {shortened(family)} leave those pairs out.", 4 * share)]


def summarize(results: Results, gaps: Mapping[str, Sequence[Gap]]) -> list[Finding]:
    """Returns the verdict and a finding on each gap, given each family's gaps by its name.

    A doubt about every figure stands under the verdict. Gaps at the threshold come first, as people meet those.
    """
    findings = [
        Finding(Topic.REASON, abridged(doubt.text), math.inf) for doubt in results.doubts if _undermines_all(doubt)
    ]
    stopping = [doubt for doubt in results.doubts if doubt.stops_pass]
    families = results.sections.get("families", {})
    for family, own in sorted(gaps.items(), key=lambda item: len(families[item[0]]["people"])):
        lead = f"By {shortened(family)}: " if len(gaps) > 1 else ""
        scope = {family, *families[family]["columns"]}
        in_doubt = any(doubt.families is None or scope & set(doubt.families) for doubt in stopping)
        findings += _split_pairs(results, family)
        for gap in own:
            at_threshold = METRICS[gap.kind].at_threshold
            if gap.beyond_noise:
                findings.append(Finding(Topic.SHOWN, _shown(gap), at_threshold + 1 - 1 / gap.least))
            else:
                topic = Topic.NOT_SHOWN if at_threshold else Topic.DETAIL
                most = worst_ratio(results, RATIOS[gap.kind], family) if gap.kind in RATIOS else gap.most
                findings.append(Finding(topic, lead + _not_shown(gap, math.inf if in_doubt else most)))
        if not own:
            text = f"{lead}Fewer than two groups have rates, so there are none to compare."
            findings.append(Finding(Topic.NOT_SHOWN, text))
    if not gaps:
        findings.append(Finding(Topic.NOT_SHOWN, "No groups were given, so some may be served far worse than this."))
    compared = [gap for own in gaps.values() for gap in own]
    verdict = GAP if any(gap.beyond_noise for gap in compared) else NO_GAP_SHOWN if compared else NO_GROUPS
    return [verdict, *findings]
