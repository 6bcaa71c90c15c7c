"""Finds groups of people in embeddings, without labels, and tells which group an embedding belongs to.

A margin loss spreads every group around the origin, so groups differ in covariance and hardly in mean. Two people of
one group then have a larger squared cosine than others, most clearly after whitening. So groups are found by spectral
clustering of the squared cosines, and recognised by quadratic forms.
"""

import dataclasses
from collections.abc import Callable

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import linalg, optimize, special
from scipy.cluster import vq
from scipy.sparse.linalg import eigsh

from fairjax.audit.evidence.groups import number_people
from fairjax.audit.verification.embeddings import per_image, unit_rows
from fairjax.debias.rows import random_ranks
from fairjax.debias.steps import ROWS_AT_ONCE, GroupModel
from fairjax.debias.vectors import means_by, normalized
from fairjax.errors import InputError

MAX_PEOPLE = 4000
MIN_GROUP = 20
_MOST_ROWS_EACH = 10
_MAX_RANK, _STORED_RANK = 512, 256
_VARIANCE_FLOOR = 0.02  # Of the mean variance. Whitening amplifies no direction much past this.
_CAP = 4.0  # In standard deviations, so that twins and mislabelled people make no group.
COORDINATES = 8
_CLUSTERED, _USEFUL = 1.3, 1.1  # Multiples of the chance eigenvalue: for the first coordinate, and for the others.
_SKEWED, _SKEW_ERRORS = 0.3, 3.5  # A skewness must pass the first, and so many standard errors.
_LEAST_DISCRIMINANT_SIZE = 32  # In fewer dimensions, the curve of the unit sphere alone makes a skew.
_MERGED_ABOVE = 0.35
_RIDGE = 0.3

CAUTION = (
    "The groups were found in the embeddings, and no label was read. They are a lead and not a demographic audit: a "
    "group may follow pose, lighting or age, and a real group may be split, merged or missed."
)


