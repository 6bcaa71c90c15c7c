"""How often limits on `compare` fail a month that changed and one that did not, and what a long log costs to audit.

    python benchmarks/watch.py [--trials=200] [--seed=1] [--rows=10000000]

People differ in their scores and in how often they come, and in a log they retry twice after a rejection. Each trial
holds three later months to the first: one unchanged, one in which a group's rate rises from 4.9% to 27%, and one in
which it rises by exactly the limit. The last line is JSON. The exit status is 1 if an unchanged month fails, a rise
to 27% does not, the last kind passes or steady weeks show a change, in over 5% of trials, or if the log takes a minute
or 2 GB.
"""

import argparse
import collections
import dataclasses
import json
import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import threadpoolctl
from scipy import optimize, special
from verbs import in_new_process, run_python

import fairjax
from fairjax.audit import Results, audit_log, audit_scores

BEFORE, AFTER, LIMIT = 0.049, 0.27, 0.01


@dataclasses.dataclass(frozen=True)
class Setting:
    """`people` are those of each group, and `returning` is the share of them who come in both months."""

    is_log: bool
    groups: int
    people: int
    returning: float


SETTINGS = {
    "log, 4 groups of 200, other users": Setting(True, 4, 200, 0),
    "log, 12 groups of 200, half return": Setting(True, 12, 200, 0.5),
    "log, 4 groups of 10,000, all return": Setting(True, 4, 10_000, 1),
    "pairs, 4 groups of 500, all return": Setting(False, 4, 500, 1),
}


def attempts(rng: np.random.Generator, level: np.ndarray, visits: np.ndarray, retries: int) -> tuple[np.ndarray, ...]:
    """Returns each attempt's person and score. A score under 0 is a rejection."""
    person, people, scores = np.repeat(np.arange(len(level)), 1 + rng.poisson(visits)), [], []
    for _ in range(1 + retries):
        people.append(person)
        scores.append(level[person] + rng.normal(size=len(person)))
        person = person[scores[-1] < 0]
    return np.concatenate(people), np.concatenate(scores)


def level_for(rate: float, retries: int) -> float:
    """Returns the mean score at which a population has this rate. How often people come does not affect it."""
    grid = special.ndtri((np.arange(10_000) + 0.5) / 10_000)

    def excess(mean: float) -> float:
        fails = special.ndtr(-mean - grid)
        tries = sum(fails**retry for retry in range(1 + retries))
        return fails @ tries / tries.sum() - rate

    return optimize.brentq(excess, -5, 10)


def audit_month(
    rng: np.random.Generator, setting: Setting, names: np.ndarray, traits: np.ndarray, means: np.ndarray
) -> Results:
    group = np.arange(len(names)) % setting.groups
    person, scores = attempts(rng, means[group] + traits[0], np.exp(traits[1]), 2 * setting.is_log)
    if setting.is_log:
        return audit_log({"user_id": names[person], "score": scores, "group": group[person]}, threshold=0)
    other = (person + setting.groups * rng.integers(1, setting.people, len(person))) % len(names)
    scores, sides = np.append(scores, rng.normal(-2.5, 1, len(person))), np.c_[np.tile(person, 2), np.r_[person, other]]
    same = sides[:, 0] == sides[:, 1]
    return audit_scores(scores, same, names[sides], {"group": group[sides[:, 0]]}, threshold=0, report_fmrs=())


def simulate(rng: np.random.Generator, setting: Setting, trials: int) -> dict[str, float]:
    metric, count = "rejection_rate" if setting.is_log else "fnmr", setting.groups * setting.people
    levels = {rate: level_for(rate, 2 * setting.is_log) for rate in (BEFORE, AFTER, BEFORE + LIMIT)}
    tally: collections.Counter[str] = collections.Counter()
    for _ in range(trials):
        names, traits = rng.permutation(10 * count)[: 2 * count].reshape(2, count), rng.normal(size=(2, 2, count))
        returns = rng.random(count) < setting.returning
        later = np.where(returns, *names), np.where(returns, *traits)
        means = np.full(setting.groups, levels[BEFORE])
        first = audit_month(rng, setting, names[0], traits[0], means)
        low, high = first.intervals[f"{metric}/0"]
        tally["interval covers"] += low <= BEFORE <= high
        cases = {"unchanged": (BEFORE, "*", [0, LIMIT]), "risen": (AFTER, "*", [LIMIT])}
        for case, (rate, groups, limits) in (cases | {"at the limit": (BEFORE + LIMIT, "0", [LIMIT])}).items():
            means[0] = levels[rate]
            months = {"first": first, "later": audit_month(rng, setting, *later, means)}
            for limit in limits:
                status = fairjax.compare(months, metrics=[metric], at_most={f"{metric}/{groups}": limit}).status
                tally[f"{case}, limit {limit}, status {status}"] += 1
    return {name: times / trials for name, times in sorted(tally.items())}


