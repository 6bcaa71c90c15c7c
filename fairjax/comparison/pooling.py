"""Pools the seeds of one model."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from fairjax.outputs.results import Interval, Results, defined


@dataclasses.dataclass(frozen=True)
class Pooled:
    """One metric of one model, over its seeds.

    Attributes:
        seed_std: the sample standard deviation between the seeds. None for one seed.
        interval: the mean of the seeds' 95% intervals, which cover the test set's noise only.
        too_few: whether any seed has too few errors to judge.
    """

    mean: float
    seed_std: float | None
    interval: Interval | None
    too_few: bool


def pool(runs: Sequence[Results], metric: str) -> Pooled | None:
    """Returns None if any seed lacks the metric, since a mean of the others would be biased."""
    values = np.array([run.metrics.get(metric) for run in runs], float)
    if not np.isfinite(values).all():
        return None
    interval = None
    if all(metric in run.intervals for run in runs):
        low, high = np.array([run.intervals[metric] for run in runs], float).T
        interval = defined(low.mean()), defined(high.mean())
    seed_std = float(values.std(ddof=1)) if len(runs) > 1 else None
    return Pooled(float(values.mean()), seed_std, interval, any(run.estimate(metric).too_few_errors for run in runs))
