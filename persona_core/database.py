"""Database work that the ORM is too slow for, or that must outlast an outage."""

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

# In rows, and then in seconds.
_FIRST_PART, _SHORT_TRANSACTION, _LONG_TRANSACTION, _RATERS_LINGER = 100, 0.012, 0.4, 120
T = TypeVar("T")
logger = logging.getLogger(__name__)


def now() -> float:
    """The database's clock, so that leases do not depend on any worker's."""
    if connection.vendor == "sqlite":
        return time.time()
    with connection.cursor() as cursor:
        cursor.execute("SELECT extract(epoch FROM clock_timestamp())")
        return float(cursor.fetchone()[0])


def chunks(values: Iterable[T], size: int) -> Iterator[list[T]]:
    iterator = iter(values)
    while chunk := list(itertools.islice(iterator, size)):
        yield chunk


def insert(
    model: type[models.Model], names: Sequence[str], rows: Sequence[Sequence[Any]], **same: Any
) -> None:
    """Insert rows, skipping any that exist. Other columns take `same` or their default; JSON comes as text."""
    if not rows:
        return
    rest = [field for field in model._meta.concrete_fields if field.attname not in (*names, "id")]
    values = (same.get(field.attname, field.get_default()) for field in rest)
    fixed = [
        json.dumps(value)
        if isinstance(value, list | dict)
        else field.get_db_prep_save(value, connection)
        for field, value in zip(rest, values, strict=True)
    ]
    # Binding a dozen defaults to every row would take longer than storing it.
    places = ", ".join([*["%s"] * len(names), *(_literal(value) or "%s" for value in fixed)])
    bound = tuple(value for value in fixed if not _literal(value))
    columns = ", ".join(
        map(connection.ops.quote_name, [*names, *(field.attname for field in rest)])
    )
    sql = f"INSERT INTO {model._meta.db_table} ({columns}) VALUES {{}} ON CONFLICT DO NOTHING"
    rows = [(*row, *bound) for row in rows] if bound else rows
    with connection.cursor() as cursor:
        # Much of the cost of an insert is per statement, so each carries many rows.
        for chunk in chunks(rows, 250):
            cursor.execute(
                sql.format(", ".join([f"({places})"] * len(chunk))), [*itertools.chain(*chunk)]
            )


def _literal(value: object) -> str | None:
    if value is None or isinstance(value, bool):
        return str(value).upper().replace("NONE", "NULL")
    if isinstance(value, int | float):
        return str(value + 0)
    return f"'{value}'" if isinstance(value, str) and re.fullmatch(r"[a-z\[\]{}]*", value) else None


def update(
    model: type[models.Model], names: Sequence[str], where: str, rows: Sequence[Sequence[Any]]
) -> None:
    """Each row holds the new values, then those of the placeholders in `where`."""
    if rows:
        changes = ", ".join(f"{connection.ops.quote_name(name)} = %s" for name in names)
        sql = f"UPDATE {model._meta.db_table} SET {changes} WHERE {where}"
        with connection.cursor() as cursor:
            cursor.executemany(sql, rows)


def looked_up(
    model: type[models.Model], by: str, values: Iterable[Any], column: str, where: str = "1 = 1"
) -> dict[Any, Any]:
    """One column of the rows that have these values in another."""
    by_value: dict[Any, Any] = {}
    with connection.cursor() as cursor:
        for chunk in chunks(sorted(set(values)), 900):
            places = ", ".join(["%s"] * len(chunk))
            cursor.execute(
                f'SELECT "{by}", "{column}" FROM {model._meta.db_table} WHERE {where} AND "{by}" IN ({places})',
                chunk,
            )
            by_value.update(cursor.fetchall())
    return by_value


def by_key(
    model: type[models.Model], study_id: int, keys: Iterable[str], column: str = "id"
) -> dict[str, Any]:
    return looked_up(model, "key", keys, column, f"study_id = {study_id:d}")


