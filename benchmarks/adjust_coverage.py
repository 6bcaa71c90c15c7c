"""Whether `--adjust` removes a gap that pose causes, keeps a gap of a group's own, and covers the truth.

    python benchmarks/adjust_coverage.py [--trials=300] [--seed=1] [--designs=0,1]

People have 2 to 6 images. Their embeddings get noisier, and more alike, as the head turns. Both the pose and the noise
are partly the person's own. Group b is photographed at wider angles, by `shift` standard deviations, and in some
designs is harder as well. The truth comes from 300,000 pairs, weighted by the true densities of their poses.

Each cell gives the median plain ratio of b to a, the median adjusted one, the true one, the lower of the two rates'
coverages, the ratio's coverage, and the share of trials with an answer. It exits with 1 if a coverage is under 93%.
"""

import argparse
import sys
from typing import NamedTuple

import numpy as np
from scipy import stats

from fairjax.audit import audit_embeddings
from fairjax.audit.verification.balancing import MOST_WEIGHT
from fairjax.outputs.results import Estimate, Results

IMAGES = (2, 2, 3, 3, 4, 6)
SIZE, THRESHOLD = 32, 0.42
OWN_POSE = 0.5  # The share of the variance of pose that is the person's.
IMPOSTORS_PER_PERSON = 8


class Design(NamedTuple):
    people: tuple[int, int]
    shift: float
    harder: float = 0.0
    all_pairs: bool = False
    idle_conditions: int = 0


DESIGNS = {
    "pose alone": Design((600, 600), 1),
    "pose and a gap of its own": Design((600, 600), 1, harder=0.15),
    "a gap of its own alone": Design((600, 600), 0, harder=0.15),
    "pose alone, far apart": Design((600, 600), 2),
    "pose alone, 100 and 400 people": Design((400, 100), 1),
    "pose alone, 3 idle conditions": Design((300, 300), 1, idle_conditions=3),
    "pose and its own, all pairs": Design((150, 150), 1, harder=0.15, all_pairs=True),
    "no overlap": Design((600, 600), 5),
}


def embed(rng: np.random.Generator, person: np.ndarray, turn: np.ndarray, harder: np.ndarray) -> np.ndarray:
    """`turn` is the pose in standard deviations, and `harder` is for each image too."""
    people, difficulty = person.max() + 1, np.logaddexp(0, 1.5 * np.minimum(turn, 4) - 1)
    noise = 0.65 * np.exp(0.12 * difficulty + harder + rng.normal(0, 0.12, people)[person])
    embeddings = rng.standard_normal((people, SIZE), np.float32)[person]
    embeddings += noise[:, None] * rng.standard_normal((len(person), SIZE), np.float32)
    embeddings[:, 0] += 1.3 * difficulty + 8 * harder + rng.normal(0, 0.5, people)[person]
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)


def turns(rng: np.random.Generator, person: np.ndarray) -> np.ndarray:
    return rng.normal(0, OWN_POSE**0.5, person.max() + 1)[person] + rng.normal(0, (1 - OWN_POSE) ** 0.5, len(person))


