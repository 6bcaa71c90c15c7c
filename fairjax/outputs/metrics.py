"""The one table of metrics. The audit, the gate, the report and `compare` all read it.

To add a spread between groups, write its function in `fairjax.metrics.fairness` and give it a row here. For any other
metric, give it a row, and record it with `Results.add` in the function that measures it.
"""

import dataclasses
import enum
from collections.abc import Callable

import numpy as np

from fairjax.metrics import fairness


class Better(enum.StrEnum):
    LOWER = "lower"
    HIGHER = "higher"
    NEAR_CHANCE = "nearer to chance"


class Kind(enum.Enum):
    """What a metric is measured on."""

    RATE = "one population: everyone, or one group"
    RELATIVE = "one group's rate, over its `base`"
    SPREAD = "how far the groups of one attribute differ"
    POOLED = "the groups of one attribute together"
    THRESHOLD = "a setting, and no measurement"


class Unit(enum.Enum):
    """The values are the least and the most that a metric can be."""

    FRACTION = (0.0, 1.0)
    RATIO = (0.0, np.inf)
    HIGHEST_OVER_LOWER = (1.0, np.inf)
    SCORE = (-np.inf, np.inf)


@dataclasses.dataclass(frozen=True)
class Metric:
    """What a metric's name means.

    Attributes:
        words: its name for a reader.
        better: None where neither direction is.
        rates: the groups' rates that it is computed from. Empty if it is measured directly.
        base: what it divides by: "overall", "geomean" or "reference".
        measure: for a spread, a function of each of `rates`, with the groups along the last axis.
        at_threshold: whether it depends on the shared threshold.
        main: whether the terminal and `compare` show it unasked.
        meaning: what it measures, for a reader who is no specialist.
    """

    words: str
    better: Better | None = Better.LOWER
    kind: Kind = Kind.RATE
    unit: Unit = Unit.FRACTION
    rates: tuple[str, ...] = ()
    base: str = ""
    measure: Callable[..., np.ndarray] | None = None
    at_threshold: bool = False
    main: bool = True
    meaning: str = ""

    @property
    def term(self) -> str:
        """Its name on the first page, where the `meaning` takes the place of any brackets."""
        return self.words.partition(" (")[0] if self.meaning else self.words

    @property
    def across_groups(self) -> bool:
        """Whether it has one value for each attribute, and not one for each group."""
        return self.kind in (Kind.SPREAD, Kind.POOLED)

    @property
    def is_ratio(self) -> bool:
        return self.unit in (Unit.RATIO, Unit.HIGHEST_OVER_LOWER)


def _spread(
    words: str,
    measure: Callable[..., np.ndarray],
    *rates: str,
    better: Better = Better.LOWER,
    unit: Unit = Unit.FRACTION,
    main: bool = True,
    meaning: str = "a measure of how far the groups' error rates differ",
) -> Metric:
    at_threshold = "eer" not in rates
    return Metric(words, better, Kind.SPREAD, unit, rates, "", measure, at_threshold, main, meaning)


def _ratio(words: str, rate: str, error: str) -> Metric:
    meaning = f"how many times as often the worst-served group {error} as the best-served"
    return _spread(words, fairness.max_min_ratio, rate, unit=Unit.HIGHEST_OVER_LOWER, meaning=meaning)


def _adjusted_ratio(words: str, rate: str) -> Metric:
    return Metric(words, Better.LOWER, Kind.SPREAD, Unit.HIGHEST_OVER_LOWER, (rate,), at_threshold=True)


def _relative(words: str, rate: str, base: str) -> Metric:
    return Metric(words, None, Kind.RELATIVE, Unit.RATIO, (rate,), base, at_threshold=True, main=False)


def _highest(words: str, rate: str, base: str) -> Metric:
    return Metric(words, Better.LOWER, Kind.SPREAD, Unit.RATIO, (rate,), base, at_threshold=True, main=False)


