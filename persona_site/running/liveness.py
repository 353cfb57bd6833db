"""Whether work is moving, and if not, who or what it is waiting for.

A worker is a process that makes calls: a Celery worker, the site's, or a command such as
`foil run`. It also plans, which means storing a study's next calls, a round at a time. When some
work keeps failing it notes a setback, and may step aside to leave that work to other workers.
"""

from collections.abc import Iterator

from django.conf import settings
from django.db.models import QuerySet
from django.utils import timezone

from generation.backends.names import variable_prefix
from generation.backends.providers import provider_for
from generation.models import Pace, Study, Worker
from generation.queue.calls import models_with_work
from generation.queue.lanes import MAX_API_LANES
from generation.queue.presence import (
    PLANNING,
    REMEMBERED_FOR,
    WORKER_SILENCE,
    Setback,
    live_workers,
    run_marker,
    serves,
    setbacks_of,
)
from generation.queue.sessions import frozen_sessions
from persona_core import database
from persona_core.advice import Action, Advice

STALLED_AFTER_SECONDS = 30.0
# One round may have much to do, such as choosing the probes of a large study.
_HUNG_ROUND_SECONDS = 120.0
_PACE_IS_CURRENT_SECONDS = 30.0


def stalled_work() -> list[str]:
    """Return a sentence, with its cure, for each way in which studies have stood still."""
    studies = _studies_for_workers()
    if not studies:
        return []
    now = database.now()
    kind = Worker.Kind.CELERY if settings.REDIS_URL else Worker.Kind.SITE
    # One that has only just stopped or gone silent may be restarting.
    recent = list(Worker.processes.filter(kind=kind, seen_at__gt=now - STALLED_AFTER_SECONDS))
    stalls = []
    frozen = Worker.processes.filter(
        name__in=frozen_sessions().values(), seen_at__lt=now - STALLED_AFTER_SECONDS
    )
    for worker in frozen.order_by("name"):
        stalls.append(
            f"The worker {worker.name} is frozen while it holds a lock. "
            "End it, or start another worker."
        )
    if not recent and not settings.REDIS_URL:
        stalls.append(
            "The site's worker is not running, so its studies are not moving. Restart 'foil serve'."
        )
    elif not recent:
        stalls.append("No worker is running, so no study is moving. Start one with: foil worker")
    else:
        stalls += _planning_stalls(studies, recent, now)
        stalls += map(unserved_notice, _unserved(studies, recent))
    return stalls


def unattended_studies() -> list[Study]:
    """Return the studies that a command left running, if no command has a recent heartbeat."""
    if settings.REDIS_URL:
        return []
    if _command_workers().filter(seen_at__gt=database.now() - STALLED_AFTER_SECONDS).exists():
        return []
    return _running_for_a_while(Study.objects.filter(run_by_site=False, batch=False))


def has_a_command_died() -> bool:
    """Tell whether a command has gone silent.

    One that is stopped with Ctrl-C does not count, since it deletes its heartbeat's row.
    """
    return _command_workers().filter(seen_at__lt=database.now() - STALLED_AFTER_SECONDS).exists()


def unattended_notice(study: Study) -> str:
    """Say that no command is running a study, and how to resume it."""
    cause = f"No command is running '{study.name}' any more, so it is not moving. "
    return Advice(cause, Action("resume", study.name))


def worker_problems() -> list[str]:
    """Return a sentence for each worker that has lately stepped aside or gone silent."""
    problems = [_silence_notice(worker) for worker in _silent_workers()]
    for worker in live_workers().filter(kind=Worker.Kind.CELERY):
        problems += [_setback_notice(worker, setback) for setback in setbacks_of(worker)]
    return list(dict.fromkeys(problems))


def worker_notices(study: Study) -> list[str]:
    """Name the workers that have stepped aside from this study, or gone silent during its run."""
    notices = []
    for worker in live_workers():
        for setback in setbacks_of(worker):
            is_current = (setback.study_id, setback.run) == (study.pk, run_marker(study))
            # An embedded worker has nobody to step aside for, and its failing calls are reported
            # as such.
            if is_current and (worker.kind == Worker.Kind.CELERY or setback.model == PLANNING):
                notices.append(_setback_notice(worker, setback))
    if study.started_at and study.state in (Study.State.RUNNING, Study.State.PAUSED):
        for worker in _silent_workers():
            was_involved = worker.kind != Worker.Kind.SITE or study.run_by_site
            if was_involved and worker.seen_at > study.started_at.timestamp() - WORKER_SILENCE:
                notices.append(_silence_notice(worker))
    return notices


def waits(study: Study) -> Iterator[str]:
    """Say what a running study's calls wait for: a command, a busy worker or a rate limit."""
    if study.state != Study.State.RUNNING:
        return
    if study in unattended_studies():
        yield unattended_notice(study)
        return
    models = models_with_work(study)
    workers = list(live_workers())
    queued = []
    for model in models:
        serving = [worker for worker in workers if serves(worker, model)]
        if serving and all([study.pk, model] in worker.waiting for worker in serving):
            queued.append(model)
    for model in queued:
        if provider_for(model).local:
            yield (
                f"Its calls to {model} are waiting for their turn, "
                "since a worker runs one local model at a time."
            )
    remote = [model for model in queued if not provider_for(model).local]
    if remote:
        yield (
            f"Its calls to {', '.join(remote)} are waiting for their turn, since a worker calls "
            f"{MAX_API_LANES} models at a time and shares them among the running studies."
        )
    yield from _rate_limit_notices(models)


