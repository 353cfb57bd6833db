"""Running an operation in a process that kills itself at a chosen step, on a database that can be
put back.

`Bench` is the test's handle on a process of its own, in which Foil is set up and the functions
below it run.
"""

import gc
import gzip
import hashlib
import json
import multiprocessing
import os
import pickle
import re
import shutil
import signal
from collections import OrderedDict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import psycopg

from tests.support import forking

_WRITES = re.compile(r"\s*(INSERT|UPDATE|DELETE|VACUUM)", re.IGNORECASE)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ")
_SECOND_RELEASE = Path(__file__).parents[1] / "fixtures/format-2/backup.jsonl.gz"
_MOST_REMEMBERED = 30
_seen_by_content = OrderedDict()


class Bench:
    def __init__(self, folder, migrated_home, environment):
        self.home = shutil.copytree(migrated_home, folder / "now/home")
        self._process = ProcessPoolExecutor(1, forking.context)
        self.call(set_up, folder, environment)

    def call(self, function, *arguments):
        return self._process.submit(function, *arguments).result()

    def close(self):
        self._process.shutdown()


def set_up(folder, environment):
    """Build the sample installation from the empty one, and save both."""
    # As in the `foil` command.
    gc.set_threshold(50_000, 10, 10)
    os.chdir(folder / "now")
    os.environ.update(
        environment,
        FOIL_HOME=str(folder / "now/home"),
        DJANGO_SETTINGS_MODULE="persona_site.settings",
    )
    import django

    django.setup()
    from django.conf import settings

    from generation.queue import batch_lane
    from persona_core import database
    from persona_site.installation import upgrades
    from persona_site.operations import samples
    from persona_site.operations.registry import every_operation
    from tests.support import sample_installation

    settings.ALLOWED_HOSTS.append("testserver")
    upgrades.ensure_ready()
    _save("empty")
    sample_installation.build()
    _save("sample")
    shutil.copy(samples.BACKUP_FILE, folder / "empty")

    # Small parts, so that even these small changes take several transactions.
    database._FIRST_PART = 1
    database._next_size = lambda size, factor: size
    batch_lane._ROUND_SECONDS = 0.05
    # Every process that is forked from here would otherwise do this again.
    every_operation()
    gc.collect()
    gc.freeze()


def _save_the_last_release():
    from persona_site.installation import backups, upgrades

    reset("empty")
    backups.restore(_SECOND_RELEASE)
    with gzip.open(_SECOND_RELEASE) as file, upgrades.changing_the_schema():
        upgrades.migrate([tuple(node) for node in json.loads(next(file))["migrations"]])
    _save("last release")


def reset(name, skipped_ids=0):
    """Put a saved installation back.

    New rows get higher ids if some are skipped, as they would after a crash.
    """
    from django.db import connection

    connection.close()
    here = Path.cwd()
    if name == "last release" and not here.with_name(name).exists():
        # Migrating takes much memory, which would slow every later fork of this process.
        builder = multiprocessing.get_context("fork").Process(target=_save_the_last_release)
        builder.start()
        builder.join()
        assert builder.exitcode == 0
    for path in here.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.copytree(here.with_name(name), here, dirs_exist_ok=True)
    if connection.vendor == "postgresql":
        _put_database_back(name)
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute(f"UPDATE sqlite_sequence SET seq = seq + {skipped_ids}")
        elif skipped_ids:
            names = "SELECT sequencename::text AS name FROM pg_sequences"
            cursor.execute(
                f"SELECT setval(name, nextval(name) + {skipped_ids}) FROM ({names}) sequences"
            )


def attempt(name, number, kill_at=None, hours_later=0):
    """Run an operation's sample in a new process, which is killed after so many steps.

    Returns None if it was killed. Otherwise it returns the steps, any error, and whether it was run
    as a job. A step is a statement or a commit, and is True if it made something durable.
    """
    from django.db import connection

    connection.close()
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_attempt, args=(name, number, kill_at, hours_later, theirs))
    process.start()
    theirs.close()
    if not ours.poll(120):
        process.kill()
        raise AssertionError(f"{name} is stuck")
    try:
        outcome = ours.recv()
    except EOFError:
        outcome = None
    process.join()
    assert process.exitcode == (0 if outcome else -signal.SIGKILL), (
        f"{name} ended with {process.exitcode}"
    )
    return outcome


