"""Taking calls off the queue under a lease, and writing back what came of them."""

import json
import math
import random
import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import TracebackType
from typing import NamedTuple, Self

from django.db import DatabaseError, InterfaceError, connection, transaction
from django.db.models import Count, F, QuerySet

from generation.backends.base import Failure, Reply, Request, Result
from generation.models import Call, Study, Usage
from generation.models.passages import whole_requests
from generation.queue.budget import budget_obstacle, has_budget, room_for
from generation.queue.states import pause
from persona_core import database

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


class Claims:
    """One worker's hold on calls of one study and model. Leases are renewed while it is open."""

    def __init__(self, study_id: int, model: str, lease_seconds: float, vet: Vet | None = None) -> None:
        self.study_id, self.model, self._lease = study_id, model, lease_seconds
        self._vet, self._left_to_vet, self.pause_cause = vet, _VETTED, ""
        self._token = secrets.token_hex(16)
        self._held: frozenset[int] = frozenset()
        self._closed = threading.Event()
        self._last_seen = math.inf

    def __enter__(self) -> Self:
        Usage.objects.get_or_create(study_id=self.study_id, model=self.model)
        threading.Thread(target=self._renew_leases, daemon=True).start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        self._closed.set()
        try:
            self._mine().update(token="", available_at=0)
        except (DatabaseError, InterfaceError):
            connection.close()  # The leases run out by themselves.

    @transaction.atomic
    def take(self, count: int) -> list[Claimed] | None:
        """Up to `count` calls that are due, or None once the study is no longer running."""
        studies = Study.objects.filter(pk=self.study_id, state=Study.State.RUNNING)
        if (study := studies.select_related("revision").first()) is None:
            return None
        now = database.now()
        if now < self._last_seen - 1:
            self._follow_the_clock(now)
        self._last_seen = now
        due = self._open().filter(model=self.model, available_at__lte=now).order_by("id")
        if count > 0 and has_budget(study) and due.exists():
            list(studies.select_for_update(no_key=True))
            # Counted before the spending: a call saved in between is then counted twice, not missed.
            leased = self._open().filter(available_at__gt=now).exclude(token="")
            under_way = dict(leased.values_list("model").annotate(Count("id")))
            if cause := budget_obstacle(study, self.model):
                pause(study, cause)
                return None
            count = int(min(count, room_for(study, self.model, under_way)))
        if count <= 0:
            return []
        rows = due.select_for_update(skip_locked=True).values_list("id", "token", "attempts", "request")[:count]
        requests = whole_requests(self.study_id, [request for *_, request in rows])
        claimed = [
            # A token that was left behind means that the last worker died, perhaps of this call.
            Claimed(pk, Request(**request), attempts + bool(token))
            for (pk, token, attempts, _), request in zip(rows, requests, strict=True)
            if pk not in self._held
        ]
        for attempts in {call.attempts for call in claimed}:
            taken = Call.objects.filter(id__in=[call.id for call in claimed if call.attempts == attempts])
            taken.update(token=self._token, available_at=now + self._lease, attempts=attempts)
        died = Failure("transient", "The worker stopped each time it took this call.")
        self._save_failures([Finished(call, died) for call in claimed if call.attempts >= MAX_ATTEMPTS])
        claimed = [call for call in claimed if call.attempts < MAX_ATTEMPTS]
        self._held |= {call.id for call in claimed}
        return claimed

    def save(self, finished: Sequence[Finished], batch_token: str = "") -> None:
        if not finished:
            return
        ordered = sorted(finished, key=lambda each: each.call.id)
        replies = [(each.call, each.result) for each in ordered if isinstance(each.result, Reply)]
        broken = [(e.call, e.result.paid) for e in ordered if isinstance(e.result, Failure) and e.result.paid]
        with transaction.atomic():
            self._save_replies(replies)
            self._save_failures(ordered, batch_token)
            database.update(Call, ("text",), "id = %s AND state = 'failed'", [(r.text, c.id) for c, r in broken])
            self._count(len(replies), [reply for _, reply in (*replies, *broken)], in_batch=bool(batch_token))
            if self._vet and replies and (batch_token or self._left_to_vet > 0):
                self.pause_cause = self.pause_cause or self._vet([call.id for call, _ in replies]) or ""
        self._left_to_vet -= len(replies)
        self._held -= {each.call.id for each in finished}

    def any_open(self) -> bool:
        return self._open().filter(model=self.model).exists()

    def _save_replies(self, replies: list[tuple[Claimed, Reply]]) -> None:
        if not replies:
            return
        names = ("text", "thinking", "finish_reason", "returned_model", "prompt_tokens", "completion_tokens")
        rows = [
            (
                *(r.text, r.thinking, r.finish_reason, r.model, r.prompt_tokens, r.completion_tokens),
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
        database.update(Call, (*names, "flags", "probabilities", "state", "token", "error"), where, rows)

    def _count(self, calls: int, paid: list[Reply], *, in_batch: bool) -> None:
        columns = {name: name for name in ("prompt_tokens", "completion_tokens")}
        if in_batch:
            columns |= {f"batch_{name}": name for name in columns}
        # The discount for cached tokens is not known to add to that of a batch.
        columns |= {name: name for name in ("thinking_tokens", "cached_tokens")[: 1 if in_batch else 2]}
        if paid:
            Usage.objects.filter(study_id=self.study_id, model=self.model).update(
                calls=F("calls") + calls,
                **{column: F(column) + sum(getattr(r, name) for r in paid) for column, name in columns.items()},
            )

    def _save_failures(self, finished: Sequence[Finished], batch_token: str = "") -> None:
        failures = [(call, result, free) for call, result, free in finished if isinstance(result, Failure)]
        now, rows = database.now() if failures else 0, []
        for call, failure, blameless in failures:
            attempts = call.attempts + (not blameless)
            exhausted = attempts >= MAX_ATTEMPTS
            state = "failed" if exhausted or (failure.kind == "rejected" and not blameless) else "open"
            wait = max(failure.retry_after or 0, _FIRST_BACK_OFF * 2**call.attempts * random.uniform(0.75, 1.25))
            flags = json.dumps([EXHAUSTED] if exhausted else [])
            rows.append((state, attempts, now + wait, failure.message, flags, "", call.id, batch_token or self._token))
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

    def _renew_leases(self) -> None:
        while not self._closed.wait(self._lease / 4):
            try:
                with transaction.atomic():
                    # Rows being saved are skipped, not waited for, which could deadlock.
                    free = self._mine().filter(id__in=self._held).select_for_update(skip_locked=True)
                    ids = list(free.values_list("id", flat=True))
                    Call.objects.filter(id__in=ids).update(available_at=database.now() + self._lease)
            except (DatabaseError, InterfaceError):
                connection.close()
        connection.close()
