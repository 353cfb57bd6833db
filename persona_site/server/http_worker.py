"""One process of the site, in which waitress does the talking."""

import logging
import os
import resource
import sys
import time
from typing import Any

import waitress
from gunicorn.workers.base import Worker
from waitress import wasyncore
from waitress.task import ThreadedTaskDispatcher

from persona_site.server.http_channel import GuardedChannel
from persona_site.workers.waiting import MOST_WAITING

# Each thread keeps a database connection. More threads for raters only contend for the interpreter.
_RATER_THREADS = 3
_OTHER_THREADS = 1 + MOST_WAITING
_RATER_PATHS = ("/rate/", "/join/", "/prolific/")
# Longer than a rater takes over an item, and than proxies keep a connection.
_IDLE_SECONDS = 75
# After each new connection. Or whichever process woke first would take a whole crowd, and keep it.
_ACCEPT_PAUSE = 0.01


class _Threads:
    """Give raters threads of their own. No researcher's page then holds them up, and a crowd opens few connections."""

    def __init__(self, for_others: ThreadedTaskDispatcher) -> None:
        self._for_raters = ThreadedTaskDispatcher()
        self._for_raters.set_thread_count(_RATER_THREADS)
        self._for_others = for_others

    def add_task(self, task: object) -> None:
        # A request that could not be parsed has no path.
        path = getattr(task.requests[0], "path", "") if isinstance(task, GuardedChannel) else ""
        threads = self._for_raters if path.startswith(_RATER_PATHS) else self._for_others
        threads.add_task(task)

    def shutdown(self) -> None:
        """Wait a few seconds for the requests in hand, the raters' first."""
        deadline = time.monotonic() + 4
        for threads in (self._for_raters, self._for_others):
            threads.shutdown(timeout=max(deadline - time.monotonic(), 0))


class BufferingWorker(Worker):  # type: ignore[misc]
    """Waitress gives a thread only whole requests, and takes whole responses from it, so no client can hold one."""

    alive: bool

    def run(self) -> None:
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        files = 10_000 if most_files == resource.RLIM_INFINITY else min(most_files, 10_000)
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, most_files))
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)
        channels: dict[int, Any] = {}
        server: Any = waitress.create_server(
            self.wsgi,
            channels,
            sockets=[listener.sock for listener in self.sockets],
            threads=_OTHER_THREADS,
            backlog=1024,
            # A connection may need a temporary file in each direction.
            connection_limit=files // 4,
            channel_timeout=_IDLE_SECONDS,
            # The channel applies Foil's limits, and answers with Foil's page.
            max_request_body_size=sys.maxsize,
            outbuf_high_watermark=2**50,
            clear_untrusted_proxy_headers=False,
            log_socket_errors=False,
            ident="",
        )
        server.task_dispatcher = _Threads(server.task_dispatcher)
        server.channel_class = GuardedChannel
        notified_at = accepted_at = 0.0
        while self.alive:
            server.accepting, before = time.monotonic() - accepted_at > _ACCEPT_PAUSE, len(channels)
            wasyncore.loop(
                timeout=1 if server.accepting else _ACCEPT_PAUSE,
                use_poll=True,
                map=channels,
                count=1,
            )
            if len(channels) > before and self.cfg.workers > 1:
                accepted_at = time.monotonic()
            if time.monotonic() - notified_at > 1:
                self.notify()
                self.alive, notified_at = self.alive and self.ppid == os.getppid(), time.monotonic()
        server.task_dispatcher.shutdown()
