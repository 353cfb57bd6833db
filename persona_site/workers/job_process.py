"""A process that does one job and ends, which gives its memory back.

It may be started afresh and not by a fork, so Django's models are imported only once Django has
been set up.
"""

import logging
import os
import signal
import tempfile
import threading
import time
from collections import deque
from multiprocessing import parent_process
from multiprocessing.connection import Connection

import django

from persona_core import progress

logger = logging.getLogger(__name__)

# Raters come first when the cores are few.
_NICENESS = 15


def main(job_id: str, token: str, scratch_folder: str, to_pool: Connection) -> None:
    """Set this process up at low priority, and do the job that is leased under this token.

    `to_pool` is the pipe on which its progress goes to the pool, which is the parent process.
    """
    for number in (signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    # Ctrl-C reaches the pool too, which then gives the job back.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.setpriority(os.PRIO_PROCESS, 0, max(_NICENESS, os.getpriority(os.PRIO_PROCESS, 0)))
    # The pool deletes this folder, however the job ends.
    tempfile.tempdir = scratch_folder
    os.environ["TMPDIR"] = scratch_folder
    threading.Thread(target=_report_to_pool, args=(to_pool,), daemon=True).start()

    django.setup()
    from django.db import InterfaceError, OperationalError

    from persona_site.jobs import sessions
    from persona_site.models import Job
    from persona_site.operations.performing import perform

    sessions.name_sessions_after(token)
    try:
        job = Job.objects.filter(pk=job_id, token=token).first()
        if job:
            perform(job)
    except (OperationalError, InterfaceError) as error:
        logger.warning(
            "A job could not use the database (%s), and will be started again.",
            type(error).__name__,
        )


def _report_to_pool(to_pool: Connection) -> None:
    """Send the job's progress every half second, as a sign of life. Exit if the pool has died."""
    latest = deque([""], maxlen=1)
    progress.listeners.append(latest.append)
    pool = parent_process()
    assert pool is not None
    while os.getppid() == pool.pid:
        try:
            to_pool.send(latest[0])
        except OSError:
            break
        time.sleep(0.5)
    os._exit(1)
