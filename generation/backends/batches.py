"""OpenAI's Batch API. Each method makes one attempt, and raises `BatchTrouble` if that fails."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, Final, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import httpx2
import openai
from openai.types import Batch

from generation.backends.api_errors import classify, scrub
from generation.backends.base import Failure
from generation.backends.names import endpoint_for

# The wait for a batch to be started. After it, the batch is looked for in the provider's list.
CREATE_TIMEOUT = 20.0
ENDED = ("completed", "expired", "cancelled", "failed")
_PATH: Final = "/v1/chat/completions"
_DAY = 86_400


class BatchTrouble(Exception):
    def __init__(self, failure: Failure, status: int = 0, *, was_sent: bool = True) -> None:
        super().__init__(failure.message)
        self.is_passing = failure.kind in ("throttled", "transient")
        self.status = status
        # After a time-out, a conflict or a server's error, the provider may have acted on the request all the same.
        self.had_no_effect = not was_sent or (300 <= status < 500 and status not in (408, 409, 499))


class Line(NamedTuple):
    """One call's result. `status` is 0 for a call that the provider never got round to."""

    call_id: int
    status: int
    body: Any


def input_line(call_id: int, body: dict[str, Any]) -> bytes:
    return (
        json.dumps(
            {"custom_id": f"call-{call_id}", "method": "POST", "url": _PATH, "body": body}
        ).encode()
        + b"\n"
    )


class BatchService:
    def __init__(self, model: str) -> None:
        self.endpoint = endpoint_for(model)
        address = urlsplit(self.endpoint.url())
        self._client = openai.OpenAI(
            base_url=address._replace(query="").geturl(),
            default_query=dict(parse_qsl(address.query)),
            api_key=self.endpoint.key or "none",
            default_headers=self.endpoint.headers,
            # A second try could start a second batch.
            max_retries=0,
            timeout=httpx2.Timeout(120, connect=10),
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        # The SDK would take these from OpenAI's variables, whoever the server is.
        self._client.organization = self._client.project = None

    def close(self) -> None:
        self._client.close()

    def upload(self, lines: IO[bytes]) -> str:
        with self._trying():
            return self._client.files.create(file=("calls.jsonl", lines), purpose="batch").id

    def start(self, file_id: str) -> Batch:
        with self._trying():
            return self._client.batches.create(
                input_file_id=file_id,
                endpoint=_PATH,
                completion_window="24h",
                timeout=CREATE_TIMEOUT,
            )

    def discard(self, file_id: str) -> None:
        """Delete a file, so that no batch can start from it. One that is gone, or cannot be deleted, is no trouble."""
        try:
            with self._trying():
                self._client.files.delete(file_id)
        except BatchTrouble as trouble:
            if trouble.is_passing and trouble.status != 501:
                raise

    def find(self, file_id: str, since: float) -> Batch | None:
        """The batch that was started from this file. They are listed from the newest, by the provider's clock."""
        with self._trying():
            for batch in self._client.batches.list(limit=100):
                if batch.input_file_id == file_id:
                    return batch
                if batch.created_at < since - _DAY:
                    break
        return None

    def look_at(self, remote_id: str) -> Batch:
        with self._trying():
            return self._client.batches.retrieve(remote_id)

    def cancel(self, remote_id: str) -> Batch:
        with self._trying():
            return self._client.batches.cancel(remote_id)

    def results(self, batch: Batch) -> Iterator[Line]:
        """In no order. A line that cannot be read is left out, and its call counts as unanswered."""
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            with (
                self._trying(),
                self._client.files.with_streaming_response.content(file_id) as response,
            ):
                # Not `iter_lines`, which also breaks at characters that JSON may hold as they are, such as U+2028.
                rest = b""
                for chunk in response.iter_bytes():
                    *lines, rest = (rest + chunk).split(b"\n")
                    yield from filter(None, map(_read_line, lines))
                yield from filter(None, [_read_line(rest)])

    def causes(self, batch: Batch) -> str:
        errors = (batch.errors and batch.errors.data) or []
        return scrub(
            "; ".join(f"{each.code}: {each.message}" for each in errors[:3]) or "no cause",
            self.endpoint,
        )

    @contextmanager
    def _trying(self) -> Iterator[None]:
        try:
            yield
        except openai.APIStatusError as error:
            result = classify(error.status_code, error.body, error.response.headers, self.endpoint)
            failure = (
                result
                if isinstance(result, Failure)
                else Failure("rejected", f"HTTP {error.status_code}")
            )
            raise BatchTrouble(failure, error.status_code) from None
        except (openai.APIError, httpx2.HTTPError) as error:
            failure = Failure("transient", "The connection to the server failed.")
            never_connected = isinstance(
                error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout
            )
            raise BatchTrouble(failure, was_sent=not never_connected) from None


def _read_line(raw: bytes) -> Line | None:
    try:
        line = json.loads(raw.decode(errors="replace"), strict=False)
        call_id = int(line["custom_id"].removeprefix("call-"))
        if response := line.get("response"):
            return Line(call_id, int(response["status_code"]), response["body"])
        never_run = line["error"].get("code") in ("batch_expired", "batch_cancelled")
        return Line(call_id, 0 if never_run else 500, line["error"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
