"""Query results without the cost of model instances."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TypeVar

from django.core.exceptions import EmptyResultSet
from django.db import connection, connections, transaction
from django.db.models import QuerySet

if TYPE_CHECKING:
    import pandas as pd

_BYTES_AT_ONCE = 4_000_000
_MAX_ROWS_AT_ONCE = 256
# Roughly what Python needs for any value, apart from its content.
_BYTES_PER_VALUE = 40

T = TypeVar("T")
Values = TypeVar("Values", bound=Sequence[Any])


def rows_of(query: QuerySet[Any], *fields: str) -> Iterator[tuple[Any, ...]]:
    """Stream a query's rows as the database gives them.

    JSON comes as text and, on SQLite, booleans come as numbers.
    """
    with _cursor_on(query.values_list(*fields)) as cursor:
        if cursor:
            yield from in_bounded_reads(cursor.fetchmany)


def frame_of(query: QuerySet[Any], /, **fields: str) -> "pd.DataFrame":
    """Read a query into a data frame, with a column named by each keyword.

    All of it is held in memory, so stream long texts with `rows_of` instead.
    """
    # Pandas is slow to import, and many commands need no frame.
    import pandas as pd

    columns = list(fields)
    parts = []
    # In a transaction, PostgreSQL's cursor needs no second connection.
    scope = transaction.atomic() if connection.vendor == "postgresql" else nullcontext()
    with scope, _cursor_on(query.values_list(*fields.values())) as cursor:
        while cursor and (rows := cursor.fetchmany(50_000)):
            parts.append(pd.DataFrame(rows, columns=columns))
    if not parts:
        return pd.DataFrame(columns=columns)
    return pd.concat(parts, ignore_index=True)


def in_bounded_reads(read: Callable[[int], Sequence[Values]]) -> Iterator[Values]:
    """Yield all the rows of `read`, which takes a count as a cursor's `fetchmany` does.

    The count starts small, and grows only while about eight sampled rows show that they are short.
    """
    count = 2
    while rows := read(count):
        sample = rows[:: max(len(rows) // 8, 1)]
        affordable = _BYTES_AT_ONCE // max(map(size_of, sample))
        count = max(min(4 * count, _MAX_ROWS_AT_ONCE, affordable), 1)
        yield from rows


def in_bounded_chunks(rows: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    """Group rows into lists of a few megabytes, by the size of each in bytes."""
    chunk = []
    chunk_size = 0
    for row in rows:
        chunk.append(row)
        chunk_size += size(row)
        if chunk_size >= _BYTES_AT_ONCE:
            yield chunk
            chunk = []
            chunk_size = 0
    if chunk:
        yield chunk


def size_of(row: Sequence[Any]) -> int:
    """Estimate the bytes that a row takes in memory."""
    size = _BYTES_PER_VALUE * len(row)
    for value in row:
        if isinstance(value, str | bytes | memoryview):
            size += len(value)
        elif isinstance(value, list | dict):
            size += len(str(value))
    return size


@contextmanager
def _cursor_on(query: QuerySet[Any]) -> Iterator[Any]:
    """Run a query, and yield a cursor that streams its rows, or None if there can be none."""
    try:
        sql, values = query.query.sql_with_params()
    except EmptyResultSet:
        yield None
        return
    with ExitStack() as cleanup:
        database = connections["default"]
        if database.vendor == "postgresql" and not database.in_atomic_block:
            # Behind PgBouncer, a cursor lasts only as long as its transaction. So it gets one, on
            # a second connection.
            database = cleanup.enter_context(closing(database.copy()))
            database.set_autocommit(False)
        cursor = cleanup.enter_context(database.chunked_cursor())
        cursor.execute(sql, values)
        yield cursor
