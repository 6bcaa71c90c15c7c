"""Failures to acquire: the images that gave no embedding, and the false rejections that they cause."""

import collections

import numpy as np

from fairjax.audit.evidence.coverage import Coverage, among
from fairjax.audit.evidence.slack import OpenTrials
from fairjax.audit.evidence.worst_case import record_worst_cases
from fairjax.audit.intervals.rates import rate_over_people
from fairjax.audit.intervals.resampling import draw_resamples
from fairjax.data.failures import REFUSALS
from fairjax.doubts import Doubt
from fairjax.outputs.results import Estimate, MetricKey, Results

NOT_FINITE = "zero or not finite"


def failure_causes(broken: np.ndarray, recorded: np.ndarray | None) -> np.ndarray:
    """Returns why each image gave no usable embedding, or "". A recorded cause loses any detail after a colon."""
    causes = np.full(len(broken), "") if recorded is None else np.array([c.split(":")[0] for c in recorded.tolist()])
    return np.where(broken, np.where(causes == "", NOT_FINITE, causes), "")


def refused(causes: np.ndarray) -> np.ndarray:
    """Marks the images that the system saw and refused. They match nobody, so they hide no false match."""
    return np.isin(causes, REFUSALS)


def add_failures(
    results: Results, coverage: Coverage, causes: np.ndarray, people: np.ndarray, pairs: np.ndarray | None = None
) -> None:
    """Adds `fta`, overall and by group, and counts the failures by cause.

    Args:
        results, coverage: those of the audit.
        causes: as from `failure_causes`.
        people: each image's person, or -1.
        pairs: [P, 2] the images compared, if the groups of `coverage` are those of a list. Other images do not count.
    """

    def images_of(marked: np.ndarray) -> np.ndarray:
        return marked if pairs is None else np.isin(np.arange(len(causes)), pairs[marked])

    counted = images_of(np.ones(len(causes) if pairs is None else pairs.shape, bool))
    members = {group.label: images_of(group.members) for group in coverage.groups}
    failed = counted & (causes != "")
    units = np.where(people < 0, people.max() + np.cumsum(people < 0), people)
    resamples = draw_resamples(units.max() + 1)

    def by_group(rows: np.ndarray) -> dict[str, int]:
        return {label: count for label, own in members.items() if (count := int(np.sum(own & rows)))}

    for label, rows in {"": counted, **members}.items():
        tallies = np.bincount(units, rows & failed), np.bincount(units, rows)
        estimate = rate_over_people(*tallies, resamples).estimate(counted=True) if rows.any() else Estimate(None)
        results.add(MetricKey("fta", label), estimate)
    slacks = {}
    for group in coverage.groups:
        unlabelled = images_of(group.candidates) & ~members[group.label]
        trials = OpenTrials(
            "images", group.label, 0, int(unlabelled.sum()), unlabelled_errors=np.sum(unlabelled & failed)
        )
        slacks[MetricKey("fta", group.label)] = [trials.slack(int(members[group.label].sum()))]
    record_worst_cases(results, coverage.families, slacks)
    counts = collections.Counter(causes[failed].tolist())
    for cause in sorted(counts.keys() - {NOT_FINITE}):
        rows = failed & (causes == cause)
        what = f"images with no embedding: {cause}"
        coverage.omissions[f"failed/{cause}"] = {"what": what, "count": counts[cause], "by_group": by_group(rows)}
    if counts.keys() - {NOT_FINITE}:
        reasons = ", ".join(f"{cause}: {count:,}" for cause, count in counts.most_common())
        text = f"{failed.sum():,} of {counted.sum():,} images gave no embedding{among(by_group(failed))}."
        results.doubts.append(Doubt(f"{text} By cause, {reasons}.", stops_pass=False))
