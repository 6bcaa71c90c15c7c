"""The plain sentences that open an audit: first the gaps that are beyond noise, and then what the data cannot tell."""

import math
from collections.abc import Mapping, Sequence

from fairjax.audit.intervals.gaps import Gap
from fairjax.outputs.metrics import METRICS
from fairjax.outputs.results import Results
from fairjax.report.numbers import percent


def _times(ratio: float) -> str:
    return f"{ratio:.2f} times" if ratio < 2 else f"{ratio:,.1f} times"


def _shown(gap: Gap) -> str:
    worse, better = gap.worse_rate.value, gap.better_rate.value
    contrast = f"{_times(worse / better)} the {percent(better)} of" if better else "against no errors seen for"
    return (
        f"{gap.worse} has a higher {METRICS[gap.kind].words}: {percent(worse)}, {contrast} {gap.better}. "
        "This gap is beyond noise."
    )


def _not_shown(gap: Gap, *, in_doubt: bool) -> str:
    """A gap within noise does not show that groups are equal, so this gives how far apart they may be."""
    worse, better = gap.worse_rate.value, gap.better_rate.value
    text = f"The data cannot tell whether the groups differ in {METRICS[gap.kind].words}"
    if not worse:
        return f"{text}: no group has any errors."
    text += f", which runs from {percent(better)} ({gap.better}) to {percent(worse)} ({gap.worse})"
    if math.isinf(gap.most):
        return f"{text}: there are too few errors."
    return f"{text}." if in_doubt else f"{text}: the highest may be up to {_times(gap.most)} the lowest."


def summarize(results: Results, gaps: Mapping[str, Sequence[Gap]], overall: str) -> list[str]:
    """Returns the opening paragraphs, given each family's gaps by its name, and a paragraph on everyone.

    A doubt about every figure comes before them all.
    """
    stopping = [doubt for doubt in results.doubts if doubt.stops_pass]
    general = [doubt for doubt in stopping if doubt.families is None]
    caveats = [doubt.text for doubt in general if not (doubt.across_groups or doubt.at_threshold)]
    shown, not_shown = [], []
    for family, own in gaps.items():
        lead = f"By {family}: " if len(gaps) > 1 else ""
        shown += [(gap.least, lead + _shown(gap)) for gap in own if gap.beyond_noise]
        scope = {family, *results.sections["families"][family]["columns"]}
        in_doubt = any(doubt.families is None or scope & set(doubt.families) for doubt in stopping)
        if unclear := [_not_shown(gap, in_doubt=in_doubt) for gap in own if not gap.beyond_noise]:
            not_shown.append(lead + " ".join(unclear))
        elif not own:
            not_shown.append(f"{lead}Fewer than two groups have rates, so there are none to compare.")
    if not gaps:
        not_shown.append("No groups were given, so this says nothing about fairness.")
    surest_first = [text for _, text in sorted(shown, key=lambda found: -found[0])]
    return [*caveats, *surest_first, overall, *not_shown]
