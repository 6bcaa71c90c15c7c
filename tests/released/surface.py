"""Describes what a program may rely on: public names, flags and config fields.

It runs under a release, to record them, and under the present code, to compare.
"""

import argparse
import contextlib
import dataclasses
import functools
import importlib
import inspect
import json
import re
import runpy
from unittest import mock

from fairjax.errors import InputError
from fairjax.main import main

PACKAGES = ("", ".audit", ".config", ".debias", ".losses", ".methods", ".metrics", ".models")


def find(dotted):
    """Imports `package:name` as `from package import name` does."""
    package, name = dotted.split(":")
    return getattr(__import__(package, fromlist=[name]), name)


def public_names():
    packages = [importlib.import_module(f"fairjax{package}") for package in PACKAGES]
    return sorted(f"{package.__name__}:{name}" for package in packages for name in package.__all__)


def parameters(function):
    """Returns each parameter as `name kind`, followed by its default if it has one."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # An exception class has none.
        return []
    described = []
    for parameter in signature.parameters.values():
        text = f"{parameter.name} {parameter.kind.name.lower()}"
        if isinstance(parameter.default, bool | int | float | str | tuple | None):
            text += f" {parameter.default!r}"
        elif parameter.default is not parameter.empty:
            text += " ..."
        described.append(text)
    return described


def describe(value, docs):
    """Returns a function's parameters, or as much of a class as `docs` shows."""
    if not inspect.isclass(value):
        return {"parameters": parameters(value)}
    names = {name for base in value.__mro__ if base.__module__.startswith("fairjax") for name in vars(base)}
    if dataclasses.is_dataclass(value):
        names |= {field.name for field in dataclasses.fields(value)}
    attributes = sorted(name for name in names - {"name"} if re.search(rf"[`.]{name}[`(\[]", docs))
    methods = [name for name in attributes if inspect.isroutine(getattr(value, name, None))]
    described = {"attributes": attributes, "methods": {name: parameters(getattr(value, name)) for name in methods}}
    if call := re.search(rf"\b{value.__name__}\((.*?)\)", docs):
        described["parameters"] = parameters(value)[: len(re.findall(r"\w+(?:=\w+)?", call[1]))]
    return described


class _Built(Exception):
    pass


def _stop(parser, *arguments):
    raise _Built(parser)


def _flags_of(parser, words):
    flags = {}
    positions = 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                flags |= _flags_of(inner, f"{words} {name}")
            continue
        positions += not action.option_strings
        described = {"required": action.required, "switch": action.nargs == 0, "choices": sorted(action.choices or [])}
        for flag in action.option_strings or [f"argument {positions}"]:
            flags[f"{words} {flag}"] = described
    return flags


def flags(verb):
    """Returns a verb's flags, from the parser that `main` builds for it."""
    with mock.patch.object(argparse.ArgumentParser, "parse_args", _stop):
        try:
            main([verb, "--help"])
        except _Built as built:
            return _flags_of(built.args[0], verb)
    raise AssertionError(f"{verb} built no parser.")


def _dotted(section, prefix=""):
    for name, value in section.items():
        if isinstance(value, dict):
            yield from _dotted(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


@functools.cache
def _get_config(path):
    return runpy.run_path(str(path))["get_config"]


def fields(path, variant):
    """Returns a config file's values by their dotted names, as JSON would hold them."""
    return json.loads(json.dumps(dict(_dotted(_get_config(path)(variant).to_dict()))))


def fields_by_variant(path, candidates):
    """Returns the fields under "", and under each variant that the config accepts, what that sets and drops."""
    base = fields(path, "")
    found = {"": {"sets": base, "drops": []}}
    for variant in candidates:
        with contextlib.suppress(InputError):
            changed = fields(path, variant)
            sets = {name: value for name, value in changed.items() if name not in base or base[name] != value}
            found[variant] = {"sets": sets, "drops": sorted(base.keys() - changed.keys())}
    return found
