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
from persona_reports.exports.tables import AnyAnswer, Table

if TYPE_CHECKING:
    import pandas as pd

CONTENT_TYPES = {
    "csv": "text/csv; charset=utf-8",
    "jsonl": "application/jsonl",
    "parquet": "application/vnd.apache.parquet",
}


def encoded(table: Table, form: str) -> Iterator[bytes]:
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

    def rows() -> Iterator[tuple[Any, ...]]:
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

    What holds people's names or words can be read only by its owner.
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
        with written_whole(path, PRIVATE if is_personal or table.own_words else ORDINARY) as file:
            written[path] = _write_rows(table, form, file)
    return written


def _write_rows(table: Table, form: str, file: IO[bytes]) -> int:
    """Write a table, and return its number of rows."""
    count = 0

    def counted_rows() -> Iterator[Any]:
        nonlocal count
        for row in table.rows():
            count += 1
            yield row

    file.writelines(encoded(replace(table, rows=counted_rows), form))
    return count


def as_frame(table: Table) -> "pd.DataFrame":
    """With the types that the table's Parquet file has."""
    import pandas as pd

    return pd.read_parquet(io.BytesIO(b"".join(_parquet(table))))


def has_rows(table: Table) -> bool:
    return next(table.rows(), None) is not None


def _csv(table: Table) -> Iterator[bytes]:
    """By hand, since the csv module takes several times as long over long texts."""
    table = _with_answers_as_text(table)

    def cell(value: Any) -> str:
        if isinstance(value, list):
            value = json.dumps(value, ensure_ascii=False) if value else ""
        if not isinstance(value, str):
            return (
                ""
                if value is None
                else str(int(value) if isinstance(value, float) and value.is_integer() else value)
            )
        text = spreadsheet_safe(value)
        quoted = "," in text or "\n" in text or '"' in text or "\r" in text
        return '"' + text.replace('"', '""') + '"' if quoted else text

    return _joined(
        ",".join(map(cell, row)) + "\r\n" for row in chain([table.columns], table.rows())
    )


def _json_lines(table: Table) -> Iterator[bytes]:
    # Escaped to ASCII, since many readers cut lines at U+2028.
    return _joined(
        f"{json.dumps(dict(zip(table.columns, row, strict=True)))}\n" for row in table.rows()
    )


def _joined(lines: Iterable[str]) -> Iterator[bytes]:
    return ("".join(chunk).encode() for chunk in in_bounded_chunks(lines, len))


class _Outlet(io.RawIOBase):
    """Takes what a writer writes, and hands it on."""

    def __init__(self) -> None:
        self.pending: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self.pending.append(bytes(data))
        return len(self.pending[-1])

    def drained(self) -> bytes:
        data, self.pending = b"".join(self.pending), []
        return data


def _parquet(table: Table) -> Iterator[bytes]:
    import pyarrow as pa
    import pyarrow.parquet

    table = _with_answers_as_text(table)
    types: dict[type, Any] = {
        str: pa.string(),
        int: pa.int64(),
        float: pa.float64(),
        bool: pa.bool_(),
        list: pa.list_(pa.string()),
        **{
            kind: pa.list_(pa.struct([(name, pa.string()) for name in kind.fields]))
            for kind in (Messages, Notes)
        },
    }
    schema, outlet = (
        pa.schema([(name, types[kind]) for name, kind in table.columns.items()]),
        _Outlet(),
    )
    with pyarrow.parquet.ParquetWriter(outlet, schema) as writer:
        for chunk in in_bounded_chunks(table.rows(), size_of):
            writer.write_table(
                pa.table([list(values) for values in zip(*chunk, strict=True)], schema=schema)
            )
            yield outlet.drained()
    yield outlet.drained()
