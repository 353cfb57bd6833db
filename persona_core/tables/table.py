"""Any supported file as rows of named cells, with the columns that the user asked for.

The mapping is the user's choice of a file's column for each of Foil's. A role is what a column is
used as, such as "question". The account is the record, shown to the user, of how a file was read. A
shape is the nested form in which a known tool writes its records.
"""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from persona_core.advice import Advice, Option, Part, Place, joined
from persona_core.tables.file_rows import FileRows
from persona_core.tables.intake import Intake, add_new
from persona_core.tables.limits import TableError
from persona_core.tables.names import column_name, follow_path
from persona_core.tables.rows import FileRow
from persona_core.tables.shapes import shape_of
from persona_core.tables.source import Source

T = TypeVar("T")
# For some of Foil's columns, the file's column to read it from.
Columns = Mapping[str, str] | None
Values = dict[str, Any]

# Mapping one of Foil's columns to this leaves it out.
NO_COLUMN = "none"
# The code of the error that `skip_ungradable` would cure.
UNGRADABLE_ROWS = "ungradable_rows"
_PROBLEMS_SHOWN = 10
SAMPLE_ROWS = 200
_ID_COLUMNS = ("custom_id", "id", "question_id", "item_id")
# Mapped to "a+b", these become a list. Any other column becomes one text.
_LIST_COLUMNS = ("choices", "options", "items")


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


class _JoinedTable(NamedTuple):
    """A further table, whose cells are added to the row that has the same id."""

    name: str
    rows_by_id: dict[str, Values]


