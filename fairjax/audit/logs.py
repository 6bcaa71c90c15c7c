"""Audits a production log: how often each group is rejected, and how it scores.

A log does not say who was genuine, so it has no FMR, and a rejection is not known to be an error.
"""

import dataclasses
import math
import zlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
from scipy import special

from fairjax.audit.evidence.coverage import Coverage, among
from fairjax.audit.evidence.groups import Group, GroupFamily, make_families, number_people
from fairjax.audit.evidence.slack import OpenTrials, Slack, unless_few_people
from fairjax.audit.evidence.worst_case import WorstCase, record_families, record_worst_cases
from fairjax.audit.intervals.people import PersonCounts
from fairjax.audit.intervals.rates import MIN_IDENTITIES, Rate
from fairjax.audit.intervals.resampling import draw_resamples
from fairjax.audit.over_time import counts_by_person, record_over_time
from fairjax.audit.verification.disparities import find_gaps, record_spreads
from fairjax.audit.verification.findings import FamilyFindings, GroupFindings
from fairjax.audit.verification.plausibility import check_dominance
from fairjax.audit.verification.relative import find_reference, record_relative
from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_range
from fairjax.labels.audited import LogInput, read_log
from fairjax.labels.memory import SOURCE, Labels, keyed_table
from fairjax.labels.request import InputRequest
from fairjax.outputs.results import Estimate, MetricKey, Results

REJECTION = "rejection_rate"
MEANS = ("mean_score", "mean_distance")
# Users are resampled in lots, chosen by their names. So two logs share their resamples wherever they share users.
_LOTS = 4096
_FINGERPRINT = f"users in {_LOTS} lots"
_ANONYMOUS_USERS = 2**18
_CURVE_POINTS = 100


@dataclasses.dataclass(frozen=True, eq=False)
class LogFindings:
    """The `details` of a log's audit. An attempt stands where a group's findings have a genuine pair.

    Attributes:
        threshold: None if the rejections are the logged decisions.
        distances: whether the scores were distances. The groups' `thresholds` are then negated.
        has_users: whether any attempt names its user.
        unknown, overruled: by group, and for "", the attempts that have no outcome, and those of `_overruled`.
    """

    overall: GroupFindings
    families: list[FamilyFindings]
    coverage: Coverage
    threshold: float | None
    distances: bool
    has_users: bool
    unknown: dict[str, int]
    overruled: dict[str, int]


