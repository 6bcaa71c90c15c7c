"""The tasks on which a frozen encoder is evaluated: classification and retrieval."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import ClassVar, Self

import numpy as np

from fairjax.data.dataset import Dataset, digest
from fairjax.errors import InputError, check_choice
from fairjax.settings import bounded, one_of

UNKNOWN = -1
MOST_PROBED_GROUPS = 100


@dataclasses.dataclass(frozen=True)
class Names:
    """What the numbers in the fields `label` and `group` stand for.

    Attributes:
        target: what the label is, or empty if there is none.
        groups: for each column of `group`, the attribute and the names of its values.
        noun: what a report calls the examples.
    """

    target: str
    classes: list[str]
    groups: Mapping[str, list[str]]
    noun: str = "images"


@dataclasses.dataclass(frozen=True)
class Probe:
    """What is fitted to frozen features.

    Attributes:
        classifier: `knn` with `neighbours`, or `probe`, a logistic regression with `inverse_penalty`.
        map_points: how many test examples the report's t-SNE map shows.
        thorough: adds balanced accuracies, chance, the target's floor and demographic parity. To `probe` it also
            adds the non-linear probe.
    """

    classifier: str
    neighbours: int
    inverse_penalty: float
    map_points: int
    thorough: bool


@dataclasses.dataclass(frozen=True, kw_only=True)
class ProbeSettings:
    """The `evaluation` section of an experiment that fits classifiers."""

    split: str = one_of("test", "validation")
    classifiers: tuple[str, ...]
    neighbours: int = bounded(at_least=1)
    inverse_penalty: float = bounded(above=0)
    map_points: int = bounded(at_least=0, at_most=10_000)

    def __post_init__(self) -> None:
        if not self.classifiers:
            raise InputError("evaluation.classifiers is empty. Choose among knn, probe and nonlinear.")
        for classifier in self.classifiers:
            check_choice("evaluation.classifiers", classifier, ("knn", "probe", "nonlinear"))

    def probes(self) -> dict[str, Probe]:
        """Returns the probe of each evaluator. They share their features, so only the first draws a map.

        The non-linear probe reports under `probe`. Asking for it makes every probe thorough.
        """
        names = dict.fromkeys("probe" if name == "nonlinear" else name for name in self.classifiers)
        thorough = "nonlinear" in self.classifiers
        return {
            name: Probe(name, self.neighbours, self.inverse_penalty, 0 if number else self.map_points, thorough)
            for number, name in enumerate(names)
        }

    def tasks(self, train: Dataset, test: Dataset, names: Names) -> dict[str, "ClassificationTask"]:
        probes = self.probes().items()
        return {name: ClassificationTask(train, test, names, probe, unseen=test) for name, probe in probes}


@dataclasses.dataclass(frozen=True)
class ClassificationTask:
    """Measures how well a classifier predicts the target from the features, and how well it predicts the bias.

    Both data sets have the fields `label`, which may be `UNKNOWN`, and `group` [examples, attributes].

    Attributes:
        reference: what the classifier is fitted on.
        test: what it is scored on. Examples with the same value in its field `cluster` are not independent.
        unseen: the examples of `test`, row for row, as the probes for the bias are fitted on them: each fold is
            scored by a fit to the others. A method that has hidden the bias in its own training rows leaves a probe
            nothing to learn there, however plain the bias is in new ones. None fits to `reference` all the same.
    """

    evaluator: ClassVar[str] = "classification"

    reference: Dataset
    test: Dataset
    names: Names
    probe: Probe
    unseen: Dataset | None = None

    def __post_init__(self) -> None:
        for part, dataset in {"training": self.reference, "evaluation": self.test}.items():
            if not len(dataset):
                raise InputError(f"There are no readable {part} images.")
            if self.names.target and np.all(dataset.fields["label"] == UNKNOWN):
                raise InputError(f"None of the {part} images has a value for the target {self.names.target!r}.")

    def readable(self, mask_of: Callable[[Dataset], np.ndarray]) -> Self:
        reference, test = (dataset.take(mask_of(dataset)) for dataset in (self.reference, self.test))
        unseen = test if self.unseen is self.test else self.unseen and self.unseen.take(mask_of(self.test))
        return dataclasses.replace(self, reference=reference, test=test, unseen=unseen)

    def fingerprint(self) -> str:
        """Depends on the test set alone, so that results of different training sets can be paired."""
        return self.test.fingerprint()


@dataclasses.dataclass(frozen=True)
class ImprintGallery:
    """Views of n imprints, as uint8 [n, height, width, channels].

    Attributes:
        queries: one view of each, all on one code.
        candidates: a second view of each. Query i must pick candidate i.
        recoded: if given, each imprint on another code. It then replaces candidate i as the right answer.
    """

    queries: np.ndarray
    candidates: np.ndarray
    recoded: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class RetrievalTask:
    """Measures whether a view finds its own imprint among others on the same code.

    Attributes:
        given_code: returns the gallery of a number below `count`.
        across_codes: the same, with `recoded`; or None to leave that harder question out.
        description: all that the galleries depend on.
    """

    evaluator: ClassVar[str] = "retrieval"

    count: int
    given_code: Callable[[int], ImprintGallery]
    across_codes: Callable[[int], ImprintGallery] | None
    description: str

    def readable(self, mask_of: Callable[[Dataset], np.ndarray]) -> Self:
        return self

    def fingerprint(self) -> str:
        return digest(self.description, self.count)
