"""What an endpoint accepts, found by asking it: lists of model names go stale."""

import asyncio
from collections.abc import Callable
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
    # Ollama drops max_completion_tokens silently; servers that need it refuse max_tokens aloud.
    token_parameter: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    temperature: Literal["unknown", "accepted", "honoured", "ignored", "rejected"] = "unknown"
    top_p: bool = True
    seed: bool = True
    # How many alternatives the server gives for a token: 0 for none, None until it has been asked.
    top_logprobs: int | None = None
    # The tokens that are added to each limit for thinking: 0 if it does not think, None until it has been asked.
    thinking_room: int | None = None
    # The parameters that stop it from thinking: empty if none do, None until they have been tried.
    off_switch: dict[str, Any] | None = None

    def covers(self, *, sampling: bool, logprobs: bool) -> bool:
        """Whether everything that a study with these needs depends on is known."""
        open_questions = ("unknown", "accepted") if sampling else ("unknown",)
        known = self.temperature not in open_questions and self.thinking_room is not None
        return known and not (logprobs and self.top_logprobs is None)

    @property
    def may_think(self) -> bool:
        """A reasoning model may answer a greeting without thinking, but it still refuses a temperature."""
        return bool(self.thinking_room) or self.temperature == "rejected"


class Probed(Protocol):
    capabilities: Capabilities

    async def complete(self, request: Request) -> Result: ...


async def probe(backend: Probed, *, sampling: bool, logprobs: bool) -> Failure | None:
    """Fill in the back end's capabilities. What a failure kept from being found out stays unknown."""
    if not backend.capabilities.covers(sampling=False, logprobs=False) and (
        failure := await _find_parameters(backend)
    ):
        return failure
    if (
        sampling
        and backend.capabilities.temperature == "accepted"
        and (failure := await _try_sampling(backend))
    ):
        return failure
    if logprobs and backend.capabilities.top_logprobs is None:
        return await _try_logprobs(backend)
    return None


async def ping(backend: Probed) -> Result:
    """The smallest request there is: tells a server that is down from a prompt that breaks it."""
    return await backend.complete(_GREETING)


async def _ask(backend: Probed, request: Request) -> Result:
    result = await backend.complete(request)
    for attempt in range(1, _TRIES):
        if isinstance(result, Reply) or result.kind in ("rejected", "blocked"):
            break
        await asyncio.sleep(result.retry_after or 0.25 * attempt)
        result = await backend.complete(request)
    return result


async def _find_parameters(backend: Probed) -> Failure | None:
    original = backend.capabilities
    # Temperature goes last, so that a server that names no culprit loses it only if nothing else helps.
    remedies: dict[str, Callable[[Capabilities], Capabilities]] = {
        "seed": lambda known: replace(known, seed=False),
        "max_tokens": lambda known: replace(known, token_parameter="max_completion_tokens"),
        "top_p": lambda known: replace(known, top_p=False),
        "temperature": lambda known: replace(known, temperature="rejected"),
    }
    while isinstance(result := await _ask(backend, _GREETING), Failure):
        if result.kind != "rejected" or not remedies:
            backend.capabilities = original
            return result
        named = [name for name in remedies if name in result.message.lower()]
        backend.capabilities = remedies.pop((named or list(remedies))[0])(backend.capabilities)
    if backend.capabilities.temperature == "unknown":
        backend.capabilities = replace(backend.capabilities, temperature="accepted")
    backend.capabilities = replace(backend.capabilities, thinking_room=0)
    if thinking.shows_thinking(result):
        await find_room(backend)
    return None


async def find_room(backend: Probed) -> None:
    """A server with a short context refuses a limit that would not fit in it, and the prompt needs its share too."""
    for tried, room in (
        (thinking.ROOM + 4096, thinking.ROOM),
        (6144, 4096),
        (3072, 2048),
        (1024, 512),
    ):
        backend.capabilities = replace(backend.capabilities, thinking_room=room)
        result = await _ask(backend, replace(_GREETING, max_tokens=tried - room))
        if isinstance(result, Reply) or result.kind != "rejected":
            return


async def _try_sampling(backend: Probed) -> Failure | None:
    texts = set()
    for seed in (1, 2, 3):
        result = await _ask(backend, replace(_INVENTION, seed=seed))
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
    original = backend.capabilities
    for count in (20, 5):
        backend.capabilities = replace(original, top_logprobs=count)
        result = await _ask(backend, _DIGIT)
        # A server that takes the parameter is asked every time; each verdict records what came back.
        if isinstance(result, Reply):
            return None
        if result.kind in ("throttled", "transient"):
            backend.capabilities = original
            return result
    # Some servers refuse logprobs with the status of a bad key, so ask once more without.
    backend.capabilities = replace(original, top_logprobs=0)
    if isinstance(result := await _ask(backend, _DIGIT), Failure):
        backend.capabilities = original
        return result
    return None
