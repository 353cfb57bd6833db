"""How one study asks one API model: with which parameters, and whether it may think.

An asker is a connection to the model with one fixed set of parameters. What the server accepts
along with those (its capabilities) is found by probes, which are small trial requests.

The study's stored choices for the model are its setup. In it, "off_switch" holds the parameters
that stop the model from thinking, and "thinking_room" the tokens that are added to each limit if
it thinks anyway. "older" marks a study that began before setups were stored.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast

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
# Waits until a probe may be sent, and then sends it by calling its argument.
SendProbe = Callable[[Send], Awaitable[Result]]


async def _send_at_once(send: Send) -> Result:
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
        """What the server is known to accept along with these parameters."""
        return self.backend.capabilities

    @capabilities.setter
    def capabilities(self, found: Capabilities) -> None:
        self.backend.capabilities = found

    def as_sent(self, request: Request) -> Request:
        """Return a request with this asker's parameters."""
        if request.parameters == self.parameters:
            return request
        return replace(request, parameters=self.parameters)

    async def send(self, request: Request) -> Result:
        """Send a request at once."""
        return await self.backend.complete(self.as_sent(request))

    async def complete(self, request: Request) -> Result:
        """Send a probe, at the endpoint's pace."""
        return await self._send_probe(partial(self.send, request))


class _Needs(NamedTuple):
    """What some requests with the same parameters need of the server."""

    parameters_key: str
    sampling: bool
    logprobs: bool
    top_p: bool


