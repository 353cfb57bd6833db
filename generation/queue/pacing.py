"""The pace that all workers share for an endpoint: the interval between two requests to it.

A lane is a thread that works on one study's calls to one model. It reports how many of its
requests got a reply and how many a refusal (were throttled). In exchange it gets permits, which
are moments at which it may send the next ones. A review changes the interval by those counts.

An endpoint that refuses nothing and has no known limit is not paced at all, and costs one read.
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

# Some gateways refuse a share of requests at any pace, so a few refusals start no pacing.
_REFUSALS_TO_SLOW = 4
_REPLIES_TO_REVIEW = 12
# What the interval between requests is multiplied by when most are refused.
_MIN_SLOW_DOWN = 1.25
_MAX_SLOW_DOWN = 4
# What it is multiplied by at a review that finds hardly any refusals, or a good many.
_SPEED_UP = 0.9
_GENTLE_SLOW_DOWN = 1.15
# It also shrinks with time, so that refusals for other reasons cannot halt a study.
_HALF_LIFE_SECONDS = 300
# These are in seconds. An interval that falls below the minimum ends the pacing.
_FIRST_INTERVAL = 0.02
_MIN_INTERVAL = 0.002
_MAX_INTERVAL = 60
# While nothing gets through, the back-off grows instead of the interval, which is then no guide.
_MAX_BLIND_INTERVAL = 0.25
# The back-off is a pause, in seconds, in which nothing at all is sent.
_FIRST_BACK_OFF = 0.5
_MAX_BACK_OFF = 16
_REVIEW_SECONDS = 30
_FORGET_AFTER_SECONDS = 600
# Moments are given out this far ahead, and can be used this late.
_AHEAD_SECONDS = 0.5
_LATE_SECONDS = 0.5
# A known limit's interval is stretched by this, since requests do not reach the server exactly as
# far apart as they were sent.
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
    """What a lane gets in return for its report."""

    is_paced: bool = False
    slowed_at: float = 0
    # The moments at which the lane may send, by this process's monotonic clock.
    permits: list[float] = field(default_factory=list)


class Pacer:
    """One lane's side of the pace.

    Only `exchange` and `server_replied_within` touch the database.
    """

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
        """Whether the server has throttled a request since the last report."""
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
        """Drop the permits whose moment has passed, and count the rest."""
        while self._permits and self._permits[0] < time.monotonic() - _LATE_SECONDS:
            self._permits.popleft()
        return len(self._permits)

    def seconds_to_wait(self) -> float | None:
        """Return the time until a request may be sent, or None if that takes another exchange."""
        if self.has_refusals:
            return None
        if not self.is_paced:
            return 0
        if not self.permits_in_hand():
            return None
        return max(self._permits[0] - time.monotonic(), 0)

    def use_permit(self) -> None:
        """Spend the next permit, if the endpoint is paced."""
        if self._permits:
            self._permits.popleft()

    def take_report(self) -> Report:
        """Return what has been counted since the last report, and start counting again."""
        report = replace(
            self._report, slowed_at=self.slowed_at, has_permits=bool(self.permits_in_hand())
        )
        self._report = Report()
        return report

    def accept(self, grant: Grant) -> None:
        """Take a grant's permits. If the pace has been slowed, drop what dates from before."""
        if grant.slowed_at != self.slowed_at or not grant.is_paced:
            self._permits.clear()
        if grant.slowed_at != self.slowed_at:
            self._report = Report(replies=self._report.replies)
        self.is_paced = grant.is_paced
        self.slowed_at = grant.slowed_at
        self._permits.extend(grant.permits)

    def exchange(self, report: Report, wanted: int) -> Grant:
        """Add a report to the shared pace, and reserve up to `wanted` moments at which to send."""
        stored = Pace.objects.filter(scope=self._model, address_hash=self._address).first()
        is_paced = bool(self._known_limit or (stored and stored.interval))
        is_watched = is_paced or bool(stored and stored.refusals)
        has_news = report.refusals or (is_watched and report.replies)
        needs_permits = is_paced and wanted > 0
        if not has_news and not needs_permits:
            return Grant(is_paced, stored.slowed_at if stored else 0)
        with worker_transaction():
            return self._update_pace(report, wanted)

    def _update_pace(self, report: Report, wanted: int) -> Grant:
        """Do an exchange that has to write. Call it in a transaction.

        One pace is learnt for the model. A limit that the user has set is a second pace, which
        all the models of its prefix share.
        """
        learnt = self._locked(self._model)
        limited = None
        if self._known_limit:
            limited = self._locked(variable_prefix(self._model))
            limited.interval = _MARGIN * 60 / self._known_limit
        now = database.now()
        monotonic_now = time.monotonic()
        _learn(learnt, report, now)

        is_paced = bool(limited or learnt.interval)
        moments = []
        if is_paced:
            keeps_permits = report.has_permits and report.slowed_at == learnt.slowed_at
            moments = _reserve(learnt, limited, now, wanted, keeps_permits=keeps_permits)
        for pace in (learnt, limited):
            if pace:
                pace.updated_at = now
                pace.save()
        permits = [monotonic_now + moment - now for moment in moments]
        return Grant(is_paced, learnt.slowed_at, permits)

    def server_replied_within(self, seconds: float) -> bool:
        """Tell whether any paced lane has had a reply from this address, for whichever model."""
        return Pace.objects.filter(
            address_hash=self._address, replied_at__gt=database.now() - seconds
        ).exists()

    def _locked(self, scope: str) -> Pace:
        """Lock and return a pace. One that has not been used for long starts afresh."""
        paces = Pace.objects.select_for_update()
        pace, _ = paces.get_or_create(scope=scope, address_hash=self._address)
        now = database.now()
        clock_was_set_back = pace.updated_at > now + 1
        if (
            clock_was_set_back
            or now > max(pace.updated_at, pace.held_until) + _FORGET_AFTER_SECONDS
        ):
            return Pace(
                pk=pace.pk,
                scope=scope,
                address_hash=self._address,
                slowed_at=pace.slowed_at,
                reviewed_at=now,
            )
        return pace


