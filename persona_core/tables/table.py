"""Any supported file as rows of named cells. The format is told from the bytes, not the file's name."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from persona_core.advice import Advice, Option, Part, Place, joined
from persona_core.tables import limits
from persona_core.tables.grids import Grid, delimited_grid, workbook_grids
from persona_core.tables.headers import find_header, sums_up
from persona_core.tables.intake import Intake, extend
from persona_core.tables.limits import TableError
from persona_core.tables.names import column_name, reach
from persona_core.tables.records import Records, json_records, parquet_records
from persona_core.tables.rows import FileRow
from persona_core.tables.shapes import shape_of
from persona_core.tables.source import Source

T = TypeVar("T")
Columns = Mapping[str, str] | None

# Mapping one of Foil's columns to this leaves it out.
NO_COLUMN = "none"
# The code of the error that `skip_ungradable` would cure.
UNGRADABLE_ROWS = "ungradable_rows"
_PROBLEMS_SHOWN = 10
_HEADER_SEARCH_ROWS = 30
_MOST_TOTALS = 3
_JOINED_BY = ("custom_id", "id", "question_id", "item_id")


class NoRows(TableError):
    """A table that holds no rows."""

    code = "no_rows"


class CellError(Exception):
    """A cell that cannot be read. Whoever catches it knows the row."""

    def __init__(self, column: str, *parts: Part) -> None:
        self.message = Advice(f"column '{column}': ", *parts)
        super().__init__(self.message)


class Ungradable(CellError):
    """The row is well formed, but no reply to it could be graded."""


class TableReader:
    """`known` names the columns that the caller understands, which is how a header is told from a title."""

    def __init__(
        self,
        path: Path | str,
        known: Collection[str],
        columns: Columns = None,
        name: str = "",
        intake: Intake | None = None,
    ) -> None:
        self.name, self.intake = name or str(path), intake or Intake()
        self._source = Source(Path(path), self.name)
        self.mapping = {
            column_name(ours): theirs.strip() for ours, theirs in (columns or {}).items()
        }
        self._mapped = {
            column_name(part)
            for theirs in self.mapping.values()
            for part in (theirs, *theirs.split("+"))
        }
        self._known = {*known, *self._mapped}
        self.headerless = False
        # As spreadsheets save where the comma is the decimal mark.
        self.has_semicolons = False
        # The spelling in the file, for columns whose names are data.
        self.headers: dict[str, str] = {}
        self._origins: dict[str, str] = {}
        self._taken: dict[str, list[str]] = {}
        self._joined = [self._by_id(*each) for each in self.intake.joined]
        self.sample = list(itertools.islice(self, 200))
        if not self.sample:
            raise NoRows(f"{self.name} holds no rows.")
        self.columns = list(dict.fromkeys(column for row in self.sample for column in row.values))
        self._own_columns = list(
            dict.fromkeys([*self.headers, *(c for c in self.columns if c not in self.mapping)])
        )
        extend(
            self.intake.read["columns"],
            [self.headers.get(column, column) for column in self._own_columns if column],
        )
        for ours, theirs in self.mapping.items():
            if ours not in self.columns and theirs != NO_COLUMN:
                raise TableError(
                    f"{self.name} has no column '{column_name(theirs)}'. It has: {self._listed()}."
                )

    def __iter__(self) -> Iterator[FileRow]:
        shape = first = None
        for row in self._rows():
            if first is None and (shape := shape_of(first := row.values)):
                self._origins |= shape.origins
                self.remark(shape.remark)
            if not (shape or self.mapping or self._joined):
                yield row
                continue
            try:
                laid_out = shape.rows(row.values, first or {}) if shape else [row.values]
            except ValueError as error:
                raise TableError(Place(self.name, row.line), f": {error}") from None
            for values in laid_out:
                yield FileRow(
                    self._renamed(self._with_joined(values, row.line), row.values), row.line
                )

    def find(self, *names: str) -> str | None:
        return next((name for name in names if name in self.columns), None)

    def need(self, *names: str) -> str:
        if column := self.find(*names):
            return column
        wanted = names[0]
        cure = Advice("Rename one, or map it with ", Option("column", f"{wanted}=NAME"), ".")
        if "custom_id" in self.headers:
            cure = Advice(
                f"A batch's output holds only the replies. Add the file that has the {wanted}s with ",
                Option("join", "FILE"),
                ".",
            )
        elif any(len(column) > 40 or column[:1].isdigit() for column in self.columns):
            cure = Advice(
                cure,
                " If the file has no header, give each column's number: ",
                Option("column", f"{wanted}=1"),
                ".",
            )
        cause = f"{self.name} has no column '{wanted}'. It has: {self._listed()}. "
        raise TableError(cause, cure, code="missing_column")

    def take(self, role: str, *columns: str | None) -> None:
        """Enter in the account of the reading what these columns are used as."""
        if present := [column for column in columns if column in self.columns]:
            extend(
                self._taken.setdefault(role, []), [self.spelled(column or "") for column in present]
            )

    def spelled(self, column: str) -> str:
        """As the file has it."""
        return (
            self.mapping.get(column)
            or self._origins.get(column)
            or self.headers.get(column, column)
        )

    def remark(self, text: str) -> None:
        if text:
            self.intake.remark(text)

    def convert(self, read: Callable[[FileRow], Iterable[T]]) -> Iterator[T]:
        """Read each row, and end with one error that lists the bad ones."""
        self._give_account()
        problems: list[str] = []
        ungradable_examples: list[tuple[int, Advice]] = []
        ungradable_rows = 0
        total_rows = 0
        for row in self:
            total_rows += 1
            try:
                yield from read(row)
            except Ungradable as error:
                ungradable_rows += 1
                if ungradable_rows <= _PROBLEMS_SHOWN:
                    ungradable_examples.append((row.line, error.message))
            except CellError as error:
                problems.append(self._problem_at(row.line, error.message))
                if len(problems) == _PROBLEMS_SHOWN:
                    problems.append("There may be more.")
                    break

        count = f"{ungradable_rows:,} of the {total_rows:,} rows of {self.name} cannot be graded"
        if ungradable_rows and self.intake.skip_ungradable:
            line, problem = ungradable_examples[0]
            self.remark(Advice(f"{count}, and are left out. The first is line {line}, ", problem))
        elif ungradable_rows:
            examples = [self._problem_at(line, problem) for line, problem in ungradable_examples]
            raise TableError(
                joined([*examples, *problems, count]),
                ". Correct them, name another 'grader', or leave them out with ",
                Option("skip_ungradable"),
                ".",
                code=UNGRADABLE_ROWS,
                option="skip_ungradable",
            )
        if problems:
            raise TableError(joined(problems))

    def _problem_at(self, line: int, problem: Advice) -> Advice:
        return Advice(Place(self.name, line), ", ", problem)

    def _give_account(self) -> None:
        read = self.intake.read
        for role, columns in self._taken.items():
            extend(read["taken"].setdefault(role, []), columns)
        paths = {
            column_name(part)
            for columns in self._taken.values()
            for c in columns
            for part in (c, *c.split("+"))
        }
        used = paths | {re.split(r"[.\[]", path)[0] for path in paths} | self._origins.keys()
        extend(
            read["unused"],
            [self.headers.get(c, c) for c in self._own_columns if c and c not in used],
        )

    def _renamed(self, values: dict[str, Any], as_written: dict[str, Any]) -> dict[str, Any]:
        kept = {k: v for k, v in values.items() if k not in self._mapped and k not in self.mapping}
        for ours, theirs in self.mapping.items():
            value = values.get(column_name(theirs))
            value = reach(values, theirs) if value is None else value
            value = reach(as_written, theirs) if value is None else value
            if (
                value is None
                and "+" in theirs
                and None not in (parts := [reach(values, p) for p in theirs.split("+")])
            ):
                joins = ours not in ("choices", "options", "items") and all(
                    isinstance(part, str) for part in parts
                )
                value = " ".join(filter(None, map(str.strip, parts))) if joins else parts
            if value is not None:
                kept[ours] = value
        return kept

    def _by_id(self, path: Path, name: str) -> tuple[str, dict[str, dict[str, Any]]]:
        other = TableReader(path, {*self._known, *_JOINED_BY}, name=name)
        key, rows = other.find(*_JOINED_BY), dict[str, dict[str, Any]]()
        if key is None:
            raise TableError(
                f"{name} has no column 'id' to be joined by. It has: {other._listed()}."
            )
        for row in other:
            if (
                rows.setdefault(given := str(row.values.get(key, "")).strip(), row.values)
                is not row.values
            ):
                raise TableError(
                    Place(name, row.line),
                    f": an earlier row has the id '{given[:40]}'. Remove one.",
                )
        self._origins = {
            c: f"{other.spelled(c)} in {Path(name).name}"
            for c in other.columns
            if c not in _JOINED_BY
        } | self._origins
        return name, rows

    def _with_joined(self, values: dict[str, Any], line: int) -> dict[str, Any]:
        for name, rows in self._joined:
            given = next((str(values[key]).strip() for key in _JOINED_BY if key in values), "")
            if given not in rows:
                raise TableError(
                    Place(self.name, line), f": {name} has no row with the id '{given[:40]}'."
                )
            values = rows[given] | values
        return values

    def _listed(self) -> str:
        return ", ".join(column[:40] for column in self.columns[:30])

    def _rows(self) -> Iterator[FileRow]:
        source = self._source
        if source.head.startswith(b"PAR1"):
            return self._from_records(parquet_records(source))
        if source.head.startswith(b"PK\x03\x04"):
            return self._from_workbook()
        if source.head.startswith(b"\xd0\xcf\x11\xe0"):
            raise TableError(
                f"{self.name} is an old or password-protected workbook. Save it as xlsx or CSV."
            )
        with source.text("") as file:
            opening = file.read(4096)
        if re.match(r'\s*(?:(?:```|//|#).*\s+)?(?:\{\s*["}\']|\[\s*(?:[{\["\]]|$))', opening):
            return self._from_records(json_records(source))
        self.has_semicolons = opening.partition("\n")[0].count(";") > 0
        return self._from_grid(delimited_grid(source))

    def _from_records(self, records: Records) -> Iterator[FileRow]:
        for line, record in records:
            if not isinstance(record, dict):
                raise TableError(
                    Place(self.name, line), ": each row must be an object with named cells."
                )
            try:
                values = {column_name(key): _plain(value) for key, value in record.items()}
            except ValueError as error:
                raise TableError(Place(self.name, line), f": {error}") from None
            if len(values) < len(record) or len(values) > limits.MAX_COLUMNS:
                self._check_names(line, list(map(column_name, record)))
            if not self.headers.keys() >= values.keys():
                self.headers = {column_name(key): key.strip() for key in record} | self.headers
                self.headers = dict(itertools.islice(self.headers.items(), limits.MAX_COLUMNS))
            if any(values.values()):
                yield FileRow(values, line)

    def _from_workbook(self) -> Iterator[FileRow]:
        """The first sheet that has a known header; failing that, the first with any rows."""
        for wanted in (self._known, None):
            for grid in workbook_grids(self._source):
                opening = list(
                    itertools.islice(((n, c) for n, c in grid if any(c)), _HEADER_SEARCH_ROWS)
                )
                names = {column_name(cell) for _, cells in opening for cell in cells}
                if opening and (wanted is None or len(names & wanted) > 1):
                    yield from self._from_grid(itertools.chain(opening, grid))
                    return

    def _from_grid(self, grid: Grid) -> Iterator[FileRow]:
        filled = ((line, cells) for line, cells in grid if "".join(cells).strip(" \t\x1a"))
        opening = list(itertools.islice(filled, _HEADER_SEARCH_ROWS))
        if not opening:
            return
        first, names, header, remark = find_header(
            [cells for _, cells in opening], self._known, list(self.mapping.values())
        )
        self._check_names(opening[max(first - 1, 0)][0], names)
        self.headerless, self.headers = (
            not header,
            dict(zip(names, map(str.strip, header or names), strict=True)),
        )
        self.remark(remark)
        # A table that was copied from a chat still has the end of its code block.
        rows = (row for row in itertools.chain(opening[first:], filled) if row[1] != ["```"])
        for line, cells in self._without_totals(rows):
            if len(cells) > len(names) and "".join(cells[len(names) :]).strip():
                raise TableError(
                    Place(self.name, line),
                    f": {len(cells)} cells under {len(names)} headers. "
                    "Put quotes around a cell that holds the separator.",
                )
            values = dict(zip(names, cells, strict=False))
            values.pop("", None)
            # Files joined end to end repeat their header.
            if cells[1:] != header[1:] or not header or column_name(cells[0][:200]) != names[0]:
                yield FileRow(values, line)

    def _without_totals(self, grid: Grid) -> Grid:
        """The last rows, if they alone read as totals."""
        held: list[tuple[int, list[str]]] = []
        for line, cells in grid:
            if len(held) < _MOST_TOTALS and sums_up(cells):
                held.append((line, cells))
                continue
            yield from held
            yield line, cells
            held = []
        if held:
            self.remark(
                f"Line {held[0][0]} of {self.name} sums up the rows above it, and is left out."
            )

    def _check_names(self, line: int, names: list[str]) -> None:
        named = Counter(filter(None, names))
        if len(named) > limits.MAX_COLUMNS:
            raise TableError(
                Place(self.name, line), f": past the limit of {limits.MAX_COLUMNS:,} columns."
            )
        if repeated := [name for name, count in named.items() if count > 1]:
            raise TableError(
                Place(self.name, line), f": two columns are called '{repeated[0]}'. Rename one."
            )


def is_empty(path: Path) -> bool:
    try:
        TableReader(path, ())
    except NoRows:
        return True
    return False


def _plain(value: Any, depth: int = 0) -> Any:
    """Text, or lists and dictionaries of it."""
    if isinstance(value, str):
        if len(value) > limits.MAX_CELL_CHARACTERS:
            raise ValueError(
                f"a cell is past the limit of {limits.MAX_CELL_CHARACTERS:,} characters."
            )
        return value
    if depth >= limits.MAX_NESTING and isinstance(value, list | tuple | dict):
        raise ValueError(f"nested past {limits.MAX_NESTING} levels.")
    if isinstance(value, list | tuple):
        return [_plain(entry, depth + 1) for entry in value]
    if isinstance(value, dict):
        return {str(key): _plain(entry, depth + 1) for key, entry in value.items()}
    if isinstance(value, float):
        return "" if math.isnan(value) else format(value, ".15g")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
