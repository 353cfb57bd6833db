"""Making the database ready on first use and after an upgrade, and wiping what was erased from it.

It also turns failures of the database, and of files, into errors for the user.
"""

import os
import pkgutil
import re
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.conf import settings
from django.db import DatabaseError, InterfaceError, OperationalError, connection, transaction
from django.utils import timezone

from persona_core import progress, sqlite
from persona_core.errors import FoilError
from persona_core.locks import exclusively
from persona_site.models import SigningKey

if TYPE_CHECKING:
    from django.db.migrations.executor import MigrationExecutor

WAITING_FOR_READERS = "Waiting for others to finish reading the database"
_UPGRADE_COPY = "before-upgrade-"
# The names of the files that Foil 0.2 kept in each of these folders. The patterns are exact, since
# FOIL_HOME may also hold its owner's files.
_FORMER_JOB_FILES = {
    "jobs": r"all|open|lock",
    "cache": r"\d+-\d{20}",
    "previews": r"\d+-[0-9a-f]{32}-(file|join)",
}


def ensure_ready() -> None:
    """Make the database, or bring it up to this version.

    An upgrade that is interrupted has changed nothing.
    """
    try:
        with exclusively("migrate"):
            if _applied_migrations() != _shipped_migrations():
                _upgrade()
            _share_the_signing_key()
        _delete_former_job_files()
    except DatabaseError as error:
        raise database_error(error) from None


def _applied_migrations() -> set[tuple[str, str]]:
    """Return the app and name of each migration that the database has had."""
    with connection.cursor() as cursor:
        if "django_migrations" not in connection.introspection.table_names(cursor):
            return set()
        cursor.execute("SELECT app, name FROM django_migrations")
        return {(app, name) for app, name in cursor.fetchall()}


def _shipped_migrations() -> set[tuple[str, str]]:
    """Return the app and name of each migration file. Importing them would be slow."""
    shipped = set()
    for app in apps.get_app_configs():
        for module in pkgutil.iter_modules([str(Path(app.path) / "migrations")]):
            shipped.add((app.label, module.name))
    return shipped


def _upgrade() -> None:
    """Apply the migrations that the database lacks, having first copied it if it is SQLite.

    Refuse a database that a newer Foil wrote.
    """
    executor = _executor()
    applied = executor.loader.applied_migrations
    known = executor.loader.disk_migrations
    if any(app.startswith("foil_") and (app, name) not in known for app, name in applied):
        raise FoilError("This database was written by a newer Foil. Upgrade Foil before using it.")
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        if applied and connection.vendor == "sqlite":
            _copy_embedded_database()
        with changing_the_schema():
            migrate()


def _executor(on_progress: Callable[..., None] | None = None) -> "MigrationExecutor":
    """Load Django's migration machinery, which a database that is up to date never needs."""
    from django.db.migrations.executor import MigrationExecutor

    return MigrationExecutor(connection, on_progress)


@contextmanager
def changing_the_schema() -> Iterator[None]:
    """Run migrations, and whatever goes with them, in one transaction."""
    # SQLite alters a table by copying it, and can stop checking foreign keys for that only outside
    # a transaction.
    with connection.constraint_checks_disabled(), transaction.atomic():
        yield
        connection.check_constraints()


def migrate(targets: list[tuple[str, str]] | None = None) -> "MigrationExecutor":
    """Migrate to these migrations, or else to today's, and return the executor that did it.

    Call it inside `changing_the_schema`.
    """

    def before_each(action: str, *details: object) -> None:
        # PostgreSQL alters no table while checks of its foreign keys are pending.
        if action in ("apply_start", "unapply_start") and connection.vendor == "postgresql":
            connection.check_constraints()

    executor = _executor(before_each)
    executor.migrate(targets or executor.loader.graph.leaf_nodes())
    if targets is None:
        _finish_upgrading()
    return executor


def delete_upgrade_copies() -> None:
    """Delete the copies from before upgrades, which hold everything that has been erased since."""
    with exclusively("migrate"):
        for copy in settings.FOIL_HOME.glob(f"*{_UPGRADE_COPY}*.sqlite3*"):
            copy.unlink(missing_ok=True)