def retry_on_database_error(
    action: Callable[[], T], give_up: Callable[[], bool] = lambda: False
) -> T:
    """Repeat an action until the database is back. Paid results wait in memory meanwhile."""
    for attempt in itertools.count():
        try:
            return action()
        except (OperationalError, InterfaceError) as error:
            if give_up():
                raise
            if attempt % 30 == 1:
                logger.warning("Waiting for the database (%s).", type(error).__name__)
            connection.close()
            time.sleep(min(0.1 * 2**attempt, 1) if attempt < 5 else 1)
    raise AssertionError("unreachable")


def give_way() -> None:
    """Between the transactions of a long job. SQLite's waiting writers poll, and would never find a gap."""
    if connection.vendor == "sqlite":
        time.sleep(0.01)


@contextmanager
def writing_in_bulk() -> Iterator[None]:
    """SQLite would copy the same index pages out of its log at every commit."""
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
    """SQLite's waiting writers sleep ever longer between tries. A file lock wakes the next one at once."""
    with ExitStack() as held:
        if connection.vendor == "sqlite":
            queue = os.open(_queue_file(), os.O_CREAT | os.O_WRONLY, 0o600)
            held.callback(os.close, queue)
            if for_a_rater:
                # The file's length and time show that somebody is rating. This takes no space on a full disk.
                os.ftruncate(queue, 1)
            # Inside a transaction it is this thread's turn already, and whoever has the file is waiting for it.
            if not connection.in_atomic_block:
                fcntl.flock(queue, fcntl.LOCK_EX)
        with transaction.atomic():
            yield


def in_short_transactions(
    rows: Sequence[T], write: Callable[[Sequence[T]], object], doing: str = ""
) -> None:
    """SQLite has one writer at a time, so while people are rating, each part is sized to take a moment."""
    start, size = 0, _FIRST_PART if _raters_may_wait() else 20 * _FIRST_PART
    while part := rows[start : start + size]:
        with brief_transaction(for_a_rater=False):
            began = time.monotonic()
            write(part)
        took, start = time.monotonic() - began, start + len(part)
        if doing:
            progress.report(f"{doing}: {start:,} of {len(rows):,}")
        if not _raters_may_wait():
            size = _next_size(size, _LONG_TRANSACTION / took)
            continue
        size = _next_size(size, _SHORT_TRANSACTION / took)
        if not connection.in_atomic_block and start < len(rows):
            # Or the next rater's commit would have to do it.
            connection.cursor().execute("PRAGMA wal_checkpoint(PASSIVE)")
            time.sleep(_SHORT_TRANSACTION / 2)


def delete_in_parts(rows: models.QuerySet[Any], doing: str = "") -> None:
    """Nothing cascades, so whatever refers to these has to be gone."""

    def delete(ids: Sequence[int]) -> None:
        with connection.cursor() as cursor:
            cursor.execute(
                f"DELETE FROM {rows.model._meta.db_table} WHERE id IN ({', '.join(map(str, ids))})"
            )

    in_short_transactions(sorted(rows.values_list("id", flat=True)), delete, doing)


def _next_size(size: int, factor: float) -> int:
    return min(max(int(size * min(factor, 8)), 10), 20_000)


def _queue_file() -> Path:
    return Path(f"{connection.settings_dict['NAME']}.queue")


def _raters_may_wait() -> bool:
    if connection.vendor != "sqlite" or not _queue_file().exists():
        return False
    marked = _queue_file().stat()
    return bool(marked.st_size) and time.time() - marked.st_mtime < _RATERS_LINGER


def refresh_statistics(*changed: type[models.Model]) -> None:
    """After a large insert. Until it has looked, PostgreSQL plans as if the tables were still empty."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(
                f"ANALYZE (SKIP_LOCKED) {', '.join(model._meta.db_table for model in changed)}"
            )
