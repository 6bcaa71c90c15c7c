"""Which way each metric is better, and so which models are the best and which lie on the Pareto front."""

import dataclasses
import fnmatch
from collections.abc import Sequence
from typing import Literal

import numpy as np

from fairjax.audit.classification.predictions import CHANCE_LEVEL
from fairjax.comparison.cautions import unlike_measures
from fairjax.comparison.entries import Entry
from fairjax.comparison.pooling import pool

_LOWER = (
    *("eer", "fmr", "fnmr", "frr", "fta", "fpir", "fnir", "fnmr_at_fmr_*", "fmr_within_groups"),
    *("eer_std", "eer_gini", "eer_ser", "fmr_ratio", "fnmr_ratio", "fmr_gini", "fnmr_gini", "garbe"),
    *("fmr_max_to_*", "fnmr_max_to_*", "accuracy_std", "equalized_odds", "demographic_parity"),
)
_HIGHER = (
    *("auc", "fdr", "rank1", "tar_at_far_*", "map_given_code", "map_given_code_cosine", "map_across_codes"),
    *("accuracy", "target_accuracy", "balanced_accuracy", "worst_group_accuracy"),
)
_BEST_AT_CHANCE = ("bias_accuracy", "bias_balanced_accuracy")


@dataclasses.dataclass(frozen=True)
class Goal:
    """What is better in one metric. `chance` is set only for that direction, as the mean over the models."""

    direction: Literal["lower", "higher", "nearer to chance"]
    metric: str
    chance: float | None = None

    def cost(self, entry: Entry) -> float:
        """Lower is better. It is NaN for a model that has no mean."""
        pooled = pool(entry.runs, self.metric)
        if pooled is None:
            return np.nan
        if self.chance is not None:
            return abs(pooled.mean - _chance_level(entry, self.metric))
        return pooled.mean if self.direction == "lower" else -pooled.mean


def _chance_level(entry: Entry, metric: str) -> float:
    """Returns NaN if a run did not store it."""
    return float(np.mean([run.sections.get(CHANCE_LEVEL, {}).get(metric, np.nan) for run in entry.runs]))


def goal_of(entries: Sequence[Entry], metric: str) -> Goal | None:
    """Returns None where the direction or a model's chance level is unknown, or the models were measured unalike."""
    measured = [entry for entry in entries if pool(entry.runs, metric)]
    if not measured or any(unlike_measures(measured, [metric])):
        return None
    name = measured[0].runs[0].key(metric).metric.removesuffix("_nonlinear")
    if any(fnmatch.fnmatchcase(name, pattern) for pattern in _LOWER):
        return Goal("lower", metric)
    if any(fnmatch.fnmatchcase(name, pattern) for pattern in _HIGHER):
        return Goal("higher", metric)
    chance = float(np.mean([_chance_level(entry, metric) for entry in measured]))
    return Goal("nearer to chance", metric, chance) if name in _BEST_AT_CHANCE and np.isfinite(chance) else None


def pareto_front(entries: Sequence[Entry], metrics: Sequence[str]) -> list[Entry]:
    """Returns the models whose means no other model beats in one metric and matches in the rest.

    They are ordered from the best in the first metric. There are none if a goal is unknown or only one model competes.
    """
    goals = [goal for metric in metrics if (goal := goal_of(entries, metric))]
    if not goals or len(goals) < len(metrics):
        return []
    costs = np.round(
        [[goal.cost(entry) for goal in goals] for entry in entries], 12
    )  # Equal rates differ in last bits.
    rows = np.flatnonzero(np.isfinite(costs).all(axis=1)).tolist()
    if len(rows) < 2:
        return []
    front = [row for row in rows if not np.any((costs <= costs[row]).all(axis=1) & (costs < costs[row]).any(axis=1))]
    return [entries[row] for row in sorted(front, key=lambda row: costs[row, 0])]
