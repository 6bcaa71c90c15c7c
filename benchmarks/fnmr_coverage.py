"""How often one group's FNMR interval covers at a given threshold, for few or uneven people and for rare errors.

    python benchmarks/fnmr_coverage.py [--trials=1000] [--seed=1]

People are drawn as in audit_coverage.py. Each cell gives the coverage and the median width, and in brackets those of
Wilson's interval for the effective sample size. The exit status is 1 if a coverage is under 93%. The last design does
not count towards that: all its errors come from people who fail every pair, which is the worst case for the method.
"""

import argparse
import sys

import numpy as np
from audit_coverage import embed

from fairjax.audit.intervals.people import PersonCounts
from fairjax.audit.intervals.rates import Rate

RATES = (0.005, 0.03, 0.1, 0.3)
# The images of each person.
DESIGNS = {
    "10 people, 5 images": np.full(10, 5),
    "20 people, 10 images": np.full(20, 10),
    "300 people, 2 images": np.full(300, 2),
    "24 people, 2 to 8 images": np.resize([2, 2, 3, 3, 4, 8], 24),
    "120 people, 2 to 8 images": np.resize([2, 2, 3, 3, 4, 8], 120),
    "60 people, a few with 12": np.repeat([2, 3, 5, 12], [35, 12, 7, 6]),
}
ALL_OR_NOTHING = "50 people, all or nothing"


def false_non_matches(rng: np.random.Generator, images: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Returns [thresholds, people] counts."""
    embeddings = embed(rng, np.ones(len(images), int), images.max())["equal"]
    first, second = np.triu_indices(images.max(), 1)
    scores = np.vecdot(embeddings[:, first], embeddings[:, second])
    return np.sum((scores < thresholds[:, None, None]) & (second < images[:, None]), axis=-1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rng, truth, met = np.random.default_rng(arguments.seed), np.array(RATES)[:, None], True
    many = embed(rng, np.ones(500_000, int), 2)["equal"]
    thresholds = np.quantile(np.vecdot(many[:, 0], many[:, 1]), RATES)
    print(f"{'FNMR':26}", *(f"{rate:<27}" for rate in RATES))
    for name, images in (DESIGNS | {ALL_OR_NOTHING: np.full(50, 5)}).items():
        pairs, intervals = images * (images - 1) / 2, []
        for _ in range(arguments.trials):
            if name == ALL_OR_NOTHING:
                errors = pairs * (rng.random(len(pairs)) < truth)
            else:
                errors = false_non_matches(rng, images, thresholds)
            rates = [Rate.of(PersonCounts.of(row, pairs)).bounded() for row in errors]
            intervals.append([[rate.bounds(), rate.wilson()] for rate in rates])
        low, high = np.moveaxis(intervals, -1, 0)
        coverage, width = np.mean((low <= truth) & (truth <= high), axis=0), np.median(high - low, axis=0)
        cells = [f"{c[0]:.3f} {w[0]:.3f} ({c[1]:.3f} {w[1]:.3f})  " for c, w in zip(coverage, width, strict=True)]
        print(f"{name:26}", *cells, flush=True)
        met &= name == ALL_OR_NOTHING or coverage[:, 0].min() >= 0.93
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
