"""The process beside the web server that runs the site's studies, when there is no broker."""

import threading
import time
from collections.abc import Callable

from generation.models import Study, Worker
from persona_site.running.executors import EMBEDDED_LEASE_SECONDS, Executor, plan_until_stopped

# Shorter hold-ups are ordinary: SQLite's writers wait for each other for up to two minutes.
_MAX_ROUND_SECONDS = 600.0


def work_until(stop: threading.Event, report_alive: Callable[[], None]) -> None:
    """Run the site's studies until `stop` is set, and then store the replies on their way.

    `report_alive` tells the server not to restart this process. It is called several times a
    second, through an outage too, since a restart would lose the replies in memory. It stops being
    called once a round of planning has hung for ten minutes.
    """
    executor = Executor(Worker.Kind.SITE, EMBEDDED_LEASE_SECONDS, stop=stop)
    studies = Study.objects.filter(state=Study.State.RUNNING, run_by_site=True)
    planner = threading.Thread(target=plan_until_stopped, args=(studies, executor), daemon=True)
    planner.start()
    try:
        while not stop.is_set():
            if time.monotonic() - executor.round_began_at < _MAX_ROUND_SECONDS:
                report_alive()
            # Not `stop.wait`: a signal handler that sets the event could find its lock taken.
            time.sleep(0.2)
    finally:
        executor.finish(while_waiting=report_alive)
    planner.join(timeout=5)
