"""Adding jobs, leasing them, and storing how they ended."""

import json
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from django.db import IntegrityError, transaction
from django.db.models import F, Model, QuerySet

from generation.models import Study
from persona_core import advice, database, statements
from persona_core.errors import FoilError
from persona_core.strict_json import as_json
from persona_core.text.characters import storable
from persona_site.jobs import sessions
from persona_site.models import Job, StoredFile, User

LEASE_SECONDS = 10.0
MOST_ATTEMPTS = 3
KEPT_SECONDS = 3600.0
_NEVER_ENDED = (
    f"Nothing was changed. This work was started {MOST_ATTEMPTS} times and never ended, as "
    "happens when memory or disk space runs out. The server's log may say more."
)


class LeaseLost(Exception):
    """Another runner has taken the job over, or the job has been purged."""


class JobFailed(FoilError):
    """The error with which a job ended. It has that error's message, code, option and details."""


class JobBroke(FoilError):
    """A failure that is no fault of the request."""

    code = "job_broke"


@dataclass(frozen=True)
class Request:
    """An operation and its arguments, ready to be stored."""

    operation: str
    title: str
    arguments: str
    study: Study | None
    only_reads: bool
    needs_the_site: bool


def enqueue(
    request: Request,
    user: User | None,
    *,
    key: str | None = None,
    context: Mapping[str, Any] | None = None,
    kept_seconds: float = KEPT_SECONDS,
) -> Job:
    """Store a job, unless one with the same key stands in for it.

    A job that changes something is done once for each key. One that only reads is shared until it
    has ended.
    """
    same_key = Job.objects.filter(key=key) if key else Job.objects.none()
    if request.only_reads:
        same_key = same_key.filter(state=Job.State.OPEN)
    earlier = same_key.first()
    if earlier:
        return earlier

    now = database.now()
    try:
        with database.brief_transaction(for_a_rater=False):
            return same_key.first() or Job.objects.create(
                operation=request.operation,
                title=request.title,
                request=request.arguments,
                context=json.dumps(context or {}),
                key=key,
                user=user,
                study=request.study,
                only_reads=request.only_reads,
                needs_the_site=request.needs_the_site,
                kept_seconds=kept_seconds,
                available_at=now,
                created_at=now,
            )
    except IntegrityError:
        # Another process stored the same job at the same moment.
        earlier = Job.objects.filter(key=key).order_by("created_at").last() if key else None
        if earlier is None:
            raise
        return earlier


def open_jobs() -> QuerySet[Job]:
    """Return the jobs that are waiting or running, oldest first."""
    return Job.objects.filter(state=Job.State.OPEN).order_by("created_at")


def any_open() -> bool:
    """Tell whether any job is open. Runners ask this many times a second, so it is plain SQL."""
    query = f"SELECT 1 FROM {Job._meta.db_table} WHERE state = %s LIMIT 1"
    return bool(statements.rows(query, Job.State.OPEN.value))


def lease_one(among: QuerySet[Job], *, due_for: float = 0) -> Job | None:
    """Lease the oldest of these open jobs that nobody has held for `due_for` seconds.

    A job that has used up its attempts is marked as failed instead.
    """
    candidates = list(among.values_list("id", "token", "available_at", "attempts"))
    if not candidates:
        return None
    now = database.now()
    for job_id, old_token, available_at, attempts in candidates:
        # A lease that ends too far ahead was given before the clock was set back.
        if now - due_for < available_at < now + 2 * LEASE_SECONDS:
            continue
        token = secrets.token_hex(16)
        unchanged = open_jobs().filter(pk=job_id, token=old_token, available_at=available_at)
        if old_token and unchanged.exists():
            sessions.end_sessions_of(old_token)
        with sessions.runner_transaction():
            is_won = unchanged.update(
                token=token, available_at=now + LEASE_SECONDS, attempts=attempts + 1, progress=""
            )
            if not is_won:
                continue
            job = Job.objects.get(pk=job_id)
            # The files of an earlier attempt are swept.
            job.files.update(job=None)
            if attempts < MOST_ATTEMPTS:
                return job
            fail(job, JobBroke(_NEVER_ENDED))
    return None


