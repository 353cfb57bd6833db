"""Query results without the cost of model instances."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db import connection, connections, transaction
from django.db.models import QuerySet

if TYPE_CHECKING:
    import pandas as pd


_BYTES_AT_ONCE, _MOST_ROWS_AT_ONCE = 4_000_000, 256
T = TypeVar("T")
Row = TypeVar("Row", bound=Sequence[Any])


def rows_of(rows: QuerySet[Any], *fields: str) -> Iterator[tuple[Any, ...]]:
    """Streamed, as the database gives them: JSON as text, and on SQLite booleans as numbers."""
    with _cursor_on(rows.values_list(*fields)) as cursor:
        yield from in_bounded_reads(cursor.fetchmany) if cursor else ()


def frame_of(rows: QuerySet[Any], /, **fields: str) -> "pd.DataFrame":
    """One column per keyword. It is for short values."""
    import pandas as pd

    parts = []
    within = transaction.atomic() if connection.vendor == "postgresql" else nullcontext()
    with within, _cursor_on(rows.values_list(*fields.values())) as cursor:
        while cursor and (fetched := cursor.fetchmany(50_000)):
            parts.append(pd.DataFrame(fetched, columns=list(fields)))
    return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame(columns=list(fields))


def in_bounded_reads(read: Callable[[int], Sequence[Row]]) -> Iterator[Row]:
    """`read` gives the next so many rows. Long rows are asked for a few at a time."""
    count = 2
    while fetched := read(count):
        longest = max(map(size_of, fetched[:: max(len(fetched) // 8, 1)]))
        count = max(min(4 * count, _MOST_ROWS_AT_ONCE, _BYTES_AT_ONCE // longest), 1)
        yield from fetched


def in_bounded_chunks(rows: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    chunk, held = [], 0
    for row in rows:
        chunk.append(row)
        if (held := held + size(row)) >= _BYTES_AT_ONCE:
            yield chunk
            chunk, held = [], 0
    if chunk:
        yield chunk


def size_of(row: Sequence[Any]) -> int:
    """Roughly, in bytes."""
    texts = (str(value) if isinstance(value, list | dict) else value for value in row)
    return sum(
        40 + (len(text) if isinstance(text, str | bytes | memoryview) else 0) for text in texts
    )


@contextmanager
def _cursor_on(rows: QuerySet[Any]) -> Iterator[Any]:
    """None if there can be no rows. Behind PgBouncer, a cursor lasts only as long as its transaction."""
    try:
        sql, values = rows.query.sql_with_params()
    except EmptyResultSet:
        yield None
        return
    with ExitStack() as held:
        database = connections["default"]
        if database.vendor == "postgresql" and not database.in_atomic_block:
            (database := held.enter_context(closing(database.copy()))).set_autocommit(False)
        (cursor := held.enter_context(database.chunked_cursor())).execute(sql, values)
        yield cursor
