"""Running the operation of a job that this process has leased, and storing how it ended."""

import json
import logging

from django.db import InterfaceError, OperationalError, transaction

from persona_core.errors import FoilError
from persona_site.installation.upgrades import file_error
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations.actors import Actor, NotAllowed
from persona_site.operations.registry import Effect, every_operation

logger = logging.getLogger(__name__)


def perform(job: Job) -> None:
    """Run a job's operation, and store its result or its error.

    If the database is out of reach this raises, and the job can be started again.
    """
    try:
        try:
            _run(job)
        except FoilError as error:
            queue.fail(job, error)
        except OSError as error:
            queue.fail(job, queue.JobBroke(str(file_error(error))))
        except (OperationalError, InterfaceError, queue.LeaseLost):
            raise
        except Exception as error:
            logger.exception("The job '%s' failed.", job.operation)
            cause = f"Nothing was changed, because of a fault in Foil ({type(error).__name__})."
            queue.fail(job, queue.JobBroke(f"{cause} The server's log has the details."))
    except queue.LeaseLost:
        # Another runner has taken the job over and does it all. Nobody sees what this one wrote.
        pass


def _run(job: Job) -> None:
    """Call a job's operation with its stored request, and store the result."""
    operation = every_operation().get(job.operation)
    if operation is None:
        raise FoilError(
            "Nothing was changed: this was asked of another version of Foil. Ask again."
        )
    actor = _actor_of(job)
    arguments = operation.arguments_from(json.loads(job.request))
    # The study is passed by position, as `requires_study_access` needs it.
    positional = []
    first_name = next(iter(arguments), None)
    if first_name == "study":
        positional.append(arguments.pop("study"))

    if operation.effect is Effect.WRITES:
        with transaction.atomic():
            queue.finish(job, operation(actor, *positional, **arguments))
        return
    result = operation(actor, *positional, **arguments)
    # The operation may have stored its result already, in the transaction of its last write.
    if not Job.objects.filter(pk=job.pk, token=job.token, state=Job.State.DONE).exists():
        queue.finish(job, result)


def _actor_of(job: Job) -> Actor:
    """Return whoever asked for the job, with the rights that they have now."""
    if job.user is None:
        return Actor("Foil", job=job)
    if not job.user.is_active or not job.user.does_research:
        raise NotAllowed(
            "Nothing was changed: the account that asked for this can no longer work on studies."
        )
    return Actor(str(job.user), job.user, job)
