"""The SQLite that Foil's database runs on."""

import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest
from django.db import IntegrityError, connection

from persona_core import sqlite
from persona_core.errors import FoilError
from persona_site.models import User

pytestmark = pytest.mark.django_db(transaction=True)

HOST_PROGRAM = """
import sqlite3, sys
import foil
foil.studies()
from django.db import connection
assert sys.modules["sqlite3"] is sqlite3 and sqlite3.connect.__module__ == "_sqlite3"
print(connection.cursor().execute("SELECT sqlite_version()").fetchone()[0])
"""


def connection_to(path):
    return type(connection.copy())(connection.settings_dict | {"NAME": path})


def test_a_program_that_imports_foil_gets_a_sound_sqlite_and_keeps_its_own(foil):
    printed = subprocess.check_output(
        [sys.executable, "-c", HOST_PROGRAM], env=foil.env, cwd=foil.folder, text=True
    )
    assert tuple(map(int, printed.split("."))) >= (3, 51, 3)


def test_a_version_that_can_corrupt_the_database_never_opens_it(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite.driver, "sqlite_version_info", (3, 51, 2))
    with pytest.raises(FoilError, match=r"needs 3\.51\.3 or later"):
        connection_to(tmp_path / "foil.sqlite3").ensure_connection()
    assert not list(tmp_path.iterdir())


def test_without_pysqlite3_pythons_own_library_is_used_only_if_it_is_sound(foil):
    program = f"import sys; sys.modules['pysqlite3'] = None\n{HOST_PROGRAM}"
    done = subprocess.run(
        [sys.executable, "-c", program],
        env=foil.env,
        cwd=foil.folder,
        text=True,
        capture_output=True,
    )
    if sqlite3.sqlite_version_info >= (3, 51, 3):
        assert done.stdout.strip() == sqlite3.sqlite_version
    else:
        assert f"FoilError: SQLite {sqlite3.sqlite_version} can corrupt a database" in done.stderr


def test_deleted_text_is_overwritten(tmp_path):
    with closing(connection_to(tmp_path / "foil.sqlite3")) as database, database.cursor() as cursor:
        cursor.execute("CREATE TABLE notes (text)")
        cursor.execute("INSERT INTO notes VALUES (%s)", ["MARKER " * 5000])
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        cursor.execute("DELETE FROM notes")
    assert b"MARKER" not in (tmp_path / "foil.sqlite3").read_bytes()


def test_the_database_and_its_log_are_private_from_the_start(tmp_path):
    with closing(connection_to(tmp_path / "foil.sqlite3")) as database:
        database.cursor().execute("CREATE TABLE notes (text)")
        assert [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.iterdir()] == [0o600] * 3


def test_values_and_errors_reach_django_in_its_own_types():
    user = User.objects.create(username="100% ada")
    stored = User.objects.get(username__contains="0%")
    assert stored.date_joined == user.date_joined
    assert stored.is_active is True
    with pytest.raises(IntegrityError):
        User.objects.create(username="100% ada")
