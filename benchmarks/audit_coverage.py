"""How often the audit's 95% intervals cover a known truth, beside a naive bootstrap over pairs.

    python benchmarks/audit_coverage.py [--trials=1000] [--seed=4] [--design=pair_list]

Each trial draws new people in three groups. People differ in how noisy their images are and in how much they resemble
everyone else, so pairs that share a person are dependent. Two models score each set: one treats the groups equally and
the other does not. The truth comes from millions of pairs with no person in common. The last line is JSON, and the
exit status is 1 if a coverage is under 93% or false alarms are over 7%.
"""

import argparse
import collections
import json
import sys

import numpy as np
import threadpoolctl

from fairjax.audit import audit_embeddings
from fairjax.audit.intervals.differences import difference
from fairjax.metrics import fairness

GROUPS = np.array(["a", "b", "c"])
NOISE = {"equal": np.array([0.7, 0.7, 0.7]), "unequal": np.array([0.6, 0.7, 0.85])}
# The people in each group, the images of each person, and the impostor pairs that a list has within each group.
DESIGNS = {"pair_list": (80, 5, 2000), "all_pairs": (30, 4, None)}
DIMENSIONS, FMR = 16, 0.01
PAIRED = ("eer", "eer/c", "fnmr", "fmr/c", "eer_std")


def embed(rng: np.random.Generator, group: np.ndarray, images: int) -> dict[str, np.ndarray]:
    """Returns each model's [people, images, DIMENSIONS] unit embeddings."""
    centre = rng.standard_normal((len(group), 1, DIMENSIONS), np.float32)
    centre[:, 0, 0] = rng.normal(1.5, 1.5, len(group))
    difficulty = rng.lognormal(0, 0.25, (len(group), 1, 1))
    shared, models = rng.standard_normal((len(group), images, DIMENSIONS), np.float32), {}
    for model, noise in NOISE.items():
        own = rng.standard_normal(shared.shape, np.float32)
        raw = centre + (noise[group, None, None] * difficulty).astype(np.float32) * (0.9 * shared + 0.436 * own)
        models[model] = raw / np.linalg.norm(raw, axis=-1, keepdims=True)
    return models


def metrics_of(genuine: np.ndarray, impostor: np.ndarray) -> dict[str, np.ndarray]:
    """Returns metrics from [..., cells, bins] counts. Three cells are the groups; a fourth has mixed pairs."""
    sides = [np.concatenate([x[..., :3, :], x.sum(-2, keepdims=True)], -2) for x in (genuine, impostor)]
    fnmr, accepted = (np.insert(np.cumsum(x, -1) / x.sum(-1, keepdims=True), 0, 0, axis=-1) for x in sides)
    fmr = 1 - accepted

    def at_zero(falling: np.ndarray, curve: np.ndarray) -> np.ndarray:
        falling = np.broadcast_to(falling, curve.shape)
        after = np.sum(falling > 0, -1, keepdims=True)
        high, low, start, end = (np.take_along_axis(x, after - step, -1) for x in (falling, curve) for step in (1, 0))
        return (start + (end - start) * high / (high - low))[..., 0]

    shared = fmr[..., 3:, :] - FMR
    rates = {"eer": at_zero(fmr - fnmr, fnmr), "fmr": at_zero(shared, fmr), "fnmr": at_zero(shared, fnmr)}
    rates["auc"] = 1 - np.trapezoid(fmr, fnmr)
    rates[f"fnmr_at_fmr_{FMR}"] = at_zero(fmr - FMR, fnmr)
    found = {kind: values[..., 3] for kind, values in rates.items() if kind != "fmr"}
    found |= {f"{kind}/{name}": values[..., at] for kind, values in rates.items() for at, name in enumerate(GROUPS)}
    eers, fmrs, fnmrs = (rates[kind][..., :3] for kind in ("eer", "fmr", "fnmr"))
    return found | {
        "eer_std": fairness.rate_std(eers),
        "eer_gini": fairness.gini(eers),
        "eer_ser": fairness.max_min_ratio(eers),
        "fmr_ratio": fairness.max_min_ratio(fmrs),
        "fnmr_ratio": fairness.max_min_ratio(fnmrs),
        "fdr": fairness.fairness_discrepancy_rate(fmrs, fnmrs),
        "garbe": fairness.garbe(fmrs, fnmrs),
    }


def truths(design: str) -> dict[str, dict[str, float]]:
    rng, edges = np.random.default_rng(1), np.linspace(-1.001, 1.001, 4001)
    counts = {model: np.zeros((2, 4, 4000)) for model in NOISE}
    for _ in range(40):
        drawn = [embed(rng, np.full(50_000, group), 2) for group in range(3)]
        for model, total in counts.items():
            for group in range(3):
                own, other = drawn[group][model], drawn[group - 1][model]
                total[0, group] += np.histogram(np.vecdot(own[:, 0], own[:, 1]), edges)[0]
                total[1, group] += np.histogram(np.vecdot(own[:, 0], np.roll(own[:, 1], 1, 0)), edges)[0]
                total[1, 3] += np.histogram(np.vecdot(own[:, 0], other[:, 1]), edges)[0]
    counts["equal"][:, :3] = counts["equal"][:, :3].mean(1, keepdims=True)
    people, _, listed = DESIGNS[design]
    for total in counts.values():
        total[1, 3] *= 0 if listed else 2 * people / (people - 1)
    return {model: {k: round(float(v), 12) for k, v in metrics_of(*total).items()} for model, total in counts.items()}


