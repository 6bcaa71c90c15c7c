"""The report's opening on a gate: the verdict, and each limit beside its estimate."""

from collections.abc import Sequence
from typing import Literal

from fairjax.audit.gate.limits import Ruling, Verdict, overall_verdict
from fairjax.audit.gate.sample_size import MOST_GROWTH
from fairjax.report.numbers import UNDEFINED, figure, span
from fairjax.report.page import Section
from fairjax.report.tables import DisplayTable, as_paragraph, as_text

_HEADINGS = {
    Verdict.PASSES: "The gate passes",
    Verdict.FAILS: "The gate fails",
    Verdict.TOO_LITTLE_DATA: "The gate does not pass: too little evidence",
}
_TONES: dict[Verdict, Literal["pass", "fail", "doubt"]] = {
    Verdict.PASSES: "pass",
    Verdict.FAILS: "fail",
    Verdict.TOO_LITTLE_DATA: "doubt",
}
_WORST_FIRST = (Verdict.FAILS, Verdict.TOO_LITTLE_DATA, Verdict.PASSES)


def _needed(ruling: Ruling) -> str:
    if ruling.growth is None:
        return "the limit is in the interval" if ruling.estimate.interval else "no interval"
    if ruling.growth >= MOST_GROWTH:
        return "too near the limit to settle"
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
            str(ruling.key),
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
    table = DisplayTable("Limits", header, rows, " ".join(notes), verdicts)
    return table, [f"Note {position}. {reason}" for position, reason in enumerate(reasons, 1)]


def gate_section(rulings: Sequence[Ruling]) -> Section:
    table, notes = _table_and_notes(rulings)
    verdict = overall_verdict(rulings)
    return Section(_HEADINGS[verdict], [table, *notes], tone=_TONES[verdict])


def gate_text(rulings: Sequence[Ruling]) -> str:
    table, notes = _table_and_notes(rulings)
    return "\n".join([as_text(table), *map(as_paragraph, notes), f"{_HEADINGS[overall_verdict(rulings)]}."])
