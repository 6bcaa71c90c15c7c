"""How often the threshold of --fmr-each keeps every group within its limit on other people, and at what FNMR.

    python benchmarks/fmr_each.py [--trials=200] [--seed=1] [--embeddings=FILE.npz]

Each trial draws three groups as in audit_coverage.py. The oracle takes the lowest threshold that truly keeps every
group within the limit. With --embeddings, which needs `identity` and `group`, each trial instead chooses on half of
the people and counts on the others. The last line is JSON, and the exit status is 1 if the limit holds in under 95%
of simulated trials or 90% of splits.
"""

import argparse
import json
import sys

import numpy as np
import threadpoolctl
from audit_coverage import GROUPS, embed
from ratio_coverage import EDGES, acceptance_curves

from fairjax.audit import audit_embeddings
from fairjax.audit.verification.embeddings import unit_rows

LIMIT, PEOPLE, IMAGES = 0.001, 100, 3


def choose(embeddings: np.ndarray, identity: np.ndarray, group: np.ndarray) -> float:
    results = audit_embeddings(embeddings, identity, {"group": group}, fmr_each=LIMIT, report_fmrs=())
    return results.metrics["threshold"]


def simulate(rng: np.random.Generator, trials: int) -> dict[str, dict]:
    group_of, identity = np.repeat(np.arange(3), PEOPLE), np.repeat(np.arange(3 * PEOPLE), IMAGES)
    found = {}
    for model, curves in acceptance_curves(40).items():
        drawn = (embed(rng, group_of, IMAGES)[model].reshape(len(identity), -1) for _ in range(trials))
        chosen = np.array([choose(embeddings, identity, GROUPS[group_of[identity]]) for embeddings in drawn])
        worst_fmr = np.max([curves[group, group] for group in range(3)], axis=0)
        fnmr = 1 - np.mean([curves[group] for group in range(3)], axis=0)
        oracle = np.interp(-LIMIT, -worst_fmr, EDGES)
        found[model] = {
            "holds": np.mean(chosen >= oracle),
            "median_worst_fmr": np.median(np.interp(chosen, EDGES, worst_fmr)),
            "mean_fnmr": np.interp(chosen, EDGES, fnmr).mean(),
            "oracle_fnmr": np.interp(oracle, EDGES, fnmr),
        }
    return found


def split(rng: np.random.Generator, trials: int, path: str) -> dict[str, dict]:
    with np.load(path) as file:
        unit, names, group = unit_rows(file["embeddings"]), file["identity"], file["group"]
    identity, worst_fmrs = np.unique(names, return_inverse=True)[1], []
    for _ in range(trials):
        is_seen = (rng.permutation(identity.max() + 1) % 2 == 0)[identity]
        threshold, fmrs = choose(unit[is_seen], identity[is_seen], group[is_seen]), []
        for label in set(group) - {""}:
            rows = ~is_seen & (group == label)
            impostors = (unit[rows] @ unit[rows].T)[identity[rows, None] < identity[rows]]
            fmrs.append(np.mean(impostors >= threshold))
        worst_fmrs.append(max(fmrs))
    holds = np.mean(np.array(worst_fmrs) <= LIMIT)
    return {"halves": {"holds": holds, "median_worst_fmr": np.median(worst_fmrs), "highest_fmr": max(worst_fmrs)}}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--embeddings")
    arguments = parser.parse_args()
    rng, path = np.random.default_rng([arguments.seed, 1]), arguments.embeddings
    with threadpoolctl.threadpool_limits(1):
        found = split(rng, arguments.trials, path) if path else simulate(rng, arguments.trials)
    print(json.dumps(found))
    return int(any(each["holds"] < (0.9 if path else 0.95) for each in found.values()))


if __name__ == "__main__":
    sys.exit(main())
