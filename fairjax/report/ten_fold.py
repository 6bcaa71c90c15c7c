"""The table of cross-validated accuracy and TAR, which a list of pairs with folds has."""

from fairjax.evaluators.ten_fold import TAR
from fairjax.outputs.results import MetricKey, Results
from fairjax.report.first_page import Finding, Topic
from fairjax.report.numbers import marked, percent, with_few_note
from fairjax.report.tables import DisplayTable

TEN_FOLD_METRICS = ("accuracy", "accuracy_fold_std", "accuracy_std", TAR)


def ten_fold_findings(results: Results) -> list[Finding]:
    if not any(key.metric == TAR for key in results.estimates):
        return []
    accuracy = percent(results.metrics["accuracy"])
    return [Finding(Topic.TESTED, f"Scored as published benchmarks are, it is right on {accuracy} of the pairs.")]


def ten_fold_tables(results: Results) -> list[DisplayTable]:
    """Returns the one table, or none."""
    tars = {key.group: tar for key, tar in results.estimates.items() if key.metric == TAR}
    if not tars:
        return []
    rows = [
        [
            part or "All pairs",
            percent(results.estimate(MetricKey("accuracy", part)).value),
            percent(results.estimate(MetricKey("accuracy_fold_std", part)).value),
            marked(percent(tar.value), tar.too_few_errors),
            "{errors:,} of {pairs:,}".format(**tar.errors),
        ]
        for part, tar in tars.items()
        if tar.errors
    ]
    if any(tars):
        rows.append(["Mean", percent(results.metrics["accuracy"]), "", percent(tars[""].value), ""])
        rows.append(["Sample STD", percent(results.metrics["accuracy_std"]), "", "", ""])
    note = with_few_note("Each fold is scored at a threshold fitted to the other folds of its row.", rows)
    header = ["Pairs", "Accuracy", "STD of the folds", "TAR at FAR 0.1%", "False accepts"]
    return [DisplayTable("Cross-validated accuracy, as published figures give it", header, rows, note)]