class Askers:
    """A study's askers for one model: one for each set of parameters that its requests have.

    Only `__init__` and `save_findings` touch the database.
    """

    def __init__(self, study: Study, model: str, send_probe: SendProbe = _send_at_once) -> None:
        self._send_probe = send_probe
        self._study = study
        self._model = model
        # A plug-in's model is asked as it is, with no switch and no room for thinking.
        self._manages_thinking = is_openai_compatible(model)
        self._recorded_capabilities = endpoints.known_capabilities(model)
        self._setup = setups.settle(study.pk, model, {})
        if self._setup.get("older") or not self._manages_thinking:
            self._setup.setdefault("off_switch", {})
        self._recorded_setup = self._setup.copy()
        self._askers: dict[str, Asker] = {}
        self._probed_needs: set[_Needs] = set()
        # Groups of requests whose shortfalls the study has yet to be told of.
        self._awaiting_notice: list[list[Request]] = []

    def for_request(self, request: Request) -> Asker:
        """Return the asker for a request. Thinking is off unless the request speaks of it."""
        if thinking.speaks_of_thinking(request.parameters):
            return self._get_or_open(request.parameters)
        return self._get_or_open(self._setup.get("off_switch", {}) | request.parameters)

    async def complete(self, request: Request) -> Result:
        """Send one of the study's requests."""
        asker = self.for_request(request)
        had_room = bool(asker.capabilities.thinking_room)
        result = await asker.send(request)
        return self.learn_from(request, result, had_room=had_room)

    def learn_from(self, request: Request, result: Result, *, had_room: bool) -> Result:
        """Return a result or, if thinking used up its tokens, a failure that has it asked again.

        Later requests then get room for thinking: a model that did not think over a greeting may
        still think over a question. `had_room` says that this request was sent with such room.
        """
        if not isinstance(result, Reply) or not self._manages_thinking:
            return result
        if not thinking.speaks_of_thinking(request.parameters):
            # The study now has a reply, so its thinking must not be switched later.
            self._setup.setdefault("off_switch", {})
        if had_room or not (thinking.is_cut_off(result) and thinking.shows_thinking(result)):
            return result
        self._leave_room(self.for_request(request))
        return Failure("transient", NEEDS_ROOM, 0, paid=result)

    async def probe_capabilities(self, requests: Sequence[Request]) -> str | None:
        """Probe for what the requests need of the server, unless that has been done.

        Returns any cause for pausing the study.
        """
        by_parameters: dict[str, list[Request]] = {}
        for request in requests:
            by_parameters.setdefault(parameters_key(request.parameters), []).append(request)
        for key, alike in by_parameters.items():
            needs = _Needs(
                key,
                sampling=any(request.temperature > 0 for request in alike),
                logprobs=any(request.options for request in alike),
                top_p=any(request.top_p < 1 for request in alike),
            )
            if needs in self._probed_needs:
                continue
            self._probed_needs.add(needs)
            cause = await self._probe_for(alike, needs)
            if cause:
                return cause
        return None

    def forget_probes(self) -> None:
        """Have the probes sent again after an outage, in which they may have failed."""
        self._probed_needs.clear()

    @property
    def has_unsaved_findings(self) -> bool:
        """Whether anything has been learnt that `save_findings` has not stored."""
        setup_changed = self._setup != self._recorded_setup
        return bool(self._awaiting_notice or setup_changed or self._changed_capabilities())

    def save_findings(self) -> None:
        """Store what has been learnt about the model, and note on the study how it falls short."""
        for key, capabilities in self._changed_capabilities().items():
            endpoints.save_capabilities(self._model, key, capabilities)
            self._recorded_capabilities[key] = capabilities
        if self._setup != self._recorded_setup:
            self._recorded_setup = setups.settle(self._study.pk, self._model, self._setup.copy())
            self._setup.update(self._recorded_setup)
        while self._awaiting_notice:
            # It stays in the list until it is stored, since the database may be out of reach.
            requests = self._awaiting_notice[-1]
            capabilities = self.for_request(requests[0]).capabilities
            endpoints.note_shortfalls(self._study, self._model, capabilities, requests)
            self._awaiting_notice.pop()

    async def aclose(self) -> None:
        """Close every asker's connections."""
        for asker in self._askers.values():
            await asker.backend.aclose()

    async def _probe_for(self, requests: list[Request], needs: _Needs) -> str | None:
        """Probe for requests with the same parameters, and settle whether the model may think.

        Returns any cause for pausing the study.
        """
        failure = await self._decide_on_thinking(requests[0].parameters)
        asker = self.for_request(requests[0])
        if not failure:
            failure = await probe(asker, sampling=needs.sampling, logprobs=needs.logprobs)
        if failure and failure.kind == "blocked":
            return f"{self._model}: {failure.message}"
        if failure and failure.kind == "rejected":
            names_a_parameter = any(name in failure.message for name in asker.parameters)
            if names_a_parameter:
                refused = in_words(asker.parameters)
                return f"{self._model} refuses {refused} ({failure.message}). Change 'parameters'."

        thinks = asker.capabilities.thinking_room or thinking.asks_for_effort(asker.parameters)
        if self._manages_thinking and thinks:
            self._leave_room(asker)
        self._awaiting_notice.append(requests)
        return endpoints.temperature_problem(self._study, self._model, asker.capabilities)

    def _changed_capabilities(self) -> dict[str, Capabilities]:
        """Return the capabilities that differ from the recorded ones, by their parameters' key."""
        changed = {}
        # The lane may open an asker while the database thread is in here.
        for key, asker in list(self._askers.items()):
            capabilities = asker.capabilities
            if capabilities != self._recorded_capabilities.get(key, Capabilities()):
                changed[key] = capabilities
        return changed

    def _get_or_open(self, parameters: Mapping[str, Any]) -> Asker:
        """Return the asker with these parameters, which is made on first use."""
        key = parameters_key(parameters)
        if key not in self._askers:
            capabilities = self._recorded_capabilities.get(key, Capabilities())
            backend = provider_for(self._model).open(self._model, capabilities)
            self._askers[key] = Asker(cast(Backend, backend), dict(parameters), self._send_probe)
        return self._askers[key]

    def _leave_room(self, asker: Asker) -> None:
        """Have an asker add room for thinking to each limit on tokens."""
        room = asker.capabilities.thinking_room or thinking.ROOM
        asker.capabilities = replace(asker.capabilities, thinking_room=room)
        self._setup.setdefault("thinking_room", room)

    async def _decide_on_thinking(self, parameters: dict[str, Any]) -> Failure | None:
        """Turn the model's thinking off for this study, if it thinks and can be told not to.

        That is cheaper, and only then do most models take a temperature.
        """
        if "off_switch" in self._setup or thinking.speaks_of_thinking(parameters):
            return None
        plain = self._get_or_open(parameters)
        failure = await probe(plain, sampling=False, logprobs=False)
        if failure:
            return failure
        if plain.capabilities.may_think and plain.capabilities.off_switch is None:
            switch = await self._find_switch(plain)
            if isinstance(switch, Failure):
                return switch
            plain.capabilities = replace(plain.capabilities, off_switch=switch)
        self._setup["off_switch"] = plain.capabilities.off_switch or {}
        return None

    async def _find_switch(self, plain: Asker) -> dict[str, Any] | Failure:
        """Return the first known switch that stops the model from thinking, or an empty one."""
        for switch in thinking.OFF_SWITCHES:
            switched = self._get_or_open(switch | plain.parameters)
            failure = await probe(switched, sampling=False, logprobs=False)
            if failure and failure.kind in ("throttled", "transient"):
                return failure
            # The switch has to remove whichever sign of thinking the plain asker showed.
            if plain.capabilities.thinking_room:
                still_thinks = bool(switched.capabilities.thinking_room)
            else:
                still_thinks = switched.capabilities.may_think
            if not failure and not still_thinks:
                return switch
            await self._askers.pop(switched.key).backend.aclose()
        return {}
