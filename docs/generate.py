"""A MkDocs hook that writes the reference from the source. A page asks for a part with `<!-- generated: NAME -->`."""

import argparse
import contextlib
import importlib
import itertools
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

from mkdocs.exceptions import PluginError

from fairjax.config import apply_variants, faces, uowreg
from fairjax.config.loading import load_config, shipped_configs
from fairjax.errors import InputError
from fairjax.main import VERBS
from fairjax.outputs.metrics import METRICS
from fairjax.settings import dotted_fields

DOCS = Path(__file__).parent
PUBLIC = ("", ".audit", ".debias", ".sklearn", ".losses", ".metrics", ".methods", ".models", ".config")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def parsers(parser: argparse.ArgumentParser) -> Iterator[argparse.ArgumentParser]:
    """Yields the parser, or those of its actions if it has any, as `debias` has."""
    inner = [action for action in parser._actions if isinstance(action, argparse._SubParsersAction)]
    yield from inner[0].choices.values() if inner else [parser]


def commands() -> Iterator[str]:
    for verb in VERBS:
        module = importlib.import_module(f"fairjax.commands.{verb}")
        module.add_arguments(parser := argparse.ArgumentParser(f"fairjax {verb}", description=module.__doc__))
        for each in parsers(parser):
            each.formatter_class = lambda prog: argparse.RawDescriptionHelpFormatter(prog, width=110)
            yield f"## {each.prog.removeprefix('fairjax ')}\n\n```text\n{each.format_help()}```"


def variants_of(config: str) -> dict[str, list[str]]:
    """Returns a shipped config's variants by kind, as it hands them to `apply_variants`."""
    spy = mock.Mock(wraps=apply_variants)
    with mock.patch.object(faces, "apply_variants", spy), mock.patch.object(uowreg, "apply_variants", spy):
        load_config(config)
    return {kind: list(choices) for kind, choices in spy.call_args.kwargs.items()}


def fields_of(spec: str) -> dict[str, Any]:
    return dict(dotted_fields(load_config(spec).to_dict()))


def changes_of(config: str) -> dict[str, dict[str, Any]]:
    """Returns the fields that each variant sets, for those that can be used alone."""
    base, changes = fields_of(config), {}
    for variant in (name for names in variants_of(config).values() for name in names):
        with contextlib.suppress(InputError):
            fields = fields_of(f"{config}:{variant}")
            changes[variant] = {name: value for name, value in fields.items() if base.get(name) != value}
    return changes


def settings(fields: dict[str, Any]) -> str:
    return ", ".join(f"`{name}={value!r}`" for name, value in fields.items()) or "the default"


def configs() -> Iterator[str]:
    for name, path in shipped_configs().items():
        changes = changes_of(name)
        kinds = [(kind, variant) for kind, variants in variants_of(name).items() for variant in variants]
        rows = [(f"`{each}`", kind, settings(changes[each]) if each in changes else "") for kind, each in kinds]
        defaults = [(f"`{field}`", f"`{value!r}`") for field, value in fields_of(name).items()]
        docstring = path.read_text("utf-8").split('"""')[1]  # As typed, so that a command keeps its line breaks.
        yield f"## {name}\n\n{docstring}"
        yield f"### Variants\n\n{table(('Variant', 'Kind', 'Sets'), rows)}"
        yield f"### Defaults\n\n{table(('Field', 'Default'), defaults)}"


def fields() -> Iterator[str]:
    """Joins the fields of the shipped configs to their meanings, and refuses one without the other."""
    meanings = dict(dotted_fields(tomllib.loads((DOCS / "reference/fields.toml").read_text("utf-8"))))
    found: dict[str, Any] = {}
    for config in shipped_configs():
        for values in (fields_of(config), *changes_of(config).values()):
            found = values | found
    if unmatched := sorted(found.keys() ^ meanings.keys()):
        raise PluginError(f"reference/fields.toml and the configs differ in {', '.join(unmatched)}.")
    for section, names in itertools.groupby(sorted(found), lambda name: name.partition(".")[0]):
        rows = [(f"`{name}`", type(found[name]).__name__, meanings[name]) for name in names]
        yield f"## {section}\n\n{table(('Field', 'Type', 'Meaning'), rows)}"


def metrics() -> Iterator[str]:
    rows = [(f"`{name}`", row.words, row.better or "", row.kind.value) for name, row in METRICS.items()]
    yield table(("Metric", "In words", "Better", "Measured on"), rows)


def api() -> Iterator[str]:
    for package in (importlib.import_module(f"fairjax{suffix}") for suffix in PUBLIC):
        yield f"## `{package.__name__}`\n\n{package.__doc__}"
        for name in sorted(package.__all__, key=lambda name: name[0].isupper()):  # Functions first.
            yield f"::: {getattr(package, name).__module__}.{name}"


def changelog() -> Iterator[str]:
    yield (DOCS.parent / "CHANGELOG.md").read_text("utf-8").replace("](docs/", "](../")


PARTS: dict[str, Callable[[], Iterator[str]]] = {
    part.__name__: part for part in (commands, configs, fields, metrics, api, changelog)
}


def on_page_markdown(markdown: str, **context: Any) -> str:
    return re.sub(r"(?m)^<!-- generated: (\w+) -->$", lambda match: "\n\n".join(PARTS[match[1]]()), markdown)
