"""The process beside the web server that runs the studies started on the site, when there is no broker."""

import threading
from collections.abc import Callable

from generation.models import Study
from persona_core.database import retry_on_database_error
from persona_site.running.executors import EmbeddedExecutor, tick


def work_until(stop: threading.Event, alive: Callable[[], None]) -> None:
    executor = EmbeddedExecutor()
    while not stop.is_set():
        alive()
        retry_on_database_error(
            lambda: tick(Study.objects.filter(state=Study.State.RUNNING, run_by_site=True), executor)
        )
    executor.stop.set()
    executor.finish()
