"""Compares raw models, three rivals and the map, by the protocol of `debias_splits.py`, which defines the figures.

    python benchmarks/debias_protocol.py [FILE.npz ...] [--methods=map,falcon] [--splits=12] [--seed=0] [--json=FILE]

A file needs `embeddings`, `identity` and `group`; only the method `labelled` sees the groups. With no file, the
embeddings are generated. The last line is JSON with the means, and its `ratio` is the best rival's safe FNMR over the
map's, for the file where that is lowest.
"""

import argparse
import collections
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import matplotlib
import numpy as np
import timing
from debias_splits import FMR, Split, read, splits
from matplotlib.figure import Figure

from fairjax.debias import fit_faircal, fit_map
from fairjax.debias.asnorm import as_norm
from fairjax.debias.falcon import fit_falcon

Found = dict[str, dict[str, list]]
"""By method and by figure, the value in each split."""

FORMS = {
    "safe_fnmr": ".2%",
    "oracle_fnmr": ".2%",
    "fmr_ratio": ".2f",
    "equal_groups": ".2f",
    "fnmr": ".2%",
    "eer": ".2%",
    "old_threshold": ".2f",
    "own_fmr": ".3%",
}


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


def _faircal(split: Split) -> dict:
    fitted = fit_faircal(split.known, split.known_people)
    return split.measure(
        np.concatenate([fitted.score(part, split.unseen) for part in np.array_split(split.unseen, 64)])
    )


def _as_norm(split: Split) -> dict:
    return split.measure(as_norm(split.known, split.known_people, split.unseen, np.random.default_rng(0)))


def _falcon(split: Split) -> dict:
    fitted = fit_falcon(split.known, split.known_people, FMR, np.random.default_rng(0))
    return split.measure(fitted.scores(split.unseen)) | {"design": str(fitted.kernel)}


def _map(split: Split, groups: np.ndarray | None = None) -> dict:
    fitted = fit_map(split.known, split.known_people, groups)
    mapped = fitted.apply(split.unseen)
    return split.measure(mapped @ mapped.T, fitted.threshold) | {"design": fitted.design}


RIVALS: dict[str, Callable[[Split], dict]] = {"faircal": _faircal, "asnorm": _as_norm, "falcon": _falcon}
METHODS = RIVALS | {"map": _map, "labelled": lambda split: _map(split, split.known_groups)}


def run(halves: Iterable[Split], methods: list[str]) -> Found:
    found: Found = {method: collections.defaultdict(list) for method in ("raw", *methods)}
    for split in halves:
        for method, figures in found.items():
            for figure, value in (split.raw if method == "raw" else METHODS[method](split)).items():
                figures[figure].append(value)
    return found


def means(found: Found) -> dict[str, dict[str, float]]:
    """Also gives the share that each method closes of the way from the raw model to its oracle and its equal groups."""
    result = {
        method: {name: np.mean(each) for name, each in figures.items() if name != "design"}
        for method, figures in found.items()
    }
    raw = result["raw"]
    for figures in list(result.values())[1:]:
        for name, goal in (("safe_fnmr", "oracle_fnmr"), ("fmr_ratio", "equal_groups")):
            if raw[name] > raw[goal]:
                figures[f"{name}_closed"] = (raw[name] - figures[name]) / (raw[name] - raw[goal])
    return result


def show(title: str, found: Found) -> None:
    print(f"\n{title}: mean (lowest to highest) of {len(found['raw']['fnmr'])} splits")
    rows = {"": list(found)}
    for name, form in FORMS.items():
        columns = [figures.get(name) for figures in found.values()]
        rows[name] = [f"{np.mean(x):{form}} ({min(x):{form}}–{max(x):{form}})" if x else "" for x in columns]
    for name in ("safe_fnmr_closed", "fmr_ratio_closed"):
        rows[name] = [f"{figures[name]:.0%}" if name in figures else "" for figures in means(found).values()]
    for name, cells in rows.items():
        if any(cells):
            print(f"{name:18}{''.join(f'{cell:25}' for cell in cells)}".rstrip())
    for method, figures in found.items():
        for design, count in collections.Counter(figures.get("design")).items():
            print(f"{method}: {design} in {count}", flush=True)


def draw(found: Found, path: Path) -> None:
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
    parser.add_argument("files", nargs="*", type=Path, help="each of up to about 15,000 embeddings")
    parser.add_argument("--methods", default=",".join(METHODS), help="beside the raw model (default: %(default)s)")
    parser.add_argument("--splits", type=int, help="default: 12 for files, and otherwise 2")
    parser.add_argument("--seed", type=int, default=0, help="of the first split; the others count up from it")
    parser.add_argument("--people", type=int, help="fit to at most this many identities of the half")
    parser.add_argument("--json", type=Path, help="write the figures of every split")
    parser.add_argument("--figure", type=Path, help="draw the last file's group FMRs before and after the map")
    parser.add_argument("--speed", type=int, default=0, metavar="ROWS", help="also time `fit` and `apply`")
    arguments = parser.parse_args()
    methods = [method for method in arguments.methods.split(",") if method != "raw"]
    if not set(methods) <= set(METHODS):
        parser.error(f"--methods takes raw, {', '.join(METHODS)}.")
    if arguments.figure and "map" not in methods:
        parser.error("--figure needs the method `map`.")
    if len({file.stem for file in arguments.files}) < len(arguments.files):
        parser.error("Two files have one name.")
    seeds = range(arguments.seed, arguments.seed + (arguments.splits or (12 if arguments.files else 2)))
    inputs = {file.stem: read(file) for file in arguments.files} or {"generated": generate(1600, 2, 128)}

    results = {}
    for name, arrays in inputs.items():
        results[name] = found = run(splits(*arrays, seeds, arguments.people), methods)
        show(name, found)
        if arguments.json:
            arguments.json.write_text(json.dumps({"seeds": list(seeds), "files": results}))
    if arguments.figure:
        draw(found, arguments.figure)
    summary = {name: means(found) for name, found in results.items()}
    ratios = [
        each[rival]["safe_fnmr"] / each["map"]["safe_fnmr"]
        for each in summary.values()
        for rival in RIVALS
        if rival in each and "map" in each and each["map"]["safe_fnmr"]
    ]
    costs = {"speed": speed(arguments.speed)} if arguments.speed else {}
    timing.report(min(ratios, default=None), splits=len(seeds), files=summary, **costs)


if __name__ == "__main__":
    main()
