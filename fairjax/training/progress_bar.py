"""Shows the loss, the speed and the time left: as a bar on a terminal, as occasional lines in a file."""

import sys
import time

from tqdm import tqdm

from fairjax.training.hosts import is_leader

_SECONDS_BETWEEN_LINES = 30


class ProgressBar:
    """Counts images, from `step` of `total_steps`. Only the leader shows anything."""

    def __init__(self, step: int, total_steps: int, batch_size: int) -> None:
        self._first, self._total, self._batch_size = step, total_steps, batch_size
        self._started = self._shown = 0.0
        self._live = sys.stderr.isatty() and is_leader()
        self._bar = tqdm(
            initial=step, total=total_steps, disable=not self._live, bar_format="{percentage:3.0f}%|{bar}| {desc}"
        )

    def update(self, step: int, epoch: int, loss: float, input_share: float | None) -> None:
        if not is_leader():
            return
        now = time.monotonic()
        if not self._started:  # The first step is mostly compilation, so the clock starts after it.
            self._first, self._started = step, now
            return
        rate = (step - self._first) / max(now - self._started, 1e-9)
        text = (
            f"epoch {epoch}, step {step}/{self._total}, loss {loss:.4g}, {rate * self._batch_size:,.0f} images/s, "
            f"{tqdm.format_interval((self._total - step) / rate)} left"
            + ("" if input_share is None else f", {input_share:.0%} waiting for input")
        )
        if self._live:
            self._bar.set_description_str(text, refresh=False)
            self._bar.update(step - self._bar.n)
        elif now - self._shown > _SECONDS_BETWEEN_LINES or step == self._total:
            self._shown = now
            print(text, file=sys.stderr, flush=True)

    def close(self) -> None:
        self._bar.close()
