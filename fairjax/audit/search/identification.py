"""Audits 1:N search: how often a stranger is matched to someone in a gallery, and an enrolled person is missed."""

import dataclasses
import math
from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from fairjax.audit.evidence.coverage import Coverage, among, listing
from fairjax.audit.evidence.fingerprint import fingerprint
from fairjax.audit.evidence.groups import make_families, named_columns, number_people
from fairjax.audit.intervals.rates import MIN_ERRORS, MIN_IDENTITIES, Rate
from fairjax.audit.search.gallery import TIE, Searches, SearchGallery, given_split, seeded_split
from fairjax.audit.search.rates import SEARCH_METRICS, SearchRates, chance_of_match
from fairjax.audit.verification.embeddings import per_image, unit_rows
from fairjax.doubts import Doubt
from fairjax.errors import InputError, check_range
from fairjax.outputs.results import Estimate, MetricKey, Results, defined

DEFAULT_FPIR = 0.01
_GALLERY_SIZES = 25


@dataclasses.dataclass(frozen=True, eq=False)
class SearchGroup:
    """The searches of one group or, if the label is empty, of everyone.

    Attributes:
        family: the name of the groups that it is compared with.
        enrolled: its people in the gallery.
        mated, non_mated: its probes.
        copies: the mated probes that are copies of their mate's image.
        rates: as in `SearchRates`.
        growth: its FPIR at each of the findings' `gallery_sizes`.
    """

    label: str
    family: str
    enrolled: int
    mated: int
    non_mated: int
    copies: int
    rates: dict[str, Rate]
    growth: np.ndarray


@dataclasses.dataclass(frozen=True, eq=False)
class SearchFindings:
    """The `details` of an audit of 1:N search.

    Attributes:
        groups: by label, with everyone under "".
        target_fpir: what the threshold was fitted to. None if the user gave the threshold.
        split_given: whether `role` fixed the split.
        gallery_images: more than the people in the gallery, if some have several.
        gallery_sizes: numbers of people, from one to the whole gallery.
        estimates: the metrics, as in the results.
    """

    groups: dict[str, SearchGroup]
    coverage: Coverage
    target_fpir: float | None
    split_given: bool
    gallery_images: int
    gallery_sizes: np.ndarray
    estimates: Mapping[MetricKey, Estimate]

    def obstacles(self, key: MetricKey, is_met_by: Callable[[float], bool], *, every_group: bool) -> list[str]:
        """Returns what, besides its interval, keeps a limit on a metric from passing."""
        group = self.groups.get(key.group, self.groups[""])
        reasons = [
            doubt.text
            for doubt in self.coverage.doubts
            if doubt.stops_pass
            if key.metric in ("fpir", "fnir") or not doubt.at_threshold
            if doubt.families is None or group.family in doubt.families
        ]
        if self.coverage.absent_groups and key.group and every_group:
            reasons.append(f"Every row of {listing(self.coverage.absent_groups)} was filtered out.")
        rate, name = group.rates.get(key.metric), group.label or "the whole set"
        if rate is None:
            return reasons
        if unusable := self.coverage.omissions.get("unusable_embeddings"):
            reasons.append(f"The searches leave out {unusable['count']:,} images that gave no embedding. Replace them.")
        if rate.identities < MIN_IDENTITIES:
            reasons.append(f"In effect, fewer than {MIN_IDENTITIES} people make up the probes of {name}. Add people.")
        if group.copies and key.metric != "fpir":
            ends = np.array(self.estimates[key].interval)
            stretch = group.mated / max(group.mated - group.copies, 1e-9)
            without = np.clip(ends * stretch if key.metric == "fnir" else 1 - (1 - ends) * stretch, 0, 1)
            if all(map(is_met_by, ends)) and not all(map(is_met_by, without)):
                reasons.append(
                    f"Probes that copy their gallery image could be why {name} meets the limit. Remove them."
                )
        return reasons


