"""Trains a config to a finished run: resuming, the folder, training itself, and the report."""

import contextlib
import functools
import logging
import operator
import os
from collections.abc import Mapping
from typing import Any

import jax
from jax.sharding import Mesh
from ml_collections import ConfigDict

from fairjax.audit.classification.readability import Probes
from fairjax.config.loading import Config, checked
from fairjax.config.resuming import resumed_config
from fairjax.data.experiment import Data
from fairjax.data.verification import VerificationTask
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.jobs.finished_run import Run
from fairjax.jobs.writing import write_output
from fairjax.labels.reading import Reading
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.kinds import CODE_PREFIX
from fairjax.outputs.results import combine
from fairjax.registry import code_digest
from fairjax.report.output import brief_page
from fairjax.report.page import count_facts
from fairjax.training import hosts, run
from fairjax.training.compilation_cache import drop_unless_shared, keep_compiled_programs
from fairjax.training.devices import build_mesh
from fairjax.training.loop import Trained

_logger = logging.getLogger(__name__)


def train(
    config: ConfigDict,
    workdir: str | os.PathLike[str],
    *,
    host_count: int | None = None,
    host_index: int = 0,
    coordinator: str | None = None,
) -> Run:
    """Trains, evaluates and writes a report, as the command does. It resumes a stopped run and skips a finished one.

    Args:
        config: from `load_config`. It is not changed.
        workdir: the run's folder.
        host_count, host_index, coordinator: the flags `--hosts`, `--host-index` and `--coordinator`.

    Returns:
        The finished run, as `open_run` gives it.

    Raises:
        InputError: for bad input, or a folder that holds another run, before anything is written.
    """
    config, folder = checked(config), OutputFolder(workdir)
    if (host_count or 1) > 1 and config.train.parallel == "pmap":
        raise InputError("pmap trains on one host. For --hosts, set train.parallel=jit.")
    keep_compiled_programs()
    with hosts.joined(coordinator, host_count, host_index):
        drop_unless_shared()
        _finish(config, folder)
    return Run(folder, backbone=config.model.name)


def check_run(config: ConfigDict, folder: OutputFolder) -> None:
    """Refuses whatever `train` would, except a lack of devices. It reads the data, and writes and compiles nothing."""
    folder.check("train")
    config = resumed_config(checked(config), folder.description(), folder)
    folder.check("train", _description(config, run.prepare(config, folder)))


def _description(config: Config, prepared: run.Prepared) -> dict[str, Any]:
    """Returns what the folder keeps of a run, so that only the same config, data and code of the user's resume it."""
    data = prepared.data
    fingerprints = {"training": data.fingerprint} | {name: task.fingerprint() for name, task in data.tests.items()}
    for section in ("data", "model", "method"):
        if digest := code_digest(config[section].name):
            fingerprints[CODE_PREFIX + section] = digest
    described = {"name": config.origin.name, "variants": config.origin.variants, "config": config.to_dict()}
    if prepared.inherited:
        described["pretrained"] = prepared.inherited
    return {**described, "fingerprints": fingerprints}


def _finish(config: Config, folder: OutputFolder) -> None:
    with hosts.together():
        if hosts.is_leader():
            folder.check("train")
        config = resumed_config(config, folder.description(), folder)
        devices, batch_size, scope = config.train.devices, config.train.batch_size, config.model.batch_norm_scope
        mesh = build_mesh(devices=devices, batch_size=batch_size, batch_norm_scope=scope)
    with hosts.together():
        prepared = run.prepare(config, folder)
    for doubt in _doubts(prepared):
        _logger.warning(doubt)
    description = _description(config, prepared)
    fingerprints = description["fingerprints"]
    # Hosts that left out different validation images would embed different numbers of batches, and hang.
    hosts.check_same(
        config=config.to_dict(), data=[fingerprints, sorted(prepared.unreadable)], workdir=str(folder.path.absolute())
    )
    with contextlib.ExitStack() as held:
        with hosts.together():
            if hosts.is_leader():
                stored = held.enter_context(folder.claim("train", description))
                resumed_config(config, stored, folder)  # Another process may have begun a run here meanwhile.
        with hosts.together():
            if not folder.config.exists():
                raise InputError(f"{folder} lacks what host 0 wrote. Put it on a file system that all hosts share.")
        if hosts.share(folder.is_finished)[0]:
            _logger.info(f"{folder} holds this run, and it is finished.")
            return
        trained, results = run.train(prepared, mesh, folder)
        if hosts.is_leader():
            trained.speed.write(folder.speed, config.train.batch_size)
            _logger.info(f"Speed: {trained.speed.describe(config.train.batch_size)}.")
            unreadable = prepared.unreadable | trained.unreadable
            logged = [Doubt(text, stops_pass=False) for text in trained.warnings]
            counts = {"classes": prepared.data.num_classes, "unreadable_images": len(unreadable)}
            joined = combine(results, [*logged, *prepared.data.doubts, *_unreadable_doubts(unreadable)], counts)
            joined.title = str(config.origin)
            joined.facts = _facts(config, prepared.data, mesh, trained) | count_facts(counts)
            joined.sections["reading"] = _reading(prepared.data).notes()
            write_output(folder, joined, history=trained.history)
            if Probes.among(results):  # The table of metrics that follows cannot give their verdict.
                _logger.info("%s", brief_page(joined))
        hosts.share(None)  # JAX gives up on a host that is left behind for long.


def _doubts(prepared: run.Prepared) -> list[Doubt]:
    """Returns what is known before training, when it can still be put right."""
    of_tests = [doubt for task in prepared.data.tests.values() for doubt in getattr(task, "doubts", ())]
    return list(dict.fromkeys([*prepared.data.doubts, *of_tests]))


def _reading(data: Data) -> Reading:
    of_tests = [task.reading for task in data.tests.values() if isinstance(task, VerificationTask)]
    return functools.reduce(operator.or_, of_tests, data.reading)


def _unreadable_doubts(causes: Mapping[str, str]) -> list[Doubt]:
    text = f"{len(causes):,} images cannot be read. Training replaces such an image, and no test scores it."
    named = " ".join(f"Cannot read {name}: {cause}." for name, cause in sorted(causes.items()))
    return [Doubt(text, stops_pass=False, private=named)] if causes else []


def _facts(config: Config, data: Data, mesh: Mesh, trained: Trained) -> dict[str, str]:
    """Returns what the report lists about the run."""
    several = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    facts = {
        "Method": config.method.name,
        "Backbone": f"{config.model.name} in {config.model.dtype}, with {config.model.batch_norm_scope} BatchNorm",
        "Seed": str(config.seed),
        "Weights": f"after epoch {trained.epoch} of {config.train.epochs}",
        "Devices": f"{mesh.size} × {mesh.devices.flat[0].device_kind}{several}, {config.train.parallel}",
        "Speed": trained.speed.describe(config.train.batch_size),
        "Training data": data.splits["train"].origin if "train" in data.splits else "",
    }
    for name, task in data.tests.items():
        if isinstance(task, VerificationTask):
            facts[f"Test data ({name})"] = task.dataset.origin
    return {name: fact for name, fact in facts.items() if fact}