def unserved_models(study: Study) -> list[str]:
    """Return the models that a running study waits for, and that no Celery worker serves."""
    if not settings.REDIS_URL or study.state != Study.State.RUNNING:
        return []
    return _unserved([study], list(live_workers().filter(kind=Worker.Kind.CELERY)))


def unserved_notice(model: str) -> str:
    """Say that no worker serves a model, and how to start one."""
    option = f" --model {model}" if provider_for(model).local else ""
    return f"No worker serves {model}. Start one with: foil worker{option}"


def _studies_for_workers() -> list[Study]:
    """Return the studies that a worker has had half a minute to get on with.

    Without Redis that is only the site's, since a command runs what it has started.
    """
    studies = Study.objects.all() if settings.REDIS_URL else Study.objects.filter(run_by_site=True)
    return _running_for_a_while(studies)


def _command_workers() -> QuerySet[Worker]:
    return Worker.processes.filter(kind=Worker.Kind.COMMAND)


def _running_for_a_while(studies: QuerySet[Study]) -> list[Study]:
    """Return those of the studies that have been running for half a minute."""
    running = studies.filter(state=Study.State.RUNNING).exclude(revision=None).defer("source")
    now = timezone.now()
    return [
        study
        for study in running
        if (now - (study.started_at or study.created_at)).total_seconds() > STALLED_AFTER_SECONDS
    ]


def _planning_stalls(studies: list[Study], workers: list[Worker], now: float) -> list[str]:
    """Return a sentence if every worker's planning hangs, or for each study that none can plan."""
    if all(worker.seen_at - worker.planned_at > _HUNG_ROUND_SECONDS for worker in workers):
        names = ", ".join(sorted(worker.name for worker in workers))
        return [
            f"No round of planning has ended for minutes on {names}. "
            "Look in the log, and restart the worker."
        ]
    return [
        f"Planning keeps failing for '{study.name}'. Its status gives the cause. "
        "Correct that, or pause the study."
        for study in studies
        if all(_keeps_failing_to_plan(worker, study, now) for worker in workers)
    ]


def _keeps_failing_to_plan(worker: Worker, study: Study, now: float) -> bool:
    """Tell whether a worker has been failing to plan a study for half a minute."""
    for setback in setbacks_of(worker):
        is_planning = setback.study_id == study.pk and setback.model == PLANNING
        if is_planning and now - setback.since > STALLED_AFTER_SECONDS:
            return True
    return False


def _unserved(studies: list[Study], workers: list[Worker]) -> list[str]:
    """Return the models that these studies wait for, and that none of these workers serves."""
    models = sorted({model for study in studies for model in models_with_work(study)})
    return [model for model in models if not any(serves(worker, model) for worker in workers)]


def _silent_workers() -> list[Worker]:
    """Return the workers that froze or went silent in the last ten minutes.

    A silent one counts only if it is Celery's, or if it is the site's and has no successor.
    """
    now = database.now()
    remembered = Worker.processes.filter(seen_at__gt=now - REMEMBERED_FOR)
    has_site_worker = live_workers().filter(kind=Worker.Kind.SITE).exists()
    # A killed command shows in `unattended_studies`, and a site's worker may have been restarted.
    missed_kinds = [Worker.Kind.CELERY]
    if not has_site_worker:
        missed_kinds.append(Worker.Kind.SITE)

    silent = []
    for worker in remembered.exclude(state=Worker.State.STOPPED).order_by("name"):
        is_missed = worker.kind in missed_kinds and now - worker.seen_at > WORKER_SILENCE
        if is_missed or worker.state == Worker.State.FROZEN:
            silent.append(worker)
    return silent


def _silence_notice(worker: Worker) -> str:
    """Say that a worker has frozen or gone silent, and what to do about it."""
    if worker.state == Worker.State.FROZEN:
        trouble = "froze while it held a lock, which was taken from it"
    else:
        trouble = "has gone silent, so its calls go to any other worker"
    return f"The worker {worker.name} {trouble}. End it or restart it."


def _setback_notice(worker: Worker, setback: Setback) -> str:
    """Say what work a worker has left to others, and why."""
    work = "planning a study" if setback.model == PLANNING else setback.model
    return f"The worker {worker.name} stepped aside from {work}. It reported: {setback.cause}"


def _rate_limit_notices(models: list[str]) -> Iterator[str]:
    """Yield a sentence for each of these models, or their providers, that is called more slowly.

    A `Pace` has the seconds between requests for one scope, which is a model or a whole provider.
    """
    now = database.now()
    scopes = [*models, *map(variable_prefix, models)]
    for pace in Pace.objects.filter(scope__in=scopes, interval__gt=0).order_by("scope"):
        cause = f"{pace.scope} has asked for less traffic"
        if pace.held_until > now + 1:
            yield f"{cause}, so nothing is sent for {pace.held_until - now:,.0f} s."
        elif now - pace.updated_at > _PACE_IS_CURRENT_SECONDS:
            continue
        elif pace.scope in models:
            yield f"{cause}, so it gets about {60 / pace.interval:,.0f} requests a minute."
        else:
            yield f"Its calls are sent no faster than {pace.scope}_REQUESTS_PER_MINUTE allows."