def stored_rows():
    """Return every lasting row of the database, with ids counted from 0 so that a gap between them
    does not show.
    """
    from django.apps import apps

    models = [
        model
        for model in apps.get_models(include_auto_created=True)
        if model._meta.app_label.startswith("foil_") and getattr(model, "in_backups", True)
    ]
    tables = {model: list(model._base_manager.order_by("pk").values()) for model in models}
    places = {
        model: {row["id"]: place for place, row in enumerate(rows)}
        for model, rows in tables.items()
    }
    for model, rows in tables.items():
        for row in rows:
            del row["id"]
            # A repeat is a new start, and this is only for the estimate of the time left.
            row.pop("calls_at_start", None)
            for field in model._meta.concrete_fields:
                if field.is_relation and row[field.attname] is not None:
                    row[field.attname] = places[field.related_model][row[field.attname]]
    return leaves({model.__name__: rows for model, rows in tables.items()})


def what_users_see():
    """Return each study's status, exports and campaigns, and the log.

    Before an upgrade, there is only the version.

    Working that out is slow, so it is done once for each content of the database.
    """
    from django.db import transaction

    # Outside a transaction, PostgreSQL would open a connection for each table.
    with transaction.atomic():
        content = _digest_of_every_table()
        if content not in _seen_by_content:
            if len(_seen_by_content) > _MOST_REMEMBERED:
                _seen_by_content.popitem(last=False)
            _seen_by_content[content] = _what_users_see()
        _seen_by_content.move_to_end(content)
        return _seen_by_content[content]


def _digest_of_every_table():
    from django.db import connection

    digest = hashlib.sha256()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names(cursor):
            cursor.execute(f"SELECT * FROM {table} ORDER BY 1")
            digest.update(pickle.dumps((table, cursor.fetchall())))
    return digest.digest()


def _what_users_see():
    from django.db import connection
    from django.db.migrations.recorder import MigrationRecorder

    applied = set(MigrationRecorder(connection).applied_migrations())
    seen = {"migrations": sorted(applied)}
    if _every_migration() - applied:
        return leaves(seen)

    from annotation.campaigns import overview
    from persona_reports.exports import formats
    from persona_reports.exports.description import write_description
    from persona_reports.exports.raters import personal_tables
    from persona_reports.exports.tables import StudyTables
    from persona_site.models import Event
    from persona_site.operations.actors import COMMAND_LINE
    from persona_site.running.progress import status_of

    seen["log"] = list(Event.objects.order_by("id").values_list("action", "subject"))
    for study in COMMAND_LINE.studies.order_by("name"):
        tables = {}
        for table in (*StudyTables(study).all(), *personal_tables(study)):
            lines = _TIME.sub("", b"".join(formats.encoded(table, "jsonl")).decode()).splitlines()
            tables[table.name] = [json.loads(line) for line in lines]
        seen[study.name] = {
            "status": status_of(study),
            "tables": tables,
            "description": json.loads(write_description(study, Path(), {}).read_text()),
            "campaigns": [
                overview.group_progress(campaign) for campaign in study.campaigns.order_by("id")
            ],
        }
    return leaves(seen)


@cache
def _every_migration():
    from django.db.migrations.loader import MigrationLoader

    return set(MigrationLoader(None).graph.nodes)


def leaves(nested):
    """Flatten nested lists and dictionaries into one dictionary by path."""
    found = {}

    def visit(value, path):
        if isinstance(value, (dict, list, tuple)) and value:
            for key, entry in value.items() if isinstance(value, dict) else enumerate(value):
                visit(entry, (*path, key))
        else:
            found[path] = bytes(value) if isinstance(value, memoryview) else value

    visit(nested, ())
    return found


