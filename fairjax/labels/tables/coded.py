"""A long column of few values, held as those values and a number for each row."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Coded:
    """Stands for the array `values[codes]`, which `np.asarray` builds. Work on `values` is done once for all rows.

    `values` are in no order, and one may be repeated or belong to no row. `factorize` gives the distinct ones.
    """

    values: np.ndarray
    codes: np.ndarray

    @classmethod
    def side_by_side(cls, columns: Sequence["Coded"]) -> "Coded":
        """Returns [rows, columns]."""
        starts = np.cumsum([0, *(len(column.values) for column in columns[:-1])], dtype=np.int32)
        codes = np.stack([column.codes + start for column, start in zip(columns, starts, strict=True)], axis=1)
        return cls(np.concatenate([column.values for column in columns]), codes)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def ndim(self) -> int:
        return self.codes.ndim

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> "Coded":
        return Coded(self.values, self.codes[rows])

    def __eq__(self, value: object) -> np.ndarray:  # type: ignore[override]
        """Compares each row with one value."""
        assert np.isscalar(value)
        return (self.values == value)[self.codes]

    def __ne__(self, value: object) -> np.ndarray:  # type: ignore[override]
        return ~(self == value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self.dtype.kind == "T" and self.codes.size > len(self.values):  # Twice as fast as indexing NumPy's strings.
            return np.asarray(self.values.astype(object)[self.codes], self.dtype if dtype is None else dtype)
        return np.asarray(self.values[self.codes], dtype)

    def ravel(self) -> "Coded":
        return Coded(self.values, self.codes.ravel())

    def tolist(self) -> list[Any]:
        return np.asarray(self).tolist()

    def read(
        self, parse: Callable[[np.ndarray, Callable[[int], str]], np.ndarray], place: Callable[[int], str]
    ) -> np.ndarray:
        """Returns each row's entry of `parse(values, their place)`.

        It is given the values as they first appear, so that a fault is named on its first line.
        """
        first_rows = np.full(len(self.values), self.codes.size)
        np.minimum.at(first_rows, self.codes.ravel(), np.arange(self.codes.size))
        order = np.argsort(first_rows)[: np.count_nonzero(first_rows < self.codes.size)]
        parsed = parse(self.values[order], lambda index: place(int(first_rows[order[index]])))
        by_value = np.zeros(len(self.values), parsed.dtype)
        by_value[order] = parsed
        return by_value[self.codes]

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> "Coded":
        """Applies a function that treats each value by itself."""
        return Coded(function(self.values), self.codes)


Cells = TypeVar("Cells", np.ndarray, Coded)