def renew(job: Job, progress: str) -> bool:
    """Extend a job's lease and note its progress. Return False if it is no longer the caller's."""
    with sessions.runner_transaction():
        _held(job).update(available_at=database.now() + LEASE_SECONDS, progress=storable(progress))
    return Job.objects.filter(pk=job.pk, token=job.token).exists()


def release(job: Job, *, blameless: bool = False) -> None:
    """Let another runner start a job afresh. If it is blameless, that uses up no attempt."""
    attempts = F("attempts") - 1 if blameless else F("attempts")
    with sessions.runner_transaction():
        _held(job).update(token="", available_at=database.now(), attempts=attempts)


def check_held(job: Job) -> None:
    """Raise LeaseLost unless the job is still open and the caller's."""
    if not _held(job).exists():
        raise LeaseLost


def finish(job: Job, result: object, study: Study | None = None) -> None:
    """Store a job's result.

    Call it in the transaction of the operation's last write, so that the job acts exactly once.
    """
    _end(job, Job.State.DONE, result, study_id=study.pk if study else job.study_id)


def fail(job: Job, error: FoilError) -> None:
    """Store the error with which a job has ended."""
    cause = {
        "message": error.message,
        "code": error.code,
        "option": error.option,
        "details": error.details,
    }
    _end(job, Job.State.FAILED, cause)


def result_of(job: Job) -> Any:
    """Return an ended job's result, or raise JobFailed."""
    result = json.loads(job.result, object_hook=advice.from_json)
    if job.state == Job.State.FAILED:
        failure = JobFailed(result["message"], code=result["code"], option=result["option"])
        failure.details = result["details"]
        raise failure
    return result


def keep_for(jobs: QuerySet[Job], seconds: float) -> None:
    """Have ended jobs, and their files, expire within so many seconds."""
    expires_at = database.now() + seconds
    with database.brief_transaction(for_a_rater=False):
        jobs.filter(expires_at__gt=expires_at).update(expires_at=expires_at)


def expired_jobs() -> QuerySet[Job]:
    """Return the ended jobs whose results are no longer to be kept."""
    return Job.objects.filter(expires_at__lt=database.now())


@transaction.atomic
def purge_jobs(study: Study, operations_to_keep: Collection[str]) -> None:
    """Forget every result that may hold something of a study or of its raters.

    A job with no study may hold it too, as when a file was previewed before the study was made
    from it.
    """
    for jobs in (Job.objects.filter(study=study), Job.objects.filter(study=None)):
        jobs = jobs.exclude(operation__in=operations_to_keep)
        jobs.exclude(state=Job.State.OPEN).only("id").delete()
        # One that is under way has read the old rows already, so it starts again.
        readings = jobs.filter(state=Job.State.OPEN, only_reads=True)
        StoredFile.objects.filter(job__in=readings).update(job=None)
        readings.update(token="", available_at=database.now(), attempts=0)


def _held(job: Job) -> QuerySet[Job]:
    """Select the job's row, but only while it is open and leased under the same token."""
    return Job.objects.filter(pk=job.pk, token=job.token, state=Job.State.OPEN)


def _end(job: Job, state: Job.State, result: object, **changes: Any) -> None:
    """Store how a job ended, or raise LeaseLost if it is no longer the caller's."""
    now = database.now()
    text = json.dumps(advice.to_json(as_json(result)), default=_id_of)
    ending = {
        "state": state,
        "result": text,
        "request": "",
        "ended_at": now,
        "expires_at": now + job.kept_seconds,
    }
    if not _held(job).update(**ending, **changes):
        raise LeaseLost


def _id_of(row: object) -> Any:
    """Return the id by which a result refers to a row of the database."""
    if not isinstance(row, Model):
        raise TypeError(f"A job's result cannot hold a {type(row).__name__}.")
    return row.pk
