"""Database work that the ORM is too slow for, or that must wait for raters or for an outage."""

import fcntl
import itertools
import json
import logging
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connection, models, transaction

from persona_core import progress

# The rows in the first part of a long write, before its speed is known.
_FIRST_PART = 100
# The seconds that a part should take while people are rating, and while nobody is.
_SHORT_TRANSACTION_SECONDS = 0.012
_LONG_TRANSACTION_SECONDS = 0.4
# For this many seconds after a rating, people are taken to be rating still.
_RATING_SECONDS = 120
# Much of the cost of an insert is per statement, so each carries many rows.
_ROWS_PER_INSERT = 250
# Text that can stand in SQL as it is.
_SAFE_SQL_TEXT = re.compile(r"[a-z\[\]{}]*")

T = TypeVar("T")
logger = logging.getLogger(__name__)


def now() -> float:
    """Return the time by the database's clock, so that leases depend on no worker's."""
    if connection.vendor == "sqlite":
        return time.time()
    with connection.cursor() as cursor:
        cursor.execute("SELECT extract(epoch FROM clock_timestamp())")
        return float(cursor.fetchone()[0])


def chunks(values: Iterable[T], size: int) -> Iterator[list[T]]:
    """Yield the values in lists of a size. The last may be shorter."""
    iterator = iter(values)
    while chunk := list(itertools.islice(iterator, size)):
        yield chunk


def insert(
    model: type[models.Model], names: Sequence[str], rows: Sequence[Sequence[Any]], **constants: Any
) -> None:
    """Insert rows with values for the named columns, and skip any that exist.

    Every other column gets its value in `constants`, or else its default. In `rows`, JSON must
    already be text.
    """
    if not rows:
        return
    columns = list(names)
    placeholders = ["%s"] * len(names)
    shared_values = []
    for column, value in _other_columns(model, names, constants).items():
        columns.append(column)
        # Binding a dozen defaults to every row would take longer than storing it.
        literal = _literal(value)
        placeholders.append(literal or "%s")
        if not literal:
            shared_values.append(value)
    if shared_values:
        rows = [(*row, *shared_values) for row in rows]

    quoted_columns = ", ".join(map(connection.ops.quote_name, columns))
    into = f"INSERT INTO {model._meta.db_table} ({quoted_columns})"
    one_row = f"({', '.join(placeholders)})"
    with connection.cursor() as cursor:
        for chunk in chunks(rows, _ROWS_PER_INSERT):
            all_rows = ", ".join([one_row] * len(chunk))
            values = list(itertools.chain(*chunk))
            cursor.execute(f"{into} VALUES {all_rows} ON CONFLICT DO NOTHING", values)


def _other_columns(
    model: type[models.Model], names: Sequence[str], constants: dict[str, Any]
) -> dict[str, Any]:
    """Return the value to store in each column that is neither named nor the id."""
    values = {}
    for field in model._meta.concrete_fields:
        if field.attname in names or field.attname == "id":
            continue
        value = constants.get(field.attname, field.get_default())
        if isinstance(value, list | dict):
            values[field.attname] = json.dumps(value)
        else:
            values[field.attname] = field.get_db_prep_save(value, connection)
    return values


def _literal(value: object) -> str | None:
    """Spell a value in SQL, or return None if it has to be bound as a parameter."""
    if value is None:
        return "NULL"
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        # Adding 0 strips any subclass that would print itself otherwise.
        return str(value + 0)
    if isinstance(value, str) and _SAFE_SQL_TEXT.fullmatch(value):
        return f"'{value}'"
    return None


def update(
    model: type[models.Model], names: Sequence[str], where: str, rows: Sequence[Sequence[Any]]
) -> None:
    """Set the named columns once for each row.

    A row holds the new values, and then those for the placeholders in `where`.
    """
    if rows:
        changes = ", ".join(f"{connection.ops.quote_name(name)} = %s" for name in names)
        sql = f"UPDATE {model._meta.db_table} SET {changes} WHERE {where}"
        with connection.cursor() as cursor:
            cursor.executemany(sql, rows)


def look_up(
    model: type[models.Model], by: str, values: Iterable[Any], column: str, where: str = "1 = 1"
) -> dict[Any, Any]:
    """Map each of `values` that the column `by` holds to that row's `column`.

    `where` is a further condition, in SQL.
    """
    select = f'SELECT "{by}", "{column}" FROM {model._meta.db_table}'
    found: dict[Any, Any] = {}
    with connection.cursor() as cursor:
        # SQLite may allow as few as 999 parameters in a statement.
        for chunk in chunks(sorted(set(values)), 900):
            placeholders = ", ".join(["%s"] * len(chunk))
            cursor.execute(f'{select} WHERE ({where}) AND "{by}" IN ({placeholders})', chunk)
            found.update(cursor.fetchall())
    return found


def by_key(
    model: type[models.Model], study_id: int, keys: Iterable[str], column: str = "id"
) -> dict[str, Any]:
    """Map each of these keys that a study has a row for to that row's `column`."""
    return look_up(model, "key", keys, column, f"study_id = {study_id:d}")


