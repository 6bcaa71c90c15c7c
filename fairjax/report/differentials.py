"""The report's tables of each group against the others, and its heatmap of the FMR between groups."""

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from fairjax.audit.intervals.rates import Rate
from fairjax.audit.verification.findings import FamilyFindings
from fairjax.outputs.metrics import METRICS
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.heatmap import label_grid
from fairjax.report.numbers import FEW_NOTE, UNDEFINED, marked, percent, span
from fairjax.report.plots import Plot, plot_label
from fairjax.report.rate_tables import rate_table
from fairjax.report.tables import DisplayTable, capitalized

_MOST_WITH_INTERVALS = 6


def _pooled_fmr_note(results: Results, family: FamilyFindings) -> str:
    """Gives the divisor of the FMRs, if pairs across groups make it differ from the overall FMR."""
    key, overall = MetricKey("fmr_within_groups", attribute=family.attribute), results.estimate("fmr")
    pooled = results.estimate(key) if key in results else None
    if pooled is None or pooled.interval is None or pooled.errors == overall.errors:
        return ""
    return (
        f"The FMR within groups is {percent(pooled.value)} {span(pooled.interval, percent)}, "
        f"against {percent(overall.value)} over all pairs."
    )


def ratio_tables(results: Results, family: FamilyFindings, reference: str | None) -> list[DisplayTable]:
    """Returns a table for the FMR and one for the FNMR."""
    labels = [group.label for group in family.groups]
    tables = []
    for kind in ("fmr", "fnmr"):
        names = [f"{kind}_to_{base}" for base in ("overall", "geomean")]
        headings = {name: capitalized(METRICS[name].words) for name in names}
        if reference in labels:
            headings[f"{kind}_to_reference"] = f"Over {reference}"
        note = _pooled_fmr_note(results, family) if kind == "fmr" else ""
        tables.append(rate_table(results, f"Each group's {kind.upper()} as a ratio", labels, headings, note))
    return tables


def _matrix_cell(rate: Rate | None, *, with_interval: bool) -> str:
    if rate is None:
        return UNDEFINED
    value, low, high = (f"{100 * share:.2g}".replace("1e+02", "100") for share in (rate.value, *rate.bounds()))
    text = marked(value, rate.too_few)
    return f"{text}\n[{low}, {high}]" if with_interval else text


def matrix_plots(family: FamilyFindings) -> list[Plot]:
    """Returns the heatmap of the FMR between each two groups, or none."""
    matrix, count = family.matrix, len(family.groups)
    if matrix is None:
        return []
    rates = np.ma.masked_equal([[rate.value if rate else 0 for rate in row] for row in matrix], 0)
    if not rates.count():
        return []
    shade, roomy = LogNorm(rates.min() / 2, rates.max()), count <= _MOST_WITH_INTERVALS
    labels = [plot_label(group.label, 24) for group in family.groups]

    def draw(figure: Figure) -> None:
        axes = figure.subplots()
        axes.pcolormesh(rates, cmap="Blues", norm=shade, edgecolors="white", linewidth=0.5)
        texts = np.array([[_matrix_cell(rate, with_interval=roomy) for rate in row] for row in matrix])
        is_dark = rates.filled(0) > shade.inverse(0.65)
        label_grid(axes, labels, labels, texts, is_dark, slanted=True)

    caption = "FMR in percent between each two groups at the shared threshold. Darker is higher, on a log scale. "
    caption += "Brackets hold 95% intervals." if roomy else "The intervals are in results.json."
    if any(rate and rate.too_few for row in matrix for rate in row):
        caption += f" {FEW_NOTE}"
    margin = 0.07 * max(map(len, labels)) + 0.3
    size = 1.5 * margin + count * (1.15 if roomy else 0.62), 0.6 * margin + count * (0.55 if roomy else 0.3)
    return [Plot(f"fmr matrix {family.attribute}", caption, draw, size)]
