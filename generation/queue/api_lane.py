"""Works through one study's calls to one API model, many at once.

A lane is the thread that does this for one worker. It checks in with the database about once a
second, to claim (lease) calls and to get permits. A permit is a moment at which the pace that all
workers share lets it send one request. A probe is a small request that finds out what the server
accepts, and is none of the study's calls. A refusal is a response that throttles a request.
"""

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

# A crash can cost the calls in flight and the replies not yet saved. The lanes of a process
# share this allowance.
_MAX_AT_RISK = 100
_MAX_UNSAVED = 60
_running_lanes: set["ApiLane"] = set()
# The longest that the main loop sleeps between two passes.
_TICK_SECONDS = 0.15
# A lane that has had nothing to do for this long looks whether it can end.
_IDLE_SECONDS = 1.0
# A lane checks in with the database at least this often.
_CHECK_IN_SECONDS = 1.0
# It sends nothing once its last check-in is older than this.
_TRUSTED_SECONDS = 3.0
# How long a server that has never answered is waited for.
_FIRST_OUTAGE_SECONDS = 20.0
# Limits are mostly counted by the minute, so a shorter run of refusals proves nothing.
_THROTTLED_SECONDS = 150.0
_NOT_SENT = Failure("transient", "The request was not sent.")


class _Moment(NamedTuple):
    """A time by two clocks, since the monotonic one stops while the machine is suspended."""

    monotonic: float
    wall: float

    @classmethod
    def now(cls) -> "_Moment":
        return cls(time.monotonic(), time.time())

    @property
    def age(self) -> float:
        """The seconds that have passed since, by whichever clock has gone further."""
        return max(time.monotonic() - self.monotonic, time.time() - self.wall)


