"""Fits a map to a file of embeddings, and applies one to a file. Neither needs JAX."""

import dataclasses
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

from fairjax.debias.map import DebiasMap, check_unmapped
from fairjax.debias.rewriting import rewrite
from fairjax.debias.trial import Trial, run_trial
from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_range, format_names
from fairjax.files import digest_facts, file_digest
from fairjax.labels.arrays import open_arrays
from fairjax.labels.audited import EmbeddingInput, label_embeddings, open_input
from fairjax.labels.provenance import Provenance
from fairjax.labels.request import InputRequest, RowChoice
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.new_files import check_new_file, new_file
from fairjax.outputs.results import Estimate, Results, combine

_VERB = "debias fit"
_MIRRORED = Doubt(
    "These embeddings have their mirror images added, as by `eval`, and an export's do not. So the map stores no "
    "threshold. To deploy it, fit to a file of `fairjax embed`, without --flip.",
    stops_pass=False,
)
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
    groups: Path | None = None

    def __post_init__(self) -> None:
        check_range("--holdout", self.holdout, at_least=0.1, at_most=0.5)
        check_range("--fmr", self.fmr, above=0, at_most=0.1)
        check_range("--seed", self.seed, at_least=0)
        if "group" in self.columns and "group" not in (*self.group_by, self.fit_groups):
            raise InputError("Groups are read only on request. Name their array with --group-by or --fit-groups.")


def _read(file: Path, more_parts: Sequence[Path], settings: FitSettings) -> EmbeddingInput:
    """Reads as `audit` does, except that the input's own groups are read only on request."""
    if file.suffix.lower() == ".npz":
        with open_arrays(file) as arrays:
            check_unmapped(arrays.provenance, file)
    named = list(dict.fromkeys([*settings.group_by, *filter(None, [settings.fit_groups])]))
    choice = RowChoice(people=settings.people, max_images=settings.max_images, group_by=named)
    request = InputRequest(file, more_parts, groups=settings.groups, columns=settings.columns, **vars(choice))
    source = open_input(file, request)
    if source.embeddings is None:
        raise InputError(f"{file} must hold embeddings, and the person in each.")
    columns = source.columns if named else source.columns.without(source.columns.find_all("group"))
    unlabelled = dataclasses.replace(
        source, columns=columns, pairs=None, provenance=source.provenance if named else Provenance()
    )
    return dataclasses.replace(label_embeddings(unlabelled, request), provenance=source.provenance)


def _stored(trial: Trial, doubts: Sequence[Doubt]) -> Results:
    """Returns each audit of the trial, the map's changes, and its verdict."""
    changes = Results()
    for key, change in (trial.changes | trial.group_changes).items():
        changes.add(key, Estimate(change.value, change.interval, beyond_noise=bool(change.direction)))
    attempts = [
        {"design": each.map.design, "labelled": each.is_labelled, **vars(each.comparison), "objection": each.objection}
        for each in trial.attempts
    ]
    notes: dict[str, object] = {
        "verdict": trial.verdict,
        "judged_by": trial.judged_by,
        "design": trial.map.design,
        "attempts": attempts,
    }
    notes["threshold"] = trial.map.threshold
    # The audits are of the same people, so `trial_cautions` has given their doubts once.
    audits = {name: dataclasses.replace(audit, doubts=[]) for name, audit in trial.results.items()}
    return combine({**audits, "change": changes, "": Results(sections={"debias": notes})}, doubts, trial.counts)


def fit(
    file: Path, folder: OutputFolder, settings: FitSettings, more_parts: Sequence[Path] = (), *, overwrite: bool = False
) -> Trial:
    """Checks the repair on held-out people, fits it to everyone, and writes the map and its report."""
    # `apply` draws nothing, and Matplotlib would be a tenth of its time.
    from fairjax.report.debias import trial_cautions, trial_chapter
    from fairjax.report.page import count_facts, write_page
    from fairjax.report.tables import one_line

    folder.check(_VERB)
    found, files = _read(file, more_parts, settings), sorted([file, *more_parts])
    digests = [file_digest(path) for path in files]
    digest = " ".join(sorted(digests))
    assert found.identity is not None
    embedded = slice(None) if found.causes is None else found.causes == ""
    groups = {name: values[embedded] for name, values in found.attributes.items()}
    judge_by = settings.group_by or list(groups)
    lists = {
        name: path and file_digest(path) for name, path in (("people", settings.people), ("groups", settings.groups))
    }
    description = {"input_sha256": digest, **vars(settings), **lists}
    folder.check(_VERB, description, overwrite=overwrite)
    try:
        trial = run_trial(
            found.embeddings[embedded],
            found.identity[embedded],
            fit_groups=groups[settings.fit_groups] if settings.fit_groups else None,
            judge_by={name: groups[name] for name in judge_by},
            holdout=settings.holdout,
            fmr=settings.fmr,
            seed=settings.seed,
            of_images=found.provenance.doubts,
        )
    except InputError as error:
        raise InputError(f"{file}: {error}") from error
    if found.provenance.has_mirrors:
        unset = dataclasses.replace(trial.map, threshold=None, fmr=None)
        trial = dataclasses.replace(trial, map=unset, doubts=[*trial.doubts, _MIRRORED])
    doubts = list(dict.fromkeys([*found.reading.doubts, *trial_cautions(trial)]))
    for doubt in doubts:
        _logger.warning(one_line(str(doubt)))

    title = f"Repair of {format_names((path.name for path in files), separator=' and ')}"
    facts = {
        **digest_facts(files, digests),
        "Embeddings chosen": f"{len(found.identity):,} of {len(found.identity) + found.excluded.rows:,}",
        "Groups in the fit": settings.fit_groups or "none",
        "Groups in this report": ", ".join(judge_by) or "found in the embeddings",
    }
    with folder.claim(_VERB, description, overwrite=overwrite):
        folder.map.unlink(missing_ok=True)
        fitted_to = "" if settings.people else digest
        dataclasses.replace(trial.map, model=found.provenance.model, fitted_sha256=fitted_to).save(folder.path)
        results = _stored(trial, doubts)
        results.sections["reading"] = found.reading.notes()
        facts |= found.reading.facts() | count_facts(trial.counts)
        write_page(folder, title, [("", trial_chapter(trial))], results.doubts, facts)
        folder.write_results(results)
    return trial


def open_map(path: Path) -> DebiasMap:
    """Reads a map, and warns unless its trial showed that it helps."""
    fitted = DebiasMap.load(path)
    if fitted.design == "none":
        _logger.warning("No repair was shown to help, so this map leaves the embeddings unchanged.")
    elif fitted.verdict not in ("", "helps"):
        from fairjax.report.debias import VERDICTS

        if fitted.verdict in VERDICTS:
            _logger.warning("%s See the report of its fit.", VERDICTS[fitted.verdict])
    return fitted


def apply(map_path: Path, file: Path, out: Path, columns: Mapping[str, str] = {}) -> int:
    """Copies `file` to the new file `out` with its embeddings mapped, and returns how many there are."""
    check_new_file(out, ".npz")
    fitted = open_map(map_path)
    with new_file(out, private=True) as temporary:
        count, doubts = rewrite(fitted, file, temporary, columns)
    for doubt in doubts:
        _logger.warning(doubt)
    return count
