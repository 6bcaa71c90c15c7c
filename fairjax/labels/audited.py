"""Reads what an audit or a repair is given: scored pairs, a production log, or embeddings of people."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fairjax.errors import InputError, check_choice, format_names
from fairjax.labels import roles
from fairjax.labels.arrays import ARRAY_ROLES, read_npy
from fairjax.labels.attributes import DEFAULT_RULES, AttributeRules, read_attributes
from fairjax.labels.columns import Column, Columns
from fairjax.labels.conditions import Condition, read_conditions
from fairjax.labels.logs import check_truth, find_log_columns, is_log, read_decisions
from fairjax.labels.pair_columns import describe_people, find_genuine, missing_role, read_pair_columns
from fairjax.labels.pair_lists import read_pair_list
from fairjax.labels.pairs import Pairs
from fairjax.labels.provenance import Provenance
from fairjax.labels.reading import Reading
from fairjax.labels.request import InputRequest, RowChoice
from fairjax.labels.rows import LabelledRows, PeopleRule, label_rows
from fairjax.labels.score_lists import read_score_lists
from fairjax.labels.selection import Excluded, count_excluded, select
from fairjax.labels.sources import MIN_UNNAMED_SIZE, Source, check_kind, embedding_columns, open_source, read_vectors
from fairjax.labels.tables import Coded, NoHeaderError, as_names, read_lines, read_table, release_tables
from fairjax.labels.tables.cells import TEXT, column_key
from fairjax.labels.times import Periods, read_periods

_ATTACK_COLUMN = "probe_attack_type"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Evidence:
    """What every kind of input has. Identities are as written, so `identity_names` still applies.

    Attributes:
        attributes: by name, the rows' groups, or booleans for a yes/no attribute. In a table of pairs one may be
            [N, 2]. They are in the order of --group-by, or else of their names.
        conditions: by name, those of --adjust.
        reading: how the input was read, with the doubts about it.
        may_overlap: whether --attributes asked for the yes/no attributes.
        periods: those of --over-time.
    """

    attributes: Mapping[str, np.ndarray | Coded] = dataclasses.field(default_factory=dict)
    conditions: Mapping[str, Condition] = dataclasses.field(default_factory=dict)
    excluded: Excluded = dataclasses.field(default_factory=Excluded)
    reading: Reading = dataclasses.field(default_factory=Reading)
    provenance: Provenance = dataclasses.field(default_factory=Provenance)
    may_overlap: bool = False
    periods: Periods | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class ScoreInput(Evidence):
    """Scored pairs.

    Attributes:
        scores: [N], NaN where a score is missing.
        same: [N] whether each pair is genuine.
        identities, images: [N, 2] the two people and the two images, if the file names them.
        distances: whether lower scores mean more alike. None if nothing says.
        direction_from: what says so. A column's name is only a hint.
        repeats: [N] how many pairs each row stands for, if they came as a histogram.
        folds: [N] each pair's fold, if the table has a column `fold`.
    """

    scores: np.ndarray
    same: np.ndarray
    identities: Coded | None = None
    images: Coded | None = None
    distances: bool | None = None
    direction_from: Literal["flag", "column name"] | None = None
    repeats: np.ndarray | None = None
    folds: Coded | None = None


@dataclasses.dataclass(frozen=True, eq=False)
class LogInput(Evidence):
    """The attempts in a production log. It has scores, decisions or both.

    Attributes:
        scores: [N], NaN where a score is missing.
        decisions: [N] 1 for a rejection, 0 for an acceptance, and -1 for neither.
        distances: whether lower scores mean more alike.
        span: the first and the last day, if a column gives them.
    """

    scores: np.ndarray | None
    decisions: np.ndarray | None
    users: Coded | None
    distances: bool
    span: tuple[str, str] | None


@dataclasses.dataclass(frozen=True, eq=False)
class EmbeddingInput(Evidence):
    """Embeddings of N images. The fields that a `Source` has too mean the same.

    Attributes:
        identity: [N]. It may be None if there are `pairs`.
        paths: [N] the images' names, or else their rows in the input.
        roles: [N] `gallery` or `probe`, if the input has a column `role`.
    """

    embeddings: np.ndarray
    identity: np.ndarray | None
    paths: np.ndarray | None = None
    causes: np.ndarray | None = None
    pairs: Pairs | None = None
    roles: np.ndarray | None = None


def asked_for(choice: RowChoice, rules: AttributeRules = DEFAULT_RULES) -> AttributeRules:
    """Returns `rules` for the columns that an audit's flags name."""
    kept = [*(name for name, *_ in choice.where), *choice.adjust, *roles.PROTOCOL]
    return dataclasses.replace(
        rules, group_by=choice.group_by, flags=choice.attributes, kept=kept, conditions=choice.adjust, as_written=True
    )


