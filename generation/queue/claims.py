"""Taking calls off the queue under a lease, and writing back what came of them.

A leased call bears its holder's random token, and its `available_at` is the end of the lease. A
call that waits to be tried again has no token, and its `available_at` is the end of that wait.
"""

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
from generation.queue.budget import budget_problem, has_budget, lock_budget, room_for
from generation.queue.endpoints import note
from generation.queue.sessions import worker_transaction
from persona_core import database
from persona_core.text.characters import storable

MAX_ATTEMPTS = 7
# On a failed call: it ran out of attempts, so the same request may yet succeed.
EXHAUSTED = "exhausted"
# The seconds before the first retry. The wait doubles with each attempt.
_FIRST_BACK_OFF = 0.5
_MAX_LEASE_SECONDS = 60
# The end of the lease of a call that is in a batch: a time that never comes.
IN_A_BATCH = 1e18
# Enough to reach a judge's first replies too, where one model does both kinds of work.
_REPLIES_TO_CHECK = 3000

# Takes the ids of calls that have just been answered, and returns any cause for pausing.
ReplyCheck = Callable[[list[int]], str | None]


@dataclass(frozen=True)
class Claimed:
    """A call that a worker has leased, with the number of its earlier attempts."""

    id: int
    request: Request
    attempts: int


class Finished(NamedTuple):
    """What came of a claimed call."""

    call: Claimed
    result: Result
    # True for a failure that is no fault of this call's, and so uses up none of its attempts.
    blameless: bool = False


def read_calls(ids: Sequence[int]) -> list[Claimed]:
    """Read calls of one study with their requests, in the order of their ids.

    A call whose request cannot be read is marked as failed, and left out.
    """
    claimed: list[Claimed] = []
    for call_id, error in faults.isolate(ids, lambda part: claimed.extend(_read(part))):
        cause = faults.describe(error, "Reading the stored request")
        Call.objects.filter(pk=call_id).update(state=Call.State.FAILED, token="", error=cause)
    return claimed


def _read(ids: Sequence[int]) -> list[Claimed]:
    """Read calls of one study with their requests, or raise if any cannot be read."""
    calls = Call.objects.filter(id__in=ids).order_by("id")
    rows = list(calls.values("id", "study_id", "request", "attempts"))
    if not rows:
        return []
    requests = whole_requests(rows[0]["study_id"], [row["request"] for row in rows])
    return [
        Claimed(row["id"], Request(**request), row["attempts"])
        for row, request in zip(rows, requests, strict=True)
    ]


