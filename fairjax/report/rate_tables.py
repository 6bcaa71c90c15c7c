"""Tables with a row for each group: of its rates, and of what was left out of them."""

import itertools
from collections.abc import Mapping, Sequence

from fairjax.audit.evidence.coverage import PAIR_KINDS, Coverage
from fairjax.outputs.metrics import METRICS, Better, Unit
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.first_page import Finding, Topic
from fairjax.report.numbers import FEW, UNDEFINED, estimate_cell, marked, number, percent, span, with_few_note
from fairjax.report.tables import DisplayTable, capitalized, shortened

ACQUISITION_METRICS = ("fta", "frr")
_MOST_PLAIN_ROWS = 5


def _cell(results: Results, key: MetricKey) -> str:
    """A rate with no error seen is given as its bound, so that no group is shown as perfect."""
    found, about = results.estimate(key), key.about
    show = number if about.unit is not Unit.FRACTION or key.metric == "auc" else percent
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


def plain_rates(results: Results, labels: Sequence[str], metrics: Sequence[str], remark: str = "") -> Finding:
    """Returns the first page's table of error rates: of everyone, and of these groups or the worst served of them."""

    def cell(key: MetricKey) -> str:
        found = results.estimate(key)
        if found.value is None or found.interval is None:
            return UNDEFINED
        value = percent(found.value) if found.value else "none seen"
        return marked(f"{value} {span(found.interval, percent)}", found.too_few_errors)

    def worst_first(metric: str) -> list[str]:
        """By the lower end, as the highest of many rates is mostly that of a tiny group."""
        intervals = {label: results.estimate(MetricKey(metric, label)).interval or (0, 0) for label in labels}
        return sorted(labels, key=lambda label: -(intervals[label][0] or 0))

    note = f"Brackets hold the 95% interval. {remark}".strip()
    if len(labels) > _MOST_PLAIN_ROWS:
        note += f" These are the {_MOST_PLAIN_ROWS - 1} worst served of {len(labels):,} groups."
        in_turn = itertools.chain(*zip(*map(worst_first, metrics), strict=True))
        labels = list(dict.fromkeys(in_turn))[: _MOST_PLAIN_ROWS - 1]
    rows = [
        [shortened(label) or "Everyone", *(cell(MetricKey(metric, label)) for metric in metrics)]
        for label in [*labels, ""]
    ]
    header = ["Group", *(capitalized(METRICS[metric].term) for metric in metrics)]
    return Finding(Topic.RATES, DisplayTable("", header, rows, with_few_note(note, rows)))


def acquisition_findings(results: Results) -> list[Finding]:
    """Returns a finding if images have no embedding or pairs no score, since the error rates leave those out."""
    omitted = results.sections.get("omitted", {})
    if share := results.metrics.get("fta"):
        text = f"The system could not process {percent(share)} of the images"
    elif unscored := sum(omitted.get(f"missing_{kind}_scores", {}).get("count", 0) for kind in PAIR_KINDS):
        text = f"The system gave no score to {unscored:,} of the pairs"
    else:
        return []
    text, rises = f"{text}, which the error rates leave out.", {"": 0.0}
    if frr := results.metrics.get("frr"):
        for label, own in results.by_group.get("frr", {}).items():
            if own.value and not own.too_few_errors:
                rises[label] = own.value - (results.estimate(MetricKey("fnmr", label)).value or 0)
        text += f" With them, a person is not recognised {percent(frr)} of the time."
        if label := max(rises, key=rises.__getitem__):
            own_frr = percent(results.estimate(MetricKey("frr", label)).value)
            text += f" They add most for {shortened(label)}, where it is {own_frr}."
    return [Finding(Topic.SHOWN, text, 1 + 10 * max(rises.values()))]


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