def choose_evidence(
    rows: LabelledRows, request: RowChoice, recorded: Sequence[str] = (), used: Sequence[Column] = ()
) -> tuple[np.ndarray, dict[str, Any]]:
    """Returns the mask of the rows that are kept, and the fields of `Evidence` for them."""
    kept, doubts = select(rows, request)
    found = read_attributes(rows, asked_for(request), recorded=recorded, used=used)
    order = found.coded if request.group_by or request.attributes else sorted(found.coded)
    attributes = {name: found.coded[name] for name in order}
    excluded = count_excluded(kept, attributes, request)
    if excluded.rows:
        attributes = {name: values[kept] for name, values in attributes.items()}
    removed = {"removed by --where, --people or --max-images": excluded.rows} if excluded.rows else {}
    reading = rows.reading | found.reading | Reading(rows_left_out=removed, doubts=doubts + found.doubts(kept))
    return kept, {
        "attributes": attributes,
        "conditions": read_conditions((rows.columns[name].take(kept) for name in request.adjust), recorded),
        "excluded": excluded,
        "reading": reading,
        "may_overlap": bool(request.attributes),
    }


def _named_direction(column: Column) -> bool | None:
    """Returns whether a column's name calls its scores distances. `cosine` does not tell: deepface's are distances."""
    key = column_key(column.name)
    if "similarity" in key:
        return False
    return True if key == "dist" or "distance" in key or "euclidean" in key else None


def _check_attacks(columns: Columns, request: InputRequest) -> None:
    """In bob's files a presentation attack is neither a genuine pair nor an impostor, unless the user says so."""
    column = columns.find(_ATTACK_COLUMN)
    if column and column not in [columns[name] for name, *_ in request.where] and (column.coded != "").any():
        raise InputError(
            f"{column.source}: {np.sum(column.coded != ''):,} rows are presentation attacks, by the column "
            f"{column.name!r}. Leave them out with --where={column.name}= (nothing after the sign)."
        )


def _choose_rows(
    rows: LabelledRows, request: InputRequest, used: Sequence[Column]
) -> tuple[np.ndarray, dict[str, Any]]:
    """Like `choose_evidence`, for a table whose rows may each have a time."""
    times = [rows.columns[request.over_time]] if request.over_time else []
    kept, evidence = choose_evidence(rows, request, used=[*used, *times])
    return kept, evidence | {"periods": read_periods(times[0].take(kept), request.period) if times else None}


def read_log(columns: Columns, request: InputRequest) -> LogInput:
    found = find_log_columns(columns, request.columns)
    if "group" in request.columns:
        columns = columns.plus([columns[request.columns["group"]].renamed("group")])
    rule = PeopleRule(column=found.user.name if found.user else "", flag="--columns=user=")
    rows = label_rows(columns, request.groups, rule, request.columns.get("key", ""))
    users = rows.people.coded if rows.people else None  # First, as it takes the most memory on the way.
    kept, evidence = _choose_rows(rows, request, [column for column in (found.score, found.decision) if column])
    periods = evidence["periods"]
    with contextlib.suppress(InputError):  # Nobody asked for these times, so they need not be readable.
        if not periods and (times := columns.find(*roles.TIME)):
            periods = read_periods(times.take(kept), "month")
    scores = found.score.take(kept).numbers() if found.score else None
    decisions, doubts = read_decisions(found.decision.take(kept)) if found.decision else (None, ())
    evidence["reading"] |= Reading(pairs="attempts in a log, none known to be genuine", doubts=doubts)
    named = found.score and _named_direction(found.score)
    return LogInput(
        scores,
        decisions,
        None if users is None else users[kept],
        request.scores == "distances" if request.scores else bool(named),
        periods.span if periods else None,
        **evidence,
    )


