"""The whole installation as one file, which SQLite and PostgreSQL can both be restored from.

The file is gzipped JSON Lines: a header naming the migrations, then each table's name and rows,
then a count. A seal follows: an empty gzip member, named with the SHA-256 of all the bytes before
it. Foil 0.1 wrote no seal.
"""

import base64
import datetime
import gzip
import hashlib
import io
import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from django.apps import apps
from django.core.exceptions import FieldDoesNotExist, ValidationError
from django.core.management.color import no_style
from django.db import IntegrityError, connection, transaction
from django.db.migrations.loader import MigrationLoader

from generation.models import Study
from persona_core.errors import FoilError
from persona_core.files import written_whole
from persona_core.frames import in_bounded_chunks, in_bounded_reads, size_of
from persona_core.locks import exclusively
from persona_site.installation import upgrades
from persona_site.models import AccountLink

FORMAT = 1
# Low, for speed. The seal's bytes are compared exactly, so its level must stay as it is.
_CONTENT_GZIP_LEVEL = 3
_SEAL_GZIP_LEVEL = 3
_MALFORMED_ERRORS = (ValueError, LookupError, TypeError, AttributeError)


class Restored(NamedTuple):
    """How many rows a restore loaded, and the studies that it paused."""

    rows: int
    paused_studies: list[str]


def back_up(path: Path) -> int:
    """Write a backup, and return its number of rows.

    The file appears only once it is whole, and has been read back.
    """
    if path.exists():
        raise FoilError(
            f"{path} exists, and a backup never overwrites a file. Choose another name."
        )
    newest = MigrationLoader(None).graph.leaf_nodes()
    migrations = [(app, name) for app, name in newest if app.startswith("foil_")]
    with written_whole(path, 0o600) as raw:
        compressed = gzip.GzipFile("", "wb", _CONTENT_GZIP_LEVEL, raw)
        with compressed as file, _read_snapshot():
            lines = (
                f"{json.dumps(entry, default=_as_text)}\n" for entry in _backup_entries(migrations)
            )
            for chunk in in_bounded_chunks(lines, len):
                file.write("".join(chunk).encode())
        raw.flush()
        raw.write(_seal(Path(raw.name), raw.tell()))
        raw.flush()
        os.fsync(raw.fileno())
        return verify(Path(raw.name))


def verify(path: Path) -> int:
    """Read a backup through, and return its number of rows or refuse it. This needs no database."""
    try:
        row_count = 0
        last_line = ""
        with gzip.open(path, "rt") as file:
            header = json.loads(next(file))
            for line in file:
                # A row is a JSON list, and every other line is an object.
                if line.startswith("["):
                    row_count += 1
                last_line = line
        # Every seal has the same length.
        seal_offset = path.stat().st_size - len(_seal(path, 0))
        if header.get("sealed") and _read_from(path, seal_offset) != _seal(path, seal_offset):
            raise ValueError("the seal is broken")
        if _is_from_a_newer_foil(header):
            raise FoilError(f"{path} was made by a newer Foil. Upgrade Foil first.")
        if json.loads(last_line)["rows"] != row_count:
            raise ValueError("rows are missing")
    except (gzip.BadGzipFile, EOFError, zlib.error, StopIteration, *_MALFORMED_ERRORS):
        raise _damaged_error(path) from None
    return row_count


def _is_from_a_newer_foil(header: dict[str, Any]) -> bool:
    """Tell whether a backup's header names a format or a migration that this version lacks."""
    if header["foil_backup"] > FORMAT:
        return True
    known = MigrationLoader(None).graph.nodes
    return any(tuple(migration) not in known for migration in header["migrations"])


def restore(path: Path) -> Restored:
    """Load a backup into an empty installation and pause its studies, all in one transaction.

    The rows go into the schema that they were saved from, which is then migrated.
    """
    verify(path)
    try:
        with (
            exclusively("migrate"),
            upgrades.changing_the_schema(),
            gzip.open(path, "rt") as file,
        ):
            _refuse_unless_empty()
            lines = map(json.loads, file)
            saved_migrations = [(app, name) for app, name in next(lines)["migrations"]]
            saved_apps = (
                upgrades.migrate(saved_migrations).loader.project_state(saved_migrations).apps
            )
            rows = _load(lines, saved_apps)
            upgrades.migrate()
            return Restored(rows, _pause_running_studies())
    except (IntegrityError, FieldDoesNotExist, ValidationError, *_MALFORMED_ERRORS):
        raise _damaged_error(path) from None


def _refuse_unless_empty() -> None:
    """Refuse to restore into an installation that holds any data."""
    # A site that has been started once holds the link that would make its first admin.
    if any(
        model._base_manager.exists()
        for model in _backed_up_models(apps)
        if model is not AccountLink
    ):
        raise FoilError(
            "This installation is not empty. Restore into a new FOIL_HOME or a new database."
        )


