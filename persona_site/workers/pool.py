"""Leasing jobs, and keeping a process at work on each.

A lease is a claim on a job that runs out unless it is renewed, so another pool can take over if
this one dies. The job's `token` identifies the lease.
"""

import logging
import multiprocessing
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Any

from django.db import DatabaseError, InterfaceError, connection

from generation.queue.sessions import process_name
from persona_site.jobs import queue, runners
from persona_site.models import Job
from persona_site.operations import upkeep
from persona_site.workers import job_process, scratch

logger = logging.getLogger(__name__)

_RENEW_SECONDS = 1.0
_HEARTBEAT_SECONDS = 5.0
_UPKEEP_SECONDS = 30.0
# A job's process that has said nothing for this long is frozen.
_SILENCE_SECONDS = 30.0
_POLL_SECONDS = 0.05


@dataclass
class _RunningJob:
    """A leased job, and the process that is doing it."""

    job: Job
    process: BaseProcess
    progress: str = ""
    renewed_at: float = field(default_factory=time.monotonic)

    def watch(self, reports: Connection) -> None:
        """Note the job's progress until its process ends, and kill a process that falls silent.

        This runs in a separate thread, since a frozen job may hold SQLite's write lock, which the
        pool then waits for.
        """
        with reports, suppress(EOFError, OSError):
            while reports.poll(_SILENCE_SECONDS):
                self.progress = reports.recv()
            logger.warning("The job '%s' froze, and will be started again.", self.job.title)
            self.process.kill()


class JobPool:
    """Does a few jobs at a time, each in a separate process.

    `is_site_runner` is True for the pool that `foil serve` runs, which takes any job at once. The
    pool of a Celery worker only helps out, and takes no job that `needs_the_site`.

    Call `poll` often, always from the same thread.
    """

    def __init__(self, *, is_site_runner: bool) -> None:
        self._name = process_name()
        self._beside_the_site = is_site_runner
        self._running: dict[str, _RunningJob] = {}
        self._heartbeat_due_at = 0.0
        self._upkeep_due_at = 0.0
        self._process_context: Any
        if is_site_runner:
            self._process_context = multiprocessing.get_context("fork")
            self._max_jobs = 4
            self._min_job_wait_seconds = 0.0
        else:
            # A Celery worker has threads, so it cannot fork.
            self._process_context = multiprocessing.get_context("spawn")
            # Its processes take seconds to start, and it has calls to make. So it takes one job at
            # a time, and only one that the site's pools have left waiting for a second.
            self._max_jobs = 1
            self._min_job_wait_seconds = 1.0

    def poll(self) -> None:
        """Do one pass of the pool's work, without waiting for any job.

        It renews the running jobs' leases, and starts one more job if there is room. When they are
        due, it also stores a heartbeat, deletes stale scratch folders and queues clean-up jobs.
        """
        for running in list(self._running.values()):
            self._renew_or_clean_up(running)

        now = time.monotonic()
        if now >= self._heartbeat_due_at:
            runners.record_heartbeat(self._name, is_site_runner=self._beside_the_site)
            scratch.sweep([running.job.token for running in self._running.values()])
            self._heartbeat_due_at = now + _HEARTBEAT_SECONDS
        if now >= self._upkeep_due_at:
            upkeep.ask_for_upkeep()
            self._upkeep_due_at = now + _UPKEEP_SECONDS

        if len(self._running) < self._max_jobs and queue.any_open():
            self._start_next_job()

    def close(self) -> None:
        """Stop the running jobs, and give them back for another pool to start at once."""
        for running in self._running.values():
            running.process.kill()
            running.process.join()
            scratch.delete_folder(running.job.token)
        # Failing this, the leases run out by themselves.
        with suppress(DatabaseError, InterfaceError):
            for running in self._running.values():
                # Being stopped is not the job's fault, so it does not use up an attempt.
                queue.release(running.job, blameless=True)
            runners.record_stop(self._name)
        self._running.clear()

    def _start_next_job(self) -> None:
        """Lease a waiting job, if there is one, and start a process for it."""
        jobs = queue.open_jobs().exclude(pk__in=self._running)
        if not self._beside_the_site:
            jobs = jobs.filter(needs_the_site=False)
        job = queue.lease_one(jobs, due_for=self._min_job_wait_seconds)
        if job is None:
            return

        reports, to_pool = self._process_context.Pipe(duplex=False)
        arguments = (job.pk, job.token, str(scratch.new_folder(job.token)), to_pool)
        process = self._process_context.Process(target=job_process.main, args=arguments)
        # A forked process must not share this one's connection.
        connection.close()
        process.start()
        to_pool.close()
        running = _RunningJob(job, process)
        self._running[job.pk] = running
        threading.Thread(target=running.watch, args=(reports,), daemon=True).start()

    def _renew_or_clean_up(self, running: _RunningJob) -> None:
        """Renew a job's lease, or clean up after its process. Kill one whose lease is lost."""
        now = time.monotonic()
        if not running.process.is_alive():
            scratch.delete_folder(running.job.token)
            # This changes nothing if the job has stored how it ended.
            queue.release(running.job)
            del self._running[running.job.pk]
        elif now - running.renewed_at > _RENEW_SECONDS:
            running.renewed_at = now
            if not queue.renew(running.job, running.progress):
                running.process.kill()


def run_jobs_until(stop: threading.Event, report_alive: Callable[[], None]) -> None:
    """Run the site's pool until `stop` is set, through any outage of the database.

    `report_alive` is called on each pass, and tells the server not to restart this process.
    """
    pool = JobPool(is_site_runner=True)
    try:
        while not stop.is_set():
            report_alive()
            try:
                pool.poll()
            except Exception as error:
                if not isinstance(error, DatabaseError | InterfaceError):
                    logger.exception("The job runner met a fault, and goes on.")
                connection.close()
                time.sleep(1)
            # Not `stop.wait`: a signal handler that sets the event could find its lock taken.
            time.sleep(_POLL_SECONDS)
    finally:
        pool.close()
