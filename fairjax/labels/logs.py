"""Tells a production log from a table of scored pairs, and reads its columns. A log has attempts, and no truth."""

import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_choice, format_names
from fairjax.labels import roles
from fairjax.labels.columns import Column, Columns
from fairjax.labels.pair_columns import PairColumns
from fairjax.labels.tables import factorize
from fairjax.labels.tables.cells import MISSING, column_key

ROLES = ("score", "decision", "user", "group", "key")
_ACCEPTED = "1 true t yes y accept accepted allow allowed pass passed success succeeded ok match matched verified"
_ACCEPTED += " approve approved grant granted"
# A reason may follow these, as in REJECT_LIVENESS. Not so the others: MATCH_FAILED is no match.
_TURNED_AWAY = "reject rejected deny denied decline declined block blocked refused"
_REJECTED = f"{_TURNED_AWAY} 0 false f no n fail failed failure nomatch nonmatch mismatch notmatched notverified"
_IS_REJECTED = dict.fromkeys(_ACCEPTED.split(), 0) | dict.fromkeys(_REJECTED.split(), 1)


def _reads_two_ways(column: Column) -> InputError:
    return InputError(
        f"{column.source}: {column.name!r} may be the system's decision, or the truth. Give "
        f"--columns=decision={column.name} for a production log, or --columns=same={column.name} if it says which "
        "pairs are truly of one person."
    )


def is_log(table: PairColumns, columns: Columns) -> bool:
    """Whether a table with no truth and no sides has two of a log's three marks: a user, a time and a decision."""
    has_sides = table.roles.keys() & {"id1", "path1"}
    if has_sides or "same" in table.roles or columns.is_headerless or columns.find(*roles.TRUTH):
        return False
    marks = [columns.find(*names) for names in ((*roles.USER, *roles.PERSON), roles.TIME, roles.DECISION)]
    if sum(mark is not None for mark in marks) < 2:
        return False
    if unclear := [column for column in table.labels if not column.is_called(*roles.DECISION)]:
        raise _reads_two_ways(unclear[0])
    return True


def check_truth(table: PairColumns, people: Column | None, kept: np.ndarray, same: np.ndarray) -> None:
    """Refuses to call pairs genuine on the word of a column named for a decision, unless their people agree."""
    if "same" in table.roles or not (table.labels and table.labels[0].is_called(*roles.DECISION)):
        return
    if people is None or not np.array_equal(same, np.equal(*factorize(people.take(kept).coded_text)[1].T)):
        raise _reads_two_ways(table.labels[0])


@dataclasses.dataclass(frozen=True, eq=False)
class LogColumns:
    score: Column | None
    decision: Column | None
    user: Column | None


def find_log_columns(columns: Columns, named: Mapping[str, str]) -> LogColumns:
    for role in named:
        check_choice("A role in --columns, for a log,", role, ROLES)
    given = {role: columns[name] for role, name in named.items() if role != "key"}
    free = columns.without(given.values())
    users = [given["user"]] if "user" in given else free.find_all(*roles.USER, *roles.PERSON)
    if len(users) > 1:
        names = format_names(repr(column.name) for column in users)
        raise InputError(f"{columns.source}: each of {names} may name the user. Choose with --columns=user=NAME.")
    score, decision = given.get("score") or free.find(*roles.SCORE), given.get("decision") or free.find(*roles.DECISION)
    if not (score or decision):
        raise InputError(
            f"{columns.source} has no column 'score' or 'decision', only {format_names(columns.names, 20)}. "
            "Name one with --columns=score=NAME or --columns=decision=NAME."
        )
    return LogColumns(score, decision, next(iter(users), None))


def _meaning(decision: str) -> int:
    if re.split(r"[\W_]", decision.casefold())[0] in _TURNED_AWAY.split():
        return 1
    return -1 if decision.startswith("-") else _IS_REJECTED.get(column_key(decision), -1)


def read_decisions(column: Column) -> tuple[np.ndarray, tuple[Doubt, ...]]:
    """Returns 1 for each rejection, 0 for each acceptance, and -1 for anything else, such as `review`."""
    words, codes = factorize(column.coded_text)
    meanings = np.array([_meaning(word) for word in words], np.int8)
    others = [
        word for word, meaning in zip(words, meanings, strict=True) if meaning < 0 and word.lower() not in MISSING
    ]
    if others and not {0, 1} <= set(meanings.tolist()):
        raise InputError(
            f"{column.place(int(np.argmax(codes == words.index(others[0]))))}: {others[0][:60]!r} is neither accept "
            f"nor reject. Write those, or 1 and 0. If the column is the truth, give --columns=same={column.name}."
        )
    text = f"Some values in {column.label} are neither accept nor reject, so they count as no decision."
    doubts = (Doubt(text, stops_pass=False, private=f"They are {format_names(others)}."),) if others else ()
    return meanings[codes], doubts
