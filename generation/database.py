"""Database work that the ORM is too slow for, or that must outlast an outage."""

import itertools
import json
import logging
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from django.db import InterfaceError, OperationalError, connection, models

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


def insert(model: type[models.Model], names: Sequence[str], rows: Sequence[Sequence[Any]], **same: Any) -> None:
    """Insert rows, skipping any that exist. Other columns take `same` or their default; JSON comes as text."""
    if not rows:
        return
    rest = [field for field in model._meta.concrete_fields if field.attname not in (*names, "id")]
    values = (same.get(field.attname, field.get_default()) for field in rest)
    fixed = tuple(
        json.dumps(value) if isinstance(value, list | dict) else field.get_db_prep_save(value, connection)
        for field, value in zip(rest, values, strict=True)
    )
    columns = ", ".join(map(connection.ops.quote_name, [*names, *(field.attname for field in rest)]))
    places = ", ".join(["%s"] * (len(names) + len(rest)))
    sql = f"INSERT INTO {model._meta.db_table} ({columns}) VALUES ({places}) ON CONFLICT DO NOTHING"
    with connection.cursor() as cursor:
        cursor.executemany(sql, [(*row, *fixed) for row in rows])


def update(model: type[models.Model], names: Sequence[str], where: str, rows: Sequence[Sequence[Any]]) -> None:
    """Each row holds the new values, then those of the placeholders in `where`."""
    if rows:
        changes = ", ".join(f"{connection.ops.quote_name(name)} = %s" for name in names)
        with connection.cursor() as cursor:
            cursor.executemany(f"UPDATE {model._meta.db_table} SET {changes} WHERE {where}", rows)


def by_key(model: type[models.Model], study_id: int, keys: Iterable[str], column: str = "id") -> dict[str, Any]:
    """One column of the study's rows with these keys."""
    found: dict[str, Any] = {}
    with connection.cursor() as cursor:
        for chunk in chunks(set(keys), 900):
            places = ", ".join(["%s"] * len(chunk))
            sql = f'SELECT "key", "{column}" FROM {model._meta.db_table} WHERE study_id = %s AND "key" IN ({places})'
            cursor.execute(sql, [study_id, *chunk])
            found.update(cursor.fetchall())
    return found


def persistently(action: Callable[[], T], give_up: Callable[[], bool] = lambda: False) -> T:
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
