"""What an endpoint accepts, found by asking it: lists of model names go stale."""

import asyncio
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol

from generation.backends import thinking
from generation.backends.base import Failure, Message, Reply, Request, Result

_TRIES = 3
_GREETING = Request([Message(role="user", content="Say OK.")], max_tokens=16, temperature=0.5)
_INVENTION = Request(
    [Message(role="user", content="Invent six unrelated, unusual words.")],
    max_tokens=24,
    temperature=1.0,
)
_DIGIT = Request(
    [Message(role="user", content="Reply with exactly: Score: 1")], 16, options=["1", "2", "3"]
)


@dataclass(frozen=True)
class Capabilities:
    """What a model's server accepts and does, as far as that is known."""

    # Ollama drops max_completion_tokens silently; servers that need it refuse max_tokens aloud.
    token_parameter: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    # An "accepted" temperature raises no error, and has yet to be found "honoured" or "ignored".
    temperature: Literal["unknown", "accepted", "honoured", "ignored", "rejected"] = "unknown"
    top_p: bool = True
    seed: bool = True
    # The next three are None until they have been found out.
    # How many alternatives the server gives for a token, which may be 0.
    top_logprobs: int | None = None
    # The tokens that are added to each limit for thinking, or 0 if the model does not think.
    thinking_room: int | None = None
    # The parameters that stop the model from thinking, which are empty if none do.
    off_switch: dict[str, Any] | None = None

    def covers(self, *, sampling: bool, logprobs: bool) -> bool:
        """Tell whether nothing is left to find out for a study.

        `sampling` says that the study uses a temperature above 0, and `logprobs` that it needs the
        probabilities of options.
        """
        if self.temperature == "unknown" or self.thinking_room is None:
            return False
        if sampling and self.temperature == "accepted":
            # The server takes a temperature, but may yet turn out to ignore it.
            return False
        return not logprobs or self.top_logprobs is not None

    @property
    def may_think(self) -> bool:
        """Whether the model may think before it answers.

        A reasoning model may answer a greeting without thinking, but it still refuses a
        temperature.
        """
        return bool(self.thinking_room) or self.temperature == "rejected"


class Probed(Protocol):
    """A back end whose capabilities can be found by trial calls."""

    capabilities: Capabilities

    async def complete(self, request: Request) -> Result:
        """Send a request once."""


async def probe(backend: Probed, *, sampling: bool, logprobs: bool) -> Failure | None:
    """Fill in a back end's capabilities by trial calls.

    `sampling` also tests whether a temperature has any effect, and `logprobs` whether tokens'
    probabilities are given. Returns the failure that stopped it, if any. What was not found out
    stays unknown.
    """
    if not backend.capabilities.covers(sampling=False, logprobs=False):
        failure = await _find_parameters(backend)
        if failure:
            return failure
    if sampling and backend.capabilities.temperature == "accepted":
        failure = await _try_sampling(backend)
        if failure:
            return failure
    if logprobs and backend.capabilities.top_logprobs is None:
        return await _try_logprobs(backend)
    return None


async def ping(backend: Probed) -> Result:
    """Send the smallest request, to tell a server that is down from a prompt that breaks it."""
    return await backend.complete(_GREETING)


async def _send_with_retries(backend: Probed, request: Request) -> Result:
    """Send a trial request, and try again a few times if its failure may pass."""
    result = await backend.complete(request)
    for attempt in range(1, _TRIES):
        if isinstance(result, Reply) or result.kind in ("rejected", "blocked"):
            break
        await asyncio.sleep(result.retry_after or 0.25 * attempt)
        result = await backend.complete(request)
    return result


async def _find_parameters(backend: Probed) -> Failure | None:
    """Drop or rename a request's parameters, one at a time, until the server accepts it.

    If the reply shows that the model thinks, the room for that is found too.
    """
    original = backend.capabilities
    # Temperature goes last. A server that names no culprit loses it only if nothing else helps.
    remedies: dict[str, dict[str, Any]] = {
        "seed": {"seed": False},
        "max_tokens": {"token_parameter": "max_completion_tokens"},
        "top_p": {"top_p": False},
        "temperature": {"temperature": "rejected"},
    }
    result = await _send_with_retries(backend, _GREETING)
    while isinstance(result, Failure):
        if result.kind != "rejected" or not remedies:
            backend.capabilities = original
            return result
        blamed = [parameter for parameter in remedies if parameter in result.message.lower()]
        suspects = blamed or list(remedies)
        backend.capabilities = replace(backend.capabilities, **remedies.pop(suspects[0]))
        result = await _send_with_retries(backend, _GREETING)

    if backend.capabilities.temperature == "unknown":
        backend.capabilities = replace(backend.capabilities, temperature="accepted")
    backend.capabilities = replace(backend.capabilities, thinking_room=0)
    if thinking.shows_thinking(result):
        await find_room(backend)
    return None


async def find_room(backend: Probed) -> None:
    """Set a back end's room for thinking to the most that its server allows.

    A server with a short context refuses a limit that would not fit in it. Each trial asks for
    more than the room, since a prompt needs its share too.
    """
    trials = [(thinking.ROOM, 4096), (4096, 2048), (2048, 1024), (512, 512)]
    for room, spare_tokens in trials:
        backend.capabilities = replace(backend.capabilities, thinking_room=room)
        result = await _send_with_retries(backend, replace(_GREETING, max_tokens=spare_tokens))
        if isinstance(result, Reply) or result.kind != "rejected":
            return


async def _try_sampling(backend: Probed) -> Failure | None:
    """Find out whether the server honours a temperature, by seeing whether replies vary."""
    texts = set()
    for seed in (1, 2, 3):
        result = await _send_with_retries(backend, replace(_INVENTION, seed=seed))
        if isinstance(result, Failure):
            return result
        texts.add(result.thinking + result.text)
        if len(texts) > 1:
            break
    # Empty replies, as when hidden reasoning takes every token, show nothing either way.
    if texts != {""}:
        varied = len(texts) > 1
        backend.capabilities = replace(
            backend.capabilities, temperature="honoured" if varied else "ignored"
        )
    return None


async def _try_logprobs(backend: Probed) -> Failure | None:
    """Find out how many alternatives for a token the server will give."""
    original = backend.capabilities
    # OpenAI gives up to 20, and some other servers only 5.
    for count in (20, 5):
        backend.capabilities = replace(original, top_logprobs=count)
        result = await _send_with_retries(backend, _DIGIT)
        # A server that takes the parameter is always asked. Each verdict records what came back.
        if isinstance(result, Reply):
            return None
        if result.kind in ("throttled", "transient"):
            backend.capabilities = original
            return result
    # Some servers refuse logprobs with the status of a bad key, so ask once more without.
    backend.capabilities = replace(original, top_logprobs=0)
    result = await _send_with_retries(backend, _DIGIT)
    if isinstance(result, Failure):
        backend.capabilities = original
        return result
    return None
