"""A table as LaTeX, for a paper."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from persona_reports.sheets import Column, Sheet
from persona_stats.estimate import Estimate

_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "−": "$-$",
    "±": r"$\pm$",
    "–": "--",
    "<": "$<$",
    ">": "$>$",
    "|": "$|$",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}
_UNKNOWN_TO_PDFLATEX = re.compile(r"[^\x00-\u017f‘’“”…]")
# A float cannot run over a page, so a longer table is split.
_ROWS_ON_A_PAGE = 40
# A table that is wider than this takes both columns of a two-column page.
_CHARACTERS_IN_A_COLUMN = 55


def as_latex(sheet: Sheet, name: str) -> str:
    """Return a table as a file to include in a paper. Its label is made from `name`."""
    columns = sheet.filled_columns
    label = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")
    floats = []
    for page, start in enumerate(range(0, len(sheet.rows), _ROWS_ON_A_PAGE), 1):
        rows = sheet.rows[start : start + _ROWS_ON_A_PAGE]
        floats.append(_table_float(sheet, columns, rows, label, page))
    body = "\\clearpage\n".join(floats)

    lines = [
        r"% Needs \usepackage{booktabs}. "
        r"With \usepackage{graphicx} too, a table that is too wide shrinks to fit."
    ]
    if _UNKNOWN_TO_PDFLATEX.search(body):
        lines.append(
            "% It has letters that pdfLaTeX does not know. "
            "Use XeLaTeX or LuaLaTeX, with a font that has them."
        )
    lines.append(body or f"% There are no rows. {_escaped(sheet.note)}\n")
    return "\n".join(lines)


def _table_float(
    sheet: Sheet, columns: list[Column], rows: Sequence[Any], label: str, page: int
) -> str:
    """Return one page of a table's rows as a LaTeX float, with a caption and a note."""
    caption = _escaped(sheet.title)
    if page > 1:
        caption += " (continued)"
        label += f"-{page}"
    width = sum(max(len(column.text(row)) for row in rows) + 2 for column in columns)
    environment = "table*" if width > _CHARACTERS_IN_A_COLUMN else "table"
    alignments = "".join(_alignment(column) for column in columns)
    lines = [
        rf"\begin{{{environment}}}[tp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}",
        rf"\caption{{{caption}}}",
        rf"\label{{tab:{label}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        _line(_heading(column) for column in columns),
        r"\midrule",
        *(_row_line(columns, row) for row in rows),
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    note = _escaped(_note(sheet, columns, rows))
    if note:
        lines.append(rf"\par\smallskip{{\footnotesize\raggedright\emph{{Note.}} {note}\par}}")
    lines.append(rf"\end{{{environment}}}")
    return "\n".join(lines) + "\n"


def _note(sheet: Sheet, columns: list[Column], rows: Sequence[Any]) -> str:
    """Return a table's note, with what parentheses and bold type mean if the rows have them."""
    sentences = [sheet.note] if sheet.note else []
    if any(isinstance(column.read(row), Estimate) for column in columns for row in rows):
        sentences.append("Parentheses hold 95% confidence intervals.")
    if any(row.get("significant") for row in rows):
        sentences.append("Bold rows are significant after adjustment.")
    return " ".join(sentences)


def _heading(column: Column) -> str:
    """Return a column's title, on several lines if it is long."""
    lines = [_escaped(line) for line in textwrap.wrap(column.title, 20)]
    stacked = r"\\".join(lines)
    if len(lines) > 1:
        return rf"\shortstack[{_alignment(column)}]{{{stacked}}}"
    return stacked


def _alignment(column: Column) -> str:
    """Return "l" for a column of text, and "r" for one of numbers."""
    return "l" if column.kind == "text" else "r"


def _row_line(columns: list[Column], row: Any) -> str:
    """Return one row of a table, in bold if it is significant."""
    cells = [_escaped(column.text(row)) for column in columns]
    if row.get("significant"):
        cells = [rf"\textbf{{{cell}}}" for cell in cells]
    return _line(cells)


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    """Return text that LaTeX prints as it stands, with a space for each unprintable character."""
    return "".join(
        _ESCAPES.get(character, character) if character.isprintable() else " " for character in text
    )
