"""Taking calls off the queue under a lease, and writing back what came of them."""

import json
import math
import random
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import Count, F, QuerySet

from generation.backends.base import Failure, Reply, Request, Result
from generation.models import Call, Study, Usage
from generation.models.passages import whole_requests
from generation.queue import faults
from generation.queue.budget import budget_obstacle, has_budget, lock_budget, room_for
from generation.queue.endpoints import note
from generation.queue.sessions import worker_transaction
from persona_core import database
from persona_core.text.characters import storable

MAX_ATTEMPTS = 7
# On a failed call: it ran out of attempts, so the same request may yet succeed.
EXHAUSTED = "exhausted"
_FIRST_BACK_OFF = 0.5
_LONGEST_LEASE = 60
# The lease of a call that is in a batch.
IN_A_BATCH = 1e18
# Enough to reach a judge's first replies too, where one model does both kinds of work.
_VETTED = 3000

# Is given the ids of calls that have just been answered, and returns any cause for pausing.
Vet = Callable[[list[int]], str | None]


@dataclass(frozen=True)
class Claimed:
    id: int
    request: Request
    attempts: int


class Finished(NamedTuple):
    call: Claimed
    result: Result
    # A failure that is no fault of this call's uses up none of its attempts.
    blameless: bool = False


def read_calls(ids: Sequence[int]) -> list[Claimed]:
    """Read calls of one study with their requests, in the order of their ids. One that cannot be read fails alone."""
    claimed: list[Claimed] = []

    def read(some: Sequence[int]) -> None:
        rows = list(
            Call.objects.filter(id__in=some)
            .order_by("id")
            .values("id", "study_id", "request", "attempts")
        )
        requests = (
            whole_requests(rows[0]["study_id"], [row["request"] for row in rows]) if rows else []
        )
        pairs = zip(rows, requests, strict=True)
        claimed.extend(
            [Claimed(row["id"], Request(**request), row["attempts"]) for row, request in pairs]
        )

    for pk, error in faults.isolate(ids, read):
        cause = faults.describe(error, "Reading the stored request")
        Call.objects.filter(pk=pk).update(state=Call.State.FAILED, token="", error=cause)
    return claimed


