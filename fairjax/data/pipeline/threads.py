"""The limit of `--threads`. It holds for the whole process, as those of BLAS and XLA do."""

import contextlib
import os
from collections.abc import Iterator

from threadpoolctl import threadpool_limits

from fairjax.errors import check_range

# XLA reads the first when JAX first computes. OpenMP and OpenBLAS read theirs when they are loaded.
_VARIABLES = ("PJRT_NPROC", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_limit: int | None = None


def thread_limit() -> int | None:
    return _limit


def reading_threads() -> int:
    """Returns how many threads should read images. Beyond eight, they mostly wait for Python's lock."""
    return _limit or min(os.cpu_count() or 1, 8)


@contextlib.contextmanager
def limited_threads(count: int | None) -> Iterator[None]:
    """Limits the readers, BLAS, and the models and libraries that are loaded in the block. None sets no limit."""
    global _limit
    variables = {} if count is None else {name: os.environ.get(name) for name in _VARIABLES}
    if count is not None:
        check_range("--threads", count, at_least=1, at_most=1024)
        os.environ.update(dict.fromkeys(variables, str(count)))
    before, _limit = _limit, count
    try:
        with threadpool_limits(count):
            yield
    finally:
        _limit = before
        for name, value in variables.items():
            if value is None:
                del os.environ[name]
            else:
                os.environ[name] = value
