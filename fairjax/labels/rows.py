"""Gives an input's rows their people, their paths and the columns of a table of groups. Every verb comes here."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fairjax.errors import InputError
from fairjax.labels import roles
from fairjax.labels.columns import Column, Columns
from fairjax.labels.joins import Joined, join, open_table
from fairjax.labels.people import FOLDER, find_people, folder_column, same_partition
from fairjax.labels.reading import Reading


@dataclasses.dataclass(frozen=True, kw_only=True)
class PeopleRule:
    """How a verb finds the people.

    Attributes:
        column: the one that the user named. None looks for one, and "" says that there is none.
        flag: how the user names it, for messages.
        labels: the columns that are probed or removed, and so are not the people.
        required, guess: see `find_people`.
    """

    column: str | None = None
    flag: str = "--columns=identity="
    labels: Sequence[str] = ()
    required: bool = False
    guess: bool = True

    def find(self, columns: Columns) -> Column | None:
        if self.column is None:
            labels = columns.find_all(*self.labels)
            return find_people(columns, self.flag, labels, required=self.required, guess=self.guess)
        return columns.find(self.column) or (folder_column(columns) if self.column == FOLDER else None)


@dataclasses.dataclass(frozen=True, eq=False)
class LabelledRows:
    """An input's rows, with what is known of each.

    Attributes:
        columns: the input's own, and those of the table, which replace any of the same name.
        table: the table of groups, if there is one.
    """

    columns: Columns
    table: Joined | None
    people: Column | None
    paths: Column | None
    reading: Reading

    def take(self, kept: np.ndarray) -> "LabelledRows":
        """Returns the rows that a mask selects."""
        table = self.table and dataclasses.replace(self.table, listed=self.table.listed[kept])
        people, paths = (column and column.take(kept) for column in (self.people, self.paths))
        return LabelledRows(self.columns.take(kept), table, people, paths, self.reading)


def _people_with(table: Joined, own: Columns, people: Column | None, rule: PeopleRule) -> Column | None:
    """A table of paths may name the people. It outranks folders, and must agree with the input's own column."""
    columns = own.plus(table.columns)
    if rule.column is not None:
        return people or rule.find(columns)
    if people is None or people.name == FOLDER:
        return rule.find(columns if table.by_path else own.plus(table.columns.find_all(*rule.labels, *roles.SPLIT)))
    stated = dataclasses.replace(rule, guess=False).find(table.columns) if table.by_path else None
    if stated is None or same_partition(people.text, stated.text):
        return people
    folders = folder_column(own)
    if folders is None or not same_partition(people.text, folders.text):
        raise InputError(
            f"{people.name!r} of {people.source} and {stated.name!r} of {stated.source} disagree about who is who. "
            f"Remove one, or name the people's column with {rule.flag}NAME."
        )
    return stated


def label_rows(own: Columns, groups: str | Path | Columns | None, rule: PeopleRule, key: str = "") -> LabelledRows:
    """Finds the people and the paths among an input's columns, and joins the table `groups` by them or by its `key`."""
    people, paths = rule.find(own), own.find(*roles.PATH)
    columns, table, reading = own, None, Reading(doubts=own.doubts)
    if groups:
        # Rows that are stated to be independent, or are kept apart by another column, may still be joined by person.
        joined_by = people if rule.column is None else own.find(*roles.PERSON) or people
        joined_by = joined_by or own.find(*roles.PERSON, *roles.PERSON_OR_ROW)
        listing = groups if isinstance(groups, Columns) else open_table(groups, key)
        table = join(listing, joined_by, paths.text if paths else None, key)
        people = _people_with(table, own, people, rule)
        columns = dataclasses.replace(own.plus(table.columns), source=f"{own.source} with {listing.source}")
        reading |= table.reading
    if rule.column and people is None:
        people = columns[rule.column]
    if people:
        reading |= Reading(people="the folders of the paths" if people.name == FOLDER else people.label)
    return LabelledRows(columns, table, people, paths, reading)


def rank_within_person(people: np.ndarray, keys: np.ndarray | None = None) -> np.ndarray:
    """Returns each row's place, from 0, among the rows with its number: by `keys`, or else as they stand."""
    order = np.lexsort([people] if keys is None else [keys, people])
    rank = np.empty(len(people), int)
    rank[order] = np.arange(len(people)) - np.searchsorted(people[order], people[order])
    return rank


def content_order(values: np.ndarray, *codes: np.ndarray) -> np.ndarray:
    """Returns an order of rows that depends only on their `values` and, among equal ones, on their `codes`."""
    rows = np.ascontiguousarray(values, np.float32)
    order = np.lexsort(codes) if codes else np.arange(len(rows))
    return order[np.argsort(rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel()[order], kind="stable")]
