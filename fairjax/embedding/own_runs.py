"""What the folder of one of our own runs says about its model: whom it was trained on, and for what."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fairjax.data.experiments.overlap import overlap_doubts
from fairjax.doubts import Doubt
from fairjax.embedding.models import Model
from fairjax.errors import InputError
from fairjax.models.embedder import Embedder
from fairjax.outputs.folder import OutputFolder


def own_run(model: Model) -> OutputFolder | None:
    if not isinstance(model, Embedder):
        return None
    run = OutputFolder(model.file.parent)
    return run if model.file == run.model else None


def _stored_config(run: OutputFolder) -> dict[str, Any]:
    with contextlib.suppress(InputError):  # The folder may hold another project's config.json.
        return (run.description() or {}).get("config", {})
    return {}


def _trained_on(config: Mapping[str, Any], data: Path) -> bool:
    path = config.get("data", {}).get("path")
    with contextlib.suppress(OSError):  # The run's data may be gone.
        return bool(path) and Path(path).expanduser().samefile(data)
    return False


def training_doubts(model: Model, data: str, identity: np.ndarray | None) -> list[Doubt]:
    """Says if the model is a run that was trained on these people. Of an older run, only the path is known."""
    run = own_run(model)
    if run is None:
        return []
    same_data, people = _trained_on(_stored_config(run), Path(data).expanduser()), run.trained_people()
    if people is not None and identity is not None:
        return overlap_doubts(people, identity, same_data=same_data)
    text = (
        "This run was trained on part of this data, so its figures here can look better than they are on new data. "
        "The run's own report scores only what it held out."
    )
    return [Doubt(text, stops_pass=True)] if same_data else []


def check_tells_people_apart(model: Model) -> None:
    run = own_run(model)
    if run and "evaluation" in _stored_config(run):  # Only UOWReg's configs and its baselines' have this section.
        raise InputError(
            f"{run} was not trained to tell people apart, and `eval` measures only face verification. Its own results "
            f"are in {run.report}. To get its features of other images, use `fairjax embed`; if they are faces, "
            "`fairjax audit` can then measure verification."
        )
