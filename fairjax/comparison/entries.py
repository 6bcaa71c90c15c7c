"""Output folders become the entries of a comparison: one for each model, with its seeds pooled."""

import bisect
import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fairjax.config import uowreg
from fairjax.config.resuming import stored_fields
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.files import without_folders
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results
from fairjax.outputs.stored import as_stored

_SEARCH_DEPTH = 3
_NUMBER = re.compile(r"(\d+(?:\.\d+)?(?:e[-+]?\d+)?)")
# How a sweep names a run whose settings make no safe name. What is left of them may spell an absolute path.
_DIGESTED = re.compile(r".*=.*-([0-9a-f]{8})")
Folder = str | os.PathLike[str]
Model = Results | Folder | Sequence[Folder]


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How a run was trained. `fields` is its config without the seed, and `fingerprints` cover its data and code."""

    name: str
    variants: list[str] = dataclasses.field(compare=False)
    fields: dict[str, Any]
    fingerprints: dict[str, str]


@dataclasses.dataclass
class Entry:
    """One model: the training runs of one recipe, by ascending seed, or one other output, which has no recipe.

    `request` has the options of such another output, as its folder describes them. Results in memory have no folder.
    """

    label: str
    recipe: Recipe | None
    folders: list[OutputFolder]
    runs: list[Results]
    seeds: list[int]
    request: dict[str, Any] = dataclasses.field(default_factory=dict)


def run_name(folder: OutputFolder) -> str:
    """Returns a folder's name for a warning: only the end of it, if a sweep has digested its settings."""
    digested = _DIGESTED.fullmatch(folder.path.name)
    return f"…-{digested[1]}" if digested else folder.path.name


def _entry(folder: OutputFolder, results: Results) -> Entry:
    label, stored = Path(os.path.abspath(folder.path)).name, folder.description() or {}
    if "config" not in stored:
        return Entry(label, None, [folder], [results], [0], folder.description("audit") or {})
    fields = stored_fields(stored)
    seed, variants = fields.pop("seed", 0), [str(name) for name in stored.get("variants", [])]
    if not isinstance(seed, int):
        raise InputError(f"{folder.config} is damaged, in its `seed`. Restore the file as fairjax wrote it.")
    recipe = Recipe(stored.get("name", ""), variants, fields, stored.get("fingerprints", {}))
    return Entry(label, recipe, [folder], [results], [seed])


def _natural_order(path: Path) -> list[str | float]:
    """Puts m=16 before m=128."""
    return [float(part) if index % 2 else part for index, part in enumerate(_NUMBER.split(path.name))]


def _search(folder: OutputFolder, depth: int, unfinished: list[OutputFolder]) -> Iterator[Entry]:
    if folder.is_finished:
        results = folder.read_results()
        if "comparison" not in results.sections:
            yield _entry(folder, results)
            return
    elif folder.config.exists():
        unfinished.append(folder)
        return
    for child in sorted(sorted(folder.path.iterdir()), key=_natural_order) if depth else []:
        if child.is_dir() and not child.name.startswith("."):
            yield from _search(OutputFolder(child), depth - 1, unfinished)


def _find(paths: Sequence[Path], doubts: list[Doubt]) -> list[Entry]:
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
        doubts += [Doubt(f"{run_name(run)} is not finished, and is left out.", stops_pass=False) for run in unfinished]
        for entry in entries:
            found.setdefault(entry.folders[0].path.resolve(), entry)
    return list(found.values())


def _shortest_end(path: Sequence[str], paths: Iterable[Sequence[str]]) -> str:
    """Returns the last parts of an absolute path, as many as set it apart from the others."""
    others, length = [other for other in paths if other != path], 1
    while length < len(path) - 1 and any(other[-length:] == path[-length:] for other in others):
        length += 1
    return "/".join(path[-length:])


def _show(value: Any, others: Iterable[Any]) -> str:
    if isinstance(value, str) and os.path.isabs(value):
        return _shortest_end(Path(value).parts, (Path(str(other)).parts for other in others))
    return f"{value:.10g}" if isinstance(value, float) else without_folders(str(value))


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
        value = _show(recipe.fields[name], (peer.fields.get(name) for peer in peers))
        variants.append(f"{leaf if leaves[leaf] == 1 and leaf != 'name' else name}={value}")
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


def _lookalikes(entries: Sequence[Entry]) -> list[Doubt]:
    """Warns of two runs that look alike and are not, or that look different and are not."""
    runs = [(entry.label, entry.recipe) for entry in entries if entry.recipe]
    doubts: dict[str, Doubt] = {}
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
        doubts.setdefault(second, Doubt(f"{first} and {second} {doubt}.", stops_pass=False))
    return list(doubts.values())


def folder_names(entries: Sequence[Entry]) -> dict[OutputFolder, str]:
    """Names each folder by the shortest end of its path that no other has, as a comparison shows no absolute path.

    A name that a sweep has digested gives way to the run's recipe and seed.
    """
    recipes, paths = [entry.recipe for entry in entries if entry.recipe], {}
    for entry in entries:
        for folder, seed in zip(entry.folders, entry.seeds, strict=False):
            *above, name = Path(os.path.abspath(folder.path)).parts
            if entry.recipe and _DIGESTED.fullmatch(name):
                name = f"{recipe_label(entry.recipe, recipes)} seed={seed}"
            paths[folder] = *above, name
    return {folder: _shortest_end(path, paths.values()) for folder, path in paths.items()}


def load_entries(paths: Sequence[Folder]) -> tuple[list[Entry], list[Doubt]]:
    """Returns the entries, in the order given, and doubts. A folder that is no output is searched for outputs."""
    if not isinstance(paths, Iterable) or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("A list may hold only runs and folders. Give results by name: {'old': before, 'new': after}.")
    doubts: list[Doubt] = []
    entries = _pooled(_find([Path(path).expanduser() for path in paths], doubts))
    recipes = [entry.recipe for entry in entries if entry.recipe]
    for entry in entries:
        if entry.recipe:
            entry.label = recipe_label(entry.recipe, recipes)
    uses, names = collections.Counter(entry.label for entry in entries), folder_names(entries)
    for entry in entries:
        if uses[entry.label] > 1:
            entry.label = names[entry.folders[0]]
    return entries, doubts + _lookalikes(entries)


def named_entries(models: Mapping[str, Model]) -> tuple[list[Entry], list[Doubt]]:
    """Like `load_entries`, for models that the caller has named."""
    entries, doubts = [], []
    for name, model in models.items():
        if isinstance(model, Results):
            entries.append(Entry(str(name), None, [], [as_stored(model)], [0], model.request))
            continue
        found, noticed = load_entries([model] if isinstance(model, str | os.PathLike) else model)
        if len(found) != 1:
            raise InputError(f"{name!r} is {len(found)} models, and not the seeds of one. Give each its own name.")
        entries.append(dataclasses.replace(found[0], label=str(name)))
        doubts += noticed
    return entries, doubts + _lookalikes(entries)
