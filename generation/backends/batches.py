"""OpenAI's Batch API."""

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
    """A request to the batch endpoint failed. `status` is the HTTP status, or 0 for none."""

    def __init__(self, failure: Failure, status: int = 0, *, was_sent: bool = True) -> None:
        super().__init__(failure.message)
        self.is_temporary = failure.kind in ("throttled", "transient")
        self.status = status
        # After a time-out, a conflict or a server's error, the provider may have acted on the
        # request all the same.
        was_refused = 300 <= status < 500 and status not in (408, 409, 499)
        self.had_no_effect = was_refused or not was_sent


class Line(NamedTuple):
    """One call's result. `status` is 0 for a call that the provider never got round to."""

    call_id: int
    status: int
    body: Any


def input_line(call_id: int, body: dict[str, Any]) -> bytes:
    """Return a call as one line of a batch's input file."""
    line = {"custom_id": f"call-{call_id}", "method": "POST", "url": _PATH, "body": body}
    return json.dumps(line).encode() + b"\n"


class BatchService:
    """A model's batch endpoint. Each method tries once, and raises BatchTrouble if that fails."""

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
        self._client.organization = None
        self._client.project = None

    def close(self) -> None:
        """Close the connections to the server."""
        self._client.close()

    def upload(self, lines: IO[bytes]) -> str:
        """Upload a batch's input file, and return the file's id."""
        with self._translating_errors():
            return self._client.files.create(file=("calls.jsonl", lines), purpose="batch").id

    def start(self, file_id: str) -> Batch:
        """Start a batch from an uploaded file."""
        with self._translating_errors():
            return self._client.batches.create(
                input_file_id=file_id,
                endpoint=_PATH,
                completion_window="24h",
                timeout=CREATE_TIMEOUT,
            )

    def discard(self, file_id: str) -> None:
        """Delete a file, so that no batch can start from it.

        A file that is gone, or that the server cannot delete, is no trouble.
        """
        try:
            with self._translating_errors():
                self._client.files.delete(file_id)
        except BatchTrouble as trouble:
            # 501 means that the server does not implement deleting.
            if trouble.is_temporary and trouble.status != 501:
                raise

    def find(self, file_id: str, since: float) -> Batch | None:
        """Look for the batch that was started from a file at about the time `since`.

        Batches are listed from the newest. The provider's clock may be off, so a day is allowed.
        """
        with self._translating_errors():
            for batch in self._client.batches.list(limit=100):
                if batch.input_file_id == file_id:
                    return batch
                if batch.created_at < since - _DAY:
                    break
        return None

    def fetch(self, remote_id: str) -> Batch:
        """Fetch a batch's present state."""
        with self._translating_errors():
            return self._client.batches.retrieve(remote_id)

    def cancel(self, remote_id: str) -> Batch:
        """Ask the provider to stop a batch."""
        with self._translating_errors():
            return self._client.batches.cancel(remote_id)

    def results(self, batch: Batch) -> Iterator[Line]:
        """Download a batch's results, which come in no order.

        A line that cannot be read is left out, and its call counts as unanswered.
        """
        for file_id in (batch.output_file_id, batch.error_file_id):
            if not file_id:
                continue
            files = self._client.files.with_streaming_response
            with self._translating_errors(), files.content(file_id) as response:
                for raw_line in _split_lines(response.iter_bytes()):
                    line = _read_line(raw_line)
                    if line:
                        yield line

    def causes(self, batch: Batch) -> str:
        """Return the provider's first few reasons for failing a batch."""
        errors = (batch.errors and batch.errors.data) or []
        causes = "; ".join(f"{error.code}: {error.message}" for error in errors[:3])
        return scrub(causes or "no cause", self.endpoint)

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        """Turn any error of the SDK into a BatchTrouble."""
        try:
            yield
        except openai.APIStatusError as error:
            result = classify(error.status_code, error.body, error.response.headers, self.endpoint)
            if not isinstance(result, Failure):
                result = Failure("rejected", f"HTTP {error.status_code}")
            raise BatchTrouble(result, error.status_code) from None
        except (openai.APIError, httpx2.HTTPError) as error:
            failure = Failure("transient", "The connection to the server failed.")
            was_sent = not isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            raise BatchTrouble(failure, was_sent=was_sent) from None


def _split_lines(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Split a download at its line feeds.

    The SDK's `iter_lines` also breaks at characters that JSON may hold, such as U+2028.
    """
    unfinished = b""
    for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        yield from lines
    yield unfinished


def _read_line(raw_line: bytes) -> Line | None:
    """Read one line of a batch's output or errors. Returns None if it is no such line."""
    try:
        line = json.loads(raw_line.decode(errors="replace"), strict=False)
        call_id = int(line["custom_id"].removeprefix("call-"))
        response = line.get("response")
        if response:
            return Line(call_id, int(response["status_code"]), response["body"])
        never_run = line["error"].get("code") in ("batch_expired", "batch_cancelled")
        return Line(call_id, 0 if never_run else 500, line["error"])
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
