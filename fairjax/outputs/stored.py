"""The stored form of `Results`: a JSON file, and an archive of the replicates."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from fairjax import files
from fairjax.doubts import restore_doubts, store_doubts
from fairjax.errors import InputError
from fairjax.migrations import current_results
from fairjax.outputs.archives import read_archive, write_archive
from fairjax.outputs.results import NOTE_SECTIONS, Estimate, MetricKey, Results, defined

FORMAT = 1
_REMEDY = "Run that audit or evaluation again."
_SECTION_TYPES: dict[str, Any] = {
    **dict.fromkeys(("errors", "chance"), dict),
    **dict.fromkeys(("too_few_errors", "beyond_noise"), bool),
    **dict.fromkeys(("groups", "left_out"), list),
    **dict.fromkeys(("tolerance", "lower_bound"), int | float),
    "fingerprints": str | None,
}


def write_results(path: Path, replicates_path: Path, results: Results) -> None:
    """Writes the outcome of `combine`. The JSON file comes last, because it marks a folder as finished."""
    replicates = results.replicates
    archive = {
        "metrics": np.array(list(replicates), str),
        "fingerprints": np.array([results.fingerprint_of(name) or "" for name in replicates], str),
        "ends": np.cumsum([len(row) for row in replicates.values()], dtype=np.int64),
        "replicates": np.concatenate([[], *replicates.values()]).astype(np.float32),
    }
    write_archive(replicates_path, archive, version=FORMAT, compress=True)
    content = {
        "metrics": results.metrics,
        "intervals": results.intervals,
        **results.notes,
        "warnings": results.warnings,
        "doubts": store_doubts(dataclasses.replace(doubt, private="") for doubt in results.doubts),
        "metric_keys": {
            str(key): {name: part for name, part in vars(key).items() if part} for key in results.estimates
        },
    }
    files.write_json(path, content, version=FORMAT)


def as_stored(results: Results) -> Results:
    """Rounds the replicates as their archive does, so that results compare alike from memory and from a folder."""
    rounded = {
        key: dataclasses.replace(found, replicates=found.replicates.astype(np.float32).astype(np.float64))
        for key, found in results.estimates.items()
        if found.replicates is not None
    }
    return dataclasses.replace(results, estimates=results.estimates | rounded)


def _read_replicates(path: Path) -> dict[str, np.ndarray]:
    if not path.exists():
        return {}
    archive = read_archive(path, version=FORMAT, remedy=_REMEDY)
    rows = np.split(archive["replicates"].astype(np.float64), archive["ends"])[:-1]
    return dict(zip(archive["metrics"].tolist(), rows, strict=True))


def _results(content: dict[str, Any], replicates: dict[str, np.ndarray]) -> Results:
    """Takes the estimates and the doubts out of `content`. What remains are the other sections."""
    for section, kinds in _SECTION_TYPES.items():
        if not all(isinstance(note, kinds) for note in content.get(section, {}).values()):
            raise TypeError(section)
    fields = {section: content.pop(section, {}) for section in NOTE_SECTIONS}
    intervals = content.pop("intervals", {})
    fields["interval"] = {name: (defined(low), defined(high)) for name, (low, high) in intervals.items()}
    fields["replicates"] = replicates
    results, keys = Results(sections=content), content.pop("metric_keys")
    for name, value in content.pop("metrics").items():
        estimate = Estimate(value, **{field: by_name[name] for field, by_name in fields.items() if name in by_name})
        results.add(MetricKey(**keys[name]), estimate)
    results.doubts += restore_doubts(content.pop("doubts"))
    content.pop("warnings", None)
    if len(content.get("fingerprints", {})) == 1:
        (results.fingerprint,) = content["fingerprints"].values()
    return results


def read_results(path: Path, replicates_path: Path) -> Results:
    """Reads what `write_results` wrote. Without the replicates, results can be compared but not paired."""
    content = files.read_json(path, version=FORMAT)
    del content["format"]
    metrics = content.get("metrics")
    if not isinstance(metrics, dict) or not all(isinstance(value, int | float | None) for value in metrics.values()):
        raise InputError(f"{path} is damaged: it has no `metrics` that map names to numbers.")
    try:
        return _results(current_results(content), _read_replicates(replicates_path))
    except InputError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} or {replicates_path.name} is damaged. {_REMEDY}") from error
