"""Running studies on Celery workers.

Celery only wakes workers. The calls stay in the database, so a lost message costs time and nothing
else. An executor plans studies and sees that their calls are made. A lane is a thread that makes
one study's calls to one model.
"""

import logging
import signal
import threading
import time
from collections.abc import Callable

from celery import Celery, signals
from django.conf import settings
from django.db import connection
from kombu.exceptions import OperationalError as BrokerError

from generation.backends.providers import provider_for
from generation.models import Study, Worker
from generation.queue.presence import LaneKey
from persona_core.keys import content_key
from persona_site.running.executors import WAITING_FOR_REPLIES, Executor, plan_until_stopped

logger = logging.getLogger(__name__)

# How long a worker holds a call without renewing it, before another may take it.
LEASE_SECONDS = 30.0
_WAKE_EVERY_SECONDS = 2.0

app = Celery("foil", broker=settings.REDIS_URL, fixups=[])
app.conf.update(
    task_ignore_result=True,
    task_publish_retry=False,
    worker_prefetch_multiplier=1,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    broker_connection_retry_on_startup=True,
    broker_connection_max_retries=None,
    broker_connection_timeout=2,
    broker_transport_options={"socket_connect_timeout": 2, "socket_timeout": 10, "max_retries": 0},
)

# The worker that this process runs, if it runs one.
_executors_in_this_process: list["_WorkerExecutor"] = []


def queue_for(model: str) -> str:
    """Return the name of a model's Celery queue. API models share one."""
    if provider_for(model).local:
        return f"foil.local.{content_key('queue', model)[:12]}"
    return "foil.api"


def _start_lane(study_id: int, model: str) -> None:
    """Handle a waking message: start its lane now, and not at the next round of planning."""
    for executor in _executors_in_this_process:
        executor.add(LaneKey(study_id, model))


work_task = app.task(name="foil.work")(_start_lane)


class CeleryExecutor(Executor):
    """The executor of a command that follows a study.

    It helps to plan, and leaves the calls and any pausing to the workers.
    """

    def __init__(self) -> None:
        super().__init__(Worker.Kind.COMMAND, LEASE_SECONDS)
        self._woken_at: dict[LaneKey, float] = {}
        self._broker_is_down = False

    def wake(self, lane_keys: list[LaneKey]) -> None:
        """Wake a worker for each of these lanes, at most once in two seconds."""
        for lane_key in lane_keys:
            woken_at = self._woken_at.get(lane_key, -_WAKE_EVERY_SECONDS)
            if time.monotonic() - woken_at >= _WAKE_EVERY_SECONDS:
                self._send(lane_key)
                self._woken_at[lane_key] = time.monotonic()

    def give_up_planning(self, lane_key: LaneKey, cause: str) -> None:
        """Note why this process cannot plan a study, and leave the study running."""
        self.worker.note_setback(lane_key, cause, is_final=True)

    def _send(self, lane_key: LaneKey) -> None:
        """Send one message that wakes a worker. If Redis is down, warn once."""
        try:
            work_task.apply_async(lane_key, queue=queue_for(lane_key.model), expires=60)
            self._broker_is_down = False
        except (BrokerError, OSError):
            if not self._broker_is_down:
                logger.warning("Redis does not answer, and is being waited for. Check REDIS_URL.")
            self._broker_is_down = True


class _WorkerExecutor(Executor):
    """The executor of a Celery worker, which serves one local model or every API model."""

    def __init__(self, local_model: str, on_heartbeat: Callable[[], None]) -> None:
        super().__init__(
            Worker.Kind.CELERY, LEASE_SECONDS, local_model=local_model, on_heartbeat=on_heartbeat
        )
        self._queue = queue_for(local_model)

    def wake(self, lane_keys: list[LaneKey]) -> None:
        """Serve those of the lanes whose models belong to this worker's queue."""
        super().wake([key for key in lane_keys if queue_for(key.model) == self._queue])

    def add(self, lane_key: LaneKey) -> None:
        """Start one lane, beside those that are running."""
        self.lanes.add(lane_key)


def run_worker(local_model: str, on_heartbeat: Callable[[], None] = lambda: None) -> None:
    """Serve one local model, or with an empty name every API model, until told to stop.

    `on_heartbeat` is called about once a second, on the heartbeat's thread and connection. It must
    not block.
    """
    executor = _WorkerExecutor(local_model, on_heartbeat)
    _executors_in_this_process.append(executor)
    signals.worker_shutting_down.connect(lambda **_: executor.stop.set(), weak=False)
    # The main thread only listens to Redis from here on.
    connection.close()
    # Every worker plans for itself, so a study needs no other process to finish.
    studies = Study.objects.filter(state=Study.State.RUNNING)
    threading.Thread(target=plan_until_stopped, args=(studies, executor), daemon=True).start()
    listening = [
        f"--queues={queue_for(local_model)}",
        f"--hostname={executor.worker.name}",
        "--pool=solo",
    ]
    quiet = ["--without-gossip", "--without-mingle", "--without-heartbeat", "--loglevel=WARNING"]
    try:
        app.start(["--quiet", "worker", *listening, *quiet])
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        if executor.is_busy():
            logger.warning(WAITING_FOR_REPLIES)
        executor.finish()