def _read_table(columns: Columns, request: InputRequest) -> ScoreInput | LogInput:
    if request.pairs:
        raise InputError(f"{columns.source} lists its own pairs, and --pairs is for embeddings. Use --where.")
    if request.log or request.columns.keys() & {"user", "decision"}:
        return read_log(columns, request)
    table = read_pair_columns(columns, request.columns, [*request.group_by, *request.attributes])
    if is_log(table, columns):
        return read_log(columns, request)
    if "score" not in table.roles:
        raise missing_role(columns, "score")
    rows = label_rows(table.columns, request.groups, PeopleRule(guess=False), request.columns.get("key", ""))
    kept, evidence = _choose_rows(rows, request, table.used)
    chosen = rows.columns.take(kept)
    _check_attacks(chosen, request)
    same, reading = find_genuine(table, rows.people, kept)
    check_truth(table, rows.people, kept, same)
    evidence["reading"] |= reading | describe_people(table, rows.people)
    score, fold = table.roles["score"].take(kept), chosen.find("fold")
    if score.name in evidence["conditions"]:
        raise InputError(f"{score.label} holds the scores, so it would explain any gap. Leave it out of --adjust.")
    distances = _named_direction(score)
    return ScoreInput(
        score.numbers(),
        same,
        identities=rows.people.take(kept).coded if rows.people else None,
        images=rows.paths.take(kept).coded if rows.paths else None,
        distances=distances,
        direction_from=None if distances is None else "column name",
        folds=fold.coded_text if fold else None,
        **evidence,
    )


def _lone_column(labels: np.ndarray, source: str) -> Columns:
    """Names a column that has no header: distinct values with folders are paths, and others are people."""
    names = as_names(labels)
    are_paths = (np.strings.find(names, "/") >= 0).all() and len(set(names.tolist())) == len(names)
    return Columns.of_arrays({"path" if are_paths else "identity": names}, source)


def _read_identity_file(path: Path, count: int, column: str | None) -> Columns:
    """Reads --identity: an array, one label a line, or a table that may have further columns."""
    if path.suffix.lower() == ".npy":
        labels = read_npy(path).squeeze()
    else:
        with contextlib.suppress(NoHeaderError):
            headers = (*roles.PERSON, *roles.PERSON_OR_ROW, *roles.PERSON_OR_CLASS, *roles.PATH)
            table = Columns.of_table(read_table(path, [column] if column else headers))
            if table.size != count:
                raise InputError(f"{path} has {table.size:,} rows under its header, for {count:,} embeddings.")
            return table
        lines = [cell for _, line in read_lines(path) if (cell := line.strip(',;\t "'))]
        labels = np.array(lines[1:] if len(lines) == count + 1 and lines[0] == "0" else lines, TEXT)
    if labels.shape != (count,):
        raise InputError(f"{path} has {labels.size:,} labels for {count:,} embeddings. Give one for each row.")
    return _lone_column(labels, str(path))


def _own_columns(columns: Columns, request: InputRequest) -> Columns:
    """Adds --identity, whose people replace the input's, and what --columns calls `group`."""
    if request.identity:
        given = _read_identity_file(request.identity, columns.size, request.columns.get("identity"))
        people = columns.find_all(*roles.PERSON, *roles.PERSON_OR_ROW, *roles.PERSON_OR_CLASS)
        columns = dataclasses.replace(columns.without(people).plus(given), doubts=columns.doubts + given.doubts)
    if "group" in request.columns:
        columns = columns.plus([columns[request.columns["group"]].renamed("group")])
    return columns


def _with_listed_pairs(columns: Columns, path: Path) -> tuple[Columns, Pairs, Reading]:
    """Adds the attributes that --pairs gives its images, unless the input has them."""
    paths = columns.find(*roles.PATH)
    if paths is None:
        raise InputError(f"{path} names images, and the embeddings have no `path`. Save one with them.")
    listed = read_pair_list(path)
    used, rows = listed.find(paths.text.tolist())
    images = listed.describe(rows, None)
    positions = np.full(columns.size, -1)
    positions[used] = np.arange(len(used))
    stated = {**images.attributes, **({} if images.identity is None else {"identity": images.identity})}
    if columns.find(*roles.PERSON, *roles.PERSON_OR_ROW, *roles.PERSON_OR_CLASS) or len(used) < columns.size:
        stated.pop("identity", None)
    added = [
        Column(name, str(path), values.view, positions) for name, values in stated.items() if not columns.find(name)
    ]
    reading = images.reading | Reading(attributes=tuple(images.attributes))
    return columns.plus(added), dataclasses.replace(images.pairs, rows=used[rows]), reading


