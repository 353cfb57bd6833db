"""The pace that all workers share for an endpoint.

A lane reports how its requests fared, and is given moments at which it may send the next ones. An endpoint that
refuses nothing and has no known limit is not paced at all, and costs one read.
"""

import time
from collections import deque
from dataclasses import dataclass, field, replace

from generation.backends.base import Failure, Result
from generation.backends.names import requests_per_minute, variable_prefix
from generation.backends.providers import endpoint_hash
from generation.models import Pace
from generation.queue.sessions import worker_transaction
from persona_core import database

# Some gateways refuse a share of requests at any pace, so a few refusals among many replies start no pacing.
_REFUSALS_TO_SLOW = 4
_REPLIES_TO_REVIEW = 12
# What the interval is multiplied by: when most requests are refused, at least and at most; then at each review.
_LEAST_SLOWING = 1.25
_MOST_SLOWING = 4
_QUICKENING = 0.9
_EASING = 1.15
# The interval also shrinks with time, so that refusals which have nothing to do with the pace cannot halt a study.
_HALF_LIFE_SECONDS = 300
_FIRST_INTERVAL = 0.02
_SHORTEST_INTERVAL = 0.002
_LONGEST_INTERVAL = 60
# While nothing gets through, the back-off grows instead of the interval, which is then no guide.
_LONGEST_BLIND_INTERVAL = 0.25
_FIRST_BACK_OFF = 0.5
_LONGEST_BACK_OFF = 16
_REVIEW_SECONDS = 30
_FORGOTTEN_AFTER = 600
# Moments are given out this far ahead, and can be used this late.
_AHEAD_SECONDS = 0.5
_LATE_SECONDS = 0.5
# Requests do not reach the server exactly as far apart as they were sent.
_MARGIN = 1.02


@dataclass(frozen=True)
class Report:
    """How a lane's requests have fared since its last report."""

    replies: int = 0
    refusals: int = 0
    retry_after: float = 0
    # When the pace had last been slowed, as far as the lane knew.
    slowed_at: float = 0
    has_permits: bool = False


@dataclass(frozen=True)
class Grant:
    is_paced: bool = False
    slowed_at: float = 0
    # The moments at which the lane may send, by this process's monotonic clock.
    permits: list[float] = field(default_factory=list)


