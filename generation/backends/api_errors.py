"""What an API's error means for the queue."""

import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlsplit

from generation.backends.base import Failure, Reply, Result
from generation.backends.names import ApiAccess
from persona_core.endings import meaning_of_error
from persona_core.text.characters import storable

MAX_RETRY_AFTER = 3600.0


def classify(status: int, body: object, headers: Mapping[str, str], endpoint: ApiAccess) -> Result:
    """Turn an error response into a failure of the right kind.

    If it only says that the reply was filtered or cut off, it becomes an empty reply instead.
    """
    error = _error_in(body)
    retry_after = _retry_after(headers)
    explanation = scrub(str(error.get("message") or "no message"), endpoint)
    parameter = error.get("param")
    if parameter and str(parameter) not in explanation:
        explanation += f" ({scrub(str(parameter), endpoint)})"

    # All the words from which the error's meaning can be told.
    signs = f"{error.get('type') or '-'} {error.get('code')} {explanation}"
    if retry_after is not None:
        signs += " retry-after"
    meaning = meaning_of_error(status, signs)
    message = f"HTTP {status}: {explanation}"

    if meaning == "throttled" or meaning == "transient":
        return Failure(meaning, message, retry_after)
    if meaning == "filtered":
        return Reply("", "content_filter", flags=("filtered", "no_content", "no_usage"))
    if meaning == "cut_off":
        return Reply("", "length", flags=("no_content", "no_usage"))
    blocking_message = _blocking_message(meaning, status, message, endpoint)
    if blocking_message:
        return Failure("blocked", blocking_message)
    return Failure("rejected", message)


def _blocking_message(meaning: str, status: int, message: str, endpoint: ApiAccess) -> str | None:
    """Word the cause and the cure of an error that would stop every request to the model."""
    prefix = endpoint.prefix
    match meaning:
        case "no_credit":
            return f"The credit is used up ({message}). Add credit or raise the spending limit."
        case "no_model":
            return (
                f"The server does not know the model '{endpoint.model}' ({message}). Check the "
                f"model's name, and that {prefix}_BASE_URL ends as the server expects "
                "(often in /v1)."
            )
        case "bad_key":
            return f"The server refused the API key ({message}). Check {prefix}_API_KEY."
        case "redirect":
            return (
                f"The server redirects (HTTP {status}). Set {prefix}_BASE_URL to the new address."
            )
    return None


def scrub(text: str, endpoint: ApiAccess) -> str:
    """Shorten a server's error for storing, and hide any key or address that it echoes."""
    url = urlsplit(endpoint.address)
    text = text[:5000]
    for secret in (endpoint.key, endpoint.address, url.netloc, url.password, url.hostname):
        if secret:
            whole_word = rf"(?<![A-Za-z0-9_]){re.escape(secret)}(?![A-Za-z0-9_])"
            text = re.sub(whole_word, "[hidden]", text)
    text = re.sub(r"\bsk-[\w*.-]{4,}", "[hidden]", text)
    one_line = " ".join(text.split())
    return storable(one_line[:300])


def _error_in(body: object) -> dict[str, Any]:
    """Find the object that describes the error, however deeply the server has wrapped it."""
    if isinstance(body, list) and body:
        return _error_in(body[0])
    if not isinstance(body, dict):
        return {"message": body}
    # OpenRouter says "Provider returned error", and keeps the provider's words apart.
    metadata = body.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):
        upstream_error = metadata["raw"]
        with suppress(ValueError, TypeError):
            upstream_error = json.loads(upstream_error)
        return _error_in(upstream_error)
    inner_error = body.get("error") or body.get("detail")
    if inner_error and "message" not in body:
        return _error_in(inner_error)
    return body


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that the server asks Foil to wait, as a number or until a date."""
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            seconds = float(value) * unit
        except ValueError:
            try:
                seconds = parsedate_to_datetime(value).timestamp() - time.time()
            except ValueError:
                continue
        if math.isfinite(seconds):
            return min(max(seconds, 0.0), MAX_RETRY_AFTER)
    return None
