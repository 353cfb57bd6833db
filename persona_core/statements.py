"""Plain SQL for the rating page, where building a query takes longer than running it."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from django.db import connection, connections, models

M = TypeVar("M", bound=models.Model)
_is_direct_by_connection = WeakKeyDictionary[Any, bool]()


def rows(sql: str, *values: Any) -> list[tuple[Any, ...]]:
    """Run a query, and return all its rows."""
    with _execute(sql, values) as cursor:
        return list(cursor.fetchall())


def changed(sql: str, *values: Any) -> bool:
    """Run a statement, and tell whether it changed any row."""
    with _execute(sql, values) as cursor:
        return bool(cursor.rowcount)


def one(model: type[M], where: str, *values: Any) -> M | None:
    """Return the first instance of a model that meets an SQL condition, or None."""
    found = one_of_each((model,), where, *values)
    return found[0] if found else None


def one_of_each(joined: tuple[type[models.Model], ...], where: str, *values: Any) -> list[Any]:
    """Read related rows in one query, and return an instance of each model, or an empty list.

    `where` must also join the tables.
    """
    select, conversions = _select_and_converters(joined)
    found = rows(f"{select} WHERE {where}", *values)
    if not found:
        return []
    row = list(found[0])
    database = connections["default"]
    for position, column, convert in conversions:
        row[position] = convert(row[position], column, database)
    instances = []
    for model in joined:
        names = _column_names(model)
        instances.append(model.from_db("default", names, row[: len(names)]))
        del row[: len(names)]
    return instances


def add(instance: M) -> M:
    """Insert a new row and set its id, as `save` would at three times the cost."""
    database = connections["default"]
    fields = [field for field in instance._meta.concrete_fields if not field.primary_key]
    columns = ", ".join(f'"{field.attname}"' for field in fields)
    placeholders = ", ".join(["%s"] * len(fields))
    values = [field.get_db_prep_save(field.pre_save(instance, True), database) for field in fields]
    sql = f"INSERT INTO {instance._meta.db_table} ({columns}) VALUES ({placeholders}) RETURNING id"
    [(instance.pk,)] = rows(sql, *values)
    return instance


@contextmanager
def _execute(sql: str, values: Sequence[Any]) -> Iterator[Any]:
    """Run a statement, prepared where PostgreSQL can keep its plan, and yield the cursor."""
    database: Any = connections["default"]
    with database.cursor() as cursor, ExitStack() as afterwards:
        driver_connection = database.connection
        if database.vendor == "postgresql" and _is_direct(driver_connection, cursor):
            import psycopg

            # Django's cursor writes the values into the text, so each statement would be planned.
            cursor.cursor = psycopg.Cursor(driver_connection)
            driver_connection.prepare_threshold = 0
            # Otherwise psycopg would also keep the text of every other statement, however large.
            afterwards.callback(setattr, driver_connection, "prepare_threshold", None)
        cursor.execute(sql, values)
        yield cursor


def _is_direct(driver_connection: Any, cursor: Any) -> bool:
    """Tell whether a connection goes straight to PostgreSQL, and not through a pooler.

    A pooler loses prepared statements between transactions. The process id that it announces is
    not the server's.
    """
    if driver_connection not in _is_direct_by_connection:
        (server_pid,) = cursor.execute("SELECT pg_backend_pid()").fetchone()
        _is_direct_by_connection[driver_connection] = (
            server_pid == driver_connection.info.backend_pid
        )
    return _is_direct_by_connection[driver_connection]


@cache
def _column_names(model: type[models.Model]) -> list[str]:
    return [field.attname for field in model._meta.concrete_fields]


@cache
def _select_and_converters(
    joined: tuple[type[models.Model], ...],
) -> tuple[str, list[tuple[int, Any, Any]]]:
    """Return the SELECT for all columns of these models, and the conversions that they need."""
    columns: list[Any] = []
    for model in joined:
        columns += [field.get_col(model._meta.db_table) for field in model._meta.concrete_fields]
    conversions = []
    for position, column in enumerate(columns):
        of_the_database = connection.ops.get_db_converters(column)
        of_the_field = column.get_db_converters(connection)
        for convert in (*of_the_database, *of_the_field):
            conversions.append((position, column, convert))
    names = ", ".join(f'{column.alias}."{column.target.column}"' for column in columns)
    tables = ", ".join(model._meta.db_table for model in joined)
    return f"SELECT {names} FROM {tables}", conversions
