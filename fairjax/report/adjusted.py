"""How much of each gap remains if all groups have the same conditions."""

import math
from collections.abc import Iterable

from fairjax.audit.verification.adjusted import KINDS, LEAST_PEOPLE, GapNote
from fairjax.errors import format_names
from fairjax.outputs.metrics import METRICS
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.first_page import Finding, Topic
from fairjax.report.numbers import estimate_cell
from fairjax.report.page import Block, Chapter, Section
from fairjax.report.rate_tables import rate_table
from fairjax.report.summary import times, worst_ratio
from fairjax.report.tables import DisplayTable, shortened

ADJUSTED_METRICS = tuple(f"{kind}_adjusted" for kind in KINDS)
_METHOD = (
    "Each group's pairs are weighted so that all groups have the same {conditions}. A pair counts by both its images. "
    "This shows association, not cause: a gap that shrinks may come from something else that goes with these "
    "conditions, and one that remains may come from a condition that was not measured."
)
_NEARLY_ALL = 0.9
_OF_SKIN = " Brightness follows skin tone too, so adjusting for it can hide a real gap."


def _listed(conditions: Iterable[str], conjunction: str) -> str:
    *others, last = (shortened(name.replace("_", " ")) for name in conditions)
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _scope(note: GapNote) -> str:
    """Says what a finding does not cover."""
    text = ""
    if note.get("shared", 1) < _NEARLY_ALL:
        text += (
            f" That covers only the conditions that the groups share, which are those of {note['shared']:.0%} of pairs."
        )
    if left_out := note.get("left_out"):
        text += f" It leaves out {format_names(map(shortened, left_out))}, with too few people in like conditions."
    return text


def _sentence(results: Results, family: str, kind: str, note: GapNote) -> str:
    """Says how much of the gap in one rate remains. It reassures only on the evidence that a gate would need."""
    rate = METRICS[kind].words
    if "worse" not in note:
        reason = note.get("cannot_tell", "fewer than two groups can be compared")
        return f"The test cannot tell how the groups compare in {rate}: {reason}."
    worse, better = shortened(note["worse"]), shortened(note["better"])
    if note["before"] is None or note["after"] is None:
        is_shown = note["remains"] and not note["unknown"]
        extent = f"A gap in {rate} remains" if is_shown else f"The test cannot tell if a gap in {rate} remains"
        return f"{extent}: {better} has no errors."
    text = f"The {rate} of {worse} goes from {times(note['before'])} to {times(note['after'])} that of {better}"
    key = MetricKey(f"{kind}_ratio_adjusted", attribute=results.sections["families"][family]["attribute"])
    ratio, most = results.estimate(key), worst_ratio(results, key.metric, family)
    if note["remains"] and note["unknown"]:
        text += f", but the pairs with no {_listed(note['unknown'], 'or')} could not be made equal."
    elif note["remains"]:
        was_shown = results.estimate(MetricKey(f"{kind}_ratio", attribute=key.attribute)).beyond_noise
        text += ", so a gap remains." if was_shown else ", and only then is the gap beyond noise."
    elif math.isinf(most) or ratio.left_out or any(doubt.stops_pass for doubt in results.doubts):
        text += ", and the test cannot tell if a gap remains."
    else:
        text += f": what remains may be noise, or up to {times(most)}."
    if ratio.value and ratio.value > 1.05 * max(note["after"], 1 / note["after"]):
        text += f" The widest gap is then {times(ratio.value)}."
    return text


def _table(results: Results, family: str, kind: str, note: GapNote) -> DisplayTable:
    about = results.sections["families"][family]
    headings = {kind: "As measured", f"{kind}_adjusted": "With equal conditions"}
    remark = f"The groups share the conditions of {note['shared']:.0%} of their pairs."
    if note["shared"] < 0.995:
        remark += " The other pairs count less or not at all, so every group's rate may move."
    if any(results.estimate(MetricKey(f"{kind}_adjusted", label)).value is None for label in about["people"]):
        remark += f" To be adjusted, a group needs such pairs of {LEAST_PEOPLE} people in the others' conditions."
    table = rate_table(results, f"{kind.upper()} by {family}", list(about["people"]), headings, remark)
    keys = [MetricKey(f"{kind}_ratio{ending}", attribute=about["attribute"]) for ending in ("", "_adjusted")]
    ratios = ["Highest over lowest", *(estimate_cell(results.estimate(key), "{:.2f}".format) for key in keys)]
    return DisplayTable(table.caption, table.header, [*table.rows, ratios], table.note)


def describe(results: Results) -> Chapter:
    """Returns an empty chapter unless the audit was adjusted."""
    if not (section := results.sections.get("adjusted")):
        return Chapter()
    conditions = _listed(section["conditions"], "and")
    read_as = "; ".join(f"{name} as {reading}" for name, reading in section["conditions"].items())
    caveat = _OF_SKIN if "brightness" in section["conditions"] else ""
    blocks: list[Block] = [_METHOD.format(conditions=conditions), f"The conditions were read thus: {read_as}."]
    findings = []
    for family, notes in section["families"].items():
        lead = f"By {shortened(family)}, with" if len(section["families"]) > 1 else "With"
        remaining_first = sorted(KINDS, key=lambda kind: not notes[kind].get("remains"))
        sentences = " ".join(
            _sentence(results, family, kind, notes[kind]) + _scope(notes[kind]) for kind in remaining_first
        )
        text = f"{lead} equal {conditions} in every group: {sentences} This is association, not cause.{caveat}"
        findings.append(Finding(Topic.ADJUSTED, text))
        blocks += [text, *(_table(results, family, kind, notes[kind]) for kind in KINDS if "worse" in notes[kind])]
    return Chapter(findings, [Section("Rates with equal conditions", blocks)])