def true_rates(design: Design, kind: str, pairs: int = 300_000) -> np.ndarray:
    """Returns both groups' rates on pairs that are drawn from the standard, as its definition has it."""
    rng, shares = np.random.default_rng(0), np.array(design.people, float)
    shares **= 2 if design.all_pairs and kind == "fmr" else 1
    shares /= shares.sum()
    person, correlation = (np.arange(2 * pairs) // 2, OWN_POSE) if kind == "fnmr" else (np.arange(2 * pairs), 0)
    turn = turns(rng, person).reshape(-1, 2) + design.shift * (rng.random((pairs, 1)) < shares[1])
    normal = stats.multivariate_normal(cov=[[1, correlation], [correlation, 1]])
    densities = np.array([normal.pdf(turn), normal.pdf(turn - design.shift)])
    kept = np.minimum(MOST_WEIGHT * densities.min(axis=0) / (shares @ densities), 1)
    rates = []
    for harder in (0, design.harder):
        unit = embed(rng, person, turn.ravel(), np.full(len(person), harder))
        rates.append(np.average((np.vecdot(unit[::2], unit[1::2]) < THRESHOLD) == (kind == "fnmr"), weights=kept))
    return np.array(rates)


def listed_pairs(rng: np.random.Generator, person: np.ndarray, in_b: np.ndarray) -> np.ndarray:
    """Returns every genuine pair, and some impostor pairs within each group."""
    rows = np.arange(len(person))
    pairs = [np.column_stack([rows[:-gap], rows[gap:]])[person[:-gap] == person[gap:]] for gap in range(1, max(IMAGES))]
    for members in (rows[~in_b], rows[in_b]):
        drawn = np.sort(rng.choice(members, (IMPOSTORS_PER_PERSON * len(set(person[members])), 2)), axis=1)
        pairs.append(np.unique(drawn[person[drawn[:, 0]] != person[drawn[:, 1]]], axis=0))
    return np.concatenate(pairs)


def audit(rng: np.random.Generator, design: Design) -> Results:
    person = np.repeat(np.arange(sum(design.people)), np.resize(IMAGES, sum(design.people)))
    in_b = person >= design.people[0]
    turn = turns(rng, person) + design.shift * in_b
    idle = {f"idle {index}": turns(rng, person) for index in range(design.idle_conditions)}
    return audit_embeddings(
        embed(rng, person, turn, design.harder * in_b),
        person,
        {"group": np.where(in_b, "b", "a")},
        pairs=None if design.all_pairs else listed_pairs(rng, person, in_b),
        threshold=THRESHOLD,
        report_fmrs=(),
        adjust={"pose": 10 * np.exp(0.4 * turn), **idle},
    )


def covers(estimate: Estimate, truth: float) -> bool:
    low, high = estimate.interval
    return low <= truth <= (np.inf if high is None else high)


def summarise(trials: list, design: Design, kind: str) -> tuple[str, float]:
    """Returns a cell of the table, and its lowest coverage."""
    told = [found for found in trials if found[f"{kind}_ratio_adjusted"].interval]
    if not told:
        return f"{'cannot tell in any trial':42}", 1.0
    truth = true_rates(design, kind)
    ratio = truth[1] / truth[0] if design.harder else 1.0
    with np.errstate(divide="ignore"):
        plain, adjusted = (
            np.median([np.divide(found[f"{name}/b"].value, found[f"{name}/a"].value) for found in told])
            for name in (kind, f"{kind}_adjusted")
        )
    of_rates = min(
        np.mean([covers(found[f"{kind}_adjusted/{group}"], rate) for found in told])
        for group, rate in zip("ab", truth, strict=True)
    )
    of_ratio = np.mean([covers(found[f"{kind}_ratio_adjusted"], ratio) for found in told])
    cell = (
        f"{plain:5.2f} {adjusted:5.2f} {ratio:5.2f}   {of_rates:.3f} {of_ratio:.3f}   {len(told) / len(trials):.2f}    "
    )
    return cell, min(of_rates, of_ratio)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--designs", default="", help="their positions, from 0 (default: all)")
    arguments, met = parser.parse_args(), True
    print(f"{'':32}{'FNMR':43}FMR")
    for position, (name, design) in enumerate(DESIGNS.items()):
        if arguments.designs and str(position) not in arguments.designs.split(","):
            continue
        rng = np.random.default_rng([arguments.seed, position])
        estimates = (audit(rng, design).estimates for _ in range(arguments.trials))
        trials = [{str(key): estimate for key, estimate in each.items()} for each in estimates]
        cells, coverages = zip(*(summarise(trials, design, kind) for kind in ("fnmr", "fmr")), strict=True)
        print(f"{name:31}", *cells, flush=True)
        met &= min(coverages) >= 0.93
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
