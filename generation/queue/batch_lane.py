"""Sends one study's calls to one model in batches, and collects the results.

A lane is the thread that does this for one worker. A batch is the provider's, and a job is Foil's
row for it. A job is withdrawn when its batch is no longer wanted, and dissolved when it is deleted
and its unanswered calls go back on the queue.

Every step is stored before the next is taken, so any worker can carry on from any point: a job
takes its calls, their file is uploaded, the attempt is noted, the batch is started, and its id is
stored.

An attempt with no id may or may not have reached the provider, whose list of batches settles that.
If it does not show up there, its file is deleted before its calls go out again, so that it cannot
start later.
"""

import asyncio
import tempfile
import time
from contextlib import closing
from typing import Any

from django.db.models import QuerySet
from openai.types import Batch

from generation.backends.api import read_response, request_body
from generation.backends.base import Failure, Request, Result
from generation.backends.batches import ENDED, BatchService, BatchTrouble, Line, input_line
from generation.models import BatchJob, Call, Study
from generation.queue import batch_jobs
from generation.queue.askers import Askers
from generation.queue.assignment import Assignment
from generation.queue.budget import budget_problem
from generation.queue.claims import Finished
from generation.queue.faults import StudyMustPause
from generation.queue.sessions import worker_transaction
from persona_core import database
from persona_core.errors import FoilError

# The most calls in a model's first batch. Nothing more is sent until it has come back, in case
# every reply is useless.
FIRST_BATCH = 500
_ROUND_SECONDS = 1.0
# How long an attempt gets to show up among the provider's batches, which can take minutes.
_GRACE_SECONDS = 30 * 60
_UNCONFIRMED = (
    "sent, but the provider has not confirmed it. "
    "It is given 30 minutes, so as not to be paid for twice"
)
# Few texts take more tokens than this, in any script.
_BYTES_PER_TOKEN = 2
_TOKENS_AROUND_A_MESSAGE = 8
# The states in which it is too late to cancel a batch.
_CANCELLING = ("cancelling", "finalizing", *ENDED)


