"""The background processes of `foil serve`. Gunicorn replaces any that dies or freezes.

A duty is what a gunicorn worker does instead of serving pages: running jobs, or running studies.
It is given an event that tells it to stop, and a function to call often to show that it is alive.
"""

import os
import signal
import threading
from collections.abc import Callable
from typing import Any

from django.conf import settings

from persona_site.running import site_worker
from persona_site.workers.pool import run_jobs_until

Duty = Callable[[threading.Event, Callable[[], None]], None]

# Raters come first when the cores are few.
_NICENESS = 5


def duties() -> list[Duty]:
    """Return what is to be done beside serving pages. With a broker, Celery makes the calls."""
    return [run_jobs_until] if settings.REDIS_URL else [run_jobs_until, site_worker.work_until]


def assign_duty(arbiter: Any, worker: Any) -> None:
    """Set the duty of a worker that is about to start, or None to have it serve pages.

    Pages come first: it gets a duty only if the places that are left are all needed for duties.
    `arbiter` is gunicorn's master process.
    """
    # On a reload, the oldest processes are about to be stopped. Gunicorn's `age` is a serial
    # number, so the newest has the highest.
    newest_first = sorted(arbiter.WORKERS.values(), key=lambda other: -other.age)
    others = newest_first[: arbiter.num_workers - 1]
    missing = [duty for duty in duties() if not any(other.duty is duty for other in others)]
    places_left = arbiter.num_workers - len(others)
    worker.duty = missing[0] if len(missing) >= places_left else None


def do_duty(worker: Any) -> None:
    """Do a gunicorn worker's duty until it is told to stop, or until the server has died."""
    stop = threading.Event()
    for listener in worker.sockets:
        listener.close()
    os.nice(_NICENESS)

    def on_interrupt(number: int, frame: object) -> None:
        stop.set()
        # A second Ctrl-C does not wait for the replies that are on their way.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    def report_alive() -> None:
        worker.notify()
        if os.getppid() != worker.ppid:
            stop.set()

    signal.signal(signal.SIGINT, on_interrupt)
    for number in (signal.SIGTERM, signal.SIGQUIT):
        signal.signal(number, lambda *_: stop.set())
    worker.duty(stop, report_alive)