def _leading(points: np.ndarray, rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the leading eigenvalues and eigenvectors of the centred squared cosines of unit rows."""
    kernel = np.square(points @ points.T)
    np.fill_diagonal(kernel, 0)
    kernel /= kernel.mean()
    np.minimum(kernel, _CAP**2, out=kernel)
    np.fill_diagonal(kernel, 1)
    kernel -= kernel.mean(axis=0)
    kernel -= kernel.mean(axis=1, keepdims=True)
    return eigsh(kernel, count, which="LA", tol=1e-3, v0=rng.standard_normal(len(kernel), np.float32))


def _by_covariance(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Returns the spectral coordinates of unit rows that stand out from those of as many Gaussian points."""
    values, vectors = _leading(points, rng, COORDINATES)
    gaussian = rng.standard_normal(points.shape, np.float32)
    gaussian *= points.std(axis=0) / gaussian.std(axis=0)
    chance = _leading(normalized(gaussian), rng, 1)[0][0]
    clear = (values > _USEFUL * chance) & (values.max() > _CLUSTERED * chance)
    return vectors[:, clear] * np.sqrt(values[clear] - chance)


def _by_mean(principal: np.ndarray) -> np.ndarray:
    """Returns those of the coordinates that are skewed, as by a minority with a mean of its own.

    Whitening can hide such a group from the squared cosines.
    """
    varied = principal[:, principal.std(axis=0) > 1e-4]
    least = max(_SKEWED, _SKEW_ERRORS * np.sqrt(6 / len(varied)))
    return varied[:, np.abs(scipy.stats.skew(varied)) > least] if varied.size else varied


def _discriminant(centred: np.ndarray, people: np.ndarray) -> np.ndarray:
    """Returns the people's coordinates on the axes along which they differ most, relative to one person's images.

    A group's mean stands out there even if other directions have far more variance, and so fill the principal axes.
    """
    means = means_by(people, centred).astype(np.float64)
    residuals = centred - means[people]
    # The ridge counts as one more image for each dimension, and keeps the estimate invertible when images are few.
    size = centred.shape[1]
    within = residuals.T @ residuals + max(size * np.mean(np.square(residuals)), 1e-9) * np.eye(size)
    return means @ linalg.eigh(means.T @ means, within)[1][:, -COORDINATES:]


def _clusters(coordinates: np.ndarray, rng: np.random.Generator, *, by_direction: bool) -> np.ndarray:
    """Runs k-means, and merges clusters that are alike or small. The largest is numbered 0."""
    if not coordinates.size:
        return np.zeros(1, int)
    by_direction = by_direction and coordinates.shape[1] > 1
    directions = normalized(coordinates) if by_direction else coordinates / coordinates.std()
    starts = np.unique(directions, axis=0)
    runs = [vq.kmeans(directions, rng.permutation(starts)[: coordinates.shape[1] + 1], thresh=1e-4) for _ in range(10)]
    labels = vq.vq(directions, min(runs, key=lambda run: run[1])[0])[0]
    while True:
        _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
        centres = normalized(means_by(labels, coordinates))
        likeness = centres @ centres.T - 3 * np.eye(len(sizes))
        is_small = sizes.min() < MIN_GROUP
        first = sizes.argmin() if is_small else likeness.max(axis=1).argmax()
        if not is_small and likeness.max() < _MERGED_ABOVE:
            return np.argsort(np.argsort(-sizes, kind="stable"))[labels]
        labels[labels == first] = likeness[first].argmax()


def _balanced_logistic(scores: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the weights and biases of a softmax regression in which every group counts equally."""
    count, scale = scores.shape[1], scores.std()
    features, targets = np.column_stack([scores / scale, np.ones(len(scores))]), np.eye(count)[groups]
    importance = (len(groups) / count / np.bincount(groups))[groups, None]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(features @ flat.reshape(-1, count), axis=1)
        gradient = features.T @ (importance * (np.exp(logs) - targets))
        return flat @ flat / 2 - np.sum(importance * targets * logs), flat + gradient.ravel()

    solution = optimize.minimize(loss, np.zeros((count + 1) * count), jac=True, method="L-BFGS-B").x.reshape(-1, count)
    return (solution[:-1] / scale).astype(np.float32), solution[-1].astype(np.float32)


def _reduced(model: GroupModel, unit: np.ndarray) -> GroupModel:
    """Keeps the directions that the forms use most, for speed. The mean logits of `unit` stay the same."""
    if len(model.slopes) <= _STORED_RANK:
        return model
    axes = np.linalg.eigh((model.forms @ model.forms).sum(axis=0))[1][:, -_STORED_RANK:]
    kept = np.square(normalized((unit - model.centre) @ model.whitening) @ axes).sum(axis=1).mean()
    forms, slopes = kept * axes.T @ model.forms @ axes, np.sqrt(kept) * axes.T @ model.slopes
    reduced = GroupModel(model.centre, model.whitening @ axes, forms, slopes, model.biases)
    return dataclasses.replace(reduced, biases=model.biases + (model.logits(unit) - reduced.logits(unit)).mean(axis=0))


class Sample:
    """Up to `MAX_PEOPLE` people, whitened, on whom groups are found and learnt. A row of the person -1 is left out.

    Attributes:
        rows: the chosen rows of the input.
        people: the person of each of those, numbered anew from 0.
    """

    def __init__(self, unit: np.ndarray, people: np.ndarray, rng: np.random.Generator) -> None:
        chosen = rng.permutation(np.unique(people[people >= 0]))[:MAX_PEOPLE]
        self.rows = np.flatnonzero(np.isin(people, chosen) & (random_ranks(people, rng) < _MOST_ROWS_EACH))
        self.people = np.unique(people[self.rows], return_inverse=True)[1]
        self._centre = unit[self.rows].mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = unit[self.rows] - self._centre
        variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64))
        variances /= max(variances.mean(), 1e-30)
        # Whitening nearly as many directions as there are people would make them all orthogonal.
        rank = max(min(int(np.sum(variances > _VARIANCE_FLOOR / 4)), len(chosen) // 3, _MAX_RANK), 1)
        self._whitening = (axes / np.sqrt(variances + _VARIANCE_FLOOR))[:, -rank:].astype(np.float32)
        self._principal = means_by(self.people, centred) @ axes[:, variances >= 1][:, -COORDINATES:]
        self._centred = centred
        self._queries = normalized(centred @ self._whitening)
        self._points = normalized(means_by(self.people, self._queries))

    def find(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray] | None:
        """Returns each person's coordinates, and their group from 0. None says: no more clustered than chance."""
        if len(self._points) < 2 * MIN_GROUP or self._points.shape[1] < 2:
            return None
        groups = _clusters(coordinates := _by_covariance(self._points, rng), rng, by_direction=True)
        # Among means, the majority lies at the origin, where directions would share it out among the minorities.
        if not groups.any() and self._centred.shape[1] >= _LEAST_DISCRIMINANT_SIZE:
            coordinates = _by_mean(_discriminant(self._centred, self.people))
            groups = _clusters(coordinates, rng, by_direction=False)
        if not groups.any():
            groups = _clusters(coordinates := _by_mean(self._principal), rng, by_direction=False)
        return (coordinates, groups) if groups.any() else None

    def find_groups(self, rng: np.random.Generator) -> np.ndarray | None:
        found = self.find(rng)
        return None if found is None else found[1]

    def _regress(
        self, known: np.ndarray, targets: np.ndarray, calibrate: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
    ) -> tuple[GroupModel, np.ndarray]:
        """Learns the targets of the `known` people by kernel ridge regression.

        Also returns the outputs for `rows`, each as if its person had been left out. The model's own are overconfident.
        `calibrate` takes those, and returns the weights and biases of a last linear step.
        """
        points, linear = self._points[known], np.float32(self._points.shape[1] ** -0.5)

        def kernel(queries: np.ndarray) -> np.ndarray:
            cosines = queries @ points.T
            return cosines * (cosines + linear)

        inverse = linalg.inv(kernel(points) + _RIDGE * np.eye(len(points), dtype=np.float32), overwrite_a=True)
        duals = inverse @ (targets - targets.mean(axis=0)).astype(np.float32)
        is_known, own = np.isin(self.people, known), np.searchsorted(known, self.people).clip(max=len(known) - 1)
        scores = np.empty((len(self.rows), duals.shape[1]), np.float32)
        for start in range(0, len(scores), ROWS_AT_ONCE):
            part = slice(start, start + ROWS_AT_ONCE)
            similar, person = kernel(self._queries[part]), own[part]
            leverage = is_known[part] * np.vecdot(similar, inverse[person]) / inverse[person, person]
            scores[part] = similar @ duals - leverage[:, None] * duals[person]
        weights, biases = calibrate(scores)
        duals = duals @ weights
        forms = np.stack([(points.T * column) @ points for column in duals.T])
        model = GroupModel(self._centre, self._whitening, forms, linear * points.T @ duals, biases)
        return model, scores @ weights + biases

    def learn(self, groups: np.ndarray) -> tuple[GroupModel, np.ndarray]:
        """Learns the logits of each person's group, which is from 0, or -1 for unknown."""
        known, own = np.flatnonzero(groups >= 0), groups[self.people]
        targets = np.eye(groups.max() + 1)[groups[known]]
        return self._regress(known, targets, lambda scores: _balanced_logistic(scores[own >= 0], own[own >= 0]))

    def learn_coordinates(self, coordinates: np.ndarray) -> tuple[GroupModel, np.ndarray]:
        """Learns each person's coordinates, scaled to a mean of 0 and a variance of 1 over people."""
        first = np.unique(self.people, return_index=True)[1]

        def standardise(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            scales = 1 / scores[first].std(axis=0)
            return np.diag(scales), -scales * scores[first].mean(axis=0)

        model, outputs = self._regress(np.arange(len(coordinates)), coordinates, standardise)
        return _reduced(model, self._centred[first] + self._centre), outputs


def group_label(group: int) -> str:
    return f"group {group + 1}"


@dataclasses.dataclass(frozen=True)
class Discovery:
    """The groups that `discover` found.

    Attributes:
        column: [N] the group of each image, to audit by. It is empty for those on whom the groups were found.
        table: every person's group, for discovered.csv. It is empty if no groups were found.
        note: what the reader of the audit must be told.
    """

    column: np.ndarray
    table: dict[str, str]
    note: str


def discover(embeddings: ArrayLike, identity: ArrayLike) -> Discovery:
    """Finds groups on a random half of the people, and assigns the others to them.

    Only the others are to be measured. People who were put together for being close have a high FMR by construction.
    """
    unit, rng = unit_rows(embeddings), np.random.default_rng(0)
    names, people, _ = number_people(per_image("identity", identity, len(unit)))
    usable = (people >= 0) & ~np.isnan(unit).any(axis=1)
    present = np.unique(people[usable])
    if len(present) < 4 * MIN_GROUP:
        raise InputError(f"--discover needs {4 * MIN_GROUP} people, and works best with thousands, not {len(present)}.")
    finders = rng.permutation(present)[: min(len(present) // 2, MAX_PEOPLE)]
    sample = Sample(unit, np.where(usable & np.isin(people, finders), people, -1), rng)
    found = sample.find_groups(rng)
    if found is None:
        note = (
            f"No groups were found: {len(finders):,} of the people are no more clustered than chance would make them. "
            "That does not show that the model is fair. More people, or labels, may reveal a gap."
        )
        return Discovery(np.full(len(unit), ""), {}, note)
    logits = means_by(people[usable], sample.learn(found)[0].logits(unit[usable]))
    labels = np.full(len(names) + 1, "", object)  # The last is for the person -1.
    labels[present] = [group_label(group) for group in logits.argmax(axis=1)]
    table = {names[person]: labels[person] for person in present}
    labels[finders] = ""
    note = (
        f"{CAUTION} No limit passes on them. They were found on {len(finders):,} people, who count only in the overall "
        f"rates, and measured on the other {len(present) - len(finders):,}."
    )
    return Discovery(labels[people].astype(str), table, note)
