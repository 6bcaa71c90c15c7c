"""Writes, for results that were computed in Python, the folder that their command would."""

import dataclasses
import os
from pathlib import Path

from fairjax.audit.gate.limits import judge
from fairjax.audit.verification.findings import VerificationFindings
from fairjax.comparison.output import write_comparison
from fairjax.errors import InputError
from fairjax.jobs.audit_facts import LABELLED_BY
from fairjax.jobs.compare import Compared
from fairjax.jobs.gate import Decision
from fairjax.jobs.writing import write_output
from fairjax.outputs.folder import OutputFolder
from fairjax.outputs.results import Results
from fairjax.report.suspects import check_faces


def _check_decision(decision: Decision, results: Results | Compared) -> None:
    if not isinstance(decision, Decision):
        raise InputError(f"`gate` is a {type(decision).__name__}. Give what `fairjax.gate(results, …)` returns.")
    limits = list(dict.fromkeys(ruling.limit for ruling in decision.rulings))
    if decision.results is not results or judge(limits, decision.results) != decision.rulings:
        raise InputError("This verdict is of other results, or they have changed since. Call `gate` on these.")


def write_report(
    results: Results | Compared,
    folder: str | os.PathLike[str],
    *,
    gate: Decision | None = None,
    title: str = "",
    labelled_by: str = "",
    show_people: bool = False,
    show_faces: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> Path:
    """Writes report.html, results.json, metrics.csv and the figures, as a command does. Returns the page's path.

    Only suspects.csv names people, unless the page is asked to.

    Args:
        results: of an audit, or of `evaluate`, `probe` or `compare`.
        folder: it may hold other files, but no other report.
        gate: the verdict of `gate` on these results. It opens the page, and is stored in results.json.
        title: the page's.
        labelled_by: who labelled the groups, such as "self-reported".
        show_people: lets the page name the people in suspected label errors.
        show_faces: the folder of the images, if the page is to show those people's photographs too.
        overwrite: replaces another report of the same kind.

    Examples:
        >>> from fairjax.audit import audit_scores
        >>> results = audit_scores([0.9, 0.4, 0.5, 0.1], [1, 1, 0, 0])
        >>> write_report(results, "results/four-pairs").as_posix()
        'results/four-pairs/report.html'
    """
    if not isinstance(results, Results | Compared):
        raise InputError(f"Give results or a comparison, not a {type(results).__name__}. A verdict goes in `gate`.")
    out, faces = OutputFolder(folder), Path(show_faces).expanduser() if show_faces else None
    if gate is not None:
        _check_decision(gate, results)
    if isinstance(results, Compared):
        with out.claim("compare", results.description, overwrite=overwrite):
            write_comparison(out, results.comparison, title=title or "Comparison")
        return out.report
    if faces:
        if not isinstance(results.details, VerificationFindings):
            raise InputError("`show_faces` is for an audit of verification. Leave it out.")
        check_faces(results.details, faces)
    facts = results.facts | ({LABELLED_BY: labelled_by} if labelled_by else {})
    titled = dataclasses.replace(results, title=title or results.title or "Audit", facts=facts)
    verb = "probe" if "bias" in results.request else "audit"
    with out.claim(verb, results.request | {"results": results.digest}, overwrite=overwrite):
        rulings = () if gate is None else gate.rulings
        write_output(out, titled, rulings=rulings, show_people=show_people, faces=faces)
    return out.report
