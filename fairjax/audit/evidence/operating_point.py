"""Checks that the shared threshold is a usable one, and that the rates at it rest on enough."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fairjax.audit.intervals.rates import MIN_ERRORS, MIN_IDENTITIES, Rate
from fairjax.doubts import Doubt
from fairjax.errors import format_names


class Task(NamedTuple):
    """The names of the rate of false accepts and of false rejects, and of the trials of the first."""

    accepts: str
    rejects: str
    strangers: str


# The most false accepts and false rejects that a usable threshold gives. Scores on the wrong scale give more, and the
# ratio of two large rates is near 1 however unfair the model is.
USABLE = (0.5, 0.9)
USABLE_IF_GIVEN = (0.25, 0.5)


def check_operating_point(
    task: Task,
    rates: Mapping[str, Mapping[str, Rate]],
    threshold: float,
    target: float | None,
    usable: tuple[float, float] = USABLE,
) -> Iterator[Doubt]:
    """Takes `rates` by group, with everyone under "". `target` is what the threshold was fitted to, if it was."""
    accepts, name = rates[""].get(task.accepts), task.accepts.upper()
    if accepts and target is not None:
        expected = target * accepts.trials
        if expected < MIN_ERRORS:
            text = (
                f"{accepts.trials:,} {task.strangers} are too few to fit a threshold to an {name} of {target:g}. "
                f"Use a higher {name}, or at least {round(MIN_ERRORS / target):,} of them."
            )
            # With under one, the threshold that has this rate may lie anywhere above the highest score.
            yield Doubt(text, stops_pass=expected < 1, at_threshold=True)
        elif accepts.errors + MIN_ERRORS < expected / 2:
            text = (
                f"So many {task.strangers} tie at one score that no threshold has an {name} of {target:g}. "
                f"The threshold lies above them, at an {name} of {accepts.value:.3g}."
            )
            yield Doubt(text, stops_pass=False, at_threshold=True)
    for metric, most in ((task.accepts, max(usable[0], target or 0)), (task.rejects, usable[1])):
        if past := [label for label, own in rates.items() if metric in own and own[metric].bounds()[0] > most]:
            where = "overall" if "" in past else f"in {format_names(past)}"
            text = (
                f"At the threshold {threshold:g} the {metric.upper()} is over {most:.0%} {where}, which is no usable "
                "operating point. Check the model, and that every score has the threshold's scale."
            )
            yield Doubt(text, stops_pass=True, at_threshold=True)
    groups = {label: own for label, own in rates.items() if label}
    if few := [label for label, own in groups.items() if any(rate.too_few for rate in own.values())]:
        text = f"Too few errors to judge some rates (under {MIN_ERRORS} errors or {MIN_IDENTITIES} people): "
        yield Doubt(f"{text}{format_names(few)}.", stops_pass=False)
    if lacking := [label for label, own in groups.items() if not {task.accepts, task.rejects} <= own.keys()]:
        text = f"Some rates are undefined, for want of one kind of trial: {format_names(lacking)}."
        yield Doubt(f"{text} No limit on those passes.", stops_pass=False)
