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

_ANY_OTHER = "openai"


class Backend(Protocol):
    """Answers many requests at once, with one attempt at each: retrying is the queue's job."""

    capabilities: Capabilities

    async def complete(self, request: Request) -> Result: ...
    async def aclose(self) -> None: ...


@runtime_checkable
class Provider(Protocol):
    """Serves every model called `NAME/…`. A plain function, or an async one, is usually enough:

    @foil.provider("echo")
    def echo(model: str, request: foil.Request) -> str:
        return request.messages[-1]["content"]
    """

    # Its weights are loaded into the worker. It then costs nothing, has a queue of its own, and can be looked into.
    local: bool

    def check(self, model: str) -> None:
        """Raise FoilError if the model could not be called from here."""

    def fingerprint(self, model: str) -> str:
        """Tells two servers apart. It is stored, and is part of every call's key."""

    def open(self, model: str, capabilities: Capabilities) -> "Backend | LocalModel": ...


ReplyFunction = Callable[[str, Request], str | Result | Awaitable[str | Result]]
P = TypeVar("P", bound=Provider | ReplyFunction)
PROVIDERS = Registry[Provider]("provider", __name__)


def provider(name: str) -> Callable[[P], P]:
    def register(given: P) -> P:
        made = given() if isinstance(given, type) else given
        PROVIDERS.add(
            name, made if isinstance(made, Provider) else _FunctionProvider(made), given.__module__
        )
        return given

    return register


def provider_name(model: str) -> str:
    prefix = model.partition("/")[0]
    return prefix if PROVIDERS.find(prefix) else _ANY_OTHER


def provider_for(model: str) -> Provider:
    return PROVIDERS.get(provider_name(model))


def is_openai_compatible(model: str) -> bool:
    return provider_name(model) == _ANY_OTHER


def endpoint_hash(model: str) -> str:
    return provider_for(model).fingerprint(model)


def require_transformers(model: str) -> None:
    try:
        importlib.import_module("generation.backends.local")
    except ImportError as error:
        raise FoilError(
            f"{model} needs {error.name}. Install it with: pip install 'persona-foil[local]'"
        ) from None


class _OpenAiCompatible:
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
    local = True

    def check(self, model: str) -> None:
        names.check_name(model)

    def fingerprint(self, model: str) -> str:
        return ""

    def open(self, model: str, capabilities: Capabilities) -> "LocalModel":
        require_transformers(model)
        from generation.backends.local import LocalModel

        return LocalModel.load(model)


class _FunctionProvider:
    local = False

    def __init__(self, function: ReplyFunction) -> None:
        self._function = function

    def check(self, model: str) -> None:
        names.check_name(model)

    def fingerprint(self, model: str) -> str:
        # As it would be without the plug-in, so that its absence never looks like an edit to the study.
        return names.address_hash(model)

    def open(self, model: str, capabilities: Capabilities) -> Backend:
        return FunctionBackend(model.partition("/")[2], self._function)


provider(_ANY_OTHER)(_OpenAiCompatible())
provider(names.LOCAL_PREFIX.rstrip("/"))(_Transformers())
