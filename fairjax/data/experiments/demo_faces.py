"""Generated identities in hidden groups.

An identity is a smooth, mirror-symmetric pattern laid over its group's template. Each of its images adds another
smooth pattern and pixel noise. `build` has three groups, which differ in size and in how hard their members are to
tell apart. `build_two_groups` has two that are equally hard, until its settings put one at a disadvantage.

Training batches have the field `group`, in which 0 is the best-served group. Only a method that asks for it sees it.
"""

import dataclasses

import numpy as np
from ml_collections import ConfigDict
from scipy import ndimage

from fairjax.data.dataset import ArraySource
from fairjax.data.experiment import Data
from fairjax.data.experiments.face_training import FaceSettings, face_data
from fairjax.data.formats.people import People
from fairjax.data.verification import VerificationTask
from fairjax.errors import InputError
from fairjax.settings import bounded, from_config

# Each group's share of the training people, and the strength of its members' own patterns.
GROUPS = {"easy": (0.6, 1.0), "medium": (0.25, 0.8), "hard": (0.15, 0.65)}
# The strength of the members' own patterns in red, green and blue. What tells one group's members apart serves the
# other only in part, so the two compete for the network.
TWO_GROUPS = {"reference": (2.0, 1.0, 0.0), "affected": (0.0, 1.0, 2.0)}


@dataclasses.dataclass(frozen=True)
class CrowdSettings:
    train_people: int = bounded(at_least=10, at_most=10_000)
    test_people_per_group: int = bounded(at_least=2, at_most=1_000)
    images_each: int = bounded(at_least=2, at_most=100)


@dataclasses.dataclass(frozen=True)
class TwoGroupSettings(CrowdSettings):
    """The fields of `config.data` for `build_two_groups`."""

    test_images_each: int = bounded(at_least=2, at_most=100)
    affected_share: float = bounded(above=0, below=1)
    affected_images_each: int = bounded(at_least=1, at_most=100)
    affected_variation: float = bounded(at_least=0, at_most=10)

    def __post_init__(self) -> None:
        if len(set(self.train_groups)) < 2:
            raise InputError(
                f"With data.affected_share={self.affected_share}, all {self.train_people} training people are in one "
                "group. Move it towards 0.5, or raise data.train_people."
            )

    @property
    def train_groups(self) -> np.ndarray:
        """Each training person's group, as an index into `TWO_GROUPS`."""
        affected = round(self.affected_share * self.train_people)
        return np.repeat([0, 1], [self.train_people - affected, affected])


@dataclasses.dataclass(frozen=True)
class Looks:
    """How the groups look. Each array is float32, with a row for each group.

    Attributes:
        strength: of a member's own pattern, [groups, channels] or [groups, 1].
        variation: the strength of all that differs between one member's images.
    """

    templates: np.ndarray
    strength: np.ndarray
    variation: np.ndarray


def _patterns(random: np.random.Generator, count: int, size: int, *, symmetric: bool) -> np.ndarray:
    noise = random.standard_normal((count, size, size, 3), np.float32)
    smooth = ndimage.gaussian_filter(noise, size / 14, axes=(1, 2), mode="wrap")
    if symmetric:
        smooth = smooth + smooth[:, :, ::-1]
    return smooth / smooth.std(axis=(1, 2, 3), keepdims=True)


def generate(
    random: np.random.Generator, looks: Looks, groups: np.ndarray, *, images_each: int | np.ndarray, prefix: str
) -> People:
    """Returns `images_each` images of one new person for each entry of `groups`."""
    size = looks.templates.shape[1]
    own_patterns = _patterns(random, len(groups), size, symmetric=True)
    faces = looks.templates[groups] + looks.strength[groups, None, None] * own_patterns
    person = np.repeat(np.arange(len(groups)), images_each)
    variation = _patterns(random, len(person), size, symmetric=False)
    variation += random.standard_normal(variation.shape, np.float32) / 2
    images = faces[person] + looks.variation[groups[person], None, None, None] * variation
    pixels = np.clip(128 + 28 * images, 0, 255).astype(np.uint8)
    people = People.named(ArraySource(pixels), [f"{prefix}{number}" for number in person])
    # Training numbers the groups in the order of their names, so here their numbers are their names.
    return dataclasses.replace(people, groups=groups.astype(str))


def _experiment(config: ConfigDict, settings: FaceSettings, train: People, test: People, groups: np.ndarray) -> Data:
    """`groups` has the name of each test person's group."""
    tests = {"heldout": VerificationTask(test.dataset(settings.frame), test.identity, {"group": groups[test.labels]})}
    return face_data(settings, train, tests, batch_size=config.train.batch_size, seed=config.seed)


def build(config: ConfigDict) -> Data:
    settings, crowd = from_config(FaceSettings, config, "data"), from_config(CrowdSettings, config, "data")
    random = np.random.default_rng(settings.split_seed)
    templates = _patterns(random, len(GROUPS), settings.training_frame.size, symmetric=True)
    strength = np.array([[strength] for _, strength in GROUPS.values()], np.float32)
    looks = Looks(templates, strength, np.ones(len(GROUPS), np.float32))
    bounds = np.cumsum([share for share, _ in GROUPS.values()])
    train_groups = np.searchsorted(bounds, (np.arange(crowd.train_people) + 0.5) / crowd.train_people)
    test_groups = np.repeat(np.arange(len(GROUPS)), crowd.test_people_per_group)
    train = generate(random, looks, train_groups, images_each=crowd.images_each, prefix="train_")
    test = generate(random, looks, test_groups, images_each=crowd.images_each, prefix="test_")
    return _experiment(config, settings, train, test, np.array(list(GROUPS))[test_groups])


def build_two_groups(config: ConfigDict) -> Data:
    settings, crowd = from_config(FaceSettings, config, "data"), from_config(TwoGroupSettings, config, "data")
    random = np.random.default_rng(settings.split_seed)
    templates = _patterns(random, len(TWO_GROUPS), settings.training_frame.size, symmetric=True)
    strength = np.array(list(TWO_GROUPS.values()), np.float32)
    looks = Looks(templates, strength, np.array([1, crowd.affected_variation], np.float32))
    test_groups = np.repeat(np.arange(len(TWO_GROUPS)), crowd.test_people_per_group)
    # The test people are drawn first, so that they do not depend on the training set's size.
    test = generate(random, looks, test_groups, images_each=crowd.test_images_each, prefix="test_")
    counts = np.array([crowd.images_each, crowd.affected_images_each])[crowd.train_groups]
    train = generate(random, looks, crowd.train_groups, images_each=counts, prefix="train_")
    return _experiment(config, settings, train, test, np.array(list(TWO_GROUPS))[test_groups])
