"""How often the intervals of the ratios, the FMR matrix and the failures to acquire cover a known truth.

    python benchmarks/ratio_coverage.py [--trials=400] [--seed=1] [--given]

Each trial audits all pairs of new people, drawn as in audit_coverage.py, at a fitted threshold or, with --given,
at the true one. The groups differ in size, people differ in their number of images, and some people's images fail far
more often than others'. The last line is JSON. The exit status is 1 if a metric's mean coverage is under 93%,
or any group's FNMR is.
"""

import argparse
import collections
import itertools
import json
import sys

import numpy as np
import threadpoolctl
from audit_coverage import FMR, GROUPS, NOISE, embed

from fairjax.audit import audit_embeddings

GROUP_OF = np.repeat(np.arange(3), (90, 42, 24))
IMAGES = np.resize([2, 2, 3, 3, 4, 8], len(GROUP_OF))
# A person's chance that an image fails is beta-distributed, with the group's mean.
FTA, CONCENTRATION = np.array([0.03, 0.06, 0.15]), 4
EDGES = np.linspace(-1.001, 1.001, 4001)
CELLS = list(itertools.combinations_with_replacement(range(3), 2))


def acceptance_curves(batches: int) -> dict[str, dict]:
    """Returns each model's acceptance rates at `EDGES`: of each group's genuine pairs, and of each cell's impostors."""
    rng, curves = np.random.default_rng(1), {model: collections.Counter() for model in NOISE}
    for _ in range(batches):
        drawn = [embed(rng, np.full(50_000, group), 2) for group in range(3)]
        for model, total in curves.items():
            sides = {group: (own[model][:, 0], own[model][:, 1]) for group, own in enumerate(drawn)}
            sides |= {(a, b): (sides[a][0], np.roll(sides[b][1], 1, 0)) for a, b in CELLS}
            for key, (first, second) in sides.items():
                total[key] += (1 - np.searchsorted(np.sort(np.vecdot(first, second)), EDGES) / len(first)) / batches
    for keys in (range(3), CELLS):
        mean = np.mean([curves["equal"][key] for key in keys], axis=0)
        for key in keys:
            curves["equal"][key] = mean
    return curves


def truth(curves: dict) -> dict[str, float]:
    images, squares = np.bincount(GROUP_OF, IMAGES), np.bincount(GROUP_OF, IMAGES**2)
    genuine, both_kept = (squares - images) / 2, (1 - FTA) ** 2 + FTA * (1 - FTA) / (CONCENTRATION + 1)
    kept = images * (1 - FTA)
    impostors = {(a, b): kept[a] * kept[b] for a, b in CELLS}
    impostors |= {(a, a): (images[a] ** 2 - squares[a]) / 2 * (1 - FTA[a]) ** 2 for a in range(3)}
    overall = np.average([curves[cell] for cell in CELLS], axis=0, weights=[impostors[cell] for cell in CELLS])
    threshold = np.interp(-FMR, -overall, EDGES)
    fmr = np.array([np.interp(threshold, EDGES, curves[a, a]) for a in range(3)])
    fnmr = np.array([1 - np.interp(threshold, EDGES, curves[a]) for a in range(3)])
    frr = 1 - both_kept * (1 - fnmr)
    by_group = {"fta": FTA, "frr": frr, "fmr": fmr, "fnmr": fnmr}
    found = {"threshold": threshold, "fta": np.average(FTA, weights=images), "frr": np.average(frr, weights=genuine)}
    found["fmr_within_groups"] = np.average(fmr, weights=[impostors[a, a] for a in range(3)])
    overall_fnmr = np.average(fnmr, weights=genuine * both_kept)
    for kind, rates, everyone in (("fmr", fmr, found["fmr_within_groups"]), ("fnmr", fnmr, overall_fnmr)):
        bases = {"overall": everyone, "geomean": rates.prod() ** (1 / 3), "reference": rates[0]}
        by_group |= {f"{kind}_to_{name}": rates / base for name, base in bases.items()}
        found |= {f"{kind}_max_to_{name}": rates.max() / bases[name] for name in ("overall", "geomean")}
        found[f"{kind}_gini"] = np.abs(rates[:, None] - rates).sum() / (12 * rates.mean())
    found |= {f"{metric}/{name}": values[at] for metric, values in by_group.items() for at, name in enumerate(GROUPS)}
    return {name: value for name, value in found.items() if not name.endswith("reference/a")}


def simulate(trials: int, seed: int, batches: int = 40, *, given: bool = False) -> dict[str, tuple[float, float]]:
    """Returns the coverage and median width by model and metric. A missing interval counts as a miss."""
    curves, covered = acceptance_curves(batches), collections.defaultdict(list)
    truths = {model: truth(own) for model, own in curves.items()}
    thresholds = {model: true.pop("threshold") for model, true in truths.items()}
    exists = np.arange(IMAGES.max()) < IMAGES[:, None]
    identity = np.nonzero(exists)[0]
    for trial in range(trials):
        rng = np.random.default_rng([seed, trial])
        chance = rng.beta(CONCENTRATION * FTA[GROUP_OF], CONCENTRATION * (1 - FTA[GROUP_OF]))
        failed = rng.random(len(identity)) < chance[identity]
        causes = np.where(failed, "no face", "")
        for model, embeddings in embed(rng, GROUP_OF, IMAGES.max()).items():
            rows, groups = np.where(failed[:, None], np.nan, embeddings[exists]), {"group": GROUPS[GROUP_OF[identity]]}
            point = {"threshold": thresholds[model]} if given else {"fmr": FMR}
            results = audit_embeddings(rows, identity, groups, **point, report_fmrs=(), reference="a", causes=causes)
            found = [(name, results.intervals.get(name), true) for name, true in truths[model].items()]
            for a, b in itertools.combinations(range(3), 2):  # A cell's interval is for the threshold as it stands.
                interval = results.notes["fmr_matrix"]["group"][GROUPS[a]][GROUPS[b]]["interval"]
                true = np.interp(results.metrics["threshold"], EDGES, curves[model][a, b])
                found.append((f"fmr_matrix/{GROUPS[a]}{GROUPS[b]}", interval, true))
            for name, interval, true in found:
                low, high = interval or (np.nan, np.nan)
                high = np.inf if high is None else high
                covered[f"{model}:{name}"].append((low - 1e-9 <= true <= high + 1e-9, high - low))
    columns = {name: np.transpose(rows) for name, rows in covered.items()}
    return {name: (float(hits.mean()), float(np.nanmedian(widths))) for name, (hits, widths) in columns.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--given", action="store_true")
    arguments, by_metric = parser.parse_args(), collections.defaultdict(list)
    with threadpoolctl.threadpool_limits(1):
        found = simulate(arguments.trials, arguments.seed, given=arguments.given)
    for name, figures in found.items():
        by_metric[name.partition(":")[2].partition("/")[0]].append(figures)
    print(f"{'':22}   mean  lowest highest   width")
    met = True
    for metric, figures in by_metric.items():
        shares, widths = np.transpose(figures)
        print(f"{metric:22}{shares.mean():7.3f}{shares.min():8.3f}{shares.max():8.3f}{np.median(widths):8.3f}")
        met &= bool((shares.min() if metric == "fnmr" else shares.mean()) >= 0.93)
    print(json.dumps({"trials": arguments.trials, "met": met, "coverage_and_width": found}).replace("Infinity", "null"))
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
