"""The demo's studies: each method beside its baseline, on data that needs no download."""

import dataclasses
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from fairjax.comparison.output import write_comparison
from fairjax.comparison.selection import Comparison, Display, load_comparison
from fairjax.config.loading import Config, load_config
from fairjax.config.resuming import resumed_config
from fairjax.data.experiments.demo_faces import TWO_GROUPS, TwoGroupSettings
from fairjax.errors import InputError
from fairjax.jobs.finished_run import Run
from fairjax.jobs.train import train
from fairjax.outputs.folder import OutputFolder
from fairjax.settings import from_config

_logger = logging.getLogger(__name__)
Trained = Sequence[tuple[Config, Run]]


def _coefficients_by_group(trained: Trained) -> str:
    """Says how far LabellessFace's last margins set the two groups apart."""
    runs = [(config, run) for config, run in trained if config.method.name == "labellessface"]
    groups = from_config(TwoGroupSettings, runs[0][0], "data").train_groups
    coefficients = np.array([run.state.method["coefficients"] for _, run in runs])
    means = {name: coefficients[:, groups == code].mean() for code, name in enumerate(TWO_GROUPS)}
    listing = " and ".join(f"{mean:.2f} in the {name} group" for name, mean in means.items())
    return f"Its margin coefficients end at a mean of {listing}."


@dataclasses.dataclass(frozen=True)
class Study:
    """Variants of one config.

    Attributes:
        introduction: what the reader should know before the results. It states none of them.
        variants: those that all runs share, besides the `size`.
        methods: the baseline first, then the method on show, then any others.
        metrics: by name, what to call each in a sentence.
        remark: returns one more finding, given the runs.
    """

    folder: str
    title: str
    introduction: str
    config: str
    size: str
    methods: tuple[str, ...]
    metrics: Mapping[str, str]
    variants: tuple[str, ...] = ()
    seeds: int = 1
    remark: Callable[[Trained], str] | None = None

    def configs(self, *, smoke: bool) -> dict[str, Config]:
        """Returns each run's config by the name of its folder."""
        shared = ",".join([*self.variants, "smoke" if smoke else self.size])
        configs = {}
        for seed in range(1 if smoke else self.seeds):
            for method in self.methods:
                name = f"{method},seed={seed}" if self.seeds > 1 else method
                # One device, so that the batch need not divide by the number of GPUs.
                configs[name] = load_config(f"{self.config}:{shared},{method}", {"seed": seed, "train.devices": 1})
        return configs


STUDIES = (
    Study(
        folder="few-shot-faces",
        title="LabellessFace on a few-shot group, a setting chosen because margins matter in it",
        introduction=(
            "The identities are generated, and those of the affected group have few training images.\n"
            "`oracle` sets its margins from the true groups, which LabellessFace never sees. Lower is better.\n"
            "Other data may gain nothing: docs/methods/labellessface.md says when to expect a gain."
        ),
        config="labellessface_demo",
        variants=("few_shot",),
        size="cpu",
        methods=("arcface", "labellessface", "oracle"),
        seeds=3,
        metrics={
            "heldout/eer_std": "half the gap between the groups",
            "heldout/eer/affected": "the affected group's EER",
            "heldout/eer/reference": "the reference group's EER",
            "heldout/eer": "the overall EER",
        },
        remark=_coefficients_by_group,
    ),
    Study(
        folder="digits",
        title="UOWReg on coloured digits",
        introduction="The digit (target) should stay readable, and the colour (bias) fall to 0.5.",
        config="uowreg_cmnist",
        size="demo",
        methods=("ow", "uowreg"),
        metrics={"knn/target_accuracy": "the digit's accuracy", "knn/bias_accuracy": "the colour's accuracy"},
    ),
)


@dataclasses.dataclass(frozen=True)
class Outcome:
    """A finished study. `findings` are lines of text, all computed from its runs."""

    study: Study
    folder: OutputFolder
    comparison: Comparison
    findings: list[str]


def verdicts(comparison: Comparison, metrics: Mapping[str, str]) -> list[str]:
    """Says, of each metric, which way the second entry differs from the first, if that is beyond noise."""
    baseline, method = comparison.entries[:2]
    lines = [f"{method.label} against {baseline.label}:"]
    for metric, name in metrics.items():
        difference = comparison.difference(method, metric)
        if difference is None or difference.interval is None or difference.too_few:
            lines.append(f"  {name} cannot be judged on these runs")
        elif difference.beyond_noise:
            lines.append(f"  {name} is {'lower' if difference.value < 0 else 'higher'}, beyond noise")
        else:
            lines.append(f"  {name} does not differ beyond noise")
    return lines


def _check(study: Study, folder: OutputFolder, *, smoke: bool) -> None:
    stored = folder.description("demo") or {}
    if stored.get("smoke", smoke) != smoke:
        raise InputError(f"{folder} holds a demo {'without' if smoke else 'with'} --smoke. Choose another --workdir.")
    folder.check("demo", {"smoke": smoke})
    for name, config in study.configs(smoke=smoke).items():
        run = OutputFolder(folder.path / name)
        resumed_config(config, run.description(), run)


def _run(study: Study, folder: OutputFolder, *, smoke: bool) -> Outcome:
    trained = []
    for name, config in study.configs(smoke=smoke).items():
        _logger.info("Training %s in %s", config.origin, folder.path / name)
        trained.append((config, train(config, folder.path / name)))
    comparison = load_comparison([run.folder.path for _, run in trained], Display(list(study.metrics)))
    with folder.claim("demo", {"smoke": smoke}):
        write_comparison(folder, comparison, title=study.title)
    findings = verdicts(comparison, study.metrics)
    if study.remark:
        findings.append(study.remark(trained))
    return Outcome(study, folder, comparison, findings)


def run_demo(workdir: Path, *, smoke: bool) -> Iterator[Outcome]:
    """Trains or resumes each study in a subfolder. Folders that hold something else are refused before any training."""
    folders = [OutputFolder(workdir / study.folder) for study in STUDIES]
    for study, folder in zip(STUDIES, folders, strict=True):
        _check(study, folder, smoke=smoke)
    for study, folder in zip(STUDIES, folders, strict=True):
        yield _run(study, folder, smoke=smoke)