def label_embeddings(source: Source, request: InputRequest) -> EmbeddingInput:
    """Finds the people, the pairs and the attributes of a source that has embeddings."""
    assert source.embeddings is not None
    for name in request.columns:
        check_choice("A role in --columns, for embeddings,", name, ARRAY_ROLES)
    if request.scores == "distances":
        raise InputError("Embeddings are scored by their cosines, so --scores=distances does not apply.")
    columns, pairs, listed = _own_columns(source.columns, request), source.pairs, Reading()
    stored = source.provenance.reading
    recorded: Sequence[str] = stored.attributes
    if len(recorded) == 1 and "group" in request.group_by and not columns.find("group"):  # It means the only one.
        columns = columns.plus([columns[recorded[0]].renamed("group")])
    if request.pairs:
        columns, pairs, listed = _with_listed_pairs(columns, request.pairs)
        recorded = [*recorded, *listed.attributes]
    rule = PeopleRule(column=request.columns.get("identity"), required=True, guess=source.pairs is None)
    rows = label_rows(columns, request.groups, rule, request.columns.get("key", ""))
    if rows.people is None and pairs is None:
        listing = f", only {format_names(columns.names, 20)}" if columns.names else ""
        raise InputError(
            f"{request.identity or columns.source} has no 'identity'{listing}. Name the people with "
            "--columns=identity=NAME, or give them to `audit` as --identity=FILE, one a line."
        )
    kept, evidence = choose_evidence(rows, request, () if request.groups or "group" in request.columns else recorded)
    evidence["reading"] = stored | listed | evidence["reading"]
    if rows.people is source.columns.find("identity"):
        evidence["reading"] |= Reading(people=stored.people)
    chosen = kept if evidence["excluded"].rows else slice(None)
    role = rows.columns.find("role")
    return EmbeddingInput(
        source.embeddings[chosen],
        rows.people.values[chosen] if rows.people else None,
        paths=(rows.paths.text if rows.paths else np.arange(columns.size))[chosen],
        causes=None if source.causes is None else source.causes[chosen],
        pairs=None if pairs is None else pairs.among(kept),
        roles=role.text[chosen] if role else None,
        provenance=source.provenance,
        **evidence,
    )


def _as_embeddings(table: Columns, request: InputRequest) -> Source | None:
    """Returns a table's embeddings and its other columns, or None if it is one of scores."""
    is_stated = request.identity or request.columns.keys() & {"embeddings", "identity"}
    if not is_stated and (request.columns.keys() - ARRAY_ROLES or table.find(*roles.SCORE)):
        return None
    named = [
        table[name] for role, name in request.columns.items() if role in ("identity", "group") if not request.identity
    ]
    vectors = embedding_columns(table.without(named), request.columns.get("embeddings", ""))
    if not vectors or (table.is_headerless and len(vectors) < MIN_UNNAMED_SIZE and not is_stated):
        if is_stated:
            raise InputError(
                f"{table.source} has no embeddings. Give numbered columns, such as e0, e1, e2. If it is a log, name "
                "its people with --columns=user=NAME."
            )
        return None
    others = table.only(column for column in table.without(vectors) if column.sample)
    if table.is_headerless and len(others.members) == 1 and not (named or request.identity):
        others = others.only(_lone_column(others.members[0].cells, table.source))
    return Source(others, read_vectors(vectors))


def open_input(path: Path, request: InputRequest) -> Source:
    """Opens a file of embeddings, or else a table of scores, which gives a source without any."""
    array = request.columns.get("embeddings", "embeddings")
    source = open_source(path, [*request.columns.values(), *roles.SCORE, *roles.DECISION], array, request.more_parts)
    return source if source.embeddings is not None else _as_embeddings(source.columns, request) or source


def read_input(request: InputRequest) -> ScoreInput | LogInput | EmbeddingInput:
    for path in request.sources:
        check_kind(path)
    if request.file:
        source = open_input(request.file, request)
        if source.embeddings is not None:
            if request.log or request.over_time:
                raise InputError(f"{request.file} holds embeddings. --log and --over-time are for tables of scores.")
            return label_embeddings(source, request)
        found = _read_table(source.columns, request)
        del source
        release_tables()
    else:
        scores, same, repeats, doubts = read_score_lists(*request.sources, counted=bool(request.impostor_counts))
        found = ScoreInput(scores, same, repeats=repeats, reading=Reading(doubts=doubts))
    if request.scores and isinstance(found, ScoreInput):
        return dataclasses.replace(found, distances=request.scores == "distances", direction_from="flag")
    return found
