"""From `--config=FILE:variants` and `--config.a.b=value` to a checked config."""

import copy
import dataclasses
import os
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict, FrozenConfigDict

from fairjax.config.defaults import set_fields
from fairjax.config.variants import split_variants
from fairjax.errors import InputError, describe_choices
from fairjax.registry import resolve
from fairjax.settings import dotted_fields
from fairjax.training.settings import RunSettings

_BOOLEANS = {"true": True, "1": True, "yes": True, "false": False, "0": False, "no": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number"}
_LISTS_OF_WIDTHS = ("model.hidden", "method.projector")  # Any other empty list holds text.


@dataclasses.dataclass(frozen=True)
class Origin:
    """The file and the variants that a config came from. `defaults` has the values that no override replaced."""

    name: str = "config"
    variants: Sequence[str] = ()
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.name}:{','.join(self.variants)}" if self.variants else self.name


class Config(ConfigDict):
    """A ConfigDict that knows its origin, which names the run and tells a default from the user's choice."""

    origin = Origin()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy keeps the origin. Plain assignment would make it a field of the config."""
        super().__setstate__(state)
        object.__setattr__(self, "origin", state.get("origin", Origin()))

    def is_default(self, field: str) -> bool:
        return field in self.origin.defaults and self[field] == self.origin.defaults[field]


def shipped_configs() -> dict[str, Path]:
    """Returns the config files by name: inside the installed package, or beside it in a checkout."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.py"))}


def _find(file: str) -> Path:
    if Path(file).expanduser().is_file():
        return Path(file).expanduser()
    shipped = shipped_configs()
    # `configs/name.py` works outside the checkout too, so that the docs' commands do.
    name = file.removeprefix("configs/").removesuffix(".py")
    if name not in shipped:
        raise InputError(f"The config {file!r} is neither a file nor a shipped one. {describe_choices(name, shipped)}")
    return shipped[name]


def _parse(field: str, value: Any, default: Any) -> Any:
    """Converts a flag's text, or a Python value, to the type of the field's default. Commas separate list items."""
    kind, text = type(default), str(value)
    if isinstance(default, tuple | list):
        if not isinstance(value, tuple | list):
            text = text.strip()
            if text[:1] + text[-1:] in ("()", "[]"):  # A lone bracket is part of a file's name.
                text = text[1:-1]
            value = filter(None, (item.strip(" '\"") for item in text.split(",")))
        example = default[0] if default else 0 if field in _LISTS_OF_WIDTHS else ""
        return kind(_parse(field, item, example) for item in value)
    if kind is str and not isinstance(value, str | os.PathLike):
        raise InputError(f"{field} must be text, not {value!r}.")
    if kind not in _KINDS:
        return text if kind is str else value
    try:
        return _BOOLEANS[text.strip().lower()] if kind is bool else kind(text)
    except (KeyError, ValueError):
        raise InputError(f"{field} must be {_KINDS[kind]}, not {value!r}.") from None


def _run(path: Path, variants: str) -> ConfigDict:
    try:
        get_config = runpy.run_path(str(path))["get_config"]
        config = get_config(variants) if variants else get_config()
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The config {path} failed with {type(error).__name__}: {error}. "
            'It must be a Python file that defines get_config(variants="").'
        ) from error
    if not isinstance(config, ConfigDict) or isinstance(config, FrozenConfigDict):
        raise InputError(f"get_config in {path} must return a ConfigDict.")
    return config


def _with_declared_fields(config: ConfigDict, method_name: str) -> Config:
    """Returns a copy with the fields that a user's own method declares."""
    defaults = {}
    if ":" in method_name:
        declared = getattr(resolve("method.name", method_name, {}), "config_fields", {})
        defaults = {f"method.{name}": value for name, value in declared.items()}
    copied = copy.deepcopy(config)
    copied = copied if isinstance(copied, Config) else Config(copied)
    try:
        set_fields(copied, {field: value for field, value in defaults.items() if copied.get(field) is None})
    except KeyError as error:
        raise InputError(f"The config lacks the section {error}. Start from fairjax.config.base_config().") from error
    return copied


def checked(config: ConfigDict) -> Config:
    """Returns a complete, locked copy whose shared fields are valid. Data, models and methods check their own."""
    config = _with_declared_fields(config, config.get("method.name", ""))
    try:
        if config["train.parallel"] == "pmap" and config.is_default("model.batch_norm_scope"):
            config.model.batch_norm_scope = "device"
        RunSettings.of(config)
    except KeyError as error:
        raise InputError(f"The config lacks a field ({error}). Start from fairjax.config.base_config().") from error
    config.lock()
    return config


def load_config(spec: str | os.PathLike[str], overrides: Mapping[str, Any] | None = None) -> Config:
    """Returns the `ConfigDict` that `--config=spec` names, whose fields you can also set. Loading runs the file.

    Args:
        spec: `FILE[:variant,…]`, where FILE is a path or the name of a shipped config.
        overrides: values by their dotted names, such as `{"train.epochs": 2}`. Text is read as a flag's is.
    """
    spec, overrides = os.fspath(spec), overrides or {}
    file, colon, variants = spec.rpartition(":")
    if not colon or Path(spec).is_file():
        file, variants = spec, ""
    path = _find(file)
    config = _run(path, variants)
    config = _with_declared_fields(config, str(overrides.get("method.name", config.get("method.name"))))
    known = dict(dotted_fields(config.to_dict()))
    for field, value in overrides.items():
        if field not in known:
            siblings = [name for name in known if name.split(".")[0] == field.split(".")[0]]
            raise InputError(f"{spec} has no field {field}. {describe_choices(field, siblings or known)}")
        set_fields(config, {field: _parse(field, value, known[field])})
    defaults = {field: value for field, value in known.items() if field not in overrides}
    object.__setattr__(config, "origin", Origin(path.stem, split_variants(variants), defaults))
    return checked(config)
