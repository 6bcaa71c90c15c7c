"""UOWReg without bias labels: its two groups are the sides of the plainest shortcut in the views."""

import dataclasses
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from fairjax.data.images import RowFrame
from fairjax.errors import check_range
from fairjax.losses.shortcut import Shortcut, split_batch
from fairjax.methods import uowreg
from fairjax.methods.method import Fields, Key, Logs, LossResult, Method, Outputs, Peers, Splits, State
from fairjax.methods.two_view import ProjectedModel, projected_model, with_warning
from fairjax.settings import bounded, from_config

_SIDE, _CHANNELS = 4, 3


@dataclasses.dataclass(frozen=True)
class LabelFreeSettings:
    min_agreement: float = bounded(at_least=0, at_most=1)


class ThumbnailModel(ProjectedModel):
    """Also hands the loss each view at 4×4 pixels. A grey view is repeated, so that the state has one size.

    A row of features, which is one pixel, is handed over whole.
    """

    def __call__(self, views: jax.Array, *, train: bool, peers: Peers) -> Outputs:
        outputs = super().__call__(views, train=train, peers=peers)
        thumbnails = views
        if views.shape[2] > 1:
            thumbnails = jax.image.resize(views, (*views.shape[:2], _SIDE, _SIDE, _CHANNELS), "linear")
        return Outputs(outputs.examples | {"thumbnails": thumbnails.reshape(*views.shape[:2], -1)}, outputs.shared)


def build(config: ConfigDict, num_classes: int, splits: Splits | None = None) -> Method:
    settings = from_config(LabelFreeSettings, config, "method")
    check_range("train.batch_size (label_free splits each batch in two)", config.train.batch_size, at_least=4)
    labelled = uowreg.build(config, num_classes)
    check_range("method.alpha (at 1 the groups that label_free finds go unused)", config.method.alpha, below=1)

    frame = splits["train"].frame if splits and "train" in splits else None
    size = frame.channels if isinstance(frame, RowFrame) else _SIDE**2 * _CHANNELS

    def init_state() -> dict[str, jax.Array]:
        return Shortcut.unknown(size)._asdict()

    def loss(outputs: Outputs, batch: Fields, state: State, key: Key) -> LossResult:
        shortcut, sides, agreement = split_batch(Shortcut(**state), outputs.examples["thumbnails"])
        # One group makes R_cond equal R_glob, so without a clear shortcut the step is OW's.
        groups = (sides & (agreement >= settings.min_agreement)).astype(jnp.int32)
        value, _, logs = labelled.loss(outputs, {**batch, "group": groups}, {}, key)
        minority = jnp.minimum(jnp.mean(sides), 1 - jnp.mean(sides))
        return value, shortcut._asdict(), logs | {"shortcut/agreement": agreement, "shortcut/minority": minority}

    def finds_no_shortcut(epochs: Sequence[Logs]) -> bool:
        return bool(np.median([epoch["shortcut/agreement"] for epoch in epochs]) < settings.min_agreement)

    model = projected_model(config, ThumbnailModel)
    method = dataclasses.replace(labelled, model=model, fields=(), loss=loss, init_state=init_state, reads_views=True)
    warning = (
        "label_free finds no split of the examples on which two views agree (shortcut/agreement is under "
        "method.min_agreement), so it trains like OW and removes no bias. To remove one that does not show in "
        "4×4 pixels or a row's plainest direction, label it and use the variant uowreg."
    )
    return with_warning(method, warning, finds_no_shortcut)
