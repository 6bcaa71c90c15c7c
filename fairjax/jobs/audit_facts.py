"""What the report of an audit says was tested, and how."""

import datetime

from fairjax.audit.logs import LogFindings
from fairjax.audit.search.findings import SearchFindings
from fairjax.audit.verification.findings import VerificationFindings
from fairjax.outputs import provenance
from fairjax.outputs.results import Results

LABELLED_BY = "Groups labelled by"


def _threshold(value: float | None, findings: VerificationFindings | SearchFindings | LogFindings) -> str:
    if value is None:
        return "none"
    if isinstance(findings, LogFindings):
        rate, target, side = "", None, "below" if findings.distances else "above"
    elif isinstance(findings, SearchFindings):
        rate, target, side = "FPIR", findings.target_fpir, "above"
    else:
        rate, target, side = "FMR", findings.target_fmr, "below" if findings.distances else "above"
    source = "given by the user" if target is None else f"fitted to an overall {rate} of {target:g} on these data"
    if isinstance(findings, VerificationFindings) and findings.choice:
        source = f"chosen on these data to keep every group's FMR within {findings.choice.limit:g}"
    return f"{value:.6g} for every group, {source}. A score at or {side} it is a match."


def audit_facts(results: Results) -> dict[str, str]:
    """Returns none for results of another kind."""
    findings, facts = results.details, {}
    if not isinstance(findings, VerificationFindings | SearchFindings | LogFindings):
        return {}
    if isinstance(findings, VerificationFindings):
        people = f" of {findings.overall.people:,} people" if findings.identities else ""
        facts["Pairs"] = f"{findings.overall.genuine_count:,} genuine and {findings.overall.impostor_count:,} impostor"
        facts["Pairs"] += people
    elif isinstance(findings, LogFindings):
        facts["Attempts"] = f"{findings.overall.genuine_count:,}"
    else:
        everyone = findings.groups[""]
        facts["Gallery"] = f"{everyone.enrolled:,} people, in {findings.gallery_images:,} images"
        facts["Probes"] = f"{everyone.mated:,} mated and {everyone.non_mated:,} non-mated"
    if families := findings.coverage.families:
        facts["Groups"] = "; ".join(f"{len(family.groups)} by {family.name}" for family in families)
        facts[LABELLED_BY] = results.facts.get(LABELLED_BY, "Not stated. Give --labelled-by.")
    if declined := results.request["declined"]:
        facts["Declined to answer"] = ", ".join(map(repr, [declined] if isinstance(declined, str) else declined))
    if results.request.get("independent_pairs"):
        facts["Independence"] = "The user states that pairs with no identities share no people."
    facts["Threshold"] = _threshold(results.metrics["threshold"], findings)
    version, commit = provenance.versions().get("fairjax", "not installed"), provenance.commit()
    facts["Version of fairjax"] = f"{version}, commit {commit}" if commit else version
    facts["Date"] = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%d} (UTC)"
    return facts
