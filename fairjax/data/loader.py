"""Grain pipelines that read batches ahead of their use: a feed's for training, a data set's in order."""

import contextlib
import inspect
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Iterator

import grain
import numpy as np
from tqdm import tqdm

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import WHOLE, Batch, Feed, Part
from fairjax.data.images import UnreadableImage
from fairjax.data.unreadable import UnreadableTally
from fairjax.errors import RunError


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _start_worker(index: int, count: int) -> None:
    # Ctrl-C reaches the whole process group, and it is the trainer's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _read_part(feed: Callable[..., Batch], step: int, part: Part) -> Batch:
    if part == WHOLE:
        return feed(step)
    if "part" in inspect.signature(feed).parameters:
        return feed(step, part=part)
    batch = feed(step)
    return Batch({name: part.of(values) for name, values in batch.arrays.items()}, batch.unreadable)


def training_batches(
    feed: Feed, steps: range, *, threads: int, workers: int, part: Part = WHOLE
) -> Generator[Batch, None, None]:
    """Yields `part` of each step's batch, read by `threads` threads in this process or in each of `workers` others."""
    # Workers pass arrays through shared memory only where they find them in plain containers.
    batches = grain.MapDataset.range(steps.start, steps.stop).map(lambda step: vars(_read_part(feed, step, part)))
    pipeline = batches.to_iter_dataset(grain.ReadOptions(num_threads=threads, prefetch_buffer_size=2 * threads))
    if workers:
        options = grain.MultiprocessingOptions(num_workers=workers, per_worker_buffer_size=2)
        pipeline = pipeline.mp_prefetch(options, worker_init_fn=_start_worker)
    with contextlib.closing(iter(pipeline)) as iterator:
        try:
            for batch in iterator:
                yield Batch({name: np.array(values) for name, values in batch["arrays"].items()}, batch["unreadable"])
        except RuntimeError as error:
            if "terminated unexpectedly" not in str(error):
                raise
            raise RunError(
                "A loader worker died. The system may have killed it for want of memory or of room in /dev/shm. "
                "Run the same command to resume, perhaps with fewer data.workers."
            ) from error


def ordered_batches(dataset: Dataset, batch_size: int, *, part: Part = WHOLE) -> Iterator[Batch]:
    """Yields every example once, in order, in batches of one size, or `part` of each such batch.

    The array `valid` is false for unreadable images and for the padding of the last batch.
    """

    def read(start: int) -> Batch:
        wanted = part.of(np.arange(start, start + batch_size, dtype=np.int32))
        index = np.minimum(wanted, len(dataset) - 1)
        images, valid = np.zeros((len(index), *dataset.frame.shape), np.uint8), np.zeros(len(index), bool)
        unreadable = {}
        for row, example in enumerate(wanted[wanted < len(dataset)].tolist()):
            try:
                images[row], valid[row] = dataset.image(example), True
            except UnreadableImage as error:
                unreadable[dataset.name(example)] = str(error)
        fields = {name: values[index] for name, values in dataset.fields.items()}
        return Batch({"image": images, "index": index, "valid": valid, **fields}, unreadable)

    threads = min(os.cpu_count() or 1, 8)
    batches = grain.MapDataset.range(0, len(dataset), batch_size).map(read)
    with contextlib.closing(iter(batches.to_iter_dataset(grain.ReadOptions(threads, threads)))) as iterator:
        yield from iterator


def readable_mask(dataset: Dataset, tally: UnreadableTally) -> np.ndarray:
    """Reads every image once and returns which ones could be read. The others go to `tally`."""
    valid = [np.zeros(0, bool)]
    with tqdm(total=len(dataset), desc="checking", unit=" images", leave=False, disable=None, delay=2) as bar:
        for batch in ordered_batches(dataset, 64):
            tally.add(batch.unreadable)
            valid.append(batch.arrays["valid"])
            bar.update(int(valid[-1].sum()) + len(batch.unreadable))
    return np.concatenate(valid)[: len(dataset)]
