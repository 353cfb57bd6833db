"""Marking workers' transactions, so that one left open by a frozen process can be ended.

Every setting lasts for one transaction only, since PgBouncer may give the next one another
connection. SQLite has no sessions that could be ended, so nothing here applies to it.
"""

import logging
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from django.db import OperationalError, connection, transaction

from generation.models import Worker
from persona_core import database
from persona_core.keys import content_key

T = TypeVar("T")
logger = logging.getLogger(__name__)

# A live worker is heard from every three seconds.
FROZEN_AFTER = 10.0
_LOCK_WAIT = "2s"
# PostgreSQL's code for a wait for a lock that timed out.
_LOCK_NOT_AVAILABLE = "55P03"
# Finds the sessions with these names whose open transaction has long waited for its client.
_ABANDONED = """
    SELECT pid, application_name FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = ANY(%s) AND xact_start IS NOT NULL
        AND wait_event_type = 'Client' AND query_start < clock_timestamp() - interval '5 seconds'
"""


def process_name() -> str:
    """Return this process's name among the workers: its host and its id."""
    return f"{socket.gethostname()[:150]}-{os.getpid()}"


@contextmanager
def worker_transaction(*, patient: bool = False) -> Iterator[None]:
    """Open a transaction that others may end if this process freezes.

    Unless it is patient, it raises OperationalError rather than wait long for a lock.
    """
    is_outermost = not connection.in_atomic_block
    with transaction.atomic():
        if is_outermost and connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute(
                    "SELECT set_config('application_name', %s, true), "
                    "set_config('lock_timeout', %s, true)",
                    [_session_name(process_name()), "0" if patient else _LOCK_WAIT],
                )
        yield


def is_lock_timeout(error: BaseException) -> bool:
    """Tell whether an error only means that PostgreSQL stopped waiting for a lock."""
    return getattr(error.__cause__, "sqlstate", None) == _LOCK_NOT_AVAILABLE


def frozen_sessions() -> dict[int, str]:
    """Return the name of each silent worker with an open transaction, by its session's pid."""
    if connection.vendor != "postgresql":
        return {}
    silent = Worker.processes.filter(seen_at__lt=database.now() - FROZEN_AFTER).exclude(
        state=Worker.State.STOPPED
    )
    names = {_session_name(name): name for name in silent.values_list("name", flat=True)}
    if not names:
        return {}
    with connection.cursor() as cursor:
        # Inside a transaction, PostgreSQL would go on showing what it showed the first time.
        cursor.execute("SELECT pg_stat_clear_snapshot()")
        cursor.execute(_ABANDONED, [list(names)])
        return {pid: names[session] for pid, session in cursor.fetchall()}


def end_frozen_sessions() -> None:
    """Free the locks of frozen workers.

    One that wakes finds its connection closed, and repeats what it was doing.
    """
    for pid, name in frozen_sessions().items():
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_terminate_backend(%s)", [pid])
        Worker.processes.filter(name=name).update(state=Worker.State.FROZEN)
        logger.warning("The worker %s is frozen, so its locks were taken from it.", name)


def wait_past_frozen_workers(take_lock: Callable[[], T]) -> T:
    """Wait for a lock while a live process holds it, but take it from a frozen one.

    Call it in a transaction.
    """
    if connection.vendor != "postgresql":
        return take_lock()
    while True:
        end_frozen_sessions()
        try:
            with transaction.atomic(), connection.cursor() as cursor:
                cursor.execute("SHOW lock_timeout")
                usual_wait = cursor.fetchone()[0]
                cursor.execute("SELECT set_config('lock_timeout', %s, true)", [_LOCK_WAIT])
                locked = take_lock()
                cursor.execute("SELECT set_config('lock_timeout', %s, true)", [usual_wait])
                return locked
        except OperationalError as error:
            if not is_lock_timeout(error):
                raise


def _session_name(worker_name: str) -> str:
    # PostgreSQL keeps only 63 bytes of it, and a host's name can be longer.
    return f"foil worker {content_key('worker', worker_name)}"
