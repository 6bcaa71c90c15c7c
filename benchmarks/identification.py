"""The cost of auditing 1:N search, and how often its 95% intervals cover a known truth.

    python benchmarks/identification.py [--gallery=100000] [--probes=10000] [--trials=1000] [--seed=N]

The cost is set against the bare matrix products, on one thread. For coverage, each trial draws a new gallery and new
probes in three groups. People differ in how noisy their images are and in how much they resemble everyone else. The
truth is pooled from other draws, by code that shares nothing with the audit. The last line is JSON, and the exit status
is 1 if a coverage is under 92%, or the audit takes over three times the products or over 2 GB.
"""

import argparse
import collections
import json
import resource
import secrets
import sys
import time

import numpy as np
import threadpoolctl

from fairjax.audit.intervals.differences import difference
from fairjax.audit.search.identification import audit_identification

GROUPS = np.array(["a", "b", "c"])
NOISE = {"unequal": np.array([0.6, 0.7, 0.85]), "equal": np.array([0.7, 0.7, 0.7])}
# People in the gallery, people who are not, and the FPIR. Everyone has three probes.
DESIGNS = {"half_enrolled": (450, 450, 0.01), "watchlist": (60, 900, 0.03)}
DIMENSIONS, TRUTH_DRAWS = 32, 1000
PAIRED = ("fnir", "fpir/c", "rank1")


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def cost(gallery: int, probes: int, rng: np.random.Generator) -> dict[str, float]:
    """Half the probes are mated."""
    identity = np.concatenate([np.arange(gallery), gallery - probes // 2 + np.arange(probes)])
    embeddings = rng.standard_normal((gallery + probes, 512), np.float32)
    embeddings[gallery:] = embeddings[identity[gallery:]] + 3 * rng.standard_normal((probes, 512), np.float32)
    role = np.repeat(["gallery", "probe"], [gallery, probes])
    start = clocks()
    results = audit_identification(embeddings, identity, {"group": GROUPS[identity % 3]}, role=role)
    audit = clocks() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9

    start, product = clocks(), np.empty((1000, gallery), np.float32)
    for row in range(gallery, len(embeddings), 1000):
        block = embeddings[row : row + 1000]
        np.matmul(block, embeddings[:gallery].T, out=product[: len(block)])
    products = clocks() - start
    return {
        "seconds": audit[0],
        "cpu_seconds": audit[1],
        "times_products": audit[0] / products[0],
        "cpu_times_products": audit[1] / products[1],
        "peak_gb": peak,
        "fnir": results.metrics["fnir"],
    }


def draw(rng: np.random.Generator, identity: np.ndarray) -> dict[str, np.ndarray]:
    """Returns each model's unit embeddings of the same images."""
    centre = rng.standard_normal((identity.max() + 1, DIMENSIONS), np.float32)
    centre[:, 0] = rng.normal(1.5, 1.5, len(centre))
    difficulty = rng.lognormal(0, 0.25, len(centre))[identity]
    shared, models = rng.standard_normal((len(identity), DIMENSIONS), np.float32), {}
    for model, noise in NOISE.items():
        scale = (noise[identity % 3] * difficulty).astype(np.float32)[:, None]
        raw = centre[identity] + scale * (0.9 * shared + 0.436 * rng.standard_normal(shared.shape, np.float32))
        models[model] = raw / np.linalg.norm(raw, axis=1, keepdims=True)
    return models


def truths(rng: np.random.Generator, identity: np.ndarray, enrolled: int, fpir: float) -> dict[str, dict[str, float]]:
    people, searches, found = identity[enrolled:], collections.defaultdict(list), {}
    mated = people < enrolled
    for _ in range(TRUTH_DRAWS):
        for model, unit in draw(rng, identity).items():
            scores = unit[enrolled:] @ unit[:enrolled].T
            searches[model].append([scores.max(axis=1), scores.argmax(axis=1) == people])
    for model, outcomes in searches.items():
        best, first = np.swapaxes(outcomes, 0, 1)
        threshold = float(np.quantile(best[:, ~mated], 1 - fpir))
        found[model] = {"threshold": threshold}
        for suffix, rows in {"": people >= 0, **{f"/{g}": people % 3 == at for at, g in enumerate(GROUPS)}}.items():
            found[model][f"fpir{suffix}"] = np.mean(best[:, rows & ~mated] >= threshold)
            found[model][f"fnir{suffix}"] = 1 - np.mean((first * (best >= threshold))[:, rows & mated])
            found[model][f"rank1{suffix}"] = np.mean(first[:, rows & mated], dtype=float)
    return found


def coverage(design: str, trials: int, rng: np.random.Generator) -> dict[str, list[float]]:
    """Returns each interval's coverage and median width."""
    enrolled, strangers, fpir = DESIGNS[design]
    identity = np.concatenate([np.arange(enrolled), np.repeat(np.arange(enrolled + strangers), 3)])
    role = np.repeat(["gallery", "probe"], [enrolled, len(identity) - enrolled])
    labels, truth = (identity, {"group": GROUPS[identity % 3]}), truths(rng, identity, enrolled, fpir)
    records = collections.defaultdict(list)

    def record(name: str, interval: tuple | None, true: float) -> None:
        """An interval that the audit declines to give counts as a miss."""
        low, high = interval or (np.nan, np.nan)
        records[name].append((low <= true <= high, high - low))

    for _ in range(trials):
        models = draw(rng, identity)
        fitted = {model: audit_identification(unit, *labels, role=role, fpir=fpir) for model, unit in models.items()}
        given = audit_identification(models["unequal"], *labels, role=role, threshold=truth["unequal"]["threshold"])
        for name in given.intervals:
            if name != "fpir":  # The threshold is fitted to it, so that interval cannot miss.
                record(f"fitted {name}", fitted["unequal"].intervals[name], truth["unequal"][name])
            if not name.startswith("rank1"):
                record(f"given {name}", given.intervals[name], truth["unequal"][name])
        for name in PAIRED:
            found = difference([fitted["unequal"]], [fitted["equal"]], name)
            record(f"difference {name}", found.interval, truth["unequal"][name] - truth["equal"][name])
    columns = {name: np.transpose(rows) for name, rows in sorted(records.items())}
    return {name: [round(hits.mean(), 3), round(np.nanmedian(widths), 4)] for name, (hits, widths) in columns.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gallery", type=int, default=100_000, help="0 skips the cost")
    parser.add_argument("--probes", type=int, default=10_000)
    parser.add_argument("--trials", type=int, default=1000, help="0 skips the coverage")
    parser.add_argument("--seed", type=int, default=secrets.randbits(32), help="a new one by default")
    arguments = parser.parse_args()
    rng, found, failed = np.random.default_rng(arguments.seed), {"seed": arguments.seed}, False
    with threadpoolctl.threadpool_limits(1):
        if arguments.gallery:
            found["cost"] = cost(arguments.gallery, arguments.probes, rng)
            failed = found["cost"]["cpu_times_products"] > 3 or found["cost"]["peak_gb"] > 2
        for design in DESIGNS if arguments.trials else ():
            found[design] = coverage(design, arguments.trials, rng)
            failed |= any(covered < 0.92 for covered, _ in found[design].values())
    print(json.dumps(found))
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