class BatchLane:
    """Forms a study's batches for one model, and sees each through to its results."""

    def __init__(self, assignment: Assignment) -> None:
        self._assignment = assignment
        self._claims = assignment.claims
        self._worker = assignment.worker
        self._model = assignment.model
        self._service = BatchService(self._model)
        self._askers = Askers(assignment.study, self._model)
        self._jobs = assignment.study.batch_jobs.filter(model=self._model).order_by("id")
        # Lowered when the provider's queue for this account is full.
        self._max_queued_calls: int | None = None
        # How many calls were due in the last round.
        self._due_before = 0
        self._began_at = time.monotonic()

    def run(self) -> None:
        """Work until nothing is left to do. Raises FoilError if the work cannot go on."""
        with closing(self._service):
            while self._worker.batch_database.run(self._run_round, self._worker.stop.is_set):
                time.sleep(_ROUND_SECONDS)

    def _run_round(self) -> bool:
        """Move each job on, and create the next. Return False when there is no more to do.

        If the study is cancelled, or has turned batches off, its jobs are withdrawn.
        """
        if self._assignment.should_stop():
            return False
        study = Study.objects.select_related("revision").filter(pk=self._claims.study_id).first()
        if study and study.state == Study.State.CANCELLED:
            withdraw(study, self._model)
        if study is None or study.state != Study.State.RUNNING:
            return False
        if not study.batch:
            # Batches have been turned off, so the lane stays only to wind up those that exist.
            withdrawn_jobs = self._jobs.update(withdrawn=True)
            if not withdrawn_jobs:
                return False
        for job in self._jobs.all():
            self._advance_if_due(job)
        if not self._claims.any_open() and not self._jobs.exists():
            return False
        due = self._due(study).count()
        # Calls are still being planned while their number changes from one round to the next.
        if due and due == self._due_before and study.batch:
            self._create_job(study)
        self._due_before = due
        return True

    def _due(self, study: Study) -> QuerySet[Call]:
        return batch_jobs.due(study, self._model, take_over=self._worker.may_take_over)

    def _create_job(self, study: Study) -> None:
        """Make a job of the calls that are due, unless it has to wait for earlier batches.

        Raises StudyMustPause if the budget allows no call and no batch is left to wait for.
        """
        cause = budget_problem(study, self._model)
        if cause:
            if study.batch_jobs.exists():
                return
            raise StudyMustPause(cause)
        is_first = not study.usage.filter(model=self._model, calls__gt=0).exists()
        if (is_first or self._max_queued_calls) and self._jobs.exists():
            return
        max_calls = FIRST_BATCH if is_first else batch_jobs.MAX_CALLS
        if self._max_queued_calls:
            max_calls = min(max_calls, self._max_queued_calls)
        batch_jobs.create_job(study, self._model, self._candidates(study, max_calls))

    def _candidates(self, study: Study, max_calls: int) -> list[batch_jobs.Candidate]:
        """Return as many due calls as one batch can hold, with the most tokens that each can use.

        The server is first probed for what they need, since that shapes their requests.
        """
        candidates: list[batch_jobs.Candidate] = []
        file_size = 0
        for page in batch_jobs.in_pages(self._due(study)):
            self._probe_capabilities([call.request for call in page])
            for call in page:
                file_size += len(input_line(call.id, self._body(call.request)))
                is_full = len(candidates) >= max_calls or file_size > batch_jobs.MAX_BYTES
                if candidates and is_full:
                    return candidates
                prompt_tokens = _max_prompt_tokens(call.request)
                room = self._askers.for_request(call.request).capabilities.thinking_room or 0
                completion_tokens = call.request.max_tokens + room
                candidates.append(batch_jobs.Candidate(call.id, prompt_tokens, completion_tokens))
        return candidates

    def _probe_capabilities(self, requests: list[Request]) -> None:
        """Find out by trial calls what the server accepts for these requests, and store that.

        Raises FoilError if the findings rule the study out.
        """

        async def probe_and_close() -> str | None:
            try:
                return await self._askers.probe_capabilities(requests)
            finally:
                await self._askers.aclose()

        cause = asyncio.run(probe_and_close())
        self._askers.save_findings()
        if cause:
            raise FoilError(cause)

    def _body(self, request: Request) -> dict[str, Any]:
        """Return a request as the JSON that goes in a batch."""
        asker = self._askers.for_request(request)
        return request_body(self._service.endpoint, asker.capabilities, asker.as_sent(request))

    def _advance_if_due(self, job: BatchJob) -> None:
        """Move a job on if it is due for a look.

        Passing trouble with the provider is noted in the job's status, and a refusal is raised.
        """
        now = database.now()
        # The wait between looks is a tenth of the job's age, up to a minute. After a resumption
        # the age counts from then, since an old job may only now be getting under way.
        watched_for = min(now - job.created_at, time.monotonic() - self._began_at)
        if 0 <= now - job.checked_at < min(watched_for / 10, 60):
            return
        _job_query(job).update(checked_at=now)
        try:
            self._advance(job)
        except BatchTrouble as trouble:
            if trouble.is_temporary and job.attempted_at and not job.remote_id:
                _job_query(job).update(status=_UNCONFIRMED)
            elif trouble.is_temporary:
                _job_query(job).update(status=f"out of reach ({trouble})")
            # A conflict (409) is no refusal. The next look shows what state the batch is in.
            elif trouble.status != 409:
                raise self._give_up(job, trouble) from None

    def _advance(self, job: BatchJob) -> None:
        """Start a job's batch or look at it, cancel it if withdrawn, and collect it if ended."""
        batch = self._service.fetch(job.remote_id) if job.remote_id else self._submit(job)
        if not batch:
            return
        if job.withdrawn and batch.status not in _CANCELLING:
            batch = self._service.cancel(batch.id)
        job.remote_id = batch.id
        self._worker.clear_setback(self._assignment.lane_key)
        status = str(batch.status).replace("_", " ")[:40]
        _job_query(job).update(remote_id=batch.id, status=status)
        if batch.status in ENDED:
            self._collect(job, batch)

    def _give_up(self, job: BatchJob, trouble: BatchTrouble) -> FoilError:
        """Dissolve a job that the provider refuses, where that is safe, and return the error."""
        if job.remote_id or job.attempted_at:
            cause = f"A batch for {self._model} cannot be fetched (HTTP {trouble.status})."
            if job.withdrawn and trouble.status == 404:
                batch_jobs.dissolve(job)
                return StudyMustPause(
                    f"{cause} The provider no longer has it, so its calls will be sent again."
                )
            # It may be running, or be another account's. Only its owner can say that it is lost.
            return FoilError(
                f"{cause} Check that the key is the one that sent it. "
                "To send its calls again, cancel and resume the study."
            )
        batch_jobs.dissolve_if_unchanged(job)
        if trouble.status in (404, 405):
            return FoilError(
                f"The server of {self._model} takes no batches. Turn the option 'batch' off."
            )
        return FoilError(f"{self._model} refused a batch. {trouble}")

    def _submit(self, job: BatchJob) -> Batch | None:
        """Take a job's next step towards a batch. Returns the batch once there is one."""
        if job.attempted_at:
            return self._look_for_attempt(job)
        if job.withdrawn:
            batch_jobs.dissolve_if_unchanged(job)
            return None
        if not job.file_id and not self._upload(job):
            return None
        # Of several workers, only the one that changes the row goes on.
        # An upload is slow, so the study may have been paused since the round began.
        unsent = _job_query(job).filter(attempted_at=0, withdrawn=False)
        now = database.now()
        is_running = Study.objects.filter(pk=job.study_id, state=Study.State.RUNNING).exists()
        if not is_running or not unsent.update(attempted_at=now):
            return None
        job.attempted_at = now
        try:
            return self._service.start(job.file_id)
        except BatchTrouble as trouble:
            if trouble.had_no_effect:
                _job_query(job).filter(attempted_at=now, remote_id="").update(attempted_at=0)
                job.attempted_at = 0
            raise

    def _look_for_attempt(self, job: BatchJob) -> Batch | None:
        """Find the batch of an attempt that got no answer. If none comes, give its calls back."""
        found = self._service.find(job.file_id, job.created_at)
        if found:
            return found
        if database.now() - job.attempted_at < _GRACE_SECONDS:
            _job_query(job).filter(remote_id="").update(status=_UNCONFIRMED)
            return None
        self._service.discard(job.file_id)
        found = self._service.find(job.file_id, job.created_at)
        if not found:
            batch_jobs.dissolve_if_unchanged(job)
        return found

    def _upload(self, job: BatchJob) -> bool:
        """Upload a job's calls as a file. Returns False if another worker's file came first."""
        askers_with_room = set()
        with tempfile.TemporaryFile() as lines:
            for page in batch_jobs.in_pages(batch_jobs.held_by(job)):
                for call in page:
                    lines.write(input_line(call.id, self._body(call.request)))
                    asker = self._askers.for_request(call.request)
                    if asker.capabilities.thinking_room:
                        askers_with_room.add(asker.key)
            lines.seek(0)
            job.file_id = self._service.upload(lines)
        job.with_room = sorted(askers_with_room)
        without_a_file = _job_query(job).filter(file_id="")
        return bool(without_a_file.update(file_id=job.file_id, with_room=job.with_room))

    def _collect(self, job: BatchJob, batch: Batch) -> None:
        """Store an ended batch's results and dissolve its job. Raises any cause for pausing."""
        cause = ""
        for lines in database.chunks(self._service.results(batch), 200):
            answered = {line.call_id: line for line in lines if line.status}
            cause = self._store(job, answered) or cause
        if batch.status == "failed":
            cause = self._handle_failed_batch(job, self._service.causes(batch))
        elif batch.status == "cancelled":
            if not cause and not job.withdrawn:
                cause = f"A batch for {self._model} was cancelled at the provider."
        else:
            message = f"The batch was {batch.status} without an answer to this call."
            unanswered = Failure("transient", message)
            for page in batch_jobs.in_pages(batch_jobs.held_by(job)):
                self._claims.save([Finished(call, unanswered) for call in page], job.token)
        batch_jobs.dissolve(job)
        cause = cause or self._claims.pause_cause
        if cause:
            raise StudyMustPause(cause)

    def _handle_failed_batch(self, job: BatchJob, causes: str) -> str:
        """Return why to pause after a failed batch or, if the provider's queue was full, nothing.

        In that case later batches are made smaller, and go one at a time. A batch that fails has
        not been run, and costs nothing.
        """
        others = self._jobs.exclude(pk=job.pk).exists()
        if "token_limit_exceeded" in causes and (others or job.calls > 1):
            self._max_queued_calls = job.calls if others else job.calls // 2
            return ""
        return f"The provider refused a batch for {self._model} ({causes})."

    @worker_transaction(patient=True)
    def _store(self, job: BatchJob, lines: dict[int, Line]) -> str:
        """Store some of a batch's results, and return any cause for pausing.

        Only calls that are still the job's are stored, so nothing is ever counted twice.
        """
        finished = []
        cause = ""
        calls = batch_jobs.held_by(job).filter(id__in=lines).select_for_update()
        for page in batch_jobs.in_pages(calls):
            for call in page:
                result = self._result_of(job, call.request, lines[call.id])
                if isinstance(result, Failure) and result.kind == "blocked":
                    cause = f"{self._model}: {result.message}"
                    finished.append(Finished(call, result, blameless=True))
                else:
                    finished.append(Finished(call, result))
        self._claims.save(finished, job.token)
        self._askers.save_findings()
        return cause

    def _result_of(self, job: BatchJob, request: Request, line: Line) -> Result:
        """Read a line of a batch's output as if it were the response to a single call."""
        sent = self._body(request)
        result = read_response(self._service.endpoint, sent, request, line.status, line.body, {})
        had_room = self._askers.for_request(request).key in job.with_room
        return self._askers.learn_from(request, result, had_room=had_room)