class ApiLane:
    """Claims calls, sends them at the endpoint's pace, and saves what comes back.

    It runs an event loop in the lane's thread. All its database work is done by the worker's
    database thread.
    """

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

        # A call goes from ready, to in flight, to unsaved.
        self._ready: deque[Claimed] = deque()
        self._in_flight: set[asyncio.Task[None]] = set()
        self._unsaved: list[Finished] = []

        # Wakes the main loop before its next tick.
        self._needs_attention = asyncio.Event()
        self._timer: asyncio.TimerHandle | None = None
        self._checking_in = asyncio.Lock()
        self._checked_in = _Moment(-math.inf, -math.inf)
        self._answered_since_claim = 0
        # Whether the last claim came back empty.
        self._found_nothing = False
        self._is_probing = False
        self._study_has_stopped = False

        # Why this worker cannot go on.
        self._stop_cause = ""
        self._reaches_model = False
        # The start, the latest time and the latest message of the present run of refusals.
        self._refused_since: float | None = None
        self._refused_at = 0.0
        self._last_refusal = ""
        # The study's answered calls at the last look. If they grow, somebody is getting replies.
        self._calls_of_study = spent_by(study).calls

    def run(self) -> None:
        """Work until there is no more to do here. Raises FoilError if the model is unusable."""
        _running_lanes.add(self)
        try:
            asyncio.run(self._run())
        finally:
            _running_lanes.discard(self)
        if self._stop_cause:
            raise FoilError(self._stop_cause)

    @property
    def _is_ending(self) -> bool:
        """Whether the lane is to send nothing more."""
        has_cause = bool(self._stop_cause or self._claims.pause_cause)
        return has_cause or self._study_has_stopped or self._assignment.should_stop()

    async def _run(self) -> None:
        """Work, and however that ends, store what has been paid for and close the connections."""
        try:
            await self._work()
        finally:
            await self._wind_down()
            await self._askers.aclose()

    async def _work(self) -> None:
        """Save, claim and send in turn, until the lane has to end or no call is left open."""
        busy_at = time.monotonic()
        while not self._is_ending:
            await self._save()
            await self._claim()
            if self._limiter.server_in_doubt and not self._in_flight:
                await self._wait_for_server()
            self._start_calls()
            if self._ready or self._in_flight or self._unsaved:
                busy_at = time.monotonic()
            elif time.monotonic() - busy_at > _IDLE_SECONDS:
                if not await self._in_database(self._claims.any_open):
                    return
                busy_at = time.monotonic()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._needs_attention.wait(), _TICK_SECONDS)

    async def _claim(self) -> None:
        """Claim more calls if it is time to, and probe the server for what they need.

        A claim costs much the same at any size, so claims are large.
        """
        limit = self._limiter.limit
        # Slow calls must not be hoarded from other workers.
        calls_are_quick = self._answered_since_claim >= limit
        max_in_hand = 6 * limit if calls_are_quick else 2 * limit
        permits_wanted = limit - len(self._in_flight) + self._answered_since_claim
        if not self._is_time_to_check_in(permits_wanted):
            return
        self._answered_since_claim = 0
        claimed = await self._check_in(max_in_hand - len(self._ready), permits_wanted)
        self._found_nothing = not claimed
        if claimed:
            await self._probe_capabilities([call.request for call in claimed])

    def _is_time_to_check_in(self, permits_wanted: int) -> bool:
        """Tell whether the lane needs calls or permits, or has been out of touch for too long."""
        age = self._checked_in.age
        lacks_permits = (
            self._pacer.is_paced
            and self._ready
            and permits_wanted > 0
            and not self._pacer.permits_in_hand()
        )
        if age > _CHECK_IN_SECONDS or self._pacer.has_refusals:
            return True
        if lacks_permits or self._found_nothing:
            # The more lanes share the connection, the less often each may ask in vain.
            # Together they ask at most eight times a tick.
            return age >= _TICK_SECONDS * len(_running_lanes) / 8
        return self._pacer.is_paced or len(self._ready) < 2 * self._limiter.limit

    async def _check_in(
        self, calls_wanted: int, permits_wanted: int, *, for_a_probe: bool = False
    ) -> list[Claimed]:
        """Claim more calls and get permits to send them. Returns the calls that are new.

        It also confirms that the study still runs, and which calls are still this worker's, and
        ends the lane if the server has refused everything for too long. Permits are limited to
        the calls in hand, unless they are `for_a_probe`.
        """
        # Kept across tries: the calls are held even if the pace could not be read the first time.
        new_calls: list[Claimed] = []

        def in_database(
            report: Report, calls_in_hand: int, permits_in_hand: int
        ) -> tuple[_Moment, bool, Grant]:
            """Return when this began, whether the study goes on, and the permits granted."""
            began = _Moment.now()
            claimed = self._claims.take(calls_wanted, take_over=self._worker.may_take_over)
            if claimed is None:
                return began, False, self._pacer.exchange(report, 0)
            new_calls.extend(claimed)
            permits = permits_wanted
            if not for_a_probe:
                permits = min(permits, calls_in_hand + len(new_calls))
            return began, True, self._pacer.exchange(report, permits - permits_in_hand)

        async with self._checking_in:
            report = self._pacer.take_report()
            check_in = partial(in_database, report, len(self._ready), self._pacer.permits_in_hand())
            self._checked_in, study_goes_on, grant = await self._in_database(check_in)
            self._pacer.accept(grant)
            if not study_goes_on:
                self._study_has_stopped = True
            in_hand = {call.id: call for call in (*self._ready, *new_calls)}
            self._ready = deque(
                call for call in in_hand.values() if self._claims.has_lease_on(call)
            )
        await self._check_refusals()
        return new_calls

    def _seconds_to_wait(self) -> float | None:
        """Return the time until a request may be sent, or None if the lane must check in first."""
        # After a freeze or an outage, the study may be paused, or its calls another worker's.
        if self._is_ending or self._checked_in.age > _TRUSTED_SECONDS:
            return None
        return self._pacer.seconds_to_wait()

    def _start_calls(self) -> None:
        """Send ready calls while there is room, and set a timer if the next permit lies ahead."""
        if self._timer:
            self._timer.cancel()
        if self._limiter.server_in_doubt or self._is_probing:
            return
        while (
            self._ready
            and len(self._in_flight) < self._limiter.limit
            and len(self._unsaved) < self._max_unsaved()
        ):
            wait = self._seconds_to_wait()
            if wait:
                self._timer = asyncio.get_running_loop().call_later(wait, self._start_calls)
            if wait != 0:
                return
            call = self._ready.popleft()
            if self._claims.has_lease_on(call):
                self._pacer.use_permit()
                self._in_flight.add(asyncio.create_task(self._call(call)))

    def _max_unsaved(self) -> int:
        """Return how many results may wait to be saved before the lane sends no more."""
        concurrency = self._study.concurrency
        share_of_risk = _MAX_AT_RISK // max(len(_running_lanes), 1)
        # Where the calls in flight take up the lane's share, it still needs room to keep going.
        room = max(share_of_risk - concurrency, concurrency // 2, 1)
        return min(room, _MAX_UNSAVED)

    async def _call(self, call: Claimed) -> None:
        """Make one call, put its result by for saving, and start the next."""
        started_at = time.monotonic()
        try:
            result = await self._send(partial(self._askers.complete, call.request))
            is_blameless = await self._record_result(call, result, started_at)
            self._unsaved.append(Finished(call, result, is_blameless))
        finally:
            self._in_flight -= {asyncio.current_task()}
        self._answered_since_claim += 1
        should_save = len(self._unsaved) >= self._max_unsaved() / 2
        if should_save or not self._ready or self._pacer.has_refusals:
            self._needs_attention.set()
        self._start_calls()

    async def _send(self, send: Send) -> Result:
        """Send one request, tell the pacer how it fared, and track any run of refusals."""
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

    async def _record_result(self, call: Claimed, result: Result, started_at: float) -> bool:
        """Tell the limiter of a call's result, and end the lane if no call can succeed.

        Returns True for a failure that is not the call's fault, and so costs it no attempt.
        """
        if not isinstance(result, Failure):
            self._note_reply()
            return self._limiter.record(call.id, result, started_at)
        if result.message == NEEDS_ROOM:
            return True
        is_blameless = self._limiter.record(call.id, result, started_at)
        if result.kind == "blocked":
            self._stop_cause = f"{self._model}: {result.message}"
        elif self._limiter.rejects_everything:
            self._stop_cause = (
                f"{self._model} rejects every request ({result.message}). Correct that, then retry."
            )
        elif result.kind != "throttled" and not result.paid and self._worker.shares_work:
            return await self._is_fault_of_worker(call)
        return is_blameless

    async def _is_fault_of_worker(self, call: Claimed) -> bool:
        """Tell whether this worker cannot reach the model at all, by a ping if it never has.

        Such a worker must not fail calls that another could make. It acts as in an outage.
        """
        if self._reaches_model:
            return False
        result = await ping(self._askers.for_request(call.request))
        if not isinstance(result, Failure):
            self._reaches_model = True
        elif not self._reaches_model:
            self._limiter.doubt_server()
        return not self._reaches_model

    def _note_reply(self) -> None:
        """Note that this worker reaches the model, and stop reporting that it cannot."""
        self._reaches_model = True
        self._worker.clear_setback(self._assignment.lane_key)

    async def _send_probe(self, send: Send) -> Result:
        """Send a request that is no call of the study's. Throttling is waited out."""
        while await self._wait_for_permit():
            result = await self._send(send)
            if not (isinstance(result, Failure) and result.kind == "throttled"):
                return result
        return _NOT_SENT

    async def _wait_for_permit(self) -> bool:
        """Wait for a permit to send, and use it. Returns False if the lane ended meanwhile."""
        while not self._is_ending:
            wait = self._seconds_to_wait()
            if wait == 0:
                self._pacer.use_permit()
                return True
            if wait is None or self._checked_in.age > _CHECK_IN_SECONDS:
                await self._check_in(0, 1, for_a_probe=True)
                wait = self._seconds_to_wait()
            await asyncio.sleep(_TICK_SECONDS if wait is None else min(wait, _TICK_SECONDS))
        return False

    async def _check_refusals(self) -> None:
        """Give up on a server that has long refused everything, unless it answers other lanes."""
        max_seconds = max(self._max_outage_seconds(), _THROTTLED_SECONDS)
        if self._refused_since is None or self._refused_at - self._refused_since < max_seconds:
            return
        calls = (await self._in_database(partial(spent_by, self._study))).calls
        others_are_answered = await self._in_database(
            partial(self._pacer.server_replied_within, max_seconds)
        )
        if others_are_answered or calls != self._calls_of_study:
            self._calls_of_study = calls
            self._refused_since = None
        else:
            self._stop_cause = f"{self._model}: {self._last_refusal}"

    async def _save(self) -> None:
        """Store the unsaved results, and whatever has been learnt about the model."""
        self._needs_attention.clear()
        save = partial(self._worker.database.run_async, give_up=self._assignment.gives_up_saving)
        saving = self._unsaved[:]
        try:
            if self._askers.has_unsaved_findings:
                await save(self._askers.save_findings)
        finally:
            # Paid replies are stored even if what was learnt about the model cannot be.
            if saving:
                await save(partial(self._claims.save, saving))
                del self._unsaved[: len(saving)]

    async def _release_unsent(self) -> None:
        """Put the calls that have not been sent back on the queue."""
        unsent = list(self._ready)
        self._ready.clear()
        if unsent:
            release = partial(self._claims.release, unsent)
            await self._worker.database.run_async(release, self._assignment.gives_up_saving)

    async def _wind_down(self) -> None:
        """Wait for the calls in flight, which are paid for, and store their replies."""
        self._study_has_stopped = True
        await self._release_unsent()
        while self._in_flight:
            await asyncio.wait(self._in_flight, timeout=_TICK_SECONDS)
            # A failure to save is met again, and raised, once all the calls have ended.
            with contextlib.suppress(Exception):
                await self._save()
        await self._save()

    async def _probe_capabilities(self, requests: list[Request]) -> None:
        """Hold back all calls while probing the server for what these requests need of it.

        The findings are stored, and the lane ends if they rule the study out.
        """
        self._is_probing = True
        cause = await self._askers.probe_capabilities(requests)
        self._is_probing = False
        self._stop_cause = self._stop_cause or cause or ""
        await self._save()

    def _max_outage_seconds(self) -> float:
        """Return the seconds for which a server that does not answer is waited for."""
        if not self._limiter.has_succeeded:
            # An address that has never worked is probably mistyped.
            return _FIRST_OUTAGE_SECONDS
        # A long study should sit out a long outage: a second for every ten trials, from a minute
        # to six hours.
        return min(max(self._planned_trials / 10, 60), 6 * 3600)

    async def _wait_for_server(self) -> None:
        """Try the server at growing intervals, until it answers or the lane gives up.

        While even the smallest request fails, the server is down and no call is to blame.
        """
        began = time.monotonic()
        wait = 0.5
        await self._save()
        while True:
            result = await self._try_server()
            if self._is_ending:
                return
            if not isinstance(result, Failure) or self._shows_a_live_server(result):
                self._limiter.server_answers()
                self._askers.forget_probes()
                await self._probe_capabilities([call.request for call in self._ready])
                return

            cause = f"{self._model}: {result.message}"
            has_waited_enough = time.monotonic() - began > self._max_outage_seconds()
            if result.kind in ("blocked", "rejected") or has_waited_enough:
                self._stop_cause = cause
                return
            self._worker.note_setback(self._assignment.lane_key, cause)
            # It is logged once, on the third failure.
            if wait == 2:
                logger.warning(
                    "%s is not answering, and is being waited for. %s", self._model, result.message
                )
            await self._release_unsent()
            await self._sleep_and_check_in(max(wait, result.retry_after or 0))
            wait = min(2 * wait, 16)

    def _shows_a_live_server(self, failure: Failure) -> bool:
        """Tell whether a failure is the server's rejection of one request, and not an outage."""
        return failure.kind == "rejected" and not self._worker_is_suspect

    @property
    def _worker_is_suspect(self) -> bool:
        """Whether the fault may lie with this worker, which has not yet reached the model."""
        return self._worker.shares_work and not self._reaches_model

    async def _try_server(self) -> Result:
        """Ping the server and, if that fails, try one real call at no cost to its attempts.

        A gateway may fail the ping and still answer the study.
        """
        if not self._ready:
            await self._check_in(1, 0)
        request = self._ready[0].request if self._ready else Request([])
        result = await ping(self._askers.for_request(request))
        if not isinstance(result, Failure) or result.kind == "blocked":
            return result
        is_worth_a_call = result.kind == "transient" or self._worker_is_suspect
        if is_worth_a_call and await self._wait_for_permit() and self._ready:
            call = self._ready.popleft()
            result = await self._send(partial(self._askers.complete, call.request))
            if isinstance(result, Failure):
                self._ready.append(call)
            else:
                self._note_reply()
                self._unsaved.append(Finished(call, result))
        return result

    async def _sleep_and_check_in(self, seconds: float) -> None:
        """Wait, and go on checking in so as to notice a pause."""
        until = time.monotonic() + seconds
        while time.monotonic() < until and not self._is_ending:
            await asyncio.sleep(min(until - time.monotonic(), _CHECK_IN_SECONDS / 2))
            await self._check_in(0, 0)

    async def _in_database(self, action: Callable[[], T]) -> T:
        """Run an action on the database thread, retrying in an outage until the worker stops."""
        return await self._worker.database.run_async(action, self._worker.stop.is_set)
