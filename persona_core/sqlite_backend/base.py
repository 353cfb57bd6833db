"""Replace the parts of Django's back end that name Python's own `sqlite3`."""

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

# Each driver has its own table of conversions. These are the ones that Django gives to `sqlite3`.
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
    """Take Django's `%s` placeholders, where SQLite wants `?`."""

    def execute(self, query: str, params: Sequence[Any] | Mapping[str, Any] | None = None) -> Any:
        if params is None:
            return super().execute(query)
        if isinstance(params, Mapping):
            return super().execute(query % {name: f":{name}" for name in params}, params)
        return super().execute(_with_question_marks(query), params)

    def executemany(self, query: str, param_list: Iterable[Sequence[Any]]) -> Any:
        return super().executemany(_with_question_marks(query), param_list)


def _with_question_marks(query: str) -> str:
    # Django does this with a regular expression, which takes as long as running a small query.
    if "%%" not in query:
        return query.replace("%s", "?")
    return "%".join(part.replace("%s", "?") for part in query.split("%%"))


class DatabaseWrapper(base.DatabaseWrapper):
    Database = driver
    init_commands: list[str]

    @async_unsafe
    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        check_version()
        if not self.is_in_memory_db():
            # SQLite would make a file that everyone can read. Its log files take the mode of this one.
            with suppress(OSError):
                Path(conn_params["database"]).touch(mode=0o600, exist_ok=False)
        connection = driver.connect(**conn_params)
        register_functions(connection)
        for statement in (*_PRAGMAS, *self.init_commands):
            connection.execute(statement)
        return connection

    def create_cursor(self, name: str | None = None) -> Any:
        return self.connection.cursor(factory=Cursor)
