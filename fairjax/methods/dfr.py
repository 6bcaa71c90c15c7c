"""Deep feature reweighting (Kirichenko et al., ICLR 2023): ERM, then a new last layer from balanced, held-out data.

The layer is the mean of several L1-penalised logistic regressions on standardised features. Each is fitted to a random
subset with equally many examples of every cell of class and group.
"""

import dataclasses
import logging
from typing import Any

import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from fairjax.data.experiments.tasks import UNKNOWN
from fairjax.errors import InputError, check_range
from fairjax.methods.method import EmbedSplit, Fields, Key, LossResult, Method, Outputs, Splits, State
from fairjax.methods.supervised import CLASSIFIER, cell_rows, classifier_method, cross_entropies, split_fields
from fairjax.methods.two_view import check_labelled, with_warning
from fairjax.settings import bounded, from_config

_logger = logging.getLogger(__name__)
_FEW_EXAMPLES = 10
_NEVER = -1e9
# scikit-learn 1.8 replaced `penalty` with `l1_ratio`.
_L1: dict[str, Any] = {"penalty": "l1"} if LogisticRegression().l1_ratio is None else {"l1_ratio": 1}


@dataclasses.dataclass(frozen=True)
class DFRSettings:
    inverse_penalties: tuple[float, ...]
    held_out: float = bounded(at_least=0, below=1)
    retrainings: int = bounded(at_least=1, at_most=1000)
    by_person: bool = False

    def __post_init__(self) -> None:
        if not self.inverse_penalties:
            raise InputError("method.inverse_penalties is empty. Give one or more to choose from, such as 1,0.1.")
        for value in self.inverse_penalties:
            check_range("Each of method.inverse_penalties", value, above=0)


def _shuffled_cells(rows: np.ndarray, random: np.random.Generator) -> list[np.ndarray]:
    """Returns the positions of each cell's examples, in a random order."""
    cells = np.unique(rows, axis=0, return_inverse=True)[1]
    return [random.permutation(np.flatnonzero(cells == cell)) for cell in range(cells.max() + 1)]


def _fit_balanced(
    x: np.ndarray, label: np.ndarray, cells: list[np.ndarray], num_classes: int, inverse_penalty: float
) -> np.ndarray:
    """Fits each class against the rest, on the first examples of each cell. The result's last row is the bias."""
    size = min(map(len, cells))
    rows = np.concatenate([cell[:size] for cell in cells])
    layer = np.zeros((x.shape[1] + 1, num_classes))
    layer[-1] = _NEVER  # For a class that only the test split has.
    for number in np.unique(label[rows]):
        regression = LogisticRegression(C=inverse_penalty, solver="liblinear", random_state=0, **_L1)
        regression.fit(x[rows], label[rows] == number)
        layer[:, number] = np.append(regression.coef_, regression.intercept_)
    return layer


def retrain(
    features: np.ndarray, rows: np.ndarray, num_classes: int, settings: DFRSettings, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kernel and the bias of a layer on `features`. `rows` are those of `cell_rows`.

    The penalty is the one whose fit to half of each cell has the best worst cell on the other halves.
    """
    random, label = np.random.default_rng(seed), rows[:, 0]
    scaler = StandardScaler()
    x = scaler.fit_transform(features.astype(np.float64))
    cells = _shuffled_cells(rows, random)

    def worst_accuracy(inverse_penalty: float) -> float:
        layer = _fit_balanced(x, label, [cell[::2] for cell in cells], num_classes, inverse_penalty)
        right = np.argmax(x @ layer[:-1] + layer[-1], axis=1) == label
        return min((right[cell[1::2]].mean() for cell in cells if len(cell) > 1), default=0)

    chosen = max(settings.inverse_penalties, key=worst_accuracy)
    _logger.info(f"DFR retrains on {min(map(len, cells)):,} examples of each cell, at the inverse penalty {chosen:g}.")
    subsets = (_shuffled_cells(rows, random) for _ in range(settings.retrainings))
    layer = np.mean([_fit_balanced(x, label, subset, num_classes, chosen) for subset in subsets], axis=0)
    kernel = layer[:-1] / scaler.scale_[:, None]
    return kernel, layer[-1] - scaler.mean_ @ kernel


def _held_out(rows: np.ndarray, people: np.ndarray, share: float) -> np.ndarray:
    """Marks whole people, until that share of each cell is marked. All seeds hold out the same examples."""
    held = np.zeros(len(rows), bool)
    for cell in sorted(_shuffled_cells(rows, np.random.default_rng(0)), key=len):
        missing, free = np.ceil(share * len(cell)) - held[cell].sum(), people[cell[~held[cell]]]
        candidates, first, sizes = np.unique(free, return_index=True, return_counts=True)
        order = np.argsort(first)
        marked_before = np.cumsum(sizes[order]) - sizes[order]
        held |= np.isin(people, candidates[order][marked_before < missing])
    if held.all():
        raise InputError(
            "DFR holds out whole people of each class and group, which leaves nobody to train on. Add people, or "
            "lower method.held_out."
        )
    return held


def _check_validation(splits: Splits) -> None:
    remedy = "Set method.held_out=0.2, to retrain on a part of the training split."
    if "validation" not in splits:
        raise InputError(
            f"method.held_out=0 needs a validation split. This data has none, or evaluation.split scores it. {remedy}"
        )
    training, validation = (set(map(tuple, cell_rows(split_fields(splits, name)))) for name in ("train", "validation"))
    if missing := training - validation:
        raise InputError(
            f"DFR cannot balance the validation split, which lacks {len(missing):,} of the training split's cells of "
            f"class and group. {remedy}"
        )


def build(config: ConfigDict, num_classes: int, splits: Splits) -> Method:
    settings = from_config(DFRSettings, config, "method")
    check_labelled("DFR", num_classes)
    if splits and not settings.held_out:
        _check_validation(splits)
    training = split_fields(splits, "train")
    people = training["cluster"] if settings.by_person and "cluster" in training else np.arange(len(training["label"]))
    held = _held_out(cell_rows(training), people, settings.held_out)
    split = "train" if settings.held_out else "validation"
    rows = cell_rows(split_fields(splits, split))
    retrained = held if settings.held_out else rows[:, 0] != UNKNOWN
    smallest = np.unique(rows[retrained], axis=0, return_counts=True)[1].min()

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        trained = ~jnp.asarray(held)[batch["index"]]
        return jnp.sum(cross_entropies(outputs, batch), where=trained) / jnp.maximum(jnp.sum(trained), 1), state, {}

    def finish(embed: EmbedSplit) -> dict[str, np.ndarray]:
        features, fields = embed(split, retrained)
        kernel, bias = retrain(features, cell_rows(fields), num_classes, settings, config.seed)
        return {f"{CLASSIFIER}/kernel": kernel, f"{CLASSIFIER}/bias": bias}

    method = classifier_method(config, num_classes, loss, fields=("label",), finish=finish, splits=("train",))
    warning = (
        f"DFR retrains on only {smallest} of each cell of class and group, as the smallest held-out cell has no more "
        "examples. Raise method.held_out, or use fewer or coarser bias attributes."
    )
    return with_warning(method, warning, lambda epochs: smallest < _FEW_EXAMPLES)