def draw_pairs(rng: np.random.Generator, design: str) -> np.ndarray:
    people, images, listed = DESIGNS[design]
    if not listed:
        return np.transpose(np.triu_indices(3 * people * images, 1))
    genuine = np.arange(3 * people)[:, None, None] * images + np.transpose(np.triu_indices(images, 1))
    first = rng.integers(people, size=(3, listed))
    second = (first + rng.integers(1, people, first.shape)) % people
    strangers = (np.stack([first, second], -1) + people * np.arange(3)[:, None, None]).reshape(-1, 2)
    return np.concatenate([genuine.reshape(-1, 2), strangers * images + rng.integers(images, size=strangers.shape)])


def naive_intervals(rng: np.random.Generator, scores: np.ndarray, same: np.ndarray, cell: np.ndarray) -> dict:
    """Returns percentile intervals from 200 resamples of the pairs, with the threshold refitted in each."""
    bins = cell * 64 + np.clip((scores * 64).astype(int), 0, 63)
    counts = [np.bincount(bins[rows], minlength=256) for rows in (same, ~same)]
    drawn = [rng.multinomial(x.sum(), x / x.sum(), 200).reshape(200, 4, 64) for x in counts]
    return {name: tuple(np.sort(values)[[4, 195]]) for name, values in metrics_of(*drawn).items()}


def simulate(design: str, trials: int, seed: int = 4) -> dict:
    truth, (people, images, listed) = truths(design), DESIGNS[design]
    group = np.repeat(np.arange(3), people)
    identity = np.repeat(np.arange(3 * people), images)
    records = collections.defaultdict(list)

    def record(method: str, name: str, interval: tuple | None, true: float) -> None:
        """An interval that the audit declines to give counts as a miss."""
        low, high = interval or (np.nan, np.nan)
        high = np.inf if high is None else high
        records["coverage", method, name].append(low - 1e-9 <= true <= high + 1e-9)
        records["width", method, name].append(high - low)

    for trial in range(trials):
        rng, audits = np.random.default_rng([seed, trial]), {}
        pairs = draw_pairs(rng, design)
        sides = identity[pairs]
        cell = np.where(group[sides[:, 0]] == group[sides[:, 1]], group[sides[:, 0]], 3)
        for model, embeddings in embed(rng, group, images).items():
            rows, attributes = embeddings.reshape(len(identity), -1), {"group": GROUPS[group[identity]]}
            options = {"pairs": pairs if listed else None, "fmr": FMR, "report_fmrs": [FMR]}
            audits[model] = results = audit_embeddings(rows, identity, attributes, **options)
            scores = np.vecdot(rows[pairs[:, 0]], rows[pairs[:, 1]]) if listed else (rows @ rows.T)[*pairs.T]
            naive = naive_intervals(rng, scores, sides[:, 0] == sides[:, 1], cell)
            for name, true in truth[model].items():
                record("audit", f"{model}:{name}", results.intervals.get(name), true)
                record("naive", f"{model}:{name}", naive[name], true)
            records["called_unequal", "audit", model].append(any(results.notes["beyond_noise"].values()))
            limit = results.notes["chance"]["eer_std"]["limit"]
            records["eer_std_past_chance", "audit", model].append(results.metrics["eer_std"] > limit)
        for name in PAIRED:
            gap = difference([audits["unequal"]], [audits["equal"]], name)
            record("audit", f"difference:{name}", gap.interval, truth["unequal"][name] - truth["equal"][name])

    summary: dict = {}
    for (figure, method, name), values in records.items():
        value = np.nanmedian(values) if figure == "width" else np.mean(values)
        summary.setdefault(figure, {}).setdefault(method, {})[name] = float(f"{value:.4g}")
    return summary


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=4)
    parser.add_argument("--design", choices=DESIGNS, action="append")
    arguments, found, met = parser.parse_args(), {}, True
    for design in arguments.design or DESIGNS:
        with threadpoolctl.threadpool_limits(1):
            found[design] = summary = simulate(design, arguments.trials, arguments.seed)
        coverage, width = summary["coverage"], summary["width"]
        print(f"{design:30} coverage    width    naive    width")
        for name in coverage["audit"]:
            figures = (table[method].get(name, np.nan) for method in ("audit", "naive") for table in (coverage, width))
            print(f"{name:30}" + "".join(f"{figure:9.3f}" for figure in figures))
        print("called unequal:", summary["called_unequal"]["audit"], flush=True)
        summary["lowest_coverage"] = min(coverage["audit"].values())
        met &= summary["lowest_coverage"] >= 0.93 and summary["called_unequal"]["audit"]["equal"] <= 0.07
    print(json.dumps({"trials": arguments.trials, "met": met, **found}, allow_nan=True).replace("Infinity", "null"))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
