"""The failures that end a command with a message instead of a traceback, and the checks that raise them."""

import difflib
import errno
import math
import signal
from collections.abc import Iterable


class InputError(ValueError):
    """The user's files, flags or config are wrong. The message names the place and the remedy. Exit status 2."""


class RunError(RuntimeError):
    """Work that began with good input cannot go on. Exit status 1."""


class Interrupted(Exception):
    """A signal stopped the work, after it was saved. Exit status 128 plus the signal's number."""

    def __init__(self, number: int) -> None:
        super().__init__(f"stopped by {signal.Signals(number).name}, with the work saved. The same command resumes it.")
        self.status = 128 + number


def exit_status(error: BaseException) -> int:
    if isinstance(error, Interrupted):
        return error.status
    if isinstance(error, KeyboardInterrupt):
        return 128 + signal.SIGINT
    return 2 if isinstance(error, InputError) else 1


def is_out_of_memory(error: BaseException) -> bool:
    """Goes by the message too, because XLA has no exception class for it and Orbax and Grain wrap XLA's errors."""
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno == errno.ENOMEM):
        return True
    return "std::bad_alloc" in str(error) or ("RESOURCE_EXHAUSTED" in str(error) and "memory" in str(error).lower())


def format_names(names: Iterable[str], most: int = 6, separator: str = ", ") -> str:
    """Lists the first few names for a message, and counts the rest."""
    names = list(names)
    return separator.join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def describe_choices(given: str, choices: Iterable[str]) -> str:
    """Returns a sentence that suggests the nearest choice, if one is near, and lists the choices."""
    known = sorted(choices)
    near = difflib.get_close_matches(given, known, n=1)
    return (f"Did you mean {near[0]!r}? " if near else "") + f"Choose from: {format_names(known, 40)}."


def check_choice(name: str, value: str, choices: Iterable[str]) -> None:
    """Refuses a setting that is not one of `choices`."""
    known = list(choices)
    if value not in known:
        raise InputError(f"{name} cannot be {value!r}. {describe_choices(str(value), known)}")


def check_range(
    name: str,
    value: float,
    *,
    at_least: float = -math.inf,
    above: float = -math.inf,
    at_most: float = math.inf,
    below: float = math.inf,
) -> None:
    """Refuses a number that is outside the bounds or not finite."""
    if isinstance(value, str):
        raise InputError(f"{name} is the text {value!r}, but must be a number.")
    if not (at_least <= value <= at_most and above < value < below):
        bounds = {"at least": at_least, "above": above, "at most": at_most, "below": below}
        wanted = " and ".join(f"{word} {bound:.10g}" for word, bound in bounds.items() if math.isfinite(bound))
        raise InputError(f"{name} is {value}, but must be a finite number {wanted}".rstrip() + ".")
