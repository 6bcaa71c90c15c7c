"""Reads the columns that `--adjust` names: the conditions of each image, or of each pair."""

import dataclasses
import re
from collections.abc import Iterable, Sequence

import numpy as np

from fairjax.errors import InputError
from fairjax.labels.categories import read_groups
from fairjax.labels.columns import Column
from fairjax.labels.tables import factorize

MOST_COLUMNS = 24
_BAND = re.compile(r"-?\d[\d.e+-]* to -?\d[\d.e+-]*")


@dataclasses.dataclass(frozen=True, eq=False)
class Condition:
    """Numbers, or else the positions of `categories`, for each row or each side of a pair. NaN is unknown."""

    values: np.ndarray
    categories: int = 0

    @property
    def description(self) -> str:
        return f"{self.categories} categories" if self.categories else "a number"

    def take(self, rows: np.ndarray) -> "Condition":
        return dataclasses.replace(self, values=self.values[rows])

    def unknown(self, among: np.ndarray) -> int:
        """Counts those of the rows in a mask that lack a value."""
        return int(np.isnan(self.values).reshape(len(among), -1).any(axis=1)[among].sum())

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """Returns [pairs, 2, columns] numbers, for [pairs, 2] rows of images or [pairs] rows of a list.

        Each category has a column of 0 and 1. An unknown number is the lowest, and a second column marks it.
        """
        values = np.broadcast_to(self.values[rows].reshape(len(rows), -1), (len(rows), 2))
        if self.categories:
            return (values[..., None] == np.arange(self.categories)).astype(float)
        return np.stack([np.where(np.isnan(values), -np.inf, values), np.isnan(values)], axis=2)


def _condition(column: Column) -> Condition:
    if any(side.holds_numbers for side in column.sides or [column]):
        numbers = column.numbers()
        return Condition(np.where(np.isfinite(numbers), numbers, np.nan))
    names, codes = factorize(read_groups(column)[0])
    known = np.array(names) != ""
    return Condition(np.where(known, np.cumsum(known) - 1, np.nan)[codes], int(known.sum()))


def read_conditions(columns: Iterable[Column], recorded: Sequence[str] = ()) -> dict[str, Condition]:
    """Returns each column's condition, in the order of their names. `recorded` are a file of embeddings' attributes."""
    conditions, width = {}, 0
    for column in sorted(columns, key=lambda column: column.name):
        conditions[column.name] = condition = _condition(column)
        where, width = f"{column.source}: {column.name!r}", width + (condition.categories or 1)
        if column.name in recorded and (band := next(filter(_BAND.fullmatch, column.sample), None)):
            raise InputError(
                f"{where} is kept in bands, such as {band!r}, and groups may differ within one. Give its numbers to "
                "--adjust with --groups=TABLE."
            )
        known = condition.values[~np.isnan(condition.values)]
        if (known == known[:1]).all():
            raise InputError(f"{where} does not vary, so there is nothing to adjust for. Leave it out of --adjust.")
        if width > MOST_COLUMNS:
            raise InputError(
                f"{where}, read as {condition.description}, takes --adjust past its limit of {MOST_COLUMNS} numbers "
                "and categories. Merge rare categories, or name fewer columns."
            )
    return conditions
