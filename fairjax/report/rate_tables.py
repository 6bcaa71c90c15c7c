"""Tables with a row for each group: of its rates, and of what was left out of them."""

from collections.abc import Mapping, Sequence

from fairjax.audit.evidence.coverage import Coverage
from fairjax.outputs.metrics import METRICS, Better
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.numbers import FEW, estimate_cell, number, percent, with_few_note
from fairjax.report.tables import DisplayTable, capitalized

ACQUISITION_METRICS = ("fta", "frr")


def _cell(results: Results, key: MetricKey) -> str:
    """A rate with no error seen is given as its bound, so that no group is shown as perfect."""
    found, about = results.estimate(key), key.about
    show = number if about.is_ratio or key.metric == "auc" else percent
    is_higher = about.better is Better.HIGHER
    lines = estimate_cell(found, show).split("\n")
    if about.better and found.interval and found.value == (1 if is_higher else 0):
        low, high = found.interval
        lines[:2] = f"too few errors {FEW}", f"above {show(low)}" if is_higher else f"below {show(high)}"
    return "\n".join(lines)


def rate_table(
    results: Results, caption: str, labels: Sequence[str], headings: Mapping[str, str], note: str = ""
) -> DisplayTable:
    """Returns a column for each metric in `headings`. The label "" stands for everyone."""
    rows = [[label or "Everyone", *(_cell(results, MetricKey(name, label)) for name in headings)] for label in labels]
    note = with_few_note(f"Brackets hold 95% intervals. {note}".strip(), rows)
    return DisplayTable(caption, ["Group", *headings.values()], rows, note)


def acquisition_tables(results: Results, labels: list[str]) -> list[DisplayTable]:
    """Returns the table of these groups and of everyone, or none if failures are not counted."""
    headings = {name: capitalized(METRICS[name].words) for name in ACQUISITION_METRICS if name in results}
    note = "The FNMR leaves out pairs with no score. The FRR counts them as rejected." if "frr" in headings else ""
    return [rate_table(results, "Failures to acquire", [*labels, ""], headings, note)] if headings else []


def omission_tables(coverage: Coverage) -> list[DisplayTable]:
    """Returns the table of what was left out, with a row for each group and a column for each reason, or none."""
    omissions = list(coverage.omissions.values())
    labels = dict.fromkeys(label for omission in omissions for label in omission["by_group"])
    rows = [[label, *(f"{omission['by_group'].get(label, 0):,}" for omission in omissions)] for label in labels]
    rows.append(["In all", *(f"{omission['count']:,}" for omission in omissions)])
    header = ["Group", *(capitalized(omission["what"]) for omission in omissions)]
    return [DisplayTable("Left out of some or all figures", header, rows)] if omissions else []