METRICS = {
    # Verification.
    "eer": Metric("equal error rate", meaning="the error rate when tuned to match and to reject wrongly equally often"),
    "auc": Metric(
        "area under the ROC curve", Better.HIGHER, meaning="how often one person's pair outscores a pair of two people"
    ),
    "fmr": Metric("false match rate", at_threshold=True, meaning="how often two people are taken for one"),
    "fnmr": Metric("false non-match rate", at_threshold=True, meaning="how often a person is not recognised"),
    "fnmr_at_fmr_*": Metric("FNMR at a threshold of its own", main=False),
    "fta": Metric("images with no embedding (FTA)"),
    "frr": Metric("genuine pairs rejected or not scored (FRR)", at_threshold=True),
    "threshold": Metric("threshold", None, Kind.THRESHOLD, Unit.SCORE, main=False),
    "eer_std": _spread("STD of the EERs", fairness.rate_std, "eer"),
    "eer_gini": _spread("Gini of the EERs", fairness.gini, "eer"),
    "eer_ser": _ratio("SER (highest EER over lowest)", "eer", "meets an error"),
    "fmr_ratio": _ratio("FMR ratio (highest over lowest)", "fmr", "is wrongly matched"),
    "fnmr_ratio": _ratio("FNMR ratio (highest over lowest)", "fnmr", "is wrongly rejected"),
    "fmr_max_to_overall": _highest("highest FMR over the FMR within groups", "fmr", "overall"),
    "fnmr_max_to_overall": _highest("highest FNMR over the overall", "fnmr", "overall"),
    "fmr_max_to_geomean": _highest("highest FMR over the geometric mean", "fmr", "geomean"),
    "fnmr_max_to_geomean": _highest("highest FNMR over the geometric mean", "fnmr", "geomean"),
    "fmr_gini": _spread("corrected Gini of the FMRs", fairness.corrected_gini, "fmr", main=False),
    "fnmr_gini": _spread("corrected Gini of the FNMRs", fairness.corrected_gini, "fnmr", main=False),
    "fdr": _spread("FDR (1 is fair)", fairness.fairness_discrepancy_rate, "fmr", "fnmr", better=Better.HIGHER),
    "garbe": _spread("GARBE (0 is fair)", fairness.garbe, "fmr", "fnmr"),
    "fmr_within_groups": Metric("FMR within groups", kind=Kind.POOLED, rates=("fmr",), at_threshold=True, main=False),
    "fmr_to_overall": _relative("over the FMR within groups", "fmr", "overall"),
    "fmr_to_geomean": _relative("over the geometric mean", "fmr", "geomean"),
    "fmr_to_reference": _relative("over the reference group", "fmr", "reference"),
    "fnmr_to_overall": _relative("over the overall rate", "fnmr", "overall"),
    "fnmr_to_geomean": _relative("over the geometric mean", "fnmr", "geomean"),
    "fnmr_to_reference": _relative("over the reference group", "fnmr", "reference"),
    # Production logs.
    "rejection_rate": Metric("rejection rate", at_threshold=True, meaning="the share of attempts that are turned away"),
    "mean_score": Metric("mean score", Better.HIGHER, unit=Unit.SCORE),
    "mean_distance": Metric("mean distance", Better.LOWER, unit=Unit.SCORE),
    "rejection_rate_ratio": _ratio("rejection ratio (highest over lowest)", "rejection_rate", "is rejected"),
    "rejection_rate_max_to_overall": _highest("highest rejection rate over the overall", "rejection_rate", "overall"),
    "rejection_rate_max_to_geomean": _highest(
        "highest rejection rate over the geometric mean", "rejection_rate", "geomean"
    ),
    "rejection_rate_to_overall": _relative("over the overall rate", "rejection_rate", "overall"),
    "rejection_rate_to_geomean": _relative("over the geometric mean", "rejection_rate", "geomean"),
    "rejection_rate_to_reference": _relative("over the reference group", "rejection_rate", "reference"),
    "fmr_adjusted": Metric("FMR under equal conditions", at_threshold=True),
    "fnmr_adjusted": Metric("FNMR under equal conditions", at_threshold=True),
    "fmr_ratio_adjusted": _adjusted_ratio("FMR ratio under equal conditions", "fmr_adjusted"),
    "fnmr_ratio_adjusted": _adjusted_ratio("FNMR ratio under equal conditions", "fnmr_adjusted"),
    # Lists of pairs with folds.
    "accuracy_fold_std": Metric("STD of the folds' accuracies", None, main=False),
    "accuracy_std": Metric("sample STD of the groups' accuracies"),
    "tar_at_far_*": Metric("true accept rate at a fixed FAR", Better.HIGHER, main=False),
    # Search.
    "fpir": Metric(
        "false positive identification rate",
        at_threshold=True,
        meaning="how often a stranger is taken for someone on file",
    ),
    "fnir": Metric(
        "false negative identification rate", at_threshold=True, meaning="how often someone on file is not found"
    ),
    "rank1": Metric("searches with the right person first", Better.HIGHER),
    # Classification and probes.
    "accuracy": Metric("accuracy", Better.HIGHER),
    "target_accuracy": Metric("accuracy on the target", Better.HIGHER),
    "balanced_accuracy": Metric(
        "balanced accuracy", Better.HIGHER, meaning="how often it is right, with every value counted equally"
    ),
    "worst_group_accuracy": Metric("accuracy in the worst cell of class and group", Better.HIGHER, Kind.SPREAD),
    "equalized_odds": Metric(
        "Equalized Odds gap", kind=Kind.SPREAD, meaning="how far the answers for the same class differ between groups"
    ),
    "demographic_parity": Metric("demographic parity gap", kind=Kind.SPREAD),
    "bias_accuracy": Metric("accuracy on the bias", Better.NEAR_CHANCE, Kind.POOLED),
    "bias_balanced_accuracy": Metric("balanced accuracy on the bias", Better.NEAR_CHANCE, Kind.POOLED),
    # Retrieval.
    "map_given_code": Metric("mean average precision within one code", Better.HIGHER),
    "map_given_code_cosine": Metric("mean average precision within one code, by cosine", Better.HIGHER),
    "map_across_codes": Metric("mean average precision across codes", Better.HIGHER),
    # The trial of a repair.
    "highest_fmr": Metric("highest group FMR", kind=Kind.SPREAD, at_threshold=True),
    "fmr_gap": Metric("highest FMR over lowest", kind=Kind.SPREAD, unit=Unit.HIGHEST_OVER_LOWER, at_threshold=True),
    "fmr_gap_of_equal_groups": Metric(
        "FMR ratio of shuffled groups", None, Kind.SPREAD, Unit.HIGHEST_OVER_LOWER, at_threshold=True, main=False
    ),
    "safe_fnmr": Metric(
        "safe FNMR",
        meaning="how often a person is not recognised, once every group is held to one rate of false matches",
    ),
    "oracle_fnmr": Metric("FNMR with a threshold for each group", main=False),
    "safe_threshold": Metric("safe threshold", None, Kind.THRESHOLD, Unit.SCORE, main=False),
}
"""By name. A final `_*` stands for a number, as in `fnmr_at_fmr_0.001`."""


def metric_named(name: str) -> Metric:
    """Returns a metric's row. Of one that has none, such as a user's own, nothing is assumed.

    A probe's `_nonlinear` twin shares its row. So does its `_floor`, which describes the labels and has no direction.
    """
    stem, _, ending = name.rpartition("_")
    if known := METRICS.get(name) or METRICS.get(f"{stem}_*"):
        return known
    if stem in METRICS and ending in ("nonlinear", "floor"):
        row = METRICS[stem]
        better = row.better if ending == "nonlinear" else None
        return dataclasses.replace(row, words=f"{row.words} ({ending})", better=better)
    return Metric(name, None, unit=Unit.SCORE)