def _usable_rows(
    coverage: Coverage, unit: np.ndarray, people: np.ndarray, enrolled: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the rows of the gallery and of the probes, and records the rest."""
    broken, nameless = np.isnan(unit).any(axis=1), people < 0
    coverage.omit("unusable_embeddings", "embeddings that are zero, NaN or infinite", broken)
    coverage.omit("no_identity", "probes with no identity", nameless & ~enrolled)
    if broken.any():
        coverage.warn(
            f"{broken.sum():,} embeddings are zero, NaN or infinite, and are left out"
            f"{among(coverage.count_by_group(broken))}. The first is row {broken.argmax()}."
        )
    faults = (
        (nameless & ~enrolled, "probes have no identity, and are left out", "Name their people."),
        (
            nameless & enrolled,
            "gallery images have no identity, and each is searched as a stranger to every probe",
            "If that is what they are, give each a name of its own.",
        ),
    )
    for rows, fault, remedy in faults:
        if rows.any():
            by_group = among(coverage.count_by_group(rows))
            coverage.doubt(f"{rows.sum():,} {fault}{by_group}. The first is row {rows.argmax()}. {remedy}")
    gallery, probes = np.flatnonzero(enrolled & ~broken), np.flatnonzero(~enrolled & ~broken & ~nameless)
    if not (len(gallery) and len(probes)):
        raise InputError(
            f"A search needs a gallery and probes, but {len(gallery):,} gallery images and {len(probes):,} probes "
            "have a usable embedding. Check the embeddings, the identities and `role`."
        )
    return gallery, probes


def _note_unlabelled(coverage: Coverage, columns: list[str], probes: np.ndarray) -> None:
    """Only probes and failed images count for their group, so a usable gallery image needs none."""
    families = []
    for family in coverage.families:
        groups = [dataclasses.replace(group, codes=group.codes[probes]) for group in family.groups]
        families.append(dataclasses.replace(family, groups=groups))
    dataclasses.replace(coverage, families=families).note_unlabelled(columns, "probes", len(probes))


def _check_model(coverage: Coverage, everyone: SearchGroup, searches: Searches) -> None:
    scores = np.concatenate([searches.mate_scores, searches.rival_scores])
    misses = everyone.rates.get("rank1")
    if np.ptp(scores[np.isfinite(scores)]) <= 2 * TIE:
        coverage.doubt("Every search has the same score: the model has collapsed, or these are not its embeddings.")
    elif misses is None:
        coverage.doubt("No probe's person is in the gallery, so nothing shows that anyone is found. Check the names.")
    elif 1 - misses.bounds()[1] <= 1 / everyone.enrolled:
        coverage.doubt(
            f"Searches are not shown to find the mate more often than chance would among {everyone.enrolled:,} people. "
            "Check the model, the identities and the gallery."
        )
    tied = searches.outranked & (searches.mate_scores >= searches.rival_scores - TIE) & searches.mated
    if tied.any():
        coverage.warn(
            f"In {tied.sum():,} searches the mate ties with someone else, which counts as a miss. "
            "Look for one image that is enrolled under two names."
        )


def _check_rates(findings: SearchFindings, threshold: float) -> None:
    coverage, target, everyone = findings.coverage, findings.target_fpir, findings.groups[""]

    def having(fault: Callable[[SearchGroup], object]) -> str:
        return listing([group.label or "the whole set" for group in findings.groups.values() if fault(group)])

    def is_off_scale(group: SearchGroup) -> bool:
        most = {"fpir": max(0.5, target or 0), "fnir": 0.9}
        return any(group.rates[metric].bounds()[0] > most[metric] for metric in most if metric in group.rates)

    if not everyone.non_mated:
        coverage.doubt(
            "Every probe's person is in the gallery, so there is no FPIR, and no threshold can be fitted or checked. "
            "Add probes of people who are not in it.",
            at_threshold=True,
        )
    elif target is not None and target * everyone.non_mated < MIN_ERRORS:
        coverage.warn(
            f"{everyone.non_mated:,} non-mated probes are too few to fit a threshold to an FPIR of {target:g}. "
            f"Use a higher FPIR, or at least {round(MIN_ERRORS / target):,} of them."
        )
    elif target is not None and everyone.rates["fpir"].errors + MIN_ERRORS < target * everyone.non_mated / 2:
        coverage.warn(f"So many searches tie at one score that no threshold has an FPIR of {target:g}.")
    if names := having(is_off_scale):
        coverage.doubt(
            f"The threshold {threshold:g} matches most strangers or misses nearly every mate in {names}, which is no "
            "usable operating point. Check the model and the threshold, which is a cosine.",
            at_threshold=True,
        )
    if names := having(lambda group: group.label and not (group.mated and group.non_mated)):
        coverage.warn(f"Some rates are undefined, for want of mated or non-mated probes: {names}.")
    if names := having(lambda group: any(rate.too_few for rate in group.rates.values())):
        coverage.warn(
            f"Too few errors to judge some rates (under {MIN_ERRORS} errors or {MIN_IDENTITIES} people): {names}."
        )
    if everyone.copies:
        copies = {label: group.copies for label, group in findings.groups.items() if label and group.copies}
        coverage.warn(
            f"{everyone.copies:,} probes copy their own gallery image{among(copies)}, and are no evidence for a gate."
        )


def audit_identification(
    embeddings: ArrayLike,
    identity: ArrayLike,
    attributes: Mapping[str, ArrayLike] | None = None,
    *,
    role: ArrayLike | None = None,
    fpir: float | None = None,
    threshold: float | None = None,
    intersect: bool = False,
    set_name: str | None = None,
) -> Results:
    """Returns `fpir`, `fnir` and `rank1`, overall and by the probe's group, with 95% intervals.

    Args:
        embeddings, identity, attributes, intersect, set_name: as for `audit_embeddings`.
        role: [N] "gallery" or "probe". By default the gallery has the first image of a seeded half of the people,
            and every other image is a probe.
        fpir: the overall FPIR to fit the shared threshold to. By default, 0.01.
        threshold: a cosine to use instead.
    """
    if threshold is not None:
        if fpir is not None:
            raise InputError("Give either an FPIR to fit the threshold to, or the threshold, but not both.")
        check_range("The threshold", threshold)
    target = DEFAULT_FPIR if fpir is None else fpir
    check_range("The FPIR (a fraction: 1% is 0.01)", target, above=0, below=1)
    unit = unit_rows(embeddings)
    columns = {name: per_image(name, values, len(unit)) for name, values in (attributes or {}).items()}
    names, people, warnings = number_people(per_image("identity", identity, len(unit)))
    enrolled = seeded_split(people) if role is None else given_split(per_image("role", role, len(unit)))
    families, group_warnings = make_families(columns, (len(unit),), either=False, intersect=intersect)
    coverage = Coverage(families, [Doubt(text, stops_pass=False) for text in warnings + group_warnings])
    gallery_rows, probes = _usable_rows(coverage, unit, people, enrolled)
    _note_unlabelled(coverage, named_columns(columns), np.union1d(probes, np.flatnonzero(np.isnan(unit).any(axis=1))))

    entries = np.where(people < 0, len(names) + np.arange(len(unit)), people)
    gallery = SearchGallery(unit, entries, gallery_rows)
    # Someone whose gallery image is unusable was still meant to be found, so their searches are misses.
    searches = gallery.search(probes, mated=np.isin(people[probes], people[enrolled]))
    sets = {"": ("", np.ones(len(unit), bool))}
    sets |= {group.label: (family.name, group.members) for family in families for group in family.groups}
    members = np.array([rows[probes] for _, rows in sets.values()])
    measured = SearchRates(searches, members, gallery.size, target, threshold)

    false_positives = ~searches.mated & (searches.rival_scores >= measured.threshold)
    # The second product may round a score that is at the threshold to just under it.
    matches = np.maximum(gallery.count_matches(probes[false_positives], measured.threshold), 1)
    sizes = np.unique(np.geomspace(1, gallery.size, _GALLERY_SIZES).round().astype(int))
    chances = chance_of_match(matches, gallery.size, sizes)

    results, groups = Results(), {}
    for index, (label, (family_name, rows)) in enumerate(sets.items()):
        own, non_mated = members[index], int(np.sum(members[index] & ~searches.mated))
        groups[label] = SearchGroup(
            label,
            family_name,
            enrolled=len(np.unique(entries[gallery_rows[rows[gallery_rows]]])),
            mated=int(own.sum()) - non_mated,
            non_mated=non_mated,
            copies=int(np.sum(own & (searches.mate_scores >= 1 - TIE))),
            rates=measured.rates[index],
            growth=chances[own[false_positives]].sum(axis=0) / (non_mated or math.nan),
        )
        for metric in SEARCH_METRICS:
            results.add(MetricKey(metric, label), measured.estimate(index, metric))
    results.add("threshold", Estimate(defined(measured.threshold)))
    results.details = findings = SearchFindings(
        groups,
        coverage,
        target_fpir=target if threshold is None else None,
        split_given=role is not None,
        gallery_images=len(gallery_rows),
        gallery_sizes=sizes,
        estimates=results.estimates,
    )
    _check_model(coverage, groups[""], searches)
    _check_rates(findings, measured.threshold)
    # Shared with the coverage, so that what a caller adds to it is reported too.
    results.doubts, results.sections["omitted"] = coverage.doubts, coverage.omissions
    results.sections["counts"] = {
        "gallery_people": gallery.size,
        "gallery_images": len(gallery_rows),
        "mated_probes": groups[""].mated,
        "non_mated_probes": groups[""].non_mated,
        "left_out_embeddings": len(unit) - len(gallery_rows) - len(probes),
    }
    results.sections["gallery"] = {label: group.enrolled for label, group in groups.items() if label}
    results.fingerprint = fingerprint(["search", set_name, *names], 2 * (people + 1) + enrolled, families, None)
    return results
