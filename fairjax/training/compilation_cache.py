"""Keeps compiled programs between runs, so that a resumed or similar run starts sooner."""

import contextlib
import os
from pathlib import Path

import jax

MAX_BYTES = 2 * 2**30


def keep_compiled_programs() -> None:
    """Uses the user's cache folder, unless JAX has been given one. Call it before anything compiles.

    The cache is machine code, so it must not lie in a run's folder, which may have come from anyone.
    """
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] is not None or not settings["jax_enable_compilation_cache"]:
        return
    with contextlib.suppress(OSError, RuntimeError):  # Without a home to write in, a run only compiles afresh.
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fairjax" / "compiled"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        jax.config.update("jax_compilation_cache_max_size", MAX_BYTES)
        jax.config.update("jax_compilation_cache_dir", str(folder))
