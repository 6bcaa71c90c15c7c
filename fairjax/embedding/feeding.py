"""Notices a model that is fed wrongly, by trying the usual conventions on a sample of faces."""

import dataclasses
import logging

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.doubts import Doubt
from fairjax.embedding.function import FunctionModel
from fairjax.embedding.models import Model
from fairjax.errors import InputError
from fairjax.labels.pairs import Pairs
from fairjax.metrics.verification import equal_error_rate
from fairjax.models.weights.feeding import USUAL_FEEDINGS, Feeding

_logger = logging.getLogger(__name__)
_GENUINE_PAIRS = 64
_FEWEST_GENUINE_PAIRS = 10
_LEAST_EER = 0.01  # Below it, a few impostor pairs decide the sample's EER.
_STANDARD_ERRORS = 3
_NEAR_CHANCE = 0.3


def _some(rows: np.ndarray) -> np.ndarray:
    return np.random.default_rng(0).permutation(rows)[:_GENUINE_PAIRS]


def _sample(identity: np.ndarray | None, pairs: Pairs | None) -> Pairs | None:
    """Returns some of the listed pairs. Without a list, returns all pairs among the images of some genuine pairs."""
    if pairs is not None:
        chosen = np.concatenate([_some(np.flatnonzero(pairs.same)), _some(np.flatnonzero(~pairs.same))])
        return Pairs(pairs.rows[chosen], pairs.same[chosen])
    if identity is None:
        return None
    order = np.argsort(identity, kind="stable")
    neighbours = np.column_stack([order[:-1], order[1:]])
    images = np.unique(_some(neighbours[identity[order[:-1]] == identity[order[1:]]]))
    rows = images[np.column_stack(np.triu_indices(len(images), 1))]
    return Pairs(rows, identity[rows[:, 0]] == identity[rows[:, 1]])


def _is_enough(sample: Pairs) -> bool:
    return sample.same.sum() >= _FEWEST_GENUINE_PAIRS and not sample.same.all()


@dataclasses.dataclass(frozen=True)
class _Trial:
    """The sample's EER under one convention, and how many impostor pairs reach the score of each genuine pair."""

    eer: float
    ranks: np.ndarray

    @property
    def could_be_beaten(self) -> bool:
        return self.eer >= _LEAST_EER and int(np.count_nonzero(self.ranks)) >= _STANDARD_ERRORS**2

    def beats(self, other: "_Trial") -> bool:
        """Whether it halves the other's EER, and ranks the genuine pairs better beyond chance, by the sign test."""
        signs = np.sign(other.ranks - self.ranks)
        return self.eer <= other.eer / 2 and signs.sum() >= _STANDARD_ERRORS * np.sqrt(np.count_nonzero(signs))


def _trial(embeddings: np.ndarray, pairs: Pairs) -> _Trial:
    with np.errstate(all="ignore"):  # A wrong scale can overflow, or give embeddings of length 0.
        unit = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
        cosines = np.vecdot(unit[pairs.rows[:, 0]], unit[pairs.rows[:, 1]])
    if not np.isfinite(cosines).all():
        cosines = np.zeros(len(cosines))
    ranks = np.sum(cosines[pairs.same, None] <= cosines[~pairs.same], axis=1)
    return _Trial(equal_error_rate(cosines, pairs.same), ranks)


def check_feeding(
    model: Model,
    dataset: Dataset,
    identity: np.ndarray | None,
    pairs: Pairs | None = None,
    embeddings: np.ndarray | None = None,
) -> list[Doubt]:
    """Refuses the model if another convention suits it clearly better, and doubts it if it is near chance under all.

    `embeddings` of the whole `dataset`, with NaN for a failure, spare the first trial. A model that records how it is
    fed is not tried.
    """
    sample = None if model.feeding_source == "recorded" else _sample(identity, pairs)
    if sample is None or not _is_enough(sample):
        return []
    if embeddings is not None:
        embedded = np.isfinite(embeddings).all(axis=1)
        known = sample.among(embedded)
        if not (_is_enough(known) and _trial(embeddings[embedded], known).could_be_beaten):
            return []
    rows, positions = np.unique(sample.rows, return_inverse=True)
    images, readable = np.zeros((len(rows), *dataset.frame.shape), np.uint8), np.ones(len(rows), bool)
    readable[list(dataset.read_into(list(images), rows))] = False
    first, is_function = model.compute(images), isinstance(model, FunctionModel)
    if is_function:
        readable &= np.isfinite(first).all(axis=1)
    images, sample = images[readable], Pairs(positions.reshape(-1, 2), sample.same).among(readable)
    if not _is_enough(sample):
        return []
    present = _trial(first[readable], sample)
    if not present.could_be_beaten:
        return []
    _logger.info(f"The EER of {len(images)} sampled images is {present.eer:.1%}. Trying other ways to feed the model.")

    def trial_with(feeding: Feeding) -> _Trial:
        return _trial(model.compute(model.feeding.undo(feeding.apply(images))), sample)

    others = {feeding: trial_with(feeding) for feeding in USUAL_FEEDINGS if feeding != model.feeding}
    better = sorted((feeding for feeding in others if others[feeding].beats(present)), key=lambda way: others[way].eer)
    found = f"On a sample of {len(images)} images, its EER is {present.eer:.1%} when fed {model.feeding}"
    if better:
        # Several can work on a small sample, and only the training code tells which is right.
        ways = {feeding: str(feeding) if is_function else feeding.flags for feeding in better[:3]}
        options = "; ".join(f"{others[feeding].eer:.1%} with {way}" for feeding, way in ways.items())
        remedy = "do the same in the function" if is_function else "run again with the flags that match it"
        raise InputError(
            f"The model is fed wrongly. {found}, but {options}. "
            f"Look up how the code that trained the model prepares its input, and {remedy}."
        )
    scaling = (
        "that the function scales them as in training" if is_function else "the --mean and --std it was trained with"
    )
    text = (
        f"The model is near chance. {found}, and no usual scaling or channel order does much better. Check that it "
        f"is a face recognition model, that the faces are aligned, and {scaling}."
    )
    return [Doubt(text, stops_pass=True)] if present.eer >= _NEAR_CHANCE else []