def retry_on_database_error(
    action: Callable[[], T], give_up: Callable[[], bool] = lambda: False
) -> T:
    """Call `action` until the database answers, and return its result.

    After each error, `give_up` is asked whether to raise it instead. The wait doubles from a tenth
    of a second up to a second, and is logged about twice a minute.
    """
    for attempt in itertools.count():
        try:
            return action()
        except (OperationalError, InterfaceError) as error:
            if give_up():
                raise
            if attempt % 30 == 1:
                logger.warning("Waiting for the database (%s).", type(error).__name__)
            connection.close()
            time.sleep(0.1 * 2**attempt if attempt < 4 else 1)
    raise AssertionError("unreachable")


def let_others_write() -> None:
    """Pause between the transactions of a long job.

    SQLite's waiting writers poll, and would otherwise never find a gap.
    """
    if connection.vendor == "sqlite":
        time.sleep(0.01)


@contextmanager
def writing_in_bulk() -> Iterator[None]:
    """Make SQLite's checkpoints rare, so it does not copy the same index pages at each commit."""
    if connection.vendor != "sqlite":
        yield
        return
    with connection.cursor() as cursor:
        cursor.execute("PRAGMA wal_autocheckpoint=16000")
        try:
            yield
        finally:
            cursor.execute("PRAGMA wal_autocheckpoint=1000")


@contextmanager
def brief_transaction(*, for_a_rater: bool = True) -> Iterator[None]:
    """Open a transaction, queueing for it behind SQLite's other writers.

    Waiting writers would otherwise sleep ever longer between tries. A file lock wakes the next one
    at once. `for_a_rater` also records that somebody is rating, which makes long writes keep their
    transactions short.
    """
    with ExitStack() as cleanup:
        if connection.vendor == "sqlite":
            queue = os.open(_queue_file(), os.O_CREAT | os.O_WRONLY, 0o600)
            cleanup.callback(os.close, queue)
            if for_a_rater:
                # The file's length and time show that somebody is rating. Setting them takes no
                # space, so it works on a full disk.
                os.ftruncate(queue, 1)
            # Inside a transaction it is this thread's turn already, and whoever has locked the
            # file is waiting for that transaction.
            if not connection.in_atomic_block:
                fcntl.flock(queue, fcntl.LOCK_EX)
        with transaction.atomic():
            yield


def in_short_transactions(
    rows: Sequence[T], write: Callable[[Sequence[T]], object], doing: str = ""
) -> None:
    """Write rows in parts, each in a transaction, and report the progress as `doing`.

    SQLite has one writer at a time, so while people are rating, each part takes only a moment.
    """
    start = 0
    size = _FIRST_PART if _raters_are_at_work() else 20 * _FIRST_PART
    while part := rows[start : start + size]:
        with brief_transaction(for_a_rater=False):
            began = time.monotonic()
            write(part)
        seconds = time.monotonic() - began
        start += len(part)
        if doing:
            progress.report(f"{doing}: {start:,} of {len(rows):,}")
        if not _raters_are_at_work():
            size = _next_size(size, _LONG_TRANSACTION_SECONDS / seconds)
            continue
        size = _next_size(size, _SHORT_TRANSACTION_SECONDS / seconds)
        if not connection.in_atomic_block and start < len(rows):
            # Otherwise the next rater's commit would have to do the checkpoint.
            connection.cursor().execute("PRAGMA wal_checkpoint(PASSIVE)")
            time.sleep(_SHORT_TRANSACTION_SECONDS / 2)


def delete_in_parts(rows: models.QuerySet[Any], doing: str = "") -> None:
    """Delete rows in short transactions, and report the progress as `doing`.

    Nothing cascades, so whatever refers to the rows must be gone.
    """

    def delete(ids: Sequence[int]) -> None:
        with connection.cursor() as cursor:
            cursor.execute(
                f"DELETE FROM {rows.model._meta.db_table} WHERE id IN ({', '.join(map(str, ids))})"
            )

    in_short_transactions(sorted(rows.values_list("id", flat=True)), delete, doing)


def _next_size(size: int, factor: float) -> int:
    """Multiply the rows in a part by `factor`, at most 8, and keep them from 10 to 20,000."""
    return min(max(int(size * min(factor, 8)), 10), 20_000)


def _queue_file() -> Path:
    """Return the file that SQLite's writers lock to queue, and that records the last rating."""
    return Path(f"{connection.settings_dict['NAME']}.queue")


def _raters_are_at_work() -> bool:
    """Tell whether anybody has rated lately on SQLite, where a long write would hold them up."""
    if connection.vendor != "sqlite" or not _queue_file().exists():
        return False
    mark = _queue_file().stat()
    return mark.st_size > 0 and time.time() - mark.st_mtime < _RATING_SECONDS


def refresh_statistics(*changed: type[models.Model]) -> None:
    """Have PostgreSQL look at tables after a large insert. Until then it plans for empty ones."""
    if connection.vendor == "postgresql":
        tables = ", ".join(model._meta.db_table for model in changed)
        with connection.cursor() as cursor:
            cursor.execute(f"ANALYZE (SKIP_LOCKED) {tables}")
