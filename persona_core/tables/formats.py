"""The file formats that Foil reads. A file's format is told from its bytes, not from its name.

To add one, write a function that recognises it and a function that reads it, as `parquet.py` does
for records and `workbooks.py` for sheets, and add a line at the end of `FORMATS`.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from persona_core.tables.grids import Sheet, delimited_sheets
from persona_core.tables.limits import TableError
from persona_core.tables.parquet import is_parquet, parquet_records
from persona_core.tables.records import Records, is_json, json_records
from persona_core.tables.source import NotText, Source
from persona_core.tables.workbooks import is_workbook, workbook_sheets


class RecordFormat(NamedTuple):
    """A format in which each row names its cells. A cell may hold lists and objects."""

    # What messages call it.
    name: str
    # The files of a folder or an archive are read only if their names end in one of these.
    suffixes: tuple[str, ...]
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Records]


class SheetFormat(NamedTuple):
    """A format that holds grids of text. Foil finds the header, and skips titles and totals."""

    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[Source], bool]
    read: Callable[[Source], Iterator[Sheet]]


# They are tried from the last to the first, which takes any text.
FORMATS: list[RecordFormat | SheetFormat] = [
    SheetFormat("CSV, TSV", (".csv", ".tsv"), lambda source: True, delimited_sheets),
    RecordFormat("JSON, JSON Lines", (".json", ".jsonl"), is_json, json_records),
    SheetFormat("xlsx", (".xlsx",), is_workbook, workbook_sheets),
    RecordFormat("Parquet", (".parquet",), is_parquet, parquet_records),
]


def format_of(source: Source) -> RecordFormat | SheetFormat:
    """Return the format that a file is in."""
    try:
        return next(candidate for candidate in reversed(FORMATS) if candidate.recognises(source))
    except NotText as error:
        raise TableError(error.message, f" Use {format_names()}.") from None


def format_names() -> str:
    """List the formats for a message: "CSV, TSV, … or Parquet"."""
    *others, last = (file_format.name for file_format in FORMATS)
    return f"{', '.join(others)} or {last}"


def format_suffixes() -> tuple[str, ...]:
    """Return the endings that mark a file's name as a table's."""
    return tuple(suffix for file_format in FORMATS for suffix in file_format.suffixes)
