"""The first page, for a reader who is no specialist. The terminal and a notebook show the same, more briefly.

Each kind of results contributes `Finding`s, in plain words and percentages. This module keeps those that fit, and
defines each term where it first stands, so a finding uses the terms of `_TERMS` and `METRICS` without explaining them.
"""

import dataclasses
import enum
import itertools
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

from fairjax.outputs.metrics import METRICS, Kind, Unit
from fairjax.outputs.results import MetricKey
from fairjax.report.numbers import percent
from fairjax.report.tables import TERMINAL_WIDTH, DisplayTable, as_paragraph, as_text, one_line, shortened

Tone = Literal["pass", "fail", "doubt"]
# In lines of the terminal. The first leaves room on one sheet of A4 or Letter for the title and the signature.
PAGE_LINES, TERMINAL_LINES = 30, 22
_MOST_QUOTED = 300
_TERMS = {
    "threshold": "the cut-off score for a match",
    "beyond noise": "too large to be the luck of who was tested",
    "95% interval": "the range in which the true figure very likely lies",
    "gallery": "the people on file",
    "features": "the numbers by which the model describes each example",
    "probe": "a small classifier that tries to read one attribute from them",
}


class Topic(enum.Enum):
    """The parts of the first page, in order. The values are their headings."""

    VERDICT = "Verdict"  # Only the weightiest is shown, as the headline.
    REASON = "Why"
    TESTED = "The test"
    SHOWN = "Findings"
    RATES = "Rates"
    ADJUSTED = "With equal conditions"
    NOT_SHOWN = "What this test cannot show"
    DETAIL = "Further findings"  # For specialists. It follows the first page, with all that did not fit there.


@dataclasses.dataclass(frozen=True)
class Finding:
    """A sentence or two, or a small table.

    Attributes:
        weight: the weightiest of a topic come first, and are the last to be left out.
        tone: the colour of a verdict.
    """

    topic: Topic
    content: str | DisplayTable
    weight: float = 0
    tone: Tone | None = None


@dataclasses.dataclass(frozen=True)
class FirstPage:
    """The `verdict`, if there is one, the `topics` that follow it, and the `further` findings that did not fit."""

    verdict: Finding | None
    topics: dict[Topic, list[str | DisplayTable]]
    further: list[Finding]

    @property
    def blocks(self) -> list[str | DisplayTable]:
        return [block for blocks in self.topics.values() for block in blocks]

    def __str__(self) -> str:
        lines = [as_paragraph(f"{self.verdict.content}.")] if self.verdict else []
        for topic, blocks in self.topics.items():
            if topic in (Topic.TESTED, Topic.RATES, Topic.ADJUSTED, Topic.NOT_SHOWN):
                lines.append("")
            lines += [_as_lines(block, is_item=topic not in (Topic.REASON, Topic.TESTED)) for block in blocks]
        return "\n".join(lines).strip()


def abridged(warning: str) -> str:
    """Returns as much of a warning as the first page has room for. The report has all of it."""
    return textwrap.shorten(warning, _MOST_QUOTED, placeholder=" …")


def in_words(key: MetricKey) -> str:
    """Returns a metric's name for a sentence, as in "rejection rate for asian"."""
    about = key.about
    name = f"{METRICS[about.rates[0]].term} {about.words}" if about.kind is Kind.RELATIVE else about.term
    scopes = {"for": key.group, "by": key.attribute, "in": key.evaluator}
    return " ".join([name, *(f"{word} {shortened(scope)}" for word, scope in scopes.items() if scope)])


def is_percentage(key: MetricKey) -> bool:
    return key.about.unit is Unit.FRACTION and not key.about.measure


def plain_figures(key: MetricKey) -> Callable[[float], str]:
    """Returns how a sentence writes a metric's values."""
    return percent if is_percentage(key) else "{:.4g}".format


def _as_lines(block: str | DisplayTable, *, is_item: bool) -> str:
    if isinstance(block, DisplayTable):
        return as_text(block).strip("\n")
    if is_item:
        return textwrap.fill(one_line(block), TERMINAL_WIDTH, initial_indent="- ", subsequent_indent="  ")
    return as_paragraph(block)


class _Glossary:
    """Explains each term once, in brackets after its first use, or under the table that it first heads."""

    def __init__(self) -> None:
        self._unexplained = _TERMS | {row.term: row.meaning for row in METRICS.values() if row.meaning}
        terms = "|".join(map(re.escape, sorted(self._unexplained, key=len, reverse=True)))
        self._pattern = re.compile(rf"(?<![\w=/-])({terms})s?(?![\w=/-]| \()", re.IGNORECASE)
        self._unexplained = {term.casefold(): meaning for term, meaning in self._unexplained.items()}

    def _with_meaning(self, match: re.Match[str]) -> str:
        meaning = self._unexplained.pop(match[1].casefold(), "")
        return f"{match[0]} ({meaning})" if meaning else match[0]

    def explain(self, block: str | DisplayTable) -> str | DisplayTable:
        if isinstance(block, str):
            return self._pattern.sub(self._with_meaning, block)
        headings = self._pattern.findall(" | ".join([block.caption, *block.header]))
        meanings = [(term, self._unexplained.pop(term.casefold(), "")) for term in headings]
        notes = [f"{term}: {meaning}." for term, meaning in meanings if meaning]
        return dataclasses.replace(block, note=" ".join([*notes, self._pattern.sub(self._with_meaning, block.note)]))


def _laid_out(verdict: Finding | None, ordered: Sequence[Finding], kept: Sequence[Finding]) -> FirstPage:
    glossary, topics = _Glossary(), {}
    further = [finding for finding in ordered if finding not in kept]
    for topic, findings in itertools.groupby((each for each in ordered if each in kept), lambda each: each.topic):
        topics[topic] = [glossary.explain(finding.content) for finding in findings]
        if topic in (Topic.SHOWN, Topic.NOT_SHOWN) and (more := sum(finding.topic is topic for finding in further)):
            last = topics[topic][-1]
            topics[topic][-1] = f"{last} ({more} more in the report.)" if isinstance(last, str) else last
    return FirstPage(verdict, topics, further)


def first_page(findings: Iterable[Finding], most_lines: int) -> FirstPage:
    """Keeps the first finding of every topic, and then the second of each and so on, while they fit."""
    weightiest_first = sorted(findings, key=lambda finding: -finding.weight)
    by_topic = {topic: [finding for finding in weightiest_first if finding.topic is topic] for topic in Topic}
    verdict = next(iter(by_topic.pop(Topic.VERDICT)), None)
    ordered, said = [], ""
    for own in by_topic.values():
        for finding in list(own):
            if str(finding.content) in said:  # Such as a doubt that a verdict quotes.
                own.remove(finding)
            said += f"{finding.content}\n"
        ordered += own
    waiting = [own for topic, own in by_topic.items() if own and topic is not Topic.DETAIL]
    kept = [own.pop(0) for own in waiting]
    while waiting := [own for own in waiting if own]:
        for own in waiting:
            if len(str(_laid_out(verdict, ordered, [*kept, own[0]])).splitlines()) <= most_lines:
                kept.append(own.pop(0))
            else:
                own.clear()
    return _laid_out(verdict, ordered, kept)
