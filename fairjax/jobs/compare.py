"""Sets models side by side, from their results or from their folders."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from fairjax.audit.gate.limits import Limit, Verdict, overall_verdict
from fairjax.comparison.entries import Folder, Model, load_entries, named_entries
from fairjax.comparison.findings import doubts_of, summarize
from fairjax.comparison.limits import check_order, judge_differences
from fairjax.comparison.output import records_of, sections_of
from fairjax.comparison.selection import Comparison, Display, arrange
from fairjax.comparison.side_by_side import difference_tables, value_tables
from fairjax.errors import InputError, format_names
from fairjax.jobs.gate import limits_of
from fairjax.outputs.frames import as_frame
from fairjax.report.display import as_brief, as_figures, as_html
from fairjax.report.gate import gate_section
from fairjax.report.page import Section

if TYPE_CHECKING:
    import pandas as pd

_NUMBERS = "mean seed_std low high difference difference_low difference_high test_error seed_error"


@dataclasses.dataclass(frozen=True, repr=False)
class Compared:
    """What `compare` returns. It is false if a limit is not shown to be met."""

    comparison: Comparison
    description: Mapping[str, Any]

    @property
    def status(self) -> int:
        """The command's exit status: 0 if every limit is met, 3 if one fails, and 4 for too little evidence."""
        return int(overall_verdict(self.comparison.rulings))

    @property
    def passed(self) -> bool:
        """Whether there are limits, and every one is shown to be met."""
        return bool(self.comparison.rulings and self)

    def __bool__(self) -> bool:
        return self.status == Verdict.PASSES

    @property
    def findings(self) -> list[str]:
        """A paragraph on each model: where it is better or worse than the baseline, beyond noise."""
        return summarize(self.comparison)

    @property
    def warnings(self) -> list[str]:
        """What a reader must know before trusting the comparison."""
        return [doubt.text for doubt in doubts_of(self.comparison)]

    def to_frame(self) -> "pd.DataFrame":
        """Returns the rows of comparison.csv: one for each model and metric. It needs pandas."""
        return as_frame(records_of(self.comparison), _NUMBERS.split())

    def figures(self) -> dict[str, Figure]:
        """Returns the report's plots as Matplotlib figures, by name."""
        return as_figures(("", section) for section in sections_of(self.comparison))

    def _overview(self) -> Section:
        tables = value_tables(self.comparison) + difference_tables(self.comparison, with_errors=False)
        labels = ", ".join(entry.label for entry in self.comparison.entries)
        if rulings := self.comparison.rulings:
            verdict = gate_section(rulings)
            return Section(f"{verdict.title} for {labels}", [*self.findings, *verdict.blocks], tone=verdict.tone)
        return Section(f"Comparison of {labels}", [*self.findings, *tables])

    def __repr__(self) -> str:
        return as_brief(self._overview(), doubts=doubts_of(self.comparison))

    def _repr_html_(self) -> str:
        return as_html(self._overview(), doubts_of(self.comparison))


def compare(
    models: Mapping[str, Model] | Sequence[Folder] | Folder,
    *,
    metrics: Sequence[str] = (),
    baseline: str | None = None,
    plot: Sequence[str] = (),
    decimals: int | None = None,
    at_most: Mapping[str, float] = {},
    at_least: Mapping[str, float] = {},
) -> Compared:
    """Gives 95% intervals on the differences between models, as `fairjax compare` does.

    Results on the same people are paired, which narrows the intervals. Rates at unlike operating points are not
    compared. `write_report` writes the page, with tables for a paper.

    Args:
        models: by name, each one's results, its run or folder, or a list of runs that differ only in their seeds.
            Or a list of runs and folders, which are then searched, pooled and named as by the command.
        metrics: names, in which `*` is any text. By default, the main ones.
        baseline: the model that the others are set against. By default, the first.
        plot: the two metrics of the plot of accuracy against fairness.
        decimals: in the tables for a paper.
        at_most: limits on each model's metric minus the baseline's, named as for `gate`. `status` is the verdict.
        at_least: the same, for metrics in which higher is better: `{"auc": -0.01}` allows a fall of 0.01.

    Examples:
        >>> import numpy as np
        >>> from fairjax.audit import audit_embeddings
        >>> random, identity = np.random.default_rng(0), np.arange(400) // 2
        >>> embeddings = random.normal(size=(200, 16))[identity] + random.normal(0, 0.7, (400, 16))
        >>> whole, half = (audit_embeddings(embeddings[:, :size], identity) for size in (16, 8))
        >>> compare({"whole": whole, "half": half}, metrics=["eer"]).findings[0]  # doctest: +ELLIPSIS
        'half is worse than whole beyond noise in eer (+0...).'
        >>> compare({"whole": whole, "half": half}, at_most={"eer": 0.01}).status
        3
    """
    if not models:
        raise InputError("There is nothing to compare. Give results by name, as in {'old': before, 'new': after}.")
    display = Display([metrics] if isinstance(metrics, str) else metrics, baseline, plot, decimals)
    limits = limits_of(at_most, is_ceiling=True) + limits_of(at_least, is_ceiling=False)
    return compare_within(models, display, limits)


def compare_within(
    models: Mapping[str, Model] | Sequence[Folder] | Folder, display: Display, limits: Sequence[Limit]
) -> Compared:
    if isinstance(models, Mapping):
        entries, doubts = named_entries(models)
        description: dict[str, Any] = {"models": {entry.label: [run.digest for run in entry.runs] for entry in entries}}
    else:
        folders = [models] if isinstance(models, str | os.PathLike) else models
        entries, doubts = load_entries(folders)
        description = {"folders": [str(Path(folder).expanduser().resolve()) for folder in folders]}
        first = description["folders"][0]
        within = [entry.label for entry in entries if entry.folders[0].path.resolve().is_relative_to(first)]
        if limits and display.baseline is None and len(within) > 1:
            raise InputError(
                f"{folders[0]} holds {format_names(within)}, and limits are on the change from one of them. "
                "Name it with --baseline."
            )
    if limits and display.baseline is None:
        check_order(entries)
    comparison = arrange(entries, doubts, display)
    return Compared(dataclasses.replace(comparison, rulings=judge_differences(limits, comparison.entries)), description)
