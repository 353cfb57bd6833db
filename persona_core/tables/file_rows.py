"""A file's rows as it has them, with named cells, whatever its format.

A file holds either records, which name their cells as JSON does, or sheets, which are grids of text
under a header.
"""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from typing import Any

from persona_core.advice import Place
from persona_core.tables import limits
from persona_core.tables.formats import RecordFormat, SheetFormat, format_of
from persona_core.tables.grids import Grid
from persona_core.tables.headers import Header, as_name, find_header, is_totals_row
from persona_core.tables.limits import TableError
from persona_core.tables.names import column_name
from persona_core.tables.records import Records
from persona_core.tables.rows import FileRow
from persona_core.tables.source import Source

_HEADER_SEARCH_ROWS = 30
_MAX_ROWS_OF_TOTALS = 3
# A row of nothing but these is empty. Old programs end a text file with the last, Ctrl-Z.
_BLANK = " \t\x1a"


class FileRows:
    """The rows of a file. They can be read any number of times.

    `known` are the column names that the caller understands, and `mapped` those that the user asked
    for. Both help to find a header. `remark` is told of anything that is skipped or assumed. The
    attributes are filled in as the rows are read.
    """

    def __init__(
        self,
        source: Source,
        known: Collection[str],
        mapped: Collection[str],
        remark: Callable[[str], None],
    ) -> None:
        self._source = source
        self._known = set(known)
        self._mapped = mapped
        self._remark = remark
        # How the file spells each column's name.
        self.headers: dict[str, str] = {}
        self.headerless = False
        self.has_semicolons = False

    def __iter__(self) -> Iterator[FileRow]:
        file_format = format_of(self._source)
        if isinstance(file_format, RecordFormat):
            return self._from_records(file_format.read(self._source))
        return self._from_best_sheet(file_format)

    def _from_records(self, records: Records) -> Iterator[FileRow]:
        """Yield the records that are not empty, with their names and values made plain."""
        for line, record in records:
            if not isinstance(record, dict):
                raise self._error(line, "each row must be an object with named cells.")
            try:
                values = {column_name(key): _as_text(value) for key, value in record.items()}
            except ValueError as error:
                raise self._error(line, str(error)) from None
            if len(values) < len(record) or len(values) > limits.MAX_COLUMNS:
                self._check_names(line, [column_name(key) for key in record])
            if not self.headers.keys() >= values.keys():
                headers = {column_name(key): key.strip() for key in record} | self.headers
                self.headers = dict(itertools.islice(headers.items(), limits.MAX_COLUMNS))
            if any(values.values()):
                yield FileRow(values, line)

    def _from_best_sheet(self, file_format: SheetFormat) -> Iterator[FileRow]:
        """Yield the rows of the first sheet with two known names, or else the first with rows."""
        for needs_known_header in (True, False):
            for sheet in file_format.read(self._source):
                grid = (row for row in sheet.grid if "".join(row[1]).strip(_BLANK))
                opening = list(itertools.islice(grid, _HEADER_SEARCH_ROWS))
                names = {as_name(cell) for _, cells in opening for cell in cells}
                if opening and (len(names & self._known) > 1 or not needs_known_header):
                    self.has_semicolons = sheet.has_semicolons
                    header = self._read_header(opening)
                    data_rows = itertools.chain(opening[header.rows_before :], grid)
                    yield from self._under_header(header, data_rows)
                    return

    def _read_header(self, opening: list[tuple[int, list[str]]]) -> Header:
        """Find and check the header among a sheet's first rows, and set the attributes from it."""
        header = find_header([cells for _, cells in opening], self._known, self._mapped)
        header_line, _ = opening[max(header.rows_before - 1, 0)]
        self._check_names(header_line, header.names)
        spellings = [cell.strip() for cell in header.cells or header.names]
        self.headers = dict(zip(header.names, spellings, strict=True))
        self.headerless = not header.cells
        self._remark(header.remark)
        return header

    def _under_header(self, header: Header, grid: Grid) -> Iterator[FileRow]:
        """Yield a sheet's rows of data, with their cells named by the header."""
        names = header.names
        # A table that was copied from a chat still has the end of its code block.
        grid = (row for row in grid if row[1] != ["```"])
        for line, cells in self._without_totals(grid):
            if len(cells) > len(names) and "".join(cells[len(names) :]).strip():
                raise self._error(
                    line,
                    f"{len(cells)} cells under {len(names)} headers. "
                    "Put quotes around a cell that holds the separator.",
                )
            # Files that were joined end to end repeat their header.
            if header.cells and cells[1:] == header.cells[1:] and as_name(cells[0]) == names[0]:
                continue
            values = dict(zip(names, cells, strict=False))
            values.pop("", None)
            yield FileRow(values, line)

    def _without_totals(self, grid: Grid) -> Grid:
        """Leave out the last rows, if they read as totals. Such a row further up is data."""
        possible_totals: list[tuple[int, list[str]]] = []
        for line, cells in grid:
            if len(possible_totals) < _MAX_ROWS_OF_TOTALS and is_totals_row(cells):
                possible_totals.append((line, cells))
                continue
            yield from possible_totals
            yield line, cells
            possible_totals = []
        if possible_totals:
            line, _ = possible_totals[0]
            self._remark(
                f"Line {line} of {self._source.name} sums up the rows above it, and is left out."
            )

    def _check_names(self, line: int, names: list[str]) -> None:
        """Refuse too many columns, or two with one name."""
        counts = Counter(name for name in names if name)
        if len(counts) > limits.MAX_COLUMNS:
            raise self._error(line, f"past the limit of {limits.MAX_COLUMNS:,} columns.")
        for name, count in counts.items():
            if count > 1:
                raise self._error(line, f"two columns are called '{name}'. Rename one.")

    def _error(self, line: int, cause: str) -> TableError:
        return TableError(Place(self._source.name, line), f": {cause}")


def _as_text(value: Any, depth: int = 0) -> Any:
    """Return a value as text, or as lists and dictionaries of text. Past a limit, raise."""
    if isinstance(value, str):
        if len(value) > limits.MAX_CELL_CHARACTERS:
            raise ValueError(
                f"a cell is past the limit of {limits.MAX_CELL_CHARACTERS:,} characters."
            )
        return value
    if not isinstance(value, list | tuple | dict):
        return _scalar_text(value)
    if depth >= limits.MAX_NESTING:
        raise ValueError(f"nested past {limits.MAX_NESTING} levels.")
    if isinstance(value, dict):
        return {str(key): _as_text(member, depth + 1) for key, member in value.items()}
    return [_as_text(entry, depth + 1) for entry in value]


def _scalar_text(value: object) -> str:
    """Write a number, a truth value or the like as it would stand in a CSV file."""
    if value is None:
        return ""
    if isinstance(value, float):
        return "" if math.isnan(value) else format(value, ".15g")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)
