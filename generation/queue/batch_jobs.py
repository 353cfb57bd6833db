"""Which calls are in which of a provider's batches.

A job is Foil's row for one batch. It holds its calls under a lease that never runs out, by writing
its token on them.
"""

import secrets
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from django.db.models import QuerySet

from generation.backends.names import service_of
from generation.backends.providers import is_openai_compatible
from generation.models import BatchJob, Call, Study
from generation.queue.budget import left_of_budget, lock_budget
from generation.queue.claims import IN_A_BATCH, Claimed, read_calls
from generation.queue.sessions import worker_transaction
from generation.queue.states import lock
from generation.studyfile.prices import BATCH_SHARE, price_of
from persona_core import database

# The provider's limits are 50,000 requests and 200 MB.
MAX_CALLS = 50_000
MAX_BYTES = 190_000_000
_PAGE_SIZE = 200


class Candidate(NamedTuple):
    """A call that could go in a batch, with the most tokens that it can use."""

    id: int
    prompt_tokens: int
    completion_tokens: int


def can_batch(model: str) -> bool:
    """Tell whether a model's server may have OpenAI's batch endpoint."""
    return is_openai_compatible(model) and service_of(model).has_batches


def due(study: Study, model: str, *, take_over: bool) -> QuerySet[Call]:
    """Return the calls that could go in a batch.

    `take_over` adds those whose lease by another worker has run out.
    """
    calls = study.calls.filter(model=model, state=Call.State.OPEN, available_at__lte=database.now())
    return calls if take_over else calls.filter(token="")


def held_by(job: BatchJob) -> QuerySet[Call]:
    """Return a job's calls that have no answer yet."""
    return Call.objects.filter(
        study_id=job.study_id, model=job.model, state=Call.State.OPEN, token=job.token
    )


def in_pages(calls: QuerySet[Call]) -> Iterator[list[Claimed]]:
    """Read calls with their requests, a few hundred at a time."""
    last_id = 0
    while True:
        later_calls = calls.filter(id__gt=last_id).order_by("id")
        ids = list(later_calls.values_list("id", flat=True)[:_PAGE_SIZE])
        if not ids:
            return
        with worker_transaction(patient=True):
            page = read_calls(ids)
        yield page
        last_id = ids[-1]


@worker_transaction(patient=True)
def create_job(study: Study, model: str, candidates: Sequence[Candidate]) -> BatchJob | None:
    """Make a job of as many candidates as the budget allows. Returns None if it would be empty."""
    current = lock(study.pk)
    if current is None or current.state != Study.State.RUNNING:
        return None
    lock_budget(current)
    call_ids, ceiling = _within_budget(current, model, candidates)

    token = secrets.token_hex(16)
    free_calls = due(study, model, take_over=True)
    call_count = 0
    for ids in database.chunks(call_ids, 900):
        call_count += free_calls.filter(id__in=ids).update(token=token, available_at=IN_A_BATCH)
    if not call_count:
        return None
    return study.batch_jobs.create(
        model=model,
        token=token,
        calls=call_count,
        tokens=int(ceiling["tokens"]),
        money=ceiling["money"],
        created_at=database.now(),
    )


def _within_budget(
    study: Study, model: str, candidates: Sequence[Candidate]
) -> tuple[list[int], dict[str, float]]:
    """Return the ids of the first candidates that fit in the budget, and the most they can cost.

    Every reply is taken to run to its limit, since a batch cannot be stopped in time.
    """
    left = left_of_budget(study)
    price = price_of(study.design, model) if study.design.budget.money else None
    has_other_batches = study.batch_jobs.exists()
    call_ids: list[int] = []
    ceiling = {"calls": 0.0, "tokens": 0.0, "money": 0.0}
    for call_id, prompt_tokens, completion_tokens in candidates:
        cost = {
            "calls": 1,
            "tokens": prompt_tokens + completion_tokens,
            "money": BATCH_SHARE * price.of(prompt_tokens, completion_tokens) if price else 0,
        }
        is_too_much = any(ceiling[limit] + cost[limit] > left[limit] for limit in left)
        # One call always goes, or the last of a budget could never be spent.
        if is_too_much and (call_ids or has_other_batches):
            break
        call_ids.append(call_id)
        for limit in ceiling:
            ceiling[limit] += cost[limit]
    return call_ids, ceiling


@worker_transaction(patient=True)
def dissolve(job: BatchJob) -> None:
    """Delete a job, and put its unanswered calls back on the queue."""
    held_by(job).update(token="", available_at=0)
    BatchJob.objects.filter(pk=job.pk).delete()


@worker_transaction(patient=True)
def dissolve_if_unchanged(job: BatchJob) -> bool:
    """Dissolve a job that has no batch, unless another worker has since tried to start one."""
    unchanged = BatchJob.objects.filter(pk=job.pk, attempted_at=job.attempted_at, remote_id="")
    if not unchanged.select_for_update().exists():
        return False
    dissolve(job)
    return True
