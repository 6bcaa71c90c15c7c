"""Decides whether a config resumes a stored run, and with which settings."""

import copy
import logging
from collections.abc import Mapping, Sequence
from typing import Any

from fairjax.config.defaults import ENCODER_FIELDS, set_fields
from fairjax.config.loading import Config
from fairjax.errors import InputError, format_names
from fairjax.files import to_plain
from fairjax.settings import dotted_fields

# These say how and where a run is computed, so they may change. Paths may too, as the data's fingerprint is checked.
FREE_FIELDS = frozenset(
    {"train.parallel", "train.devices", "train.shard_classes", "train.log_every", "train.profile_steps"}
    | {"checkpoint.every_seconds", "checkpoint.every_epochs", "checkpoint.keep"}
    | {"data.threads", "data.workers", "data.cache_mb", "data.max_unreadable", "data.groups"}
)
_SCOPE = "model.batch_norm_scope"
_DIGIT_RECIPE = (
    {"data.augment.shift", "data.augment.light", "data.augment.min_zoom", "model.chroma", "model.embedding_size"}
    | {"method.projector", "method.t", "method.weight"}
    | {"optimizer.learning_rate", "optimizer.weight_decay", "train.epochs"}
)
_UOWREG_RECIPE = {
    *("model.pretrained", "model.input_mean", "model.input_std", "model.dtype"),
    *("data.decouple", "evaluation.classifiers"),
}
# Defaults that a release moved: a field that came with the move, the variants concerned if not all, and the fields.
_MOVED: list[tuple[str, set[str], set[str]]] = [
    (_SCOPE, set(), {"model.dtype"}),
    ("data.augment.min_zoom", {"cpu", "short", "demo"}, _DIGIT_RECIPE),
    ("evaluation.recoloured", {"cpu"}, _DIGIT_RECIPE | {"method.alpha"}),
    ("model.torch_forward", set(), _UOWREG_RECIPE),
    ("method.plain_share", set(), {"method.weight", "train.patience"}),
]
_logger = logging.getLogger(__name__)


def _is_first_joint(stored: Mapping[str, Any]) -> bool:
    """Whether a run is of `joint` as first released, which weighed groups by their size and found them by k-means."""
    return stored.get("method.name") == "joint" and "method.clusters" in stored


def _added_fields(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns, for each field that a release added, what runs did before it existed."""
    return {
        "data.as_listed": True,
        "data.augment.antialias": True,
        "data.augment.kornia": False,
        "data.augment.min_zoom": 1.4,
        "data.augment.pillow": False,
        "data.last_batch": False,
        "data.repeats": 0,
        "evaluation.recoloured": False,
        "method.by_person": False,
        "method.matching": 0.0,
        "method.sample_rate": 1.0,
        **({"method.balanced": False, "method.plain_share": 0.0} if stored.get("method.name") == "joint" else {}),
        **{f"model.{name}": value for name, value in ENCODER_FIELDS.items()},
        "model.grey_stem": "sum",
        "model.torch_forward": False,
        "model.torch_init": False,
        "optimizer.backbone_learning_rate": 0.0,
        _SCOPE: "device" if stored.get("train.parallel") == "pmap" else "global",
    }


def stored_fields(description: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a stored run's settings by dotted name, with what it did for the fields that were added since."""
    stored = dict(dotted_fields(description.get("config", {})))
    stored.pop("data.legacy_readers", None)  # A removed field. The data's fingerprint says whether it mattered.
    if _is_first_joint(stored) and stored.get("method.groups") == "given":
        del stored["method.clusters"]
    return _added_fields(stored) | stored


def _moved_defaults(stored: Mapping[str, Any], given: Mapping[str, Any], variants: Sequence[str]) -> set[str]:
    """Returns the fields whose default may differ from the stored run's value through no choice of the user's."""
    moved = _added_fields(stored).keys() - stored.keys()
    for marker, concerned, fields in _MOVED:
        if marker in given.keys() - stored.keys() and (not concerned or concerned.intersection(variants)):
            moved |= fields & stored.keys()
    if 1 in (stored.get("method.alpha"), given.get("method.alpha")):  # That is another method, OW.
        moved.discard("method.alpha")
    if stored.get("train.parallel") == "pmap":  # It set the scope, which the run keeps under jit.
        moved.add(_SCOPE)
    return moved


def _may_change(field: str) -> bool:
    return field in FREE_FIELDS or (field.startswith("data.") and field.endswith("path"))


def resumed_config(config: Config, description: Mapping[str, Any] | None, where: object) -> Config:
    """Returns the config with which the run that `description` records goes on. With no run, that is `config`.

    Raises:
        InputError: if `config` asks for another run. The message names the folder as `where`.
    """
    if description is None:
        return config
    stored = dict(dotted_fields(description.get("config", {})))
    if _is_first_joint(stored) and stored.get("method.groups") == "found":
        raise InputError(
            f"{where} holds a run of joint that found its groups by k-means, which is gone. If it is finished, eval, "
            "embed, export and compare still open it. If not, finish it with the release that began it, or train anew "
            "in another --workdir."
        )
    before = stored_fields(description)
    given = dict(dotted_fields(to_plain(config.to_dict())))
    now = _added_fields(stored) | given
    if now["train.parallel"] == "pmap":  # Any run may move to pmap, which has no other scope.
        before[_SCOPE] = "device"

    moved = _moved_defaults(stored, given, config.origin.variants)
    kept = {field: before[field] for field in sorted(moved) if config.is_default(field)}
    changes = [
        f"{field} was {before.get(field)!r} and is now {now.get(field)!r}"
        for field in sorted(before.keys() | now.keys())
        if before.get(field) != now.get(field) and field not in kept and not _may_change(field)
    ]
    if changes:
        raise InputError(
            f"{where} holds a run with another config: {format_names(changes, separator='; ')}. "
            "Use its config to resume it, or choose another --workdir."
        )

    config = copy.deepcopy(config)
    for field, value in kept.items():
        if value != now[field]:
            _logger.warning(f"The run in {where} keeps its {field}={value}, where a new run would have {now[field]}.")
            set_fields(config, {field: tuple(value) if isinstance(value, list) else value})
    return config
