"""Audits embeddings by the cosines of their pairs."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from fairjax.audit.evidence.acquisition import NOT_FINITE, add_failures, failure_causes, refused
from fairjax.audit.evidence.coverage import Coverage
from fairjax.audit.evidence.embedding_coverage import genuine_pairs_by_person, note_broken, note_embeddings
from fairjax.audit.evidence.fingerprint import fingerprint
from fairjax.audit.evidence.groups import Group, GroupFamily, make_families, number_people
from fairjax.audit.verification.adjusted import Adjustable
from fairjax.audit.verification.all_pairs import AllPairs
from fairjax.audit.verification.findings import findings_of
from fairjax.audit.verification.fmr_matrix import Tally, tally_all, tally_listed
from fairjax.audit.verification.populations import OperatingPoints, ScoredSet, audit_scored_set
from fairjax.audit.verification.relative import find_reference
from fairjax.audit.verification.scores import audit_scores
from fairjax.audit.verification.slack import unlabelled_errors_by_person
from fairjax.audit.verification.suspects import LISTED, Sides, Suspects, find_suspects
from fairjax.defaults import DEFAULT_REPORT_FMRS, PAIR_RULES
from fairjax.errors import InputError, check_choice
from fairjax.labels.memory import Labels, Values, as_embeddings, as_labels, as_numbers, name_of, read_evidence
from fairjax.labels.tables.arrays import shared_index
from fairjax.metrics.verification import ErrorCurve
from fairjax.outputs.results import Results

MAX_EMBEDDINGS = 500_000
MAX_GENUINE_PAIRS = 50_000_000
_ROWS_AT_ONCE = 128  # Few enough to stay in the cache.


def unit_rows(embeddings: Values) -> np.ndarray:
    """Returns float32 rows of length 1. A row with no direction becomes NaN."""
    raw = as_embeddings(embeddings)
    if raw.ndim != 2 or 0 in raw.shape or not np.can_cast(raw.dtype, np.float64):
        raise InputError(f"The embeddings must be numbers of shape [images, values], not {raw.dtype} of {raw.shape}.")
    unit = np.empty(raw.shape, np.float32)
    for start in range(0, len(raw), _ROWS_AT_ONCE):
        rows = raw[start : start + _ROWS_AT_ONCE].astype(np.float64)
        with np.errstate(invalid="ignore", divide="ignore"):
            unit[start : start + _ROWS_AT_ONCE] = rows / np.sqrt(np.vecdot(rows, rows))[:, None]
    return unit


def per_image(what: str, values: Values, count: int) -> np.ndarray:
    array = as_labels(values)
    if array.shape not in ((count,), (count, 1)):
        raise InputError(f"There are {count:,} embeddings, but {what!r} has shape {array.shape}. Give one value each.")
    return array.reshape(count)


def pair_cosines(unit: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu" or not len(pairs):
        raise InputError(f"The pairs must be integers of shape [pairs, 2], not {pairs.dtype} of shape {pairs.shape}.")
    if pairs.min() < 0 or pairs.max() >= len(unit):
        raise InputError(f"The pairs must hold rows of the embeddings, from 0 to {len(unit) - 1}.")
    chunks = np.array_split(pairs, range(_ROWS_AT_ONCE, len(pairs), _ROWS_AT_ONCE))
    return np.concatenate([np.vecdot(unit[chunk[:, 0]], unit[chunk[:, 1]]) for chunk in chunks])


def _check_pair_counts(images_per_person: np.ndarray) -> None:
    if np.count_nonzero(images_per_person) < 2:
        raise InputError("The usable embeddings show fewer than two identities, so there is no impostor pair.")
    if images_per_person.max() < 2:
        raise InputError("No identity has two usable embeddings, so there is no genuine pair.")
    check_size(images_per_person)


def check_size(images_per_person: np.ndarray) -> None:
    """Refuses a set that is too large for an audit of all its pairs."""
    images, genuine = images_per_person.sum(), np.sum(images_per_person * (images_per_person - 1) // 2)
    if images > MAX_EMBEDDINGS or genuine > MAX_GENUINE_PAIRS:
        raise InputError(
            f"All pairs of {images:,} images are past the limit of {MAX_EMBEDDINGS:,} images or "
            f"{MAX_GENUINE_PAIRS:,} genuine pairs. Use fewer images, or a list of pairs."
        )


def _all_pairs_set(scan: AllPairs, sides: Sides, usable: np.ndarray, *, with_frr: bool) -> ScoredSet:
    count = len(sides.names)

    def lost(group: Group | None) -> np.ndarray:
        return genuine_pairs_by_person(sides.units, group, count) - genuine_pairs_by_person(usable, group, count)

    def cross(family: GroupFamily, threshold: float) -> tuple[Tally, Tally]:
        codes, (_, rows, weights) = family.groups[0].codes, scan.impostors_from(threshold)
        return tally_listed(codes[rows], usable[rows], count, weights), tally_all(codes, usable, count)

    def suspect(curve: ErrorCurve, threshold: float) -> Suspects:
        scores, rows, _ = scan.impostors_from(curve.impostor[-LISTED:][0])
        return find_suspects(scan.extreme_genuine(), (scores, rows), sides, curve, threshold, cosines=True)

    overall, frr = scan.population(), lost if with_frr else None
    unlabelled = functools.partial(unlabelled_errors_by_person, overall, usable)
    return ScoredSet(overall, scan.population, sides.families, count, sides.names, frr, cross, suspect, unlabelled)


def audit_embeddings(
    embeddings: Values,
    identity: Values,
    attributes: Labels = None,
    *,
    pairs: Values = None,
    same: Values = None,
    fmr: float | None = None,
    fmr_each: float | None = None,
    threshold: float | None = None,
    report_fmrs: Sequence[float] = DEFAULT_REPORT_FMRS,
    rule: str = "both",
    intersect: bool = False,
    set_name: str | None = None,
    reference: str | None = None,
    paths: Values = None,
    causes: Values = None,
    declined: str | Sequence[str] = (),
    independent_pairs: bool = False,
    adjust: Labels = None,
) -> Results:
    """Returns the accuracy and fairness of embeddings, scored by their cosines, with 95% intervals.

    Each argument may be an array of NumPy, JAX or PyTorch, a list, or a Series or DataFrame of pandas or Polars. Rows
    are matched by position, so pandas objects must share one index.

    Args:
        embeddings: [N, D]. Rows that are zero or not finite are failures to acquire, which add `fta` and `frr`.
        identity: [N] who each image shows. May be None if `pairs` and `same` are given. An empty name, `nan`,
            `unknown` or -1 is nobody, and such rows are counted and left out of all pairs.
        attributes: a DataFrame, a mapping or one Series, of [N] text for groups or booleans for a yes/no attribute.
            A DataFrame's only column of booleans gives two groups. Ages and fractions go into five bands.
        pairs: [P, 2] rows of `embeddings` to compare. By default, all pairs.
        same: [P] which of `pairs` are genuine. By default, those of one identity.
        fmr, fmr_each, threshold, report_fmrs, rule, intersect, set_name, reference, declined, independent_pairs: as
            for `audit_scores`.
        paths: [N] the images' names, for the list of suspects. By default, their rows.
        causes: [N] why each such row has no embedding, as in "no face", or "". It adds `fta` and `frr`.
        adjust: [N] conditions of the images, or names of `attributes`, as for `audit_scores`.

    Examples:
        >>> random, identity = np.random.default_rng(0), np.arange(200) // 2
        >>> embeddings = random.normal(size=(100, 16))[identity] + random.normal(0, 0.5, (200, 16))
        >>> results = audit_embeddings(embeddings, identity, {"site": np.where(identity < 40, "a", "b")}, fmr=0.01)
        >>> {group: fnmr.errors["pairs"] for group, fnmr in results.by_group["fnmr"].items()}
        {'a': 40, 'b': 60}
    """
    points = OperatingPoints(fmr, threshold, report_fmrs, fmr_each)
    check_choice("The rule", rule, PAIR_RULES)
    shared_index(
        embeddings=embeddings, identity=identity, attributes=attributes, paths=paths, causes=causes, adjust=adjust
    )
    shared_index(pairs=pairs, same=same)
    embeddings = as_embeddings(embeddings)
    if pairs is None and embeddings.ndim:
        check_size(np.ones(len(embeddings), int))
    unit = unit_rows(embeddings)
    people = None if identity is None else per_image("identity", identity, len(unit))
    evidence = read_evidence(people, attributes, name=name_of(identity, "identity"), intersect=intersect, adjust=adjust)
    for name, condition in evidence.conditions.items():
        per_image(name, condition.values, len(unit))
    columns = {name: per_image(name, values, len(unit)) for name, values in evidence.attributes.items()}
    images = np.arange(len(unit)) if paths is None else per_image("paths", paths, len(unit))
    recorded = None if causes is None else per_image("causes", causes, len(unit))
    failures = failure_causes(np.isnan(unit).any(axis=1), recorded)
    counts_failures = causes is not None or bool((failures != "").any())
    names, codes, doubts = ([], np.full(len(unit), -1), []) if people is None else number_people(people)
    if pairs is not None:
        listed = as_numbers(pairs, "pairs")
        scores = pair_cosines(unit, listed)
        if same is None:
            if (codes[listed] < 0).any():
                raise InputError("Give `same`, or the identity of every image in the pairs.")
            same = codes[listed[:, 0]] == codes[listed[:, 1]]
        conditions = {name: condition.take(listed) for name, condition in evidence.conditions.items()}
        results = audit_scores(
            scores,
            same,
            None if people is None else people[listed],
            dataclasses.replace(
                evidence, attributes={name: values[listed] for name, values in columns.items()}, conditions=conditions
            ),
            fmr=fmr,
            fmr_each=fmr_each,
            threshold=threshold,
            report_fmrs=report_fmrs,
            rule=rule,
            intersect=intersect,
            distances=False,
            set_name=set_name,
            images=images[listed],
            reference=reference,
            declined=declined,
            independent_pairs=independent_pairs,
            refused=refused(failures)[listed].any(axis=1) if counts_failures else None,
        )
        if counts_failures:
            add_failures(results, findings_of(results).coverage, failures, codes, listed)
        return results
    if people is None or same is not None:
        raise InputError("Give identities alone to audit all pairs, or `pairs` along with `same`.")

    families, noticed = make_families(
        columns,
        (len(unit),),
        either=rule == "either",
        intersect=intersect,
        declined=declined,
        may_overlap=evidence.may_overlap,
    )
    coverage, reference = Coverage(families), find_reference(reference, families)
    usable = np.where(failures == "", codes, -1)
    _check_pair_counts(np.bincount(usable[usable >= 0]))
    doubts += noticed + note_broken(coverage, failures == NOT_FINITE) + note_embeddings(coverage, unit, codes, failures)

    scan = AllPairs(unit, usable, coverage.groups, points.target, threshold)
    scored = _all_pairs_set(scan, Sides(families, codes, names, images), usable, with_frr=counts_failures)
    if evidence.conditions:
        scored = dataclasses.replace(
            scored, adjustable=Adjustable(evidence.conditions, usable, usable >= 0, scan.pairs_of)
        )
    results = audit_scored_set(scored, points, coverage, reference=reference)
    results.doubts[:0] = doubts
    if counts_failures:
        add_failures(results, coverage, failures, codes)
    results.record(evidence.reading)
    results.request = points.request | {"declined": declined, "independent_pairs": independent_pairs}
    results.fingerprint = fingerprint([set_name, *names], codes, families, None)
    results.sections["counts"]["left_out_embeddings"] = int(np.sum(usable < 0))
    return results
