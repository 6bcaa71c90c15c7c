"""The training loop: steps, epochs, logs and checkpoints, in an order that makes any stop safe to resume."""

import contextlib
import dataclasses
import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax

from fairjax.data.experiment import Batch
from fairjax.data.pipeline.unreadable import UnreadableTally
from fairjax.errors import InputError, Interrupted, RunError
from fairjax.files import to_plain
from fairjax.methods.method import Logs
from fairjax.outputs.folder import OutputFolder
from fairjax.progress import progress
from fairjax.training.checkpoints import Checkpoints, saved_steps
from fairjax.training.hosts import Poll, is_leader, share, together
from fairjax.training.metrics_log import MetricsLog, NoLog
from fairjax.training.signals import StopRequest
from fairjax.training.speed import Speed, Stopwatch
from fairjax.training.state import Progress
from fairjax.training.step import all_finite
from fairjax.training.trainer import Trainer

_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Trained:
    """The outcome of training.

    Attributes:
        variables: the best epoch's under early stopping, else the last one's. `epoch` says which that was.
        warnings: what the method has to say of the run as it ended.
    """

    variables: dict[str, Any]
    epoch: int
    history: Sequence[Logs]
    warnings: list[str]
    unreadable: dict[str, str]
    speed: Speed


class Loop:
    """One process's share of a run: from the newest checkpoint in the folder, or from the start.

    Hosts must make the same calls in the same order. So a signal, the clock or a bad image, which only one host
    sees, takes effect through a poll of all hosts.
    """

    def __init__(self, trainer: Trainer, folder: OutputFolder) -> None:
        self._trainer, self._settings = trainer, trainer.settings
        self._checkpoints = Checkpoints(folder.checkpoints, keep=self._settings.checkpoint.keep)
        self._step = self._saved_step = share(max(saved_steps(folder.checkpoints), default=0))[0]
        if self._step:
            stored, self._progress = self._checkpoints.restore(self._step, trainer.stored_state())
            self._state = trainer.layout.from_stored(stored)
            _logger.info(f"Resuming from step {self._step}.")
        else:
            self._state, self._progress = trainer.initial_state(), Progress()
        self._saved_at = time.monotonic()
        images = trainer.steps_per_epoch * self._settings.train.batch_size
        self._tally = UnreadableTally(images, self._settings.loader.max_unreadable, self._progress.unreadable)
        with together():
            self._log = MetricsLog(folder, self._progress.log_bytes) if is_leader() else NoLog()
        self._poll = Poll(trainer.layout.mesh, 0, -1, 0)
        profile_steps = self._settings.train.profile_steps if is_leader() else 0
        self._stopwatch = Stopwatch(self._progress.speed, folder.profile, profile_steps)
        self._bar = contextlib.ExitStack()
        self._advance: Callable[..., None] | None = None
        self._stop, self._overdue = StopRequest(), False
        self._unread: tuple[int, Logs] | None = None
        self._warned: set[str] = set()
        self._refusal: InputError | None = None

    def run(self) -> Trained:
        with self._stop, contextlib.ExitStack() as closing:
            for part in (self._log, self._bar, self._checkpoints, self._stopwatch):
                closing.callback(part.close)
            try:
                self._finish_epoch()
                self._take_steps()
            except Interrupted:
                self._save()
                raise
            self._save()
        if number := max(share(self._stop.number)):
            raise Interrupted(number)
        epochs = self._step // self._trainer.steps_per_epoch
        if self._step < self._trainer.total_steps:
            _logger.info(f"Stopped after epoch {epochs}, as {self._settings.train.monitor} no longer improves.")
        variables, best_epoch = self._state.best or self._state.variables, epochs - self._progress.stale_epochs
        causes, speed = self._tally.causes, self._progress.speed
        return Trained(variables, best_epoch, self._log.records, self._diagnose(), causes, speed)

    def _take_steps(self) -> None:
        trainer, checkpoint = self._trainer, self._settings.checkpoint
        steps = range(self._step, trainer.total_steps)
        if not steps or self._is_out_of_patience():
            return
        self._state = trainer.begin(self._state, self._take_in)
        batches = trainer.batches(steps)
        with contextlib.closing(batches):
            while self._step < trainer.total_steps and not self._is_out_of_patience():
                try:
                    batch = self._stopwatch.begin_step(batches, self._state.step)
                except RunError:
                    # Several hosts cannot save, because the others have gone on to the next step.
                    if jax.process_count() == 1:
                        self._stop.check()  # The worker may have died of a signal to the whole process group.
                        self._save()
                    raise
                self._take_in(batch)
                self._state, logs = trainer.step(self._state, batch.arrays)
                logs["learning_rate"] = trainer.learning_rate(self._step)
                self._step += 1
                # The step before is read only now, so the devices always have one to work on.
                self._read_logs()
                self._unread = self._step, logs
                epoch, position = divmod(self._step, trainer.steps_per_epoch)
                ends_epoch = position == 0
                self._stopwatch.end_step(self._state.step, pausing=self._overdue or ends_epoch)
                self._checkpoints.wait(block=False)
                if ends_epoch:
                    self._read_logs()
                    self._check_weights()
                    self._finish_epoch()
                if self._overdue or (ends_epoch and epoch % checkpoint.every_epochs == 0):
                    self._save()

    def _is_out_of_patience(self) -> bool:
        return 0 < self._settings.train.patience <= self._progress.stale_epochs

    def _take_in(self, batch: Batch) -> None:
        """Counts a batch's unreadable images, and polls the hosts on whether to stop or to save."""
        try:
            self._tally.add(batch.unreadable)
        except InputError as error:
            self._refusal = self._refusal or error
        overdue = time.monotonic() - self._saved_at >= self._settings.checkpoint.every_seconds
        # A vote to save names the checkpoint that it found too old, since it may be read after a newer one.
        votes = self._stop.number, self._saved_step if overdue else -1, self._refusal is not None
        number, too_old, refused = self._poll(*votes)
        self._overdue = too_old == self._saved_step
        if refused:
            self._raise_any_refusal()
        if number:
            raise Interrupted(number)

    def _raise_any_refusal(self) -> None:
        with together():
            if self._refusal:
                raise self._refusal

    def _read_logs(self) -> None:
        """Checks and logs the step whose values have not been fetched from the devices yet."""
        if self._unread is None:
            return
        (step, logs), self._unread = self._unread, None
        loss, epoch = float(logs["loss"]), math.ceil(step / self._trainer.steps_per_epoch)
        if not math.isfinite(loss):
            raise self._divergence(f"The loss is {loss} at step {step}")
        if self._advance:
            speed = self._progress.speed.describe(self._settings.train.batch_size)
            self._advance(1, f"epoch {epoch}, loss {loss:.4g}, {speed}")
        elif is_leader():  # The first step is mostly compilation, so the clock starts after it.
            self._advance = self._bar.enter_context(progress("training", self._trainer.total_steps, step, unit="steps"))
        ends_epoch = step % self._trainer.steps_per_epoch == 0
        if step == 1 or step % self._settings.train.log_every == 0 or ends_epoch:
            record = {"step": step, "epoch": epoch, **to_plain(jax.device_get(logs))}
            if ends_epoch:
                self._progress.open_epoch = record
            else:
                self._log.write(record)

    def _finish_epoch(self) -> None:
        """Validates and refreshes after an epoch, unless that is done. A resumed run redoes it after a signal."""
        if self._progress.open_epoch is None:
            return
        state, logs = self._trainer.end_epoch(self._state, self._take_in)
        self._state = self._trainer.track_best(state, self._progress, logs)
        self._log.write(self._progress.open_epoch | logs)
        self._progress.open_epoch = None
        for warning in self._diagnose():
            if warning not in self._warned:
                self._warned.add(warning)
                _logger.warning(warning)

    def _diagnose(self) -> list[str]:
        epochs = [record for record in self._log.records if record["step"] % self._trainer.steps_per_epoch == 0]
        return self._trainer.method.diagnose(epochs) if self._trainer.method.diagnose and epochs else []

    def _check_weights(self) -> None:
        if not all_finite(self._state):
            raise self._divergence(f"The weights are not finite after step {self._step}")

    def _divergence(self, finding: str) -> RunError:
        kept = f"The checkpoint of step {self._saved_step} is intact." if self._saved_step else "Nothing was saved."
        return RunError(
            f"{finding}. Likely causes: optimizer.learning_rate is too high, there is no warm-up "
            f"(optimizer.warmup_steps) or clipping (optimizer.clip_norm), or the batch is very small. {kept}"
        )

    def _save(self) -> None:
        self._read_logs()
        self._raise_any_refusal()  # The poll answers a step late, so it has not yet reported the last batch.
        if self._step == self._saved_step:
            return
        self._check_weights()
        speed = self._progress.speed
        for causes, waited in share((self._tally.causes, speed.input_seconds)):
            self._tally.add(causes)
            speed.input_seconds = max(speed.input_seconds, waited)  # All wait for the slowest reader.
        self._progress.log_bytes, self._progress.unreadable = self._log.sync(), self._tally.causes
        self._checkpoints.save(self._step, self._trainer.layout.to_stored(self._state), self._progress)
        self._saved_step, self._saved_at = self._step, time.monotonic()
