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
def _gaps(kind: str, by_group: Mapping[str, Rate], risk: float) -> list[Gap]:
    labels, rates = list(by_group), list(by_group.values())
    floors = proven_ratios(rates, risk)
    most = float(1 / ratio_floors(rates, 0.025)[~np.eye(len(rates), dtype=bool)].min())

    def gap(worse: int, better: int) -> Gap:
        return Gap(kind, labels[worse], labels[better], rates[worse], rates[better], floors[worse, better], most)

    order = np.argsort([rate.value for rate in rates], kind="stable").tolist()
    widest = gap(order[-1], order[0])
    if not widest.beyond_noise:
        surest = gap(*divmod(int(floors.argmax()), len(rates)))
        return [surest if surest.beyond_noise else widest]
    # A group with no errors makes the widest gap a ratio to zero, which would hide the gap between the others.
    among_erring = gap(order[-1], next(index for index in order if rates[index].value))
    return [widest, among_erring] if among_erring.beyond_noise and not widest.better_rate.value else [widest]


def gaps_between(rates: Mapping[str, Mapping[str, Rate]], risk: float) -> list[Gap]:
    """Returns the gaps in each kind of rate that two groups have, given the rates by kind and then by group.

    Equal groups have any gap beyond noise with a probability of at most `risk`.
    """
    compared = {kind: by_group for kind, by_group in rates.items() if len(by_group) > 1}
    return [gap for kind, by_group in compared.items() for gap in _gaps(kind, by_group, risk / len(rates))]
