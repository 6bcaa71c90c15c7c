"""The report's part on what gave no score: failures to acquire, and whatever else was left out."""

from fairjax.audit.evidence.coverage import Coverage
from fairjax.outputs.results import Results
from fairjax.report.numbers import estimate_cell, percent, with_few_note
from fairjax.report.tables import DisplayTable

ACQUISITION_METRICS = {"fta": "Images with no embedding (FTA)", "frr": "Genuine pairs rejected or not scored (FRR)"}


def acquisition_tables(results: Results, labels: list[str]) -> list[DisplayTable]:
    """Returns the table of these groups and of everyone, or none if failures are not counted."""
    titles = {metric: title for metric, title in ACQUISITION_METRICS.items() if metric in results.metrics}
    if not titles:
        return []
    by_group, overall = results.by_group, results.overall
    rows = [[label, *(estimate_cell(by_group[metric][label], percent) for metric in titles)] for label in labels]
    rows.append(["Everyone", *(estimate_cell(overall[metric], percent) for metric in titles)])
    note = "The FNMR leaves out pairs with no score. The FRR counts them as rejected." if "frr" in titles else ""
    return [DisplayTable("Failures to acquire", ["Group", *titles.values()], rows, with_few_note(note, rows))]


def omission_tables(coverage: Coverage) -> list[DisplayTable]:
    """Returns the table of what was left out, with a row for each group and a column for each reason, or none."""
    omissions = list(coverage.omissions.values())
    labels = dict.fromkeys(label for omission in omissions for label in omission["by_group"])
    rows = [[label, *(f"{omission['by_group'].get(label, 0):,}" for omission in omissions)] for label in labels]
    rows.append(["In all", *(f"{omission['count']:,}" for omission in omissions)])
    header = ["Group", *(omission["what"][0].upper() + omission["what"][1:] for omission in omissions)]
    return [DisplayTable("Left out of some or all figures", header, rows)] if omissions else []
