"""An output folder: the names of its files, its lock, and what a command may replace in it.

A folder's description records the command that wrote it and what that command was asked for. One rule follows: a
command writes only where it finds no output, or its own with the same description. `overwrite` accepts another
description of the same verb. Runs and packs resume what they find, so they are never overwritten.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import filelock

from fairjax import files
from fairjax.errors import InputError
from fairjax.outputs import stored
from fairjax.outputs.kinds import OUTPUTS, Description, Replaced, Resumed, changed_fields
from fairjax.outputs.new_files import check_writable, remove_dead_partials
from fairjax.outputs.own_figures import OwnFigures
from fairjax.outputs.results import Results
from fairjax.outputs.spreadsheets import csv_text, write_metrics

_FORMAT = 1
# A fresh volume, or a scheduler's log, does not make a folder somebody else's.
_LEFT_BY_CLUSTERS = ("lost+found", "*.log", "*.out")


class OutputFolder:
    """The paths in one output folder. Nothing is created until a command claims it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = path = Path(path).expanduser()
        self.results = path / "results.json"
        self.replicates = path / "replicates.npz"
        self.feature_map = path / "feature_map.npz"
        self.metrics_table = path / "metrics.csv"
        self.report = path / "report.html"
        self.figures = path / "figures"
        self.command = path / "command.json"
        self.config = path / "config.json"
        self.metrics_log = path / "metrics.jsonl"
        self.model = path / "model.safetensors"
        self.classifier = path / "classifier.npz"
        self._trained_people = path / "people.json"
        self.speed = path / "speed.json"
        self.checkpoints = path / "checkpoints"
        self.tensorboard = path / "tensorboard"
        self.profile = path / "profile"
        self.pack = path / "pack.json"
        self.map = path / "map.npz"
        self.embeddings = path / "embeddings.npz"
        self.spare_embeddings = path / "eval-embeddings.npz"  # Used where the user has an embeddings.npz.
        self.suspects = path / "suspects.csv"
        self.discovered = path / "discovered.csv"
        self._record_of_lists = path / ".lists.json"
        self.comparison_markdown = path / "comparison.md"
        self.comparison_latex = path / "comparison.tex"
        self.comparison_table = path / "comparison.csv"
        self.sweep_runs = path / "runs"
        self.sweep_logs = path / "logs"
        self._own_figures = OwnFigures(self.figures, path / ".figures.json", self.report)

    def __str__(self) -> str:
        return str(self.path)

    @property
    def is_finished(self) -> bool:
        """Every command writes its results last."""
        return self.results.exists()

    def write_trained_people(self, names: list[str]) -> None:
        files.write_text(self._trained_people, json.dumps({"format": _FORMAT, "people": names}), private=True)

    def trained_people(self) -> list[str] | None:
        """Returns the names of the people whom a run was trained on, or None if it did not record them."""
        if not os.access(self._trained_people, os.R_OK):
            return None
        return files.read_json(self._trained_people, version=_FORMAT)["people"]

    def read_results(self) -> Results:
        return stored.read_results(self.results, self.replicates)

    def write_results(self, results: Results) -> None:
        """Writes the outcome of `combine` as a table, and then as results.json, which marks the folder as finished."""
        write_metrics(self.metrics_table, results)
        stored.write_results(self.results, self.replicates, results)

    def figure(self, name: str) -> Path:
        """Returns the path, without a suffix, at which to save a figure as .svg and .pdf. It is never the user's."""
        return self._own_figures.reserve(name)

    def write_list(self, path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Writes a list of people. It is recorded as ours first, or a kill could leave it looking like the user's."""
        text = csv_text(header, rows)
        record = self._recorded_lists() | {path.name: hashlib.sha256(files.encode(text)).hexdigest()}
        files.write_json(self._record_of_lists, record, version=_FORMAT)
        files.write_text(path, text, private=True)

    def description(self, verb: str = "train") -> dict[str, Any] | None:
        """Returns the description in the file that `verb` keeps it in, or None if there is no such file."""
        path = self.path / OUTPUTS[verb].description_file
        if not path.exists():
            return None
        description = files.read_json(path, version=_FORMAT)
        for field, kind in OUTPUTS[verb].field_types.items():
            if not isinstance(description.get(field, kind()), kind):
                raise InputError(f"{path} is damaged, in its `{field}`. Restore the file as fairjax wrote it.")
        return description

    def check(self, verb: str, description: Mapping[str, Any] = {}, *, overwrite: bool = False) -> None:
        """Refuses what `claim` would refuse, and creates nothing. Call it before any long work."""
        check_writable(self.path, self.path)
        is_ours = self.description(verb) is not None  # Locking would leave a file in any other folder.
        with self._locked() if is_ours else contextlib.nullcontext():
            self._accepted_description(verb, description, overwrite)

    @contextlib.contextmanager
    def claim(
        self, verb: str, description: Mapping[str, Any] = {}, *, overwrite: bool = False
    ) -> Iterator[dict[str, Any] | None]:
        """Locks the folder for one command, and yields the description that it held before, if any."""
        self.check(verb, description, overwrite=overwrite)
        output = OUTPUTS[verb]
        description_file = self.path / output.description_file
        with self._locked():
            before = self._accepted_description(verb, description, overwrite)
            if isinstance(output, Replaced):
                for name in (self.results.name, *output.optional_files, *output.lists):
                    (self.path / name).unlink(missing_ok=True)
                self._own_figures.remove()
                files.write_json(description_file, {"verb": verb, **description}, version=_FORMAT)
            elif before is None:
                files.write_json(description_file, {**description, **output.origin()}, version=_FORMAT)
            owns_all = isinstance(output, Resumed) and output.owns_all_files
            remove_dead_partials(self.path, lambda name: owns_all or self.path / name in vars(self).values())
            remove_dead_partials(self.figures, lambda name: True)
            yield before
            self._own_figures.seal()

    def _recorded_lists(self) -> dict[str, str]:
        return files.read_json(self._record_of_lists, version=_FORMAT) if self._record_of_lists.exists() else {}

    def _accepted_description(self, verb: str, wanted: Description, overwrite: bool) -> dict[str, Any] | None:
        """Applies the overwrite rule, and returns the stored description."""
        output, before, wanted = OUTPUTS[verb], self.description(verb), files.to_plain(wanted)
        if before is None:
            self._check_unused(output)
        elif isinstance(output, Resumed):
            if conflict := output.conflict(before, wanted):
                raise InputError(f"{self} {conflict}")
        elif before.get("verb") != verb:
            raise InputError(f"{self} holds the output of `fairjax {before.get('verb')}`. Choose another folder.")
        elif (changed := changed_fields(before, wanted)) and self.is_finished and not overwrite:
            raise InputError(
                f"{self} holds the output of another `fairjax {verb}` (it differs in: {changed}). "
                "Choose another folder, or add --overwrite."
            )
        else:
            self._check_lists(output)
        return before

    def _check_lists(self, output: Replaced) -> None:
        recorded, present = self._recorded_lists(), [name for name in output.lists if (self.path / name).is_file()]
        if changed := [name for name in present if recorded.get(name) != files.file_digest(self.path / name)]:
            raise InputError(
                f"{self} holds {' and '.join(changed)}, which fairjax did not write or which was edited since. "
                "Move it away, or choose another folder."
            )

    def _check_unused(self, output: Resumed | Replaced) -> None:
        if isinstance(output, Resumed):
            found = [path for path in self.path.glob("[!.]*") if not any(map(path.match, _LEFT_BY_CLUSTERS))]
            if found:
                raise InputError(f"{self} holds {found[0].name} but no {output.noun}. Choose a new or empty folder.")
            return
        reserved = [self.results, self.report, self.config, self.figures, self.metrics_table, self.replicates]
        reserved += [self.comparison_markdown, self.comparison_latex, self.comparison_table]
        reserved += [self.path / name for name in (*output.files, *output.optional_files, *output.lists)]
        if found := [path for path in reserved if os.path.lexists(path)]:
            raise InputError(f"{self} already holds {found[0].name}, from something else. Choose another folder.")

    @contextlib.contextmanager
    def _locked(self) -> Iterator[None]:
        """The operating system holds the lock for this process, so it cannot outlive a kill."""
        lock = filelock.FileLock(self.path / ".lock", blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another process is using {self}. Wait for it, or choose another folder.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {self}: {error.strerror}. Choose another folder.") from error
        try:
            yield
        finally:
            lock.release()
