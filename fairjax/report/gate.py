"""The report's part on a gate: the verdict, and each limit beside its estimate."""

import math
from collections.abc import Sequence

from fairjax.audit.evidence.worst_case import ends_of
from fairjax.audit.gate.limits import Ruling, Verdict, overall_verdict
from fairjax.audit.gate.sample_size import MOST_GROWTH
from fairjax.report.first_page import Finding, Tone, Topic, abridged, in_words, is_percentage, plain_figures
from fairjax.report.numbers import UNDEFINED, figure, span, three_digits, with_interval
from fairjax.report.page import Chapter, Section
from fairjax.report.tables import DisplayTable, shortened

_HEADINGS = {
    Verdict.PASSES: "The gate passes",
    Verdict.FAILS: "The gate fails",
    Verdict.TOO_LITTLE_DATA: "The gate does not pass: too little evidence",
}
_TONES: dict[Verdict, Tone] = {
    Verdict.PASSES: "pass",
    Verdict.FAILS: "fail",
    Verdict.TOO_LITTLE_DATA: "doubt",
}
_COUNTED = {
    Verdict.PASSES: "All {} limits are shown to be met, and this one most narrowly.",
    Verdict.FAILS: "The system is shown to break {} of {} limits.",
    Verdict.TOO_LITTLE_DATA: "The test cannot settle {} of {} limits.",
}
_MOST_WORDED = 3
_WORST_FIRST = (Verdict.FAILS, Verdict.TOO_LITTLE_DATA, Verdict.PASSES)


def _needed(ruling: Ruling) -> str:
    if ruling.growth is None:
        return "the limit is in the interval" if ruling.estimate.interval else "no interval"
    if ruling.growth >= MOST_GROWTH:
        return f"needs over {MOST_GROWTH:,} times the data"
    if ruling.more_people is None:
        return f"needs about {ruling.growth:,.1f} times the data"
    return f"needs about {float(f'{ruling.more_people:.2g}'):,.0f} more people"


def _why(ruling: Ruling, reasons: list[str]) -> str:
    numbers = ", ".join(str(reasons.index(reason) + 1) for reason in ruling.reasons)
    parts = [f"note {numbers}"] if numbers else []
    if ruling.verdict == Verdict.TOO_LITTLE_DATA and (ruling.growth or not parts):
        parts.append(_needed(ruling))
    return f"\n({'; '.join(parts)})" if parts else ""


def _table_and_notes(rulings: Sequence[Ruling]) -> tuple[DisplayTable, list[str]]:
    """Returns the table of limits, the worst verdicts first, and the numbered reasons that it refers to."""
    ordered = sorted(rulings, key=lambda ruling: _WORST_FIRST.index(ruling.verdict))
    reasons = list(dict.fromkeys(reason for ruling in ordered for reason in ruling.reasons))
    rows = [
        [
            "{}: {} minus {}".format(ruling.key, *ruling.contrast) if ruling.contrast else str(ruling.key),
            f"{ruling.limit.side} {ruling.limit.bound:g}",
            figure(ruling.estimate),
            span(ruling.estimate.interval) if ruling.estimate.interval else UNDEFINED,
            ruling.verdict.words.capitalize() + _why(ruling, reasons),
        ]
        for ruling in ordered
    ]
    notes = []
    if any(ruling.growth for ruling in rulings):
        notes.append("What is needed assumes more people like these, in the metric's groups, and the same estimate.")
    header = ["Metric", "Limit", "Estimate", "95% interval", "Verdict"]
    verdicts = frozenset((row, header.index("Verdict")) for row in range(len(rows)))
    table = DisplayTable("", header, rows, " ".join(notes), verdicts)
    return table, [f"Note {position}. {reason}" for position, reason in enumerate(reasons, 1)]


def gate_section(rulings: Sequence[Ruling]) -> Section:
    table, notes = _table_and_notes(rulings)
    verdict = overall_verdict(rulings)
    return Section(_HEADINGS[verdict], [table, *notes], tone=_TONES[verdict])


def _plain(ruling: Ruling) -> str:
    """Words one ruling, with the first thing that stops it."""
    limit, subject, is_rate = ruling.limit, in_words(ruling.key), is_percentage(ruling.key)
    bound = f"{100 * limit.bound:g}%" if is_rate else f"{limit.bound:g}"
    found = with_interval(ruling.estimate, plain_figures(ruling.key))
    text = f"The {subject} must be {limit.side} {bound}. It is {found}."
    if ruling.contrast:
        scale, unit = (100, " in percentage points") if is_rate else (1, "")
        model, baseline = map(shortened, ruling.contrast)
        text = f"From {baseline} to {model}, the change{unit} in the {subject} must be {limit.side} "
        text += f"{scale * limit.bound:+g}."
        if ruling.estimate.value is not None:
            text += f" It is {with_interval(ruling.estimate, lambda change: three_digits(scale * change, sign=True))}."
    if ruling.verdict is not Verdict.TOO_LITTLE_DATA:
        return text
    if ruling.reasons:
        return f"{text} {abridged(ruling.reasons[0])}"
    return f"{text} {'Settling it' if ruling.growth else 'It is unsettled:'} {_needed(ruling)}."


def _margin(ruling: Ruling) -> float:
    """Returns how far the worse end of the interval is inside the limit, as a share of the limit."""
    low, high = ends_of(ruling.estimate.interval)
    bound = ruling.limit.bound
    return (bound - high if ruling.limit.is_ceiling else low - bound) / (abs(bound) or 1)


def gate_chapter(rulings: Sequence[Ruling]) -> Chapter:
    """Returns the verdict, which outweighs any other, the rulings that do most to decide it, and the table of all."""
    section, verdict = gate_section(rulings), overall_verdict(rulings)
    deciding = sorted((ruling for ruling in rulings if ruling.verdict is verdict), key=_margin)
    texts = [_plain(deciding[0])]
    if verdict is Verdict.FAILS:
        texts += map(_plain, deciding[1:_MOST_WORDED])
    if len(rulings) > 1:
        texts[0] = f"{_COUNTED[verdict].format(len(deciding), len(rulings))} {texts[0]}"
    headline = Finding(Topic.VERDICT, section.title, math.inf, section.tone)
    reasons = [Finding(Topic.REASON, text, math.inf) for text in texts]
    return Chapter([headline, *reasons], [Section("Limits", section.blocks)])
