"""Chooses the rows that `fairjax probe` fits on and those that it scores, and counts the rest."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Self

import numpy as np

from fairjax.data.experiments.tasks import MOST_PROBED_GROUPS, Names
from fairjax.doubts import Doubt, noted
from fairjax.errors import InputError, format_names
from fairjax.labels.reading import Reading
from fairjax.labels.tables import factorize
from fairjax.labels.tables.cells import factorize_known

_MOST_CONFUSION_CELLS = 100_000
_MOST_LACKING = 0.1


@dataclasses.dataclass(frozen=True)
class ProbeRows:
    """The labels of every row of the input, as text that is empty where it is unknown, and what becomes of each row.

    Attributes:
        origin: what messages call the input.
        target: its name, or empty if there is none.
        people: rows with the same value stay on one side, and are resampled together.
        causes: why a row is left out, or empty.
        scored: whether a row that is not left out is scored, and not fitted on.
        order: the rows by their paths and labels, so that a draw does not depend on the input's order.
    """

    origin: str
    target: str
    classes: np.ndarray
    groups: Mapping[str, np.ndarray]
    people: np.ndarray
    causes: np.ndarray
    scored: np.ndarray
    order: np.ndarray

    @property
    def fit(self) -> np.ndarray:
        return (self.causes == "") & ~self.scored

    @property
    def test(self) -> np.ndarray:
        return (self.causes == "") & self.scored

    def without(self, rows: np.ndarray, cause: str | np.ndarray) -> Self:
        """Leaves out the rows of a mask. A row keeps its first cause."""
        return dataclasses.replace(self, causes=np.where(rows & (self.causes == ""), cause, self.causes))

    def drawn(self, random: np.random.Generator) -> Self:
        """Scores half of the people. They are dealt in turn, by the group and class of their first row."""
        rows = self.order[self.causes[self.order] == ""]
        _, first, person = np.unique(factorize(self.people[rows])[1], return_index=True, return_inverse=True)
        strata = [factorize(values[rows[first]])[1] for values in (self.classes, *self.groups.values())]
        order = np.lexsort([random.permutation(len(first)), *strata])
        scored = np.zeros(len(self.causes), bool)
        scored[rows] = np.argsort(order)[person] % 2 == 1
        return dataclasses.replace(self, scored=scored)

    def given(self, splits: np.ndarray, name: str) -> Self:
        """Fits on the split `train`, and scores the split `name`."""
        rows = self.without(~np.isin(splits, ["train", name]), f"in neither the train nor the {name} split")
        return dataclasses.replace(rows, scored=splits == name)

    def shared(self) -> np.ndarray:
        """Marks the rows to fit on whose person is also scored."""
        people = factorize(self.people)[1]
        return self.fit & np.isin(people, people[self.test])

    def capped(self, most: int, random: np.random.Generator) -> Self:
        surplus = np.zeros(len(self.causes), bool)
        for side in (self.fit, self.test):
            surplus[random.permutation(self.order[side[self.order]])[most:]] = True
        return self.without(surplus, f"beyond the {most:,} of each side that --max-rows allows")

    def _intersections(self) -> int:
        return len(set(zip(*(values[self.causes == ""].tolist() for values in self.groups.values()), strict=True)))

    def check(self) -> None:
        """Refuses labels on which a probe cannot be fitted or scored."""
        columns = {**self.groups, self.target: self.classes} if self.target else self.groups
        sizes = {name: len(set(values[self.causes == ""].tolist()) - {""}) for name, values in columns.items()}
        groups = self._intersections()
        classes = sizes.get(self.target, 0)
        if max(map(sizes.__getitem__, self.groups)) > MOST_PROBED_GROUPS or classes**2 * groups > _MOST_CONFUSION_CELLS:
            listing = ", ".join(f"{name!r} has {size:,}" for name, size in sizes.items())
            raise InputError(
                f"{self.origin} has too many values to probe: {listing}. A bias may have {MOST_PROBED_GROUPS}, and "
                f"classes² × groups may be {_MOST_CONFUSION_CELLS:,}. Merge values, or probe fewer columns at once."
            )
        for name, values in columns.items():
            for side, rows in {"fit on": self.fit, "score": self.test}.items():
                present = sorted(set(values[rows].tolist()) - {""})
                if len(present) < 2:
                    found = f"the single value {present[0]!r}" if present else "no value"
                    causes = [f"{count:,} rows are {cause}." for cause, count in self.left_out().items()]
                    raise InputError(
                        f"{self.origin}: {name!r} has {found} among the {rows.sum():,} rows to {side}. A probe needs "
                        "two values on each side, so each value needs two people. If the rows are independent, give "
                        f"--split-by= with no column. {' '.join(causes)}".rstrip()
                    )

    def left_out(self) -> dict[str, int]:
        return collections.Counter(self.causes[self.causes != ""].tolist())

    def reading(self) -> Reading:
        """Counts the rows that are left out, by cause and by group, and names the values that cannot be learnt."""
        notes = []
        if (count := self._intersections()) > MOST_PROBED_GROUPS:
            notes.append(f"The biases have {count:,} combinations, too many to probe, so each is probed alone.")
        for cause, count in self.left_out().items():
            labels = zip(*(values[self.causes == cause].tolist() for values in self.groups.values()), strict=True)
            sizes = collections.Counter(" & ".join(value or "unknown" for value in row) for row in labels)
            listing = format_names(f"{group}: {size:,}" for group, size in sizes.most_common())
            notes.append(f"Left out {count:,} of the {len(self.causes):,} rows, which are {cause} ({listing}).")
        for name, values in {**self.groups, self.target: self.classes}.items():
            fitted, scored = (set(values[rows].tolist()) - {""} for rows in (self.fit, self.test))
            if lone := sorted(fitted ^ scored):
                notes.append(
                    f"{len(lone):,} values of {name!r} are on one side only, such as {lone[0]!r}. "
                    "A probe never names a value that it was not fitted on."
                )
        doubts = noted(notes)
        if (lacking := np.strings.startswith(self.causes, "without").mean()) > _MOST_LACKING:
            text = f"{lacking:.0%} of the rows lack features or labels, and the bias may be readable in those."
            doubts += (Doubt(text, stops_pass=True),)
        return Reading(rows_left_out=dict(self.left_out()), doubts=doubts)

    def numbered(self, noun: str) -> tuple[dict[str, np.ndarray], Names]:
        """Returns the fields of a `ClassificationTask` for the rows that are kept, and what their numbers mean."""
        kept = self.causes == ""
        classes, label = factorize_known(self.classes[kept])
        groups = {name: factorize(values[kept]) for name, values in self.groups.items()}
        group = np.stack([codes for _, codes in groups.values()], axis=1)
        fields = {"label": label, "group": group, "cluster": factorize(self.people[kept])[1]}
        return fields, Names(self.target, classes, {name: values for name, (values, _) in groups.items()}, noun)
