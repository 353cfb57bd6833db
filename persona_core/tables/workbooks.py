"""Excel workbooks, read as a grid of cells for each sheet."""

import datetime
import io
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from persona_core.tables import limits
from persona_core.tables.grids import Grid, Sheet
from persona_core.tables.limits import TableError
from persona_core.tables.source import Source

_ZIP_SIGNATURE = b"PK\x03\x04"
# Excel uses this container for xls files, and for any workbook that has a password.
_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"


def is_workbook(source: Source) -> bool:
    """Say whether a file begins as a workbook does, whether or not Foil can read that kind."""
    return source.head.startswith((_ZIP_SIGNATURE, _OLE_SIGNATURE))


def workbook_sheets(source: Source) -> Iterator[Sheet]:
    """Yield the visible sheets. Each can be read only until the last has been asked for."""
    with closing(_open_workbook(source)) as workbook:
        for worksheet in workbook.worksheets:
            if worksheet.sheet_state == "visible":
                yield Sheet(_grid(worksheet, source))


def _open_workbook(source: Source) -> Any:
    """Open a workbook with openpyxl, unless it is too large or of the old kind."""
    import openpyxl

    if source.head.startswith(_OLE_SIGNATURE):
        raise TableError(
            f"{source.name} is an old or password-protected workbook. Save it as xlsx or CSV."
        )
    if source.size > limits.MAX_WHOLE_BYTES:
        raise TableError(
            f"{source.name} is past the limit of {limits.MAX_WHOLE_BYTES >> 20} MB. Save it as CSV."
        )
    with source.binary() as file:
        packed = io.BytesIO(file.read())
    try:
        unpacked_size = sum(part.file_size for part in zipfile.ZipFile(packed).infolist())
        if unpacked_size <= limits.unpacked_limit(source.size):
            return openpyxl.load_workbook(packed, read_only=True, data_only=True)
    except Exception:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise _damaged_error(source) from None
    raise limits.expands_too_far(source.name)


def _grid(worksheet: Any, source: Source) -> Grid:
    """Yield a sheet's rows as text, each with its number."""
    # Some programs state a wrong size for the sheet, which would cut it short.
    worksheet.reset_dimensions()
    try:
        for number, values in enumerate(worksheet.iter_rows(values_only=True), 1):
            yield number, [_cell_text(value) for value in values]
    except Exception:
        raise _damaged_error(source) from None


def _cell_text(value: object) -> str:
    """Write a cell's value as it would stand in a CSV file."""
    if value is None:
        return ""
    if isinstance(value, float):
        return format(value, ".15g")
    if isinstance(value, datetime.datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool):
        return str(value).lower()
    # "_x000D_" is how Excel stores a carriage return.
    return str(value).replace("_x000D_", "").replace("\r\n", "\n")


def _damaged_error(source: Source) -> TableError:
    return TableError(
        f"{source.name} is not a readable xlsx workbook. Unpack it, or save it again as xlsx."
    )
