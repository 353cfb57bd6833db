"""A process among the workers: its heartbeat, its leases, and the work it has had to leave.

A lane is a thread that works on one study's calls to one model. A worker that cannot do a lane's
work reports a setback. When it gives that work up to other workers, it steps aside.
"""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from functools import partial
from typing import NamedTuple

from django.db.models import QuerySet

from generation.backends.providers import provider_for
from generation.models import Study, Worker
from generation.queue import sessions, states
from generation.queue.claims import Claims
from generation.queue.database_thread import DatabaseThread
from generation.queue.faults import DATABASE_TROUBLE
from persona_core import database

logger = logging.getLogger(__name__)

# A worker that has not been heard from for this long is not counted on.
WORKER_SILENCE = 15.0
# How long a worker that went silent, or stepped aside, goes on being named.
REMEMBERED_FOR = 600.0
# In place of a model's name, for a setback in planning a study.
PLANNING = ""
# On SQLite each write takes a turn from the raters, so a beat with no news is mostly not written.
_WRITE_EVERY = 3.0
_TRY_AGAIN_AFTER = 60.0


class LaneKey(NamedTuple):
    """One study's calls to one model, which are one lane's work."""

    study_id: int
    model: str


@dataclass(frozen=True)
class Setback:
    """Why a worker is not doing one study's calls to one model, or its planning."""

    study_id: int
    model: str
    cause: str
    # The study's `run_marker`. A setback holds for one start of the study only, so that resuming
    # has every worker try again.
    run: str
    # When it was first noted, and when last.
    since: float
    noted_at: float
    # False while the worker is still waiting for the cause to pass.
    is_final: bool


def run_marker(study: Study) -> str:
    """Return a text that changes each time a study is started or resumed."""
    return study.started_at.isoformat() if study.started_at else ""


def setbacks_of(worker: Worker) -> list[Setback]:
    """Return the setbacks that a worker's last heartbeat reported."""
    return [Setback(**stored) for stored in worker.setbacks]


def live_workers() -> QuerySet[Worker]:
    """Return the Celery workers and the sites' embedded workers that are taking on work."""
    now = database.now()
    heard = Worker.objects.filter(seen_at__range=(now - WORKER_SILENCE, now + WORKER_SILENCE))
    return heard.filter(state=Worker.State.WORKING).order_by("name")


def serves(worker: Worker, model: str) -> bool:
    """Tell whether a worker calls a model. A Celery worker calls one local model, or APIs."""
    if worker.kind != Worker.Kind.CELERY or model == PLANNING:
        return True
    return worker.model == (model if provider_for(model).local else "")


