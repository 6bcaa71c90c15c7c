"""Compares the raw model, two baselines and the map on random halves of the identities in an embedding file.

    python benchmarks/debias_protocol.py [FILE.npz] [--splits=6] [--seed=0] [--people=N] [--figure=FILE] [--speed=ROWS]

Each is fitted to one half and scores all pairs of the other, at one threshold for an overall FMR of 0.001. The file
needs `embeddings`, `identity` and `group`; only "map, given groups" sees the groups. With no file, the embeddings are
generated. The rates are counted here, without the audit. `old_threshold` is the highest group FMR at the raw model's
threshold over the raw model's highest, and `own_fmr` the overall FMR at the threshold that a map stores.
The last line is JSON, and its `ratio` is FairCal's FMR ratio
over the map's.
"""

import argparse
import collections
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import matplotlib
import numpy as np
import timing
from matplotlib.figure import Figure

from fairjax.debias import DebiasMap, fit_faircal, fit_map
from fairjax.debias.asnorm import as_norm
from fairjax.debias.rows import directions
from fairjax.labels.tables import as_names
from fairjax.metrics.verification import ErrorCurve
from fairjax.outputs.archives import open_arrays

FMR = 0.001
FIGURES = ("fmr_ratio", "fnmr", "safe_fnmr", "eer")


