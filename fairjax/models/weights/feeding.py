"""How pixels are scaled and ordered for a model."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairjax.data.images import Frame, Preprocessing
from fairjax.errors import InputError, check_choice, check_range

Numbers = float | Sequence[float]


def _listed(numbers: Sequence[float]) -> str:
    return ",".join(f"{number:g}" for number in numbers)


@dataclasses.dataclass(frozen=True)
class Feeding:
    """A model is fed (v − mean) / std, for pixel values v from 0 to 255.

    Attributes:
        mean, std: one number, or three in the order of `channels`.
        channels: `rgb` or `bgr`.
    """

    mean: tuple[float, ...] = (127.5,)
    std: tuple[float, ...] = (127.5,)
    channels: str = "rgb"

    def __str__(self) -> str:
        mean, std = (_listed(each) if len(each) == 1 else f"[{_listed(each)}]" for each in (self.mean, self.std))
        return f"{self.channels.upper()} as (v − {mean}) / {std}"

    @property
    def flags(self) -> str:
        return f"--mean={_listed(self.mean)} --std={_listed(self.std)} --channels={self.channels}"

    def preprocessing(self, frame: Frame) -> Preprocessing:
        """Returns the form in which a run stores it, for a network that has been rearranged to take RGB."""
        mean, std = (tuple((self._ordered(np.array(each)) / 255).round(12).tolist()) for each in (self.mean, self.std))
        return Preprocessing(frame, mean, std)

    def _ordered(self, images: np.ndarray) -> np.ndarray:
        return images[..., ::-1] if self.channels == "bgr" else images

    def apply(self, images: np.ndarray) -> np.ndarray:
        """Maps RGB pixels, channels last, to the model's float32 input."""
        return (self._ordered(images) - np.array(self.mean, np.float32)) / np.array(self.std, np.float32)

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        """Returns the RGB pixels that `apply` maps to `scaled`. They may lie outside 0 to 255."""
        return self._ordered(scaled * np.array(self.std, np.float32) + np.array(self.mean, np.float32))


INSIGHTFACE = Feeding()
UNSCALED = Feeding((0.0,), (1.0,))
ZERO_TO_ONE = Feeding((0.0,), (255.0,))
IMAGENET = Feeding((123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
USUAL_FEEDINGS = (
    *(Feeding(each.mean, each.std, order) for order in ("rgb", "bgr") for each in (INSIGHTFACE, UNSCALED, ZERO_TO_ONE)),
    IMAGENET,
    Feeding((91.5, 103.9, 131.1), (1.0,), "bgr"),  # VGGFace2's
)


def _numbers(flag: str, given: Numbers, **bounds: float) -> tuple[float, ...]:
    numbers = np.ravel(given)
    if numbers.dtype.kind not in "iuf" or len(numbers) not in (1, 3):
        raise InputError(f"{flag} is {given!r}, but must be one number, or three in the order of the channels.")
    for number in numbers:
        check_range(flag, number, **bounds)
    return tuple(numbers.astype(float).tolist())


def feeding_changes(mean: Numbers | None = None, std: Numbers | None = None, channels: str = "") -> dict[str, Any]:
    """Checks the settings that were given, and returns them as fields of `Feeding`."""
    changes: dict[str, Any] = {}
    if mean is not None:
        changes["mean"] = _numbers("--mean", mean)
    if std is not None:
        changes["std"] = _numbers("--std", std, above=0)
        if max(changes["std"]) < 1:
            raise InputError("--mean and --std apply to pixels from 0 to 255. Multiply PyTorch's values by 255.")
    if channels:
        check_choice("--channels", channels.lower(), ("rgb", "bgr"))
        changes["channels"] = channels.lower()
    return changes
