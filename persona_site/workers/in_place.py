"""Doing a job in the web process that waits for it.

That is for a site under a WSGI server other than `foil serve`, where no process takes jobs.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.conf import settings
from django.db import DatabaseError, InterfaceError, connection

from persona_site.jobs import queue, runners
from persona_site.models import Job
from persona_site.operations import upkeep
from persona_site.operations.performing import perform


def do_if_nobody_else_will(job: Job) -> None:
    """Do a job here, and then any due clean-up jobs, unless a job runner would take it."""
    if settings.HAS_JOB_RUNNER or runners.can_be_taken(job):
        return
    if _lease_and_perform(job):
        for upkeep_job in upkeep.ask_for_upkeep():
            _lease_and_perform(upkeep_job)


def _lease_and_perform(job: Job) -> bool:
    """Do a job and return True, or return False if someone else holds it."""
    leased = queue.lease_one(queue.open_jobs().filter(pk=job.pk))
    if leased is None:
        return False
    with _renewing(leased):
        perform(leased)
    return True


@contextmanager
def _renewing(job: Job) -> Iterator[None]:
    """Keep renewing a job's lease, in a thread, until the block ends."""
    ended = threading.Event()

    def renew() -> None:
        """Renew the lease each time that half of it has passed."""
        while not ended.wait(queue.LEASE_SECONDS / 2):
            with suppress(DatabaseError, InterfaceError):
                queue.renew(job, "")
        connection.close()

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        ended.set()
