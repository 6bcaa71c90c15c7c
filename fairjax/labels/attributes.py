"""Decides which columns are the attributes of an audit, and reads them."""

import contextlib
import dataclasses
from collections.abc import Sequence

import numpy as np

from fairjax.doubts import Doubt, noted
from fairjax.errors import InputError, format_names
from fairjax.labels import roles
from fairjax.labels.categories import is_measurement, read_bands, read_flags, read_groups
from fairjax.labels.columns import Column
from fairjax.labels.reading import Reading
from fairjax.labels.rows import LabelledRows
from fairjax.labels.tables import Coded, factorize

_BANDS = 5
_PERSONAL = "differs for nearly every person"
_CHOOSES = "chooses rows"
_ADJUSTS = "is adjusted for"
_CONSTANT = "has one value"
_NAMES = (*roles.PERSON, *roles.PERSONAL_NAME, *roles.PATH)
_PERSONAL_SHARE = 0.8
_FEW_VALUES = 4
Named = dict[str, Column]


@dataclasses.dataclass(frozen=True)
class AttributeRules:
    """Which columns are attributes, and how those of yes and no become groups.

    Attributes:
        scores: which scores of `lfw_attributes.txt` mean yes. `positive`: those above 0. `paper`: those in the top
            quarter of their column's range, which is LabellessFace's "above 0.5 after scaling to [-1, 1]".
        min_images: a yes/no attribute that fewer images have is left out.
        pairs: a pair counts for an attribute if `both` its images have it, or if `either` does.
        group_by, flags: the columns of groups, and of yes and no. "all" stands for every one that holds only those.
        kept: columns that choose rows, as in --where. Beside `group` they are no attributes by default. A file of
            embeddings holds them too.
        conditions: columns of --adjust, which are no attributes by default.
        as_written: leave the spellings of groups, and words such as `unknown`, for the audit to judge.
    """

    scores: str = "positive"
    min_images: int = 0
    pairs: str = "both"
    group_by: Sequence[str] = ()
    flags: Sequence[str] = ()
    kept: Sequence[str] = ()
    conditions: Sequence[str] = ()
    as_written: bool = False


DEFAULT_RULES = AttributeRules()


@dataclasses.dataclass(frozen=True, eq=False)
class Attributes:
    """By name, each row's group as text or its yes or no as a boolean, and which rows say neither yes nor no."""

    coded: dict[str, np.ndarray | Coded]
    unknown: dict[str, np.ndarray]
    reading: Reading

    @property
    def values(self) -> dict[str, np.ndarray]:
        return {name: np.asarray(cells) for name, cells in self.coded.items()}

    def doubts(self, kept: np.ndarray | slice = slice(None)) -> tuple[Doubt, ...]:
        """Counts the rows, among those that are `kept`, that were read as no for want of an answer."""
        lacking = {name: rows[kept] for name, rows in self.unknown.items() if rows[kept].any()}
        if not lacking:
            return ()
        rows = np.any(list(lacking.values()), axis=0)
        text = (
            f"{rows.sum():,} of {len(rows):,} rows do not say yes or no for {format_names(map(repr, lacking))}, so "
            "they are read as no. Fill them in, or leave them out with --where."
        )
        return (Doubt(text, stops_pass=True, families=(*lacking, *(f"{name}=yes" for name in lacking))),)


def _why_no_attribute(column: Column, rows: LabelledRows) -> str:
    """Returns why a column that nobody asked for is not audited, or "" if it is."""
    if column.is_called("group", *roles.AGE) or column.is_score:
        return ""
    is_of_people = not (rows.table and rows.table.by_path)
    if is_of_people and column.holds_fractions and is_measurement(column):  # Such as skin tone. It goes into bands.
        return ""
    if column.is_called(*_NAMES) or (rows.people and column.name == rows.people.name):
        return "names people or images"
    if column.is_called(*roles.REMARK):
        return "holds remarks"
    is_occupation = column.is_called("role") and not {"gallery", "probe"} & set(map(str.lower, column.sample))
    if column.is_called(*roles.PROTOCOL) and not is_occupation:
        return _CHOOSES
    if (column.coded_text == "").all():
        return "is empty"
    if len(factorize(column.whole().coded_text)[0]) == 1:
        return _CONSTANT
    return _PERSONAL if is_personal(column, rows) else ""


def is_personal(column: Column, rows: LabelledRows) -> bool:
    """Whether a column differs for nearly every person."""
    known, holders = column.coded_text != "", rows.people or rows.paths
    count = len(factorize(column.coded_text[known])[0])
    if count <= _FEW_VALUES or holders is None or holders.coded.shape != known.shape:
        return False
    return count >= _PERSONAL_SHARE * len(factorize(holders.coded_text[known])[0])


def _by_default(rows: LabelledRows, recorded: Sequence[str], rules: AttributeRules) -> tuple[Named, dict[str, str]]:
    """Returns the attributes where no flag names any, and why other columns are none."""
    table = rows.table.columns if rows.table else None
    offered = rows.columns.find_all(*recorded, *(table.names if table else []))
    reasons = {column.name: _why_no_attribute(column, rows) for column in offered}
    group = rows.columns.find("group")
    if group in offered:
        reasons |= {
            column.name: _CHOOSES for column in offered if column.is_called(*rules.kept) and column is not group
        }
    reasons |= {column.name: _ADJUSTS for column in offered if column.is_called(*rules.conditions)}
    if all(reasons.values()):
        reasons = {name: "" if reason == _CONSTANT else reason for name, reason in reasons.items()}
    usable = [column for column in offered if not reasons[column.name]]
    has_other_use = table and ((rows.people and rows.people.source == table.source) or table.find(*rules.conditions))
    if table and not usable and not has_other_use:
        listing = "".join(f" {name!r} {reason}." for name, reason in reasons.items())
        raise InputError(f"{table.source} has no column of groups.{listing} Add one named group.")
    named = {"group": group} if group and (group in usable or not usable) else {}
    named |= {column.name: column for column in usable if column is not group}
    return named, {name: reason for name, reason in reasons.items() if reason and rows.columns[name] is not rows.people}


