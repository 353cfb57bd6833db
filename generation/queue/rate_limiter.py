"""How many calls one lane has in flight: fewer while the API throttles, more as it recovers.

A lane is a thread that works on one study's calls to one model.
"""

import time
from collections import Counter

from generation.backends.base import Failure, Result

# A call can be throttled this often before that starts to use up its attempts.
_FREE_THROTTLES_PER_CALL = 8
_FAILURES_BEFORE_DOUBT = 8
_REJECTIONS_BEFORE_PAUSING = 20


class RateLimiter:
    """Halves a lane's limit when it is throttled, and raises it slowly with each reply.

    It also counts the failures that suggest a server which is down, or which rejects everything.
    `has_succeeded` says whether the model has ever answered in the study.
    """

    def __init__(self, max_limit: int, *, has_succeeded: bool) -> None:
        self._max_limit = max_limit
        self._limit = float(max_limit)
        self._lowered_at = 0.0
        self._failures_in_a_row = 0
        self._rejections = 0
        self._throttles: Counter[int] = Counter()
        self.has_succeeded = has_succeeded

    @property
    def limit(self) -> int:
        """How many calls may be in flight now."""
        return int(self._limit)

    @property
    def server_in_doubt(self) -> bool:
        """Whether so many calls in a row have failed that the server may be down."""
        return self._failures_in_a_row >= _FAILURES_BEFORE_DOUBT

    @property
    def rejects_everything(self) -> bool:
        """Whether the server has rejected many requests, and has never answered one."""
        return not self.has_succeeded and self._rejections >= _REJECTIONS_BEFORE_PAUSING

    def doubt_server(self) -> None:
        """Take the server to be down, without waiting for more failures."""
        self._failures_in_a_row = _FAILURES_BEFORE_DOUBT

    def server_answers(self) -> None:
        """Take the server to be up again."""
        self._failures_in_a_row = 0

    def record(self, call_id: int, result: Result, started_at: float) -> bool:
        """Adjust the limit and the counts of failures for a call that was sent at `started_at`.

        Returns True for a failure that is not the call's fault.
        """
        if not isinstance(result, Failure):
            self.has_succeeded = True
            self._failures_in_a_row = 0
            self._throttles.pop(call_id, None)
            self._limit = min(self._max_limit, self._limit + 1 / self._limit)
            return False
        if result.kind == "rejected":
            self._rejections += 1
            return False
        if result.kind != "throttled":
            self._failures_in_a_row += 1
            return result.kind == "blocked"
        # Calls sent before the last cut say nothing about the new limit.
        if started_at > self._lowered_at:
            self._limit = max(1, self._limit / 2)
            self._lowered_at = time.monotonic()
        self._throttles[call_id] += 1
        return self._throttles[call_id] <= _FREE_THROTTLES_PER_CALL
