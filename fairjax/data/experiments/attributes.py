"""Examples with attributes, be they photographs or rows of features: their groups, their splits and their probes."""

import dataclasses
import logging
from collections.abc import Callable

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import Data
from fairjax.data.experiments.tasks import UNKNOWN, Names, ProbeSettings
from fairjax.data.formats.annotations import Annotated
from fairjax.data.images import Frame
from fairjax.errors import InputError
from fairjax.labels.tables import factorize
from fairjax.settings import bounded, one_of

_logger = logging.getLogger(__name__)
_MAX_CONFUSION_CELLS = 10**7
WithoutTests = Callable[[np.ndarray, dict[str, np.ndarray]], Data]
"""Returns the data that trains on these rows of the source, with these fields."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class AttributeSettings:
    bias: tuple[str, ...]
    target: str
    incomplete: str = one_of("refuse", "skip", "keep")
    split_by: str
    test_share: float = bounded(above=0, below=1)
    validation_share: float = bounded(at_least=0, below=1)
    split_seed: int = bounded(at_least=0)

    @property
    def attributes(self) -> list[str]:
        return [name for name in dict.fromkeys([*self.bias, self.target, self.split_by]) if name]

    def __post_init__(self) -> None:
        if not self.bias and (self.incomplete != "keep" or self.target or self.split_by):
            raise InputError(
                "data.bias is not set. Name the attributes to remove, as in --config.data.bias=gender,site. To train "
                "without labels or a probe, set data.incomplete=keep and leave data.target and data.split_by empty."
            )
        if self.target.casefold() in (name.casefold() for name in self.bias):
            raise InputError(f"{self.target!r} is both data.target and in data.bias. It cannot be kept and removed.")


def _complete_rows(data: AttributeSettings, annotated: Annotated) -> np.ndarray:
    """Returns the images that have a row and every attribute that is needed. Only the target may be unknown."""
    kept = (annotated.split != "") | ~annotated.listed
    needs = {"no row": annotated.listed}
    needs |= {f"no value of {name!r}": annotated.columns[name] != "" for name in (*data.bias, data.split_by) if name}
    for lack, present in needs.items():
        lacking = np.flatnonzero(kept & ~present)
        if len(lacking):
            finding = (
                f"{annotated.origin} has {lack} for {len(lacking):,} of the {kept.sum():,} {annotated.noun}, "
                f"such as {annotated.source.name(lacking[0])}."
            )
            if data.incomplete == "refuse":
                raise InputError(f"{finding} Complete it, or set --config.data.incomplete to skip or keep.")
            fate = "They are left out of the probe." if data.incomplete == "keep" else "They are left out."
            _logger.warning(f"{finding} {fate}")
        kept &= present
    if not kept.any():
        raise InputError(f"{annotated.origin} leaves no {annotated.noun} with all of {', '.join(data.bias)}.")
    return np.flatnonzero(kept)


def _unlabelled(
    data: AttributeSettings, annotated: Annotated, complete: np.ndarray, held_out: np.ndarray
) -> np.ndarray:
    """Returns the images outside `complete` that may be trained on. Held-out splits and clusters are excluded."""
    usable = ((annotated.split == "train") | ~annotated.listed) & (data.incomplete == "keep")
    usable[complete] = False
    if data.split_by:
        clusters = annotated.columns[data.split_by]
        usable &= ~np.isin(clusters, clusters[held_out])
    return np.flatnonzero(usable)


def _draw(clusters: np.ndarray, among: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    """Marks the images of a random `share` of the clusters in `among`, rounded up."""
    present = random.permutation(np.unique(clusters[among]))
    return among & np.isin(clusters, present[: int(np.ceil(share * len(present)))])


def _split(
    data: AttributeSettings, scored_split: str, given: np.ndarray, clusters: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Returns the masks of the training and the scored images. A split that the data lacks is drawn from training."""
    random = np.random.default_rng(data.split_seed)
    train, parts = given == "train", {}
    for name, share in {"test": data.test_share, "validation": data.validation_share}.items():
        parts[name] = given == name if name in given else _draw(clusters, train, share, random)
        train &= ~parts[name]
    scored = parts[scored_split]
    if not train.any() or not scored.any():
        raise InputError(
            f"The split leaves {train.sum():,} training and {scored.sum():,} {scored_split} examples. "
            "Add some, or change data.test_share, data.validation_share or data.split_by."
        )
    shared = np.intersect1d(clusters[train], clusters[scored])
    if len(shared):
        _logger.warning(f"The data's own split has {len(shared):,} values of {data.split_by!r} on both sides.")
    return train, scored


