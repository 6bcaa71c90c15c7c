"""How often the threshold of --fmr-each keeps every group within its limit on other people, and at what FNMR.

    python benchmarks/fmr_each.py [--trials=200] [--people=100] [--seed=1] [--embeddings=FILE.npz [--shortfall]]

Each trial draws three groups as in audit_coverage.py. With --embeddings, which needs `identity` and `group`, it instead
chooses on half of the people, and the other half is the truth. Three rules that know the truth stand beside it:

    oracle           the lowest threshold that truly keeps every group within the limit
    least_strict     the lowest that does so in the sample, plus the least margin that holds in 95% of these trials
    exact_intervals  the definition of --fmr-each, if each group's upper end failed in exactly 2.5% of these trials

--shortfall audits too few people of one group, adds as many as the refusal asks for, and counts how often that is
enough. The last line is JSON. The exit status is 1 if the limit holds in under 95% of trials or 90% of splits.
"""

import argparse
import dataclasses
import json
import re
import sys

import numpy as np
import threadpoolctl
from audit_coverage import GROUPS, embed
from ratio_coverage import EDGES, acceptance_curves

from fairjax.audit import audit_embeddings
from fairjax.audit.verification.embeddings import unit_rows
from fairjax.errors import InputError

LIMIT, IMAGES, TOO_FEW = 0.001, 3, 30


@dataclasses.dataclass(frozen=True)
class Trial:
    """The chosen threshold, each group's own in the sample and in truth, and the true FNMR at `EDGES`."""

    chosen: float
    sampled: list[float]
    true: list[float]
    fnmr: np.ndarray


def choose(unit: np.ndarray, identity: np.ndarray, group: np.ndarray) -> float:
    return audit_embeddings(unit, identity, {"group": group}, fmr_each=LIMIT, report_fmrs=()).metrics["threshold"]


def own_thresholds(unit: np.ndarray, identity: np.ndarray, group: np.ndarray) -> list[float]:
    """Returns the lowest threshold at which each group's measured FMR is within the limit."""
    thresholds = []
    for label in sorted(set(group) - {""}):
        rows = group == label
        impostors = (unit[rows] @ unit[rows].T)[identity[rows, None] < identity[rows]]
        rank = len(impostors) - 1 - int(LIMIT * len(impostors))
        thresholds.append(np.nextafter(float(np.partition(impostors, rank)[rank]), np.inf))
    return thresholds


def judge(trials: list[Trial]) -> dict[str, dict[str, float]]:
    sampled, true = np.array([trial.sampled for trial in trials]), np.array([trial.true for trial in trials])
    oracle, plain = true.max(axis=1), sampled.max(axis=1)
    rules = {
        "fmr_each": np.array([trial.chosen for trial in trials]),
        "exact_intervals": (sampled + np.quantile(true - sampled, 0.975, axis=0, method="inverted_cdf")).max(axis=1),
        "least_strict": plain + np.quantile(oracle - plain, 0.95, method="inverted_cdf"),
        "no_margin": plain,
        "oracle": oracle,
    }
    return {
        name: {
            "holds": np.mean(thresholds >= oracle - 1e-12),
            "fnmr": np.mean([np.interp(at, EDGES, trial.fnmr) for at, trial in zip(thresholds, trials, strict=True)]),
        }
        for name, thresholds in rules.items()
    }


def simulate(rng: np.random.Generator, trials: int, people: int) -> dict[str, dict]:
    group_of, identity = np.repeat(np.arange(3), people), np.repeat(np.arange(3 * people), IMAGES)
    found = {}
    for model, curves in acceptance_curves(40).items():
        true = [np.interp(-LIMIT, -curves[group, group], EDGES) for group in range(3)]
        fnmr, outcomes = 1 - np.mean([curves[group] for group in range(3)], axis=0), []
        for _ in range(trials):
            unit = embed(rng, group_of, IMAGES)[model].reshape(len(identity), -1)
            sample = unit, identity, GROUPS[group_of[identity]]
            outcomes.append(Trial(choose(*sample), own_thresholds(*sample), true, fnmr))
        found[model] = judge(outcomes)
    return found


def load(path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with np.load(path) as file:
        return unit_rows(file["embeddings"]), np.unique(file["identity"], return_inverse=True)[1], file["group"]


def split(rng: np.random.Generator, trials: int, path: str) -> dict[str, dict]:
    unit, identity, _ = columns = load(path)
    first, second = np.nonzero(np.triu(identity[:, None] == identity, 1))
    genuine, outcomes = np.vecdot(unit[first], unit[second]), []
    for _ in range(trials):
        is_seen = (rng.permutation(identity.max() + 1) % 2 == 0)[identity]
        seen, unseen = ([column[rows] for column in columns] for rows in (is_seen, ~is_seen))
        scores = np.sort(genuine[~is_seen[first]])
        fnmr = np.searchsorted(scores, EDGES) / len(scores)
        outcomes.append(Trial(choose(*seen), own_thresholds(*seen), own_thresholds(*unseen), fnmr))
    return {"halves": judge(outcomes)}


def shortfall(rng: np.random.Generator, trials: int, path: str) -> dict[str, float]:
    """Returns how often some multiples of the people asked for are enough, in the largest group."""
    unit, identity, group = load(path)
    labels, sizes = np.unique(group[group != ""], return_counts=True)
    everyone = np.unique(identity[group == labels[sizes.argmax()]])

    def asked(people: np.ndarray) -> int:
        rows = np.isin(identity, people)
        try:
            choose(unit[rows], identity[rows], group[rows])
        except InputError as refusal:
            return int(re.findall(r"needs about (\d+) more people", str(refusal))[0])
        return 0

    orders = [rng.permutation(everyone) for _ in range(trials)]
    more = [asked(order[:TOO_FEW]) for order in orders]
    return {"median_asked": np.median(more)} | {
        f"enough_at_{times}": np.mean(
            [not asked(order[: TOO_FEW + round(times * count)]) for order, count in zip(orders, more, strict=True)]
        )
        for times in (0.5, 1, 1.5)
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--people", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--embeddings")
    parser.add_argument("--shortfall", action="store_true")
    arguments = parser.parse_args()
    rng, trials, path = np.random.default_rng([arguments.seed, 1]), arguments.trials, arguments.embeddings
    with threadpoolctl.threadpool_limits(1):
        if arguments.shortfall:
            print(json.dumps(shortfall(rng, trials, path)))
            return 0
        found = split(rng, trials, path) if path else simulate(rng, trials, arguments.people)
    print(json.dumps(found))
    return int(any(each["fmr_each"]["holds"] < (0.9 if path else 0.95) for each in found.values()))


if __name__ == "__main__":
    sys.exit(main())
