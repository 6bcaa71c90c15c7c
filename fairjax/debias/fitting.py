"""Checks the repair on held-out people, and fits it to everyone if it passes."""

import dataclasses
import functools
import logging

import numpy as np
from numpy.typing import ArrayLike

from fairjax.debias import check, discovery
from fairjax.debias.discovery import MIN_GROUP, Sample
from fairjax.debias.lifting import Kinds, find_kinds, fit_lift, given_kinds, height_for, lowered
from fairjax.debias.map import DebiasMap, values_sha256
from fairjax.debias.recentring import fit_recentring, mean_separation
from fairjax.debias.rows import check_not_collapsed, people_rows, person_groups, random_ranks, sample_rows
from fairjax.debias.thresholds import sample_threshold
from fairjax.debias.vectors import means_by
from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_range

MIN_PEOPLE = 30
MAX_GROUPS = 40
MAX_HELD_OUT_PEOPLE = 2000
MAX_HELD_OUT_ROWS = 4000
HOLDOUT, FMR = 0.3, 0.001
UNCHANGED = "No repair was shown to help held-out people, so the map leaves the embeddings unchanged."
_LEAST_LABELLED = 5
_MOST_FOLDS = 3
# Found groups take in strangers, and understate a real gap. A lift of up to twice their gap leaves them no less even.
_OVERSHOOT = 2.0
# In FMR. Groups that are served alike show a gap if they are taken for one: twofold for two of them. Where only some
# coordinates stand out, more groups are merged.
_LEAST_GAP, _LEAST_COARSE_GAP = 2.0, 2.5
# Margin-trained models measure up to 0.3 and 0.8, and FaceNet and dlib's over 1.3. Found groups are the narrower.
_SEPARATED_GIVEN, _SEPARATED_FOUND = 0.6, 1.0

_logger = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Attempt:
    """A repair, fitted without the held-out people and tried on them.

    Attributes:
        map: that of the first fold.
        is_labelled: whether its groups were given, and not found.
        most_lift: the highest lift that the held-out people support.
        objection: why it fails the check. Empty if it passes.
    """

    map: DebiasMap
    is_labelled: bool
    comparison: check.HeadToHead
    most_lift: float
    objection: str


@dataclasses.dataclass(frozen=True)
class Choice:
    """The attempt that passed the check, if one did, and its `map` fitted to everyone."""

    map: DebiasMap
    winner: Attempt | None
    attempts: list[Attempt]

    @property
    def is_trial_map(self) -> bool:
        """Whether the winner could not be fitted to everyone."""
        return self.winner is not None and self.map.digest == self.winner.map.digest


