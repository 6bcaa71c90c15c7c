"""Judges, from the linear, k-NN and non-linear probes, whether a bias can be read from the features."""

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from typing import Self

from fairjax.audit.classification.predictions import CHANCE_LEVEL, ClassificationFindings
from fairjax.doubts import Doubt
from fairjax.outputs.results import Estimate, MetricKey, Results

MARGIN = 0.1
"""A reassuring verdict needs every probe's interval to end within this of chance, or of what the target reveals."""
_METRIC = "bias_balanced_accuracy"


class Readability(enum.IntEnum):
    """From the most reassuring to the least."""

    NEAR_CHANCE = enum.auto()
    CANNOT_TELL = enum.auto()
    NEAR_FLOOR = enum.auto()
    PERHAPS_PAST_FLOOR = enum.auto()
    READABLE = enum.auto()


@dataclasses.dataclass(frozen=True)
class BiasVerdict:
    """How readable one bias is.

    Attributes:
        attribute: that of its metrics.
        most: the highest balanced accuracy that any probe's interval allows.
        doubts: those that stop a reassuring verdict.
    """

    name: str
    attribute: str
    readability: Readability
    most: float
    doubts: list[Doubt]


def ends(estimate: Estimate) -> tuple[float, float]:
    """Returns the interval of a fraction, which is everything if it has none."""
    low, high = estimate.interval or (None, None)
    return low or 0.0, 1.0 if high is None else high


@dataclasses.dataclass(frozen=True)
class Probes:
    """The results of the evaluator `probe`, and of `knn` if it ran."""

    main: Results
    knn: Results | None
    findings: ClassificationFindings

    @classmethod
    def among(cls, results: Mapping[str, Results]) -> Self | None:
        """Returns None unless the non-linear probe ran."""
        # Colored MNIST's test digits mislead about their colour, so only the recoloured ones have a level of chance.
        suffix = "_recoloured" if "probe_recoloured" in results else ""
        main = results.get(f"probe{suffix}")
        if main is None or not any(key.metric == "bias_accuracy_nonlinear" for key in main.estimates):
            return None
        assert isinstance(main.details, ClassificationFindings)
        return cls(main, results.get(f"knn{suffix}"), main.details)

    def estimates(self, metric: str, attribute: str = "") -> dict[str, Estimate]:
        """Returns one metric, by probe."""
        found = {"linear": self.main.estimate(MetricKey(metric, attribute=attribute))}
        if self.knn is not None:
            name = "target_accuracy" if metric == "accuracy" else metric
            found["k-NN"] = self.knn.estimate(MetricKey(name, attribute=attribute))
        return found | {"non-linear": self.main.estimate(MetricKey(f"{metric}_nonlinear", attribute=attribute))}

    def best(self, metric: str, attribute: str = "") -> tuple[str, Estimate]:
        """Returns the probe that is shown to score the highest, and its estimate."""
        return max(self.estimates(metric, attribute).items(), key=lambda item: (ends(item[1])[0], item[1].value))

    def chance(self, metric: str, attribute: str = "") -> float:
        return self.main.sections[CHANCE_LEVEL][str(MetricKey(metric, attribute=attribute))]

    def floor(self, metric: str, attribute: str) -> Estimate | None:
        """Returns what the true target alone reveals of a bias."""
        return self.main.estimates.get(MetricKey(f"{metric}_floor", attribute=attribute))

    @property
    def biases(self) -> dict[str, str]:
        """By the `attribute` of its metrics, the name of each bias column and then of their intersection."""
        names = {name: name for name in self.main.by_attribute.get("bias_accuracy", {})}
        return names | ({"": self.findings.bias.name} if _METRIC in self.main else {})

    def verdicts(self, doubts: Sequence[Doubt] = ()) -> list[BiasVerdict]:
        """Returns the verdict on each bias. `doubts` are those about the input, beside the probes' own."""
        doubts = list(dict.fromkeys([*doubts, *self.main.doubts, *(self.knn.doubts if self.knn else ())]))
        return [self._verdict(attribute, name, doubts) for attribute, name in self.biases.items()]

    def _verdict(self, attribute: str, name: str, doubts: list[Doubt]) -> BiasVerdict:
        doubts = [doubt for doubt in doubts if doubt.stops_pass and name in (doubt.families or [name])]
        lows, highs = zip(*map(ends, self.estimates(_METRIC, attribute).values()), strict=True)
        chance, floor = self.chance(_METRIC, attribute), self.floor(_METRIC, attribute)
        if max(lows) <= chance:
            # A probe that is reliably wrong has read something too.
            is_bounded = max(highs) <= chance + MARGIN and min(highs) >= chance - MARGIN
            found = Readability.NEAR_CHANCE if is_bounded and not doubts else Readability.CANNOT_TELL
        elif floor is not None and max(lows) <= ends(floor)[1]:
            is_bounded = max(highs) <= (floor.value or 0) + MARGIN
            found = Readability.NEAR_FLOOR if is_bounded and not doubts else Readability.PERHAPS_PAST_FLOOR
        else:
            found = Readability.READABLE
        return BiasVerdict(name, attribute, found, max(highs), doubts)
