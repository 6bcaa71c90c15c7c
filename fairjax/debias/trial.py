"""Chooses a map, and audits it beside the model and three baselines on the people who were held out."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from fairjax.audit.evidence.fingerprint import fingerprint
from fairjax.audit.evidence.groups import GroupFamily, make_families
from fairjax.debias.asnorm import as_norm
from fairjax.debias.discovery import MAX_PEOPLE, group_label
from fairjax.debias.faircal import calibrate_rows
from fairjax.debias.falcon import fit_falcon
from fairjax.debias.fitting import FMR, HOLDOUT, MAX_GROUPS, Attempt, Fold, choice_doubts, choose, make_folds
from fairjax.debias.judging import Change, audit_square, change, judged_groups, verdict
from fairjax.debias.map import DebiasMap
from fairjax.debias.rows import people_rows
from fairjax.doubts import Doubt
from fairjax.errors import InputError
from fairjax.outputs.results import MetricKey, Results

MIN_PEOPLE = 60
MIN_REPEATED = 10
COMPARED = ("safe_fnmr", "fmr_gap", "fnmr", "highest_fmr", "eer")
_ADVISED_PEOPLE = 1000
_CHANCE_EER = 0.4
_FAIRCAL_CLUSTERS = 100


@dataclasses.dataclass(frozen=True)
class Trial:
    """A map, and how the same fit did on people who were held out of it.

    Attributes:
        map: fitted to everyone, as by `fit_map`. The audits are of one that never saw the held-out people.
            If that one harms, this one changes nothing.
        attempts, winner: on the given groups and on the found ones, and the one that passed.
        results: the audits `before`, `after`, `faircal`, `asnorm` and `falcon`.
        changes: from `before` to `after`, for each metric of `COMPARED`.
        group_changes: the same for each group's FMR and FNMR.
        fmr: the overall FMR at each audit's threshold.
        judged_by: the arrays that gave the audits their groups. Empty if the groups were found.
        counts: of the people in `map`, and of those held out and their images.
    """

    map: DebiasMap
    attempts: list[Attempt]
    winner: Attempt | None
    results: dict[str, Results]
    changes: dict[str, Change]
    group_changes: dict[MetricKey, Change]
    fmr: float
    judged_by: list[str]
    counts: dict[str, int]
    doubts: list[Doubt]

    @property
    def verdict(self) -> str:
        return self.map.verdict


def _found_families(fold: Fold) -> list[GroupFamily]:
    """Returns the clusters of the held-out images, or one group of everyone if there are not two."""
    found, names = fold.found(as_clusters=True), np.full(len(fold.strangers), "everyone")
    if np.sum(np.bincount(found[found >= 0]) > 1) > 1:
        names = np.array([group_label(group) for group in found])[fold.strangers]
    return make_families({"found": names}, names.shape, either=False, intersect=False)[0]


def _families(attributes: Mapping[str, np.ndarray], people: np.ndarray) -> tuple[list[GroupFamily], list[Doubt]]:
    """Returns the one family to judge on, which for several attributes is their intersection."""
    families, doubts = make_families(attributes, people.shape, either=False, intersect=True)
    groups, named = families[0].groups if families else [], " and ".join(map(repr, attributes))
    if len(groups) > MAX_GROUPS:
        raise InputError(f"{named} would make {len(groups)} groups, past the limit of {MAX_GROUPS}. Merge some.")
    if sum(len(np.unique(people[group.members])) > 1 for group in groups) < 2:
        raise InputError(
            "Fewer than two groups have two held-out identities, so there is no gap to judge. "
            "Give more people, a higher --holdout, or other groups with --group-by."
        )
    ungrouped = np.sum(~np.any([group.members for group in groups], axis=0))
    text = (
        f"{ungrouped:,} of the {len(people):,} held-out images have no group in {named}. They count in the overall "
        "rates, but the verdict says nothing of their false matches."
    )
    return families[:1], [*doubts, Doubt(text, stops_pass=False)] if ungrouped else list(doubts)


def _copy_doubts(unit: np.ndarray) -> list[Doubt]:
    copies = len(unit) - len(np.unique(unit, axis=0))
    text = (
        f"{copies:,} of the {len(unit):,} held-out embeddings are copies of another. Under one identity a copy "
        "lowers the FNMR, and under two it is a false match that no map can remove. Remove repeated images."
    )
    return [Doubt(text, stops_pass=False)] if copies else []


def _chance_doubts(audit: Results) -> list[Doubt]:
    """A map can even out the false matches of a model that recognises nobody, and that helps no one."""
    eer = audit.metrics["eer"]
    text = (
        "The model's own EER is near chance, so no map can be shown to help. Check that `identity` is in the order of "
        "the embeddings, and that the model was fed as it was trained."
    )
    return [] if eer is not None and eer < _CHANCE_EER else [Doubt(text, stops_pass=True)]


def run_trial(
    embeddings: ArrayLike,
    identity: ArrayLike,
    *,
    fit_groups: ArrayLike | None = None,
    judge_by: Mapping[str, ArrayLike] = {},
    holdout: float = HOLDOUT,
    fmr: float = FMR,
    seed: int = 0,
    of_images: Sequence[Doubt] = (),
) -> Trial:
    """Holds out a fraction of the people. `judge_by` gives the audits their groups, and plays no part in the map.

    `of_images` are the doubts that the embeddings came with. No map is said to help on images that are unfit to judge.
    """
    groups = [*judge_by.items(), *([] if fit_groups is None else [("groups", fit_groups)])]
    unit, people, known, doubts = people_rows(embeddings, identity, groups, at_least=MIN_PEOPLE)
    repeated = np.sum(np.bincount(people[people >= 0]) > 1)
    if repeated < MIN_REPEATED:
        raise InputError(
            f"{repeated} identities have two or more embeddings, and judging a map needs at least {MIN_REPEATED}. "
            "Embed more images of each person."
        )
    labels, given = dict(zip(judge_by, known, strict=False)), None if fit_groups is None else known[-1]
    folds = make_folds(unit, people, given, holdout, fmr, seed)
    fold, rng = folds[0], np.random.default_rng(seed)
    rows, strangers, unseen = fold.rows, fold.strangers, fold.unseen
    attributes = {name: values[rows] for name, values in labels.items()}
    # Bad groups are refused before the long work.
    families, of_groups = _families(attributes, strangers) if attributes else ([], [])
    choice = choose(folds)
    doubts += [*_copy_doubts(unseen), *of_groups, *choice_doubts(folds, choice)]
    winner, families = choice.winner, families or _found_families(fold)

    def audit(scores: np.ndarray) -> Results:
        results = audit_square(scores, strangers, families, fmr)
        results.fingerprint = fingerprint(rows.tolist(), strangers, families, None)
        return results

    before = after = audit(unseen @ unseen.T)
    if winner:
        mapped = winner.map.apply(unseen)
        after = audit(mapped @ mapped.T)
    faircal = calibrate_rows(unit, fold.fitter.people, _FAIRCAL_CLUSTERS, rng)
    blocks = np.split(unseen, range(512, len(unseen), 512))
    results = {
        "before": before,
        "after": after,
        "faircal": audit(np.concatenate([faircal.score(part, unseen) for part in blocks])),
        "asnorm": audit(as_norm(unit, fold.fitter.people, unseen, rng)),
        "falcon": audit(fit_falcon(unit, fold.fitter.people, fmr, rng).scores(unseen)),
    }

    fitted_people = fold.fitter.people if choice.is_trial_map else people
    fitted_count = min(len(np.unique(fitted_people[fitted_people >= 0])), MAX_PEOPLE)
    held_count = int(strangers.max()) + 1
    if fitted_count < _ADVISED_PEOPLE:
        text = (
            f"The fit rests on {fitted_count} identities. With fewer than about {_ADVISED_PEOPLE:,}, a small group may "
            "go unnoticed, both by the map and by its report."
        )
        doubts.append(Doubt(text, stops_pass=False))
    counts = {"fitted_identities": fitted_count, "held_out_identities": held_count, "held_out_images": len(rows)}
    changes = {metric: change(before, after, MetricKey(metric)) for metric in COMPARED}
    keys = [
        MetricKey(kind, group.label) for kind in ("fmr", "fnmr") for group in judged_groups(before) if group.rates[kind]
    ]
    group_changes = {key: change(before, after, key) for key in keys}
    outcome, near_chance = "not_shown", _chance_doubts(before)
    if winner and not near_chance:
        # The check is the more sensitive test. But its found groups are finer than these, so these must agree.
        is_given = (
            bool(labels) and given is not None and all(np.array_equal(values, given) for values in labels.values())
        )
        is_checked = is_given if winner.is_labelled else not labels and changes["fmr_gap"].value < 1
        outcome = verdict(changes, is_shown=is_checked and winner.comparison.is_more_even)
    if outcome == "helps" and any(doubt.stops_pass and not doubt.of_absent_images for doubt in of_images):
        outcome = "not_shown"
    doubts = [*of_images, *doubts, *near_chance]
    fitted = fold.with_threshold(fold.everyone.nothing) if outcome == "harms" else choice.map
    fitted = dataclasses.replace(fitted, verdict=outcome)
    return Trial(fitted, choice.attempts, winner, results, changes, group_changes, fmr, list(judge_by), counts, doubts)
