"""Pools the seeds of one model."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from fairjax.outputs.results import Estimate, Interval, Results, defined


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
    estimates = [run.estimate(metric) if metric in run else Estimate(None) for run in runs]
    values = np.array([estimate.value for estimate in estimates], float)
    if not np.isfinite(values).all():
        return None
    interval = None
    if all(estimate.interval for estimate in estimates):
        low, high = np.mean(np.array([estimate.interval for estimate in estimates], float), axis=0)
        interval = defined(low), defined(high)
    seed_std = float(values.std(ddof=1)) if len(runs) > 1 else None
    return Pooled(float(values.mean()), seed_std, interval, any(estimate.too_few_errors for estimate in estimates))
