"""A researcher's function as a model."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import replace

from generation.backends.base import Failure, Reply, Request, Result
from generation.backends.capabilities import Capabilities
from generation.backends.replies import check_ending, read_completion
from persona_core.text.characters import storable


class FunctionBackend:
    """Answers requests by calling a function.

    A plain function runs in threads, as many at once as the study's concurrency allows.
    """

    def __init__(self, model: str, function: Callable[[str, Request], object]) -> None:
        self._model = model
        self._function = function
        # It is given the whole request, so there is nothing to find out by trial calls.
        self.capabilities = Capabilities(temperature="honoured", top_logprobs=20, thinking_room=0)

    async def complete(self, request: Request) -> Result:
        """Call the function once, and turn what it returns or raises into a result."""
        try:
            result = await asyncio.to_thread(self._function, self._model, request)
            if inspect.isawaitable(result):
                result = await result
        except Exception as error:
            message = f"The provider raised {type(error).__name__}: {error!s:.200}"
            return Failure("transient", storable(message))

        if isinstance(result, str):
            completion = {"model": self._model, "choices": [{"message": {"content": result}}]}
            return read_completion(completion, request)
        if isinstance(result, Reply):
            reply = replace(result, text=storable(result.text), thinking=storable(result.thinking))
            return check_ending(reply)
        if isinstance(result, Failure):
            return result
        message = f"The provider gave {type(result).__name__}. It has to give text or a foil.Reply."
        return Failure("blocked", message)

    async def aclose(self) -> None:
        """Do nothing, since there is no connection to close."""
