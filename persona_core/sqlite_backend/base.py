"""The parts of Django's back end that name Python's `sqlite3`, replaced."""

import datetime
import decimal
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.db.backends.sqlite3 import base
from django.db.backends.sqlite3._functions import register as register_functions  # type: ignore[import-untyped]
from django.utils.asyncio import async_unsafe
from django.utils.dateparse import parse_date, parse_datetime, parse_time

from persona_core.sqlite import check_version, driver

# Each driver has a separate table of conversions. These are those that Django gives `sqlite3`.
driver.register_converter("bool", b"1".__eq__)
driver.register_converter("date", base.decoder(parse_date))
driver.register_converter("time", base.decoder(parse_time))
driver.register_converter("datetime", base.decoder(parse_datetime))
driver.register_converter("timestamp", base.decoder(parse_datetime))
driver.register_adapter(decimal.Decimal, str)
driver.register_adapter(datetime.date, datetime.date.isoformat)
driver.register_adapter(datetime.datetime, lambda moment: moment.isoformat(" "))

# Without secure_delete, the text of a deleted row stays in the file until its page is used again.
_PRAGMAS = (
    "PRAGMA foreign_keys = ON",
    "PRAGMA legacy_alter_table = OFF",
    "PRAGMA secure_delete = ON",
)


class Cursor(driver.Cursor):  # type: ignore[misc]
    """A cursor that takes Django's `%s` placeholders, where SQLite wants `?`."""

    def execute(self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> Any:
        """Run a statement, with positional or named values."""
        if params is None:
            return super().execute(query)
        if isinstance(params, Mapping):
            return super().execute(query % {name: f":{name}" for name in params}, params)
        return super().execute(_with_question_marks(query), params)

    def executemany(self, query: str, param_list: Iterable[Sequence[Any]]) -> Any:
        """Run a statement once for each row of values."""
        return super().executemany(_with_question_marks(query), param_list)


def _with_question_marks(query: str) -> str:
    """Turn each `%s` into `?`, and each `%%` into `%`."""
    # Django does this with a regular expression, which takes as long as running a small query.
    if "%%" not in query:
        return query.replace("%s", "?")
    return "%".join(part.replace("%s", "?") for part in query.split("%%"))


class DatabaseWrapper(base.DatabaseWrapper):
    """Django's SQLite back end on Foil's driver."""

    Database = driver
    init_commands: list[str]

    @async_unsafe
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Open the database, in a private file if it is new, and apply Foil's settings."""
        check_version()
        if not self.is_in_memory_db():
            # SQLite would make a file that everyone can read. Its logs take the mode of this one.
            with suppress(OSError):
                Path(conn_params["database"]).touch(mode=0o600, exist_ok=False)
        connection = driver.connect(**conn_params)
        register_functions(connection)
        for statement in (*_PRAGMAS, *self.init_commands):
            connection.execute(statement)
        return connection

    def create_cursor(self, name: str | None = None) -> Any:
        """Return a cursor that takes Django's placeholders."""
        return self.connection.cursor(factory=Cursor)
