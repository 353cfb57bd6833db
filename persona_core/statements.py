"""Plain SQL for the rating page, where compiling and planning a query take longer than running it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from django.db import connection, connections, models

M = TypeVar("M", bound=models.Model)
_direct = WeakKeyDictionary[Any, bool]()


def rows(sql: str, *values: Any) -> list[tuple[Any, ...]]:
    with _executed(sql, values) as cursor:
        return list(cursor.fetchall())


def changed(sql: str, *values: Any) -> bool:
    with _executed(sql, values) as cursor:
        return bool(cursor.rowcount)


def one(model: type[M], where: str, *values: Any) -> M | None:
    found = one_of_each((model,), where, *values)
    return found[0] if found else None


def one_of_each(joined: tuple[type[models.Model], ...], where: str, *values: Any) -> list[Any]:
    """Read related rows in one query, and return one for each model, or none. `where` must also join the tables."""
    select, conversions = _reading(joined)
    found = rows(f"{select} WHERE {where}", *values)
    if not found:
        return []
    row = list(found[0])
    database = connections["default"]
    for place, column, convert in conversions:
        row[place] = convert(row[place], column, database)
    instances = []
    for model in joined:
        names = _names(model)
        instances.append(model.from_db("default", names, row[: len(names)]))
        del row[: len(names)]
    return instances


def add(row: M) -> M:
    """As `save` for a new row, at a third of the cost."""
    fields, database = (
        [field for field in row._meta.concrete_fields if not field.primary_key],
        connections["default"],
    )
    columns, places = (
        ", ".join(f'"{field.attname}"' for field in fields),
        ", ".join(["%s"] * len(fields)),
    )
    values = [field.get_db_prep_save(field.pre_save(row, True), database) for field in fields]
    row.pk = rows(
        f"INSERT INTO {row._meta.db_table} ({columns}) VALUES ({places}) RETURNING id", *values
    )[0][0]
    return row


@contextmanager
def _executed(sql: str, values: Sequence[Any]) -> Iterator[Any]:
    database: Any = connections["default"]
    with database.cursor() as cursor, ExitStack() as afterwards:
        if database.vendor == "postgresql" and _is_direct(link := database.connection, cursor):
            import psycopg

            # Django's own cursor writes the values into the text, so PostgreSQL would plan each statement anew.
            cursor.cursor, link.prepare_threshold = psycopg.Cursor(link), 0
            # Or psycopg would also keep the text of every other statement, however large.
            afterwards.callback(setattr, link, "prepare_threshold", None)
        cursor.execute(sql, values)
        yield cursor


def _is_direct(link: Any, cursor: Any) -> bool:
    """A pooler loses prepared statements between transactions. It announces a process id that is not the server's."""
    if link not in _direct:
        _direct[link] = (
            cursor.execute("SELECT pg_backend_pid()").fetchone()[0] == link.info.backend_pid
        )
    return _direct[link]


@cache
def _names(model: type[models.Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields]


@cache
def _reading(joined: tuple[type[models.Model], ...]) -> tuple[str, list[tuple[int, Any, Any]]]:
    """Return the SELECT for all columns of these models, and the conversions that its values need."""
    columns: list[Any] = [
        field.get_col(model._meta.db_table)
        for model in joined
        for field in model._meta.concrete_fields
    ]
    conversions = [
        (place, column, convert)
        for place, column in enumerate(columns)
        for convert in (
            *connection.ops.get_db_converters(column),
            *column.get_db_converters(connection),
        )
    ]
    names = ", ".join(f'{column.alias}."{column.target.column}"' for column in columns)
    tables = ", ".join(model._meta.db_table for model in joined)
    return f"SELECT {names} FROM {tables}", conversions