def _attempt(name, number, kill_at, hours_later, outcome):
    from persona_core import database
    from persona_core.errors import FoilError
    from persona_site.jobs import queue
    from persona_site.models import User
    from persona_site.operations.actors import COMMAND_LINE
    from persona_site.operations.performing import perform
    from persona_site.operations.registry import every_operation
    from tests.support.sample_installation import ADMIN

    clock = database.now
    database.now = lambda: clock() + 3600 * hours_later
    operation = every_operation()[name]
    sample = operation.samples[number]
    # What names a path, or has no database to stand in yet, is for the command alone.
    is_a_job = (
        sample.installation == "sample" and not {"path", "folder", "source"} & sample.request.keys()
    )
    error = None
    try:
        if is_a_job:
            arguments = json.dumps(sample.request)
            request = queue.Request(
                name, "", arguments, None, operation.effect.value == "reads", False
            )
            job = queue.enqueue(
                request, User.objects.get(pk=ADMIN), key="the same press of a button"
            )
            job = queue.lease_one(queue.open_jobs().filter(pk=job.pk))
            steps = _count_steps(kill_at)
            if job:
                perform(job)
                job.refresh_from_db()
                queue.result_of(job)
        else:
            arguments = operation.arguments_from(sample.request)
            steps = _count_steps(kill_at)
            study = [arguments.pop("study")] if "study" in arguments else []
            operation(COMMAND_LINE, *study, **arguments)
    except FoilError as raised:
        error = str(raised)
    outcome.send({"steps": list(steps), "error": error, "is_a_job": is_a_job})


def _count_steps(kill_at):
    """Note each statement and commit from now on, in any thread, and die after the chosen one."""
    from django.db.backends.base.base import BaseDatabaseWrapper
    from django.db.backends.utils import CursorWrapper

    steps = []

    def step(is_durable):
        steps.append(is_durable)
        if kill_at is not None and len(steps) > kill_at:
            os.kill(os.getpid(), signal.SIGKILL)

    execute = CursorWrapper._execute_with_wrappers
    commit = BaseDatabaseWrapper.commit

    def counted_execute(cursor, sql, *arguments, **options):
        result = execute(cursor, sql, *arguments, **options)
        step(bool(_WRITES.match(sql)) and not cursor.db.in_atomic_block)
        return result

    def counted_commit(connection):
        commit(connection)
        step(True)

    CursorWrapper._execute_with_wrappers = counted_execute
    BaseDatabaseWrapper.commit = counted_commit
    return steps


def _put_database_back(name):
    """Copying a database is slow, so the sample installation's rows are put back from a schema of
    copies instead.
    """
    from django.db import connection, transaction

    with connection.cursor() as cursor:
        tables = [
            table
            for (table,) in cursor.execute(
                "SELECT tablename FROM pg_tables WHERE schemaname = 'saved'"
            )
        ]
    if name == "sample" and tables:
        with transaction.atomic(), connection.cursor() as cursor:
            cursor.execute("SET LOCAL session_replication_role = replica")
            cursor.execute(
                "".join(
                    f"DELETE FROM {t}; INSERT INTO {t} TABLE saved.{t};"
                    for t in tables
                    if t != "ids"
                )
            )
            cursor.execute(
                "SELECT setval(name, COALESCE(last_value, 1), last_value IS NOT NULL) FROM "
                "saved.ids"
            )
        return

    connection.close()
    _copy_database(_saved_database(name), connection.settings_dict["NAME"])
    if name == "sample":
        with connection.cursor() as cursor:
            cursor.execute("CREATE SCHEMA saved")
            for table in connection.introspection.table_names():
                cursor.execute(f"CREATE TABLE saved.{table} AS TABLE {table}")
            cursor.execute(
                "CREATE TABLE saved.ids AS SELECT sequencename::text AS name, last_value FROM "
                "pg_sequences"
            )


def _save(name):
    from django.db import connection

    connection.close()
    shutil.copytree(Path.cwd(), Path.cwd().with_name(name))
    if connection.vendor == "postgresql":
        _copy_database(connection.settings_dict["NAME"], _saved_database(name))


def _saved_database(name):
    from django.db import connection

    return f"{connection.settings_dict['NAME']} {name}"


def _copy_database(source, target):
    server = os.environ["DATABASE_URL"].rpartition("/")[0]
    with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
        connection.execute(f'DROP DATABASE IF EXISTS "{target}" WITH (FORCE)')
        connection.execute(f'CREATE DATABASE "{target}" TEMPLATE "{source}"')
