"""Locks for work that takes many transactions. A crash releases them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from django.conf import settings
from django.db import connections
from filelock import FileLock, Timeout

from persona_core.keys import derived_seed


class LockIsHeld(Exception):
    """Another process is doing the task, and the caller chose not to wait."""


@contextmanager
def exclusively(task: str, *, wait: bool = True) -> Iterator[None]:
    """Let one process at a time do a task, on any machine that shares the database.

    With `wait` off, this raises LockIsHeld if another process is at it.
    """
    take_lock = _file_lock if connections["default"].vendor == "sqlite" else _advisory_lock
    with take_lock(derived_seed(task), wait):
        yield


@contextmanager
def _file_lock(number: int, wait: bool) -> Iterator[None]:
    """Hold a lock file in Foil's folder, which is where a SQLite database's users all are."""
    lock = FileLock(settings.FOIL_HOME / f".{number}.lock", mode=0o600)
    try:
        held = lock.acquire(blocking=wait)
    except Timeout:
        raise LockIsHeld from None
    with held:
        yield


@contextmanager
def _advisory_lock(number: int, wait: bool) -> Iterator[None]:
    """Hold one of PostgreSQL's advisory locks."""
    # It is a transaction's lock, on a second connection. Behind PgBouncer, a session's lock would
    # outlive this process.
    with closing(connections["default"].copy()) as lock_connection:
        lock_connection.set_autocommit(False)
        with lock_connection.cursor() as cursor:
            cursor.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            if wait:
                cursor.execute("SELECT pg_advisory_xact_lock(%s)", [number])
            else:
                cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [number])
                if not cursor.fetchone()[0]:
                    raise LockIsHeld
        yield