def overwrite_deleted_rows() -> None:
    """Leave no deleted row in SQLite's files. PostgreSQL's files are its server's business.

    `secure_delete` misses the stale copies that SQLite leaves when it moves rows between pages, so
    the file is rewritten.
    """
    if connection.vendor != "sqlite" or connection.in_atomic_block:
        return
    with connection.cursor() as cursor:
        pages = cursor.execute("PRAGMA page_count").fetchone()[0]
        free_pages = cursor.execute("PRAGMA freelist_count").fetchone()[0]
        page_size = cursor.execute("PRAGMA page_size").fetchone()[0]
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        fits_in_memory = (pages - free_pages) * page_size < memory / 2
        if fits_in_memory:
            cursor.execute("VACUUM")
        _truncate_write_ahead_log(cursor)
    if not fits_in_memory:
        raise FoilError(
            "The erased rows were overwritten, but parts of them may remain, because the database "
            "is too large to be rewritten in this machine's memory. Back it up, restore it into a "
            "new FOIL_HOME, and delete this one."
        )


def _truncate_write_ahead_log(cursor: Any) -> None:
    """Empty SQLite's write-ahead log, which holds old pages, as soon as nobody is reading it."""
    busy_timeout = cursor.execute("PRAGMA busy_timeout").fetchone()[0]
    # While a checkpoint waits for readers, nobody can write. So it tries briefly, and often.
    cursor.execute("PRAGMA busy_timeout = 100")
    try:
        while True:
            cursor.execute("PRAGMA wal_checkpoint(PASSIVE)")
            is_blocked = cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
            if not is_blocked:
                return
            progress.report(WAITING_FOR_READERS)
            time.sleep(1)
    finally:
        cursor.execute(f"PRAGMA busy_timeout = {busy_timeout:d}")


def make_ready_if_it_exists() -> bool:
    """Make the database ready and return True, or return False rather than create SQLite's file."""
    if connection.vendor == "sqlite" and not Path(connection.settings_dict["NAME"]).exists():
        return False
    ready_once()
    return True


@cache
def ready_once() -> None:
    """Make the database ready, but only the first time in this process."""
    ensure_ready()


@contextmanager
def with_clear_errors() -> Iterator[None]:
    """Turn a failure of a file or of the database into an error that names its cure."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise file_error(error) from None
    except (OperationalError, InterfaceError) as error:
        raise database_error(error) from None


def file_error(error: OSError) -> FoilError:
    """Return an error that says which file could not be used, and why."""
    path = error.filename or f"A temporary file in {tempfile.gettempdir()}"
    return FoilError(f"{path}: {error.strerror or error}. Check the path and the free space.")


def database_error(error: Exception) -> FoilError:
    """Return an error that says why the database cannot be used, and what to check."""
    cause = str(error).strip().splitlines()[0][:200]
    if connection.vendor == "sqlite":
        cure = f"Check {connection.settings_dict['NAME']} and the free space beside it."
    else:
        cure = "Check DATABASE_URL, and that the server is running."
    return FoilError(f"The database cannot be used ({cause}). {cure}")


def _finish_upgrading() -> None:
    """Apply today's rules for counting ratings to the stored campaigns.

    That needs today's models, which a migration does not have.
    """
    from annotation.campaigns.recounting import recount_stored_campaigns
    from annotation.rating.reseating import free_seats_of_repeats

    recount_stored_campaigns()
    free_seats_of_repeats()


def _copy_embedded_database() -> None:
    """Copy SQLite's database as it is. Once whole, the copy takes the place of earlier ones."""
    draft = settings.FOIL_HOME / f".{_UPGRADE_COPY}draft.sqlite3"
    for left_by_a_kill in settings.FOIL_HOME.glob(f"{draft.name}*"):
        left_by_a_kill.unlink()
    draft.touch(mode=0o600)
    with closing(sqlite.driver.connect(draft)) as target:
        connection.connection.backup(target)
    copy = settings.FOIL_HOME / f"{_UPGRADE_COPY}{timezone.now():%Y%m%d-%H%M%S}.sqlite3"
    draft.replace(copy)
    # They may hold raters who have been erased since.
    for earlier_copy in set(settings.FOIL_HOME.glob(f"{_UPGRADE_COPY}*.sqlite3*")) - {copy}:
        earlier_copy.unlink()


def _share_the_signing_key() -> None:
    """Have all the machines on one PostgreSQL database sign sessions with the first one's key."""
    if connection.vendor == "postgresql" and not os.environ.get("FOIL_SECRET_KEY"):
        shared, _ = SigningKey.objects.get_or_create(pk=1, defaults={"value": settings.SECRET_KEY})
        settings.SECRET_KEY = shared.value


def _delete_former_job_files() -> None:
    """Delete the jobs, previews and pages that Foil 0.2 kept as files.

    They can hold links and raters' data.
    """
    for folder, pattern in _FORMER_JOB_FILES.items():
        for path in settings.FOIL_HOME.glob(f"{folder}/*"):
            if not re.fullmatch(pattern, path.name):
                continue
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)
