"""Variants: named changes to a config, which the user combines as `file.py:cpu,arcface`."""

from collections.abc import Callable, Mapping
from typing import Any

from ml_collections import ConfigDict

from fairjax.config.defaults import set_fields
from fairjax.errors import InputError, check_choice

Variant = Mapping[str, Any] | Callable[[ConfigDict], None]
"""Fields by their dotted names, or a function that changes the config."""


def split_variants(variants: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in variants.split(",") if name.strip()))


def apply_variants(config: ConfigDict, variants: str, **kinds: Mapping[str, Variant]) -> ConfigDict:
    """Applies the named variants, at most one of each kind.

    `variants` is the text after the colon, such as `cpu,arcface`. Each kind maps the names of its variants to fields by
    their dotted names, or to a function that changes the config.

    They apply in the order of `kinds`, so the order in which the user names them does not matter.
    """
    names = split_variants(variants)
    for name in names:
        check_choice("The variant", name, (choice for kind in kinds.values() for choice in kind))
    for kind, choices in kinds.items():
        chosen = [name for name in names if name in choices]
        if len(chosen) > 1:
            raise InputError(f"The variants {' and '.join(chosen)} each set the {kind}. Choose one.")
        for variant in (choices[name] for name in chosen):
            if callable(variant):
                variant(config)
            else:
                set_fields(config, variant)
    return config
