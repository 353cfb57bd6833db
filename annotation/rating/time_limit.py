"""Stopping pure computation that takes too long.

A signal would reach only the main thread, and tracing or another process would slow every rating
down. So one thread watches the clock, and has Python raise an exception in any thread that is late.
"""

import ctypes
import os
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import TypeVar

T = TypeVar("T")
_POLL_SECONDS = 0.25


class OutOfTime(BaseException):
    """Raised in work that is late. It is no `Exception`, so that the work does not catch it."""


def within(seconds: float, work: Callable[[], T]) -> T:
    """Return what `work` returns, or raise OutOfTime if it takes longer than `seconds`.

    The work can be stopped at any line, so it must change nothing.
    """
    return _watchdog(os.getpid()).run(seconds, work)


class _Watchdog:
    """A thread that interrupts other threads when their time is up."""

    def __init__(self) -> None:
        self._deadlines: dict[int, float] = {}
        # Keeps the exception from reaching a thread that has already moved on.
        self._lock = threading.Lock()
        threading.Thread(target=self._watch, name="time limit", daemon=True).start()

    def run(self, seconds: float, work: Callable[[], T]) -> T:
        """Do some work in the calling thread, under a deadline."""
        thread = threading.get_ident()
        try:
            with self._lock:
                self._deadlines[thread] = time.monotonic() + seconds
            return work()
        finally:
            with self._lock:
                self._deadlines.pop(thread, None)

    def _watch(self) -> None:
        """Keep raising OutOfTime in the threads that have passed their deadline."""
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:
                now = time.monotonic()
                late = [thread for thread, deadline in self._deadlines.items() if now > deadline]
                for thread in late:
                    del self._deadlines[thread]
                    ctypes.pythonapi.PyThreadState_SetAsyncExc(
                        ctypes.c_ulong(thread), ctypes.py_object(OutOfTime)
                    )


@cache
def _watchdog(process_id: int) -> _Watchdog:
    """Return this process's watchdog. Each starts one, since a thread does not survive a fork."""
    return _Watchdog()
