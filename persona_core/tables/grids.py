"""Delimited text, such as CSV and TSV, read as a grid of cells."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from persona_core.advice import Place
from persona_core.tables import limits
from persona_core.tables.limits import TableError
from persona_core.tables.source import Source

# Rows of cells, each with the line on which it starts.
Grid = Iterator[tuple[int, list[str]]]

_DELIMITERS = ",\t;|"
_ROWS_TO_GUESS_FROM = 200
# Excel's way of naming the delimiter, on the first line.
_DECLARED_DELIMITER = re.compile(r"(?i)sep=(.)\s")
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")

csv.field_size_limit(limits.MAX_CELL_CHARACTERS)


class Sheet(NamedTuple):
    """One grid of a file. A workbook may have several."""

    grid: Grid
    # Spreadsheets put semicolons between cells where the comma is the decimal mark.
    has_semicolons: bool = False


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula.

    Foil takes it off again when it reads a CSV file.
    """
    if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text):
        return f"'{text}"
    return text


def delimited_sheets(source: Source) -> Iterator[Sheet]:
    """Yield the one sheet that a delimited text holds."""
    delimiter = _delimiter(source)
    yield Sheet(_grid(source, delimiter), has_semicolons=delimiter == ";")


def _grid(source: Source, delimiter: str) -> Grid:
    """Yield the rows, without Excel's "sep=" line and without the marks of `spreadsheet_safe`."""
    has_bare_quotes = delimiter == "\t" and _quotes_are_text(source)
    for line, cells in _split_rows(source, delimiter, quoting=not has_bare_quotes):
        if line == 1 and cells and cells[0].lower().startswith("sep="):
            continue
        # Few rows need restoring, and to ask once for the whole row is quicker.
        row_text = "".join(cells)
        if "'" in row_text or "\r" in row_text:
            cells = [_restored(cell) for cell in cells]
        yield line, cells


def _restored(cell: str) -> str:
    """Take off the mark of `spreadsheet_safe`, and undo Windows' line ends."""
    if cell.startswith("'") and _FORMULA.match(cell, 1):
        cell = cell[1:]
    return cell.replace("\r\n", "\n")


def _split_rows(
    source: Source, delimiter: str, *, quoting: bool = True, strict: bool = True
) -> Grid:
    """Split the text into rows and cells. If `strict`, a stray or open quote is an error."""
    first_line = 1
    row_length = 0

    def lines_within_the_limit() -> Iterator[str]:
        nonlocal row_length
        for text in source.lines(""):
            row_length += len(text)
            if row_length > limits.MAX_ROW_CHARACTERS:
                raise limits.row_too_long(source.name, first_line)
            yield text

    reader = csv.reader(
        lines_within_the_limit(),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE,
        strict=strict,
        skipinitialspace=True,
    )
    try:
        for cells in reader:
            yield first_line, cells
            first_line = reader.line_num + 1
            row_length = 0
    except csv.Error as error:
        raise TableError(Place(source.name, first_line), f": {_cause_of(error)}") from None


def _cause_of(error: csv.Error) -> str:
    """Put an error of the csv module into words. Only its text tells which it is."""
    if "field limit" in str(error):
        most = limits.MAX_CELL_CHARACTERS
        return f"a cell is past the limit of {most:,} characters, or a quote is open."
    if "end of data" in str(error):
        return "a quote opens here and never closes. Close it, or check that the file is complete."
    return 'a quoted cell holds a stray quote. Write a quote inside a cell twice ("").'


def _delimiter(source: Source) -> str:
    """Return the delimiter that the file declares, or else the one that makes it most regular."""
    with source.text("") as file:
        declared = _DECLARED_DELIMITER.match(file.read(8))
    if declared:
        return declared[1]
    # Not csv.Sniffer or clevercsv. In a table of prose, such as GSM8K saved with tabs or
    # semicolons, both take the commas of the sentences for the delimiter.
    return max(_DELIMITERS, key=lambda delimiter: _regularity(source, delimiter))


def _regularity(source: Source, delimiter: str) -> tuple[float, int]:
    """Return the share of rows that a delimiter cuts to the table's width, and that width."""
    widths = []
    with suppress(TableError):
        rows = _split_rows(source, delimiter, strict=False)
        for _, cells in itertools.islice(rows, _ROWS_TO_GUESS_FROM):
            if any(cells):
                widths.append(len(cells))

    # The header is one of the early rows, so the table is as wide as one of them.
    early_widths = [width for width in widths[:10] if width > 1]
    if not early_widths:
        return 0, 0
    votes = Counter(widths)
    # The first of them is the likeliest header, and so votes twice.
    votes[early_widths[0]] += 1
    most_votes, table_width = max((votes[width], width) for width in early_widths)
    return most_votes / (len(widths) + 1), table_width


def _quotes_are_text(source: Source) -> bool:
    """Say whether tab-separated text was written with no quoting, as many programs write it.

    The first quote that shows this may be anywhere, so no sample of the file would do.
    """
    try:
        for _ in _split_rows(source, "\t"):
            pass
    except TableError:
        unquoted_rows = _split_rows(source, "\t", quoting=False)
        widths = {len(cells) for _, cells in unquoted_rows if any(cells)}
        return len(widths) == 1
    return False
