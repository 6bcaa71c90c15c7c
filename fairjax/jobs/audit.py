"""Audits a file of scores or embeddings, judges it against limits, and writes the report."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fairjax.audit import audit_embeddings, audit_identification, audit_scores
from fairjax.audit.evidence.coverage import Coverage, Omission
from fairjax.audit.gate.limits import judge
from fairjax.audit.logs import LogFindings, audit_attempts
from fairjax.audit.search.findings import SearchFindings
from fairjax.audit.verification.findings import VerificationFindings, findings_of
from fairjax.audit.verification.scores import REVERSED_AUC
from fairjax.doubts import Doubt
from fairjax.errors import InputError, format_names
from fairjax.evaluators.ten_fold import add_scored_folds, add_ten_fold, as_cosines
from fairjax.files import digest_facts, file_digest
from fairjax.jobs.audit_facts import LABELLED_BY
from fairjax.jobs.audit_options import AuditOptions
from fairjax.jobs.gate import Decision
from fairjax.jobs.writing import write_output
from fairjax.labels.audited import EmbeddingInput, LogInput, ScoreInput, read_input
from fairjax.labels.request import InputRequest
from fairjax.labels.selection import Excluded
from fairjax.labels.tables import factorize
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results
from fairjax.report.suspects import check_faces

if TYPE_CHECKING:
    from fairjax.debias.discovery import Discovery

_MOST_FOLDS = 100
Input = ScoreInput | LogInput | EmbeddingInput


def _coverage_of(results: Results) -> Coverage:
    assert isinstance(results.details, VerificationFindings | SearchFindings | LogFindings)
    return results.details.coverage


def _measure_scores(found: ScoreInput, shared: dict[str, Any], *, gated: bool) -> Results:
    # A column's name is only a hint. One that says similarities says no more than the default.
    distances = found.distances if found.direction_from == "flag" else found.distances or None
    results = audit_scores(
        found.scores,
        found.same,
        found.identities,
        distances=distances,
        images=found.images,
        repeats=found.repeats,
        **shared,
    )
    remedy = "Say what the scores are, with --scores=similarities or --scores=distances, and check the labels."
    auc = results.metrics["auc"] or 0.0
    if distances and found.direction_from != "flag" and auc < REVERSED_AUC:
        raise InputError(f"The column is called a distance, but genuine pairs have the higher values. {remedy}")
    if gated and distances is None and findings_of(results).distances:
        raise InputError(f"Genuine pairs score lower than impostors, and a gate does not guess why. {remedy}")
    if found.folds is not None:
        names, folds = factorize(found.folds)
        if "" in names or len(names) > _MOST_FOLDS:
            results.doubts.append(
                Doubt("There is no cross-validated accuracy: `fold` has blanks or too many values.", stops_pass=False)
            )
        else:
            add_scored_folds(
                results, as_cosines(found.scores, distances=findings_of(results).distances), found.same, folds
            )
    return results


def _note_excluded(results: Results, excluded: Excluded) -> None:
    coverage, by_group, absent = _coverage_of(results), {}, []
    for family in coverage.families:
        present = {group.label.casefold(): group.label for group in family.groups}
        for name, count in excluded.by_group.get(family.name, {}).items():
            if not name:
                continue
            label = f"{family.name}={name}" if family.attribute else name
            by_group[present.get(label.casefold(), label)] = count
            if label.casefold() not in present:
                absent.append(label)
    flags = " and ".join(f"--{flag.replace('_', '-')}" for flag in excluded.flags)
    omission = Omission(what=f"rows removed by {flags}", count=excluded.rows, by_group=by_group)
    coverage.omissions["+".join(excluded.flags)] = omission
    if absent:
        text = f"The choice of rows removed all of {format_names(absent)}, so nothing is shown of every group."
        results.doubts.append(Doubt(text, stops_pass=True, across_groups=True))


def _measure_embeddings(found: EmbeddingInput, shared: dict[str, Any]) -> Results:
    rows, same = (None, None) if found.pairs is None else (found.pairs.rows, found.pairs.same)
    results = audit_embeddings(
        found.embeddings, found.identity, pairs=rows, same=same, paths=found.paths, causes=found.causes, **shared
    )
    if found.pairs is not None:
        add_ten_fold(results, found.embeddings, found.pairs)
    return results


def _measure_search(found: Input, shared: dict[str, Any]) -> Results:
    if not isinstance(found, EmbeddingInput) or found.identity is None:
        raise InputError("--identification needs embeddings, and the person in each.")
    return audit_identification(
        found.embeddings, found.identity, role=found.roles, paths=found.paths, causes=found.causes, **shared
    )


def _measure_log(found: LogInput, options: AuditOptions) -> Results:
    if options.fmr or options.fmr_each or options.show_faces or found.conditions:
        raise InputError(
            "A log has no known impostors and no images, so --fmr, --fmr-each, --adjust and --show-faces do not "
            "apply. Give the deployed --threshold, or none to audit the logged decisions."
        )
    shared = {name: getattr(options, name) for name in ("threshold", "reference", "declined", "independent_pairs")}
    return audit_attempts(found, intersect=bool(options.choice.group_by), **shared)


def measure(found: Input, options: AuditOptions) -> Results:
    """Audits what a reader found, and adds what the reader left out or doubted."""
    shared = {
        "attributes": found,
        "intersect": bool(options.choice.group_by),
        "declined": options.declined,
        "threshold": options.threshold,
        "set_name": options.set_name or found.provenance.set_name or None,
    }
    of_pairs = {
        name: getattr(options, name)
        for name in ("fmr", "fmr_each", "report_fmrs", "rule", "reference", "independent_pairs")
    }
    if options.identification:
        results = _measure_search(found, shared | {"fpir": options.fpir})
    elif isinstance(found, LogInput):
        results = _measure_log(found, options)
    elif isinstance(found, EmbeddingInput):
        results = _measure_embeddings(found, shared | of_pairs)
    else:
        results = _measure_scores(found, shared | of_pairs, gated=bool(options.limits))
    if found.excluded.rows:
        _note_excluded(results, found.excluded)
    results.doubts += found.provenance.doubts
    if isinstance(found, EmbeddingInput) and found.pairs is not None and not options.identification:
        # The list found every image that it names.
        results.doubts = [
            dataclasses.replace(doubt, stops_pass=False) if doubt.of_absent_images else doubt
            for doubt in results.doubts
        ]
    return results


def _measure_discovered(found: Input, options: AuditOptions) -> tuple[Results, "Discovery"]:
    """Audits by groups found in the embeddings. They are a lead, so no gate passes on them."""
    from fairjax.debias.discovery import discover  # It loads scipy.stats, which is slow to import.

    if not isinstance(found, EmbeddingInput) or found.identity is None:
        raise InputError("--discover needs embeddings, and the person in each.")
    discovery = discover(found.embeddings, found.identity)
    attributes = {"discovered": discovery.column} if discovery.table else {}
    results = measure(dataclasses.replace(found, attributes=attributes), options)
    # The people on whom the groups were found are in none, on purpose.
    others = [doubt for doubt in results.doubts if doubt.families is None]
    results.doubts = [Doubt(discovery.note, stops_pass=True), *others]
    return results, discovery


def assess(
    found: Input, options: AuditOptions, where: str, title: str, facts: Mapping[str, str] = {}
) -> tuple[Results, "Discovery | None"]:
    """Audits the input that messages call `where`. The results hold all that their report says."""
    try:
        results, discovery = (
            _measure_discovered(found, options) if options.discover else (measure(found, options), None)
        )
    except InputError as error:
        raise InputError(f"{where}: {error}") from error
    provenance = found.provenance
    mapped = {"Repaired by the map": provenance.map_sha256} if provenance.map_sha256 else {}
    labellers = options.labelled_by or ("Nobody: they were found in the embeddings." if discovery else "")
    stated = {name: fact for name, fact in {LABELLED_BY: labellers, "Command": options.command_line}.items() if fact}
    results.title, results.facts = title, {**provenance.facts, **mapped, **facts, **stated}
    return results, discovery


def write_audit(
    out: OutputFolder,
    claim: contextlib.AbstractContextManager,
    options: AuditOptions,
    results: Results,
    discovery: "Discovery | None",
) -> Decision:
    """Enters the folder's `claim` only once nothing can be refused, so that a mistake costs no earlier report."""
    rulings = judge(options.limits, results)
    if options.show_faces:
        check_faces(findings_of(results), options.show_faces)
    with claim:
        if discovery:
            out.write_list(out.discovered, ["identity", "group"], discovery.table.items())
        write_output(out, results, rulings=rulings, show_people=options.show_people, faces=options.show_faces)
    return Decision(results, rulings)


def audit(request: InputRequest, out: OutputFolder, options: AuditOptions, *, overwrite: bool = False) -> Decision:
    if options.identification and request.pairs:
        raise InputError("--identification searches a gallery, so --pairs does not apply.")
    out.check("audit")
    found = read_input(request)
    digests = [file_digest(path) for path in request.sources]
    # Stored folders are compared with these fields, so their form must not change.
    description = options.description() | {
        "input_sha256": digests,
        "report_fmrs": options.report_fmrs,
        "group_by": request.group_by,
        "attributes": request.attributes,
        "columns": request.columns,
        "scores": request.scores,
        "impostor_counts": bool(request.impostor_counts) or None,
        "log": request.log or None,
        "over_time": request.over_time,
        "period": request.period,
        "identity": bool(request.identity) or None,
    }
    out.check("audit", description, overwrite=overwrite)
    title = f"Audit of {format_names((path.name for path in request.sources), separator=' and ')}"
    facts = digest_facts(request.sources, digests)
    assessed = assess(found, options, format_names(map(str, request.sources), separator=" and "), title, facts)
    return write_audit(out, out.claim("audit", description, overwrite=overwrite), options, *assessed)
