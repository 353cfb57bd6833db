"""Which calls are in which batch. A call in a batch is held under a lease that never runs out."""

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
MOST_CALLS, MOST_BYTES = 50_000, 190_000_000


class Candidate(NamedTuple):
    id: int
    # The most that it can use.
    prompt_tokens: int
    completion_tokens: int


def can_batch(model: str) -> bool:
    return is_openai_compatible(model) and service_of(model).has_batches


def due(study: Study, model: str, *, take_over: bool) -> QuerySet[Call]:
    """Return the calls that could go in a batch. Without `take_over`, those under a lapsed lease are left out."""
    calls = study.calls.filter(model=model, state=Call.State.OPEN, available_at__lte=database.now())
    return calls if take_over else calls.filter(token="")


def held_by(job: BatchJob) -> QuerySet[Call]:
    return Call.objects.filter(
        study_id=job.study_id, model=job.model, state=Call.State.OPEN, token=job.token
    )


def in_pages(calls: QuerySet[Call]) -> Iterator[list[Claimed]]:
    last = 0
    while ids := list(calls.filter(id__gt=last).order_by("id").values_list("id", flat=True)[:200]):
        with worker_transaction(patient=True):
            page = read_calls(ids)
        yield page
        last = ids[-1]


@worker_transaction(patient=True)
def form(study: Study, model: str, candidates: Sequence[Candidate]) -> BatchJob | None:
    """As many as fit in the budget even if every reply runs to its limit, since a batch cannot be stopped in time."""
    if (now := lock(study.pk)) is None or now.state != Study.State.RUNNING:
        return None
    lock_budget(now)
    left, price = (
        left_of_budget(now),
        price_of(now.design, model) if now.design.budget.money else None,
    )
    taken, most, is_alone = (
        list[int](),
        {"calls": 0.0, "tokens": 0.0, "money": 0.0},
        not now.batch_jobs.exists(),
    )
    for pk, read, written in candidates:
        own = {
            "calls": 1,
            "tokens": read + written,
            "money": BATCH_SHARE * price.of(read, written) if price else 0,
        }
        # One call always goes, or the last of a budget could never be spent.
        if any(most[name] + own[name] > left[name] for name in left) and (taken or not is_alone):
            break
        taken.append(pk)
        most = {name: most[name] + own[name] for name in most}
    token, free = secrets.token_hex(16), due(study, model, take_over=True)
    calls = sum(
        free.filter(id__in=ids).update(token=token, available_at=IN_A_BATCH)
        for ids in database.chunks(taken, 900)
    )
    if not calls:
        return None
    return study.batch_jobs.create(
        model=model,
        token=token,
        calls=calls,
        tokens=int(most["tokens"]),
        money=most["money"],
        created_at=database.now(),
    )


@worker_transaction(patient=True)
def dissolve(job: BatchJob) -> None:
    """Its unanswered calls go back on the queue."""
    held_by(job).update(token="", available_at=0)
    BatchJob.objects.filter(pk=job.pk).delete()


@worker_transaction(patient=True)
def dissolve_if_unchanged(job: BatchJob) -> bool:
    """Dissolve a job that has no batch, unless another worker has meanwhile asked the provider to start one."""
    unchanged = BatchJob.objects.filter(pk=job.pk, attempted_at=job.attempted_at, remote_id="")
    if not unchanged.select_for_update().exists():
        return False
    dissolve(job)
    return True
