"""What an evaluation found: an estimate of each metric, overall and by group."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from fairjax.doubts import Doubt
from fairjax.labels.reading import Reading
from fairjax.outputs.frames import as_frame
from fairjax.outputs.metrics import Metric, metric_named

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

Interval = tuple[float | None, float | None]


@dataclasses.dataclass(frozen=True)
class MetricKey:
    """Says what a figure measures. `str(key)` is its name in results.json, such as `heldout/eer/African`.

    Attributes:
        metric: such as "eer".
        group: the group that it is measured on, if it is not measured on everyone.
        attribute: the attribute whose groups it compares, as in `eer_std/gender`. Empty for the main groups.
        evaluator: the test set, where results hold several.
    """

    metric: str
    group: str = ""
    attribute: str = ""
    evaluator: str = ""

    def __str__(self) -> str:
        return "/".join(part for part in (self.evaluator, self.metric, self.group, self.attribute) if part)

    @property
    def about(self) -> Metric:
        """The metric's row in the table of metrics."""
        return metric_named(self.metric)


class ErrorCount(TypedDict):
    errors: int
    pairs: int


class Chance(TypedDict):
    """The spread that equal groups typically show, and the one that they exceed one time in twenty."""

    median: float | None
    limit: float | None


@dataclasses.dataclass(frozen=True)
class Estimate:
    """One figure and what is known about it. Each field after `replicates` is a section of `Results.notes`.

    Attributes:
        value: rates are fractions, and an undefined value is None.
        interval: 95%. An end that the data do not bound is None.
        replicates: the value on each resample of the evaluation set, which `compare` pairs between models.
        errors: the counts behind an error rate.
        too_few_errors: whether it rests on too few errors or people to judge.
        chance: what equal groups would give for a spread.
        beyond_noise: for a ratio, whether some two groups are shown to differ.
        groups: the groups that a spread is meant to cover.
        left_out: those of them that lack the pairs for it.
        tolerance: how far the value may be from the exact one.
        lower_bound: for a ratio that is undefined because a group has no errors, the least that the rates imply.
    """

    value: float | None
    interval: Interval | None = None
    replicates: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)
    errors: ErrorCount | None = None
    too_few_errors: bool = False
    chance: Chance | None = None
    beyond_noise: bool | None = None
    groups: list[str] | None = None
    left_out: list[str] | None = None
    tolerance: float | None = None
    lower_bound: float | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "too_few_errors", bool(self.too_few_errors))  # NumPy's False is not Python's.

    def as_record(self, key: MetricKey) -> dict[str, Any]:
        low, high = self.interval or (None, None)
        return {
            "metric": str(MetricKey(key.metric, evaluator=key.evaluator)),
            "group": key.group,
            "value": self.value,
            "low": low,
            "high": high,
            "attribute": key.attribute,
            "too_few_errors": self.too_few_errors,
        }


NOTE_SECTIONS = tuple(field.name for field in dataclasses.fields(Estimate)[3:])


