"""Each group's error rates if all groups had the same conditions, such as pose. It shows association, not cause."""

import dataclasses
import itertools
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from fairjax.audit.evidence.groups import Group, GroupFamily
from fairjax.audit.evidence.slack import Slack
from fairjax.audit.intervals.gaps import gaps_between
from fairjax.audit.intervals.pairs import Links, ScoredPairs
from fairjax.audit.intervals.people import PersonCounts, upper_bound_of_misses
from fairjax.audit.intervals.rates import Rate, effective_size
from fairjax.audit.intervals.resampling import variance_of
from fairjax.audit.intervals.spreads import ratio_floors
from fairjax.audit.verification.balancing import Pairs, Profile, Standard, Terms
from fairjax.audit.verification.disparities import spread_of
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings
from fairjax.audit.verification.measurement import Threshold
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.conditions import Condition
from fairjax.outputs.metrics import METRICS
from fairjax.outputs.results import Estimate, MetricKey, Results

KINDS = ("fnmr", "fmr")
LEAST_SHARED = 0.25
LEAST_PEOPLE = 10
_MOST_IMBALANCE = 0.05
# Of each group's errors, and of its other pairs, a sample is kept. Many groups get smaller ones.
_SAMPLED_PAIRS, _FEWEST_SAMPLED, _POOLED_PAIRS = 100_000, 2000, 30_000
_PAIRS_AT_ONCE = 512


class PairSample(NamedTuple):
    """Some pairs: their `scores`, their `rows` in the input, and how many pairs each of them `counts` for."""

    scores: np.ndarray
    rows: np.ndarray
    counts: np.ndarray


@dataclasses.dataclass(frozen=True)
class Adjustable:
    """What it takes to adjust the rates of a set.

    Attributes:
        conditions, units: each input row's conditions and people.
        scored: the mask of the rows that have a score.
        pairs: yields a group's genuine pairs, or its impostor pairs. Their rows index those to [pairs, 2].
        genuine: if the rows are pairs, the mask of the genuine ones.
    """

    conditions: Mapping[str, Condition]
    units: np.ndarray
    scored: np.ndarray
    pairs: Callable[[Group, bool], Iterable[PairSample]]
    genuine: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name, condition in self.conditions.items():
            if condition.values.shape not in (self.units.shape, self.units.shape[:1]):
                shapes = f"has shape {condition.values.shape}, where {self.units.shape} is needed"
                raise InputError(f"The condition {name!r} {shapes}.")

    def unknown(self, kind: str) -> list[str]:
        """Names the conditions that some pairs of one rate lack. An age gap may be known for genuine pairs alone."""
        rows = self.scored if self.genuine is None else self.scored & (self.genuine == (kind == "fnmr"))
        return [name for name, condition in self.conditions.items() if condition.unknown(rows)]


class GapNote(TypedDict, total=False):
    """An entry of `adjusted` in results.json, for one family and one kind of rate.

    Attributes:
        cannot_tell: why there is no figure. The other entries are then absent.
        shared: the share of the pairs whose conditions every group has.
        left_out: the groups that have too few people, or too few in the others' conditions.
        unknown: the conditions that some of the pairs lack.
        worse, better: the two groups whose gap is followed.
        before, after: the ratio of their rates, and of their adjusted rates. None if `better` has no errors.
        remains: whether their adjusted rates differ beyond noise.
    """

    shared: float
    cannot_tell: str
    left_out: list[str]
    unknown: list[str]
    worse: str
    better: str
    before: float | None
    after: float | None
    remains: bool


