"""A connection that has a large body approved before it takes it in.

Waitress stores a whole request before the site sees any of it, which would let anyone fill the disk.
"""

import logging
import socket
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.handlers.wsgi import WSGIRequest
from django.db import close_old_connections
from django.http import HttpResponse
from waitress.channel import HTTPChannel
from waitress.parser import HTTPRequestParser
from waitress.task import WSGITask
from waitress.utilities import InternalServerError

from persona_site.middleware import body_limits
from persona_site.middleware.safeguards import with_policy

logger = logging.getLogger(__name__)


class _Request(HTTPRequestParser):  # type: ignore[misc]
    allowed_size = body_limits.SMALL_BODY_BYTES
    awaits_continue = False
    expect_continue: bool

    @property
    def known_size(self) -> int:
        """A chunked body declares no length, so what has arrived counts too."""
        return int(max(self.content_length, self.body_bytes_received))

    @property
    def needs_approval(self) -> bool:
        return self.known_size > self.allowed_size

    def received(self, data: bytes) -> int:
        consumed: int = super().received(data)
        if self.expect_continue and self.needs_approval:
            # Waitress would invite the body at once.
            self.expect_continue = False
            self.awaits_continue = True
        return consumed


class _Refusal:
    """A page of Foil's, in the shape of waitress's own errors."""

    def __init__(self, response: HttpResponse) -> None:
        self._response = with_policy(response)

    def to_response(self, ident: object) -> tuple[str, list[tuple[str, str]], bytes]:
        response = self._response
        return (
            f"{response.status_code} {response.reason_phrase}",
            list(response.items()),
            response.content,
        )


class _Approval:
    """A task for one of the threads, since the loop that serves every connection must never wait for the database."""

    def __init__(self, channel: "GuardedChannel") -> None:
        self._channel = channel

    def service(self) -> None:
        error: object
        try:
            error = self._error()
        except Exception:
            logger.exception("A large request could not be checked.")
            error = InternalServerError("Nothing was saved. The server's log has the details.")
        self._channel.resume(error)

    def cancel(self) -> None:
        self._channel.cancel()

    def _error(self) -> _Refusal | None:
        unfinished = self._channel.request
        request = WSGIRequest(WSGITask(self._channel, unfinished).get_environment())
        close_old_connections()
        response = body_limits.refusal(request, unfinished.known_size)
        return None if response is None else _Refusal(response)


class GuardedChannel(HTTPChannel):  # type: ignore[misc]
    parser_class = _Request
    request: Any
    will_close: bool
    _awaits_approval = False
    _has_refused = False
    _is_discarding = False

    def readable(self) -> bool:
        return not self._awaits_approval and bool(super().readable())

    def received(self, data: bytes) -> None:
        if self._has_refused:
            return
        super().received(data)
        if self.request is not None and self.request.needs_approval:
            self._awaits_approval = True
            self.server.add_task(_Approval(self))

    def resume(self, error: object) -> None:
        """Read the rest of the body, or answer with the error."""
        with self.requests_lock:
            if error is None:
                self._approve()
            else:
                self._refuse(error)
            self._awaits_approval = False
        self.server.pull_trigger()

    def _approve(self) -> None:
        self.request.allowed_size = settings.MAX_UPLOAD_BYTES
        self.request.expect_continue = self.request.awaits_continue
        # While earlier requests are being answered, waitress sends this after the last of them.
        if self.request.expect_continue and not self.requests and self.connected:
            self.send_continue()

    def _refuse(self, error: object) -> None:
        self._has_refused = True
        self.request.error = error
        self.requests.append(self.request)
        self.request = None
        if len(self.requests) == 1:
            self.server.add_task(self)

    def handle_close(self) -> None:
        """After a refusal, discard whatever the client still sends, until it hangs up or falls silent.

        Browsers read the answer only once they have sent everything. To close sooner would hide it from them.
        """
        if self._has_refused and self.will_close and self.connected and not self._is_discarding:
            self._is_discarding = True
            self.will_close = False
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_WR)
                return
        super().handle_close()
