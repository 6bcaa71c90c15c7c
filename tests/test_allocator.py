import importlib.util
import os
import platform
import subprocess
import sys

import pytest

from fairjax import allocator

PROGRAM = """
import ctypes, resource, time
from fairjax import allocator

libc, size = ctypes.CDLL(None), 50_000_000
libc.malloc.restype = ctypes.c_void_p

def use(block):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    ctypes.memset(block, 1, size)
    time.sleep(0.1)
    libc.free(ctypes.c_void_p(block))
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before

assert allocator.keep_freed_memory()
at_start = allocator._resident_bytes()
first, *later = [use(libc.malloc(size)) for _ in range(3)]
for block in [libc.malloc(size) for _ in range(10)]:  # As if no step's buffer fitted the hole of the one before.
    use(block)
print(min(later) / first, (allocator._resident_bytes() - at_start) / size)
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Only glibc is retuned.")
def test_freed_memory_is_reused_and_does_not_pile_up():
    printed = subprocess.check_output([sys.executable, "-c", PROGRAM], env=os.environ | {"JAX_PLATFORMS": "cpu"})
    share_of_faults, blocks_gained = map(float, printed.split())
    assert share_of_faults < 0.5
    assert blocks_gained < 5  # Of ten.


@pytest.mark.parametrize("reason", ["imported", "plugin", "musl"])
def test_other_processes_are_left_alone(monkeypatch, reason):
    monkeypatch.setattr(allocator, "ctypes", None)
    monkeypatch.delenv("JAX_PLATFORMS", raising=False)
    monkeypatch.setattr(platform, "libc_ver", lambda: ("" if reason == "musl" else "glibc", ""))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: reason == "plugin" and name == "jax_plugins")
    monkeypatch.setitem(sys.modules, "jax", sys)
    if reason != "imported":
        monkeypatch.delitem(sys.modules, "jax")
    assert not allocator.keep_freed_memory()
