"""Writes the results of a run, an evaluation or an audit into its folder: the page, the lists, and then the results."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fairjax.audit.gate.limits import Ruling
from fairjax.audit.verification.findings import VerificationFindings
from fairjax.doubts import Doubt
from fairjax.labels.reading import Reading
from fairjax.outputs.feature_map import write_feature_map
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results, combine
from fairjax.report.feature_maps import feature_map_of
from fairjax.report.gate import gate_section
from fairjax.report.history import History, training_sections
from fairjax.report.output import describe
from fairjax.report.page import Chapter, count_facts, write_page
from fairjax.report.probes import verdict_section

_SUSPECT_COLUMNS = "kind suspicion score identity1 identity2 image1 image2 is_error groups pairs test_set"


def _suspect_rows(results: Mapping[str, Results]) -> Iterator[list[object]]:
    for test_set, found in results.items():
        suspects = found.details.suspects if isinstance(found.details, VerificationFindings) else None
        if suspects is None:
            continue
        for pair in suspects.pairs:
            kind, sides = "genuine" if pair.same else "impostor", [*pair.identities, *pair.images]
            yield [kind, pair.suspicion, pair.score, *sides, pair.is_error, "; ".join(pair.groups), "", test_set]
        for name, count in suspects.people.items():
            yield ["person", "in several suspected pairs", "", name, *[""] * 5, count, test_set]


def write_output(
    folder: OutputFolder,
    results: Mapping[str, Results],
    *,
    title: str,
    history: History = (),
    facts: Mapping[str, str] = {},
    doubts: Sequence[Doubt] = (),
    counts: Mapping[str, int] = {},
    reading: Reading | None = None,
    rulings: Sequence[Ruling] = (),
    show_people: bool = False,
    faces: Path | None = None,
) -> None:
    """Writes every file of a report. Only suspects.csv names people, unless the page is asked to.

    Args:
        folder: one that the caller has claimed.
        results: by the evaluator's name, which prefixes its metrics. "" adds no prefix.
        title: the page's title.
        history: the lines of a run's metrics.jsonl.
        facts: what was tested.
        doubts: shown with the evaluators' own.
        counts: such as `unreadable_images`.
        reading: how the input was read. Its doubts belong in `doubts`, or in the results that a gate judges.
        rulings: a gate's verdicts, which open the page.
        show_people: whether the page may name people.
        faces: the folder of the images, if the page is to show those of the suspected pairs. It names them too.
    """
    joined, show_people = combine(results, doubts, counts), show_people or faces is not None
    if reading:
        joined.sections["reading"], facts = reading.notes(), {**facts, **reading.facts()}
    parts = [(name, describe(found, show_people=show_people, faces=faces)) for name, found in results.items()]
    parts.append(("", Chapter(sections=training_sections(history))))
    opening = gate_section(rulings) if rulings else verdict_section(results, doubts)
    write_page(folder, title, parts, joined.doubts, {**facts, **count_facts(counts)}, opening, show_people=show_people)
    if rows := list(_suspect_rows(results)):
        folder.write_list(folder.suspects, _SUSPECT_COLUMNS.split(), rows)
    maps = (feature_map_of(found.details, name) for name, found in results.items())
    if feature_map := next(filter(None, maps), None):
        write_feature_map(folder.feature_map, feature_map)
    folder.write_results(joined)