class Claims:
    """One worker's hold on calls of one study and model. Its owner keeps the leases alive with `renew_if_due`."""

    def __init__(
        self, study_id: int, model: str, lease_seconds: float, vet: Vet | None = None
    ) -> None:
        self.study_id = study_id
        self.model = model
        # Why the study has to pause, once the budget or its first replies have given a reason.
        self.pause_cause = ""
        self._lease = lease_seconds
        self._vet = vet
        self._left_to_vet = _VETTED
        self._token = secrets.token_hex(16)
        self._held: set[int] = set()
        self._maybe_saved: set[int] = set()
        self._last_seen = math.inf
        self._renewed_at = 0.0

    def holds(self, call: Claimed) -> bool:
        """Whether the call was still this worker's at the last `take`."""
        return call.id in self._held

    def take(self, count: int, *, take_over: bool = True) -> list[Claimed] | None:
        """Return up to `count` calls that are due, or None once the study is to make no more.

        Without `take_over`, calls whose lease has run out are left to their holder.
        """
        now = database.now()
        self.renew_if_due(now)
        with worker_transaction():
            studies = Study.objects.filter(pk=self.study_id, state=Study.State.RUNNING)
            study = studies.select_related("revision").first()
            if study is None:
                return None
            if now < self._last_seen - 1:
                self._follow_the_clock(now)
            self._last_seen = now
            due = self._open().filter(model=self.model, available_at__lte=now).order_by("id")
            if not take_over:
                due = due.filter(token="")
            if count > 0 and has_budget(study) and due.exists():
                count = self._affordable(study, count, now if take_over else 0)
            claimed = self._lease_calls(due, count, now) if count > 0 else []
        self._held.update(call.id for call in claimed)
        return None if self.pause_cause and not claimed else claimed

    def renew_if_due(self, now: float) -> None:
        """Extend the leases, and forget the calls that another worker has taken over."""
        if 0 <= now - self._renewed_at < self._lease / 4:
            return
        held = self._held.copy()
        if held:
            with worker_transaction():
                mine = self._mine().filter(id__in=held)
                # Rows being saved are skipped, not waited for, which could deadlock.
                free = list(mine.select_for_update(skip_locked=True).values_list("id", flat=True))
                Call.objects.filter(id__in=free).update(available_at=now + self._lease)
                kept = set(mine.filter(available_at__gt=now).values_list("id", flat=True))
            self._held.difference_update(held - kept)
        self._renewed_at = now

    def release(self, calls: Sequence[Claimed] | None = None) -> None:
        """Put calls back on the queue at no cost to them: these, or else all that are held."""
        mine = (
            self._mine()
            if calls is None
            else self._mine().filter(id__in=[call.id for call in calls])
        )
        with worker_transaction():
            mine.update(token="", available_at=0)
        self._held.difference_update(
            self._held.copy() if calls is None else [call.id for call in calls]
        )

    def save(self, finished: Sequence[Finished], batch_token: str = "") -> None:
        """Store results and count what they cost. It can be repeated after the connection was lost."""
        ids = {result.call.id for result in finished}
        if not ids:
            return
        with worker_transaction():
            unsaved = sorted(self._not_yet_saved(finished), key=lambda result: result.call.id)
            unstorable = faults.isolate(unsaved, lambda results: self._store(results, batch_token))
            for result, error in unstorable:
                self._store([_as_unstorable(result, error)], batch_token)
            answered = [result.call.id for result in unsaved if isinstance(result.result, Reply)]
            if answered and (batch_token or self._left_to_vet > 0):
                self._vet_replies(answered)
            # If the connection is lost from here on, nobody can tell whether the commit went through.
            self._maybe_saved |= ids
        self._maybe_saved -= ids
        self._left_to_vet -= len(answered)
        self._held.difference_update(ids)

    def any_open(self) -> bool:
        return self._open().filter(model=self.model).exists()

    def _affordable(self, study: Study, count: int, leased_after: float) -> int:
        lock_budget(study)
        # Counted before the spending: a call saved in between is then counted twice, not missed.
        leased = self._open().filter(available_at__gt=leased_after).exclude(token="")
        under_way = dict(leased.values_list("model").annotate(Count("id")))
        cause = budget_obstacle(study, self.model)
        if cause:
            self.pause_cause = cause
            return 0
        return int(min(count, room_for(study, self.model, under_way)))

    def _lease_calls(self, due: QuerySet[Call], count: int, now: float) -> list[Claimed]:
        rows = due.select_for_update(skip_locked=True).values_list("id", "token")[:count]
        tokens = {pk: token for pk, token in rows if pk not in self._held}
        if not tokens:
            return []
        taken = Call.objects.filter(id__in=list(tokens))
        taken.update(token=self._token, available_at=now + self._lease)
        # A token that was left behind means that the last worker died, perhaps of this call.
        abandoned = [pk for pk, token in tokens.items() if token]
        if abandoned:
            Call.objects.filter(id__in=abandoned).update(attempts=F("attempts") + 1)
        claimed = read_calls(list(tokens))
        died = Failure("transient", "The worker stopped each time it took this call.")
        self._save_failures(
            [Finished(call, died) for call in claimed if call.attempts >= MAX_ATTEMPTS]
        )
        return [call for call in claimed if call.attempts < MAX_ATTEMPTS]

    def _not_yet_saved(self, finished: Sequence[Finished]) -> Sequence[Finished]:
        in_doubt = self._maybe_saved & {result.call.id for result in finished}
        if not in_doubt:
            return finished
        saved = in_doubt - set(self._open().filter(id__in=in_doubt).values_list("id", flat=True))
        return [result for result in finished if result.call.id not in saved]

    def _store(self, finished: Sequence[Finished], batch_token: str) -> None:
        replies = [(call, result) for call, result, _ in finished if isinstance(result, Reply)]
        broken = [
            (call, result.paid)
            for call, result, _ in finished
            if isinstance(result, Failure) and result.paid
        ]
        self._save_replies(replies)
        self._save_failures(finished, batch_token)
        database.update(
            Call,
            ("text",),
            "id = %s AND state = 'failed'",
            [(r.text, call.id) for call, r in broken],
        )
        self._count(
            len(replies), [reply for _, reply in (*replies, *broken)], in_batch=bool(batch_token)
        )

    def _vet_replies(self, answered: list[int]) -> None:
        """Check the first replies. A fault in the check is noted on the study, and the replies are kept."""

        def vet(ids: Sequence[int]) -> None:
            if self._vet and not self.pause_cause:
                self.pause_cause = self._vet(list(ids)) or ""

        for _, error in faults.isolate(answered, vet):
            note(
                self.study_id,
                [faults.describe(error, f"Checking the first replies from {self.model}")],
            )

    def _save_replies(self, replies: list[tuple[Claimed, Reply]]) -> None:
        if not replies:
            return
        names = (
            "text",
            "thinking",
            "finish_reason",
            "returned_model",
            "prompt_tokens",
            "completion_tokens",
        )
        rows = [
            (
                *(
                    r.text,
                    r.thinking,
                    r.finish_reason,
                    r.model,
                    r.prompt_tokens,
                    r.completion_tokens,
                ),
                *(
                    json.dumps(r.flags),
                    r.probabilities and json.dumps(r.probabilities),
                    "done",
                    "",
                    "",
                    call.id,
                ),
            )
            for call, r in replies
        ]
        # The first reply stands, even from a worker whose lease ran out: it has been paid for.
        where = "id = %s AND state = 'open'"
        database.update(
            Call, (*names, "flags", "probabilities", "state", "token", "error"), where, rows
        )

    def _count(self, calls: int, paid: list[Reply], *, in_batch: bool) -> None:
        columns = {name: name for name in ("prompt_tokens", "completion_tokens")}
        if in_batch:
            columns |= {f"batch_{name}": name for name in columns}
        # The discount for cached tokens is not known to add to that of a batch.
        columns |= {
            name: name for name in ("thinking_tokens", "cached_tokens")[: 1 if in_batch else 2]
        }
        if paid:
            Usage.objects.filter(study_id=self.study_id, model=self.model).update(
                calls=F("calls") + calls,
                **{
                    column: F(column) + sum(getattr(r, name) for r in paid)
                    for column, name in columns.items()
                },
            )

    def _save_failures(self, finished: Sequence[Finished], batch_token: str = "") -> None:
        failures = [
            (call, result, free) for call, result, free in finished if isinstance(result, Failure)
        ]
        now, rows = database.now() if failures else 0, []
        for call, failure, blameless in failures:
            attempts = call.attempts + (not blameless)
            exhausted = attempts >= MAX_ATTEMPTS
            state = (
                "failed" if exhausted or (failure.kind == "rejected" and not blameless) else "open"
            )
            wait = max(
                failure.retry_after or 0,
                _FIRST_BACK_OFF * 2**call.attempts * random.uniform(0.75, 1.25),
            )
            flags = json.dumps([EXHAUSTED] if exhausted else [])
            rows.append(
                (
                    state,
                    attempts,
                    now + wait,
                    failure.message,
                    flags,
                    "",
                    call.id,
                    batch_token or self._token,
                )
            )
        names = ("state", "attempts", "available_at", "error", "flags", "token")
        database.update(Call, names, "id = %s AND token = %s", rows)

    def _follow_the_clock(self, now: float) -> None:
        """The clock has been set back, or this worker is new and cannot tell. Nothing is to wait for the old time."""
        ahead = self._open().filter(
            model=self.model, available_at__gt=now + _LONGEST_LEASE, available_at__lt=IN_A_BATCH
        )
        ahead.update(available_at=now + self._lease)

    def _open(self) -> QuerySet[Call]:
        return Call.objects.filter(study_id=self.study_id, state=Call.State.OPEN)

    def _mine(self) -> QuerySet[Call]:
        return self._open().filter(model=self.model, token=self._token)


def _as_unstorable(finished: Finished, error: BaseException) -> Finished:
    """Turn a result that the database refuses into a failed call, which keeps the reply's text."""
    reply = finished.result if isinstance(finished.result, Reply) else finished.result.paid
    paid = Reply(storable(str(reply.text))) if reply else None
    return Finished(
        finished.call, Failure("rejected", faults.describe(error, "Storing the reply"), paid=paid)
    )
