"""Intervals for any metrics that can be computed from weights on the examples."""

import hashlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fairjax.doubts import Doubt
from fairjax.labels.tables import factorize
from fairjax.outputs.results import Estimate, Results, defined

_RESAMPLES = 400


def audit_examples(
    statistic: Callable[[np.ndarray], Mapping[Any, float | None]], clusters: ArrayLike, fingerprint: str
) -> Results:
    """Returns metrics with 95% percentile intervals from a bootstrap over clusters of examples.

    Args:
        statistic: maps [N] whole-number weights, some of them zero, to the metrics by name. It is called 401 times.
        clusters: [N] labels. Examples that share one are resampled together; use `arange(N)` if none do.
        fingerprint: names the evaluation set. Results with the same one and the same clusters can be paired.
    """
    names, codes = factorize(np.asarray(clusters))
    metrics = {key: defined(value) for key, value in statistic(np.ones(len(codes))).items()}
    results = Results(fingerprint=hashlib.sha256(fingerprint.encode() + codes.tobytes()).hexdigest()[:32])
    for key, value in metrics.items():
        results.add(key, Estimate(value))
    if len(names) < 2:
        text = "There is only one independent example, so there are no intervals."
        results.doubts.append(Doubt(text, stops_pass=True))
        return results

    # A bit generator's raw stream is the one thing that NumPy promises to keep between versions.
    stream, draws = np.random.PCG64(0), []
    for _ in range(_RESAMPLES):
        chosen = (stream.random_raw(len(names)) % len(names)).astype(np.intp)
        draws.append(statistic(np.bincount(chosen, minlength=len(names))[codes].astype(np.float64)))
    unseen = 1 - 0.025 ** (1 / len(names))
    for key, value in metrics.items():
        replicates = np.array([defined(draw.get(key)) for draw in draws], np.float64)
        finite = replicates[np.isfinite(replicates)]
        if value is None or 2 * len(finite) < _RESAMPLES:
            continue
        low, high = np.quantile(finite, [0.025, 0.975])
        if low == high and value in (0, 1):  # Resampling cannot show errors that the sample happens to lack.
            low, high = (0, unseen) if value == 0 else (1 - unseen, 1)
        results.add(key, Estimate(value, (float(min(low, value)), float(max(high, value))), replicates))
    return results
