"""Planning running studies round by round, and handing their open calls to lanes.

A round of planning grades a study's new replies and stores its next calls. A lane is a thread that
makes one study's calls to one model. A setback is a worker's note of why some work is failing,
which the study's status shows.
"""

import logging
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable

from django.db import connection
from django.db.models import QuerySet

from generation.models import Study, Worker
from generation.pipeline.planning import BATCH
from generation.queue import faults
from generation.queue.calls import models_with_work
from generation.queue.lanes import Lanes
from generation.queue.presence import PLANNING, LaneKey, Presence
from generation.queue.work import Checks
from persona_core.database import let_others_write
from persona_core.errors import FoilError
from persona_site.running.advance import advance
from persona_site.running.first_replies import check_first_replies
from persona_site.running.outstanding import address_mismatch

logger = logging.getLogger(__name__)

# How long a call is held when there is no Celery. It is short, so that after a crash the next run
# takes over within seconds.
EMBEDDED_LEASE_SECONDS = 6.0
IDLE_SECONDS = 0.4
WAITING_FOR_REPLIES = (
    "Waiting for the replies that are on their way, since they are paid for. Ctrl-C abandons them."
)
# A round can fail by chance, as when an edit of the study overtakes it.
_MAX_PLANNING_TRIES = 3
_WARN_EVERY_SECONDS = 30.0


class Executor:
    """Registers this process as a worker until `finish`, and plans studies and runs their lanes.

    `local_model` is the one local model that it serves, if any. `on_heartbeat` is called about once
    a second, and setting `stop` has it start nothing new.
    """

    def __init__(
        self,
        kind: Worker.Kind,
        lease_seconds: float,
        *,
        stop: threading.Event | None = None,
        local_model: str = "",
        on_heartbeat: Callable[[], None] | None = None,
    ) -> None:
        # After each socket call, a lane would otherwise wait 5 ms for the planner to give up the
        # interpreter.
        sys.setswitchinterval(0.0005)
        self.stop = stop or threading.Event()
        self.worker = Presence(kind, lease_seconds, self.stop, local_model, on_heartbeat)
        self.lanes = Lanes(self.worker, Checks(address_mismatch, check_first_replies))
        self.round_began_at = time.monotonic()
        self._failed_rounds: Counter[int] = Counter()
        self.worker.start()

    def wake(self, lane_keys: list[LaneKey]) -> None:
        """Start a thread for each of these lanes, as far as there is room."""
        self.lanes.serve(lane_keys)

    def is_busy(self) -> bool:
        """Tell whether any lane is running."""
        return self.lanes.any_running()

    def finish(self, while_waiting: Callable[[], None] = lambda: None) -> None:
        """Start nothing new, and wait until the replies that are on their way are stored.

        `while_waiting` is called several times a second until then.
        """

        def wind_down() -> None:
            self.lanes.join()
            self.worker.close()

        self.stop.set()
        # In a thread, so that it is still done if a second interrupt ends the wait in a process
        # that lives on. The replies are paid for.
        winding_down = threading.Thread(target=wind_down, daemon=True)
        winding_down.start()
        while winding_down.is_alive():
            while_waiting()
            winding_down.join(0.2)

    def plan(self, study: Study) -> int:
        """Run one round for a study, and return how much was done.

        A study that this worker has lately given up on is skipped. Any failure is noted as a
        setback, and only trouble with the database is raised.
        """
        lane_key = LaneKey(study.pk, PLANNING)
        self.worker.track_study(study)
        if self.worker.is_avoiding(lane_key):
            return 0
        try:
            done = advance(study.pk)
        except faults.DATABASE_TROUBLE as error:
            self.worker.note_setback(lane_key, faults.describe(error, "Planning its work"))
            raise
        except faults.ANY_FAULT as error:
            self._planning_failed(lane_key, error)
            return 0
        self._failed_rounds.pop(study.pk, None)
        self.worker.clear_setback(lane_key)
        return done

    def give_up_planning(self, lane_key: LaneKey, cause: str) -> None:
        """Leave a study's planning to other workers or, if there are none, pause the study."""
        self.worker.step_aside(lane_key, cause)

    def _planning_failed(self, lane_key: LaneKey, error: BaseException) -> None:
        """Note that a round failed, and give up if several have in a row."""
        study_id = lane_key.study_id
        cause = faults.describe(error, "Planning its work")
        self._failed_rounds[study_id] += 1
        if self._failed_rounds[study_id] < _MAX_PLANNING_TRIES:
            self.worker.note_setback(lane_key, cause)
            return
        del self._failed_rounds[study_id]
        if not isinstance(error, FoilError):
            logger.error("Planning the study %s failed.", study_id, exc_info=error)
        self.give_up_planning(lane_key, cause)


def run_round(
    studies: Iterable[Study], executor: Executor, idle_seconds: float = IDLE_SECONDS
) -> None:
    """Give each study a round of planning, start lanes for their calls, and rest a moment.

    Trouble with one study does not cost the others their round.
    """
    done = 0
    lane_keys: list[LaneKey] = []
    trouble = None
    for study in studies:
        try:
            done += executor.plan(study)
            lane_keys += [LaneKey(study.pk, model) for model in models_with_work(study)]
        except faults.DATABASE_TROUBLE as error:
            trouble = error
            connection.close()
    executor.wake(lane_keys)
    executor.worker.planned_at = time.monotonic()
    if trouble:
        raise trouble
    if done >= BATCH:
        # A full batch means that more is waiting, so pause only long enough for other writers.
        let_others_write()
    else:
        # Work done with no call open means that the next stage can be planned at once.
        can_go_on = done and not lane_keys
        executor.stop.wait(0 if can_go_on else idle_seconds)


def plan_until_stopped(studies: QuerySet[Study], executor: Executor) -> None:
    """Run rounds for these studies until the executor is stopped, whatever is raised."""
    warned_at = -_WARN_EVERY_SECONDS
    while not executor.stop.is_set():
        executor.round_began_at = time.monotonic()
        try:
            run_round(studies.all(), executor)
        except faults.ANY_FAULT as error:
            # The heartbeat reports an outage.
            is_outage = isinstance(error, faults.DATABASE_TROUBLE)
            if not is_outage and time.monotonic() - warned_at > _WARN_EVERY_SECONDS:
                logger.exception("A round of planning failed.")
                warned_at = time.monotonic()
            connection.close()
            executor.stop.wait(1)
    connection.close()
