"""Making the database ready on first use, and after an upgrade."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path

from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, InterfaceError, OperationalError, connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from persona_core import sqlite
from persona_core.errors import FoilError
from persona_core.locks import exclusively


def ensure_ready() -> None:
    try:
        with exclusively("migrate"):
            executor = MigrationExecutor(connection)
            known, applied = executor.loader.disk_migrations, executor.loader.applied_migrations
            if any(app.startswith("foil_") and (app, name) not in known for app, name in applied):
                raise FoilError("This database was written by a newer Foil. Upgrade Foil before using it.")
            if executor.migration_plan(executor.loader.graph.leaf_nodes()):
                if applied and connection.vendor == "sqlite":
                    _copy_embedded_database()
                call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
            _finish_upgrading()
    except DatabaseError as error:
        raise database_error(error) from None


def is_there() -> bool:
    """Whether there is a database yet. If there is, it is made ready."""
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        return False
    ready_once()
    return True


@cache
def ready_once() -> None:
    """For a process that lives on, and would otherwise read the migrations at every step."""
    ensure_ready()


@contextmanager
def with_clear_errors() -> Iterator[None]:
    try:
        yield
    except (OperationalError, InterfaceError) as error:
        raise database_error(error) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = f"{error.filename or f'A temporary file in {tempfile.gettempdir()}'}: {error.strerror or error}."
        raise FoilError(f"{cause} Check the path and the free space.") from None


def database_error(error: Exception) -> FoilError:
    cure = "Check DATABASE_URL, and that the server is running."
    if connection.vendor == "sqlite":
        cure = f"Check {connection.settings_dict['NAME']} and the free space beside it."
    return FoilError(f"The database cannot be used ({str(error).strip().splitlines()[0][:200]}). {cure}")


def _finish_upgrading() -> None:
    """This needs today's models, which a migration does not have."""
    from annotation.campaigns.recounting import recount_stored_campaigns

    recount_stored_campaigns()


def _copy_embedded_database() -> None:
    copy = settings.FOIL_HOME / f"before-upgrade-{timezone.now():%Y%m%d-%H%M%S}.sqlite3"
    with closing(sqlite.driver.connect(copy)) as target:
        connection.connection.backup(target)
