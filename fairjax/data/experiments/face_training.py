"""What every face experiment shares: its settings, and the step from people to training batches."""

import dataclasses
import functools
import logging
from collections.abc import Mapping

import numpy as np

from fairjax.data.dataset import digest
from fairjax.data.experiment import Data
from fairjax.data.experiments.face_sources import open_people, trainable
from fairjax.data.experiments.holdout import validation_mask
from fairjax.data.experiments.overlap import overlap_doubts
from fairjax.data.experiments.training_groups import training_groups
from fairjax.data.formats.people import People
from fairjax.data.images import Frame, Preprocessing
from fairjax.data.pipeline.face_augment import augment_face
from fairjax.data.pipeline.feed import ShuffledFeed
from fairjax.data.pipeline.framing import framing_doubts
from fairjax.data.verification import VerificationTask
from fairjax.defaults import ATTRIBUTE_RULES
from fairjax.errors import InputError, check_range
from fairjax.labels.attributes import AttributeRules
from fairjax.settings import bounded, one_of

_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class FaceSettings:
    """The fields of `config.data` that all face experiments have."""

    image_size: int = bounded(at_least=16, at_most=1024)
    border: int = bounded(at_least=0)
    crop: float = bounded(above=0, at_most=1)
    jitter: float = bounded(at_least=0, at_most=1)
    validation: float = bounded(at_least=0, below=1)
    min_images: int = bounded(at_least=1)
    split_seed: int = bounded(at_least=0)
    attribute_rule: str = one_of(*ATTRIBUTE_RULES)
    min_attribute_images: int = bounded(at_least=0)
    pair_rule: str = one_of("both", "either")
    cache_mb: int = 0
    groups: str = ""
    path: str = ""
    landmarks_path: str = ""
    train_groups_path: str = ""

    def __post_init__(self) -> None:
        check_range("data.border", self.border, at_least=0, at_most=self.image_size)

    @property
    def training_frame(self) -> Frame:
        """The central `crop` of a photograph, with a border for random windows to move in."""
        return Frame(self.image_size + 2 * self.border, crop=self.crop)

    @property
    def frame(self) -> Frame:
        """The central window of the training frame, which is what the model sees outside training."""
        return Frame(self.image_size, crop=self.crop * self.image_size / self.training_frame.size)

    @property
    def rules(self) -> AttributeRules:
        return AttributeRules(self.attribute_rule, self.min_attribute_images, self.pair_rule)

    def open_people(self) -> People:
        people = trainable(open_people("data.path", self.path, landmarks=self.landmarks_path, size=self.image_size))
        return people.doubted(*framing_doubts(people.dataset(self.frame)))


def _with_overlap(task: VerificationTask, people: People) -> VerificationTask:
    overlap = overlap_doubts(people.names.tolist(), task.identity, same_data=task.dataset.source is people.source)
    return dataclasses.replace(task, doubts=(*task.doubts, *overlap))


def face_data(
    settings: FaceSettings, people: People, tests: Mapping[str, VerificationTask], *, batch_size: int, seed: int
) -> Data:
    """Returns the experiment that trains on `people`, one class each, and is evaluated on `tests`."""
    people = people.take(people.counts[people.labels] >= settings.min_images)
    if len(people.names) < 2:
        raise InputError(
            f"Training needs two people with at least {settings.min_images} image(s) each (data.min_images), besides "
            f"those held out for testing. {settings.path} leaves {len(people.names)}."
        )
    tests = {name: _with_overlap(task, people) for name, task in tests.items()}
    of_tests = {doubt for task in tests.values() for doubt in task.doubts}
    held = validation_mask(people.labels, share=settings.validation, seed=settings.split_seed)
    _logger.info(f"Training on {np.sum(~held):,} images of {len(people.names):,} people; {held.sum():,} more validate.")
    centred = labelled = dataclasses.replace(people.dataset(settings.frame), fields={"label": people.labels})
    groups = training_groups(people, settings.train_groups_path)
    if groups is not None:
        centred = dataclasses.replace(labelled, fields={**labelled.fields, "group": groups})
    train = centred.take(~held)
    bordered = dataclasses.replace(train, frame=settings.training_frame)
    return Data(
        feed=ShuffledFeed(bordered, batch_size=batch_size, seed=seed, cache_mb=settings.cache_mb),
        augment=functools.partial(augment_face, size=settings.image_size, jitter=settings.jitter),
        preprocessing=Preprocessing(settings.frame),
        tests=tests,
        num_classes=len(people.names),
        # A data set's own groups stay out, so that the runs of a release that did not offer them resume.
        fingerprint=digest((centred if settings.train_groups_path else labelled).fingerprint(), held),
        splits={"train": train, "validation": centred.take(held)} if held.any() else {"train": train},
        people=people.names,
        # What is wrong with the training images shows in the figures, and does not weaken them as evidence.
        doubts=tuple(dataclasses.replace(doubt, stops_pass=False) for doubt in people.doubts if doubt not in of_tests),
    )