def _flags_among(named: Named, recorded: Sequence[str]) -> list[str]:
    """Returns the attributes of yes and no. A lone one gives two groups, and a recorded one keeps its type."""

    def is_flag(name: str, column: Column) -> bool:
        if name in recorded and column.rows is None:
            return bool(column.coded.dtype == bool)
        return column.is_score or column.holds_flags

    flags = [name for name, column in named.items() if name != "group" and is_flag(name, column)]
    return flags if len(flags) > 1 else [name for name in flags if name in recorded or named[name].is_score]


def _asked_for(rows: LabelledRows, rules: AttributeRules, spare: Sequence[Column]) -> tuple[Named, list[str]]:
    """Returns the attributes that the flags name, and those of them that are yes or no."""
    group_by = rules.group_by or (["group"] if rows.columns.find("group") else [])
    groups = {name: rows.columns[name] for name in group_by}
    if list(rules.flags) != ["all"]:
        return groups | {name: rows.columns[name] for name in rules.flags}, list(rules.flags)
    flags = {}
    for column in spare:
        with contextlib.suppress(InputError):  # An archive may hold arrays that are no labels.
            if column not in groups.values() and (column.is_score or column.holds_flags):
                flags[column.name] = column
    if not flags:
        raise InputError(f"{rows.columns.source} has no further column that holds only yes and no.")
    return groups | flags, list(flags)


def _doubt_absent_groups(column: Column) -> tuple[Doubt, ...]:
    """A group that a table lists may have lost all its rows earlier, as when a system fails on every one."""
    if column.rows is None:
        return ()
    names, codes = factorize(read_groups(column.whole())[0])
    present = set(np.flatnonzero(np.bincount(codes[column.rows[column.rows >= 0]])).tolist())
    absent = [name for code, name in enumerate(names) if name and code not in present]
    text = (
        f"The input has no row for {len(absent):,} of the groups in {column.label}, so nothing is shown of every "
        "group. Add their data or, if they are not to be judged, remove them from the table."
    )
    doubt = Doubt(
        text, stops_pass=True, families=(column.name,), across_groups=True, private=f"It lacks {format_names(absent)}."
    )
    return (doubt,) if absent else ()


def _groups(column: Column, rules: AttributeRules) -> tuple[np.ndarray | Coded, tuple[Doubt, ...]]:
    """Puts ages and fractions into bands. Many whole numbers may be codes, which they are if --group-by names them."""
    if column.is_score:
        flags, known = read_flags(column, rules.scores)
        return np.where(known, np.where(flags, "yes", "no"), ""), ()
    is_age = column.is_called(*roles.AGE)
    is_many = is_measurement(column, 2 * _BANDS) if is_age else is_measurement(column)
    if column.is_called("group") or not is_many or (rules.group_by and not (is_age or column.holds_fractions)):
        absent = _doubt_absent_groups(column)
        if not rules.as_written:
            names, doubts = read_groups(column)
            return names, doubts + absent
        if column.rows is None:
            return column.coded_text, absent
        # A joined table's text gets a fixed width, on which the fingerprints of stored evaluations depend.
        return column.coded_text.map(lambda names: np.array(names.tolist(), str)), absent
    bands = read_bands(column, _BANDS, keep_words=True)
    if is_age or column.holds_fractions:
        return bands, ()
    text = f"The numbers in {column.label} are put into bands. If they are codes, name the column in --group-by."
    return bands, (Doubt(text, stops_pass=True, families=(column.name,)),)


def read_attributes(
    rows: LabelledRows, rules: AttributeRules, *, recorded: Sequence[str] = (), used: Sequence[Column] = ()
) -> Attributes:
    """Reads the attributes that `rules` names. By default they are all that a table of groups has, or else `group`.

    Args:
        recorded: columns that the input itself gives as attributes, which count by default too.
        used: columns with another role, such as a pair's score.
    """
    spare = list(rows.columns.without([rows.people, rows.paths, *used]))
    reasons: dict[str, str] = {}
    if rules.group_by or rules.flags:
        named, flags = _asked_for(rows, rules, spare)
    else:
        named, reasons = _by_default(rows, recorded, rules)
        flags = _flags_among(named, recorded)
    values: dict[str, np.ndarray | Coded] = {}
    unknown, doubts = {}, noted([])
    for name, column in named.items():
        if name not in flags:
            values[name], found = _groups(column, rules)
            doubts += found
            continue
        has, known = read_flags(column, rules.scores)
        if has.sum() < rules.min_images:
            reasons[name] = f"fewer than {rules.min_images:,} images have it"
        else:
            values[name], unknown[name] = has, np.asarray(~known.reshape(len(known), -1).all(axis=1))
    if personal := [name for name, reason in reasons.items() if reason == _PERSONAL]:
        doubts += noted(
            [f"{format_names(personal)} {_PERSONAL}, and so is no attribute. To audit by it, use --group-by."]
        )
    unused = {
        column.name: _CHOOSES if column.is_called(*rules.kept) else "not asked for"
        for column in spare
        if column not in named.values()
    }
    adjusted = [column.name for column in rows.columns.find_all(*rules.conditions)]
    left_out = {name: reason for name, reason in (unused | reasons).items() if name not in adjusted}
    reading = Reading(attributes=tuple(sorted(values)), columns_left_out=left_out, doubts=doubts)
    return Attributes(values, unknown, reading)
