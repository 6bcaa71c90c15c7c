"""Shows how far long work is: as a bar on a terminal, and as occasional lines in a log."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm
from tqdm.contrib.logging import logging_redirect_tqdm

_logger = logging.getLogger(__name__)
_SECONDS_BEFORE_SHOWING = 2
_SECONDS_BETWEEN_LINES = 15


@contextlib.contextmanager
def progress(what: str, total: int, done: int = 0, *, unit: str = "images") -> Iterator[Callable[..., None]]:
    """Yields `advance(count, note="")`, to call with each number of further units. An earlier command did `done`."""
    started, first = time.monotonic(), done
    due = started + _SECONDS_BEFORE_SHOWING
    is_live = sys.stderr.isatty()
    bar = tqdm(
        desc=what,
        total=total,
        initial=done,
        unit=f" {unit}",
        leave=False,
        delay=_SECONDS_BEFORE_SHOWING,
        disable=not is_live,
    )

    def advance(count: int, note: str = "") -> None:
        nonlocal done, due
        done += count
        now = time.monotonic()
        if is_live:
            bar.set_postfix_str(note, refresh=False)
            bar.update(count)
        elif count and now >= due:
            due, rate = now + _SECONDS_BETWEEN_LINES, (done - first) / (now - started)
            left = tqdm.format_interval((total - done) / rate)
            line = f"{what}: {done:,} of {total:,} {unit} ({done / total:.0%}), {rate:,.1f} a second, {left} left"
            _logger.info(f"{line}, {note}" if note else line)

    ours = logging.getLogger("fairjax")
    with bar, logging_redirect_tqdm([ours] if is_live and ours.handlers and not ours.propagate else []):
        yield advance
