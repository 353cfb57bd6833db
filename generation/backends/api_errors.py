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
    error, wait = _error_in(body), _retry_after(headers)
    said = scrub(str(error.get("message") or "no message"), endpoint)
    if (parameter := error.get("param")) and str(parameter) not in said:
        said += f" ({scrub(str(parameter), endpoint)})"
    signs = f"{error.get('type') or '-'} {error.get('code')} {said}{'' if wait is None else ' retry-after'}"
    message, prefix = f"HTTP {status}: {said}", endpoint.prefix
    match meaning := meaning_of_error(status, signs):
        case "throttled" | "transient":
            return Failure(meaning, message, wait)
        case "filtered":
            return Reply("", "content_filter", flags=("filtered", "no_content", "no_usage"))
        case "cut_off":
            return Reply("", "length", flags=("no_content", "no_usage"))
        case "no_credit":
            return Failure(
                "blocked",
                f"The credit is used up ({message}). Add credit or raise the spending limit.",
            )
        case "no_model":
            cure = f"Check the model's name, and that {prefix}_BASE_URL ends as the server expects (often in /v1)."
            return Failure(
                "blocked",
                f"The server does not know the model '{endpoint.model}' ({message}). {cure}",
            )
        case "bad_key":
            return Failure(
                "blocked", f"The server refused the API key ({message}). Check {prefix}_API_KEY."
            )
        case "redirect":
            cure = f"Set {prefix}_BASE_URL to the new address."
            return Failure("blocked", f"The server redirects (HTTP {status}). {cure}")
    return Failure("rejected", message)


def scrub(text: str, endpoint: ApiAccess) -> str:
    """Servers echo keys and addresses in their errors, and errors are stored."""
    parts = urlsplit(endpoint.address)
    text = text[:5000]
    for secret in (endpoint.key, endpoint.address, parts.netloc, parts.password, parts.hostname):
        if secret:
            text = re.sub(
                rf"(?<![A-Za-z0-9_]){re.escape(secret)}(?![A-Za-z0-9_])", "[hidden]", text
            )
    text = re.sub(r"\bsk-[\w*.-]{4,}", "[hidden]", text)
    return storable(" ".join(text.split())[:300])


def _error_in(body: object) -> dict[str, Any]:
    if isinstance(body, list) and body:
        return _error_in(body[0])
    if not isinstance(body, dict):
        return {"message": body}
    # OpenRouter says "Provider returned error", and keeps the provider's own words apart.
    if isinstance(about := body.get("metadata"), dict) and (raw := about.get("raw")):
        with suppress(ValueError, TypeError):
            raw = json.loads(raw)
        return _error_in(raw)
    inner = body.get("error") or body.get("detail")
    return _error_in(inner) if inner and "message" not in body else body


def _retry_after(headers: Mapping[str, str]) -> float | None:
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