def withdraw(study: Study, model: str | None = None) -> list[str]:
    """Cancel a study's batches at the provider. Returns a sentence for each that may still run.

    What they have answered is collected if the study is resumed.
    """
    jobs = study.batch_jobs.filter(model=model) if model else study.batch_jobs.all()
    jobs.update(withdrawn=True)
    problems = []
    for job in jobs.exclude(attempted_at=0).exclude(status__in=_CANCELLING):
        try:
            if not _cancel_at_provider(job):
                problems.append(
                    f"A batch for {job.model} was sent and not confirmed. "
                    "Look for it at the provider."
                )
        except (FoilError, BatchTrouble) as error:
            problems.append(
                f"A batch for {job.model} may still be running, so cancel it at the provider. "
                f"{error}"
            )
    return problems


def _cancel_at_provider(job: BatchJob) -> bool:
    """Cancel a job's batch. Returns False if the provider does not list it."""
    with closing(BatchService(job.model)) as service:
        batch: Batch | None
        if job.remote_id:
            batch = service.fetch(job.remote_id)
        else:
            batch = service.find(job.file_id, job.created_at)
        if batch is None:
            # The provider may yet register it, and cannot run it without its file.
            service.discard(job.file_id)
            return False
        if batch.status not in _CANCELLING:
            _job_query(job).update(remote_id=batch.id, status=service.cancel(batch.id).status)
        return True


def _max_prompt_tokens(request: Request) -> int:
    """Return a safe upper estimate of a prompt's tokens."""
    return sum(
        len(message["content"].encode()) // _BYTES_PER_TOKEN + _TOKENS_AROUND_A_MESSAGE
        for message in request.messages
    )


def _job_query(job: BatchJob) -> QuerySet[BatchJob]:
    """Return a query for a job's row, to change some columns and no others."""
    return BatchJob.objects.filter(pk=job.pk)
