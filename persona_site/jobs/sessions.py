"""Keeping a frozen process from holding a job, or a study, on PostgreSQL.

A session here is a connection to the database server, and a `token` identifies one lease of a job.
SQLite has no sessions to end.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import connection

from persona_core import database

_SET_LIMITS = """
    SELECT set_config('idle_in_transaction_session_timeout', '10s', true),
        set_config('lock_timeout', '2s', true)
"""
_END_SESSIONS = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND application_name = %s AND xact_start IS NOT NULL
"""


@contextmanager
def runner_transaction() -> Iterator[None]:
    """Open a brief transaction that the server ends if this process freezes.

    It waits only briefly for a lock.
    """
    is_outermost = not connection.in_atomic_block
    with database.brief_transaction(for_a_rater=False):
        if is_outermost and connection.vendor == "postgresql":
            with connection.cursor() as cursor:
                cursor.execute(_SET_LIMITS)
        yield


def name_sessions_after(token: str) -> None:
    """Mark the connections that this process opens from now on as those of a job's lease."""
    if connection.vendor == "postgresql":
        connection.settings_dict["OPTIONS"]["application_name"] = _session_name(token)


def end_sessions_of(token: str) -> None:
    """End the sessions of an expired lease that are in a transaction, which frees their locks."""
    if connection.vendor == "postgresql":
        with connection.cursor() as cursor:
            cursor.execute(_END_SESSIONS, [_session_name(token)])


def _session_name(token: str) -> str:
    return f"foil job {token}"
