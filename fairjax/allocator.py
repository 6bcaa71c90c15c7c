"""Makes glibc's allocator keep freed memory, for training on a CPU.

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


def _return_surplus(libc: ctypes.CDLL) -> None:
    """Returns freed memory to the system whenever the process outgrows the most that it has needed, plus headroom."""
    # An aligned block often misses the hole that its predecessor left, so the heap would grow by a buffer at a time.
    needed = 0
    while True:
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
    threading.Thread(target=_return_surplus, args=(libc,), name="allocator", daemon=True).start()
    return True
