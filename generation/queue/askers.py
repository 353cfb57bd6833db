"""How one study asks one API model: with which parameters, and whether it may think."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from generation.backends import thinking
from generation.backends.base import Failure, Reply, Request, Result
from generation.backends.capabilities import Capabilities, probe
from generation.backends.parameters import in_words
from generation.backends.providers import Backend, is_openai_compatible, provider_for
from generation.models import Study
from generation.queue import endpoints, setups
from generation.queue.endpoints import parameters_key

NEEDS_ROOM = "The model used up its tokens on thinking, and is asked again with room for that."

Send = Callable[[], Awaitable[Result]]
# Sends a probe when its turn comes, by calling what it is given.
SendProbe = Callable[[Send], Awaitable[Result]]


async def _at_once(send: Send) -> Result:
    return await send()


class Asker:
    """A back end that sends these parameters with everything, the probes included."""

    def __init__(self, backend: Backend, parameters: dict[str, Any], send_probe: SendProbe) -> None:
        self.backend = backend
        self.parameters = parameters
        self.key = parameters_key(parameters)
        self._send_probe = send_probe

    @property
    def capabilities(self) -> Capabilities:
        return self.backend.capabilities

    @capabilities.setter
    def capabilities(self, found: Capabilities) -> None:
        self.backend.capabilities = found

    def as_sent(self, request: Request) -> Request:
        return (
            request
            if request.parameters == self.parameters
            else replace(request, parameters=self.parameters)
        )

    async def send(self, request: Request) -> Result:
        return await self.backend.complete(self.as_sent(request))

    async def complete(self, request: Request) -> Result:
        """Send a probe, at the endpoint's pace."""
        return await self._send_probe(partial(self.send, request))


class Askers:
    """Only `__init__` and `record` touch the database."""

    def __init__(self, study: Study, model: str, send_probe: SendProbe = _at_once) -> None:
        self._send_probe = send_probe
        self._study, self._model, self._adapts = study, model, is_openai_compatible(model)
        self._known, self._setup = (
            endpoints.known_capabilities(model),
            setups.settle(study.pk, model, {}),
        )
        if self._setup.get("older") or not self._adapts:
            self._setup.setdefault("off_switch", {})
        self._askers: dict[str, Asker] = {}
        self._needs_met: set[tuple[str, bool, bool, bool]] = set()
        self._unrecorded: list[list[Request]] = []
        self._recorded = self._setup.copy()

    def of(self, request: Request) -> Asker:
        own = request.parameters
        return self._open(
            own if thinking.speaks_of_thinking(own) else self._setup.get("off_switch", {}) | own
        )

    async def complete(self, request: Request) -> Result:
        had_room = bool((asker := self.of(request)).capabilities.thinking_room)
        return self.heard(request, await asker.send(request), had_room=had_room)

    def heard(self, request: Request, result: Result, *, had_room: bool) -> Result:
        """A model that did not think over a greeting may still think over a question."""
        if not isinstance(result, Reply) or not self._adapts:
            return result
        if not thinking.speaks_of_thinking(request.parameters):
            self._setup.setdefault("off_switch", {})
        if had_room or not (thinking.is_cut_off(result) and thinking.shows_thinking(result)):
            return result
        self._leave_room(self.of(request))
        return Failure("transient", NEEDS_ROOM, 0, paid=result)

    async def meet_needs(self, requests: Sequence[Request]) -> str | None:
        """Find out whatever these depend on that is not yet known. Returns a cause for pausing, if there is one."""
        alike: dict[str, list[Request]] = {}
        for request in requests:
            alike.setdefault(parameters_key(request.parameters), []).append(request)
        for key, some in alike.items():
            sampling, logprobs = any(r.temperature > 0 for r in some), any(r.options for r in some)
            if (
                needs := (key, sampling, logprobs, any(r.top_p < 1 for r in some))
            ) in self._needs_met:
                continue
            self._needs_met.add(needs)
            failure = await self._decide_on_thinking(some[0].parameters)
            asker = self.of(some[0])
            failure = failure or await probe(asker, sampling=sampling, logprobs=logprobs)
            if failure and failure.kind == "blocked":
                return f"{self._model}: {failure.message}"
            if (
                failure
                and failure.kind == "rejected"
                and any(name in failure.message for name in asker.parameters)
            ):
                return f"{self._model} refuses {in_words(asker.parameters)} ({failure.message}). Change 'parameters'."
            if self._adapts and (
                asker.capabilities.thinking_room or thinking.asks_for_effort(asker.parameters)
            ):
                self._leave_room(asker)
            self._unrecorded.append(some)
            if cause := endpoints.obstacle(self._study, self._model, asker.capabilities):
                return cause
        return None

    def ask_again(self) -> None:
        """After an outage, in which probes may have failed."""
        self._needs_met.clear()

    @property
    def has_news(self) -> bool:
        return bool(self._unrecorded or self._setup != self._recorded or self._changed())

    def record(self) -> None:
        for key, capabilities in self._changed().items():
            endpoints.remember(self._model, key, capabilities)
            self._known[key] = capabilities
        if self._setup != self._recorded:
            self._recorded = setups.settle(self._study.pk, self._model, self._setup.copy())
            self._setup.update(self._recorded)
        while self._unrecorded:
            some = self._unrecorded[-1]
            endpoints.give_notice(self._study, self._model, self.of(some[0]).capabilities, some)
            self._unrecorded.pop()

    async def aclose(self) -> None:
        for asker in self._askers.values():
            await asker.backend.aclose()

    def _changed(self) -> dict[str, Capabilities]:
        found = {key: asker.capabilities for key, asker in list(self._askers.items())}
        return {
            key: each for key, each in found.items() if each != self._known.get(key, Capabilities())
        }

    def _open(self, parameters: Mapping[str, Any]) -> Asker:
        if (key := parameters_key(parameters)) not in self._askers:
            backend = provider_for(self._model).open(
                self._model, self._known.get(key, Capabilities())
            )
            self._askers[key] = Asker(cast(Backend, backend), dict(parameters), self._send_probe)
        return self._askers[key]

    def _leave_room(self, asker: Asker) -> None:
        room = asker.capabilities.thinking_room or thinking.ROOM
        asker.capabilities = replace(asker.capabilities, thinking_room=room)
        self._setup.setdefault("thinking_room", room)

    async def _decide_on_thinking(self, own: dict[str, Any]) -> Failure | None:
        """Off where it can be: that is cheaper, and only then do most models take a temperature."""
        if "off_switch" in self._setup or thinking.speaks_of_thinking(own):
            return None
        if failure := await probe(plain := self._open(own), sampling=False, logprobs=False):
            return failure
        if plain.capabilities.may_think and plain.capabilities.off_switch is None:
            found = await self._find_switch(plain)
            if isinstance(found, Failure):
                return found
            plain.capabilities = replace(plain.capabilities, off_switch=found)
        self._setup["off_switch"] = plain.capabilities.off_switch or {}
        return None

    async def _find_switch(self, plain: Asker) -> dict[str, Any] | Failure:
        for switch in thinking.OFF_SWITCHES:
            failure = await probe(
                tried := self._open(switch | plain.parameters), sampling=False, logprobs=False
            )
            if failure and failure.kind in ("throttled", "transient"):
                return failure
            found = tried.capabilities
            if not failure and not (
                found.thinking_room if plain.capabilities.thinking_room else found.may_think
            ):
                return switch
            await self._askers.pop(tried.key).backend.aclose()
        return {}
