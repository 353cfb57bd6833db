"""A thread that does the database work of many others, so that they share one connection."""

import asyncio
import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from django.db import connection

from generation.queue.faults import DATABASE_TROUBLE
from generation.queue.sessions import is_lock_timeout

T = TypeVar("T")
logger = logging.getLogger(__name__)

_BEAT_SECONDS = 1.0
_RETRY_SECONDS = 0.5
_WARN_EVERY = 30.0
# A thread with no heartbeat gives its connection back after this long without work.
_IDLE_SECONDS = 5.0

# An action and the future for its result, or None to end the thread.
_Queued = tuple[Callable[[], Any], Future[Any]] | None


class DatabaseThread:
    """Runs actions in the order in which they come, and the heartbeat `beat` once a second."""

    def __init__(self, beat: Callable[[], None] | None = None) -> None:
        self._beat = beat
        self._actions: queue.SimpleQueue[_Queued] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._warned_at = -_WARN_EVERY

    def start(self) -> None:
        """Start the thread."""
        self._thread.start()

    def close(self) -> None:
        """Finish the actions that are waiting, and end the thread."""
        self._actions.put(None)
        self._thread.join()

    def run(self, action: Callable[[], T], give_up: Callable[[], bool]) -> T:
        """Run an action on the thread, and return its result.

        While the database is out of reach it is repeated, until `give_up` says otherwise. The
        thread serves others in between.
        """
        while True:
            try:
                return self._submit(action).result()
            except DATABASE_TROUBLE:
                if give_up():
                    raise
            time.sleep(_RETRY_SECONDS)

    async def run_async(self, action: Callable[[], T], give_up: Callable[[], bool]) -> T:
        """Do as `run` does, without holding up the event loop."""
        while True:
            try:
                return await asyncio.wrap_future(self._submit(action))
            except DATABASE_TROUBLE:
                if give_up():
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    def _submit(self, action: Callable[[], T]) -> Future[T]:
        future: Future[T] = Future()
        self._actions.put((action, future))
        return future

    def _serve(self) -> None:
        """Run actions and beats until the thread is closed."""
        beat_at = time.monotonic()
        active_at = beat_at
        while True:
            if time.monotonic() >= beat_at:
                if self._beat:
                    self._run_beat(self._beat)
                elif time.monotonic() - active_at > _IDLE_SECONDS:
                    connection.close()
                beat_at = time.monotonic() + _BEAT_SECONDS
            try:
                waiting = self._actions.get(timeout=max(beat_at - time.monotonic(), 0))
            except queue.Empty:
                continue
            if waiting is None:
                connection.close()
                return
            self._run_action(*waiting)
            active_at = time.monotonic()

    def _run_beat(self, beat: Callable[[], None]) -> None:
        """Run the beat, whose faults must not end the thread."""
        try:
            beat()
        except DATABASE_TROUBLE as error:
            self._recover(error)
        except Exception:
            if self._is_time_to_warn():
                logger.exception("A heartbeat failed.")

    def _run_action(self, action: Callable[[], T], future: Future[T]) -> None:
        """Run an action, and hand its result or its error to whoever waits for it."""
        if not future.set_running_or_notify_cancel():
            return
        try:
            future.set_result(action())
        except BaseException as error:
            if isinstance(error, DATABASE_TROUBLE):
                self._recover(error)
            future.set_exception(error)

    def _recover(self, error: Exception) -> None:
        """Drop a connection that may be broken. One that only waited too long for a lock stays."""
        if is_lock_timeout(error):
            return
        connection.close()
        if self._is_time_to_warn():
            logger.warning("Waiting for the database (%s).", type(error).__name__)

    def _is_time_to_warn(self) -> bool:
        """Tell whether to log a warning and, if so, allow no other for half a minute."""
        if time.monotonic() - self._warned_at < _WARN_EVERY:
            return False
        self._warned_at = time.monotonic()
        return True
