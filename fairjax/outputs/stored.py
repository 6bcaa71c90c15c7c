"""The stored form of `Results`: a JSON file, and an archive of the replicates."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from fairjax import files
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.outputs.archives import read_archive, write_archive
from fairjax.outputs.results import MetricKey, Results, defined

FORMAT = 1
_REMEDY = "Run that audit or evaluation again."
# In files from before `metric_keys`, an attribute follows these metrics, and a group follows any other.
_ACROSS_GROUPS = (
    *("eer_std", "eer_gini", "eer_ser", "fmr_ratio", "fnmr_ratio", "fdr", "garbe"),
    *("equalized_odds", "worst_group_accuracy", "bias_accuracy"),
)
_SECTION_TYPES: dict[str, Any] = {
    **dict.fromkeys(("errors", "chance"), dict),
    **dict.fromkeys(("too_few_errors", "beyond_noise"), bool),
    **dict.fromkeys(("groups", "left_out"), list),
    **dict.fromkeys(("tolerance", "lower_bound"), int | float),
    "fingerprints": str | None,
}


def write_results(path: Path, replicates_path: Path, results: Results) -> None:
    """Writes the outcome of `combine`. The JSON file comes last, because it marks a folder as finished."""
    rows = list(results.replicates.values())
    archive = {
        "metrics": np.array(list(results.replicates), str),
        "fingerprints": np.array([results.fingerprint_of(name) or "" for name in results.replicates], str),
        "ends": np.cumsum([len(row) for row in rows], dtype=np.int64),
        "replicates": np.concatenate([[], *rows]).astype(np.float32),
    }
    write_archive(replicates_path, archive, version=FORMAT, compress=True)
    keys = {name: {field: part for field, part in vars(results.key(name)).items() if part} for name in results.metrics}
    content = {"metrics": results.metrics, "intervals": results.intervals, **results.notes}
    doubts = [{field: part for field, part in vars(doubt).items() if field != "private"} for doubt in results.doubts]
    content |= {"warnings": results.warnings, "doubts": doubts, "metric_keys": keys}
    files.write_json(path, content, version=FORMAT)


def _doubt(text: str, *, families: list[str] | None = None, **scope: bool) -> Doubt:
    return Doubt(text, families=None if families is None else tuple(families), **scope)  # type: ignore[arg-type]


def _migrated_key(name: str, evaluators: Iterable[str]) -> MetricKey:
    """Works out the key of a metric in a file that stored only names."""
    evaluator = max((known for known in evaluators if name.startswith(f"{known}/")), key=len, default="")
    metric, _, rest = name.removeprefix(f"{evaluator}/").partition("/")
    if metric in _ACROSS_GROUPS:
        return MetricKey(metric, attribute=rest, evaluator=evaluator)
    return MetricKey(metric, group=rest, evaluator=evaluator)


def read_results(path: Path, replicates_path: Path) -> Results:
    """Reads what `write_results` wrote. Without the replicates, results can be compared but not paired."""
    content = files.read_json(path, version=FORMAT)
    del content["format"]
    metrics = content.pop("metrics", None)
    if not isinstance(metrics, dict) or not all(isinstance(value, int | float | None) for value in metrics.values()):
        raise InputError(f"{path} is damaged: it has no `metrics` that map names to numbers.")
    results = Results(metrics, notes=content)
    try:
        # Earlier files do not say which of their warnings stop a pass, so each one may.
        warned = [{"text": text, "stops_pass": True} for text in content.pop("warnings", [])]
        results.doubts = [_doubt(**doubt) for doubt in content.pop("doubts", warned)]
        intervals = content.pop("intervals", {})
        results.intervals = {name: (defined(low), defined(high)) for name, (low, high) in intervals.items()}
        for section, kinds in _SECTION_TYPES.items():
            if not all(isinstance(note, kinds) for note in content.get(section, {}).values()):
                raise TypeError(section)
        keys, fingerprints = content.pop("metric_keys", {}), content.get("fingerprints", {})
        for name in metrics:
            results.metric_keys[name] = MetricKey(**keys[name]) if name in keys else _migrated_key(name, fingerprints)
        if len(fingerprints) == 1:
            (results.fingerprint,) = fingerprints.values()
        if replicates_path.exists():
            archive = read_archive(replicates_path, version=FORMAT, remedy=_REMEDY)
            rows = np.split(archive["replicates"].astype(np.float64), archive["ends"])[:-1]
            results.replicates = dict(zip(archive["metrics"].tolist(), rows, strict=True))
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} or {replicates_path.name} is damaged. {_REMEDY}") from error
    return results
