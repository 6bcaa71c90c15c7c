"""How often the 95% intervals of a classifier's figures cover the truth, on simulated test sets.

    python benchmarks/odds_coverage.py [--trials=N] [--seed=S]

Each design has a number of classes and groups, a size, an accuracy and a gap. The last group has half the others' size,
and its accuracy is lower by the gap. Where people have several images, their number varies, and some people are harder
than others. "Alarms" is how often Equalized Odds passes the limit that chance exceeds one time in twenty.
"""

import argparse
import dataclasses
import itertools

import numpy as np
from scipy import special

from fairjax.audit.classification.cells import Cells, accuracy_estimate
from fairjax.metrics.classification import mean_gap

PERSON_CORRELATION = 0.4


@dataclasses.dataclass(frozen=True)
class Design:
    """`cell` is the mean number of images in a cell of a large group, and `images_each` that of a person."""

    classes: int
    groups: int
    cell: int
    images_each: int
    accuracy: float
    gap: float

    @property
    def shares(self) -> np.ndarray:
        sizes = np.append(np.ones(self.groups - 1), 0.5)
        return sizes / sizes.sum()

    @property
    def accuracies(self) -> np.ndarray:
        return np.append(np.full(self.groups - 1, self.accuracy), self.accuracy - self.gap)

    def truth(self) -> list[float]:
        """Returns Equalized Odds, the worst cell's accuracy and the accuracy. Wrong answers are equally likely."""
        right = self.accuracies[:, None]
        rates = np.where(np.eye(self.classes)[:, None], right, (1 - right) / (self.classes - 1))
        return [float(mean_gap(rates).round(12)), self.accuracies.min(), self.shares @ self.accuracies]

    def draw(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Returns each image's class, answer, group and person."""
        people = round(self.classes * (self.groups - 0.5) * self.cell / self.images_each)
        person = np.repeat(np.arange(people), random.geometric(1 / self.images_each, people))
        group = random.choice(self.groups, people, p=self.shares)[person]
        label = random.integers(self.classes, size=len(person))
        difficulty = np.sqrt(PERSON_CORRELATION) * random.standard_normal(people)[person]
        difficulty += np.sqrt(1 - PERSON_CORRELATION) * random.standard_normal(len(person))
        wrong = difficulty > special.ndtri(self.accuracies[group])
        answer = (label + wrong * random.integers(1, self.classes, len(person))) % self.classes
        return label, answer, group, person


def measure(design: Design, trials: int, random: np.random.Generator) -> dict[str, float]:
    """Returns the coverage of the three figures, and for Equalized Odds its median value, width and chance figure."""
    rows = []
    while len(rows) < trials:
        label, answer, group, person = design.draw(random)
        cells = Cells(label, answer, group, person)
        odds, accuracy = cells.equalized_odds(), accuracy_estimate(label == answer, person)
        if odds.value is None:  # The sample has a single group.
            continue
        intervals = [estimate.interval for estimate in (odds, cells.worst_accuracy(), accuracy)]
        covered = [low <= truth <= high for (low, high), truth in zip(intervals, design.truth(), strict=True)]
        alarm = odds.value > odds.chance["limit"]
        rows.append([*covered, alarm, odds.interval[0] > 0, odds.value, odds.chance["median"], np.ptp(odds.interval)])
    means = dict(zip(["odds", "worst", "accuracy", "alarms", "excludes_0"], np.mean(rows, axis=0), strict=False))
    return means | dict(zip(["value", "chance", "width"], np.median(rows, axis=0)[5:], strict=True))


def designs() -> list[Design]:
    shapes = [(2, 2, 20, 1), (2, 2, 200, 1), (2, 6, 20, 1), (2, 6, 60, 1), (5, 2, 40, 1), (2, 2, 60, 5), (2, 4, 200, 5)]
    models = [(0.75, 0.0), (0.75, 0.05), (0.75, 0.3), (0.97, 0.0), (0.97, 0.1)]
    return [Design(*shape, *model) for shape, model in itertools.product(shapes, models)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=500)
    parser.add_argument("--seed", type=int, default=2027)
    arguments = parser.parse_args()
    for number, design in enumerate(designs()):
        figures = measure(design, arguments.trials, np.random.default_rng([arguments.seed, number]))
        print(dataclasses.astuple(design), *(f"{name} {value:.3f}" for name, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
