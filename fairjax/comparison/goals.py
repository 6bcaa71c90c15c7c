"""Which way each metric is better, and so which models are the best and which lie on the Pareto front."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from fairjax.audit.classification.predictions import CHANCE_LEVEL
from fairjax.comparison.entries import Entry
from fairjax.comparison.likeness import why_unlike
from fairjax.comparison.pooling import pool
from fairjax.outputs.metrics import Better


@dataclasses.dataclass(frozen=True)
class Goal:
    """What is better in one metric. `chance` is set only for that direction, as the mean over the models."""

    direction: Better
    metric: str
    chance: float | None = None

    def cost(self, entry: Entry) -> float:
        """Lower is better. It is NaN for a model that has no mean."""
        if pool(entry.runs, self.metric) is None:
            return np.nan
        values = np.array([run.estimate(self.metric).value for run in entry.runs])
        if self.direction is Better.NEAR_CHANCE:  # Seeds on either side of chance must not cancel.
            values = np.abs(values - _chance_levels(entry, self.metric))
        return float(-values.mean() if self.direction is Better.HIGHER else values.mean())


def _chance_levels(entry: Entry, metric: str) -> np.ndarray:
    """Returns each seed's, or NaN where it stored none."""
    return np.array([run.sections.get(CHANCE_LEVEL, {}).get(metric, np.nan) for run in entry.runs])


def goal_of(entries: Sequence[Entry], metric: str) -> Goal | None:
    """Returns None where the direction or a model's chance level is unknown, or the models were measured unalike."""
    measured = [entry for entry in entries if pool(entry.runs, metric)]
    if not measured or why_unlike(measured, metric):
        return None
    direction = measured[0].runs[0].key(metric).about.better
    if direction is not Better.NEAR_CHANCE:
        return Goal(direction, metric) if direction else None
    chance = float(np.mean([_chance_levels(entry, metric).mean() for entry in measured]))
    return Goal(direction, metric, chance) if np.isfinite(chance) else None


def pareto_front(entries: Sequence[Entry], metrics: Sequence[str]) -> list[Entry]:
    """Returns the models whose means no other model beats in one metric and matches in the rest.

    They are ordered from the best in the first metric. There are none if a goal is unknown or only one model competes.
    """
    goals = [goal for metric in metrics if (goal := goal_of(entries, metric))]
    if not goals or len(goals) < len(metrics):
        return []
    # Equal rates can differ in their last bits.
    costs = np.round([[goal.cost(entry) for goal in goals] for entry in entries], 12)
    rows = np.flatnonzero(np.isfinite(costs).all(axis=1)).tolist()
    if len(rows) < 2:
        return []
    front = [row for row in rows if not np.any((costs <= costs[row]).all(axis=1) & (costs < costs[row]).any(axis=1))]
    return [entries[row] for row in sorted(front, key=lambda row: costs[row, 0])]
