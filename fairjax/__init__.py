"""Train and audit fair embeddings in JAX.

fairjax logs to the logger `fairjax`. `logging.basicConfig(level="INFO")` shows what the commands show.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from fairjax.errors import InputError

if TYPE_CHECKING:
    from fairjax.config.loading import load_config
    from fairjax.jobs.finished_run import open_run
    from fairjax.jobs.train import train
    from fairjax.models.embedder import load_model

__all__ = ["InputError", "load_config", "load_model", "open_run", "train"]

_HOMES = {
    "load_config": "config.loading",
    "load_model": "models.embedder",
    "open_run": "jobs.finished_run",
    "train": "jobs.train",
}


def __getattr__(name: str) -> Any:
    """Imports each function when it is first used, so that an audit starts without JAX."""
    if name not in _HOMES:
        raise AttributeError(f"module 'fairjax' has no attribute {name!r}")
    return pkgutil.resolve_name(f"fairjax.{_HOMES[name]}:{name}")
