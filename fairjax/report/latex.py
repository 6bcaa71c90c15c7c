"""Tables as LaTeX, for the booktabs package. Users' names stay text."""

import re
from collections.abc import Sequence

from fairjax.report.tables import DisplayTable, one_line, stacked

PACKAGES_NOTE = r"Needs \usepackage{booktabs}. With graphicx too, a table that is wider than the line shrinks to fit."
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi "
    "omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
)
_MATHS = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True)) | {
    **{"±": "pm", "∞": "infty", "×": "times", "≤": "leq", "≥": "geq"},
    **{"↑": "uparrow", "↓": "downarrow", "→": "rightarrow"},
}
_ESCAPES = str.maketrans(
    {letter: "\\" + letter for letter in "#$%&_{}"}
    | {letter: f"$\\{name}$" for letter, name in _MATHS.items()}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"`": r"\textasciigrave{}", '"': r"\texttt{\char34}", "†": r"\dag{}", "−": "$-$", "–": r"\textendash{}"}
)
_MINUS = re.compile(r"(?<![^ \[=])-(?=[\d∞])")
_LIGATURE = re.compile(r"([-',])(?=\1)")
# What fits a page in the small type of a table, even beside wide margins.
_LETTERS_IN_LINE, _LINES_IN_PAGE = 64, 40
_SHRINK = (
    r"\setlength{\tabcolsep}{3pt}",
    r"\providecommand{\resizebox}[3]{#3}%",
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
)


def latex_text(text: str) -> str:
    escaped = _MINUS.sub("−", one_line(text)).translate(_ESCAPES)
    return _LIGATURE.sub(r"\1{\\kern0pt}", escaped)


def _heading(text: str, *, wide: bool) -> str:
    """Breaks a heading of a wide table after its first slash."""
    first, slash, rest = text.partition("/")
    if not (wide and rest):
        return latex_text(text)
    return rf"\shortstack[r]{{{latex_text(first + slash)}\\{latex_text(rest)}}}"


def _row_lines(table: DisplayTable, row: int) -> list[str]:
    lines = [list(map(latex_text, line)) for line in stacked(table.rows[row])]
    for column, cell in enumerate(lines[0]):
        if (row, column) in table.bold:
            lines[0][column] = rf"\textbf{{{cell}}}"
    return [" & ".join(line) + r" \\" for line in lines]


def _float(caption: str, header: Sequence[str], lines: Sequence[str], *, wide: bool) -> str:
    headings = " & ".join(_heading(text, wide=wide) for text in header)
    tabular = [rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\toprule", rf"{headings} \\", r"\midrule"]
    tabular += [*lines, r"\bottomrule", r"\end{tabular}"]
    if wide:
        tabular = [*_SHRINK, *tabular[:-1], r"\end{tabular}}"]
    opening = [r"\begin{table}", r"\centering\small", rf"\caption{{{latex_text(caption.strip())}}}\smallskip"]
    return "\n".join([*opening, *tabular, r"\end{table}"])


def as_latex(table: DisplayTable) -> str:
    """Returns a table, in several floats if it is longer than a page."""
    lines = [table.header, *(line for row in table.rows for line in stacked(row))]
    wide = sum(max(map(len, column)) + 3 for column in zip(*lines, strict=True)) > _LETTERS_IN_LINE
    pages: list[list[str]] = [[]]
    for row in range(len(table.rows)):
        if len(pages[-1]) >= _LINES_IN_PAGE:
            pages.append([])
        pages[-1] += _row_lines(table, row)
    captions = [f"{table.caption}. {table.note}", *[f"{table.caption}, continued."] * (len(pages) - 1)]
    return "\n\n".join(_float(text, table.header, page, wide=wide) for text, page in zip(captions, pages, strict=True))
