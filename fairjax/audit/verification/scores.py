"""Audits a list of scored pairs."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from fairjax.audit.evidence.coverage import Coverage
from fairjax.audit.evidence.fingerprint import fingerprint
from fairjax.audit.evidence.groups import Group, GroupFamily, make_families, number_people
from fairjax.audit.evidence.pair_coverage import (
    count_pairs,
    find_repeated_pairs,
    note_missing_scores,
    note_ungrouped_pairs,
)
from fairjax.audit.evidence.slack import Reach
from fairjax.audit.intervals.pairs import Population, ScoredPairs
from fairjax.audit.over_time import pair_counter, record_over_time
from fairjax.audit.verification.adjusted import Adjustable, PairSample
from fairjax.audit.verification.fmr_matrix import Tally, tally_listed
from fairjax.audit.verification.histogram import histogram_population
from fairjax.audit.verification.populations import OperatingPoints, ScoredSet, audit_scored_set
from fairjax.audit.verification.relative import find_reference
from fairjax.audit.verification.suspects import Sides, Suspects, find_suspects
from fairjax.defaults import DEFAULT_REPORT_FMRS, PAIR_RULES
from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_choice
from fairjax.labels.conditions import Condition
from fairjax.labels.memory import Labels, Values, as_coded_labels, as_flags, as_numbers, as_periods, read_evidence
from fairjax.labels.tables.arrays import shared_index
from fairjax.labels.tables.coded import Cells, Coded
from fairjax.metrics.verification import ErrorCurve
from fairjax.outputs.results import Results

REVERSED_AUC = 0.4
MAX_COUNTED_PAIRS = 10**13
# Pairs with no identities are independent, so distant rows may share a unit. This bounds the resamples' memory.
_MAX_ANONYMOUS_UNITS = 2**18
_NAME_THE_PEOPLE = "Name the people, or give --independent-pairs if no two pairs share one."


def _units_of_people(
    identities: Coded, same: np.ndarray, *, independent: bool
) -> tuple[list[str], np.ndarray, list[Doubt]]:
    """Returns the people's names and [N, 2] numbers. A person with no name gets a number past the names."""
    names, units, doubts = number_people(identities)
    known = np.minimum(*units.T) >= 0
    linked = same & known & (units[:, 0] != units[:, 1])
    if linked.any():
        text = f"{linked.sum():,} genuine pairs have two different identities, so those are taken for one person. "
        if linked.sum() < np.sum(same & known):
            text += "Other genuine pairs have one identity on both sides. Check the labels."
            doubts.append(Doubt(text, stops_pass=True))
        else:
            text += f"If they name images rather than people, the intervals may be too narrow. {_NAME_THE_PEOPLE}"
            doubts.append(Doubt(text, stops_pass=not independent))
        graph = sparse.coo_matrix((np.ones(linked.sum(), bool), units[linked].T), shape=(len(names), len(names)))
        person = csgraph.connected_components(graph, directed=False)[1]
        names = [names[index] for index in np.unique(person, return_index=True)[1]]
        units = np.where(units >= 0, person[units], -1)
    if contradicted := np.sum(~same & known & (units[:, 0] == units[:, 1])):
        text = f"{contradicted:,} impostor pairs have one identity on both sides. Check their labels."
        doubts.append(Doubt(text, stops_pass=True))
    if not known.all():
        other = np.maximum(*units.T)
        fill = np.where(same & (other >= 0), other, len(names) + _anonymous(len(same)))
        units = np.where(units >= 0, units, fill[:, None])
    return names, units.astype(np.int32, copy=False), doubts


def _of_nameless(nameless: np.ndarray, *, independent: bool) -> list[Doubt]:
    """Pairs of unknown people may all show the same few. A few such pairs are bounded, as repeats are."""
    if not nameless.any():
        return []
    if independent:
        text = (
            f"{nameless.sum():,} pairs lack an identity. The intervals rest on the statement that they share no people."
        )
    elif nameless.all():
        text = (
            "The identities are unknown, so the intervals resample pairs. If people appear in several pairs, the "
            f"intervals are too narrow. {_NAME_THE_PEOPLE}"
        )
    else:
        text = f"{nameless.sum():,} pairs lack an identity, so they are no evidence for a gate. {_NAME_THE_PEOPLE}"
    return [Doubt(text, stops_pass=bool(nameless.all()) and not independent)]


def _anonymous(count: int) -> np.ndarray:
    return np.arange(count, dtype=np.int32) % _MAX_ANONYMOUS_UNITS


