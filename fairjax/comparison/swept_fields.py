"""Finds the numeric config fields that a comparison varies, and arranges its models along each."""

import dataclasses
from collections.abc import Sequence

from fairjax.comparison.entries import Entry, recipe_label, varied_fields


@dataclasses.dataclass(frozen=True)
class SweptField:
    """The models of a comparison, along one field.

    Attributes:
        name: such as `method.alpha`.
        lines: for each setting of everything else, by its label, the model at each value of the field.
        fixed: the models that have no such field, such as ArcFace in a sweep over γ.
    """

    name: str
    lines: dict[str, dict[float, Entry]]
    fixed: list[Entry]

    @property
    def values(self) -> list[float]:
        return sorted({value for line in self.lines.values() for value in line})


def _along(name: str, entries: Sequence[Entry]) -> SweptField:
    swept, recipes = SweptField(name, {}, []), [entry.recipe for entry in entries if entry.recipe]
    for entry in entries:
        value = entry.recipe.fields.get(name) if entry.recipe else None
        if entry.recipe is None or isinstance(value, bool) or not isinstance(value, int | float):
            swept.fixed.append(entry)
            continue
        label = recipe_label(entry.recipe, recipes, without=name)
        if value in swept.lines.get(label, {}):  # Runs with one config that could not be pooled.
            label = entry.label
        swept.lines.setdefault(label, {})[value] = entry
    return swept


def swept_fields(entries: Sequence[Entry]) -> list[SweptField]:
    """Returns each numeric field that is all that sets some two models apart."""
    recipes = [entry.recipe for entry in entries if entry.recipe]
    names = dict.fromkeys(name for recipe in recipes for name in varied_fields(recipe, recipes))
    arranged = [_along(name, entries) for name in names]
    return [swept for swept in arranged if any(len(line) > 1 for line in swept.lines.values())]