class Claims:
    """One worker's hold on calls of one study and model.

    Its owner keeps the leases alive with `renew_if_due`. `check_replies` is shown the first replies
    as they are saved, so that a study whose replies are useless pauses early.
    """

    def __init__(
        self,
        study_id: int,
        model: str,
        lease_seconds: float,
        check_replies: ReplyCheck | None = None,
    ) -> None:
        self.study_id = study_id
        self.model = model
        # Why the study has to pause, once the budget or its first replies have given a reason.
        self.pause_cause = ""
        self._lease = lease_seconds
        self._check_replies = check_replies
        self._left_to_check = _REPLIES_TO_CHECK
        self._token = secrets.token_hex(16)
        self._held: set[int] = set()
        # Calls that may or may not have been saved, since the connection was lost at the commit.
        self._maybe_saved: set[int] = set()
        # The database's time at the last `take`, to notice a clock that is set back.
        self._last_seen = math.inf
        self._renewed_at = 0.0

    def has_lease_on(self, call: Claimed) -> bool:
        """Tell whether a call was still this worker's at the last `take`."""
        return call.id in self._held

    def take(self, count: int, *, take_over: bool = True) -> list[Claimed] | None:
        """Lease up to `count` due calls that the budget allows, and return them.

        Returns None once the study is to make no more. Without `take_over`, calls whose lease has
        run out are left to their holder.
        """
        now = database.now()
        self.renew_if_due(now)
        with worker_transaction():
            studies = Study.objects.filter(pk=self.study_id, state=Study.State.RUNNING)
            study = studies.select_related("revision").first()
            if study is None:
                return None
            if now < self._last_seen - 1:
                self._correct_for_clock_set_back(now)
            self._last_seen = now
            due = self._open_calls().filter(model=self.model, available_at__lte=now).order_by("id")
            if not take_over:
                due = due.filter(token="")
            if count > 0 and has_budget(study) and due.exists():
                count = self._affordable(study, count, now if take_over else 0)
            claimed = self._lease_calls(due, count, now) if count > 0 else []
        self._held.update(call.id for call in claimed)
        return None if self.pause_cause and not claimed else claimed

    def renew_if_due(self, now: float) -> None:
        """Extend the leases, and forget the calls that another worker has taken over."""
        # A renewal is due after a quarter of the lease, or if the clock has been set back.
        if 0 <= now - self._renewed_at < self._lease / 4:
            return
        held_ids = self._held.copy()
        if held_ids:
            with worker_transaction():
                leased = self._leased_here().filter(id__in=held_ids)
                # Rows being saved are skipped, not waited for, which could deadlock.
                unlocked = leased.select_for_update(skip_locked=True)
                unlocked_ids = list(unlocked.values_list("id", flat=True))
                Call.objects.filter(id__in=unlocked_ids).update(available_at=now + self._lease)
                kept_ids = set(leased.filter(available_at__gt=now).values_list("id", flat=True))
            self._held.difference_update(held_ids - kept_ids)
        self._renewed_at = now

    def release(self, calls: Sequence[Claimed] | None = None) -> None:
        """Put calls back on the queue at no cost to them: these, or else all that are held."""
        leased = self._leased_here()
        if calls is not None:
            leased = leased.filter(id__in=[call.id for call in calls])
        with worker_transaction():
            leased.update(token="", available_at=0)
        if calls is None:
            self._held.clear()
        else:
            self._held.difference_update([call.id for call in calls])

    def save(self, finished: Sequence[Finished], batch_token: str = "") -> None:
        """Store results, count what they cost, and check the first replies.

        It is safe to repeat after a lost connection. `batch_token` is the token of the batch job
        that holds the calls, if one does.
        """
        ids = {result.call.id for result in finished}
        if not ids:
            return
        with worker_transaction():
            unsaved = sorted(self._not_yet_saved(finished), key=lambda result: result.call.id)
            unstorable = faults.isolate(unsaved, lambda results: self._store(results, batch_token))
            for result, error in unstorable:
                self._store([_as_unstorable(result, error)], batch_token)
            answered = [result.call.id for result in unsaved if isinstance(result.result, Reply)]
            if answered and (batch_token or self._left_to_check > 0):
                self._check_first_replies(answered)
            # If the connection is lost from here on, nobody can tell whether this was committed.
            self._maybe_saved |= ids
        self._maybe_saved -= ids
        self._left_to_check -= len(answered)
        self._held.difference_update(ids)

    def any_open(self) -> bool:
        """Tell whether any call to the model is unanswered, whoever holds it."""
        return self._open_calls().filter(model=self.model).exists()

    def _affordable(self, study: Study, count: int, leased_after: float) -> int:
        """Return how many of `count` calls the budget allows. A spent one sets `pause_cause`.

        Calls whose lease ends after `leased_after` count as under way, and so as soon to be paid.
        """
        lock_budget(study)
        # Counted before the spending: a call saved in between is then counted twice, not missed.
        leased = self._open_calls().filter(available_at__gt=leased_after).exclude(token="")
        under_way = dict(leased.values_list("model").annotate(Count("id")))
        cause = budget_problem(study, self.model)
        if cause:
            self.pause_cause = cause
            return 0
        return int(min(count, room_for(study, self.model, under_way)))

    def _lease_calls(self, due: QuerySet[Call], count: int, now: float) -> list[Claimed]:
        """Lease up to `count` of the due calls, and fail any that has outlived too many workers."""
        rows = due.select_for_update(skip_locked=True).values_list("id", "token")[:count]
        old_tokens = {call_id: token for call_id, token in rows if call_id not in self._held}
        if not old_tokens:
            return []
        call_ids = list(old_tokens)
        Call.objects.filter(id__in=call_ids).update(
            token=self._token, available_at=now + self._lease
        )
        # A token that was left behind means that the last worker died, perhaps of this call.
        abandoned_ids = [call_id for call_id, token in old_tokens.items() if token]
        if abandoned_ids:
            Call.objects.filter(id__in=abandoned_ids).update(attempts=F("attempts") + 1)
        claimed = read_calls(call_ids)
        died = Failure("transient", "The worker stopped each time it took this call.")
        hopeless = [call for call in claimed if call.attempts >= MAX_ATTEMPTS]
        self._save_failures([Finished(call, died) for call in hopeless])
        return [call for call in claimed if call.attempts < MAX_ATTEMPTS]

    def _not_yet_saved(self, finished: Sequence[Finished]) -> Sequence[Finished]:
        """Leave out the results that an earlier try turns out to have committed."""
        in_doubt = self._maybe_saved & {result.call.id for result in finished}
        if not in_doubt:
            return finished
        saved = in_doubt - set(
            self._open_calls().filter(id__in=in_doubt).values_list("id", flat=True)
        )
        return [result for result in finished if result.call.id not in saved]

    def _store(self, finished: Sequence[Finished], batch_token: str) -> None:
        """Write replies and failures to their calls, and add what was paid for to the usage."""
        replies = []
        paid_failures = []
        for call, result, _ in finished:
            if isinstance(result, Reply):
                replies.append((call, result))
            elif result.paid:
                paid_failures.append((call, result.paid))
        _save_replies(replies)
        self._save_failures(finished, batch_token)
        # A call that has failed for good keeps what the server wrote, for a person to look at.
        texts = [(reply.text, call.id) for call, reply in paid_failures]
        database.update(Call, ("text",), "id = %s AND state = 'failed'", texts)
        paid = [reply for _, reply in (*replies, *paid_failures)]
        self._add_usage(len(replies), paid, in_batch=bool(batch_token))

    def _check_first_replies(self, answered_ids: list[int]) -> None:
        """Check the first replies. A fault in the check is noted, and the replies are kept."""

        def check_replies(ids: Sequence[int]) -> None:
            if self._check_replies and not self.pause_cause:
                self.pause_cause = self._check_replies(list(ids)) or ""

        for _, error in faults.isolate(answered_ids, check_replies):
            notice = faults.describe(error, f"Checking the first replies from {self.model}")
            note(self.study_id, [notice])

    def _add_usage(self, calls: int, paid: list[Reply], *, in_batch: bool) -> None:
        """Add answered calls, and the tokens of everything that was paid for, to the usage."""
        if not paid:
            return
        added = {
            "calls": calls,
            "prompt_tokens": sum(reply.prompt_tokens for reply in paid),
            "completion_tokens": sum(reply.completion_tokens for reply in paid),
            "thinking_tokens": sum(reply.thinking_tokens for reply in paid),
        }
        if in_batch:
            # The discount for cached tokens is not known to add to that of a batch.
            added["batch_prompt_tokens"] = added["prompt_tokens"]
            added["batch_completion_tokens"] = added["completion_tokens"]
        else:
            added["cached_tokens"] = sum(reply.cached_tokens for reply in paid)
        usage = Usage.objects.filter(study_id=self.study_id, model=self.model)
        usage.update(**{column: F(column) + amount for column, amount in added.items()})

    def _save_failures(self, finished: Sequence[Finished], batch_token: str = "") -> None:
        """Store the failures among these results. Each call fails for good, or awaits a retry."""
        failures = [
            (call, result, blameless)
            for call, result, blameless in finished
            if isinstance(result, Failure)
        ]
        if not failures:
            return
        now = database.now()
        token = batch_token or self._token
        rows = []
        for call, failure, blameless in failures:
            attempts = call.attempts if blameless else call.attempts + 1
            is_exhausted = attempts >= MAX_ATTEMPTS
            is_hopeless = failure.kind == "rejected" and not blameless
            state = "failed" if is_exhausted or is_hopeless else "open"
            # The jitter keeps calls that failed together from being retried together.
            back_off = _FIRST_BACK_OFF * 2**call.attempts * random.uniform(0.75, 1.25)
            available_at = now + max(failure.retry_after or 0, back_off)
            flags = json.dumps([EXHAUSTED] if is_exhausted else [])
            rows.append((state, attempts, available_at, failure.message, flags, "", call.id, token))
        columns = ("state", "attempts", "available_at", "error", "flags", "token")
        database.update(Call, columns, "id = %s AND token = %s", rows)

    def _correct_for_clock_set_back(self, now: float) -> None:
        """Bring forward the calls that are waiting for a time before the clock was set back.

        A new worker does this too, since it cannot tell whether that has happened.
        """
        ahead = self._open_calls().filter(
            model=self.model, available_at__gt=now + _MAX_LEASE_SECONDS, available_at__lt=IN_A_BATCH
        )
        ahead.update(available_at=now + self._lease)

    def _open_calls(self) -> QuerySet[Call]:
        """Return the study's unanswered calls, to any model."""
        return Call.objects.filter(study_id=self.study_id, state=Call.State.OPEN)

    def _leased_here(self) -> QuerySet[Call]:
        return self._open_calls().filter(model=self.model, token=self._token)


def _save_replies(replies: list[tuple[Claimed, Reply]]) -> None:
    """Write replies to their calls, unless those have been answered already."""
    if not replies:
        return
    rows = []
    for call, reply in replies:
        values = {
            "text": reply.text,
            "thinking": reply.thinking,
            "finish_reason": reply.finish_reason,
            "returned_model": reply.model,
            "prompt_tokens": reply.prompt_tokens,
            "completion_tokens": reply.completion_tokens,
            "flags": json.dumps(reply.flags),
            "probabilities": reply.probabilities and json.dumps(reply.probabilities),
            "state": "done",
            "token": "",
            "error": "",
        }
        rows.append((*values.values(), call.id))
    # The first reply stands, even from a worker whose lease ran out: it has been paid for.
    database.update(Call, tuple(values), "id = %s AND state = 'open'", rows)


def _as_unstorable(finished: Finished, error: BaseException) -> Finished:
    """Turn a result that the database refuses into a failed call, which keeps the reply's text."""
    reply = finished.result if isinstance(finished.result, Reply) else finished.result.paid
    paid = Reply(storable(str(reply.text))) if reply else None
    cause = faults.describe(error, "Storing the reply")
    return Finished(finished.call, Failure("rejected", cause, paid=paid))
