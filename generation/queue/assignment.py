"""What a lane is given to work with, whichever way it reaches its model.

A lane is a thread that works on one study's calls to one model.
"""

import math
import threading
import time
from dataclasses import dataclass

from generation.models import Study
from generation.queue.claims import Claims
from generation.queue.presence import LaneKey, Presence

# How long a worker that has been told to stop waits for the database, to store paid replies.
_SAVING_SECONDS = 300.0


@dataclass
class Assignment:
    """One study's calls to one model, on one worker."""

    study: Study
    # The leases that the lane holds on calls.
    claims: Claims
    # This process, with its database threads.
    worker: Presence
    # Set when another study or model is to have the lane.
    must_yield: threading.Event
    _stopped_at: float = math.inf

    @property
    def model(self) -> str:
        """The name of the model that the lane calls."""
        return self.claims.model

    @property
    def lane_key(self) -> LaneKey:
        """The study's id and the model, by which the worker knows the lane."""
        return LaneKey(self.study.pk, self.model)

    def should_stop(self) -> bool:
        """Tell whether to start nothing new, as the worker is stopping or the lane must yield."""
        return self.worker.stop.is_set() or self.must_yield.is_set()

    def gives_up_saving(self) -> bool:
        """Tell whether to stop waiting for the database, though replies will be lost.

        That is so five minutes after this method first finds the worker stopping.
        """
        if self.worker.stop.is_set():
            self._stopped_at = min(self._stopped_at, time.monotonic())
        return time.monotonic() - self._stopped_at > _SAVING_SECONDS
