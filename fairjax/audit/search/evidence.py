"""What the searches leave out, how far that could move their rates, and signs that the input was misread."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from fairjax.audit.evidence.coverage import Coverage, among
from fairjax.audit.evidence.embedding_coverage import describe_rows
from fairjax.audit.evidence.groups import Group
from fairjax.audit.evidence.operating_point import Task, check_operating_point
from fairjax.audit.evidence.slack import (
    OpenTrials,
    Slack,
    false_match_slack,
    false_non_match_slack,
    threshold_reach,
    unless_few_people,
)
from fairjax.audit.search.findings import SearchFindings
from fairjax.audit.search.gallery import TIE, Searches
from fairjax.doubts import Doubt
from fairjax.metrics.verification import ErrorCurve
from fairjax.outputs.results import MetricKey

_SEARCH = Task("fpir", "fnir", "non-mated probes")


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Masks of all the images.

    Attributes:
        enrolled: those meant for the gallery.
        mated: those of someone who is meant to be in the gallery.
        searched: the probes that have an embedding and an identity.
        nameless: the probes with no identity, which may be mated or not.
        failed: those with no embedding.
        refused: the failures that are known to match nobody.
    """

    enrolled: np.ndarray
    mated: np.ndarray
    searched: np.ndarray
    nameless: np.ndarray
    failed: np.ndarray
    refused: np.ndarray


def note_labels(coverage: Coverage, split: Split, people: np.ndarray) -> list[Doubt]:
    """Only probes and failed images count for their group, so a usable gallery image needs none."""
    probes, gallery = split.nameless, (people < 0) & split.enrolled
    coverage.omit("no_identity", "probes with no identity", probes)
    distractors = "gallery images have no identity, so each is a stranger to every probe. If so, name each differently"
    return [
        *describe_rows(coverage, probes, "probes have no identity, and are left out", stops_pass=False),
        *describe_rows(coverage, gallery, distractors, stops_pass=True),
        *coverage.note_unlabelled("probes", people, split.searched | split.failed),
    ]


def search_slacks(
    findings: SearchFindings, searches: Searches, split: Split, threshold: float
) -> dict[MetricKey, list[Slack]]:
    """A search is scored as a pair is: a mated probe by its mate if that is the best, and any other by its best."""
    scores = np.where(
        searches.mated, np.where(searches.outranked, -np.inf, searches.mate_scores), searches.rival_scores
    )
    everyone, lost = Group("", np.zeros(len(split.failed)), 0), split.failed & ~split.enrolled
    unknown_entries = int(np.sum(split.failed & split.enrolled & ~split.refused))
    reach, slacks = (threshold, threshold), {}
    for group in (everyone, *findings.coverage.groups):
        found, own = findings.groups[group.label], group.members[split.searched]
        unlabelled = group.candidates[split.searched] & ~own
        curve = ErrorCurve(scores[own & searches.mated], scores[own & ~searches.mated])
        others = ErrorCurve(scores[unlabelled & searches.mated], scores[unlabelled & ~searches.mated])
        missing = int(np.sum(((lost & ~split.mated) | split.nameless) & group.candidates & ~split.refused))
        strangers = OpenTrials("non-mated probes", group.label, missing, others.impostor_count)
        missing = int(np.sum(((lost & split.mated) | split.nameless) & group.candidates))
        mates = OpenTrials("mated probes", group.label, missing, others.genuine_count, found.copies)
        if group is everyone and findings.target_fpir and curve.impostor_count:
            reach = threshold_reach(curve, findings.target_fpir, strangers)
        strangers = dataclasses.replace(strangers, unlabelled_errors=int(others.false_matches(reach[0])))
        # A mate that is not the best is missed at any threshold, so one count bounds both rates.
        mates = dataclasses.replace(mates, unlabelled_errors=int(others.false_non_matches(reach[1])))
        by_metric = {
            "fpir": false_match_slack(curve, strangers, threshold, reach),
            "fnir": false_non_match_slack(curve, mates, threshold, reach),
            "rank1": mates.slack(found.mated),
        }
        for metric, rate in found.rates.items():
            slack = by_metric[metric]
            if unknown_entries:
                cause = f"{unknown_entries:,} gallery images have no embedding, and could be any probe's best match"
                slack = Slack.unbounded(rate.trials, cause)
            slacks[MetricKey(metric, group.label)] = unless_few_people([slack], rate, group.label)
    return slacks


def _signs_of_misreading(findings: SearchFindings, searches: Searches) -> Iterator[str]:
    everyone, scores = findings.groups[""], np.concatenate([searches.mate_scores, searches.rival_scores])
    misses = everyone.rates.get("rank1")
    if np.ptp(scores[np.isfinite(scores)]) <= 2 * TIE:
        yield "Every search has the same score: the model has collapsed, or these are not its embeddings."
    elif misses is None:
        yield "No probe's person is in the gallery, so nothing shows that anyone is found. Check the names."
    elif 1 - misses.bounds()[1] <= 1 / everyone.enrolled:
        yield (
            f"Searches are not shown to find the mate more often than chance would among {everyone.enrolled:,} people. "
            "Check the model, the identities and the gallery."
        )


def check_searches(findings: SearchFindings, searches: Searches, threshold: float) -> Iterator[Doubt]:
    yield from (Doubt(text, stops_pass=True) for text in _signs_of_misreading(findings, searches))
    if ties := np.sum(searches.outranked & (searches.mate_scores >= searches.rival_scores - TIE) & searches.mated):
        text = f"In {ties:,} searches the mate ties with someone else, which counts as a miss."
        yield Doubt(f"{text} Look for one image that is enrolled under two names.", stops_pass=False)
    if not findings.groups[""].non_mated:
        text = "Every probe's person is in the gallery, so there is no FPIR, and no threshold can be fitted or checked."
        yield Doubt(f"{text} Add probes of people who are not in it.", stops_pass=True, at_threshold=True)
    rates = {label: group.rates for label, group in findings.groups.items()}
    yield from check_operating_point(_SEARCH, rates, threshold, findings.target_fpir)
    if copies := {label: group.copies for label, group in findings.groups.items() if group.copies}:
        text = f"{copies.pop(''):,} probes copy their own gallery image{among(copies)}, and are no evidence for a gate."
        yield Doubt(text, stops_pass=False)
