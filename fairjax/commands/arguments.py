"""Types for the values of flags."""

import argparse
import csv
from pathlib import Path


def folder_or_file(text: str) -> Path:
    """Expands a ~, which the shell leaves alone after an equals sign."""
    return Path(text).expanduser()


def listed(text: str) -> list[str]:
    """Splits at commas. Double quotes keep one inside an item."""
    return [item.strip() for item in next(csv.reader([text], skipinitialspace=True), []) if item.strip()]


def share(text: str) -> float:
    try:
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number such as 0.001 or 0.1%") from None


def renaming(text: str) -> dict[str, str]:
    parts = [item.partition("=") for item in listed(text)]
    if not all(role and name for role, _, name in parts):
        raise argparse.ArgumentTypeError(f"{text!r} is not ROLE=NAME,…, such as score=cosine,same=mated")
    return {role.strip(): name.strip() for role, _, name in parts}
