"""Sharing one worker's lanes among studies.

A lane is a thread that works on one study's calls to one model.
"""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from generation.backends.providers import provider_for
from generation.queue.local_lane import loaded_models
from generation.queue.presence import LaneKey, Presence
from generation.queue.work import Checks, work

# Each lane opens a socket for every call in flight, and a process may often open only 1,024 files.
MAX_API_LANES = 32
# While others wait, a lane is handed on after this long.
_TURN_SECONDS = 30.0
# Loading a local model is slow, so the loaded one keeps its place for longer.
_LOADED_MODEL_SECONDS = 300.0


@dataclass
class _Lane:
    """A running lane. Setting `must_yield` tells it to send nothing more, and to end."""

    thread: threading.Thread
    must_yield: threading.Event
    started_at: float = field(default_factory=time.monotonic)


class Lanes:
    """A worker's running lanes, and those that wait for their turn."""

    def __init__(self, worker: Presence, checks: Checks) -> None:
        self._worker = worker
        self._checks = checks
        self._lock = threading.Lock()
        self._lanes: dict[LaneKey, _Lane] = {}
        self._waiting_since: dict[LaneKey, float] = {}

    def serve(self, lane_keys: Sequence[LaneKey]) -> None:
        """Start as many of these lanes as there is room for, and forget any others that wait."""
        with self._lock:
            self._serve(lane_keys)

    def add(self, lane_key: LaneKey) -> None:
        """Start one more lane, or have it wait with the others."""
        with self._lock:
            self._serve([*self._waiting_since, lane_key])

    def join(self) -> None:
        """Wait until every lane has ended. Call it after the worker has been told to stop."""
        with self._lock:
            lanes = list(self._lanes.values())
        for lane in lanes:
            lane.thread.join()

    def any_running(self) -> bool:
        """Tell whether any lane has yet to end."""
        with self._lock:
            return any(lane.thread.is_alive() for lane in self._lanes.values())

    def _serve(self, lane_keys: Sequence[LaneKey]) -> None:
        """Forget ended lanes, start those that there is room for, and report the rest as waiting.

        The caller holds the lock.
        """
        if self._worker.stop.is_set():
            return
        now = time.monotonic()
        self._lanes = {
            lane_key: lane for lane_key, lane in self._lanes.items() if lane.thread.is_alive()
        }
        wanted = [
            lane_key
            for lane_key in lane_keys
            if lane_key not in self._lanes and not self._worker.is_avoiding(lane_key)
        ]
        self._waiting_since = {
            lane_key: self._waiting_since.get(lane_key, now) for lane_key in wanted
        }
        self._start_local_lane(now)
        self._start_api_lanes(now)
        self._worker.waiting = sorted(self._waiting_since)

    def _start_local_lane(self, now: float) -> None:
        """Start a local model's lane if none is running, since one model may fill the GPU.

        The loaded model goes first, unless another study has waited too long. A local lane
        ends its turn by itself.
        """
        waiting = [lane_key for lane_key in self._waiting_since if _is_local(lane_key)]
        if not waiting or any(map(_is_local, self._lanes)):
            return
        loaded = [lane_key for lane_key in waiting if lane_key.model in loaded_models()]
        served_studies = {study_id for study_id, _ in loaded}
        overdue = [
            lane_key
            for lane_key in waiting
            if lane_key.study_id not in served_studies
            and now - self._waiting_since[lane_key] > _LOADED_MODEL_SECONDS
        ]
        self._start(min(overdue or loaded or waiting, key=self._waiting_since.__getitem__))

    def _start_api_lanes(self, now: float) -> None:
        """Give each free place to the study with the fewest lanes.

        With no place free, one is taken from the study that has the most.
        """
        waiting = [lane_key for lane_key in self._waiting_since if not _is_local(lane_key)]
        while waiting:
            # A lane whose turn is over only waits for its last replies, so its place is free.
            active = {
                lane_key: lane
                for lane_key, lane in self._lanes.items()
                if not lane.must_yield.is_set() and not _is_local(lane_key)
            }
            shares = Counter(lane_key.study_id for lane_key in active)
            newcomer = min(
                waiting,
                key=lambda lane_key: (shares[lane_key.study_id], self._waiting_since[lane_key]),
            )
            waiting.remove(newcomer)
            if len(active) >= MAX_API_LANES:
                leaving = _lane_to_hand_on(active, shares, newcomer.study_id, now)
                if leaving is None:
                    continue
                leaving.must_yield.set()
            self._start(newcomer)

    def _start(self, lane_key: LaneKey) -> None:
        """Start a waiting lane's thread."""
        must_yield = threading.Event()
        thread = threading.Thread(
            target=work, args=(lane_key, self._worker, self._checks, must_yield), daemon=True
        )
        thread.start()
        self._lanes[lane_key] = _Lane(thread, must_yield)
        del self._waiting_since[lane_key]


def _lane_to_hand_on(
    active: dict[LaneKey, _Lane], shares: Counter[int], study_id: int, now: float
) -> _Lane | None:
    """Choose a lane whose place the waiting study `study_id` may have, if there is one.

    `shares` counts each study's active lanes. A place is handed on at once if that evens those
    out, and otherwise after its lane's turn.
    """

    def largest_share_then_oldest(lane_key: LaneKey) -> tuple[int, float]:
        return -shares[lane_key.study_id], active[lane_key].started_at

    for lane_key in sorted(active, key=largest_share_then_oldest):
        lane = active[lane_key]
        lead = shares[lane_key.study_id] - shares[study_id]
        has_had_its_turn = now - lane.started_at > _TURN_SECONDS
        if lead > 1 or (has_had_its_turn and (lead == 1 or lane_key.study_id == study_id)):
            return lane
    return None


def _is_local(lane_key: LaneKey) -> bool:
    return provider_for(lane_key.model).local
