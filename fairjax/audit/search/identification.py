"""Audits 1:N search: how often a stranger is matched to someone in a gallery, and an enrolled person is missed."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fairjax.audit.evidence.acquisition import NOT_FINITE, add_failures, failure_causes, refused
from fairjax.audit.evidence.coverage import Coverage
from fairjax.audit.evidence.embedding_coverage import note_broken
from fairjax.audit.evidence.fingerprint import fingerprint
from fairjax.audit.evidence.groups import GroupFamily, make_families, number_people
from fairjax.audit.evidence.worst_case import record_families, record_worst_cases
from fairjax.audit.intervals.gaps import Gap, gaps_between
from fairjax.audit.search.evidence import Split, check_searches, note_labels, search_slacks
from fairjax.audit.search.findings import SearchFindings, SearchGroup
from fairjax.audit.search.gallery import TIE, SearchGallery, given_split, seeded_split
from fairjax.audit.search.rates import SEARCH_METRICS, SearchRates, chance_of_match
from fairjax.audit.verification.embeddings import per_image, unit_rows
from fairjax.errors import InputError, check_range
from fairjax.labels.memory import Labels, Values, name_of, read_evidence
from fairjax.labels.tables.arrays import shared_index
from fairjax.outputs.results import Estimate, MetricKey, Results, defined

DEFAULT_FPIR = 0.01
_GALLERY_SIZES = 25


def _split(people: np.ndarray, causes: np.ndarray, role: Values, paths: Values) -> Split:
    if role is None:
        enrolled = seeded_split(people, None if paths is None else per_image("paths", paths, len(people)))
    else:
        enrolled = given_split(per_image("role", role, len(people)))
    failed = causes != ""
    gallery, probes = enrolled & ~failed, ~enrolled & ~failed & (people >= 0)
    if not (gallery.any() and probes.any()):
        raise InputError(
            f"A search needs a gallery and probes, but {gallery.sum():,} gallery images and {probes.sum():,} probes "
            "have a usable embedding. Check the embeddings, the identities and `role`."
        )
    # Someone whose gallery image is unusable was still meant to be found, so their searches are misses.
    return Split(enrolled, np.isin(people, people[enrolled]), probes, ~enrolled & (people < 0), failed, refused(causes))


def _gaps(family: GroupFamily, groups: Mapping[str, SearchGroup], risk: float) -> list[Gap]:
    compared = [groups[group.label] for group in family.groups if not group.declined]
    rates = {kind: {one.label: one.rates[kind] for one in compared if kind in one.rates} for kind in ("fpir", "fnir")}
    return gaps_between(rates, risk)


def audit_identification(
    embeddings: Values,
    identity: Values,
    attributes: Labels = None,
    *,
    role: Values = None,
    fpir: float | None = None,
    threshold: float | None = None,
    intersect: bool = False,
    set_name: str | None = None,
    paths: Values = None,
    causes: Values = None,
    declined: str | Sequence[str] = (),
) -> Results:
    """Returns `fpir`, `fnir` and `rank1`, overall and by the probe's group, with 95% intervals.

    Args:
        embeddings, identity, attributes, intersect, set_name, causes, declined: as for `audit_embeddings`.
        role: [N] "gallery" or "probe". By default the gallery has the first image of a seeded half of the people,
            and every other image is a probe.
        fpir: the overall FPIR to fit the shared threshold to. By default, 0.01.
        threshold: a cosine to use instead.
        paths: [N] the images' names. A person's first image is then the first by name, in any order of the rows.

    Examples:
        >>> random, identity = np.random.default_rng(0), np.arange(200) // 2
        >>> embeddings = random.normal(size=(100, 16))[identity] + random.normal(0, 0.1, (200, 16))
        >>> audit_identification(embeddings, identity).overall["rank1"].value
        1.0
    """
    if threshold is not None:
        if fpir is not None:
            raise InputError("Give either an FPIR to fit the threshold to, or the threshold, but not both.")
        check_range("The threshold", threshold)
    target = DEFAULT_FPIR if fpir is None else fpir
    check_range("The FPIR (a fraction: 1% is 0.01)", target, above=0, below=1)
    shared_index(embeddings=embeddings, identity=identity, attributes=attributes, role=role, paths=paths, causes=causes)
    unit = unit_rows(embeddings)
    identities = per_image("identity", identity, len(unit))
    evidence = read_evidence(identities, attributes, name=name_of(identity, "identity"), intersect=intersect)
    columns = {name: per_image(name, values, len(unit)) for name, values in evidence.attributes.items()}
    names, people, doubts = number_people(identities)
    recorded = None if causes is None else per_image("causes", causes, len(unit))
    failures = failure_causes(np.isnan(unit).any(axis=1), recorded)
    split = _split(people, failures, role, paths)
    families, noticed = make_families(
        columns, (len(unit),), either=False, intersect=intersect, declined=declined, may_overlap=evidence.may_overlap
    )
    coverage = Coverage(families)
    doubts += noticed + note_broken(coverage, failures == NOT_FINITE) + note_labels(coverage, split, people)

    gallery_rows, probes = np.flatnonzero(split.enrolled & ~split.failed), np.flatnonzero(split.searched)
    entries = np.where(people < 0, len(names) + np.arange(len(unit)), people)
    gallery = SearchGallery(unit, entries, gallery_rows)
    searches = gallery.search(probes, mated=split.mated[probes])
    sets = {"": np.ones(len(unit), bool)} | {group.label: group.members for group in coverage.groups}
    members = np.array([rows[probes] for rows in sets.values()])
    measured = SearchRates(searches, members, gallery.size, target, threshold)

    false_positives = ~searches.mated & (searches.rival_scores >= measured.threshold)
    # The second product may round a score that is at the threshold to just under it.
    matches = np.maximum(gallery.count_matches(probes[false_positives], measured.threshold), 1)
    sizes = np.unique(np.geomspace(1, gallery.size, _GALLERY_SIZES).round().astype(int))
    chances = chance_of_match(matches, gallery.size, sizes)

    results, groups = Results(doubts=doubts), {}
    for index, (label, rows) in enumerate(sets.items()):
        own, non_mated = members[index], int(np.sum(members[index] & ~searches.mated))
        groups[label] = SearchGroup(
            label,
            enrolled=len(np.unique(entries[gallery_rows[rows[gallery_rows]]])),
            mated=int(own.sum()) - non_mated,
            non_mated=non_mated,
            copies=int(np.sum(own & (searches.mate_scores >= 1 - TIE))),
            rates=measured.rates[index],
            growth=chances[own[false_positives]].sum(axis=0) / (non_mated or math.nan),
        )
        for metric in SEARCH_METRICS:
            results.add(MetricKey(metric, label), measured.estimate(index, metric))
    results.add("threshold", Estimate(defined(measured.threshold)))
    results.details = findings = SearchFindings(
        groups,
        {family.name: _gaps(family, groups, 0.05 / len(families)) for family in families},
        coverage,
        target_fpir=target if threshold is None else None,
        split_given=role is not None,
        gallery_images=len(gallery_rows),
        gallery_sizes=sizes,
    )
    results.doubts += check_searches(findings, searches, measured.threshold)
    results.sections["omitted"] = coverage.omissions
    results.sections["counts"] = {
        "gallery_people": gallery.size,
        "gallery_images": len(gallery_rows),
        "mated_probes": groups[""].mated,
        "non_mated_probes": groups[""].non_mated,
        "left_out_embeddings": len(unit) - len(gallery_rows) - len(probes),
    }
    results.sections["gallery"] = {label: group.enrolled for label, group in groups.items() if label}
    record_families(results, families, {})
    record_worst_cases(results, families, search_slacks(findings, searches, split, measured.threshold))
    if causes is not None or split.failed.any():
        add_failures(results, coverage, failures, people)
    results.record(evidence.reading)
    results.request = {"identification": True, "fpir": fpir, "threshold": threshold, "declined": declined}
    results.fingerprint = fingerprint(["search", set_name, *names], 2 * (people + 1) + split.enrolled, families, None)
    return results
