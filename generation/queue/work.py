"""Runs one lane from start to end, on any kind of worker.

A lane is a thread that works on one study's calls to one model.
"""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from django.db import connection

from generation.backends.providers import provider_for
from generation.models import Study, Usage
from generation.queue import local_lane
from generation.queue.api_lane import ApiLane
from generation.queue.assignment import Assignment
from generation.queue.batch_jobs import can_batch
from generation.queue.claims import Claims
from generation.queue.faults import ANY_FAULT, DATABASE_TROUBLE, StudyMustPause, describe
from generation.queue.presence import LaneKey, Presence
from generation.queue.sessions import worker_transaction
from persona_core.errors import FoilError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Checks:
    """Checks that need to know about judges, which this package does not.

    Each returns a cause, or None.
    """

    # Why this worker must not call a model for a study.
    check_model: Callable[[Study, str], str | None]
    # Why the study should pause, given a model and the ids of its newly answered calls.
    check_replies: Callable[[Study, str, list[int]], str | None]


def work(lane_key: LaneKey, worker: Presence, checks: Checks, must_yield: threading.Event) -> None:
    """Answer a study's open calls to a model. Safe to start at any time, any number of times.

    It ends early once `must_yield` is set, so that another lane can have its place. After a fault,
    the work is left to other workers or, if none could do it, the study is paused.
    """
    study_id, model = lane_key
    try:
        try:
            _answer_calls(lane_key, worker, checks, must_yield)
        except DATABASE_TROUBLE:
            raise
        except StudyMustPause as cause:
            worker.pause(study_id, str(cause))
        except ANY_FAULT as error:  # Starting again would meet the same fault, for ever.
            if not isinstance(error, FoilError):
                logger.exception("Work on %s failed.", model)
            worker.step_aside(lane_key, describe(error, f"Work on {model}"))
    except DATABASE_TROUBLE:
        logger.warning(
            "The database is out of reach. Work on %s starts again when it is back.", model
        )
    finally:
        connection.close()


def _answer_calls(
    lane_key: LaneKey, worker: Presence, checks: Checks, must_yield: threading.Event
) -> None:
    """Run a lane under leases, and give back the calls that it leaves unanswered.

    The study is paused if its budget or its first replies gave a cause for that.
    """
    study_id, model = lane_key
    study = worker.database.run(
        partial(_prepare_lane, lane_key, worker, checks), worker.stop.is_set
    )
    if study is None:
        return
    claims = Claims(
        study_id, model, worker.lease_seconds, partial(checks.check_replies, study, model)
    )
    assignment = Assignment(study, claims, worker, must_yield)
    try:
        with worker.renewing(claims):
            _run_lane(assignment)
    finally:
        if claims.pause_cause:
            worker.pause(study_id, claims.pause_cause)
        worker.database.run(claims.release, worker.stop.is_set)


def _prepare_lane(lane_key: LaneKey, worker: Presence, checks: Checks) -> Study | None:
    """Return the study if it is running, and make ready to call its model.

    The worker forgets its failures in the study's earlier runs, and the row that counts the
    model's usage is created. Raises FoilError if the model must not be called here.
    """
    running = Study.objects.filter(pk=lane_key.study_id, state=Study.State.RUNNING)
    study = running.select_related("revision").first()
    if study is None:
        return None
    worker.track_study(study)
    cause = checks.check_model(study, lane_key.model)
    if cause:
        raise FoilError(cause)
    with worker_transaction():
        Usage.objects.get_or_create(study=study, model=lane_key.model)
    return study


def _run_lane(assignment: Assignment) -> None:
    """Run the kind of lane that suits the model and the study: local, in batches, or by API."""
    study = assignment.study
    model = assignment.model
    if provider_for(model).local:
        local_lane.run(assignment)
        return

    in_database = partial(assignment.worker.database.run, give_up=assignment.worker.stop.is_set)
    wants_batches = study.batch and can_batch(model)
    # Jobs from before batches were turned off still hold calls, which only the batch lane frees.
    if wants_batches or in_database(study.batch_jobs.filter(model=model).exists):
        # OpenAI's SDK takes a second to import.
        from generation.queue.batch_lane import BatchLane

        in_database(partial(BatchLane, assignment)).run()
    else:
        in_database(partial(ApiLane, assignment)).run()
