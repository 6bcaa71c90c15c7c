"""insightface's cross-validated accuracy and TAR, which published figures use."""

import numpy as np

from fairjax.audit.intervals.rates import MIN_ERRORS
from fairjax.audit.verification.embeddings import pair_cosines, unit_rows
from fairjax.doubts import noted
from fairjax.labels.pairs import Pairs
from fairjax.metrics.verification import ten_fold_accuracy, ten_fold_true_accepts
from fairjax.outputs.results import ErrorCount, Estimate, MetricKey, Results

FAR = 0.001
TAR = f"tar_at_far_{FAR}"


def _complete(folds: np.ndarray, same: np.ndarray) -> bool:
    return len(set(folds[same].tolist())) > 1 and set(folds[same].tolist()) == set(folds[~same].tolist())


def as_cosines(scores: np.ndarray, *, distances: bool) -> np.ndarray:
    """Puts scores on the protocol's scale. Distances up to 4 are its own, and other ranges are stretched to fit."""
    known = scores[np.isfinite(scores)]
    if distances and known.min() >= 0 and known.max() <= 4:
        return 1 - scores / 2
    if not distances and np.abs(known).max() <= 1.001:
        return scores
    stretched = 2 * (scores - known.min()) / (np.ptp(known) or 1) - 1
    return -stretched if distances else stretched


def add_ten_fold(results: Results, embeddings: np.ndarray, pairs: Pairs) -> None:
    if pairs.folds is not None:
        cosines = pair_cosines(unit_rows(embeddings), pairs.rows)
        add_scored_folds(results, cosines, pairs.same, pairs.folds, pairs.parts)


def add_scored_folds(
    results: Results, cosines: np.ndarray, genuine: np.ndarray, fold_of: np.ndarray, part_of: np.ndarray | None = None
) -> None:
    """Adds the figures of a list or, with a threshold for each, of its parts and their mean."""
    parts = {"": np.ones(len(genuine), bool)}
    if part_of is not None:
        parts = {name: part_of == name for name in dict.fromkeys(part_of.tolist())}
    if not all(_complete(fold_of[rows], genuine[rows]) for rows in parts.values()):
        text = "There is no cross-validated accuracy: it needs two folds, each with both kinds of pair."
        results.doubts += noted([text])
        return
    scored, remarks = np.isfinite(cosines), []
    if not scored.all():
        remarks.append(f"The cross-validated accuracy counts {np.sum(~scored):,} unscored pairs as rejected.")
        cosines = np.where(scored, cosines, -1)
    accuracies, tars, scarce = [], [], []
    for part, rows in parts.items():
        same, folds = genuine[rows], fold_of[rows]
        accuracy, spread = ten_fold_accuracy(cosines[rows], same, folds=folds)
        tar, false_accepts, tied = ten_fold_true_accepts(cosines[rows], same, far=FAR, folds=folds)
        count = ErrorCount(errors=false_accepts, pairs=int(np.sum(~same)))
        results.add(MetricKey("accuracy", part), Estimate(accuracy))
        results.add(MetricKey("accuracy_fold_std", part), Estimate(spread))
        results.add(MetricKey(TAR, part), Estimate(tar, errors=count, too_few_errors=false_accepts < MIN_ERRORS))
        where = f" for {part}" if part else ""
        if tied:
            remarks.append(
                f"Many impostor pairs{where} tie among the highest scores, as when a model collapses. "
                "The TAR counts only the genuine pairs that score above them."
            )
        if false_accepts > 10 * FAR * count["pairs"] + MIN_ERRORS:
            remarks.append(
                f"The TAR{where} is overstated: its thresholds accept {false_accepts:,} of {count['pairs']:,} "
                f"impostor pairs, far above an FAR of {FAR}. The folds are unlike each other."
            )
        accuracies.append(accuracy)
        tars.append(tar)
        if false_accepts < MIN_ERRORS:
            scarce.append(f"{false_accepts} of {count['pairs']:,}{where}")
    if part_of is not None:
        results.add("accuracy", Estimate(float(np.mean(accuracies))))
        # RFW's papers give the sample deviation of the races' accuracies, unlike every other STD here.
        results.add("accuracy_std", Estimate(float(np.std(accuracies, ddof=1)) if len(accuracies) > 1 else None))
        results.add(TAR, Estimate(float(np.mean(tars))))
    if scarce:
        remarks.append(f"The TAR at an FAR of {FAR} rests on few false accepts: {', '.join(scarce)}.")
    results.doubts += noted(remarks)
