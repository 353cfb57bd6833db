"""Formats that are a grid of cells: delimited text and workbooks."""

import csv
import datetime
import io
import itertools
import re
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from persona_core.advice import Place
from persona_core.tables import limits
from persona_core.tables.limits import TableError
from persona_core.tables.source import Source

Grid = Iterator[tuple[int, list[str]]]

_DELIMITERS = ",\t;|"
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[=+\-@＝＋－＠])")
_PLAIN_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?")

csv.field_size_limit(limits.MAX_CELL_CHARACTERS)


def spreadsheet_safe(text: str) -> str:
    """Marks text that a spreadsheet would run as a formula. Reading a CSV takes the mark off again."""
    return f"'{text}" if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text) else text


def delimited_grid(source: Source) -> Grid:
    delimiter = _delimiter(source)
    quoting = not (delimiter == "\t" and _quotes_are_text(source))
    for line, cells in _records(source, delimiter, quoting=quoting):
        if not (line == 1 and cells and cells[0].lower().startswith("sep=")):
            joined = "".join(cells)
            yield (
                line,
                [_unmarked(cell) for cell in cells] if "'" in joined or "\r" in joined else cells,
            )


def _unmarked(cell: str) -> str:
    if cell.startswith("'") and _FORMULA.match(cell, 1):
        cell = cell[1:]
    return cell.replace("\r\n", "\n")


def _records(source: Source, delimiter: str, *, quoting: bool = True, strict: bool = True) -> Grid:
    style: Any = csv.QUOTE_MINIMAL if quoting else csv.QUOTE_NONE
    line, length = 1, 0

    def lines() -> Iterator[str]:
        nonlocal length
        for text in source.lines(""):
            if (length := length + len(text)) > limits.MAX_ROW_CHARACTERS:
                raise limits.row_too_long(source.name, line)
            yield text

    reader = csv.reader(
        lines(), delimiter=delimiter, quoting=style, strict=strict, skipinitialspace=True
    )
    try:
        for cells in reader:
            yield line, cells
            line, length = reader.line_num + 1, 0
    except csv.Error as error:
        if "field limit" in str(error):
            cause = f"a cell is past the limit of {limits.MAX_CELL_CHARACTERS:,} characters, or a quote is open."
        elif "end of data" in str(error):
            cause = (
                "a quote opens here and never closes. Close it, or check that the file is complete."
            )
        else:
            cause = 'a quoted cell holds a stray quote. Write a quote inside a cell twice ("").'
        raise TableError(Place(source.name, line), f": {cause}") from None


def _delimiter(source: Source) -> str:
    """The one that cuts most rows into as many cells as an early row has."""

    def regularity(delimiter: str) -> tuple[float, int]:
        widths = []
        try:
            for _, cells in itertools.islice(_records(source, delimiter, strict=False), 200):
                widths += [len(cells)] if any(cells) else []
        except TableError:
            pass
        counts = Counter(widths)
        first = next((width for width in widths if width > 1), 0)
        best = max(((counts[w] + (w == first), w) for w in widths[:10] if w > 1), default=(0, 0))
        return best[0] / (len(widths) + 1), best[1]

    with source.text("") as file:
        if declared := re.match(r"(?i)sep=(.)\s", file.read(8)):
            return declared[1]
    return max(_DELIMITERS, key=regularity)


def _quotes_are_text(source: Source) -> bool:
    """Many programs write tab-separated text with no quoting at all."""
    try:
        for _ in _records(source, "\t"):
            pass
    except TableError:
        return (
            len({len(cells) for _, cells in _records(source, "\t", quoting=False) if any(cells)})
            == 1
        )
    return False


def workbook_grids(source: Source) -> Iterator[Grid]:
    """One grid per visible sheet."""
    import openpyxl

    if source.size > limits.MAX_WHOLE_BYTES:
        raise TableError(
            f"{source.name} is past the limit of {limits.MAX_WHOLE_BYTES >> 20} MB. Save it as CSV."
        )
    with source.binary() as file:
        packed = io.BytesIO(file.read())
    damaged = TableError(
        f"{source.name} is not a readable xlsx workbook. Unpack it, or save it again as xlsx."
    )
    try:
        if sum(
            part.file_size for part in zipfile.ZipFile(packed).infolist()
        ) > limits.unpacked_limit(source.size):
            raise limits.expands_too_far(source.name)
        workbook = openpyxl.load_workbook(packed, read_only=True, data_only=True)
    except TableError:
        raise
    except Exception:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise damaged from None

    def grid(sheet: openpyxl.worksheet.worksheet.Worksheet) -> Grid:
        sheet.reset_dimensions()
        try:
            for line, cells in enumerate(sheet.iter_rows(values_only=True), 1):
                yield line, [_cell_text(cell) for cell in cells]
        except Exception:
            raise damaged from None

    with closing(workbook):
        yield from (grid(sheet) for sheet in workbook.worksheets if sheet.sheet_state == "visible")


def _cell_text(value: object) -> str:
    if isinstance(value, float):
        return format(value, ".15g")
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value).replace("_x000D_", "").replace("\r\n", "\n")
