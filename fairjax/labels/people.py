"""Decides which column says who is who."""

from collections.abc import Sequence

import numpy as np

from fairjax.errors import InputError
from fairjax.labels import roles
from fairjax.labels.categories import split_names
from fairjax.labels.columns import Column, Columns
from fairjax.labels.paths import folders_of
from fairjax.labels.tables import factorize, identity_names

FOLDER = "folder"
_MOST_CLASSES = 20
_FEW_FOLDERS = 10


def same_partition(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two arrays of names put the same rows together, wherever both name someone."""
    first, second = identity_names(first)[0], identity_names(second)[0]
    known = (first != "") & (second != "")
    (names, codes), (other_names, other_codes) = factorize(first[known]), factorize(second[known])
    return len(np.unique(codes.astype(np.int64) << 32 | other_codes)) == len(names) == len(other_names)


def folder_column(columns: Columns) -> Column | None:
    paths = columns.find(*roles.PATH)
    folders = folders_of(paths.coded_text) if paths else None
    return None if folders is None else Column(FOLDER, columns.source, lambda: folders)


def _hold_classes(folders: np.ndarray, columns: Columns, labels: Sequence[Column]) -> bool:
    """Whether folders are few and large, follow a label, or are cut across by the input's own split."""
    count = len(factorize(folders)[0])
    if count < _FEW_FOLDERS and folders.size > _MOST_CLASSES * count:
        return True
    if any(same_partition(folders, label.text) for label in labels):
        return True
    split = columns.find(*roles.SPLIT)
    train = split_names(split.text) == "train" if split else np.zeros(len(folders), bool)
    codes = factorize(folders)[1]
    return bool(2 * np.isin(codes[train], codes[~train]).sum() > train.sum())


def _guesses(columns: Columns, labels: Sequence[Column], *, required: bool) -> list[Column]:
    """Returns the columns whose names and values could be people's. One that differs in every row names rows."""
    guesses = []
    for column in columns.without(labels).find_all(*roles.PERSON_OR_ROW, *roles.PERSON_OR_CLASS):
        known = column.text[column.text != ""]
        least = _MOST_CLASSES if column.is_called(*roles.PERSON_OR_CLASS) and not required else 1
        if least < len(factorize(known)[0]) < len(known) and not column.holds_fractions:
            guesses.append(column)
    folders = folder_column(columns)
    if folders and (required or not _hold_classes(folders.text, columns, labels)):
        guesses.append(folders)
    return guesses


def find_people(
    columns: Columns, flag: str, labels: Sequence[Column] = (), *, required: bool = False, guess: bool = True
) -> Column | None:
    """Returns the column `identity`, or else one named for a person, or else a guess that nothing contradicts.

    Args:
        flag: how the user names the column, for the message if two disagree.
        labels: columns that are probed or removed, and so are not the people.
        required: the rows are known to show people, so a few classes or folders are people too.
    """
    free = columns.without(labels)
    candidates = free.find_all("identity") or free.find_all(*roles.PERSON)
    if guess and not candidates:
        candidates = _guesses(columns, labels, required=required)
    for rival in candidates[1:]:
        if not same_partition(candidates[0].text, rival.text):
            other = "the paths' folders" if rival.name == FOLDER else repr(rival.name)
            raise InputError(
                f"{columns.source}: {candidates[0].name!r} and {other} disagree about who is who. "
                f"Name the people's column with {flag}NAME."
            )
    return next(iter(candidates), None)
