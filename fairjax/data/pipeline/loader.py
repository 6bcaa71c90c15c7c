"""Grain pipelines that prefetch batches: from a feed for training, and from a data set in order for evaluation."""

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator

import numpy as np

from fairjax.data.dataset import Dataset
from fairjax.data.experiment import WHOLE, Batch, Feed, Part
from fairjax.data.failures import as_cause
from fairjax.data.pipeline.threads import reading_threads
from fairjax.data.pipeline.unreadable import UnreadableTally
from fairjax.data.pipeline.workers import in_workers
from fairjax.progress import progress


def _read_ahead(read: Callable[[int], Batch], numbers: range, *, threads: int, batches: int) -> Iterator[Batch]:
    import grain  # It loads JAX and Orbax, which a probe of a file does not need.

    source = grain.MapDataset.range(numbers.start, numbers.stop, numbers.step).map(read)
    with contextlib.closing(iter(source.to_iter_dataset(grain.ReadOptions(threads, batches)))) as iterator:
        yield from iterator


def training_batches(
    feed: Feed, steps: range, *, threads: int, workers: int, part: Part = WHOLE
) -> Generator[Batch, None, None]:
    """Yields `part` of each step's batch, read by `threads` threads in this process or in each of `workers` others."""
    read: Callable[[int], Batch] = feed if part == WHOLE else functools.partial(feed, part=part)
    with contextlib.ExitStack() as cleanup:
        if workers:
            read = cleanup.enter_context(in_workers(read, workers=workers, threads=threads))
        readers = threads * max(workers, 1)
        yield from _read_ahead(read, steps, threads=readers, batches=readers + max(workers, threads))


def ordered_batches(dataset: Dataset, batch_size: int, *, part: Part = WHOLE) -> Iterator[Batch]:
    """Yields every example once, in order, in batches of one size, or `part` of each such batch.

    The array `valid` is false for unreadable images and for the padding of the last batch.
    """

    def read(start: int) -> Batch:
        wanted = part.of(np.arange(start, start + batch_size, dtype=np.int32))
        index = np.minimum(wanted, len(dataset) - 1)
        images: np.ndarray = np.zeros((len(index), *dataset.frame.shape), dataset.frame.dtype)
        valid = wanted < len(dataset)
        unreadable = {}
        for row, cause in dataset.read_into(list(images[: valid.sum()]), index[valid]).items():
            images[row], valid[row] = 0, False
            unreadable[dataset.name(index[row])] = cause
        fields = {name: values[index] for name, values in dataset.fields.items()}
        return Batch({"image": images, "index": index, "valid": valid, **fields}, unreadable)

    starts, threads = range(0, len(dataset), batch_size), reading_threads()
    yield from map(read, starts) if threads == 1 else _read_ahead(read, starts, threads=threads, batches=threads)


def read_causes(dataset: Dataset, tally: UnreadableTally) -> np.ndarray:
    """Reads every image once, and returns why each cannot be embedded, or "". The unreadable ones go to `tally`."""
    causes = np.full(len(dataset), "", np.dtypes.StringDType())
    with progress("checking", len(dataset)) as advance:
        for batch in ordered_batches(dataset, 64):
            tally.add(batch.unreadable)
            rows = np.unique(batch.arrays["index"])
            if batch.unreadable:
                causes[rows] = [as_cause(batch.unreadable.get(dataset.name(row), "")) for row in rows.tolist()]
            advance(len(rows))
    return causes
