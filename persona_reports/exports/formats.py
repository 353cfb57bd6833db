"""A table as the bytes of a file, a chunk at a time."""

import io
import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from persona_core.files import ORDINARY, PRIVATE, written_whole
from persona_core.frames import in_bounded_chunks, size_of
from persona_core.tables.grids import spreadsheet_safe
from persona_reports.exports.messages import Messages, Notes
from persona_reports.exports.table import AnyAnswer, Rows, Table

if TYPE_CHECKING:
    import pandas as pd

CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
}


def encoded(table: Table, form: str) -> Iterator[bytes]:
    """Stream a table as the bytes of a file, in one of the forms in `CONTENT_TYPES`."""
    writers: dict[str, Callable[[Table], Iterator[bytes]]] = {
        "csv": _csv,
        "jsonl": _json_lines,
        "parquet": _parquet,
    }
    return writers[form](table)


def _with_answers_as_text(table: Table) -> Table:
    """Write answers of any shape as JSON text, for a format whose columns have one type each."""
    places = [place for place, kind in enumerate(table.columns.values()) if kind is AnyAnswer]
    if not places:
        return table

    def rows() -> Rows:
        """Yield the table's rows, with those answers as text."""
        for row in table.rows():
            cells = list(row)
            for place in places:
                if not isinstance(cells[place], str | None):
                    cells[place] = json.dumps(cells[place], ensure_ascii=False)
            yield tuple(cells)

    columns = {name: str if kind is AnyAnswer else kind for name, kind in table.columns.items()}
    return replace(table, columns=columns, rows=rows)


def write_tables(tables: Iterable[Table], form: str, folder: Path) -> dict[Path, int]:
    """Write a file for each table, and return how many rows each file has.

    `form` is a key of `CONTENT_TYPES`. An optional table with no rows gets no file, and an older
    file of it is deleted. Files that hold people's names or words are readable only by their owner.
    """
    tables = list(tables)
    is_personal = any(table.personal for table in tables)
    folder.mkdir(0o700 if is_personal else 0o777, parents=True, exist_ok=True)
    written = {}
    for table in tables:
        path = folder / f"{table.name}.{form}"
        if table.optional and not has_rows(table):
            # One left by an earlier export would be read as part of this one.
            path.unlink(missing_ok=True)
            continue
        mode = PRIVATE if is_personal or table.comment_column else ORDINARY
        with written_whole(path, mode) as file:
            written[path] = _write_rows(table, form, file)
    return written


def _write_rows(table: Table, form: str, file: IO[bytes]) -> int:
    """Write a table, and return its number of rows."""
    count = 0

    def counted_rows() -> Rows:
        """Yield the table's rows, counting them as they pass."""
        nonlocal count
        for row in table.rows():
            count += 1
            yield row

    file.writelines(encoded(replace(table, rows=counted_rows), form))
    return count


def as_frame(table: Table) -> "pd.DataFrame":
    """Return a table as a data frame, with the types that its Parquet file has."""
    import pandas as pd

    return pd.read_parquet(io.BytesIO(b"".join(_parquet(table))))


def has_rows(table: Table) -> bool:
    """Tell whether a table has any row, by reading its first."""
    return next(table.rows(), None) is not None


def _csv(table: Table) -> Iterator[bytes]:
    """Stream a table as CSV.

    This is done by hand, since the csv module takes several times as long over long texts.
    """
    table = _with_answers_as_text(table)
    header_and_rows = chain([table.columns], table.rows())
    return _in_chunks(",".join(map(_csv_cell, row)) + "\r\n" for row in header_and_rows)


def _csv_cell(value: Any) -> str:
    """Write one cell of CSV. A list becomes JSON, and no text can pass for a formula."""
    if value is None:
        return ""
    if isinstance(value, list):
        value = json.dumps(value, ensure_ascii=False) if value else ""
    if isinstance(value, str):
        text = spreadsheet_safe(value)
        needs_quotes = "," in text or "\n" in text or '"' in text or "\r" in text
        return '"' + text.replace('"', '""') + '"' if needs_quotes else text
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def _json_lines(table: Table) -> Iterator[bytes]:
    """Stream a table as JSON Lines, escaped to ASCII since many readers cut lines at U+2028."""
    records = (dict(zip(table.columns, row, strict=True)) for row in table.rows())
    return _in_chunks(f"{json.dumps(record)}\n" for record in records)


def _in_chunks(lines: Iterable[str]) -> Iterator[bytes]:
    """Join lines into chunks of bytes, each small enough to hold in memory."""
    return ("".join(chunk).encode() for chunk in in_bounded_chunks(lines, len))


class _DrainableFile(io.RawIOBase):
    """A file that keeps what is written to it only until that is taken out."""

    def __init__(self) -> None:
        self._pending: list[bytes] = []

    def writable(self) -> bool:
        """Tell a writer that it may write."""
        return True

    def write(self, data: Any) -> int:
        """Keep some bytes, and return how many."""
        self._pending.append(bytes(data))
        return len(self._pending[-1])

    def drain(self) -> bytes:
        """Take out all that has been written since the last time."""
        data = b"".join(self._pending)
        self._pending = []
        return data


def _parquet(table: Table) -> Iterator[bytes]:
    """Stream a table as Parquet, a group of rows at a time."""
    import pyarrow as pa
    import pyarrow.parquet

    table = _with_answers_as_text(table)
    schema = _parquet_schema(table)
    file = _DrainableFile()
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for rows in in_bounded_chunks(table.rows(), size_of):
            columns = [list(values) for values in zip(*rows, strict=True)]
            writer.write_table(pa.table(columns, schema=schema))
            yield file.drain()
    # Closing the writer adds the file's footer.
    yield file.drain()


def _parquet_schema(table: Table) -> Any:
    """Return Arrow's description of a table's columns."""
    import pyarrow as pa

    arrow_types: dict[type, Any] = {
        str: pa.string(),
        int: pa.int64(),
        float: pa.float64(),
        bool: pa.bool_(),
        list: pa.list_(pa.string()),
    }
    for list_type in (Messages, Notes):
        entry = pa.struct([(name, pa.string()) for name in list_type.fields])
        arrow_types[list_type] = pa.list_(entry)
    return pa.schema([(name, arrow_types[kind]) for name, kind in table.columns.items()])
