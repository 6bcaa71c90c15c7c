"""Metrics as pure NumPy functions that import nothing else of fairjax. Rates are fractions."""

from fairjax.metrics.fairness import fairness_discrepancy_rate, garbe, gini, max_min_ratio, rate_std
from fairjax.metrics.odds import equalized_odds
from fairjax.metrics.verification import area_under_curve, equal_error_rate, ten_fold_accuracy

__all__ = [
    "area_under_curve",
    "equal_error_rate",
    "equalized_odds",
    "fairness_discrepancy_rate",
    "garbe",
    "gini",
    "max_min_ratio",
    "rate_std",
    "ten_fold_accuracy",
]