def _numbered(values: np.ndarray) -> tuple[list[str], np.ndarray]:
    names, codes = factorize(values)
    return (names[1:], codes + UNKNOWN) if names[0] == "" else (names, codes)


def _check_variety(origin: str, attribute: str, kind: str, names: list[str], codes: np.ndarray) -> None:
    present = np.unique(codes[codes != UNKNOWN])
    if len(present) < 2:
        found = f"a single {kind}, {names[present[0]]!r}" if len(present) else f"no {kind}"
        raise InputError(f"{attribute!r} in {origin} has {found}, among the training examples. It needs at least two.")


def attribute_data(
    data: AttributeSettings, probes: ProbeSettings, annotated: Annotated, frame: Frame, without_tests: WithoutTests
) -> Data:
    """Builds the experiment that removes `data.bias` and probes for `data.target`."""
    noun = annotated.noun
    if not data.bias:
        none = np.zeros(0, int)
        return without_tests(_unlabelled(data, annotated, none, none), {})
    rows = _complete_rows(data, annotated)
    clusters = factorize(annotated.columns[data.split_by][rows])[1] if data.split_by else np.arange(len(rows))
    train, scored = _split(data, probes.split, annotated.split[rows], clusters)

    attributes = {name: _numbered(annotated.columns[name][rows]) for name in data.bias}
    for name, (values, codes) in attributes.items():
        _check_variety(annotated.origin, name, "group", values, codes[train])
    groups = np.stack([codes for _, codes in attributes.values()], axis=1)
    classes, labels = _numbered(annotated.columns[data.target][rows] if data.target else np.full(len(rows), ""))
    if data.target:
        _check_variety(annotated.origin, data.target, "class", classes, labels[train])
        unknown = np.sum(labels == UNKNOWN)
        if unknown:
            _logger.warning(f"{unknown:,} {noun} have no {data.target!r}. They are trained on, but not probed for it.")
    group_count = len(np.unique(groups, axis=0))
    if len(classes) ** 2 * group_count > _MAX_CONFUSION_CELLS:
        raise InputError(
            f"{len(classes):,} classes of {data.target!r} and {group_count:,} groups are too many for Equalized Odds: "
            f"classes² × groups may be up to {_MAX_CONFUSION_CELLS:,}. Merge some, or leave data.target empty."
        )
    unlabelled = _unlabelled(data, annotated, rows, rows[~train])
    trained = np.concatenate([rows[train], unlabelled])
    _logger.info(f"Training on {len(trained):,} {noun} in {group_count:,} groups; {scored.sum():,} more are scored.")

    # A method gets a field only if every training image has it.
    known = {} if len(unlabelled) else {"group": groups[train], "label": labels[train]}
    fed = {name: values for name, values in known.items() if np.all(values != UNKNOWN)}
    everything = Dataset(annotated.source, frame, rows, {"label": labels, "group": groups, "cluster": clusters})
    names = Names(data.target, classes, {name: values for name, (values, _) in attributes.items()}, noun)
    tests = probes.tasks(everything.take(train), everything.take(scored), names)
    untested = without_tests(trained, fed)
    splits = dict(untested.splits) if len(unlabelled) else {"train": everything.take(train)}
    validation = ~train & ~scored
    if probes.split == "test" and validation.any():
        splits["validation"] = everything.take(validation)
    num_classes = len(classes) if "label" in fed else 0
    return dataclasses.replace(untested, tests=tests, num_classes=num_classes, splits=splits)
