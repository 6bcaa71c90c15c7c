"""Fits a map to a file of embeddings, and applies one to a file. Neither needs JAX."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from fairjax.audit.subset import first_images, listed_people
from fairjax.audit.verification.embeddings import per_image
from fairjax.data.formats.arrays import open_arrays
from fairjax.debias.fitting import UNCHANGED
from fairjax.debias.map import DebiasMap
from fairjax.debias.rewriting import check_unmapped, rewrite
from fairjax.debias.trial import Trial, run_trial
from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_range
from fairjax.files import file_digest
from fairjax.logged_warnings import collected_warnings
from fairjax.outputs.folder import OutputFolder, check_new_file, new_file
from fairjax.outputs.results import Estimate, Results, combine
from fairjax.report.debias import VERDICTS, trial_cautions, trial_chapter
from fairjax.report.page import count_facts, write_page
from fairjax.report.tables import one_line

_VERB = "debias fit"
_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class FitSettings:
    """The flags of `fairjax debias fit` that decide its output."""

    fit_groups: str | None
    group_by: Sequence[str]
    holdout: float
    fmr: float
    seed: int
    columns: Mapping[str, str]
    people: Path | None = None
    max_images: int | None = None

    def __post_init__(self) -> None:
        check_range("--holdout", self.holdout, at_least=0.1, at_most=0.5)
        check_range("--fmr", self.fmr, above=0, at_most=0.1)
        check_range("--seed", self.seed, at_least=0)
        if self.max_images is not None:
            check_range("--max-images", self.max_images, at_least=2)
        if "group" in self.columns and "group" not in (*self.group_by, self.fit_groups):
            raise InputError("Groups are read only on request. Name their array with --group-by or --fit-groups.")


def _chosen(arrays: dict[str, np.ndarray], settings: FitSettings) -> dict[str, np.ndarray]:
    """Keeps the rows that `--people` and `--max-images` ask for."""
    if settings.people is None and settings.max_images is None:
        return arrays
    embeddings = np.atleast_1d(arrays["embeddings"])
    labels = {name: per_image(name, values, len(embeddings)) for name, values in arrays.items() if name != "embeddings"}
    kept = np.ones(len(embeddings), bool)
    if settings.people:
        kept, warnings = listed_people(settings.people, labels["identity"])
        for warning in warnings:
            _logger.warning("%s", warning)
    if settings.max_images:
        kept &= first_images(labels["identity"], settings.max_images)
    return {name: values[kept] for name, values in (labels | {"embeddings": embeddings}).items()}


def _stored(trial: Trial, doubts: Sequence[Doubt]) -> Results:
    """Returns each audit of the trial, the map's changes, and its verdict."""
    changes = Results()
    for key, change in (trial.changes | trial.group_changes).items():
        changes.add(key, Estimate(change.value, change.interval, beyond_noise=bool(change.direction)))
    attempts = [
        {"design": each.map.design, "labelled": each.is_labelled, **vars(each.comparison), "objection": each.objection}
        for each in trial.attempts
    ]
    notes = {"verdict": trial.verdict, "judged_by": trial.judged_by, "design": trial.map.design, "attempts": attempts}
    # The audits are of the same people, so `trial_cautions` has given their doubts once.
    audits = {name: dataclasses.replace(audit, doubts=[]) for name, audit in trial.results.items()}
    return combine({**audits, "change": changes, "": Results(sections={"debias": notes})}, doubts, trial.counts)


def fit(file: Path, folder: OutputFolder, settings: FitSettings, *, overwrite: bool = False) -> Trial:
    """Tries each design on held-out people, fits the winner to everyone, and writes the map and its report."""
    folder.check(_VERB)
    fit_groups = [settings.fit_groups] if settings.fit_groups else []
    judge_by = settings.group_by or fit_groups
    with open_arrays(file, settings.columns) as opened:
        check_unmapped(opened)
        arrays = {name: opened.read(name) for name in ("embeddings", "identity", *judge_by, *fit_groups)}
        origin = opened.origin
    count, digest = np.size(arrays["identity"]), file_digest(file)
    description = {"input_sha256": digest, **vars(settings), "people": settings.people and file_digest(settings.people)}
    folder.check(_VERB, description, overwrite=overwrite)
    try:
        with collected_warnings() as warnings:
            arrays = _chosen(arrays, settings)
            trial = run_trial(
                arrays["embeddings"],
                arrays["identity"],
                fit_groups=arrays[settings.fit_groups] if settings.fit_groups else None,
                judge_by={name: arrays[name] for name in judge_by},
                holdout=settings.holdout,
                fmr=settings.fmr,
                seed=settings.seed,
            )
            for caution in trial_cautions(trial):
                _logger.warning("%s", one_line(caution))
    except InputError as error:
        raise InputError(f"{file}: {error}") from error

    facts = {
        f"SHA-256 of {file.name}": digest,
        "Embeddings chosen": f"{np.size(arrays['identity']):,} of {count:,}",
        "Groups in the fit": settings.fit_groups or "none",
        "Groups in this report": ", ".join(judge_by) or "found in the embeddings",
    }
    with folder.claim(_VERB, description, overwrite=overwrite):
        dataclasses.replace(trial.map, origin=origin).save(folder.path)
        results = _stored(trial, [Doubt(text, stops_pass=False) for text in warnings])
        facts |= count_facts(trial.counts)
        write_page(folder, f"Repair of {file.name}", [("", trial_chapter(trial))], results.doubts, facts)
        folder.write_results(results)
    return trial


def open_map(path: Path) -> DebiasMap:
    """Reads a map, and warns unless its trial showed that it helps."""
    fitted = DebiasMap.load(path)
    if fitted.design == "none":
        _logger.warning(UNCHANGED)
    elif fitted.verdict in VERDICTS and fitted.verdict != "helps":
        _logger.warning("%s See the report of its fit.", VERDICTS[fitted.verdict])
    return fitted


def apply(map_path: Path, file: Path, out: Path, columns: Mapping[str, str] = {}) -> int:
    """Copies `file` to the new file `out` with its embeddings mapped, and returns how many there are."""
    check_new_file(out, ".npz")
    fitted = open_map(map_path)
    with new_file(out) as temporary:
        return rewrite(fitted, file, temporary, columns)
