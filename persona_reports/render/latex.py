"""A table for a paper."""

import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

from persona_reports.sheets import Column, Sheet
from persona_stats.estimate import Estimate

_SPECIAL = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "−": "$-$",
    "–": "--",
}
_SPECIAL |= {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}", "*": "{*}"}
_SPECIAL |= {character: f"\\{character}" for character in "&%$#_{}"}
# A float cannot run over a page, and a wide one takes both columns.
_ROWS_ON_A_PAGE, _CHARACTERS_IN_A_COLUMN = 40, 55


def as_latex(sheet: Sheet, name: str) -> str:
    columns, label = sheet.filled_columns, re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")
    parts = [
        sheet.rows[start : start + _ROWS_ON_A_PAGE]
        for start in range(0, len(sheet.rows), _ROWS_ON_A_PAGE)
    ]
    tables = "\\clearpage\n".join(
        _table(sheet, columns, rows, label, number) for number, rows in enumerate(parts)
    )
    advice = [
        r"% Needs \usepackage{booktabs}. With \usepackage{graphicx} too, a table that is too wide shrinks to fit."
    ]
    if re.search(r"[^\x00-\u017f‘’“”…]", tables):
        advice.append(
            "% It has letters that pdfLaTeX does not know. Use XeLaTeX or LuaLaTeX, with a font that has them."
        )
    return "\n".join([*advice, tables or f"% There are no rows. {_escaped(sheet.note)}\n"])


def _table(
    sheet: Sheet, columns: list[Column], rows: Sequence[Any], label: str, number: int
) -> str:
    cells = [[column.text(row) for column in columns] for row in rows]
    is_wide = (
        sum(max(map(len, texts)) + 2 for texts in zip(*cells, strict=True))
        > _CHARACTERS_IN_A_COLUMN
    )
    kind = "table*" if is_wide else "table"
    notes = [sheet.note]
    if any(isinstance(column.read(row), Estimate) for column in columns for row in rows):
        notes.append("Parentheses hold 95% confidence intervals.")
    if any(row.get("significant") for row in rows):
        notes.append("Bold rows are significant after adjustment.")
    lines = [
        rf"\begin{{{kind}}}[tp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}",
        rf"\caption{{{_escaped(sheet.title)}{' (continued)' * bool(number)}}}",
        rf"\label{{tab:{label}{f'-{number + 1}' * bool(number)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join('l' if column.kind == 'text' else 'r' for column in columns)}}}",
        r"\toprule",
        _line(map(_heading, columns)),
        r"\midrule",
        *(
            _line(
                rf"\textbf{{{_escaped(text)}}}" if row.get("significant") else _escaped(text)
                for text in texts
            )
            for row, texts in zip(rows, cells, strict=True)
        ),
        r"\bottomrule",
        r"\end{tabular}}",
    ]
    if note := " ".join(filter(None, notes)):
        lines.append(
            rf"\par\smallskip{{\footnotesize\raggedright\emph{{Note.}} {_escaped(note)}\par}}"
        )
    return "\n".join([*lines, rf"\end{{{kind}}}", ""])


def _heading(column: Column) -> str:
    lines = [_escaped(line) for line in textwrap.wrap(column.title, 20)]
    side = "l" if column.kind == "text" else "r"
    return rf"\shortstack[{side}]{{" + r"\\".join(lines) + "}" if len(lines) > 1 else "".join(lines)


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


def _escaped(text: str) -> str:
    return "".join(
        _SPECIAL.get(character, character if character.isprintable() else " ") for character in text
    )
