"""The CPU time and peak memory of every verb and every public function, beside the plain code that a user would write.

    python benchmarks/verbs.py [PATTERN ...] [--detector=YUNET.onnx] [--inputs=DIR]

A row is run on a small input, on the usual size and on ten times that. A command is timed from its start to its end,
and a function from its call. Both sides have one thread for products, and cached bytecode and compiled programs.

Growth is what the large input adds to the small one's cost, over what the usual one adds. A row is flagged, and the
status is 1, if its time or memory grows over 1.5 times as fast as its job. The last line is JSON.
"""

import argparse
import concurrent.futures
import contextlib
import fnmatch
import inspect
import logging
import multiprocessing
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from timed.commands import COMMANDS, Command
from timed.functions import DETECTOR, FILES, FUNCTIONS, Data, Function
from timing import report

FOLDER = Path(__file__).resolve().parent
TOLERANCE = 1.5
ROWS = COMMANDS | FUNCTIONS
_HEADER = """\
                               small input     large input                    GB          growth of
                                CPU s  /plain      size  CPU s  /plain  ours  plain    job   time memory"""
_PLAIN = "import sys; from timed import plain; getattr(plain, sys.argv[1])(*sys.argv[2:])"


class Cost(NamedTuple):
    seconds: float
    gigabytes: float

    @classmethod
    def of(cls, usage: resource.struct_rusage) -> "Cost":
        return cls(usage.ru_utime + usage.ru_stime, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


# Differences under these, or under that share of the small input's cost, are noise,
# so the usual size is taken to add at least as much.
_NOISE, _DRIFT = Cost(seconds=0.2, gigabytes=0.02), 0.2


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    """A child's peak memory starts at its parent's, so this process must stay small."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def make_inputs(names: set[str], sizes: Sequence[int]) -> list[dict[str, Path]]:
    return [{name: getattr(Data(size), name) for name in names} for size in sizes]


def run_python(words: list[str]) -> Cost:
    with tempfile.TemporaryFile("w+") as log:
        _, status, usage = os.wait4(subprocess.Popen([sys.executable, *words], stdout=log, stderr=log).pid, 0)
        if status:
            log.seek(0)
            raise RuntimeError(f"{' '.join(words)}:\n{log.read()}")
    return Cost.of(usage)


def time_command(line: str, sizes: Sequence[int], start: list[str]) -> list[Cost]:
    """The first run only fills the caches."""
    names, costs = set(re.findall("{(.+?)}", line)) - {"out"}, []
    inputs = in_new_process(make_inputs, names, sizes) if names else [{}]
    for fields in [inputs[0], *inputs]:
        with tempfile.TemporaryDirectory(dir=".") as folder:
            costs.append(run_python([*start, *(word.format(out=f"{folder}/out", **fields) for word in line.split())]))
    return costs[1:]


def time_function(name: str, side: str, sizes: Sequence[int]) -> list[Cost]:
    """The peak is that of the whole process, with the inputs in it."""
    logging.disable()
    call, costs = getattr(FUNCTIONS[name], side), []
    for size in [sizes[0], *sizes]:
        with tempfile.TemporaryDirectory(dir=".") as folder:
            data = Data(size, Path(folder, "out"))
            arguments = [getattr(data, parameter) for parameter in inspect.signature(call).parameters]
            start = time.process_time()
            call(*arguments)
            seconds = time.process_time() - start
        costs.append(Cost(seconds, Cost.of(resource.getrusage(resource.RUSAGE_SELF)).gigabytes))
    return costs[1:]


def measure(name: str) -> tuple[list[Cost], list[Cost]]:
    """Returns our cost at each size, and the plain code's at the first and the last."""
    row = ROWS[name]
    ends = sorted({row.sizes[0], row.sizes[-1]})
    if isinstance(row, Command):
        ours = time_command(row.line, row.sizes, ["-m", "fairjax.main"])
        return ours, time_command(row.plain, ends, ["-c", _PLAIN]) if row.plain else []
    in_new_process(make_inputs, {FILES.get(need, need) for need in needs(row)} - {"out"}, row.sizes)
    ours = in_new_process(time_function, name, "call", row.sizes)
    return ours, in_new_process(time_function, name, "plain", ends) if row.plain else []


def needs(row: Command | Function) -> list[str]:
    return re.findall("{(.+?)}", row.line) if isinstance(row, Command) else [*inspect.signature(row.call).parameters]


def growth(sizes: Sequence[int], power: int, costs: Sequence[Cost]) -> dict[str, float]:
    small, usual, large = (size**power for size in sizes)
    ratios = [
        (high - low) / max(middle - low, noise, _DRIFT * low)
        for low, middle, high, noise in zip(*costs, _NOISE, strict=True)
    ]
    return {"job": (large - small) / (usual - small), "time": ratios[0], "memory": ratios[1]}


def run_row(name: str) -> dict[str, Any]:
    """Prints a row's line, and returns its figures."""
    try:
        row, (ours, plain) = ROWS[name], measure(name)
    except Exception as error:  # The other rows are still worth their figures.
        print(f"{name:30}FAILED: {error!r}", flush=True)
        return {"failed": True}
    found: dict[str, Any] = {"sizes": row.sizes, "seconds_and_gb": ours, "plain": plain, "too_steep": False}
    ratios = [f"{ours[end].seconds / plain[end].seconds:.2f}×" if plain else "" for end in (0, -1)]
    line = (
        f"{name:30}{ours[0].seconds:7.2f}{ratios[0]:>8}{row.sizes[-1] or '':>10}{ours[-1].seconds:7.2f}{ratios[1]:>8}"
    )
    line += f"{ours[-1].gigabytes:6.2f}{f'{plain[-1].gigabytes:.2f}' if plain else '':>7}"
    if len(ours) == 3:
        found["growth"] = grown = growth(row.sizes, row.power, ours)
        found["too_steep"] = max(grown["time"], grown["memory"]) > TOLERANCE * grown["job"]
        line += "".join(f"{times:7.0f}" for times in grown.values()) + "  TOO STEEP" * found["too_steep"]
    print(line, flush=True)
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("patterns", nargs="*", metavar="PATTERN", help=f"such as 'audit*'. Rows: {', '.join(ROWS)}")
    parser.add_argument("--detector", type=Path, help="YuNet's file. Without it, the rows of `detect` are left out")
    parser.add_argument("--inputs", type=Path, help="a folder in which to keep the inputs for the next time")
    arguments = parser.parse_args()
    for pattern in arguments.patterns:
        if not fnmatch.filter(ROWS, pattern):
            parser.error(f"no row matches {pattern!r}.")
    names = [name for name in ROWS if any(fnmatch.fnmatch(name, pattern) for pattern in arguments.patterns or "*")]
    skipped = [name for name in names if "detector" in needs(ROWS[name]) and not arguments.detector]
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(arguments.inputs or temporary).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ |= {
            "PYTHONPATH": os.pathsep.join(map(str, (FOLDER.parent, FOLDER))),
            "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
            "JAX_COMPILATION_CACHE_DIR": str(folder / "compiled"),
            "OMP_NUM_THREADS": "1",
            "OPENBLAS_NUM_THREADS": "1",
            DETECTOR: str(arguments.detector and arguments.detector.resolve()),
        }
        print(_HEADER)
        with contextlib.chdir(folder):
            found = {name: run_row(name) for name in names if name not in skipped}
    faults = {fault: [name for name in found if found[name].get(fault)] for fault in ("too_steep", "failed")}
    report(None, rows=found, left_out=skipped, **faults)
    return int(any(faults.values()))


if __name__ == "__main__":
    sys.exit(main())