def _learn(pace: Pace, report: Report, now: float) -> None:
    """Add a report to a pace, and change the pace once there is enough to go on."""
    if not (pace.interval or pace.refusals):
        # Replies are not counted while all is well, so the count starts here.
        pace.replies = 0
        pace.reviewed_at = now
    pace.replies += report.replies
    if report.replies:
        pace.replied_at = now
    if report.slowed_at == pace.slowed_at:
        pace.refusals += report.refusals

    review_is_overdue = pace.replies and now - pace.reviewed_at > _REVIEW_SECONDS
    if pace.refusals >= max(_REFUSALS_TO_SLOW, pace.replies):
        _slow_down(pace, report.retry_after, now)
    elif pace.replies >= _REPLIES_TO_REVIEW or review_is_overdue:
        _adjust(pace, now)
    else:
        return
    pace.replies = 0
    pace.refusals = 0
    pace.reviewed_at = now


def _adjust(pace: Pace, now: float) -> None:
    """Send a little faster if hardly anything is refused, and a little slower if a fifth is."""
    refused_share = pace.refusals / (pace.refusals + pace.replies)
    if refused_share < 0.05:
        pace.interval *= _SPEED_UP
    elif refused_share >= 0.2:
        pace.interval = min(pace.interval * _GENTLE_SLOW_DOWN, _MAX_INTERVAL)
    pace.interval *= 0.5 ** ((now - pace.reviewed_at) / _HALF_LIFE_SECONDS)
    if pace.interval < _MIN_INTERVAL:
        pace.interval = 0
    pace.back_off = 0


def _slow_down(pace: Pace, retry_after: float, now: float) -> None:
    """Widen the interval after many refusals, and hold all requests back for a while."""
    if pace.replies:
        # The time between the replies that did come is the best guess at the limit.
        measured = (now - pace.reviewed_at) / pace.replies
        interval = min(
            max(measured, pace.interval * _MIN_SLOW_DOWN), pace.interval * _MAX_SLOW_DOWN
        )
        pace.back_off = 0
    else:
        interval = max(pace.interval, min(2 * pace.interval, _MAX_BLIND_INTERVAL))
        pace.back_off = min(max(2 * pace.back_off, _FIRST_BACK_OFF), _MAX_BACK_OFF)
    pace.interval = min(max(interval, _FIRST_INTERVAL), _MAX_INTERVAL)
    pace.held_until = max(pace.held_until, now + max(retry_after, pace.back_off))
    # The lanes give up the moments they were promised once they see that `slowed_at` has changed.
    pace.next_at = pace.held_until
    pace.slowed_at = now


def _reserve(
    learnt: Pace, limited: Pace | None, now: float, wanted: int, *, keeps_permits: bool
) -> list[float]:
    """Promise a lane up to `wanted` of the next free moments, and move the paces past them.

    `learnt` is the model's pace, and `limited` that of a limit which the user has set. Unless the
    lane `keeps_permits` from before, it gets one however far off that is, so that lanes take turns.
    """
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