def generate(people: int, images: int, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns embeddings, identities and groups. The rarer a group, the more its people have in common."""
    rng = np.random.default_rng(0)
    spectrum = np.exp(-np.arange(size, dtype=np.float32) / (0.6 * size))
    group = rng.choice(4, people, p=[0.08, 0.12, 0.2, 0.6])
    centres = rng.standard_normal((4, size)) * np.array([0.7, 0.55, 0.4, 0.15])[:, None]
    identity = np.repeat(np.arange(people), images)
    embeddings = rng.standard_normal((len(identity), size), np.float32)
    embeddings *= 0.32 * size**0.25
    embeddings += (centres[group] + rng.standard_normal((people, size))).astype(np.float32)[identity]
    embeddings *= spectrum
    return embeddings, identity, np.array(["north", "east", "south", "west"])[group[identity]]


def measure(scores: np.ndarray, identity: np.ndarray, group: np.ndarray) -> dict[str, float]:
    genuine, impostor = np.triu(identity[:, None] == identity, 1), identity[:, None] < identity
    curve = ErrorCurve(scores[genuine], scores[impostor])
    threshold, rates, misses, safe = curve.threshold_at(FMR), {}, {}, -np.inf
    for name in np.unique(group[group != ""]):
        inside = np.ix_(group == name, group == name)
        own = ErrorCurve(scores[inside][genuine[inside]], scores[inside][impostor[inside]])
        if not own.impostor_count:
            sys.exit(f"A half has fewer than two people of the group {name!r}. Merge it, or leave it empty.")
        rates[f"fmr/{name}"] = max(own.false_matches(threshold), 0.5) / own.impostor_count
        if own.genuine_count:
            misses[f"fnmr/{name}"] = own.false_non_matches(threshold) / own.genuine_count
        safe = max(safe, own.threshold_at(FMR))
    fnmr, safe_fnmr = curve.false_non_matches([threshold, safe]) / curve.genuine_count
    ratio = max(rates.values()) / min(rates.values())
    return dict(zip(FIGURES, (ratio, fnmr, safe_fnmr, curve.equal_error()[0]), strict=True)) | rates | misses


def highest_fmr(scores: np.ndarray, identity: np.ndarray, group: np.ndarray, threshold: float) -> float:
    members = [group == name for name in np.unique(group[group != ""])]
    return max(np.mean(scores[np.ix_(own, own)][identity[own, None] < identity[own]] > threshold) for own in members)


def scorers(
    known: np.ndarray, identity: np.ndarray, group: np.ndarray, unseen: np.ndarray
) -> Iterator[tuple[str, np.ndarray, DebiasMap | None]]:
    """Yields each method's name, its scores, and its map if it has one."""
    yield "raw", unseen @ unseen.T, None
    faircal = fit_faircal(known, identity)
    yield "FairCal", np.concatenate([faircal.score(part, unseen) for part in np.array_split(unseen, 64)]), None
    yield "AS-norm", as_norm(known, identity, unseen, np.random.default_rng(0)), None
    for name, groups in (("map", None), ("map, given groups", group)):
        fitted = fit_map(known, identity, groups)
        mapped = fitted.apply(unseen)
        yield name, mapped @ mapped.T, fitted


def run_splits(
    unit: np.ndarray, identity: np.ndarray, group: np.ndarray, seeds: range, most: int | None
) -> tuple[dict[str, dict[str, list]], dict[str, collections.Counter[str]]]:
    """Returns each method's figures in every split, and its designs. The fit uses at most `most` people of its half."""
    names, people = np.unique(identity, return_inverse=True)
    found: dict[str, dict[str, list]] = {}
    designs: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for seed in seeds:
        half = np.random.default_rng(seed).permutation(len(names))[: len(names) // 2]
        known, unseen = np.isin(people, half[:most]), ~np.isin(people, half)
        labels, impostor = (people[unseen], group[unseen]), people[unseen, None] < people[unseen]
        for method, scores, fitted in scorers(unit[known], people[known], group[known], unit[unseen]):
            designs[method][fitted.design if fitted else ""] += 1
            figures = measure(scores, *labels)
            if method == "raw":
                old_threshold = np.quantile(scores[impostor], 1 - FMR)
                old_highest = highest_fmr(scores, *labels, old_threshold)
            elif fitted:
                figures["old_threshold"] = highest_fmr(scores, *labels, old_threshold) / old_highest
                figures["own_fmr"] = np.mean(scores[impostor] > fitted.threshold)
            for figure, value in figures.items():
                found.setdefault(method, {}).setdefault(figure, []).append(value)
    return found, designs


def draw(found: dict[str, dict[str, list]], path: Path) -> None:
    """Draws each group's mean FMR before and after. The background is white, so that it reads on a dark page."""
    rates = sorted(
        (name for name in found["raw"] if name.startswith("fmr/")), key=lambda name: -np.mean(found["raw"][name])
    )
    with matplotlib.rc_context({"font.size": 11, "svg.hashsalt": "fairjax", "text.parse_math": False}):
        figure = Figure((8.4, 1.0 + 0.48 * len(rates)), layout="constrained")
        axes = figure.subplots()
        for offset, method, label, colour in (
            (-0.2, "raw", "the model", "#d55e00"),
            (0.2, "map", "after fairjax debias", "#0072b2"),
        ):
            means = [100 * np.mean(found[method][name]) for name in rates]
            label += f" (FNMR {np.mean(found[method]['fnmr']):.1%})"
            bars = axes.barh(np.arange(len(rates)) + offset, means, 0.37, color=colour, label=label)
            axes.bar_label(bars, fmt="%.2f%%", padding=4, fontsize=10)
        axes.set_yticks(range(len(rates)), [name.partition("/")[2].replace("_", " ") for name in rates])
        axes.set(xticks=[], ylim=(len(rates) - 0.5, -0.5))
        axes.margins(x=0.1)
        axes.tick_params(length=0, pad=8)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.legend(loc="lower right", frameon=False)
        title = f"False matches within each group, at one threshold that gives {FMR:.1%} overall"
        axes.set_title(title, loc="left", fontsize=12)
        figure.get_layout_engine().set(w_pad=0.15, h_pad=0.12)
        figure.savefig(path, facecolor="white", metadata={"Date": None} if path.suffix == ".svg" else None)


def speed(rows: int) -> dict[str, dict[str, float]]:
    """Returns the cost of the whole commands, on `rows` generated embeddings of 512 values, five of each person."""
    costs = {}
    with tempfile.TemporaryDirectory() as folder:
        file, out = f"{folder}/embeddings.npz", f"{folder}/map"
        np.savez(file, **dict(zip(("embeddings", "identity"), generate(rows // 5, 5, 512), strict=False)))
        for words in (["fit", file, f"--out={out}"], ["apply", out, file, f"--out={folder}/mapped.npz"]):
            command, start = [sys.executable, "-m", "fairjax.main", "debias", *words], time.perf_counter()
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            if status:
                sys.exit(f"`fairjax debias {words[0]}` failed.")
            costs[words[0]] = {
                "seconds": time.perf_counter() - start,
                "cpu_seconds": usage.ru_utime + usage.ru_stime,
                "peak_gb": usage.ru_maxrss / 1e6,
            }
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", type=Path, help="up to about 15,000 embeddings")
    parser.add_argument("--splits", type=int, help="default: 6 for a file, and otherwise 2")
    parser.add_argument("--seed", type=int, default=0, help="of the first split")
    parser.add_argument("--people", type=int, help="fit to at most this many identities of the half")
    parser.add_argument("--figure", type=Path, help="draw the groups' FMRs before and after")
    parser.add_argument("--speed", type=int, default=0, metavar="ROWS", help="also time `fit` and `apply`")
    arguments = parser.parse_args()
    if arguments.file:
        with open_arrays(arguments.file) as arrays:
            embeddings, identity, group = map(arrays.read, ("embeddings", "identity", "group"))
    else:
        embeddings, identity, group = generate(1600, 2, 128)
    splits = arguments.splits or (6 if arguments.file else 2)
    seeds = range(arguments.seed, arguments.seed + splits)
    found, designs = run_splits(directions(embeddings), identity, as_names(group), seeds, arguments.people)

    print(f"Mean (lowest to highest) over {splits} splits\n{'':19}" + "".join(f"{name:28}" for name in FIGURES))
    for method, figures in found.items():
        forms = zip(map(figures.get, FIGURES), (".2f", ".2%", ".2%", ".2%"), strict=True)
        cells = [f"{np.mean(each):{form}} ({min(each):{form}} to {max(each):{form}})" for each, form in forms]
        kept = ", ".join(f"{design} in {count}" for design, count in designs[method].items() if design)
        print(f"{method:19}" + "".join(f"{cell:28}" for cell in cells) + kept)
    for method, figures in found.items():
        if "own_fmr" in figures:
            old, own = np.round(figures["old_threshold"], 2), np.round(figures["own_fmr"], 5)
            print(f"{method}, in each split: old_threshold {old}, own_fmr {own}")
    if arguments.figure:
        draw(found, arguments.figure)
    means = {method: {name: np.mean(each) for name, each in figures.items()} for method, figures in found.items()}
    costs = {"speed": speed(arguments.speed)} if arguments.speed else {}
    timing.report(means["FairCal"]["fmr_ratio"] / means["map"]["fmr_ratio"], splits=splits, **means, **costs)


if __name__ == "__main__":
    main()