class _Attempts:
    """A log's rows. `outcome` is 1 for a rejection, 0 for an acceptance, and -1 where neither is known."""

    def __init__(self, log: LogInput, outcome: np.ndarray) -> None:
        self.outcome, self._scores, self._sign = outcome, log.scores, -1 if log.distances else 1
        self.names: list[str] = []
        self.users, self.doubts = np.full(len(outcome), -1, np.int32), list[Doubt]()
        if log.users is not None:
            self.names, self.users, self.doubts = number_people(log.users)
        self.nameless = self.users < 0
        count = int(self.nameless.sum())
        self.users[self.nameless] = len(self.names) + np.arange(count, dtype=np.int32) % _ANONYMOUS_USERS
        hashes = np.fromiter((zlib.crc32(str(name).encode()) for name in self.names), np.int64, len(self.names))
        self._lots = np.append(hashes, np.arange(min(count, _ANONYMOUS_USERS))) % _LOTS
        self._kept = np.unpackbits(draw_resamples(_LOTS).view(np.uint8), axis=1, bitorder="little")[:, 1:].astype(float)
        self._thresholds = np.empty(0)
        if log.scores is not None and len(finite := log.scores[np.isfinite(log.scores)]):
            ends = np.quantile(self._sign * finite[:: len(finite) // 10**5 + 1], [0.001, 0.999])
            self._thresholds = np.linspace(ends[0], ends[1], _CURVE_POINTS)

    def by_user(self, rows: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Returns [2, users] the sum of some rows' amounts, and the number of those rows."""
        users = self.users[rows]
        return np.array([np.bincount(users, weights, len(self._lots)) for weights in (amounts[rows], None)], float)

    def _replicates(self, by_user: np.ndarray) -> np.ndarray:
        sums, counts = (np.bincount(self._lots, each, _LOTS) @ self._kept for each in by_user)
        with np.errstate(invalid="ignore"):
            return sums / counts

    def mean_score(self, members: np.ndarray) -> Estimate:
        assert self._scores is not None
        by_user = self.by_user(members & np.isfinite(self._scores), self._scores)
        sums, sizes = by_user[:, by_user[1] > 0]
        if not len(sizes):
            return Estimate(None)
        counts = PersonCounts(sums, sizes, np.ones(len(sizes)), sides=1, burst=1)
        reach = float(special.stdtrit(counts.degrees_of_freedom, 0.975)) * math.sqrt(counts.variance)
        if counts.effective_people < MIN_IDENTITIES:
            return Estimate(counts.rate)
        return Estimate(counts.rate, (counts.rate - reach, counts.rate + reach), self._replicates(by_user))

    def measure(self, label: str, members: np.ndarray, everyone: np.ndarray) -> GroupFindings:
        """`everyone` is the result of `by_user` for all attempts that have an outcome."""
        own = self.by_user(members & (self.outcome >= 0), self.outcome)
        rest, attempts = everyone - own, int(own[1].sum())
        rate = Rate.of(PersonCounts.of(*own), self._replicates(own)).bounded() if attempts else None
        below = np.empty((0, 0))
        if self._scores is not None:
            scores = np.sort(self._sign * self._scores[members & np.isfinite(self._scores)])
            below = np.searchsorted(scores, self._thresholds)[None] / max(len(scores), 1)
        return GroupFindings(
            label,
            genuine_count=attempts,
            impostor_count=0,
            people=int(np.count_nonzero(own[1, : len(self.names)])),
            busiest=(int(own[1].argmax()), float(own[1].max() / max(attempts, 1))),
            rates={REJECTION: rate},
            comparable={REJECTION: rate} if rate else {},
            thresholds=self._thresholds,
            det=below,
            histograms=np.empty(0),
            fnmr_outside=Rate.of(PersonCounts.of(*rest)) if rest[1].any() else None,
        )

    def slack(self, found: GroupFindings, group: Group | None, *, independent: bool) -> list[Slack]:
        """Bounds a rate over the attempts that have no outcome, no group or no user."""
        rate, known = found.comparable[REJECTION], self.outcome >= 0
        members, candidates = (group.members, group.candidates) if group else (np.True_, np.True_)
        unlabelled = candidates & ~members & known
        attempts = OpenTrials(
            "attempts",
            found.label,
            missing=int(np.sum(candidates & ~known)),
            unlabelled=int(np.sum(unlabelled)),
            repeats=int(np.sum(members & known & self.nameless)) if self.names and not independent else 0,
            unlabelled_errors=int(np.sum(self.outcome[unlabelled])),
        )
        return unless_few_people([attempts.slack(rate.trials, [rate.errors] * 3)], rate, found.label)

    def count(self, rows: np.ndarray) -> dict[str, PersonCounts]:
        rows = rows[self.outcome[rows] >= 0]
        return {REJECTION: counts_by_person(self.users[rows], self.outcome[rows])} if len(rows) else {}


def _outcome(log: LogInput, threshold: float | None) -> np.ndarray:
    if log.scores is not None and log.decisions is not None:
        accepted, rejected = (log.scores[(log.decisions == side) & np.isfinite(log.scores)] for side in (0, 1))
        if len(accepted) and len(rejected) and (rejected.mean() - accepted.mean()) * (-1 if log.distances else 1) > 0:
            raise InputError(
                f"The rejected attempts have the {'smaller distances' if log.distances else 'higher scores'}. Say what "
                "the scores are, with --scores=similarities or --scores=distances, or correct the decisions: 1 accepts."
            )
    if threshold is None:
        if log.decisions is None:
            raise InputError("The log has no decisions. Give the deployed --threshold, or --columns=decision=NAME.")
        return log.decisions
    check_range("The threshold", threshold)
    if log.scores is None:
        raise InputError("The log has no scores for --threshold. Leave it out, or give --columns=score=NAME.")
    is_rejected = log.scores > threshold if log.distances else log.scores < threshold
    # No threshold would change what became of an attempt with no score, such as one in which no face was found.
    return np.where(np.isfinite(log.scores), is_rejected, np.int8(-1) if log.decisions is None else log.decisions)


def _overruled(log: LogInput, outcome: np.ndarray) -> np.ndarray:
    """Marks the attempts that reach the threshold and score as well as an accepted one, yet were not accepted.

    The system had another reason than their score, such as a test of liveness, which a new threshold would not lift.
    """
    if log.scores is None or log.decisions is None:
        return np.zeros(len(outcome), bool)
    scores = -log.scores if log.distances else log.scores
    lowest = scores.min(where=(log.decisions == 0) & np.isfinite(scores), initial=np.inf)
    return (outcome == 0) & (log.decisions != 0) & (scores >= lowest)


def _or_rejected(slack: Slack, overruled: int, label: str) -> Slack:
    if not overruled:
        return slack
    cause = (
        f"{overruled:,} attempts{f' in {label}' if label else ''} reach --threshold, but the log does not accept them"
    )
    return dataclasses.replace(slack, most=slack.most + overruled, causes=(*slack.causes, cause))


def _check_outcomes(log: LogInput, outcome: np.ndarray, coverage: Coverage, threshold: float | None) -> Iterator[Doubt]:
    what, unknown = "decision" if threshold is None else "score", outcome < 0
    if unknown.all():
        raise InputError(f"No attempt has a {what}.")
    if unknown.any():
        coverage.omit(f"missing_{what}s", f"attempts with no {what}", unknown)
        text = (
            f"{unknown.sum():,} of {len(outcome):,} attempts have no {what}{among(coverage.count_by_group(unknown))}."
        )
        yield Doubt(f"{text} The rates leave them out, and a limit must hold however they ended.", stops_pass=False)
    rejected = np.sum(outcome == 1) / np.sum(~unknown)
    if threshold is not None and not 0 < rejected <= 0.5:
        text = f"The threshold {threshold:g} rejects {rejected:.0%} of the attempts."
        yield Doubt(f"{text} Check its scale, and --scores.", stops_pass=True)
    elif not 0 < rejected <= 0.5:
        text = f"The decisions reject {rejected:.0%} of the attempts."
        yield Doubt(f"{text} Check that the log holds every attempt, and that 1 accepts.", stops_pass=True)


def _record_disagreements(results: Results, decisions: np.ndarray, outcome: np.ndarray, coverage: Coverage) -> None:
    ways = {"rejected": (decisions == 1) & (outcome == 0), "accepted": (decisions == 0) & (outcome == 1)}
    results.sections["counts"] |= {f"{way}_against_threshold": int(rows.sum()) for way, rows in ways.items()}
    if (rows := ways["rejected"] | ways["accepted"]).any():
        text = (
            f"The threshold and the logged decision disagree on {rows.sum():,} of {len(rows):,} attempts"
            f"{among(coverage.count_by_group(rows))}: the system rejected {ways['rejected'].sum():,} that reach it, "
            f"and accepted {ways['accepted'].sum():,} that do not. The rates follow the threshold. Leave out "
            "--threshold to audit the decisions."
        )
        results.doubts.append(Doubt(text, stops_pass=False))


def _check_users(attempts: _Attempts, groups: Sequence[GroupFindings], *, independent: bool) -> Iterator[Doubt]:
    if count := int(attempts.nameless.sum()):
        text = f"{count:,} attempts have no user"
        if independent:
            text += ". The intervals rest on the statement that they share no people."
        else:
            text += (
                ", so they are no evidence for a gate: people retry. Name the users' column with --columns=user=NAME, "
                "or give --independent-pairs if no two attempts share one."
            )
        yield Doubt(text, stops_pass=not (attempts.names or independent))
    yield from check_dominance(groups, attempts.names, "One user makes many of the attempts: {}. See --max-images.")


def _check_moves(attempts: _Attempts, families: Sequence[GroupFamily]) -> Iterator[Doubt]:
    for family in (family for family in families if len(family.columns) == 1):
        known = (family.groups[0].codes >= 0) & ~attempts.nameless
        users, codes = attempts.users[known], family.groups[0].codes[known]
        last = np.zeros(len(attempts.names), codes.dtype)
        last[users] = codes
        if count := len(np.unique(users[codes != last[users]])):
            text = (
                f"{count:,} users have more than one {family.name!r}, and each attempt counts for its own. If that is "
                "estimated from the image, a bad image may change it. Give each user's with --groups."
            )
            yield Doubt(text, stops_pass=False)


def audit_attempts(
    log: LogInput,
    *,
    threshold: float | None = None,
    intersect: bool = False,
    reference: str | None = None,
    declined: str | Sequence[str] = (),
    independent_pairs: bool = False,
) -> Results:
    """Audits a log that has been read."""
    outcome = _outcome(log, threshold)
    families, doubts = make_families(
        log.attributes, outcome.shape, either=False, intersect=intersect, declined=declined, may_overlap=log.may_overlap
    )
    coverage, attempts, reference = Coverage(families), _Attempts(log, outcome), find_reference(reference, families)
    doubts += [*attempts.doubts, *_check_outcomes(log, outcome, coverage, threshold)]
    doubts += coverage.note_unlabelled("attempts", attempts.users)
    doubts += _check_moves(attempts, families)
    results = Results(doubts=doubts, fingerprint=_FINGERPRINT)
    everyone, slacks = attempts.by_user(outcome >= 0, outcome), {}
    unknown, overruled = (
        {"": int(rows.sum())} | coverage.count_by_group(rows) for rows in (outcome < 0, _overruled(log, outcome))
    )

    def measure(group: Group | None) -> GroupFindings:
        label, members = (group.label, group.members) if group else ("", np.ones(len(outcome), bool))
        found, key = attempts.measure(label, members, everyone), MetricKey(REJECTION, label)
        rate = found.rates[REJECTION]
        results.add(key, rate.estimate(counted=True) if rate else Estimate(None))
        lacking = attempts.slack(found, group, independent=independent_pairs) if rate else []
        if rate:
            slacks[key] = [_or_rejected(slack, overruled.get(label, 0), label) for slack in lacking]
        if log.scores is not None:
            results.add(mean := MetricKey(MEANS[log.distances], label), attempts.mean_score(members))
            causes = [cause for slack in lacking for cause in slack.causes]
            if causes or not np.isfinite(log.scores[members]).all():  # A score has no bounds.
                cause = "; ".join(causes) or "some attempts have no score"
                results.sections.setdefault("worst_case", {})[str(mean)] = WorstCase(interval=(None, None), cause=cause)
        return found

    overall, measured = measure(None), []
    results.add("threshold", Estimate(threshold))
    for family in families:
        groups, withheld = (
            [measure(each) for each in family.groups if each.declined is side] for side in (False, True)
        )
        gaps = find_gaps(groups, 0.05 / len(families), [REJECTION])
        measured.append(FamilyFindings(family.name, family.attribute, groups, gaps, declined=withheld))
        record_spreads(results, measured[-1], [REJECTION])
        record_relative(results, measured[-1], overall, REJECTION, reference)
    audited = [overall, *(group for family in measured for group in family.audited)]
    results.sections |= {"counts": {"attempts": overall.genuine_count}, "omitted": coverage.omissions}
    record_families(results, families, {group.label: group.people for group in audited} if attempts.names else {})
    record_worst_cases(results, families, slacks, reference)
    results.doubts += _check_users(attempts, audited, independent=independent_pairs)
    if threshold is not None and log.decisions is not None and log.scores is not None:
        results.sections["counts"]["decided_with_no_score"] = int(np.sum(~np.isfinite(log.scores) & (outcome >= 0)))
        _record_disagreements(results, log.decisions, outcome, coverage)
    if log.periods:
        record_over_time(results, log.periods, coverage.groups, attempts.count)
    results.record(log.reading)
    if log.span:
        results.sections["span"] = {"first": log.span[0], "last": log.span[1]}
    has_users = bool(attempts.names)
    results.details = LogFindings(overall, measured, coverage, threshold, log.distances, has_users, unknown, overruled)
    results.request = {"threshold": threshold, "declined": declined, "independent_pairs": independent_pairs}
    return results


def audit_log(
    log: Labels,
    *,
    threshold: float | None = None,
    group_by: str | Sequence[str] = (),
    groups: Labels = None,
    columns: Mapping[str, str] = {},
    distances: bool | None = None,
    over_time: str | None = None,
    period: Literal["day", "week", "month"] | None = None,
    reference: str | None = None,
    declined: str | Sequence[str] = (),
    independent_pairs: bool = False,
) -> Results:
    """Returns each group's `rejection_rate` and `mean_score` in a production log, with 95% intervals by user.

    A log has no truth, so it shows no FMR, and a rejected attempt may have been an impostor's.

    Args:
        log: a DataFrame, or columns by name, with a row for each attempt: `user_id`, `group`, and a `score`, a
            `decision` or both. They are read as in a file.
        threshold: a score under it is a rejection. By default, and where a score is missing, the decision counts.
        group_by: the columns of groups. Several add their intersections. The default is `group`.
        groups: a table of attributes by user, if the log has none.
        columns: the log's own names for `score`, `decision`, `user` or `group`.
        distances: whether lower scores mean more alike. By default, whether their column is called a distance.
            The mean is then `mean_distance`.
        over_time: a column of times. `notes["over_time"]` then has each group's rate in each period.
        period: by default the shortest of which there are at most 45.
        reference, declined, independent_pairs: as for `audit_scores`.

    Examples:
        >>> log = {"user_id": [1, 1, 2, 3], "score": [0.3, 0.8, 0.7, 0.9], "group": ["a", "a", "b", "b"]}
        >>> audit_log(log, threshold=0.5).metrics["rejection_rate/a"]
        0.5
    """
    request = InputRequest(
        Path(SOURCE),
        groups=None if groups is None else keyed_table(groups, "the groups"),
        columns=columns,
        scores=None if distances is None else "distances" if distances else "similarities",
        group_by=[group_by] if isinstance(group_by, str) else group_by,
        over_time=over_time,
        period=period,
    )
    return audit_attempts(
        read_log(keyed_table(log, SOURCE), request),
        threshold=threshold,
        intersect=bool(group_by),
        reference=reference,
        declined=declined,
        independent_pairs=independent_pairs,
    )
