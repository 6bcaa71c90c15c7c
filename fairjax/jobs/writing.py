"""Writes the results of a run, an evaluation or an audit into its folder: the page, the lists, and then the results."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fairjax.audit.gate.limits import Ruling, record_ruling
from fairjax.audit.verification.findings import VerificationFindings
from fairjax.jobs.audit_facts import audit_facts
from fairjax.labels.reading import Reading
from fairjax.outputs.feature_map import write_feature_map
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results, combine, parts_of
from fairjax.report.feature_maps import first_feature_map
from fairjax.report.history import History, training_sections
from fairjax.report.output import chapters_of
from fairjax.report.page import Chapter, write_page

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
    results: Results,
    *,
    history: History = (),
    rulings: Sequence[Ruling] = (),
    show_people: bool = False,
    faces: Path | None = None,
) -> None:
    """Writes every file of a report. Only suspects.csv names people, unless the page is asked to.

    Args:
        folder: one that the caller has claimed.
        results: one evaluator's, or several that `combine` has joined.
        history: the lines of a run's metrics.jsonl.
        rulings: a gate's verdicts, which open the page.
        show_people: whether the page may name people.
        faces: the folder of the images, if the page is to show those of the suspected pairs. It names them too.
    """
    parts, show_people = parts_of(results), show_people or faces is not None
    stored = combine({"": results})
    stored.sections["fingerprints"] = results.sections.get("fingerprints", stored.sections["fingerprints"])
    for ruling in rulings:
        record_ruling(ruling, stored)
    reading = {name: note for name, note in results.sections.get("reading", {}).items() if "/" not in name}
    facts = results.facts | audit_facts(results) | Reading.from_notes(reading).facts()
    chapters = chapters_of(results, rulings, show_people=show_people, faces=faces)
    chapters.append(("", Chapter(sections=training_sections(history))))
    write_page(folder, results.title, chapters, stored.doubts, facts, show_people=show_people)
    if rows := list(_suspect_rows(parts.results)):
        folder.write_list(folder.suspects, _SUSPECT_COLUMNS.split(), rows)
    if feature_map := first_feature_map(results):
        write_feature_map(folder.feature_map, feature_map)
    folder.write_results(stored)
