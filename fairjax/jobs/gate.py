"""Holds results to limits, for a release pipeline."""

import dataclasses
import math
import numbers
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from fairjax.audit.gate.limits import Limit, Ruling, Verdict, judge, overall_verdict
from fairjax.errors import InputError
from fairjax.outputs.frames import as_frame
from fairjax.outputs.results import Results
from fairjax.report.display import as_brief, as_html
from fairjax.report.gate import gate_section
from fairjax.report.tables import DisplayTable

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, repr=False)
class Decision:
    """What `gate` returns. It is true only if the gate passes."""

    results: Results
    rulings: Sequence[Ruling]

    @property
    def status(self) -> int:
        """The command's exit status: 0 if every limit is met, 3 if one fails, and 4 for too little evidence."""
        return int(overall_verdict(self.rulings))

    @property
    def passed(self) -> bool:
        """Whether every limit is shown to be met."""
        return self.status == Verdict.PASSES

    def __bool__(self) -> bool:
        return self.passed

    def to_frame(self) -> "pd.DataFrame":
        """Returns a row for each limit on each metric, with its `verdict` and any `reasons`. It needs pandas."""
        return as_frame([ruling.as_record() for ruling in self.rulings], ["value", "low", "high"])

    def __repr__(self) -> str:
        section = gate_section(self.rulings)
        tables = [block for block in section.blocks if isinstance(block, DisplayTable)]
        rows = ("{} {}: {} {}. {}".format(*row) for row in tables[0].rows)
        return as_brief(section, rows)

    def _repr_html_(self) -> str:
        return as_html(gate_section(self.rulings))


def limits_of(bounds: Mapping[str, float], *, is_ceiling: bool) -> list[Limit]:
    if not isinstance(bounds, Mapping) or not all(isinstance(metric, str) for metric in bounds):
        raise InputError(f"Give limits by the metric's name, as in {{'fnmr/*': 0.05}}, and not as {bounds!r}.")
    for metric, bound in bounds.items():
        if not isinstance(bound, numbers.Real) or not math.isfinite(bound):
            raise InputError(f"The limit on {metric} is {bound!r}, but must be a finite number: 5% is 0.05.")
    return [Limit(metric, float(bound), is_ceiling) for metric, bound in bounds.items()]


def gate(results: Results, *, at_most: Mapping[str, float] = {}, at_least: Mapping[str, float] = {}) -> Decision:
    """Decides whether results meet some limits, as `--at-most` and `--at-least` do. The results are not changed.

    A limit passes only if the metric's whole 95% interval meets it, even in the worst case of what is missing, and if
    nothing puts the evidence in doubt. So a gate that does not pass may only lack data: `status` tells which.

    Args:
        results: of an audit, of `evaluate` or `probe`, or a run's `results`.
        at_most: limits by the metric's name, in which `*` is any text. A limit covers every audited attribute.
        at_least: the same, for metrics in which higher is better.

    Examples:
        >>> import numpy as np
        >>> from fairjax.audit import audit_embeddings
        >>> random, identity = np.random.default_rng(0), np.arange(400) // 2
        >>> embeddings = random.normal(size=(200, 16))[identity] + random.normal(0, 0.5, (400, 16))
        >>> results = audit_embeddings(embeddings, identity, {"site": identity % 2}, fmr=0.01)
        >>> gate(results, at_most={"fnmr/*": 0.3}).passed
        True
        >>> gate(results, at_least={"auc": 0.9999}).status
        3
    """
    if not isinstance(results, Results):
        raise InputError(f"`gate` takes Results, such as an audit's or `run.results`, not a {type(results).__name__}.")
    limits = limits_of(at_most, is_ceiling=True) + limits_of(at_least, is_ceiling=False)
    if not limits:
        raise InputError("A gate needs a limit, as in at_most={'fnmr/*': 0.05}.")
    for limit in limits:
        limit.check()
    return Decision(results, judge(limits, results))
