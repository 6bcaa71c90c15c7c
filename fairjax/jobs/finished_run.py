"""A finished run as a Python object."""

import dataclasses
import functools
import os
from typing import TYPE_CHECKING, Any

from matplotlib.figure import Figure

from fairjax.errors import InputError
from fairjax.models.embedder import Embedder, load_model
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results
from fairjax.report.display import as_figures
from fairjax.report.history import training_sections
from fairjax.training.checkpoints import read_last_state
from fairjax.training.metrics_log import read_log
from fairjax.training.state import TrainState

if TYPE_CHECKING:
    import pandas as pd


@dataclasses.dataclass(frozen=True, repr=False)
class Run:
    """What `train` and `open_run` return. Each part is read from the run's folder when it is first used."""

    folder: OutputFolder
    backbone: str = ""

    @functools.cached_property
    def results(self) -> Results:
        """The test metrics, as in `results.metrics["heldout/eer"]`."""
        return dataclasses.replace(self.folder.read_results(), title=f"Run {self.folder.path.resolve().name}")

    @functools.cached_property
    def model(self) -> Embedder:
        """The backbone that was evaluated: `model.embed(images)`."""
        return load_model(self.folder.path, backbone=self.backbone)

    @functools.cached_property
    def state(self) -> TrainState:
        """The last checkpoint as NumPy arrays. LabellessFace's margins are `state.method["coefficients"]`."""
        return read_last_state(self.folder.checkpoints)

    @functools.cached_property
    def history(self) -> list[dict[str, Any]]:
        """One dictionary for each logged step."""
        return read_log(self.folder.metrics_log)

    def to_frame(self) -> "pd.DataFrame":
        """Returns that of `results`."""
        return self.results.to_frame()

    def figures(self) -> dict[str, Figure]:
        """Returns the plots of training as Matplotlib figures. Those of the test sets are files in `figures/`."""
        return as_figures(("", section) for section in training_sections(self.history))

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return repr(self.results)

    def _repr_html_(self) -> str:
        return self.results._repr_html_()


def open_run(workdir: str | os.PathLike[str], *, backbone: str = "") -> Run:
    """Opens a finished run without its data, and without training.

    The run has these attributes, each read when it is first used:

    - `results`: its `Results`. Each name begins with its test set's, as in `results.overall["heldout/eer"]`.
    - `model`: what `load_model` gives for it. Under early stopping, these are the best epoch's weights.
    - `state`: the last checkpoint as NumPy arrays: `step`, `params`, `batch_stats`, and the method's own state in
      `method`. DFR's layer and LEACE's eraser are fitted later, so it has neither.
    - `history`: the lines of `metrics.jsonl`, as dictionaries.

    `to_frame()` gives its results as a table, and `figures()` the plots of its training. `compare` takes runs.

    `backbone` is needed only for `model`, and only if the run has a backbone of your own: see `load_model`.
    """
    folder = OutputFolder(workdir)
    if folder.description() is None:
        raise InputError(f"{folder} holds no run. Give the folder that was passed to train, or as --workdir.")
    if not folder.is_finished:
        raise InputError(f"The run in {folder} is not finished. Train it again with the same config to resume it.")
    return Run(folder, backbone)