class Pacer:
    """One lane's side of the pace. Only `exchange` touches the database."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._address = endpoint_hash(model)
        self._known_limit = requests_per_minute(model)
        self._report = Report()
        self._permits: deque[float] = deque()
        self.is_paced = True
        self.slowed_at = 0.0

    @property
    def has_refusals(self) -> bool:
        return bool(self._report.refusals)

    def record(self, result: Result, slowed_at: float) -> None:
        """Count a result. `slowed_at` is as it stood when the request was sent."""
        report = self._report
        if not isinstance(result, Failure):
            self._report = replace(report, replies=report.replies + 1)
        # A request from before the pace was slowed says nothing about the new one.
        elif result.kind == "throttled" and slowed_at == self.slowed_at:
            retry_after = max(report.retry_after, result.retry_after or 0)
            self._report = replace(report, refusals=report.refusals + 1, retry_after=retry_after)

    def permits_in_hand(self) -> int:
        while self._permits and self._permits[0] < time.monotonic() - _LATE_SECONDS:
            self._permits.popleft()
        return len(self._permits)

    def seconds_to_wait(self) -> float | None:
        """Return how long it is until a request may be sent, or None if that takes another exchange."""
        if self.has_refusals:
            return None
        if not self.is_paced:
            return 0
        if not self.permits_in_hand():
            return None
        return max(self._permits[0] - time.monotonic(), 0)

    def use_permit(self) -> None:
        if self._permits:
            self._permits.popleft()

    def take_report(self) -> Report:
        report = replace(
            self._report, slowed_at=self.slowed_at, has_permits=bool(self.permits_in_hand())
        )
        self._report = Report()
        return report

    def accept(self, grant: Grant) -> None:
        if grant.slowed_at != self.slowed_at or not grant.is_paced:
            self._permits.clear()
        if grant.slowed_at != self.slowed_at:
            self._report = Report(replies=self._report.replies)
        self.is_paced = grant.is_paced
        self.slowed_at = grant.slowed_at
        self._permits.extend(grant.permits)

    def exchange(self, report: Report, wanted: int) -> Grant:
        """Add a report to the shared pace, and reserve up to `wanted` moments at which to send."""
        seen = Pace.objects.filter(scope=self._model, address_hash=self._address).first()
        is_paced = bool(self._known_limit or (seen and seen.interval))
        is_watched = is_paced or bool(seen and seen.refusals)
        if not (report.refusals or (is_watched and report.replies) or (is_paced and wanted > 0)):
            return Grant(is_paced, seen.slowed_at if seen else 0)
        with worker_transaction():
            learnt = self._locked(self._model)
            limited = self._locked(variable_prefix(self._model)) if self._known_limit else None
            now = database.now()
            monotonic_now = time.monotonic()
            _learn(learnt, report, now)
            if limited and self._known_limit:
                limited.interval = _MARGIN * 60 / self._known_limit
            is_paced = bool(limited or learnt.interval)
            keeps_permits = report.has_permits and report.slowed_at == learnt.slowed_at
            moments = (
                _reserve(learnt, limited, now, wanted, keeps_permits=keeps_permits)
                if is_paced
                else []
            )
            for pace in filter(None, (learnt, limited)):
                pace.updated_at = now
                pace.save()
        return Grant(
            is_paced, learnt.slowed_at, [monotonic_now + moment - now for moment in moments]
        )

    def server_replied_within(self, seconds: float) -> bool:
        """Whether any lane that is paced at this address has had a reply, for whichever model."""
        return Pace.objects.filter(
            address_hash=self._address, replied_at__gt=database.now() - seconds
        ).exists()

    def _locked(self, scope: str) -> Pace:
        pace = Pace.objects.select_for_update().get_or_create(
            scope=scope, address_hash=self._address
        )[0]
        now = database.now()
        clock_was_set_back = pace.updated_at > now + 1
        if clock_was_set_back or now > max(pace.updated_at, pace.held_until) + _FORGOTTEN_AFTER:
            return Pace(
                pk=pace.pk,
                scope=scope,
                address_hash=self._address,
                slowed_at=pace.slowed_at,
                reviewed_at=now,
            )
        return pace


def _learn(pace: Pace, report: Report, now: float) -> None:
    if not (pace.interval or pace.refusals):
        # Replies are not counted while all is well, so the count starts here.
        pace.replies = 0
        pace.reviewed_at = now
    pace.replies += report.replies
    if report.replies:
        pace.replied_at = now
    if report.slowed_at == pace.slowed_at:
        pace.refusals += report.refusals
    if pace.refusals >= max(_REFUSALS_TO_SLOW, pace.replies):
        _slow_down(pace, report.retry_after, now)
    elif pace.replies >= _REPLIES_TO_REVIEW or (
        pace.replies and now - pace.reviewed_at > _REVIEW_SECONDS
    ):
        _adjust(pace, now)
    else:
        return
    pace.replies = pace.refusals = 0
    pace.reviewed_at = now


def _adjust(pace: Pace, now: float) -> None:
    """Send a little faster if hardly anything is refused, and a little slower if a fifth is."""
    refused_share = pace.refusals / (pace.refusals + pace.replies)
    if refused_share < 0.05:
        pace.interval *= _QUICKENING
    elif refused_share >= 0.2:
        pace.interval = min(pace.interval * _EASING, _LONGEST_INTERVAL)
    pace.interval *= 0.5 ** ((now - pace.reviewed_at) / _HALF_LIFE_SECONDS)
    if pace.interval < _SHORTEST_INTERVAL:
        pace.interval = 0
    pace.back_off = 0


def _slow_down(pace: Pace, retry_after: float, now: float) -> None:
    if pace.replies:
        # The time between the replies that did come is the best guess at the limit.
        measured = (now - pace.reviewed_at) / pace.replies
        interval = min(max(measured, pace.interval * _LEAST_SLOWING), pace.interval * _MOST_SLOWING)
        pace.back_off = 0
    else:
        interval = max(pace.interval, min(2 * pace.interval, _LONGEST_BLIND_INTERVAL))
        pace.back_off = min(max(2 * pace.back_off, _FIRST_BACK_OFF), _LONGEST_BACK_OFF)
    pace.interval = min(max(interval, _FIRST_INTERVAL), _LONGEST_INTERVAL)
    pace.held_until = max(pace.held_until, now + max(retry_after, pace.back_off))
    # The lanes give up the moments that they were promised when they see that `slowed_at` has changed.
    pace.next_at = pace.held_until
    pace.slowed_at = now


def _reserve(
    learnt: Pace, limited: Pace | None, now: float, wanted: int, *, keeps_permits: bool
) -> list[float]:
    """Promise a lane the next free moments. One that has none gets one however far off, so that lanes take turns."""
    horizon = now + _AHEAD_SECONDS
    moments: list[float] = []
    while len(moments) < wanted and learnt.held_until <= horizon:
        moment = max(now, learnt.next_at, limited.next_at if limited else 0)
        if moment > horizon and (moments or keeps_permits):
            break
        # A model that is slowed must not make the others under the same limit wait behind it.
        if limited and moment > max(horizon, limited.next_at):
            break
        moments.append(moment)
        learnt.next_at = moment + learnt.interval
        if limited:
            limited.next_at = moment + limited.interval
    return moments
