"""How often the 95% intervals of balanced accuracy and demographic parity cover the truth, on simulated test sets.

    python benchmarks/probe_coverage.py [--trials=N] [--seed=S]

Each person is in one group, and the last group is a quarter of the size of the others. People differ in their number
of examples and in their difficulty. One classifier names the group, with a recall that is lower by the gap in the last
group. Another says yes at those same rates, which gives the demographic parity gap. "Alarms" is how often the lower
end of balanced accuracy is above chance, which is a false alarm where the recall is that of chance.
"""

import argparse

import numpy as np
from scipy import special

from fairjax.audit.classification.cells import balanced_accuracy_estimate, parity_estimate

PERSON_CORRELATION = 0.4
SHAPES = [(2, 50, 1), (2, 500, 1), (2, 100, 4), (5, 50, 2), (12, 100, 2)]
"""Groups, people, and the mean number of examples of a person."""


def measure(
    groups: int, people: int, each: int, recall: float, gap: float, trials: int, random: np.random.Generator
) -> dict[str, float]:
    recalls = np.append(np.full(groups - 1, recall), recall - gap)
    shares = np.append(np.ones(groups - 1), 0.25)
    rows = []
    while len(rows) < trials:
        person = np.repeat(np.arange(people), random.geometric(1 / each, people))
        group = random.choice(groups, people, p=shares / shares.sum())[person]
        if len(np.unique(group)) < groups:
            continue
        difficulty = np.sqrt(PERSON_CORRELATION) * random.standard_normal(people)[person]
        difficulty += np.sqrt(1 - PERSON_CORRELATION) * random.standard_normal(len(person))
        wrong = difficulty > special.ndtri(recalls[group])
        low, high = balanced_accuracy_estimate(group, (group + wrong) % groups, person).interval
        least, most = parity_estimate(wrong.astype(int), group, person).interval
        rows.append([low <= recalls.mean() <= high, least <= 2 * gap / groups <= most, low > 1 / groups])
    return dict(zip(["balanced", "parity", "alarms"], np.mean(rows, axis=0), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seed", type=int, default=2028)
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    for shape in SHAPES:
        for model in [(1 / shape[0], 0.0), (0.8, 0.3), (0.97, 0.0)]:
            figures = measure(*shape, *model, arguments.trials, random)
            print(shape, np.round(model, 2), *(f"{name} {value:.3f}" for name, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
