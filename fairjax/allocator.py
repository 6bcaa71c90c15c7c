"""Makes glibc's allocator keep freed memory, in huge pages, for training on a CPU.

XLA allocates one buffer for all of a step's temporaries. By default glibc maps it afresh for every step, and the page
faults take a third of the step's time. Only a command may call this: a library does not retune its host's allocator.
"""

import ctypes
import importlib.util
import mmap
import os
import platform
import sys
import threading
import time
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From malloc.h.
_HEADROOM = 1.25
_POLL_SECONDS = 0.02


def _resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def _tend_heap(libc: ctypes.CDLL) -> None:
    """Asks for huge pages as the heap grows. Returns freed memory whenever the process outgrows its greatest need."""
    libc.sbrk.restype = ctypes.c_size_t
    start = libc.sbrk(None) // mmap.PAGESIZE * mmap.PAGESIZE
    end, needed = start, 0
    while True:
        if libc.sbrk(None) != end:
            end = libc.sbrk(None)
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_HUGEPAGE)
        # Now and then a step's buffer misses the hole that the last one left, and that hole would stay resident.
        if _resident_bytes() > _HEADROOM * needed:
            libc.malloc_trim(ctypes.c_size_t(0))
            needed = max(needed, _resident_bytes())
        time.sleep(_POLL_SECONDS)


def _may_find_accelerator() -> bool:
    installed = any(importlib.util.find_spec(name) for name in ("jax_plugins", "libtpu"))
    return installed and os.environ.get("JAX_PLATFORMS") != "cpu"


def keep_freed_memory() -> bool:
    """Retunes the allocator for the rest of the process, and returns whether it did.

    It does nothing without glibc, where JAX may use an accelerator, or once JAX is imported: by then threads have
    arenas of their own, which always map large blocks.
    """
    if platform.libc_ver()[0] != "glibc" or "jax" in sys.modules or _may_find_accelerator():
        return False
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_ARENA_MAX, 1)
    libc.mallopt(_M_MMAP_MAX, 0)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    threading.Thread(target=_tend_heap, args=(libc,), name="allocator", daemon=True).start()

    import jax

    # A step that is dispatched ahead allocates its buffer before the last one's is freed, so two would be kept.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    return True
