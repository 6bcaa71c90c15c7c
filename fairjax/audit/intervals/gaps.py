"""The gap between groups that a report states for one kind of rate."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from fairjax.audit.intervals.rates import Rate
from fairjax.audit.intervals.spreads import proven_ratios, ratio_floors


@dataclasses.dataclass(frozen=True)
class Gap:
    """Two groups' rates of one `kind`: the highest and the lowest, unless only a narrower gap is beyond noise.

    Attributes:
        worse, better: their labels.
        least: what their ratio is shown to exceed, allowing for every comparison made.
        most: the 95% interval's upper end for the highest rate over the lowest, among all the groups.
    """

    kind: str
    worse: str
    better: str
    worse_rate: Rate
    better_rate: Rate
    least: float
    most: float

    @property
    def beyond_noise(self) -> bool:
        return self.least > 1


@np.errstate(divide="ignore")
def _gap(kind: str, by_group: Mapping[str, Rate], risk: float) -> Gap:
    labels, rates = list(by_group), list(by_group.values())
    floors = proven_ratios(rates, risk)
    better, *_, worse = np.argsort([rate.value for rate in rates], kind="stable")
    if floors[worse, better] <= 1 < floors.max():
        worse, better = np.unravel_index(floors.argmax(), floors.shape)
    most = 1 / ratio_floors(rates, 0.025)[~np.eye(len(rates), dtype=bool)].min()
    return Gap(kind, labels[worse], labels[better], rates[worse], rates[better], floors[worse, better], float(most))


def gaps_between(rates: Mapping[str, Mapping[str, Rate]], risk: float) -> list[Gap]:
    """Returns a gap for each kind of rate that two groups have, given the rates by kind and then by group.

    Equal groups have any gap beyond noise with a probability of at most `risk`.
    """
    return [_gap(kind, by_group, risk / len(rates)) for kind, by_group in rates.items() if len(by_group) > 1]