def _thinned(chunks: Iterable[PairSample], threshold: float, steps: Sequence[float]) -> PairSample:
    """Keeps a pair in every `steps[0]` under the threshold, and one in every `steps[1]` of the others, by score."""
    parts, passed = [], np.array(steps) / 2
    for chunk in chunks:
        order = np.argsort(chunk.scores)
        sides = np.split(order, [np.searchsorted(chunk.scores[order].astype(float), threshold)])
        for side, (at, step) in enumerate(zip(sides, steps, strict=True)):
            counts = chunk.counts[at].astype(float)
            if step > 1:
                reached = passed[side] + np.append(0, np.cumsum(counts))
                counts, passed[side] = step * np.diff(reached // step), reached[-1]
            at = at[counts > 0]
            parts.append((chunk.scores[at].astype(float), chunk.rows[at], counts[counts > 0]))
    scores, rows, counts = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(scores)
    return PairSample(scores[order], rows[order], counts[order])


def _sample(source: Adjustable, group: Group, kind: str, rate: Rate, threshold: float, size: int) -> PairSample:
    """Returns a group's pairs, or a sample of them that stands for exactly its errors and its other pairs."""
    totals = [rate.errors, rate.trials - rate.errors][:: 1 if kind == "fnmr" else -1]
    sample = _thinned(source.pairs(group, kind == "fnmr"), threshold, [total / size for total in totals])
    side = (sample.scores >= threshold).astype(int)
    return sample._replace(counts=sample.counts * np.take(totals, side) / np.bincount(side, sample.counts)[side])


def _resampled(pairs: ScoredPairs, wrong: np.ndarray, resamples: np.ndarray) -> np.ndarray:
    """Returns the rate in each resample but the first. `shares_below` is quick only where the weights are equal."""
    amounts, sums = np.array([pairs.weights * wrong, pairs.weights], np.float32), np.zeros((2, 64 * resamples.shape[1]))
    for start in range(0, len(pairs), _PAIRS_AT_ONCE):
        rows = slice(start, start + _PAIRS_AT_ONCE)
        kept = (resamples[pairs.first[rows]] & resamples[pairs.second[rows]]).view(np.uint8)
        sums += amounts[:, rows] @ np.unpackbits(kept, axis=1, bitorder="little").astype(np.float32)
    with np.errstate(invalid="ignore"):
        return sums[0, 1:] / sums[1, 1:]


def _rate(
    pairs: ScoredPairs, heavy: float, measured: GroupFindings, kind: str, threshold: Threshold, resamples: np.ndarray
) -> Rate:
    """Returns the rate of weighted pairs. `heavy` is the weight of a typical one, and so of an error that went unseen.

    The weights are taken as fixed, which tends to widen the interval. The threshold's noise is the plain rate's.
    """
    plain, reported = measured.comparable[kind], measured.rates[kind]
    assert reported is not None

    def counts_at(score: float) -> PersonCounts:
        if kind == "fmr":
            counts = Links(pairs).false_matches(score)
        else:
            counts = PersonCounts.of(*(pairs.below_by_person(end, len(resamples)) for end in (score, np.inf)))
        return dataclasses.replace(counts, burst=counts.burst + heavy - 1)

    counts = counts_at(threshold.value)
    upper = upper_bound_of_misses(counts_at, threshold.value, threshold.highest) if kind == "fnmr" else None
    value = min(counts.rate, 1.0)
    moves = _resampled(pairs, (pairs.scores < threshold.value) == (kind == "fnmr"), resamples) - value
    if kind == "fmr" and variance_of(moves):  # As in `Measurement`, the bootstrap overstates the noise of impostors.
        moves *= np.clip(np.sqrt(counts.variance / variance_of(moves)), 0.5, 1)
    moves += (reported.replicates - plain.replicates) * (value / plain.value if plain.value else 1)
    size = effective_size(value, counts.variance, at_most=plain.trials, fallback=plain.trials / counts.burst)
    rate = Rate.of(counts, np.clip(value + moves, 0, 1))
    return dataclasses.replace(rate, value=value, effective_sample_size=size, errors=plain.errors).bounded(upper)


def _sampling_variance(counts: np.ndarray, weights: np.ndarray) -> float:
    """Returns what a sample adds to the variance of a weighted mean, if its pairs stand for `counts` each."""
    return float(np.square(weights / weights.sum()) @ np.maximum(1 - 1 / counts, 0))


def _with_sampling_noise(
    rate: Rate, variance: float, terms: np.ndarray, weights: np.ndarray, wrong: np.ndarray
) -> Rate:
    """Adds the noise of weights that were fitted to samples. It grows with how well the terms predict the errors."""
    if not (variance and 0 < rate.value < 1):
        return rate
    assert rate.upper_bound is not None
    apart = np.average(terms[wrong], axis=0, weights=weights[wrong]) - np.average(terms, axis=0, weights=weights)
    covariance = np.cov(terms.T, aweights=weights, bias=True) + 1e-6 * np.eye(len(apart))
    noise = rate.value * np.sqrt(variance * apart @ np.linalg.solve(covariance, apart))
    # Two models have different samples, so their noise must not cancel in a comparison.
    moves = np.random.default_rng(zlib.crc32(rate.replicates.tobytes())).normal(0, noise, len(rate.replicates))
    return dataclasses.replace(
        rate,
        effective_sample_size=1 / (1 / rate.effective_sample_size + noise**2 / (rate.value * (1 - rate.value))),
        replicates=np.clip(rate.replicates + moves, 0, 1),
        upper_bound=min(rate.value + float(np.hypot(rate.upper_bound - rate.value, 1.96 * noise)), 1.0),
    )


def _adjust(
    source: Adjustable, groups: Mapping[Group, GroupFindings], kind: str, threshold: Threshold, resamples: np.ndarray
) -> tuple[dict[str, Rate], GapNote]:
    """Returns the groups' rates of one kind by label. A group that overlaps too little with the others has none."""
    if len(groups) < 2:
        return {}, GapNote(cannot_tell=f"fewer than two groups have such pairs of {LEAST_PEOPLE} people")
    size, rates = max(_SAMPLED_PAIRS // len(groups), _FEWEST_SAMPLED), [own.comparable[kind] for own in groups.values()]
    samples = [
        _sample(source, group, kind, own.comparable[kind], threshold.value, size) for group, own in groups.items()
    ]

    def described(sample: PairSample) -> Pairs:
        return Pairs({name: each.of_rows(sample.rows) for name, each in source.conditions.items()}, sample.counts)

    def without(apart: Sequence[Group]) -> tuple[dict[str, Rate], GapNote]:
        """Starts again, since those groups have narrowed the standard."""
        others = {group: own for group, own in groups.items() if group not in apart}
        if len(others) < 2:
            return {}, GapNote(cannot_tell=f"{apart[0].label} has too few people in the other groups' conditions")
        return _adjust(source, others, kind, threshold, resamples)

    people = np.array([rate.identities for rate in rates])
    terms = Terms(list(map(described, samples)), people)
    profiles = [Profile.of(terms(described(sample)), sample.counts) for sample in samples]
    if not profiles[0].means.size:
        return {}, GapNote(cannot_tell="the conditions are unknown, or the same, for all such pairs")
    pool = _thinned(samples, -np.inf, [sum(rate.trials for rate in rates) / _POOLED_PAIRS] * 2)
    standard = Standard(terms(described(pool)), pool.counts / pool.counts.sum(), profiles, people)
    if standard.shared < LEAST_SHARED:
        least = max(standard.shared_by.min(), LEAST_SHARED)
        return without([group for group, shared in zip(groups, standard.shared_by, strict=True) if shared <= least])
    adjusted, apart = {}, []
    for index, ((group, measured), sample) in enumerate(zip(groups.items(), samples, strict=True)):
        own_terms = terms(described(sample))
        weights, imbalance = standard.weigh(index, own_terms, sample.counts)
        first, second = source.units[sample.rows].T
        heavy = float(np.average(weights / sample.counts, weights=weights))
        rate = _rate(ScoredPairs(sample.scores, first, second, weights), heavy, measured, kind, threshold, resamples)
        variance = _sampling_variance(sample.counts, weights) + _sampling_variance(pool.counts, standard.shares)
        wrong = (sample.scores < threshold.value) == (kind == "fnmr")
        adjusted[group.label] = _with_sampling_noise(rate, variance, own_terms, weights, wrong)
        if imbalance > _MOST_IMBALANCE or rate.identities < LEAST_PEOPLE:
            apart.append(group)
    return without(apart) if apart else (adjusted, GapNote(shared=min(standard.shared, 1.0)))


def _followed_gap(plain: Mapping[str, Rate], adjusted: Mapping[str, Rate], kind: str, risk: float) -> GapNote:
    """Follows the two groups that the plain rates set furthest apart, unless only other ones differ when adjusted."""
    if len(plain) < 2:
        return GapNote()
    gap, left = (gaps_between({kind: rates}, risk)[-1] for rates in (plain, {each: adjusted[each] for each in plain}))
    tail = risk / (len(plain) * (len(plain) - 1))
    if left.beyond_noise and ratio_floors([adjusted[gap.worse], adjusted[gap.better]], tail)[0, 1] <= 1:
        gap = left
    before, after = ([rates[gap.worse], rates[gap.better]] for rates in (plain, adjusted))
    ratios = [worse.value / better.value if better.value else None for worse, better in (before, after)]
    return GapNote(
        worse=gap.worse, better=gap.better, before=ratios[0], after=ratios[1], remains=bool(left.beyond_noise)
    )


def _ratio(groups: Sequence[GroupFindings], kind: str, adjusted: Mapping[str, Rate]) -> Estimate:
    """Returns the highest over the lowest, as for the plain rates. A group that is not adjusted is `left_out`."""
    stand_ins = []
    for group in groups:
        rates = {kind: adjusted[group.label]} if group.label in adjusted else {}
        stand_ins.append(dataclasses.replace(group, rates={**rates}, comparable=rates))
    return spread_of(METRICS[f"{kind}_ratio"], stand_ins)


def record_adjusted(
    results: Results,
    source: Adjustable,
    families: Sequence[tuple[GroupFamily, FamilyFindings]],
    threshold: Threshold,
    resamples: np.ndarray,
    slacks: Mapping[MetricKey, Sequence[Slack]],
) -> dict[MetricKey, list[Slack]]:
    """Adds the adjusted rates, their ratios and the section `adjusted`, and returns the rates' slack.

    A missing pair has an unknown weight, and moves the standard. Any slack of a family's plain rates therefore leaves
    all its adjusted ones unbounded, and so does an unknown condition.
    """
    if not families:
        raise InputError("--adjust compares groups, and there are none. Name them with --group-by, or give --groups.")
    unknown = {kind: source.unknown(kind) for kind in KINDS}
    for name, condition in source.conditions.items():
        if rates := " or ".join(kind.upper() for kind in KINDS if name in unknown[kind]):
            text = (
                f"{condition.unknown(source.scored):,} rows have no {name!r}, and are weighted as a kind of their own."
            )
            results.doubts.append(Doubt(f"{text} No limit on an adjusted {rates} passes.", stops_pass=False))
    notes: dict[str, dict[str, GapNote]] = {family.name: {} for family, _ in families}
    unbounded: dict[MetricKey, list[Slack]] = {}
    for (family, findings), kind in itertools.product(families, KINDS):
        measured = {own.label: own for own in findings.audited if kind in own.comparable}
        large = {label: own for label, own in measured.items() if own.comparable[kind].identities >= LEAST_PEOPLE}
        groups = {group: large[group.label] for group in family.groups if group.label in large}
        adjusted, note = _adjust(source, groups, kind, threshold, resamples)
        causes = [
            *(f"some rows have no {name!r}" for name in unknown[kind]),
            *(cause for label in large for own in slacks[MetricKey(kind, label)] for cause in own.causes),
        ]
        for group in family.groups:
            key, rate = MetricKey(f"{kind}_adjusted", group.label), adjusted.get(group.label)
            results.add(key, rate.estimate() if rate else Estimate(None))
            if rate and causes:
                unbounded[key] = [Slack.unbounded(rate.trials, f"{causes[0]}, which leaves the weights unknown")]
        if adjusted:
            note |= GapNote(left_out=[label for label in measured if label not in adjusted], unknown=unknown[kind])
        plain = {own.label: own.comparable[kind] for own in findings.groups if own.label in adjusted}
        note |= _followed_gap(plain, adjusted, kind, 0.05 / len(KINDS) / len(families))
        ratio = dataclasses.replace(_ratio(findings.groups, kind, adjusted), beyond_noise=note.get("remains"))
        results.add(MetricKey(f"{kind}_ratio_adjusted", attribute=family.attribute), ratio)
        notes[family.name][kind] = note
    read_as = {name: condition.description for name, condition in source.conditions.items()}
    results.sections["adjusted"] = {"conditions": read_as, "families": notes}
    return unbounded