def _pause_running_studies() -> list[str]:
    """Pause the studies that were running, and return their names.

    The original installation may have gone on to pay for their calls.
    """
    running = Study.objects.filter(state=Study.State.RUNNING).order_by("name")
    names = list(running.values_list("name", flat=True))
    running.update(
        state=Study.State.PAUSED,
        pause_cause="It was running when it was backed up, and has been restored.",
    )
    return names


def _damaged_error(path: Path) -> FoilError:
    """Return the error for a file that is not a whole backup."""
    return FoilError(
        f"{path} is not a whole Foil backup: it is damaged, cut short, or another kind of file."
    )


def _backup_entries(migrations: object) -> Iterator[object]:
    """Yield the value of each line of a backup: the header, the tables and rows, and the count."""
    row_count = 0
    yield {"foil_backup": FORMAT, "migrations": migrations, "sealed": True}
    for model in _backed_up_models(apps):
        columns = [field.attname for field in model._meta.concrete_fields]
        yield {"model": model._meta.label, "columns": columns}
        rows = model._base_manager.order_by("pk").values_list(*columns)
        for row in _read_in_pages(rows, columns.index(model._meta.pk.attname)):
            row_count += 1
            yield row
    yield {"rows": row_count}


def _read_in_pages(rows: Any, key_index: int) -> Iterator[Any]:
    """Read a query that is ordered by its primary key, with only a few rows in memory at a time.

    `key_index` is the position of that key in each row.
    """
    unread = rows

    def read_page(count: int) -> list[Any]:
        """Fetch the next rows, and move past them."""
        nonlocal unread
        page = list(unread[:count])
        if page:
            unread = rows.filter(pk__gt=page[-1][key_index])
        return page

    return in_bounded_reads(read_page)


def _seal(path: Path, length: int) -> bytes:
    """Return the seal for a file's first `length` bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as file:
        for start in range(0, length, 2**20):
            digest.update(file.read(min(length - start, 2**20)))
    seal = io.BytesIO()
    gzip.GzipFile(digest.hexdigest(), "wb", _SEAL_GZIP_LEVEL, seal, mtime=0).close()
    return seal.getvalue()


def _read_from(path: Path, start: int) -> bytes:
    """Return a file's bytes from this position on."""
    with path.open("rb") as file:
        file.seek(max(start, 0))
        return file.read()


@transaction.atomic
def _load(lines: Iterator[Any], saved_apps: Any) -> int:
    """Put a backup's rows into the tables of the schema that it was saved from, and count them."""
    row_count = 0
    heading = next(lines)

    def rows_until_the_next_heading() -> Iterator[list[Any]]:
        """Yield one table's rows, and keep the line that follows them as `heading`."""
        nonlocal heading
        while isinstance(line := next(lines, None), list):
            yield line
        heading = line

    with connection.cursor() as cursor:
        while "model" in heading:
            model = saved_apps.get_model(heading["model"])
            rows = rows_until_the_next_heading()
            row_count += _replace_rows(cursor, model, heading["columns"], rows)
        for statement in connection.ops.sequence_reset_sql(
            no_style(), _backed_up_models(saved_apps)
        ):
            cursor.execute(statement)
    return row_count


def _replace_rows(cursor: Any, model: Any, columns: list[str], rows: Iterator[list[Any]]) -> int:
    """Empty a model's table and insert these rows. Return how many there were."""
    table = model._meta.db_table
    fields = [model._meta.get_field(column) for column in columns]
    column_names = ", ".join(f'"{field.column}"' for field in fields)
    placeholders = ", ".join(["%s"] * len(fields))

    def for_the_database(row: list[Any]) -> list[Any]:
        pairs = zip(fields, row, strict=True)
        return [field.get_db_prep_save(field.to_python(value), cursor.db) for field, value in pairs]

    cursor.execute(f"DELETE FROM {table}")
    row_count = 0
    for chunk in in_bounded_chunks(rows, size_of):
        values = [for_the_database(row) for row in chunk]
        cursor.executemany(f"INSERT INTO {table} ({column_names}) VALUES ({placeholders})", values)
        row_count += len(chunk)
    return row_count


@contextmanager
def _read_snapshot() -> Iterator[None]:
    """Read every table as it was at one instant, without holding up anyone who writes."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            with transaction.atomic():
                cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY")
                yield
            return
        cursor.execute("BEGIN DEFERRED")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def _backed_up_models(registry: Any) -> list[Any]:
    """Return the models in one of Django's app registries whose rows a backup holds."""
    models = []
    for model in registry.get_models(include_auto_created=True):
        is_foils = model._meta.app_label.startswith("foil_")
        # Django's groups and permissions are not used.
        is_unused = model._meta.model_name.startswith("user_")
        if is_foils and not is_unused and getattr(model, "in_backups", True):
            models.append(model)
    return models


def _as_text(value: Any) -> str:
    """Spell a time, or bytes, in a form that JSON can hold."""
    if isinstance(value, datetime.datetime):
        return value.isoformat()
    return base64.b64encode(value).decode()
