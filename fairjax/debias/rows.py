"""Checks embeddings and their identities, and picks rows of them."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fairjax.audit.evidence.groups import number_people
from fairjax.audit.verification.embeddings import per_image, unit_rows
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.labels.rows import content_order, rank_within_person
from fairjax.labels.tables import group_names, merge_spellings
from fairjax.labels.tables.arrays import shared_index

MAX_SIZE = 4096


def directions(embeddings: ArrayLike, size: int | None = None) -> np.ndarray:
    """Returns float32 rows of length 1. Refuses a row that has no direction, and rows of another `size`."""
    unit = unit_rows(embeddings)
    if size is not None and unit.shape[1] != size:
        raise InputError(
            f"The embeddings have {unit.shape[1]:,} values each, but the fit was to {size:,}. "
            "Use embeddings of the model that it was fitted to."
        )
    if not 2 <= unit.shape[1] <= MAX_SIZE:
        raise InputError(f"The embeddings have {unit.shape[1]:,} values each, but must have from 2 to {MAX_SIZE:,}.")
    broken = np.isnan(unit).any(axis=1)
    if broken.any():
        raise InputError(
            f"{broken.sum():,} of the embeddings are zero, NaN or infinite. The first is row {broken.argmax()}. "
            "Remove those rows, or embed their images again."
        )
    return unit


def check_not_collapsed(offsets: np.ndarray) -> None:
    """Refuses people so close to their mean that float32 cosines cannot tell them apart."""
    if np.vecdot(offsets, offsets).mean() < 1e-6:
        raise InputError("Every identity has the same embedding, so there is nothing to fit. Check the model.")


def people_rows(
    embeddings: ArrayLike, identity: ArrayLike, groups: Sequence[tuple[str, ArrayLike]] = (), *, at_least: int
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray], list[Doubt]]:
    """Returns the `directions`, each one's person from 0 or -1, its group or "" in each of `groups`, and the doubts.

    The rows are sorted by person and by value, so that the order of the input changes no random sample.
    """
    shared_index(embeddings=embeddings, identity=identity, groups=dict(groups))
    unit = directions(embeddings)
    names, people, doubts = number_people(per_image("identity", identity, len(unit)))
    if len(names) < at_least:
        raise InputError(
            f"There are {len(names):,} identities, and a fit needs at least {at_least}. Embed more people."
        )
    known = [group_names(per_image(name, values, len(unit)), repr(name)) for name, values in groups]
    texts = [text for _, found in known for text in found]
    if (people < 0).any():
        texts.append(
            f"{np.sum(people < 0):,} embeddings have no identity, and are left out. The first is row {people.argmin()}."
        )
    doubts = [*doubts, *(Doubt(text, stops_pass=False) for text in texts)]
    order = content_order(unit)
    order = order[np.argsort(people[order], kind="stable")]
    return unit[order], people[order], [values[order] for values, _ in known], doubts


def person_groups(groups: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Returns a number from 0 for each person's commonest known group, or -1 if they have none."""
    names, codes, _ = merge_spellings(groups, "the groups")
    known = np.array([name != "" for name in names])[codes] & (people >= 0)
    votes, counts = np.unique(np.stack([people[known], codes[known]]), axis=1, return_counts=True)
    person, group = votes[:, np.lexsort((-counts, votes[0]))]
    voters, first = np.unique(person, return_index=True)
    result = np.full(people.max() + 1, -1)
    result[voters] = np.unique(group[first], return_inverse=True)[1]
    return result


def random_ranks(people: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns each row's rank, from 0, in a random order of its person's rows."""
    return rank_within_person(people, rng.random(len(people)))


def sample_rows(people: np.ndarray, most_rows: int, each: int, rng: np.random.Generator) -> np.ndarray:
    """Returns up to `each` random rows of every person, from random people until there are `most_rows`."""
    rows = np.flatnonzero((people >= 0) & (random_ranks(people, rng) < each))
    turn = rng.permutation(people.max() + 1)[people[rows]]
    return np.sort(rows[np.argsort(turn, kind="stable")[:most_rows]])