def hold_out(people: np.ndarray, holdout: float, rng: np.random.Generator) -> list[np.ndarray]:
    """Returns which rows are held out in each fold. A small set has up to three folds, which share no people.

    People with several images and people with one are sampled separately.
    """
    images = np.bincount(people[people >= 0])
    repeated, single = (rng.permutation(np.flatnonzero(kind)) for kind in (images > 1, images == 1))
    wanted = min(round(holdout * len(images)), MAX_HELD_OUT_PEOPLE)
    in_proportion = round(wanted * len(repeated) / len(images))
    # In a large set of mostly single images, a sample in proportion would have next to no genuine pair.
    repeats = max(in_proportion, min(round(holdout * len(repeated)), MAX_HELD_OUT_PEOPLE // 4))
    folds = min(_MOST_FOLDS, int(1 / holdout), -(-MAX_HELD_OUT_PEOPLE // wanted))
    kinds = ((repeated, repeats), (single, wanted - repeats))
    return [
        np.isin(people, np.concatenate([kind[fold * count : (fold + 1) * count] for kind, count in kinds]))
        for fold in range(folds)
    ]


def _given_groups(groups: np.ndarray, people: np.ndarray) -> np.ndarray:
    given = person_groups(groups, people)
    sizes = np.bincount(given[given >= 0])
    if np.sum(sizes >= _LEAST_LABELLED) < 2:
        raise InputError(f"The fit needs two groups of at least {_LEAST_LABELLED} identities. Or fit without groups.")
    if np.sum(sizes >= MIN_GROUP) > MAX_GROUPS:
        raise InputError(f"There are {len(sizes)} groups to fit with, past the limit of {MAX_GROUPS}. Merge some.")
    return given


def _learn(unit: np.ndarray, people: np.ndarray, given: np.ndarray | None, rng: np.random.Generator) -> Kinds | None:
    """Learns the given groups, or else the kinds that it finds. Returns None without two groups of enough people."""
    if given is None:
        return find_kinds(Sample(unit, people, rng), rng)
    # Labelled people come first, a person of each group in turn.
    present = np.unique(people[people >= 0])
    order = np.lexsort((random_ranks(given[present] + 1, rng), given[present] < 0))
    chosen = np.sort(present[order[: discovery.MAX_PEOPLE]])
    names, sizes = np.unique(given[chosen], return_counts=True)
    names = names[(names >= 0) & (sizes >= MIN_GROUP)]
    if len(names) < 2:
        return None
    groups = np.where(np.isin(given[chosen], names), np.searchsorted(names, given[chosen]), -1)
    return given_kinds(Sample(unit, np.where(np.isin(people, chosen), people, -1), rng), groups, rng)


class Fitter:
    """Fits maps to the rows whose person is not -1."""

    def __init__(
        self, unit: np.ndarray, people: np.ndarray, given: np.ndarray | None, fmr: float, rng: np.random.Generator
    ) -> None:
        self.unit, self.people, self.given, self.fmr, self._rng = unit, people, given, fmr, rng
        self._kinds: dict[bool, Kinds | None] = {}

    @functools.cached_property
    def nothing(self) -> DebiasMap:
        return DebiasMap(self.unit.mean(axis=0, dtype=np.float64, where=self.people[:, None] >= 0).astype(np.float32))

    def kinds(self, is_labelled: bool) -> Kinds | None:
        if is_labelled not in self._kinds:
            self._kinds[is_labelled] = _learn(self.unit, self.people, self.given if is_labelled else None, self._rng)
        return self._kinds[is_labelled]

    def fit(self, is_labelled: bool, *, recentres: bool) -> DebiasMap | None:
        """Returns None if there are no groups to learn."""
        kinds = self.kinds(is_labelled)
        if kinds is None:
            return None
        recentring = fit_recentring(self.unit, self.people, self._rng) if recentres else None
        lift = fit_lift(self.unit, self.people, kinds, recentring, self.fmr)
        return DebiasMap((recentring or self.nothing).centre, recentring, lift)


class Fold:
    """Some held-out people, and a `fitter` for the others.

    Attributes:
        rows, strangers: the held-out rows that are scored, and their people numbered anew from 0.
        old_threshold: the model's own, on those rows.
    """

    def __init__(self, everyone: Fitter, held: np.ndarray, rng: np.random.Generator) -> None:
        self.everyone, people = everyone, everyone.people
        each = int(np.clip(MAX_HELD_OUT_ROWS // len(np.unique(people[held])), 4, 20))
        self.rows = sample_rows(np.where(held, people, -1), MAX_HELD_OUT_ROWS, each, rng)
        self._people, strangers = np.unique(people[self.rows], return_inverse=True)
        self.strangers, self.unseen = strangers.astype(np.int32), everyone.unit[self.rows]
        self.fitter = Fitter(everyone.unit, np.where(held, -1, people), everyone.given, everyone.fmr, rng)
        self.old_threshold = sample_threshold(self.unseen, self.strangers, everyone.fmr)

    def groups(self, is_labelled: bool) -> np.ndarray:
        """Returns each stranger's given group, or their group among those found on the others. -1 is none."""
        if is_labelled and self.fitter.given is not None:
            return self.fitter.given[self._people]
        return self.found(as_clusters=False)

    def found(self, *, as_clusters: bool) -> np.ndarray:
        kinds = self.fitter.kinds(False)
        if kinds is None:
            return np.full(len(self._people), -1)
        members = kinds.clusters if as_clusters else np.eye(kinds.groups.max() + 1)[kinds.groups]
        return means_by(self.strangers, kinds.shares(kinds.model.logits(self.unseen)) @ members).argmax(axis=1)

    def gap_terms(self, tried: DebiasMap | None) -> np.ndarray:
        """Compares the few clusters, and their cores: the half of each who lie furthest in its direction.

        Finer groups would only show that some faces of any one group are more crowded than others. A cluster that took
        in a small group seems less crowded than it is, and the core of one with a mean of its own seems more so.
        """
        kinds = self.fitter.kinds(False)
        if kinds is None or tried is None:
            return np.zeros((2, 3))
        assert tried.lift is not None and kinds.anchors is not None and kinds.clusters is not None
        clusters, (base, top) = self.found(as_clusters=True), tried.lift.bounds
        coordinates = means_by(self.strangers, kinds.model.logits(self.unseen))
        reach = np.vecdot(coordinates, (kinds.anchors @ kinds.clusters).T[clusters])
        names, own = np.unique(clusters, return_inverse=True)
        cores = np.where(reach >= np.array([np.median(reach[clusters == name]) for name in names])[own], clusters, -1)
        heights = means_by(self.strangers, np.square(tried.apply(self.unseen) @ tried.lift.axis)[:, None])[:, 0]
        lifted, fmr = (heights - base) / max(top - base, 1e-4), self.fitter.fmr
        unit = tried.recentring.apply(self.unseen) if tried.recentring else self.unseen
        return np.array([check.gap_terms(unit, self.strangers, groups, lifted, fmr) for groups in (clusters, cores)])

    def score(self, tried: DebiasMap | None, groups: np.ndarray) -> check.FoldScore:
        unit = tried.apply(self.unseen) if tried else self.unseen
        return check.score_fold(unit, self.strangers, groups, self.fitter.fmr, self.old_threshold)

    def with_threshold(self, stored: DebiasMap, tried: DebiasMap | None = None) -> DebiasMap:
        """Gives `stored` the threshold that `tried`, of this fold, needs on the strangers. The default is the model's.

        No one is a stranger to `stored`. So that threshold is moved by as much as the two maps' thresholds differ on
        people who were in both fits.
        """
        fmr, threshold = self.fitter.fmr, self.old_threshold
        if tried:
            known = self.fitter.unit, self.fitter.people, fmr
            shift = sample_threshold(*known, stored.apply) - sample_threshold(*known, tried.apply)
            threshold = sample_threshold(self.unseen, self.strangers, fmr, tried.apply) + shift
        return dataclasses.replace(stored, threshold=threshold, fmr=fmr)


def _lowered(tried: DebiasMap | None, most: float) -> DebiasMap | None:
    return dataclasses.replace(tried, lift=lowered(tried.lift, most)) if tried and tried.lift and most < 1 else tried


def _shown_gap(folds: list[Fold], maps: list[DebiasMap | None]) -> float:
    terms = np.sum([fold.gap_terms(tried) for fold, tried in zip(folds, maps, strict=True)], axis=0)
    return min(check.shown_gap(*each) for each in terms)


def _attempt(folds: list[Fold], kinds: Kinds, is_labelled: bool) -> Attempt:
    """`kinds` are those of the first fold."""
    everyone = folds[0].everyone
    one_each = np.unique(everyone.people[kinds.rows], return_index=True)[1]
    # Where the means are alike, recentring widens the gap between real groups.
    separation = mean_separation(everyone.unit[kinds.rows[one_each]], kinds.groups[kinds.kinds[one_each]])
    recentres = separation > (_SEPARATED_GIVEN if is_labelled else _SEPARATED_FOUND)
    maps = [fold.fitter.fit(is_labelled, recentres=recentres) for fold in folds]
    most, is_uneven, is_widened = 1.0, True, False
    if not is_labelled:
        gap = _shown_gap(folds, maps)
        own_gap = _shown_gap(folds, [fold.fitter.fit(False, recentres=False) for fold in folds]) if recentres else gap
        is_coarse = len(kinds.model.forms) < discovery.COORDINATES
        least = _LEAST_COARSE_GAP if is_coarse else _LEAST_GAP
        is_uneven = own_gap > height_for(least, everyone.unit, everyone.people, everyone.fmr)
        is_widened = is_coarse and gap > own_gap
        most = _OVERSHOOT * gap
        maps = [_lowered(tried, most) for tried in maps]
    groups = [fold.groups(is_labelled) for fold in folds]
    before = [fold.score(None, own) for fold, own in zip(folds, groups, strict=True)]
    after = [fold.score(tried, own) for fold, tried, own in zip(folds, maps, groups, strict=True)]
    comparison, objection = check.compare(before, after), ""
    if is_labelled and not comparison.is_more_even:
        objection = "no more even beyond noise"
    elif not is_uneven:
        objection = "no wide gap beyond noise"
    elif is_widened:
        objection = "recentring widens the gap"
    # Found groups are finer than real ones, and hide most of the gain. So of them, it is enough that they do not lose.
    elif comparison.is_less_even:
        objection = "less even beyond noise"
    elif comparison.rejects_more:
        objection = "raises the FNMR by over a tenth"
    elif not comparison.fails_safe:
        objection = "unsafe at the model's threshold"
    assert maps[0] is not None
    return Attempt(maps[0], is_labelled, comparison, most, objection)


def make_folds(
    unit: np.ndarray, people: np.ndarray, groups: np.ndarray | None, holdout: float, fmr: float, seed: int
) -> list[Fold]:
    """Splits unit rows by their numbered people, and fits nothing yet. Rows of the person -1 are left out."""
    means = means_by(people, unit)[int(people.min() < 0) :]
    check_not_collapsed(means - means.mean(axis=0, dtype=np.float64))
    splitting, fitting = np.random.default_rng(seed).spawn(2)
    everyone = Fitter(unit, people, None if groups is None else _given_groups(groups, people), fmr, fitting)
    return [Fold(everyone, held, *splitting.spawn(1)) for held in hold_out(people, holdout, splitting)]


def choose(folds: list[Fold]) -> Choice:
    everyone = folds[0].everyone
    attempts = []
    # With few labels, the found groups may show a gain that the given ones cannot.
    for is_labelled in (False,) if everyone.given is None else (True, False):
        if kinds := folds[0].fitter.kinds(is_labelled):
            attempts.append(tried := _attempt(folds, kinds, is_labelled))
            if not tried.objection:
                refitted = _lowered(everyone.fit(is_labelled, recentres=bool(tried.map.recentring)), tried.most_lift)
                return Choice(folds[0].with_threshold(refitted or tried.map, tried.map), tried, attempts)
    return Choice(folds[0].with_threshold(everyone.nothing), None, attempts)


def choice_doubts(folds: list[Fold], choice: Choice) -> list[Doubt]:
    """Says what the check could not try, or could not repeat on everyone."""
    given, texts = folds[0].everyone.given, []
    if given is not None:
        sizes = np.bincount(given[given >= 0])
        if sizes.min() < MIN_GROUP:
            texts.append(
                f"{np.sum(sizes < MIN_GROUP)} of the {len(sizes)} groups have fewer than {MIN_GROUP} identities, which "
                "is too few to learn. Their people are treated like the group that they most resemble."
            )
        if folds[0].fitter.kinds(True) is None:
            texts.append(
                f"The lift was not tried on the given groups. It needs two with at least {MIN_GROUP} identities "
                "each, besides those held out. Label more people."
            )
    if choice.is_trial_map:
        texts.append("The trial's groups were not found again on everyone, so the trial map is stored.")
    return [Doubt(text, stops_pass=False) for text in texts]


def fit_map(
    embeddings: ArrayLike, identity: ArrayLike, groups: ArrayLike | None = None, *, seed: int = 0, fmr: float = FMR
) -> DebiasMap:
    """Returns a map that evens out the false match rates of a model: the one that `fairjax debias fit` stores.

    If the repair is not shown to help held-out people, it warns, and the map changes no cosine.

    Args:
        embeddings: [N, D] finite and not zero, of any length.
        identity: [N] who each image shows.
        groups: [N] names, empty where unknown. By default, groups are found in the embeddings.
        seed: picks the held-out people, and the samples of a large input.
        fmr: the overall FMR at which the map will be used.
    """
    check_range("The FMR", fmr, above=0, at_most=0.1)
    named = [] if groups is None else [("groups", groups)]
    unit, people, known, doubts = people_rows(embeddings, identity, named, at_least=MIN_PEOPLE)
    folds = make_folds(unit, people, next(iter(known), None), HOLDOUT, fmr, seed)
    choice = choose(folds)
    for doubt in doubts + choice_doubts(folds, choice):
        _logger.warning(doubt)
    if choice.winner is None:
        _logger.warning(UNCHANGED)
    elif np.bincount(folds[0].strangers).max() < 2:
        _logger.warning("No held-out identity has two embeddings, so the map's cost in FNMR is unknown.")
    return dataclasses.replace(choice.map, fitted_sha256=values_sha256(embeddings))