@dataclasses.dataclass(repr=False)
class Results:
    """The outcome of an evaluation.

    Read it as `overall["eer"]`, `by_group["eer"]["African"]` and `by_attribute["eer_std"]["gender"]`, which give an
    estimate. That has a `value`, a 95% `interval`, and the fields `errors`, `too_few_errors`, `chance`, `beyond_noise`,
    `groups`, `left_out`, `lower_bound` and `tolerance`, which are as in results.json.

    `metrics` and `intervals` hold the same figures by their names in results.json, as in `metrics["fnmr/African"]`.
    `notes` holds its other sections, and `warnings` its warnings. All four are copies.

    Attributes:
        estimates: every figure. Add to them with `add`.
        doubts: what a reader must know before trusting the figures.
        sections: the parts of results.json that belong to no one estimate, such as `counts`, `omitted` and `limits`.
        details: whatever the report needs to draw this kind of evaluation. It is not stored.
        fingerprint: equal only where the evaluation set, and so the resamples, are the same. None if unknown.
        title, facts: the report's title, and what it says was tested. They are not stored.
        request: the options that say what was measured, such as `fmr`. A folder's description stores them.
    """

    estimates: dict[MetricKey, Estimate] = dataclasses.field(default_factory=dict)
    doubts: list[Doubt] = dataclasses.field(default_factory=list)
    sections: dict[str, Any] = dataclasses.field(default_factory=dict)
    details: object = None
    fingerprint: str | None = None
    title: str = ""
    facts: dict[str, str] = dataclasses.field(default_factory=dict)
    request: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        self._keys = {str(key): key for key in self.estimates}

    def add(self, key: MetricKey | str, estimate: Estimate) -> None:
        """Records an estimate in place of any earlier one. A new plain name is an overall metric."""
        key = self._keys.setdefault(str(key), key if isinstance(key, MetricKey) else MetricKey(key))
        self.estimates[key] = estimate

    def record(self, reading: Reading) -> None:
        """Adds how the input was read, and the doubts about that."""
        self.doubts += reading.doubts
        if notes := reading.notes():
            self.sections["reading"] = notes

    def __contains__(self, key: MetricKey | str) -> bool:
        return str(key) in self._keys

    def estimate(self, key: MetricKey | str) -> Estimate:
        return self.estimates[self._keys[str(key)]]

    def key(self, name: str) -> MetricKey:
        return self._keys.get(name, MetricKey(name))

    def fingerprint_of(self, key: MetricKey | str) -> str | None:
        """Returns the fingerprint of the set on which a metric was measured."""
        return self.sections.get("fingerprints", {}).get(self.key(str(key)).evaluator, self.fingerprint)

    @property
    def metrics(self) -> dict[str, float | None]:
        return {name: self.estimates[key].value for name, key in self._keys.items()}

    @property
    def intervals(self) -> dict[str, Interval]:
        return self._by_name("interval")

    @property
    def replicates(self) -> dict[str, np.ndarray]:
        return self._by_name("replicates")

    @property
    def notes(self) -> dict[str, Any]:
        """The `sections`, and one more for each further field of the estimates."""
        return {field: self._by_name(field) for field in NOTE_SECTIONS} | self.sections

    @property
    def warnings(self) -> list[str]:
        """The text of each doubt."""
        return list(dict.fromkeys(doubt.text for doubt in self.doubts))

    def _by_name(self, field: str) -> dict[str, Any]:
        """Returns one field of the estimates that set it."""
        unset = getattr(Estimate, field)
        fields = {name: getattr(self.estimates[key], field) for name, key in self._keys.items()}
        return {name: value for name, value in fields.items() if value is not unset}

    @property
    def overall(self) -> dict[str, Estimate]:
        """The metrics of everyone, and the spreads across the main groups."""
        return {str(key): estimate for key, estimate in self.estimates.items() if not key.group and not key.attribute}

    @property
    def by_group(self) -> dict[str, dict[str, Estimate]]:
        """By metric, and then by group."""
        return self._split_by("group")

    @property
    def by_attribute(self) -> dict[str, dict[str, Estimate]]:
        """By metric, and then by the attribute whose groups it compares."""
        return self._split_by("attribute")

    def _split_by(self, field: str) -> dict[str, dict[str, Estimate]]:
        table: dict[str, dict[str, Estimate]] = {}
        for key, estimate in self.estimates.items():
            if getattr(key, field):
                metric = MetricKey(key.metric, evaluator=key.evaluator)
                table.setdefault(str(metric), {})[getattr(key, field)] = estimate
        return table

    @property
    def digest(self) -> str:
        """Tells these figures from others."""
        return hashlib.sha256(
            repr([(name, value and float(value)) for name, value in self.metrics.items()]).encode()
        ).hexdigest()

    def to_frame(self) -> "pd.DataFrame":
        """Returns a row for each metric and group. It needs pandas.

        The columns are `metric`, `group`, `value`, the `low` and `high` ends of the 95% interval, the `attribute` whose
        groups a spread compares, and `too_few_errors`. The group is "" for everyone, and what is undefined is NaN.
        """
        return as_frame([found.as_record(key) for key, found in self.estimates.items()], ["value", "low", "high"])

    # Python and Jupyter look for these three on the object, so they alone reach up to the report, when first used.

    def figures(self) -> "dict[str, Figure]":
        """Returns the report's plots as Matplotlib figures, by name. Results that were read from a folder have none."""
        from fairjax.report.display import results_figures

        return results_figures(self)

    def __repr__(self) -> str:
        from fairjax.report.display import results_brief

        return results_brief(self)

    def _repr_html_(self) -> str:
        from fairjax.report.display import results_html

        return results_html(self)


@dataclasses.dataclass(frozen=True)
class Parts:
    """The `details` of combined results: each evaluator's own, and the doubts that concern them all."""

    results: Mapping[str, Results]
    doubts: Sequence[Doubt] = ()


def parts_of(results: Results) -> Parts:
    return results.details if isinstance(results.details, Parts) else Parts({"": results})


def combine(results: Mapping[str, Results], doubts: Sequence[Doubt] = (), counts: Mapping[str, int] = {}) -> Results:
    """Joins the results of several evaluators. Each one's name, unless it is empty, prefixes what it found."""
    fingerprints = {evaluator: found.fingerprint for evaluator, found in results.items()}
    joined = Results(doubts=list(doubts), sections={"counts": dict(counts), "fingerprints": fingerprints})
    joined.details = Parts(results, doubts)
    for evaluator, found in results.items():
        prefix = f"{evaluator}/" if evaluator else ""
        for key, estimate in found.estimates.items():
            joined.add(
                dataclasses.replace(key, evaluator=prefix + key.evaluator if key.evaluator else evaluator), estimate
            )
        for section, notes in found.sections.items():
            joined.sections.setdefault(section, {}).update({prefix + name: note for name, note in notes.items()})
        lead = f"{evaluator}: " if evaluator else ""
        joined.doubts += [dataclasses.replace(doubt, text=lead + doubt.text) for doubt in found.doubts]
    joined.doubts = list(dict.fromkeys(joined.doubts))
    return joined


def defined(value: Any) -> float | None:
    """Returns a float, or None for what is missing, NaN or infinite."""
    return float(value) if value is not None and np.isfinite(value) else None