def false_changes(rng: np.random.Generator, trials: int) -> float:
    """Returns how often --over-time names a change in 13 steady weeks of four groups of 200 people."""
    alarms, level = 0, level_for(BEFORE, 2)
    for _ in range(trials):
        visitors = np.tile(np.arange(800), 13)
        visits = np.exp(rng.normal(size=800))[visitors] / 4
        visitor, scores = attempts(rng, level + rng.normal(size=800)[visitors], visits, 2)
        week = np.datetime64("2026-10-05") + 7 * (visitor // 800)
        log = {"user_id": visitors[visitor], "score": scores, "group": visitor % 4, "week": week}
        alarms += bool(audit_log(log, threshold=0, over_time="week", period="week").notes["over_time"]["changes"])
    return alarms / trials


def write_log(path: Path, rows: int) -> None:
    """Writes 90 days of attempts, ten for each user, with UUIDs, milliseconds and zones."""
    rng = np.random.default_rng(0)
    user, milliseconds = rng.integers(rows // 10, size=rows), np.sort(rng.integers(90 * 86_400_000, size=rows))
    times = pc.replace_substring(pa.array(np.datetime64("2026-10-01", "ms") + milliseconds).cast(pa.string()), " ", "T")
    scores = (rng.normal(0.6, 0.07, rows // 10)[user] + rng.normal(0, 0.1, rows)).round(4)
    columns = {
        "timestamp": pc.binary_join_element_wise(times, pa.array(["+01:00", "-05:00"]).take(user % 2), ""),
        "user_id": pa.array([str(uuid.UUID(bytes=rng.bytes(16))) for _ in range(rows // 10)]).take(user),
        "score": scores,
        "decision": pa.array(["reject", "accept"]).take((scores >= 0.4).astype(int)),
        "group": pa.array(["African", "Asian", "Caucasian", "Indian"]).take(user % 4),
    }
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(quoting_style="none"))


def time_log(rows: int) -> dict[str, dict[str, float]]:
    flags = {"plain": [], "by day": ["--over-time=timestamp", "--period=day", "--where=timestamp>=2026-10-05"]}
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(write_log, Path(folder, "log.csv"), rows)
        words = ["-m", "fairjax.main", "audit", f"{folder}/log.csv", "--threshold=0.4", f"--out={folder}/out"]
        return {name: run_python([*words, "--overwrite", *own])._asdict() for name, own in flags.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200, help="0 skips the simulation")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rows", type=int, default=10_000_000, help="0 skips the long log")
    arguments = parser.parse_args()
    costs, shares = time_log(arguments.rows) if arguments.rows else {}, {}
    with threadpoolctl.threadpool_limits(1):
        for index, (name, setting) in enumerate(SETTINGS.items() if arguments.trials else ()):
            shares[name] = simulate(np.random.default_rng([arguments.seed, index]), setting, arguments.trials)
            print(name, shares[name], flush=True)
        if arguments.trials:
            shares["steady weeks"] = {"change": false_changes(np.random.default_rng(arguments.seed), arguments.trials)}
    print(json.dumps(shares | costs))
    wrong = ("unchanged, limit 0, status 3", f"at the limit, limit {LIMIT}, status 0", "change")
    errs = any(own.get(name, 0) > 0.05 for own in shares.values() for name in wrong)
    misses = any(shares[name].get(f"risen, limit {LIMIT}, status 3", 0) < 0.95 for name in SETTINGS if shares)
    return int(errs or misses or any(own["seconds"] > 60 or own["gigabytes"] > 2 for own in costs.values()))


if __name__ == "__main__":
    sys.exit(main())
