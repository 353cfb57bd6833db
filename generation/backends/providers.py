"""Where a model runs. The part of its name before the first slash picks the provider."""

import importlib
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Protocol, TypeVar, runtime_checkable

from generation.backends import names
from generation.backends.base import Request, Result
from generation.backends.capabilities import Capabilities
from generation.backends.functions import FunctionBackend
from persona_core.errors import FoilError
from persona_core.plugins import Registry

if TYPE_CHECKING:
    from generation.backends.local import LocalModel

_DEFAULT_PROVIDER = "openai"


class Backend(Protocol):
    """Answers many requests at once, with one attempt at each: retrying is the queue's job."""

    capabilities: Capabilities

    async def complete(self, request: Request) -> Result:
        """Send a request once, and return the reply or the reason why there is none."""

    async def aclose(self) -> None:
        """Close any connections."""


@runtime_checkable
class Provider(Protocol):
    """Serves every model called `NAME/…`.

    A plain function, or an async one, is usually enough:

        @foil.provider("echo")
        def echo(model: str, request: foil.Request) -> str:
            return request.messages[-1]["content"]
    """

    # Whether its weights are loaded into the worker. Such a model costs nothing, has a separate
    # queue, and can be probed.
    local: bool

    def check(self, model: str) -> None:
        """Raise FoilError if the model could not be called from here."""

    def fingerprint(self, model: str) -> str:
        """Return a text that tells two servers apart. It is part of every call's key."""

    def open(self, model: str, capabilities: Capabilities) -> "Backend | LocalModel":
        """Connect to the model, or load it."""


ReplyFunction = Callable[[str, Request], str | Result | Awaitable[str | Result]]
P = TypeVar("P", bound=Provider | ReplyFunction)
PROVIDERS = Registry[Provider]("provider", __name__)


def provider(name: str) -> Callable[[P], P]:
    """Register a function, a Provider or a Provider's class to serve the models `name/…`."""

    def register(plugin: P) -> P:
        instance = plugin() if isinstance(plugin, type) else plugin
        if isinstance(instance, Provider):
            PROVIDERS.add(name, instance, plugin.__module__)
        elif callable(instance):
            PROVIDERS.add(name, _FunctionProvider(instance), plugin.__module__)
        else:
            raise FoilError(
                f"The provider '{name}' must be a function, or a class that has the attribute "
                "'local' and the methods 'check', 'fingerprint' and 'open'."
            )
        return plugin

    return register


def provider_name(model: str) -> str:
    """Return the name of a model's provider. An unknown prefix is an OpenAI-compatible API."""
    prefix = model.partition("/")[0]
    return prefix if PROVIDERS.find(prefix) else _DEFAULT_PROVIDER


def provider_for(model: str) -> Provider:
    """Return the provider that serves a model."""
    return PROVIDERS.get(provider_name(model))


def is_openai_compatible(model: str) -> bool:
    """Tell whether a model is called through an OpenAI-compatible API."""
    return provider_name(model) == _DEFAULT_PROVIDER


def endpoint_hash(model: str) -> str:
    """Return the fingerprint of the server behind a model's name."""
    return provider_for(model).fingerprint(model)


def require_transformers(model: str) -> None:
    """Refuse a local model if the libraries that run it are not installed."""
    try:
        importlib.import_module("generation.backends.local")
    except ImportError as error:
        raise FoilError(
            f"{model} needs {error.name}. Install it with: pip install 'persona-foil[local]'"
        ) from None


class _OpenAiCompatible:
    """Serves models through an OpenAI-compatible API."""

    local = False

    def check(self, model: str) -> None:
        names.endpoint_for(model)

    def fingerprint(self, model: str) -> str:
        return names.address_hash(model)

    def open(self, model: str, capabilities: Capabilities) -> Backend:
        # A command that calls no API need not import its client.
        from generation.backends.api import ApiBackend

        return ApiBackend(model, capabilities)


class _Transformers:
    """Serves models from weights that transformers loads into this process."""

    local = True

    def check(self, model: str) -> None:
        names.check_name(model)

    def fingerprint(self, model: str) -> str:
        return ""

    def open(self, model: str, capabilities: Capabilities) -> "LocalModel":
        """Load the model's weights, and with them torch."""
        require_transformers(model)
        from generation.backends.local import LocalModel

        return LocalModel.load(model)


class _FunctionProvider:
    """Serves models by calling a researcher's function."""

    local = False

    def __init__(self, function: ReplyFunction) -> None:
        self._function = function

    def check(self, model: str) -> None:
        names.check_name(model)

    def fingerprint(self, model: str) -> str:
        # The same as without the plug-in, so that its absence never looks like an edit.
        return names.address_hash(model)

    def open(self, model: str, capabilities: Capabilities) -> Backend:
        return FunctionBackend(model.partition("/")[2], self._function)


provider(_DEFAULT_PROVIDER)(_OpenAiCompatible())
provider(names.LOCAL_PREFIX.rstrip("/"))(_Transformers())