def _per_pair(what: str, values: Cells, shape: tuple[int, ...]) -> Cells:
    if values.shape != shape:
        raise InputError(f"The {what} have shape {values.shape}, where {shape} is needed.")
    return values


def _checked_repeats(repeats: Values, genuine: np.ndarray) -> np.ndarray:
    counts = _per_pair("repeats", as_numbers(repeats, "repeats"), genuine.shape)
    if counts.dtype.kind not in "iu" or counts.min() < 1 or counts[genuine].max() > 1:
        raise InputError("The repeats must be whole numbers: at least 1, and exactly 1 for a genuine pair.")
    if counts.sum(dtype=np.float64) > MAX_COUNTED_PAIRS:
        raise InputError(f"The impostor counts add up to more than the limit of {MAX_COUNTED_PAIRS:,} pairs.")
    return counts


def _ranked(scores: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Returns the chosen rows, by ascending score."""
    rows = np.flatnonzero(chosen).astype(np.int32)
    return rows[np.argsort(scores[rows])]


def _listed_set(
    scores: np.ndarray,
    genuine: np.ndarray,
    ranked: list[np.ndarray],
    sides: Sides,
    conditions: Mapping[str, Condition],
    *,
    distances: bool,
    with_frr: bool,
) -> ScoredSet:
    """`ranked` has the rows of the genuine pairs and those of the impostors, each by ascending score."""
    units, count = sides.units, int(sides.units.max()) + 1

    overall = Population.of(
        *(ScoredPairs.unweighted(scores[rows], *units.take(rows, axis=0).T.copy()) for rows in ranked)
    )
    ends = np.concatenate([overall.genuine.scores[[0, -1]], overall.impostor.scores[[0, -1]]])
    cosines = bool(not distances and -1.001 < ends.min() < 0 and ends.max() < 1.001)
    # The groups of a family share their codes, which are put in order once for all of them.
    leaders = {group: group if f.overlapping else f.groups[0] for f in sides.families for group in f.groups}

    @functools.lru_cache(1)
    def pair_codes(leader: Group) -> list[np.ndarray]:
        first, second = leader.codes.T
        codes = np.where((first == second) | leader.either, np.maximum(first, second), -1).astype(np.int16)
        return [codes[rows] for rows in ranked]

    def select(group: Group) -> Population:
        chosen = (np.flatnonzero(codes == group.code) for codes in pair_codes(leaders[group]))
        return Population.of(
            *(
                ScoredPairs.unweighted(pairs.scores[at], pairs.first[at], pairs.second[at])
                for pairs, at in zip((overall.genuine, overall.impostor), chosen, strict=True)
            )
        )

    def pairs_of(group: Group, mated: bool) -> list[PairSample]:
        kind = 0 if mated else 1
        rows = ranked[kind][pair_codes(leaders[group])[kind] == group.code]
        return [PairSample(scores[rows], rows, np.ones(len(rows)))]

    def lost(group: Group | None) -> np.ndarray:
        rows = unscored if group is None else unscored[group.holds(*(group.codes[unscored] == group.code).T)]
        return np.bincount(units[rows, 0], minlength=count)

    def cross(family: GroupFamily, threshold: float) -> tuple[Tally, Tally]:
        codes = family.groups[0].codes
        across = np.flatnonzero((codes[:, 0] != codes[:, 1]) & ~genuine & np.isfinite(scores))
        accepted = across[scores[across] >= threshold]
        return tally_listed(codes[accepted], units[accepted], count), tally_listed(codes[across], units[across], count)

    def suspect(curve: ErrorCurve, threshold: float) -> Suspects:
        mates, strangers = (overall.genuine.scores, ranked[0]), (overall.impostor.scores, ranked[1])
        return find_suspects(mates, strangers, sides, curve, threshold, cosines=cosines, distances=distances)

    @functools.cache
    def errors_within(reach: Reach) -> np.ndarray:
        return np.append(ranked[0][overall.genuine.scores < reach[1]], ranked[1][overall.impostor.scores >= reach[0]])

    def unlabelled(group: Group, reach: Reach) -> tuple[int, int]:
        wrong = errors_within(reach)
        codes = group.codes[wrong]
        joining = (codes < 0).any(axis=1) & ((codes < 0) | (codes == group.code)).all(axis=1)
        return int(np.sum(joining & genuine[wrong])), int(np.sum(joining & ~genuine[wrong]))

    unscored = np.flatnonzero(genuine & ~np.isfinite(scores))
    return ScoredSet(
        overall,
        select,
        sides.families,
        count,
        sides.names or None,
        lost if with_frr or len(unscored) else None,
        cross,
        suspect if sides.names or sides.images is not None else None,
        unlabelled,
        Adjustable(conditions, units, np.isfinite(scores), pairs_of, genuine) if conditions else None,
    )


def audit_scores(
    scores: Values,
    same: Values,
    identities: Values = None,
    attributes: Labels = None,
    *,
    fmr: float | None = None,
    fmr_each: float | None = None,
    threshold: float | None = None,
    report_fmrs: Sequence[float] = DEFAULT_REPORT_FMRS,
    rule: str = "both",
    intersect: bool = False,
    distances: bool | None = None,
    set_name: str | None = None,
    images: Values = None,
    repeats: Values = None,
    reference: str | None = None,
    declined: str | Sequence[str] = (),
    independent_pairs: bool = False,
    refused: Values = None,
    adjust: Labels = None,
    over_time: Values = None,
    period: str | None = None,
) -> Results:
    """Returns the accuracy and fairness of scored pairs, with 95% intervals.

    Each argument may be an array of NumPy, JAX or PyTorch, a list, or a Series or DataFrame of pandas or Polars. Rows
    are matched by position, so pandas objects must share one index.

    Args:
        scores: [N] similarities. Pairs whose score is NaN or infinite are counted and left out.
        same: [N] true, or 1, for a genuine pair.
        identities: [N, 2] the two people in each pair. Without them the intervals treat pairs as independent, and
            no gate passes but with `independent_pairs`.
            An empty name, `nan`, `unknown` or -1 is a new person each time.
        attributes: by name, [N, 2] a value for each image or [N] one for both. Text puts each image in one group,
            or in none if it is empty, `nan`, `NA` or `unknown`. Booleans make a yes/no attribute, which may overlap.
            Ages and fractions go into five bands. A DataFrame gives the two sides as `race1` and `race2`.
        fmr: the overall FMR to which the shared threshold is fitted; 0.001 unless `threshold` is given.
        fmr_each: in place of `fmr`, takes the lowest threshold at which the upper end of every group's FMR interval,
            and of the overall one, is within this. Too few people for that are an `InputError`.
        threshold: a deployed threshold, to use instead.
        report_fmrs: the FMRs at which to report each group's FNMR, at its own threshold.
        rule: whether "both" images or "either" must have a yes/no attribute for a pair to count for it.
        intersect: whether the main groups are the intersections of all the text attributes, named in their order.
            Otherwise they are those of `group` if there is one, or else the intersections in alphabetical order.
        distances: whether lower scores mean more alike. By default, whether the AUC would be under 0.4.
        set_name: tells this evaluation set from others with the same identities and groups. Without identities,
            `compare` pairs two audits only if they share this name, and their rows must then be in one order.
        images: [N, 2] the names or numbers of the two images, by which repeated pairs are found for certain.
        repeats: [N] how many pairs each row stands for, if the impostor scores are a histogram. A histogram has no
            identities or attributes.
        reference: a group, for `fmr_to_reference/<group>` and `fnmr_to_reference/<group>`.
        declined: the value, or values, of people who withheld an attribute. They are audited, but in no spread.
        independent_pairs: states that no two pairs without identities share a person.
        refused: [N] the pairs that have no score because the system refused an image, and so are known not to match.
            It adds `frr`.
        adjust: conditions such as pose or an age gap, as numbers or text, in the forms of `attributes`. It may also be
            names of `attributes`, which then make no groups. It adds `fnmr_adjusted/<group>`, `fnmr_ratio_adjusted` and
            their `fmr_` twins: the rates if every group had the same conditions.
        over_time: [N] each pair's time. `notes["over_time"]` then has each group's FMR and FNMR in each period.
        period: "day", "week" or "month". By default the shortest of which there are at most 45.

    Examples:
        >>> pairs = {"score": [0.9, 0.4, 0.5, 0.1], "same": ["genuine", "genuine", "impostor", "impostor"]}
        >>> audit_scores(pairs["score"], pairs["same"], threshold=0.45).overall["fnmr"].errors
        {'errors': 1, 'pairs': 2}
    """
    points = OperatingPoints(fmr, threshold, report_fmrs, fmr_each)
    check_choice("The rule", rule, PAIR_RULES)
    shared_index(
        adjust=adjust,
        scores=scores,
        same=same,
        identities=identities,
        attributes=attributes,
        images=images,
        refused=refused,
        over_time=over_time,
    )
    values, genuine = as_numbers(scores, "scores"), as_flags(same, "same")
    if values.ndim != 1 or not len(values) or values.dtype.kind not in "biuf":
        raise InputError(f"The scores must be a vector of numbers, not {values.dtype} of shape {values.shape}.")
    if genuine.shape != values.shape:
        raise InputError(f"There are {len(values):,} pairs, but `same` has shape {genuine.shape}.")
    values, usable = values.astype(np.float64, copy=False), np.isfinite(values)
    for kind, rows in (("genuine", genuine), ("impostor", ~genuine)):
        if not (rows & usable).any():
            which = f"{kind} pair with a score" if rows.any() else f"{kind} pair"
            raise InputError(f"There is no {which}. An audit needs both kinds.")
    shape = (len(values), 2)
    people = None if identities is None else _per_pair("identities", as_coded_labels(identities), shape)
    evidence = read_evidence(people, attributes, name="identities", intersect=intersect, of_pairs=True, adjust=adjust)
    families, doubts = make_families(
        evidence.attributes,
        shape,
        either=rule == "either",
        intersect=intersect,
        declined=declined,
        may_overlap=evidence.may_overlap,
    )
    coverage, reference = Coverage(families), find_reference(reference, families)
    names: list[str] = []
    units = np.broadcast_to(_anonymous(len(values))[:, None], shape)
    if people is not None:
        names, units, noticed = _units_of_people(people, genuine, independent=independent_pairs)
        doubts += noticed
    nameless = np.maximum(*units.T) >= len(names)
    rejected = False if refused is None else _per_pair("refusals", as_flags(refused, "refused"), genuine.shape)
    doubts += _of_nameless(nameless, independent=independent_pairs)
    doubts += note_missing_scores(coverage, usable, genuine, rejected)
    doubts += note_ungrouped_pairs(coverage, usable, genuine, units)
    ranked = [_ranked(values, usable & rows) for rows in (genuine, ~genuine)]
    counts = None if repeats is None else _checked_repeats(repeats, genuine)
    if distances is None:
        auc = ErrorCurve(values[ranked[0]], values[ranked[1]], None if counts is None else counts[ranked[1]]).area()
        distances = auc < REVERSED_AUC
        if distances:
            text = f"Genuine pairs score lower than impostors (AUC {auc:.3f}), so the scores are read as distances."
            doubts.append(Doubt(f"{text} If they are similarities, the labels may be swapped.", stops_pass=True))
    if distances:
        values, ranked = -values, [rows[::-1] for rows in ranked]

    if counts is None:
        named_images = None if images is None else _per_pair("images", as_coded_labels(images), shape)
        surplus, noticed = find_repeated_pairs(
            coverage, values, genuine, units, named_people=len(names), images=named_images, distances=distances
        )
        doubts += noticed
        if names and not independent_pairs:
            surplus |= nameless & usable
        coverage.surplus = count_pairs(coverage, genuine, surplus)
        sides = Sides(families, units, names, named_images)
        scored = _listed_set(
            values, genuine, ranked, sides, evidence.conditions, distances=bool(distances), with_frr=refused is not None
        )
    elif people is None and not (evidence.attributes or evidence.conditions):
        overall = histogram_population(
            values[usable & genuine], values[ranked[1]], counts[ranked[1]], _MAX_ANONYMOUS_UNITS
        )
        scored = ScoredSet(overall, lambda group: overall, [], _MAX_ANONYMOUS_UNITS, None)
    else:
        raise InputError("A histogram of scores has no identities or attributes.")
    results = audit_scored_set(scored, points, coverage, distances=bool(distances), reference=reference)
    results.doubts[:0] = doubts
    if periods := evidence.periods or as_periods(over_time, period):
        if repeats is not None:
            raise InputError("A histogram of scores has no times.")
        _per_pair("times", periods.codes, genuine.shape)
        shared = (-1 if distances else 1) * results.estimate("threshold").value  # type: ignore[operator]
        record_over_time(results, periods, coverage.groups, pair_counter(values, genuine, units, shared))
    results.record(evidence.reading)
    results.request = points.request | {"declined": declined, "independent_pairs": independent_pairs}
    results.sections["counts"]["missing_scores"] = int(np.sum(~usable))
    # The pairs of a histogram have no order, so two models' resamples cannot be paired.
    if (names or set_name) and repeats is None:
        results.fingerprint = fingerprint([set_name, *names], units, families, genuine)
    return results
