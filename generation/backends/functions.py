"""A researcher's own function as a model."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import replace

from generation.backends.base import Failure, Reply, Request, Result
from generation.backends.capabilities import Capabilities
from generation.backends.replies import if_finished, read_completion
from persona_core.text.characters import storable


class FunctionBackend:
    """A plain function runs in threads, as many at once as the study's concurrency allows."""

    def __init__(self, model: str, function: Callable[[str, Request], object]) -> None:
        self._model, self._function = model, function
        # It is given the whole request, so there is nothing to find out by trial calls.
        self.capabilities = Capabilities(temperature="honoured", top_logprobs=20, thinking_room=0)

    async def complete(self, request: Request) -> Result:
        try:
            result = await asyncio.to_thread(self._function, self._model, request)
            result = await result if inspect.isawaitable(result) else result
        except Exception as error:
            return Failure(
                "transient", storable(f"The provider raised {type(error).__name__}: {error!s:.200}")
            )
        if isinstance(result, str):
            return read_completion(
                {"model": self._model, "choices": [{"message": {"content": result}}]}, request
            )
        if isinstance(result, Reply):
            return if_finished(
                replace(result, text=storable(result.text), thinking=storable(result.thinking))
            )
        if isinstance(result, Failure):
            return result
        return Failure(
            "blocked",
            f"The provider gave {type(result).__name__}. It has to give text or a foil.Reply.",
        )

    async def aclose(self) -> None:
        """There is no connection to close."""
