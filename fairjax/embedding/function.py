"""A user's function as a model. It may raise on any image, and may return an array of any library."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from fairjax.data.failures import MODEL_FAILED
from fairjax.data.images import Frame
from fairjax.errors import InputError
from fairjax.labels.tables.arrays import as_array
from fairjax.models.weights.feeding import UNSCALED

Function = Callable[[np.ndarray], Any]
"""Maps aligned faces, as uint8 [n, 112, 112, 3] in RGB order, to embeddings [n, size]."""
Outcome = np.ndarray | Exception

_SAME_COSINE = 0.99  # Half precision and dynamic quantisation stay above it.
_CAUSE_LENGTH = 200
_CONTRACT = (
    "It is given a NumPy array of uint8 [n, 112, 112, 3] in RGB order, and must return [n, size]. For a PyTorch "
    "module, that is often `lambda images: module(torch.from_numpy(images).permute(0, 3, 1, 2) / 127.5 - 1)`."
)


def _as_rows(output: Any, count: int) -> np.ndarray:
    try:
        rows = np.array(as_array(output), np.float32)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"The function returned a {type(output).__name__}, not an array. {_CONTRACT}") from error
    rows = np.atleast_2d(rows) if count == 1 else rows  # `squeeze` removes a batch of one too.
    if rows.ndim < 2 or len(rows) != count or rows.size < 2 * count:
        raise InputError(f"The function returned the shape {rows.shape} for {count} images. {_CONTRACT}")
    return rows.reshape(count, -1)


def _checked(row: np.ndarray) -> Outcome:
    return row if np.isfinite(row).all() and row.any() else ValueError("the embedding is zero or not finite")


def _cause(outcome: Outcome) -> str:
    if not isinstance(outcome, Exception):
        return ""
    return f"{MODEL_FAILED}: {type(outcome).__name__}: {' '.join(str(outcome).split())[:_CAUSE_LENGTH]}"


def _sum(first: Outcome, second: Outcome) -> Outcome:
    if isinstance(first, Exception):
        return first
    return second if isinstance(second, Exception) else first + second


@dataclasses.dataclass
class FunctionModel:
    """Stands where an `Embedder` does. The function scales the pixels itself, so it is fed them as they are."""

    function: Function
    frame: Frame = dataclasses.field(default_factory=lambda: Frame(112))
    size: int = 0

    feeding = UNSCALED
    feeding_source = "assumed"
    images_at_once = 64
    is_mapped = False

    def _outcomes(self, images: np.ndarray) -> list[Outcome]:
        try:
            # The function may write to its input, and PyTorch refuses the negative strides of a mirror image.
            output = self.function(images.copy())
        except Exception as error:
            if len(images) == 1:
                return [error]
        else:
            rows = _as_rows(output, len(images))
            self.size = self.size or rows.shape[1]
            if rows.shape[1] != self.size:
                raise InputError(f"The function returned embeddings of size {self.size}, and then of {rows.shape[1]}.")
            return [_checked(row) for row in rows]
        return [outcome for image in images for outcome in self._outcomes(image[None])]

    def attempt(self, images: np.ndarray, *, flip: bool) -> tuple[np.ndarray, list[str]]:
        """Returns a row for each image that gave one, and every image's cause of failure, or ""."""
        outcomes = self._outcomes(images) if len(images) else []
        if flip and outcomes:
            outcomes = list(map(_sum, outcomes, self._outcomes(images[:, :, ::-1])))
        rows = [outcome for outcome in outcomes if not isinstance(outcome, Exception)]
        return np.array(rows, np.float32).reshape(len(rows), self.size), list(map(_cause, outcomes))

    def compute(self, images: np.ndarray) -> np.ndarray:
        """Gives NaN for an image that fails. Pixels that are not bytes, as in a trial of scaling, go in as floats."""
        as_bytes = images.clip(0, 255).astype(np.uint8)
        outcomes = self._outcomes(as_bytes if np.array_equal(as_bytes, images) else images)
        return np.array([np.full(self.size or 1, np.nan) if isinstance(each, Exception) else each for each in outcomes])

    def check(self, sample: np.ndarray) -> np.ndarray:
        """Refuses a function that fails on a whole sample, or whose embedding of an image is not always the same.

        Returns the first embedding that it gives.
        """
        outcomes = self._outcomes(sample)
        worked = [row for row, outcome in enumerate(outcomes) if not isinstance(outcome, Exception)][:2]
        if isinstance(error := outcomes[0], Exception) and not worked:
            reason = _cause(error).removeprefix(f"{MODEL_FAILED}: ")
            raise InputError(
                f"The function failed on all {len(sample)} images tried ({reason}). {_CONTRACT}"
            ) from error
        first, again = np.array([outcomes[row] for row in worked]), self.compute(sample[worked])
        lengths = np.linalg.norm(first, axis=1) * np.linalg.norm(again, axis=1)
        if (np.vecdot(first, again) < _SAME_COSINE * lengths).any():
            raise InputError(
                "The function's embedding of an image is random, or depends on the other images of its batch. "
                "Put the model in evaluation mode, as with PyTorch's `module.eval()`."
            )
        return first[0]
