"""One process of the site, in which uvicorn talks to the clients."""

import asyncio
import os
import resource
import signal
import socket
from contextlib import suppress
from typing import Any

import h11
import uvicorn
from gunicorn.workers.base import Worker
from uvicorn.protocols.http.h11_impl import H11Protocol

from persona_site.middleware.body_limits import SMALL_BODY_BYTES
from persona_site.server.gateway import Gateway

# Longer than a rater takes over an item, and than proxies keep a connection.
SILENT_SECONDS = 75
# How long a process that is told to stop waits for the requests in hand.
_STOPPING_SECONDS = 4
_MOST_OPEN_FILES = 10_000
_SECONDS_BETWEEN_ACCEPTS = 0.01


class ClosedWhenSilent(H11Protocol):
    """A connection that is dropped when its client stops sending or reading.

    Uvicorn itself closes a silent connection only between two requests.
    """

    _timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        """Start to wait for the first request."""
        super().connection_made(transport)
        # So that `pause_writing` is called whenever anything is left unsent.
        transport.set_write_buffer_limits(0)
        self._restart_timer()

    def data_received(self, data: bytes) -> None:
        """Note that the client has sent something."""
        super().data_received(data)
        self._restart_timer()

    def pause_writing(self) -> None:
        """Start to wait for the client to read."""
        super().pause_writing()
        self._restart_timer()

    def resume_writing(self) -> None:
        """Note that the client has read something."""
        super().resume_writing()
        self._restart_timer()

    def on_response_complete(self) -> None:
        """Start to wait for the next request."""
        super().on_response_complete()
        self._restart_timer()

    def connection_lost(self, exc: Exception | None) -> None:
        """Stop waiting."""
        super().connection_lost(exc)
        if self._timer:
            self._timer.cancel()

    def _restart_timer(self) -> None:
        """Time the client's silence afresh. The time that the site takes does not count."""
        if self._timer:
            self._timer.cancel()
        client_should_send = self.conn.their_state in (h11.IDLE, h11.SEND_BODY)
        client_should_read = self.transport.get_write_buffer_size() > 0
        if client_should_send or client_should_read:
            self._timer = self.loop.call_later(SILENT_SECONDS, self.transport.abort)


class SharingServer(uvicorn.Server):
    """A server that leaves a share of new connections to the other processes.

    Left to itself, whichever process woke first would accept a whole crowd of raters, and keep
    them on one core.
    """

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Start to accept connections on sockets that are already listening."""
        await super().startup(sockets=[])
        self._accepting = [asyncio.create_task(self._accept(sock)) for sock in sockets or []]

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Accept no more connections, and finish the requests in hand."""
        for task in self._accepting:
            task.cancel()
        await asyncio.gather(*self._accepting, return_exceptions=True)
        await super().shutdown(sockets)

    async def _accept(self, listener: socket.socket) -> None:
        """Accept one connection at a time, with a pause after each, while there is room."""
        loop = asyncio.get_running_loop()
        listener.setblocking(False)
        limit = _most_connections()
        while True:
            if len(self.server_state.connections) < limit:
                # The client may have gone already.
                with suppress(OSError):
                    connection, _ = await loop.sock_accept(listener)
                    await loop.connect_accepted_socket(self._new_protocol, connection)
            await asyncio.sleep(_SECONDS_BETWEEN_ACCEPTS)

    def _new_protocol(self) -> ClosedWhenSilent:
        """Return the object that talks to one new client."""
        return ClosedWhenSilent(self.config, self.server_state, app_state={})


def http_server(site: Any, **options: Any) -> uvicorn.Server:
    """Return a uvicorn server for the site's WSGI application."""
    config = uvicorn.Config(
        Gateway(site),
        http=ClosedWhenSilent,
        ws="none",
        lifespan="off",
        # What a client may send as headers, or as the framing of one chunk.
        h11_max_incomplete_event_size=SMALL_BODY_BYTES,
        timeout_keep_alive=SILENT_SECONDS,
        timeout_graceful_shutdown=_STOPPING_SECONDS,
        # Django's settings say which of a proxy's headers to believe.
        proxy_headers=False,
        server_header=False,
        # Errors go through the site's log, which hides secrets. A request's path can be one.
        log_config=None,
        log_level="error",
        access_log=False,
        **options,
    )
    return SharingServer(config)


class HttpWorker(Worker):  # type: ignore[misc]
    """A gunicorn worker that runs uvicorn on the sockets that gunicorn holds."""

    def run(self) -> None:
        """Serve until the process is told to stop."""
        _allow_many_open_files()
        self._server = http_server(self.wsgi, callback_notify=self._heartbeat, timeout_notify=1)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGQUIT):
            signal.signal(number, self._stop)
        asyncio.run(self._serve_and_exit())

    async def _serve_and_exit(self) -> None:
        """Run the server, and end the process when it has stopped."""
        await self._server.serve([listener.sock for listener in self.sockets])
        # An ordinary exit would wait for every thread, and one may be waiting for a long job.
        os._exit(0)

    async def _heartbeat(self) -> None:
        """Tell gunicorn that this process is not frozen, or stop if gunicorn has died."""
        self.notify()
        if os.getppid() != self.ppid:
            self._stop()

    def _stop(self, *signal_arguments: object) -> None:
        """Have the server finish the requests in hand, and take no more."""
        self._server.should_exit = True


def _most_connections() -> int:
    """Return how many connections a process may hold. Any more wait to be accepted.

    Each may need a temporary file in both directions, and the database needs files too.
    """
    open_files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return open_files // 4


def _allow_many_open_files() -> None:
    """Raise the limit on open files, since every connection is one."""
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    limit = _MOST_OPEN_FILES
    if hard_limit != resource.RLIM_INFINITY:
        limit = min(limit, hard_limit)
    resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard_limit))