class Presence:
    """This process as a worker, with the threads that do its database work.

    The heartbeat and all API lanes share one connection. Batches, which hold it for long, share
    a second. `lease_seconds` is how long a claim on a call lasts unless it is renewed.
    `local_model` is the one that a Celery worker serves, if any. `on_heartbeat` is called at the
    end of each beat.
    """

    def __init__(
        self,
        kind: Worker.Kind,
        lease_seconds: float,
        stop: threading.Event,
        local_model: str = "",
        on_heartbeat: Callable[[], None] | None = None,
    ) -> None:
        self.name = sessions.process_name()
        self.lease_seconds = lease_seconds
        self.stop = stop
        # Whether others could do the work that this one cannot.
        self.shares_work = kind == Worker.Kind.CELERY
        self.database = DatabaseThread(self._beat)
        self.batch_database = DatabaseThread()
        # The lanes that wait for a place on this worker.
        self.waiting: list[LaneKey] = []
        # When its owner last finished a round of planning.
        self.planned_at = time.monotonic()
        self._kind = kind
        self._local_model = local_model
        self._on_heartbeat = on_heartbeat
        self._claims: set[Claims] = set()
        self._setbacks: dict[LaneKey, Setback] = {}
        # Each study's `run_marker`, by its id.
        self._runs: dict[int, str] = {}
        self._has_signed_off = False
        self._written: dict[str, object] = {}
        self._written_at = -math.inf
        self._beat_at = -math.inf
        # Since when the heartbeat has reached the database without a long gap.
        self._in_touch_since = -math.inf
        self._clock_offset = time.time() - time.monotonic()

    def start(self) -> None:
        """Start the database threads, and with them the heartbeat."""
        self.database.start()
        self.batch_database.start()

    def close(self) -> None:
        """Say that this worker has stopped, and end its threads."""
        self.batch_database.close()
        # Without the database it simply goes silent.
        with suppress(*DATABASE_TROUBLE):
            self.database.run(self._sign_off, give_up=lambda: True)
        self.database.close()

    @property
    def may_take_over(self) -> bool:
        """Whether a lease that has run out shows that its holder is gone.

        After an outage every lease has run out, so holders first get time to store their replies.
        """
        now = time.monotonic()
        grace = self.lease_seconds / 2
        is_in_touch = now - self._beat_at < grace
        return is_in_touch and now - self._in_touch_since >= grace

    @contextmanager
    def renewing(self, claims: Claims) -> Iterator[None]:
        """Have the heartbeat keep these claims' leases alive."""
        self._claims.add(claims)
        try:
            yield
        finally:
            self._claims.discard(claims)

    def track_study(self, study: Study) -> None:
        """Take note of a running study, and forget its setbacks from before it was resumed."""
        self._runs[study.pk] = run_marker(study)
        for lane_key, setback in self._setbacks.copy().items():
            if setback.study_id == study.pk and setback.run != run_marker(study):
                self.clear_setback(lane_key)

    def is_avoiding(self, lane_key: LaneKey) -> bool:
        """Tell whether this worker has stepped aside from a lane too recently to try it again."""
        setback = self._setbacks.get(lane_key)
        if setback is None or not setback.is_final:
            return False
        return self._now() - setback.noted_at < _TRY_AGAIN_AFTER

    def note_setback(self, lane_key: LaneKey, cause: str, *, is_final: bool = False) -> None:
        """Have the next heartbeat say why the lane's work is not being done here.

        `is_final` says that the worker has given the work up, and is not just waiting.
        """
        study_id, model = lane_key
        earlier = self._setbacks.get(lane_key)
        now = self._now()
        self._setbacks[lane_key] = Setback(
            study_id,
            model,
            cause,
            run=self._runs.get(study_id, ""),
            since=earlier.since if earlier else now,
            noted_at=now,
            is_final=is_final or bool(earlier and earlier.is_final),
        )

    def clear_setback(self, lane_key: LaneKey) -> None:
        """Stop reporting a setback, since the lane's work is being done again."""
        self._setbacks.pop(lane_key, None)

    def step_aside(self, lane_key: LaneKey, cause: str) -> None:
        """Leave a lane's work to other workers or, if none could do it, pause the study."""
        if self.shares_work:
            logger.warning("This worker steps aside. %s", cause)
            self.note_setback(lane_key, cause, is_final=True)
            if self.database.run(partial(self._is_left_to_others, lane_key), self.stop.is_set):
                return
        else:
            self.clear_setback(lane_key)
        self.pause(lane_key.study_id, cause)

    def pause(self, study_id: int, cause: str) -> None:
        """Pause a study with a cause, once the database can be reached."""

        @sessions.worker_transaction()
        def mark_paused() -> None:
            states.mark_paused(study_id, cause)

        self.database.run(mark_paused, self.stop.is_set)

    def _is_left_to_others(self, lane_key: LaneKey) -> bool:
        """Publish this worker's setbacks, and tell whether another could do a lane's work.

        The other must be alive, serve the model, and not have stepped aside too.
        """
        study_id, model = lane_key
        # This comes before the others are read. Of two that step aside at once, one then sees both.
        self._write_row()
        study = Study.objects.filter(pk=study_id).first()
        if study is None:
            return True
        for worker in live_workers().filter(kind=Worker.Kind.CELERY).exclude(name=self.name):
            has_stepped_aside = any(
                setback.is_final
                and (setback.study_id, setback.model) == lane_key
                and setback.run == run_marker(study)
                for setback in setbacks_of(worker)
            )
            if serves(worker, model) and not has_stepped_aside:
                return True
        return False

    def _now(self) -> float:
        """Estimate the database's clock without asking it."""
        return time.monotonic() + self._clock_offset

    def _beat(self) -> None:
        """Say that this worker is alive, and renew its leases.

        Every few seconds it also frees frozen workers' locks, and prunes old setbacks and workers.
        """
        if self._has_signed_off:
            return
        is_due = time.monotonic() - self._written_at >= _WRITE_EVERY
        if is_due or self._status_columns() != self._written:
            self._write_row()
        if is_due:
            sessions.end_frozen_sessions()
            self._prune()
        now = database.now()
        self._clock_offset = now - time.monotonic()
        if time.monotonic() - self._beat_at >= self.lease_seconds / 2:
            self._in_touch_since = time.monotonic()
        self._beat_at = time.monotonic()
        for claims in self._claims.copy():
            claims.renew_if_due(now)
        if self._on_heartbeat:
            self._on_heartbeat()

    def _status_columns(self) -> dict[str, object]:
        """Return the columns of this worker's row that are written as soon as they change."""
        return {
            "state": Worker.State.STOPPING if self.stop.is_set() else Worker.State.WORKING,
            "setbacks": [asdict(setback) for setback in self._setbacks.copy().values()],
            "waiting": self.waiting,
        }

    def _write_row(self) -> None:
        """Write this worker's row."""
        status = self._status_columns()
        now = database.now()
        planned_at = now - (time.monotonic() - self.planned_at)
        columns = {
            "kind": self._kind,
            "model": self._local_model,
            "seen_at": now,
            "planned_at": planned_at,
            **status,
        }
        # This is outside any transaction, so that a worker cannot freeze with its row locked.
        if not Worker.processes.filter(name=self.name).update(**columns):
            Worker.processes.bulk_create([Worker(name=self.name, **columns)], ignore_conflicts=True)
        self._written = status
        self._written_at = time.monotonic()

    def _prune(self) -> None:
        """Drop old setbacks, and delete the rows of workers that have long been silent."""
        long_ago = self._now() - REMEMBERED_FOR
        for lane_key, setback in self._setbacks.copy().items():
            if setback.noted_at < long_ago:
                self.clear_setback(lane_key)
        gone = Worker.processes.filter(seen_at__lt=database.now() - REMEMBERED_FOR)
        if gone.exists():
            gone.delete()

    def _sign_off(self) -> None:
        """Mark this worker's row as stopped or, for a command, delete it."""
        row = Worker.processes.filter(name=self.name)
        if self._kind == Worker.Kind.COMMAND:
            row.delete()
        else:
            # The row stays for a while, to show since when its work has been left undone.
            row.update(state=Worker.State.STOPPED, seen_at=database.now(), waiting=[])
        self._has_signed_off = True
