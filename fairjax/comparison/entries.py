"""Output folders become the entries of a comparison: one for each model, with its seeds pooled."""

import bisect
import collections
import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fairjax.comparison.pooling import Difference, difference
from fairjax.config import uowreg
from fairjax.config.resuming import stored_fields
from fairjax.errors import InputError
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results

_SEARCH_DEPTH = 3


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a run was trained. `fields` is its config without the seed, and `fingerprints` cover its data and code."""

    name: str
    variants: list[str] = dataclasses.field(compare=False)
    fields: dict[str, Any]
    fingerprints: dict[str, str]


@dataclasses.dataclass
class Entry:
    """One model: the training runs of one recipe, by ascending seed, or one other output, which has no recipe."""

    label: str
    recipe: Recipe | None
    folders: list[OutputFolder]
    runs: list[Results]
    seeds: list[int]

    def minus(self, baseline: "Entry", metric: str) -> Difference | None:
        return difference(self.runs, baseline.runs, metric, same_seeds=self.seeds == baseline.seeds)


def _entry(folder: OutputFolder, results: Results) -> Entry:
    label, stored = Path(os.path.abspath(folder.path)).name, folder.description() or {}
    if "config" not in stored:
        return Entry(label, None, [folder], [results], [0])
    fields = stored_fields(stored)
    seed, variants = fields.pop("seed", 0), [str(name) for name in stored.get("variants", [])]
    if not isinstance(seed, int):
        raise InputError(f"{folder.config} is damaged, in its `seed`. Restore the file as fairjax wrote it.")
    recipe = Recipe(stored.get("name", ""), variants, fields, stored.get("fingerprints", {}))
    return Entry(label, recipe, [folder], [results], [seed])


def _search(folder: OutputFolder, depth: int, unfinished: list[OutputFolder]) -> Iterator[Entry]:
    if folder.is_finished:
        results = folder.read_results()
        if "comparison" not in results.notes:
            yield _entry(folder, results)
            return
    elif folder.config.exists():
        unfinished.append(folder)
        return
    for child in sorted(folder.path.iterdir()) if depth else []:
        if child.is_dir() and not child.name.startswith("."):
            yield from _search(OutputFolder(child), depth - 1, unfinished)


def _find(paths: Sequence[Path], warnings: list[str]) -> list[Entry]:
    """Returns an entry for each finished folder."""
    found: dict[Path, Entry] = {}
    for path in paths:
        parent = OutputFolder(path.parent)
        folder = parent if path == parent.results and parent.is_finished else OutputFolder(path)
        if not folder.path.is_dir():
            raise InputError(f"{folder} is not a folder. Give the folders of runs or audits.")
        unfinished: list[OutputFolder] = []
        entries = list(_search(folder, _SEARCH_DEPTH, unfinished))
        if not entries:
            advice = "The run is not finished: run its command again." if unfinished else "Give runs or audits."
            raise InputError(f"{folder} holds no {folder.results.name} to compare. {advice}")
        warnings += [f"{run} is not finished, and is left out." for run in unfinished]
        for entry in entries:
            found.setdefault(entry.folders[0].path.resolve(), entry)
    return list(found.values())


def _show(value: Any) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _peers(recipe: Recipe, recipes: list[Recipe]) -> list[Recipe]:
    return [other for other in recipes if (other.name, other.variants) == (recipe.name, recipe.variants)]


def varied_fields(recipe: Recipe, recipes: list[Recipe]) -> list[str]:
    """Returns the fields in which a recipe differs from others of its config and variants."""
    peers = _peers(recipe, recipes)
    return [name for name, value in recipe.fields.items() if any(peer.fields.get(name) != value for peer in peers)]


def _method(recipe: Recipe) -> str:
    """Prefers the variant's name, as `method.name` is `uowreg` for OW and `contrastive` for five losses."""
    named = (name for name in recipe.variants if name in uowreg.METHODS)
    return next(named, str(recipe.fields.get("method.name", recipe.name)))


def recipe_label(recipe: Recipe, recipes: list[Recipe], *, without: str = "") -> str:
    """Names what sets a recipe apart: its config, its variants, and the fields that those do not explain."""
    peers, changed = _peers(recipe, recipes), [name for name in varied_fields(recipe, recipes) if name != without]
    words = [recipe.name] if any(other.name != recipe.name for other in recipes) else []
    variants = [name for name in recipe.variants if any(name not in other.variants for other in recipes)]
    if not variants and (len(peers) < len(recipes) or not changed):
        variants = [_method(recipe)]
    leaves = collections.Counter(name.rpartition(".")[2] for name in changed)
    for name in changed:
        leaf = name.rpartition(".")[2]
        variants.append(f"{leaf if leaves[leaf] == 1 and leaf != 'name' else name}={_show(recipe.fields[name])}")
    return " ".join(words + variants)


def _pooled(singles: Sequence[Entry]) -> list[Entry]:
    """Joins the runs of one recipe. The same seed twice is no new evidence about seeds, so it makes another entry."""
    entries: list[Entry] = []
    for single in singles:
        (seed,) = single.seeds
        alike = (other for other in entries if single.recipe and other.recipe == single.recipe)
        entry = next((other for other in alike if seed not in other.seeds), None)
        if entry is None:
            entries.append(single)
            continue
        place = bisect.bisect(entry.seeds, seed)
        entry.folders.insert(place, single.folders[0])
        entry.runs.insert(place, single.runs[0])
        entry.seeds.insert(place, seed)
    return entries


def _data_fields(recipe: Recipe) -> dict[str, Any]:
    return {field: value for field, value in recipe.fields.items() if field.startswith(("data.", "evaluation."))}


def _doubts(entries: Sequence[Entry]) -> list[str]:
    """Warns of two runs that look alike and are not, or that look different and are not."""
    runs = [(entry.folders[0], entry.recipe) for entry in entries if entry.recipe]
    doubts: dict[OutputFolder, str] = {}
    for (first, old), (second, new) in itertools.combinations(runs, 2):
        names = old.fingerprints | new.fingerprints
        changed = [name for name in names if old.fingerprints.get(name) != new.fingerprints.get(name)]
        if old.fields == new.fields and changed:
            doubt = f"have one config, but their data or code differ ({', '.join(changed)}), so they are not pooled"
        elif old.fields == new.fields and old.variants != new.variants:
            doubt = "name different variants but have the same settings, so they are one model"
        elif "training" in changed and _data_fields(old) == _data_fields(new):
            doubt = "name the same training data, but it changed between them, and that may explain their difference"
        else:
            continue
        doubts.setdefault(second, f"{first} and {second} {doubt}.")
    return list(doubts.values())


def load_entries(paths: Sequence[Path]) -> tuple[list[Entry], list[str]]:
    """Returns the entries, in the order given, and warnings. A folder that is no output is searched for outputs."""
    warnings: list[str] = []
    entries = _pooled(_find(paths, warnings))
    recipes = [entry.recipe for entry in entries if entry.recipe]
    for entry in entries:
        if entry.recipe:
            entry.label = recipe_label(entry.recipe, recipes)
    uses = collections.Counter(entry.label for entry in entries)
    for entry in entries:
        if uses[entry.label] > 1:
            entry.label = str(entry.folders[0])
    return entries, warnings + _doubts(entries)
