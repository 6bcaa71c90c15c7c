"""Train and audit fair embeddings in JAX.

fairjax logs to the logger `fairjax`. `logging.basicConfig(level="INFO")` shows what the commands show.
"""

import pkgutil
from typing import TYPE_CHECKING, Any

from fairjax.errors import InputError

__all__ = [
    "Compared",
    "Decision",
    "Detection",
    "Embeddings",
    "InputError",
    "align",
    "compare",
    "detect",
    "embed",
    "evaluate",
    "gate",
    "load_config",
    "load_model",
    "open_run",
    "probe",
    "train",
    "write_report",
]

_HOMES = {
    "Compared": "jobs.compare",
    "Decision": "jobs.gate",
    "Detection": "data.pipeline.detection",
    "Embeddings": "labels.embeddings",
    "align": "embedding.faces",
    "compare": "jobs.compare",
    "detect": "embedding.faces",
    "embed": "jobs.embed",
    "evaluate": "jobs.eval",
    "gate": "jobs.gate",
    "load_config": "config.loading",
    "load_model": "models.embedder",
    "open_run": "jobs.finished_run",
    "probe": "jobs.probe_given",
    "train": "jobs.train",
    "write_report": "jobs.report",
}

if TYPE_CHECKING:
    from fairjax import audit as audit
    from fairjax import debias as debias
    from fairjax.config.loading import load_config
    from fairjax.data.pipeline.detection import Detection
    from fairjax.embedding.faces import align, detect
    from fairjax.jobs.compare import Compared, compare
    from fairjax.jobs.embed import embed
    from fairjax.jobs.eval import evaluate
    from fairjax.jobs.finished_run import open_run
    from fairjax.jobs.gate import Decision, gate
    from fairjax.jobs.probe_given import probe
    from fairjax.jobs.report import write_report
    from fairjax.jobs.train import train
    from fairjax.labels.embeddings import Embeddings
    from fairjax.models.embedder import load_model
else:

    def __getattr__(name: str) -> Any:
        """Imports each function when it is first used, so that an audit starts without JAX."""
        if name in ("audit", "debias"):
            return pkgutil.resolve_name(f"fairjax.{name}:")
        if name not in _HOMES:
            raise AttributeError(f"module 'fairjax' has no attribute {name!r}")
        return pkgutil.resolve_name(f"fairjax.{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return [*__all__, "audit", "debias"]
