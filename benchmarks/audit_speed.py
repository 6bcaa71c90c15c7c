"""The time and memory of `fairjax audit` on large inputs.

    python benchmarks/audit_speed.py [--rows=1000000] [--embeddings=40000]

It audits a table with identities and four groups, a table a tenth as long, and all pairs of embeddings of 512 values.
The pass over all pairs is compared with the bare matrix products of the same blocks. The last line is JSON.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from fairjax.audit.evidence.groups import make_families
from fairjax.audit.verification.all_pairs import AllPairs

GROUPS = np.array(["north", "east", "south", "west"])


def clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def audit(path: Path) -> dict[str, float]:
    """Returns the cost of the whole command, from its start to its report."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "fairjax.main", "audit", str(path), f"--out={path.with_suffix('')}"]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if status:
        sys.exit(f"The audit of {path.name} failed.")
    seconds, results = time.perf_counter() - start, json.loads((path.with_suffix("") / "results.json").read_text())
    return {
        "seconds": seconds,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gb": usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9,
        "eer": results["metrics"]["eer"],
        "eer_tolerance": results["tolerance"]["eer"],
    }


def write_table(path: Path, rows: int, rng: np.random.Generator) -> Path:
    people = rows // 100 * 4
    with path.open("w") as file:
        file.write("score,same,id1,id2,group\n")
        for start in range(0, rows, 100_000):
            count = min(100_000, rows - start)
            first, same = rng.integers(people, size=count), rng.random(count) < 0.2
            second = np.where(same, first, (first + 4 * rng.integers(1, people // 4, count)) % people)
            scores = rng.normal(same * (0.6 - 0.03 * (first % 4)), 0.13)
            lines = zip(scores.tolist(), same.tolist(), first.tolist(), second.tolist(), GROUPS[first % 4], strict=True)
            file.writelines(f"{score:.6f},{mated:d},p{a},p{b},{group}\n" for score, mated, a, b, group in lines)
    return path


def all_pairs(folder: Path, count: int, rng: np.random.Generator) -> dict[str, float]:
    identity = rng.integers(count // 8, size=count, dtype=np.int32)
    embeddings = rng.standard_normal((count // 8, 512), np.float32)[identity]
    embeddings += 2.2 * rng.standard_normal(embeddings.shape, np.float32)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    np.savez(folder / "embeddings.npz", embeddings=embeddings, identity=identity, group=GROUPS[identity % 4])
    whole = audit(folder / "embeddings.npz")

    start, product = clocks(), np.empty((2000, 2000), np.float32)
    for row in range(0, count, 2000):
        for column in range(row, count, 2000):
            left, right = embeddings[row : row + 2000], embeddings[column : column + 2000]
            np.matmul(left, right.T, out=product[: len(left), : len(right)])
    products, start = clocks() - start, clocks()
    (family,), _ = make_families({"group": GROUPS[identity % 4]}, (count,), either=False, intersect=False)
    scan = AllPairs(embeddings, identity, family.groups, 0.001, None)
    for group in (None, *family.groups):
        curve = scan.population(group).curve
        curve.equal_error(), curve.area(), curve.threshold_at(0.001)
    bare = clocks() - start
    times, cpu_times = bare / products
    return whole | {
        "product_seconds": products[0],
        "seconds_without_intervals": bare[0],
        "times_products": times,
        "cpu_times_products": cpu_times,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 skips the tables")
    parser.add_argument("--embeddings", type=int, default=40_000, help="0 skips all pairs")
    arguments, rng, found = parser.parse_args(), np.random.default_rng(0), {}
    with tempfile.TemporaryDirectory() as name:
        if arguments.rows:
            for title, rows in (("tenth", arguments.rows // 10), ("table", arguments.rows)):
                found[title] = {"rows": rows, **audit(write_table(Path(name, f"{title}.csv"), rows, rng))}
            found["growth"] = found["table"]["seconds"] / found["tenth"]["seconds"]
        if arguments.embeddings:
            found["all_pairs"] = {
                "embeddings": arguments.embeddings,
                **all_pairs(Path(name), arguments.embeddings, rng),
            }
    print(json.dumps(found))


if __name__ == "__main__":
    main()
