"""What a config's `data` section builds: all that the trainer and the evaluators read."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from ml_collections import ConfigDict

from fairjax.data.dataset import Dataset
from fairjax.data.images import Preprocessing
from fairjax.doubts import Doubt
from fairjax.labels.reading import Reading
from fairjax.registry import resolve

BUILDERS = {
    "demo_faces": "fairjax.data.experiments.demo_faces:build",
    "demo_two_groups": "fairjax.data.experiments.demo_faces:build_two_groups",
    "face_folder": "fairjax.data.experiments.face_folder:build",
    "lfw": "fairjax.data.experiments.lfw:build",
    "bupt": "fairjax.data.experiments.bupt:build",
    "colored_mnist": "fairjax.data.experiments.colored_mnist:build",
    "engraving": "fairjax.data.experiments.engraving:build",
    "celeba": "fairjax.data.experiments.celeba:build",
    "attribute_folder": "fairjax.data.experiments.photos:build_folder",
    "features": "fairjax.data.experiments.features:build",
}
ALIGNMENT = 64


def aligned_bytes(*shape: int) -> np.ndarray:
    """Returns an unfilled uint8 array that JAX takes onto a CPU device without copying it."""
    memory = np.empty(math.prod(shape) + ALIGNMENT, np.uint8)
    return np.ndarray(shape, np.uint8, memory, offset=-memory.ctypes.data % ALIGNMENT)


@dataclasses.dataclass(frozen=True)
class Batch:
    """One step's examples, on the host.

    Attributes:
        arrays: `image` as uint8 [batch, height, width, channels], `index`, and the data set's fields.
        unreadable: the cause, by name, of each image that could not be read and was replaced.
    """

    arrays: dict[str, np.ndarray]
    unreadable: dict[str, str] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Part:
    """The rows of every batch that one host reads: slice number `index` of `count` equal slices."""

    index: int = 0
    count: int = 1

    def __post_init__(self) -> None:
        if not 0 <= self.index < self.count:
            raise ValueError(f"There is no part {self.index} among {self.count}.")

    def of(self, whole: np.ndarray) -> np.ndarray:
        """Returns this part's rows of an array of the whole batch."""
        size, left_over = divmod(len(whole), self.count)
        if left_over:
            raise ValueError(f"A batch of {len(whole)} cannot be cut into {self.count} equal parts.")
        return whole[self.index * size : (self.index + 1) * size]


WHOLE = Part()


class Feed(Protocol):
    """The training batches. It is called from several threads, and pickled for worker processes."""

    @property
    def steps_per_epoch(self) -> int: ...

    def __call__(self, step: int, part: Part = WHOLE) -> Batch:
        """Returns `part` of the batch of a step, counted from 0. It is a pure function of the seed and the step."""


class Task(Protocol):
    """A test set and the question asked of it."""

    evaluator: ClassVar[str]
    """The module of `fairjax.evaluators` whose `evaluate(task, embed)` answers it."""

    def readable(self, mask_of: Callable[[Dataset], np.ndarray]) -> Self:
        """Returns the task, ready for its unreadable images. `mask_of` reads a data set and says which are readable."""

    def fingerprint(self) -> str: ...


@dataclasses.dataclass(frozen=True)
class Data:
    """An experiment's data.

    Attributes:
        augment: a pure JAX function from a key and one of the feed's images to one view at the model's size. Both
            images are floats in [0, 1]. The step maps it over the batch and the views.
        preprocessing: the frame of test images, and the normalisation of all images.
        tests: the tasks that are evaluated after training. A task's name prefixes its metrics.
        num_classes: how many values the field `label` takes in training, or 0 without labels.
        fingerprint: a hash of the training data, so that a run resumes only on the data that it began with.
        splits: `train` and `validation` at the model's size, where they exist, for passes without augmentation.
        validation: a task evaluated after each epoch, for data whose validation is not a split of labelled images.
        people: the names of those who are trained on, so that an evaluation can tell them from strangers.
        doubts: those of reading the data. A task may have its own.
        reading: how its people, features and attributes were found. A task may have its own.
    """

    feed: Feed
    augment: Callable[[Any, Any], Any]
    preprocessing: Preprocessing
    tests: Mapping[str, Task]
    num_classes: int
    fingerprint: str
    splits: Mapping[str, Dataset] = dataclasses.field(default_factory=dict)
    validation: Task | None = None
    people: np.ndarray | None = None
    doubts: tuple[Doubt, ...] = ()
    reading: Reading = dataclasses.field(default_factory=Reading)


def build_data(config: ConfigDict) -> Data:
    """Builds the data that `config.data.name` names. A builder checks its fields, and runs nothing on a device."""
    return resolve("data.name", config.data.name, BUILDERS)(config)