class TableReader:
    """A table whose rows can be read any number of times.

    `known` names the columns that the caller understands, which is how a header is told from a
    title. `columns` is the mapping, and `name` is what messages call the file. `intake` has the
    other options, and receives the account. Afterwards `sample` holds the first rows, and the
    attribute `columns` their columns.
    """

    def __init__(
        self,
        path: Path | str,
        known: Collection[str],
        columns: Columns = None,
        name: str = "",
        intake: Intake | None = None,
    ) -> None:
        self.name = name or str(path)
        self.intake = intake or Intake()
        self.mapping = {
            column_name(foil_column): file_column.strip()
            for foil_column, file_column in (columns or {}).items()
        }
        self._mapped_columns = _names_in(self.mapping.values())
        self._known = {*known, *self._mapped_columns}
        self._source = Source(Path(path), self.name, intake)
        self._file = FileRows(self._source, self._known, list(self.mapping.values()), self.remark)
        # Where a column comes from, if it is not simply one of the file's.
        self._origins: dict[str, str] = {}
        # For each role, the columns that were taken for it, as the file spells them.
        self._taken: dict[str, list[str]] = {}
        self._joined_tables = [
            self._read_joined(joined_path, joined_name)
            for joined_path, joined_name in self.intake.joined
        ]

        self.sample = list(itertools.islice(self, SAMPLE_ROWS))
        if not self.sample:
            raise NoRows(f"{self.name} holds no rows.")
        self.columns = list(dict.fromkeys(column for row in self.sample for column in row.values))
        unmapped = [column for column in self.columns if column not in self.mapping]
        self._file_columns = [
            column for column in dict.fromkeys([*self.headers, *unmapped]) if column
        ]
        add_new(self.intake.read["columns"], self._header_spellings(self._file_columns))
        self._check_mapping()

    @property
    def headers(self) -> dict[str, str]:
        """How the file spells each column's name. That matters where the names are data."""
        return self._file.headers

    @property
    def headerless(self) -> bool:
        """Whether the file has no header, so that Foil named its columns."""
        return self._file.headerless

    @property
    def has_semicolons(self) -> bool:
        """Whether semicolons part the cells, which suggests that the comma is the decimal mark."""
        return self._file.has_semicolons

    def __iter__(self) -> Iterator[FileRow]:
        rows = iter(self._file)
        first_row = next(rows, None)
        if first_row is None:
            return
        rows = itertools.chain([first_row], rows)
        shape = shape_of(first_row.values)
        if shape:
            self._origins |= shape.origins
            self.remark(shape.remark)
        elif not self.mapping and not self._joined_tables:
            yield from rows
            return

        for row in rows:
            try:
                laid_out = shape.rows(row.values, first_row.values) if shape else [row.values]
            except ValueError as error:
                raise TableError(Place(self.name, row.line), f": {error}") from None
            for values in laid_out:
                with_joined = self._with_joined_cells(values, row.line)
                yield FileRow(self._apply_mapping(with_joined, row.values), row.line)

    def find(self, *names: str) -> str | None:
        """Return the first of these names that the table has a column for, or None."""
        return next((name for name in names if name in self.columns), None)

    def require(self, *names: str) -> str:
        """Return the first of these names that the table has a column for, or refuse the table."""
        column = self.find(*names)
        if column:
            return column
        cause = f"{self.name} has no column '{names[0]}'. It has: {self._column_list()}. "
        raise TableError(cause, self._how_to_supply(names[0]), code="missing_column")

    def record_use(self, role: str, *columns: str | None) -> None:
        """Enter in the account of the reading what these columns are used as."""
        present = [self.spelled(column) for column in columns if column and column in self.columns]
        if present:
            add_new(self._taken.setdefault(role, []), present)

    def spelled(self, column: str) -> str:
        """Return what the file, or the user's mapping, calls one of the columns."""
        return (
            self.mapping.get(column)
            or self._origins.get(column)
            or self.headers.get(column, column)
        )

    def remark(self, text: str) -> None:
        """Add a sentence to the account of the reading, unless it is empty."""
        if text:
            self.intake.remark(text)

    def convert(self, read: Callable[[FileRow], Iterable[T]]) -> Iterator[T]:
        """Yield what `read` makes of each row, and end with one error that lists the bad rows.

        Rows that cannot be graded are left out instead, if the user asked for that. This also
        completes the account's lists of used and unused columns.
        """
        self._record_column_uses()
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

    def _check_mapping(self) -> None:
        """Refuse a mapping that names a column which the file lacks."""
        for foil_column, file_column in self.mapping.items():
            if foil_column not in self.columns and file_column != NO_COLUMN:
                raise TableError(
                    f"{self.name} has no column '{column_name(file_column)}'. "
                    f"It has: {self._column_list()}.",
                    code="missing_column",
                    option="column",
                )

    def _how_to_supply(self, wanted: str) -> Advice:
        """Advise how to supply a missing column, from what the file seems to be."""
        if "custom_id" in self.headers:
            return Advice(
                "A batch's output holds only the replies. ",
                f"Add the file that has the {wanted}s with ",
                Option("join", "FILE"),
                ".",
            )
        cure = Advice("Rename one, or map it with ", Option("column", f"{wanted}=NAME"), ".")
        names_look_like_data = any(len(name) > 40 or name[:1].isdigit() for name in self.columns)
        if not names_look_like_data:
            return cure
        return Advice(
            cure,
            " If the file has no header, give each column's number: ",
            Option("column", f"{wanted}=1"),
            ".",
        )

    def _record_column_uses(self) -> None:
        """Enter in the account of the reading which columns were taken, and which were not."""
        account = self.intake.read
        for role, columns in self._taken.items():
            add_new(account["taken"].setdefault(role, []), columns)
        paths = _names_in(itertools.chain.from_iterable(self._taken.values()))
        # A path such as "doc.question" uses the column "doc".
        path_starts = {re.split(r"[.\[]", path)[0] for path in paths}
        used = paths | path_starts | self._origins.keys()
        unused = [column for column in self._file_columns if column not in used]
        add_new(account["unused"], self._header_spellings(unused))

    def _apply_mapping(self, values: Values, as_written: Values) -> Values:
        """Apply the user's mapping to a row. `as_written` is the row before it was flattened."""
        renamed = {
            column: value
            for column, value in values.items()
            if column not in self._mapped_columns and column not in self.mapping
        }
        for foil_column, file_column in self.mapping.items():
            value = values.get(column_name(file_column))
            if value is None:
                value = follow_path(values, file_column)
            if value is None:
                value = follow_path(as_written, file_column)
            if value is None and "+" in file_column:
                value = _combined(
                    values, file_column.split("+"), as_list=foil_column in _LIST_COLUMNS
                )
            if value is not None:
                renamed[foil_column] = value
        return renamed

    def _read_joined(self, path: Path, name: str) -> _JoinedTable:
        """Read a further table whole, and note that its columns come from there."""
        intake = replace(self.intake.for_a_first_look(), joined=())
        table = TableReader(path, {*self._known, *_ID_COLUMNS}, name=name, intake=intake)
        id_column = table.find(*_ID_COLUMNS)
        if id_column is None:
            raise TableError(
                f"{name} has no column 'id' to be joined by. It has: {table._column_list()}."
            )
        rows_by_id: dict[str, Values] = {}
        for row in table:
            row_id = str(row.values.get(id_column, "")).strip()
            if row_id in rows_by_id:
                raise TableError(
                    Place(name, row.line),
                    f": an earlier row has the id '{row_id[:40]}'. Remove one.",
                )
            rows_by_id[row_id] = row.values
        for column in table.columns:
            if column not in _ID_COLUMNS:
                self._origins.setdefault(column, f"{table.spelled(column)} in {Path(name).name}")
        self.remark(table._source.encoding_remark)
        return _JoinedTable(name, rows_by_id)

    def _with_joined_cells(self, values: Values, line: int) -> Values:
        """Add to a row the cells that the joined tables have for its id."""
        for name, rows_by_id in self._joined_tables:
            ids = (str(values[column]).strip() for column in _ID_COLUMNS if column in values)
            row_id = next(ids, "")
            if row_id not in rows_by_id:
                raise TableError(
                    Place(self.name, line), f": {name} has no row with the id '{row_id[:40]}'."
                )
            values = rows_by_id[row_id] | values
        return values

    def _header_spellings(self, columns: list[str]) -> list[str]:
        """Spell some columns' names as the file's header does."""
        return [self.headers.get(column, column) for column in columns]

    def _column_list(self) -> str:
        """List the columns for a message."""
        return ", ".join(column[:40] for column in self.columns[:30])


def is_empty(path: Path) -> bool:
    """Say whether a table holds no rows."""
    try:
        TableReader(path, ())
    except NoRows:
        return True
    return False


def _names_in(mapped: Iterable[str]) -> set[str]:
    """Return every column that these may mean. "a+b" is one column, or else two."""
    return {column_name(part) for columns in mapped for part in (columns, *columns.split("+"))}


def _combined(values: Values, paths: list[str], *, as_list: bool) -> Any:
    """Put several cells of a row together, or return None if one of them is missing."""
    parts = [follow_path(values, path) for path in paths]
    if None in parts:
        return None
    if as_list or not all(isinstance(part, str) for part in parts):
        return parts
    return " ".join(part.strip() for part in parts if part.strip())
