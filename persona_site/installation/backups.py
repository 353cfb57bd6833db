"""The whole installation as one file, which SQLite and PostgreSQL can both be restored from.

The file is gzipped JSON Lines: a header naming the migrations, then each table's name and rows, then a count.
A seal follows: an empty gzip member, named with the SHA-256 of all the bytes before it. Foil 0.1 wrote no seal.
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
from persona_site.installation import upgrades as installation
from persona_site.models import AccountLink

FORMAT = 1
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError)


class Restored(NamedTuple):
    rows: int
    paused_studies: list[str]


def back_up(path: Path) -> int:
    """Returns the number of rows. The file appears only once it is whole, and has been read back."""
    if path.exists():
        raise FoilError(
            f"{path} exists, and a backup never overwrites a file. Choose another name."
        )
    leaves = [
        node for node in MigrationLoader(None).graph.leaf_nodes() if node[0].startswith("foil_")
    ]
    with written_whole(path, 0o600) as raw:
        with gzip.GzipFile("", "wb", 3, raw) as file, _one_moment():
            lines = (f"{json.dumps(each, default=_as_text)}\n" for each in _contents(leaves))
            file.writelines("".join(chunk).encode() for chunk in in_bounded_chunks(lines, len))
        raw.flush()
        raw.write(_seal(Path(raw.name), raw.tell()))
        raw.flush()
        os.fsync(raw.fileno())
        return verify(Path(raw.name))


def verify(path: Path) -> int:
    """Reads all of it, and returns the number of rows. It needs no database."""
    try:
        with gzip.open(path, "rt") as file:
            header, count, last, known = (
                json.loads(next(file)),
                0,
                "",
                MigrationLoader(None).graph.nodes,
            )
            for last in file:
                count += last.startswith("[")
        sealed_at = path.stat().st_size - len(_seal(path, 0))
        if header.get("sealed") and _end_of(path, sealed_at) != _seal(path, sealed_at):
            raise ValueError("the seal is broken")
        if header["foil_backup"] > FORMAT or any(
            tuple(node) not in known for node in header["migrations"]
        ):
            raise FoilError(f"{path} was made by a newer Foil. Upgrade Foil first.")
        if json.loads(last)["rows"] != count:
            raise ValueError("rows are missing")
    except (gzip.BadGzipFile, EOFError, zlib.error, StopIteration, *_MALFORMED):
        raise _damaged(path) from None
    return count


def restore(path: Path) -> Restored:
    """Load a backup into an empty installation, all in one transaction.

    The rows go into the schema that they were saved from, which is then migrated.
    """
    verify(path)
    try:
        with (
            exclusively("migrate"),
            installation.changing_the_schema(),
            gzip.open(path, "rt") as file,
        ):
            _refuse_unless_empty()
            lines = map(json.loads, file)
            saved_at = [(app, name) for app, name in next(lines)["migrations"]]
            saved_apps = installation.migrate(saved_at).loader.project_state(saved_at).apps
            rows = _load(lines, saved_apps)
            installation.migrate()
            return Restored(rows, _pause_running_studies())
    except (IntegrityError, FieldDoesNotExist, ValidationError, *_MALFORMED):
        raise _damaged(path) from None


def _refuse_unless_empty() -> None:
    # A site that has been started once holds the link that would make its first admin.
    if any(model._base_manager.exists() for model in _models(apps) if model is not AccountLink):
        raise FoilError(
            "This installation is not empty. Restore into a new FOIL_HOME or a new database."
        )


def _pause_running_studies() -> list[str]:
    """Keep workers from spending on what the original installation may have gone on to pay for."""
    running = Study.objects.filter(state=Study.State.RUNNING).order_by("name")
    names = list(running.values_list("name", flat=True))
    running.update(
        state=Study.State.PAUSED,
        pause_cause="It was running when it was backed up, and has been restored.",
    )
    return names


def _damaged(path: Path) -> FoilError:
    return FoilError(
        f"{path} is not a whole Foil backup: it is damaged, cut short, or another kind of file."
    )


def _contents(migrations: object) -> Iterator[object]:
    count = 0
    yield {"foil_backup": FORMAT, "migrations": migrations, "sealed": True}
    for model in _models(apps):
        columns = [field.attname for field in model._meta.concrete_fields]
        yield {"model": model._meta.label, "columns": columns}
        for row in _rows(
            model._base_manager.order_by("pk").values_list(*columns),
            columns.index(model._meta.pk.attname),
        ):
            count += 1
            yield row
    yield {"rows": count}


def _rows(rows: Any, place_of_key: int) -> Iterator[Any]:
    rest = rows

    def read(count: int) -> list[Any]:
        nonlocal rest
        if fetched := list(rest[:count]):
            rest = rows.filter(pk__gt=fetched[-1][place_of_key])
        return fetched

    return in_bounded_reads(read)


def _seal(path: Path, length: int) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(max(min(length - file.tell(), 2**20), 0)):
            digest.update(chunk)
    gzip.GzipFile(digest.hexdigest(), "wb", 3, seal := io.BytesIO(), mtime=0).close()
    return seal.getvalue()


def _end_of(path: Path, start: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(start, 0))
        return file.read()


@transaction.atomic
def _load(lines: Iterator[Any], saved_apps: Any) -> int:
    count, heading = 0, next(lines)

    def rows() -> Iterator[list[Any]]:
        nonlocal heading
        while isinstance(line := next(lines, None), list):
            yield line
        heading = line

    with connection.cursor() as cursor:
        while "model" in heading:
            meta = saved_apps.get_model(heading["model"])._meta
            fields = [meta.get_field(column) for column in heading["columns"]]
            columns, places = (
                ", ".join(f'"{field.column}"' for field in fields),
                ", ".join(["%s"] * len(fields)),
            )
            cursor.execute(f"DELETE FROM {meta.db_table}")
            for chunk in in_bounded_chunks(rows(), size_of):
                values = [
                    [
                        f.get_db_prep_save(f.to_python(v), cursor.db)
                        for f, v in zip(fields, row, strict=True)
                    ]
                    for row in chunk
                ]
                cursor.executemany(
                    f"INSERT INTO {meta.db_table} ({columns}) VALUES ({places})", values
                )
                count += len(chunk)
        for statement in connection.ops.sequence_reset_sql(no_style(), _models(saved_apps)):
            cursor.execute(statement)
    return count


@contextmanager
def _one_moment() -> Iterator[None]:
    """Every table as it was at one instant, without holding up anyone who writes."""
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


def _models(registry: Any) -> list[Any]:
    ours = (
        model
        for model in registry.get_models(include_auto_created=True)
        if model._meta.app_label.startswith("foil_")
    )
    # Django's own groups and permissions are not used.
    used = (model for model in ours if not model._meta.model_name.startswith("user_"))
    return [model for model in used if getattr(model, "in_backups", True)]


def _as_text(value: Any) -> str:
    return (
        value.isoformat()
        if isinstance(value, datetime.datetime)
        else base64.b64encode(value).decode()
    )
