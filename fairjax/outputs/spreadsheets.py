"""CSV files, in which users' names stay text."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fairjax import files
from fairjax.outputs.results import Results

_FORMULA = re.compile(r"\s*[=+\-@]")
_METRIC_COLUMNS = "metric group value low high errors pairs too_few_errors attribute lower_bound"


def csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Gives numbers in full and None as an empty cell. Text that a spreadsheet would run gets a leading quote."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in [header, *rows]:
        cells = files.to_plain(row)
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in cells)
    content = text.getvalue()
    return content if content.isascii() else "\ufeff" + content  # Excel needs the mark to see UTF-8.


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]], *, private: bool = False) -> None:
    files.write_text(path, csv_text(header, rows), private=private)


def write_metrics(path: Path, results: Results) -> None:
    rows = []
    for key, found in results.estimates.items():
        low, high = found.interval or (None, None)
        errors, pairs = (found.errors["errors"], found.errors["pairs"]) if found.errors else (None, None)
        figures = [found.value, low, high, errors, pairs, found.too_few_errors]
        rows.append([str(key), key.group, *figures, key.attribute, found.lower_bound])
    write_csv(path, _METRIC_COLUMNS.split(), rows)
