"""Checks fairjax on this machine's GPU, runs the benchmarks, and writes the card, the versions and the figures.

Both papers' methods train in float32 and bfloat16, under jit and pmap. One run of each is killed and resumed, and one
is repeated on the CPU. It needs no network and no data, and fairjax need not be installed. Without a GPU it runs the
same code at a small size, and says so.

The file is written again after every part. The status is 1 if a part failed or the time ran out. A missed speed target
is recorded, and is no failure.
"""

import argparse
import concurrent.futures
import datetime
import functools
import json
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from checking import machine, onnx_runtime, speed, training
from checking.processes import CheckFailed, OutOfTime, Processes

FORMAT = 1
NO_GPU = "There is no GPU. This is the same code at a small size on the CPU, and its figures say nothing about a GPU."
Part = Callable[[], dict[str, Any]]


class Record:
    """The file of results. A part is "not run" until it ends, so a check that is cut short never reads as passed."""

    def __init__(self, path: Path, names: list[str], budget: float) -> None:
        self.path, self._start = path, time.monotonic()
        self.content: dict[str, Any] = {
            "format": FORMAT,
            "passed": False,
            "started": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "budget_seconds": budget,
            "seconds": 0,
            "parts": {name: {"status": "not run"} for name in names},
        }

    def add(self, name: str, outcome: dict[str, Any]) -> None:
        self.content["parts"][name] = outcome
        print(f"{name:32}{outcome['status']:12}{outcome['seconds']:5.0f} s", flush=True)
        for line in outcome.get("error", "").splitlines():
            print(f"    {line}", flush=True)
        self.write()

    def write(self) -> None:
        self.content["passed"] = all(part["status"] == "passed" for part in self.content["parts"].values())
        self.content["seconds"] = round(time.monotonic() - self._start)
        # Not fairjax.files, because a machine on which fairjax cannot be imported must get its file too.
        temporary = self.path.with_name(f"{self.path.name}.partial")
        temporary.write_text(json.dumps(self.content, indent=2) + "\n")
        temporary.replace(self.path)


def attempt(part: Part) -> dict[str, Any]:
    """Runs a part and returns its entry in the file. Whatever goes wrong, the other parts still run."""
    start = time.monotonic()
    try:
        outcome = {"status": "passed", "figures": part()}
    except OutOfTime:
        outcome = {"status": "out of time"}
    except CheckFailed as failure:
        outcome = {"status": "failed", "error": str(failure), "figures": failure.figures}
    except Exception as error:
        outcome = {"status": "failed", "error": f"{type(error).__name__}: {error}"}
    return outcome | {"seconds": round(time.monotonic() - start, 1)}


def run_parts(record: Record, processes: Processes, devices: int | None) -> None:
    names = list(record.content["parts"])
    found = attempt(functools.partial(machine.describe, processes, devices))
    record.add("machine", found)
    if found["status"] != "passed":
        return
    gpu, cores = found["figures"]["platform"] == "gpu", found["figures"]["cores"]
    devices = devices or (1 if gpu else 2)
    record.content |= {"gpu": gpu, "devices": devices} | ({} if gpu else {"note": NO_GPU})
    print(f"On {devices} × {found['figures']['card']}." if gpu else NO_GPU, flush=True)

    # Training runs are not timed and mostly compile, so they share the machine. The benchmarks then have it alone.
    with concurrent.futures.ThreadPoolExecutor(len(names)) as threads:
        try:
            at_once = min(cores, 8 // devices)
            checks = training.checks(processes, gpu=gpu, devices=devices, at_once=at_once)
            checks[onnx_runtime.NAME] = functools.partial(onnx_runtime.check, processes, gpu=gpu)
            outcomes = {name: threads.submit(attempt, check) for name, check in checks.items() if name in names}
            for name, outcome in outcomes.items():
                record.add(name, outcome.result())
        except BaseException:
            processes.stop()  # The pool waits for its threads, and they wait for their processes.
            raise
    for name in speed.NAMES:
        if name in names:
            record.add(name, attempt(functools.partial(speed.measure, processes, name, gpu=gpu, devices=devices)))


def commit() -> str | None:
    try:
        command = ["git", "-C", str(Path(__file__).parent), "describe", "--always", "--dirty"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None
    except OSError:
        return None


def main(arguments: list[str] | None = None) -> int:
    parts = [*training.NAMES, onnx_runtime.NAME, *speed.NAMES]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, help="the file to write (default: gpu-check-<time>.json)")
    # A machine without a card may have two cores, on which compiling alone takes most of ten minutes.
    budget = 530 if machine.listed_cards() else 1800
    parser.add_argument("--seconds", type=float, default=budget, help="the time budget (default here: %(default)s)")
    parser.add_argument("--devices", type=int, choices=(1, 2, 4, 8), help="default: one card, or two CPU devices")
    parser.add_argument("--only", nargs="+", default=[""], metavar="PREFIX", help=f"among {', '.join(parts)}")
    options = parser.parse_args(arguments)
    unknown = [prefix for prefix in options.only if not any(name.startswith(prefix) for name in parts)]
    if unknown:
        parser.error(f"no part begins with {' or '.join(unknown)}. The parts are {', '.join(parts)}.")
    out = options.out or Path(time.strftime("gpu-check-%Y%m%d-%H%M%S.json"))
    if out.exists():
        parser.error(f"{out} exists. Choose another --out.")

    chosen = [name for name in parts if name.startswith(tuple(options.only))]
    record = Record(out, ["machine", *chosen], options.seconds)
    record.content |= {"commit": commit(), "left_out": [name for name in parts if name not in chosen]}
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        record.write()
    except OSError as error:
        parser.error(f"cannot write {out}: {error.strerror}. Choose another --out.")
    with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as folder:
        processes = Processes(Path(folder), options.seconds)
        try:
            run_parts(record, processes, options.devices)
        finally:
            processes.stop()

    for name, part in record.content["parts"].items():
        if name in speed.NAMES and part["status"] == "passed" and record.content["gpu"]:
            print(f"{name:32}{speed.summary(part['figures'])}")
    late = [name for name, part in record.content["parts"].items() if part["status"] == "out of time"]
    if late:
        print(f"The time ran out. Raise --seconds, or run the rest with --only {' '.join(late)}")
    verdict = "Passed" if record.content["passed"] else "FAILED"
    print(f"{verdict}{' without a GPU' if 'note' in record.content else ''}. Wrote {out}.")
    return 0 if record.content["passed"] else 1


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))  # So that the children end too.
    sys.exit(main())
