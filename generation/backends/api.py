"""Any OpenAI-compatible API. One attempt per call: retrying is the queue's job."""

import asyncio
import json
import os
import ssl
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import truststore

from generation.backends.api_errors import classify
from generation.backends.base import Failure, Reply, Request, Result
from generation.backends.capabilities import Capabilities
from generation.backends.names import ApiAccess, endpoint_for
from generation.backends.replies import check_ending, read_completion
from persona_core.errors import FoilError

DEFAULT_TIMEOUT = 300.0
_CONNECT_TIMEOUT = 10.0


class ApiBackend:
    """Sends requests to an OpenAI-compatible API.

    It does without OpenAI's SDK, which takes longer over a call than all the rest of Foil does.
    """

    def __init__(self, model: str, capabilities: Capabilities | None = None) -> None:
        self.capabilities = capabilities or Capabilities()
        self._endpoint = endpoint_for(model)
        self._timeout = _timeout_seconds()
        self._url = self._endpoint.url("/chat/completions")
        self._session: aiohttp.ClientSession | None = None

    async def complete(self, request: Request) -> Result:
        """Send a request once, and return the reply or the reason why there is none."""
        if self._session is None:
            self._session = self._open_session()
        sent = request_body(self._endpoint, self.capabilities, request)
        try:
            # One deadline covers the whole exchange, since a read time-out never fires on a
            # server that trickles.
            async with (
                asyncio.timeout(self._timeout),
                self._session.post(self._url, json=sent, allow_redirects=False) as response,
            ):
                text = (await response.read()).decode(errors="replace")
        except aiohttp.ClientError:
            variable = f"{self._endpoint.prefix}_BASE_URL"
            message = f"The connection to the server failed. Check the network and {variable}."
            return Failure("transient", message)
        except TimeoutError:
            message = f"No reply within {self._timeout:g} s. FOIL_API_TIMEOUT sets the wait."
            return Failure("transient", message)
        try:
            # Some servers leave control characters in their strings unescaped.
            body = json.loads(text, strict=False)
        except (ValueError, RecursionError):
            body = text
        return read_response(self._endpoint, sent, request, response.status, body, response.headers)

    async def aclose(self) -> None:
        """Close the connections to the server."""
        if self._session:
            await self._session.close()
            self._session = None

    def _open_session(self) -> aiohttp.ClientSession:
        """Open an HTTP session that trusts the system's certificates and keeps no cookies."""
        certificates = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=certificates),
            headers=self._endpoint.headers,
            timeout=aiohttp.ClientTimeout(connect=_CONNECT_TIMEOUT),
            proxy=_proxy_for(self._url),
            cookie_jar=aiohttp.DummyCookieJar(),
        )


def _proxy_for(url: str) -> str | None:
    """Return the proxy that the environment names for an address, if any."""
    address = urlsplit(url)
    if proxy_bypass(address.hostname or ""):
        return None
    proxies = getproxies()
    return proxies.get(address.scheme, proxies.get("all"))


def request_body(endpoint: ApiAccess, accepted: Capabilities, request: Request) -> dict[str, Any]:
    """Return a request as the API's JSON, with only the fields that the server accepts."""
    body = {name: value for name, value in request.parameters.items() if value is not None}
    body |= {"model": endpoint.model, "messages": request.messages}
    body[accepted.token_parameter] = request.max_tokens + (accepted.thinking_room or 0)
    if accepted.temperature != "rejected":
        body["temperature"] = request.temperature
    # Left out, top_p would be whatever the server's model file says.
    if accepted.top_p and (request.temperature > 0 or request.top_p < 1):
        body["top_p"] = request.top_p
    if accepted.seed:
        body["seed"] = request.seed
    if request.options and accepted.top_logprobs:
        body |= {"logprobs": True, "top_logprobs": accepted.top_logprobs}
    return body


def read_response(
    endpoint: ApiAccess,
    sent: Mapping[str, Any],
    request: Request,
    status: int,
    body: Any,
    headers: Mapping[str, str],
) -> Result:
    """Turn the server's response to the body `sent` into a reply or a failure."""
    try:
        if status < 300 and body.get("error") and not body.get("choices"):
            # Some gateways send their upstream's error with status 200.
            code = body["error"].get("code") if isinstance(body["error"], dict) else None
            status = code if isinstance(code, int) and code >= 300 else 502
        if status < 300:
            return check_ending(read_completion(body, request))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return Failure(
            "transient",
            f"The server's reply is not a chat completion. Check {endpoint.prefix}_BASE_URL.",
        )
    result = classify(status, body, headers, endpoint)
    if isinstance(result, Reply) and result.finish_reason == "length":
        # No usage comes with this error, and the whole limit went on thinking.
        limit = sent.get("max_completion_tokens") or sent.get("max_tokens") or request.max_tokens
        return replace(result, completion_tokens=limit, thinking_tokens=limit)
    return result


def _timeout_seconds() -> float:
    """Return how long to wait for a reply, as FOIL_API_TIMEOUT sets it."""
    try:
        seconds = float(os.environ.get("FOIL_API_TIMEOUT") or DEFAULT_TIMEOUT)
    except ValueError:
        seconds = 0
    if not 0 < seconds < 86_400:
        raise FoilError("FOIL_API_TIMEOUT must be a number of seconds, such as 300.")
    return seconds
