"""The passage from uvicorn's event loop to the threads in which Django runs.

The loop does all the talking. A thread gets a request only when it is whole, and leaves the whole
response behind, so no client can hold a thread by stalling. Django's ASGI handler would not do:
it stores any body before the site sees the headers, and opens a database connection per request.
"""

import asyncio
import io
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from django.db import close_old_connections
from django.http import HttpResponse

from persona_site.middleware import body_limits
from persona_site.middleware.safeguards import with_policy
from persona_site.workers.waiting import MOST_WAITING

# Each thread keeps a database connection. More threads for raters only contend for the interpreter.
_RATER_THREADS = 3
_OTHER_THREADS = 1 + MOST_WAITING
_RATER_PATHS = ("/rate/", "/join/", "/prolific/")
_SCHEME_AND_HOST = re.compile("^https?://[^/]*")
# A larger body waits in a temporary file.
_BYTES_IN_MEMORY = 2**20
_BYTES_SENT_AT_ONCE = 2**16

# What ASGI calls a scope: the method, path and headers of a request.
Scope = dict[str, Any]
Headers = list[tuple[str, str]]


class _Unanswerable(Exception):
    """The client has gone, or has already been refused."""


class Gateway:
    """An ASGI application that serves the site's WSGI application from two pools of threads.

    Raters have one pool to themselves, so that no researcher's page holds them up.
    """

    def __init__(self, site: Any) -> None:
        self._site = site
        self._rater_threads = ThreadPoolExecutor(_RATER_THREADS)
        self._other_threads = ThreadPoolExecutor(_OTHER_THREADS)

    async def __call__(self, scope: Scope, receive: Any, send: Any) -> None:
        """Take in one request, have a thread answer it, and send the answer."""
        scope = scope | {"path": _plain_path(scope["path"])}
        is_for_a_rater = scope["path"].startswith(_RATER_PATHS)
        threads = self._rater_threads if is_for_a_rater else self._other_threads
        with SpooledTemporaryFile(_BYTES_IN_MEMORY) as response_body:
            with SpooledTemporaryFile(_BYTES_IN_MEMORY) as request_body:
                try:
                    await self._take_in(scope, receive, send, request_body)
                except _Unanswerable:
                    return
                status, headers = await asyncio.get_running_loop().run_in_executor(
                    threads, self._run_site, scope, request_body, response_body
                )
            await _send_head(send, status, headers)
            await _send_body(send, response_body)

    async def _take_in(self, scope: Scope, receive: Any, send: Any, body: IO[bytes]) -> None:
        """Store a request's body. A large one is approved first, or anyone could fill the disk."""
        declared_size = int(dict(scope["headers"]).get(b"content-length", 0))
        allowed_size = body_limits.SMALL_BODY_BYTES
        has_more = True
        while True:
            # A chunked body declares no length, so what has arrived counts too.
            size = max(declared_size, body.tell())
            if size > allowed_size:
                refusal = await asyncio.get_running_loop().run_in_executor(
                    self._other_threads, _refusal, scope, size
                )
                if refusal is not None:
                    await _refuse(refusal, receive, send, has_more)
                    raise _Unanswerable
                allowed_size = settings.MAX_UPLOAD_BYTES
            if not has_more:
                return
            message = await receive()
            if message["type"] == "http.disconnect":
                raise _Unanswerable
            body.write(message["body"])
            has_more = message["more_body"]

    def _run_site(
        self, scope: Scope, request_body: IO[bytes], response_body: IO[bytes]
    ) -> tuple[int, Headers]:
        """Have Django write its answer to `response_body`, and return the status and headers."""
        heads: list[tuple[int, Headers]] = []

        def start_response(status: str, headers: Headers) -> None:
            heads.append((int(status.split()[0]), headers))

        with closing(self._site(_wsgi_environ(scope, request_body), start_response)) as pieces:
            for piece in pieces:
                response_body.write(piece)
        return heads[-1]


def _plain_path(target: str) -> str:
    """Return a request's path. A proxy may send a whole address, or double the first slash."""
    return "/" + _SCHEME_AND_HOST.sub("", target).lstrip("/")


def _wsgi_environ(scope: Scope, body: IO[bytes]) -> dict[str, Any]:
    """Describe a request as WSGI does. The body must have been written to its end."""
    size = body.tell()
    body.seek(0)
    # Django leaves out headers with an underscore, which could pass for those of a proxy.
    return ASGIRequest(scope, body).META | {
        "PATH_INFO": scope["path"].encode().decode("latin-1"),
        "CONTENT_LENGTH": str(size),
        "wsgi.url_scheme": scope["scheme"],
        "wsgi.input": body,
    }


def _refusal(scope: Scope, size: int) -> HttpResponse | None:
    """Return the answer to a request that may not have a body of this size, or else None."""
    close_old_connections()
    response = body_limits.refusal(ASGIRequest(scope, io.BytesIO()), size)
    return None if response is None else with_policy(response)


async def _refuse(refusal: HttpResponse, receive: Any, send: Any, has_more: bool) -> None:
    """Send a refusal at once, and discard whatever is left of the request's body."""
    headers = [
        *refusal.items(),
        ("Content-Length", str(len(refusal.content))),
        ("Connection", "close"),
    ]
    await _send_head(send, refusal.status_code, headers)
    await send({"type": "http.response.body", "body": refusal.content, "more_body": True})
    # A browser reads the answer only when it has sent everything. To close sooner would hide it.
    while has_more:
        message = await receive()
        has_more = message.get("more_body", False)
    await send({"type": "http.response.body"})


async def _send_head(send: Any, status: int, headers: Headers) -> None:
    """Send a response's status and headers."""
    # Django puts a space before each cookie, which uvicorn would refuse.
    encoded = [(name.encode(), value.strip().encode("latin-1")) for name, value in headers]
    await send({"type": "http.response.start", "status": status, "headers": encoded})


async def _send_body(send: Any, body: IO[bytes]) -> None:
    """Send a body that has been written to its end, as fast as the client reads it."""
    size = body.tell()
    body.seek(0)
    while True:
        piece = body.read(_BYTES_SENT_AT_ONCE)
        has_more = body.tell() < size
        await send({"type": "http.response.body", "body": piece, "more_body": has_more})
        if not has_more:
            return
        # Sending to a fast client never waits, so give the other connections their turn.
        await asyncio.sleep(0)
