"""Works through one study's calls to one API model, many at once."""

import asyncio
import contextlib
import logging
import math
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar

from generation.backends.base import Failure, Request, Result
from generation.backends.capabilities import ping
from generation.queue.askers import NEEDS_ROOM, Askers, Send
from generation.queue.assignment import Assignment
from generation.queue.budget import spent_by
from generation.queue.claims import Claimed, Finished
from generation.queue.faults import ANY_FAULT, describe
from generation.queue.pacing import Grant, Pacer, Report
from generation.queue.rate_limiter import RateLimiter
from persona_core.errors import FoilError

T = TypeVar("T")
logger = logging.getLogger(__name__)

# What a crash can cost is the calls in flight and the replies not yet saved. A process's lanes share that allowance.
_MOST_AT_RISK, _MOST_UNSAVED = 100, 60
_running: set["ApiLane"] = set()
_TICK = 0.15
_IDLE_SECONDS = 1.0
# A lane checks in with the database at least this often, and sends nothing once its last check is too old.
_CHECK_IN_SECONDS = 1.0
_TRUSTED_SECONDS = 3.0
_PATIENCE_AT_FIRST = 20.0
# Limits are mostly counted by the minute, so a shorter run of refusals proves nothing.
_PATIENCE_WITH_REFUSALS = 150.0
_NOT_SENT = Failure("transient", "The request was not sent.")


class _Moment(NamedTuple):
    """A time by both clocks, since the monotonic one stands still while the machine is suspended."""

    monotonic: float
    wall: float

    @classmethod
    def now(cls) -> "_Moment":
        return cls(time.monotonic(), time.time())

    @property
    def age(self) -> float:
        return max(time.monotonic() - self.monotonic, time.time() - self.wall)


