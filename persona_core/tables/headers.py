"""Where a grid's data starts and ends, and what its columns are called.

A grid is the rows of text in a CSV file or a sheet, and `opening` is its first rows. MMLU is a
benchmark whose files have no header, and Qualtrics is a survey tool.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from persona_core.tables.names import column_name

# The cells of one row, each as `column_name` spells it.
Names = list[str]

_MMLU_COLUMNS = ["question", "a", "b", "c", "d", "answer"]
# `column_name` has turned an exponent's minus into an underscore.
_AMOUNT = re.compile(r"-?[\d.,]*\d(?:[eE][-+_]?\d+)?")
_WORDS_FOR_TOTALS = ("total", "totals", "grand_total", "sum", "mean", "average")
_MAX_NAME_LENGTH = 200


class Header(NamedTuple):
    """What a grid's columns are called, and where its data starts."""

    # How many rows come before the data.
    rows_before: int
    names: Names
    # The header as it is written. It is empty where the file has none.
    cells: list[str]
    # A sentence that tells the user what was assumed.
    remark: str = ""


def as_name(cell: str) -> str:
    """Return the name that a cell would give its column, if its row were the header."""
    return column_name(cell[:_MAX_NAME_LENGTH])


def find_header(
    opening: list[list[str]], known: Collection[str], mapped: Collection[str]
) -> Header:
    """Find the header among a grid's first rows, or name the columns of a grid that has none.

    `known` names the columns that the caller understands, which is how a header is told from a
    title. `mapped` are the columns that the user asked for.
    """
    rows = [[as_name(cell) for cell in cells] for cells in opening]
    known_counts = [
        sum(name in known and not name.isdecimal() for name in set(names)) for names in rows
    ]
    has_known_names = any(known_counts)

    header = None
    if not has_known_names:
        header = _numbered_columns(rows, mapped)
    if "question" in known and not any("question" in names for names in rows):
        header = header or _mmlu_columns(rows)
        if not has_known_names:
            header = header or _question_and_answer_columns(rows)
    header = header or _qualtrics_header(rows, opening)
    if header:
        return header
    index = _likeliest_header(rows, known_counts)
    return Header(index + 1, rows[index], opening[index])


def is_totals_row(cells: list[str]) -> bool:
    """Say whether a row, which must not be empty, reads as a spreadsheet's line of totals."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    label = column_name(filled[0][:20]).rstrip(":")
    return label in _WORDS_FOR_TOTALS and all(_AMOUNT.fullmatch(cell) for cell in filled[1:])


def _likeliest_header(rows: list[Names], known_counts: list[int]) -> int:
    """Return the index of the row with the most known names, if it has two or more.

    Otherwise it is the first row that is over half as wide as the widest.
    """
    widths = []
    for names, known_count in zip(rows, known_counts, strict=True):
        width = _filled_count(names)
        # pandas leaves the column of its index unnamed.
        if known_count and not names[0]:
            width += 1
        widths.append(width)
    widest = max(widths)
    # A row of one cell is a title, unless the table has only one column.
    candidates = [index for index, width in enumerate(widths) if width >= min(2, widest)]
    best = max(candidates, key=lambda index: known_counts[index])
    if known_counts[best] > 1:
        return best
    return next(index for index in candidates if 2 * widths[index] > widest)


def _numbered_columns(rows: list[Names], mapped: Collection[str]) -> Header | None:
    """Name the columns by their numbers, if the user has asked for columns by number alone."""
    wanted = [column for columns in mapped for column in columns.split("+")]
    if not wanted or not all(column.isdecimal() for column in wanted):
        return None
    # Numbers may also be the names in a header, as pandas writes them.
    if all(name.isdecimal() for name in rows[0] if name):
        return None
    width = max(len(names) for names in rows)
    numbers = [str(number) for number in range(1, width + 1)]
    remark = "The file is taken to have no header, so its columns are numbered from 1."
    return Header(0, numbers, [], remark)


def _mmlu_columns(rows: list[Names]) -> Header | None:
    """Name the columns, if every row after any title is a question, four options and a letter."""
    are_like_mmlu = [
        len(names) >= 6 and names[5] in ("a", "b", "c", "d") and not any(names[6:])
        for names in rows
    ]
    if not any(are_like_mmlu):
        return None
    start = are_like_mmlu.index(True)
    if not all(are_like_mmlu[start:]) or any(_filled_count(names) > 2 for names in rows[:start]):
        return None
    remark = "The file has no header. It is read as a question, four options and a letter."
    return Header(start, _MMLU_COLUMNS, [], remark)


def _question_and_answer_columns(rows: list[Names]) -> Header | None:
    """Name the columns, if there are two, and most rows after any title end in a number."""
    # A title has one cell.
    start = next((index for index, names in enumerate(rows) if any(names[1:])), None)
    if start is None or any(any(names[2:]) for names in rows):
        return None
    end_in_numbers = [
        len(names) > 1 and bool(_AMOUNT.fullmatch(names[1].lstrip("_"))) for names in rows[start:]
    ]
    # A header's second cell is not a number, and a question is not one either.
    starts_with_a_question = end_in_numbers[0] and not _AMOUNT.fullmatch(rows[start][0])
    if not starts_with_a_question or 2 * sum(end_in_numbers) <= len(end_in_numbers):
        return None
    remark = "The file has no header. It is read as a question and its answer."
    if start:
        remark += f" The {start} lines before the first answer are skipped."
    return Header(start, ["question", "answer"], [], remark)


def _qualtrics_header(rows: list[Names], opening: list[list[str]]) -> Header | None:
    """Return the header of a Qualtrics export, which has one or two rows of descriptions."""
    if len(rows) < 2 or "responseid" not in rows[0] or "response_id" not in rows[1]:
        return None
    has_import_ids = len(rows) > 2 and "importid" in rows[2][0]
    remark = "The rows in which Qualtrics describes its columns are skipped."
    return Header(3 if has_import_ids else 2, rows[0], opening[0], remark)


def _filled_count(names: Names) -> int:
    return sum(1 for name in names if name)