class ApiLane:
    def __init__(self, assignment: Assignment) -> None:
        """Read what is known of the model. Call it on the worker's database thread."""
        study = assignment.study
        self._assignment = assignment
        self._study = study
        self._claims = assignment.claims
        self._worker = assignment.worker
        self._model = assignment.model
        self._askers = Askers(study, self._model, self._send_probe)
        self._pacer = Pacer(self._model)
        has_succeeded = study.usage.filter(model=self._model, calls__gt=0).exists()
        self._limiter = RateLimiter(study.concurrency, has_succeeded=has_succeeded)
        self._planned_trials = sum(study.revision.trials_by_model.values()) if study.revision else 0
        self._ready: deque[Claimed] = deque()
        self._flying: set[asyncio.Task[None]] = set()
        self._unsaved: list[Finished] = []
        self._needs_attention = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._checking_in = asyncio.Lock()
        self._checked_in = _Moment(-math.inf, -math.inf)
        self._answered_since_claim = 0
        self._found_nothing = False
        self._is_meeting_needs = False
        self._study_has_stopped = False
        # Why this worker cannot go on.
        self._obstacle = ""
        self._reaches_model = False
        self._refused_since: float | None = None
        self._refused_at = 0.0
        self._last_refusal = ""
        self._calls_of_study = spent_by(study).calls

    def run(self) -> None:
        """Return when there is no more to do here. Raise FoilError if this worker cannot call the model."""
        _running.add(self)
        try:
            asyncio.run(self._run())
        finally:
            _running.discard(self)
        if self._obstacle:
            raise FoilError(self._obstacle)

    @property
    def _is_ending(self) -> bool:
        has_cause = bool(self._obstacle or self._claims.pause_cause)
        return has_cause or self._study_has_stopped or self._assignment.is_over()

    async def _run(self) -> None:
        try:
            await self._work()
        finally:
            await self._land()
            await self._askers.aclose()

    async def _work(self) -> None:
        busy_at = time.monotonic()
        while not self._is_ending:
            await self._save()
            await self._claim()
            if self._limiter.server_in_doubt and not self._flying:
                await self._wait_for_server()
            self._start_calls()
            if self._ready or self._flying or self._unsaved:
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > _IDLE_SECONDS:
                if not await self._in_database(self._claims.any_open):
                    return
                busy_at = time.monotonic()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._needs_attention.wait(), _TICK)

    async def _claim(self) -> None:
        """Top up the calls in hand. A claim costs about the same whatever its size, so it takes a few large ones."""
        limit = self._limiter.limit
        # Slow calls must not be hoarded from other workers.
        ahead = 6 * limit if self._answered_since_claim >= limit else 2 * limit
        senders = limit - len(self._flying) + self._answered_since_claim
        if not self._is_time_to_check_in(senders):
            return
        self._answered_since_claim = 0
        claimed = await self._check_in(ahead - len(self._ready), senders)
        self._found_nothing = not claimed
        if claimed:
            await self._meet_needs([call.request for call in claimed])

    def _is_time_to_check_in(self, senders: int) -> bool:
        age = self._checked_in.age
        lacks_permits = (
            self._pacer.is_paced
            and self._ready
            and senders > 0
            and not self._pacer.permits_in_hand()
        )
        if age > _CHECK_IN_SECONDS or self._pacer.has_refusals:
            return True
        if lacks_permits or self._found_nothing:
            # The more lanes share the connection, the less often each may ask in vain.
            return age >= _TICK * len(_running) / 8
        return self._pacer.is_paced or len(self._ready) < 2 * self._limiter.limit

    async def _check_in(
        self, count: int, senders: int, *, for_a_probe: bool = False
    ) -> list[Claimed]:
        """Confirm that the study runs and which calls are still held, claim more, and get permits to send them."""

        def check_in(
            report: Report, in_hand: int, permits: int
        ) -> tuple[_Moment, list[Claimed] | None, Grant]:
            began = _Moment.now()
            claimed = self._claims.take(count, take_over=self._worker.may_take_over)
            taken.extend(claimed or [])
            wanted = senders if for_a_probe else min(senders, in_hand + len(taken))
            return (
                began,
                claimed,
                self._pacer.exchange(report, 0 if claimed is None else wanted - permits),
            )

        # Kept across tries: the calls are held even if the pace could not be read the first time.
        taken: list[Claimed] = []
        async with self._checking_in:
            arguments = (self._pacer.take_report(), len(self._ready), self._pacer.permits_in_hand())
            began, claimed, grant = await self._in_database(partial(check_in, *arguments))
            self._checked_in = began
            self._pacer.accept(grant)
            self._study_has_stopped = self._study_has_stopped or claimed is None
            in_hand = {call.id: call for call in (*self._ready, *taken)}
            self._ready = deque(call for call in in_hand.values() if self._claims.holds(call))
        await self._check_refusals()
        return taken

    def _seconds_to_wait(self) -> float | None:
        """Return how long it is until a request may be sent, or None if the lane has to check in first."""
        # After a freeze or an outage, the study may be paused and its calls may be another worker's.
        if self._is_ending or self._checked_in.age > _TRUSTED_SECONDS:
            return None
        return self._pacer.seconds_to_wait()

    def _start_calls(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._limiter.server_in_doubt or self._is_meeting_needs:
            return
        while (
            self._ready
            and len(self._flying) < self._limiter.limit
            and len(self._unsaved) < self._most_unsaved()
        ):
            wait = self._seconds_to_wait()
            if wait:
                self._timer = asyncio.get_running_loop().call_later(wait, self._start_calls)
            if wait != 0:
                return
            call = self._ready.popleft()
            if self._claims.holds(call):
                self._pacer.use_permit()
                self._flying.add(asyncio.create_task(self._call(call)))

    def _most_unsaved(self) -> int:
        """Where the calls in flight take up the lane's share, it still needs some room to keep going."""
        flying = self._study.concurrency
        return min(
            max(_MOST_AT_RISK // max(len(_running), 1) - flying, flying // 2, 1), _MOST_UNSAVED
        )

    async def _call(self, call: Claimed) -> None:
        started_at = time.monotonic()
        try:
            result = await self._send(partial(self._askers.complete, call.request))
            is_blameless = await self._weigh(call, result, started_at)
            self._unsaved.append(Finished(call, result, is_blameless))
        finally:
            self._flying -= {asyncio.current_task()}
        self._answered_since_claim += 1
        if (
            len(self._unsaved) >= self._most_unsaved() / 2
            or not self._ready
            or self._pacer.has_refusals
        ):
            self._needs_attention.set()
        self._start_calls()

    async def _send(self, send: Send) -> Result:
        slowed_at = self._pacer.slowed_at
        try:
            result = await send()
        except ANY_FAULT as error:  # A call that vanished here would hold its lease for ever.
            logger.exception("A call to %s failed unexpectedly.", self._model)
            result = Failure("transient", describe(error, "The call"))
        self._pacer.record(result, slowed_at)
        if not isinstance(result, Failure):
            self._refused_since = None
        elif result.kind == "throttled":
            self._refused_at = time.monotonic()
            self._refused_since = self._refused_since or self._refused_at
            self._last_refusal = result.message
        return result

    async def _weigh(self, call: Claimed, result: Result, started_at: float) -> bool:
        """Take a call's result into account. Return True if it is a failure that the call is not to blame for."""
        if not isinstance(result, Failure):
            self._note_reply()
            return self._limiter.record(call.id, result, started_at)
        if result.message == NEEDS_ROOM:
            return True
        is_blameless = self._limiter.record(call.id, result, started_at)
        if result.kind == "blocked":
            self._obstacle = f"{self._model}: {result.message}"
        elif self._limiter.rejects_everything:
            self._obstacle = (
                f"{self._model} rejects every request ({result.message}). Correct that, then retry."
            )
        elif result.kind != "throttled" and not result.paid and self._worker.shares_work:
            return await self._is_fault_of_worker(call)
        return is_blameless

    async def _is_fault_of_worker(self, call: Claimed) -> bool:
        """A worker that has yet to reach the model must not fail calls that another could make."""
        if self._reaches_model:
            return False
        result = await ping(self._askers.of(call.request))
        if not isinstance(result, Failure):
            self._reaches_model = True
        elif not self._reaches_model:
            self._limiter.doubt_server()
        return not self._reaches_model

    def _note_reply(self) -> None:
        self._reaches_model = True
        self._worker.clear_setback(self._assignment.lane_key)

    async def _send_probe(self, send: Send) -> Result:
        """Send a request that is no call of the study's. A refusal is waited out, since it would teach nothing."""
        while await self._wait_for_permit():
            result = await self._send(send)
            if not (isinstance(result, Failure) and result.kind == "throttled"):
                return result
        return _NOT_SENT

    async def _wait_for_permit(self) -> bool:
        """Return False if the lane ended meanwhile."""
        while not self._is_ending:
            wait = self._seconds_to_wait()
            if wait == 0:
                self._pacer.use_permit()
                return True
            if wait is None or self._checked_in.age > _CHECK_IN_SECONDS:
                await self._check_in(0, 1, for_a_probe=True)
                wait = self._seconds_to_wait()
            await asyncio.sleep(_TICK if wait is None else min(wait, _TICK))
        return False

    async def _check_refusals(self) -> None:
        """Give up on a server that has refused everything for long, unless its replies are going to others."""
        patience = max(self._patience(), _PATIENCE_WITH_REFUSALS)
        if self._refused_since is None or self._refused_at - self._refused_since < patience:
            return
        calls = (await self._in_database(partial(spent_by, self._study))).calls
        others_are_answered = await self._in_database(
            partial(self._pacer.server_replied_within, patience)
        )
        if others_are_answered or calls != self._calls_of_study:
            self._calls_of_study = calls
            self._refused_since = None
        else:
            self._obstacle = f"{self._model}: {self._last_refusal}"

    async def _save(self) -> None:
        self._needs_attention.clear()
        save = partial(self._worker.database.run_async, give_up=self._assignment.gives_up_saving)
        saving = self._unsaved[:]
        try:
            if self._askers.has_news:
                await save(self._askers.record)
        finally:
            # Paid replies are stored even if what was learnt about the model cannot be.
            if saving:
                await save(partial(self._claims.save, saving))
                del self._unsaved[: len(saving)]

    async def _release_unsent(self) -> None:
        unsent = list(self._ready)
        self._ready.clear()
        if unsent:
            release = partial(self._claims.release, unsent)
            await self._worker.database.run_async(release, self._assignment.gives_up_saving)

    async def _land(self) -> None:
        """Wait for the calls in flight, which are paid for, and store their replies."""
        self._study_has_stopped = True
        await self._release_unsent()
        while self._flying:
            await asyncio.wait(self._flying, timeout=_TICK)
            with contextlib.suppress(
                Exception
            ):  # It is tried again, and raised, once all have landed.
                await self._save()
        await self._save()

    async def _meet_needs(self, requests: list[Request]) -> None:
        self._is_meeting_needs = True
        cause = await self._askers.meet_needs(requests)
        self._is_meeting_needs = False
        self._obstacle = self._obstacle or cause or ""
        await self._save()

    def _patience(self) -> float:
        """A long study should sit out a long outage; an address that never worked is probably mistyped."""
        if not self._limiter.has_succeeded:
            return _PATIENCE_AT_FIRST
        return min(max(self._planned_trials / 10, 60), 6 * 3600)

    async def _wait_for_server(self) -> None:
        """While even the smallest request fails, the server is down for this worker, and no call is to blame."""
        began = time.monotonic()
        wait = 0.5
        await self._save()
        while True:
            result = await self._try_server()
            if self._is_ending:
                return
            if not isinstance(result, Failure) or (
                result.kind == "rejected" and not self._is_suspect
            ):
                self._limiter.server_answers()
                self._askers.ask_again()
                await self._meet_needs([call.request for call in self._ready])
                return
            cause = f"{self._model}: {result.message}"
            if (
                result.kind in ("blocked", "rejected")
                or time.monotonic() - began > self._patience()
            ):
                self._obstacle = cause
                return
            self._worker.note_setback(self._assignment.lane_key, cause)
            if wait == 2:
                logger.warning(
                    "%s is not answering, and is being waited for. %s", self._model, result.message
                )
            await self._release_unsent()
            await self._rest(max(wait, result.retry_after or 0))
            wait = min(2 * wait, 16)

    @property
    def _is_suspect(self) -> bool:
        return self._worker.shares_work and not self._reaches_model

    async def _try_server(self) -> Result:
        """A gateway may fail the ping and still answer the study, so one real call is tried too, at no attempt."""
        if not self._ready:
            await self._check_in(1, 0)
        result = await ping(self._askers.of(self._ready[0].request if self._ready else Request([])))
        if not isinstance(result, Failure) or result.kind == "blocked":
            return result
        if (
            (result.kind == "transient" or self._is_suspect)
            and await self._wait_for_permit()
            and self._ready
        ):
            call = self._ready.popleft()
            result = await self._send(partial(self._askers.complete, call.request))
            if isinstance(result, Failure):
                self._ready.append(call)
            else:
                self._note_reply()
                self._unsaved.append(Finished(call, result))
        return result

    async def _rest(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until and not self._is_ending:
            await asyncio.sleep(min(until - time.monotonic(), _CHECK_IN_SECONDS / 2))
            await self._check_in(0, 0)

    async def _in_database(self, action: Callable[[], T]) -> T:
        return await self._worker.database.run_async(action, self._worker.stop.is_set)
