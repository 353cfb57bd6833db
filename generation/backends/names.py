"""Model names, such as `hf/ORG/MODEL` and `openai/MODEL`, and the endpoints behind them."""

import hashlib
import math
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from persona_core.errors import FoilError

LOCAL_PREFIX = "hf/"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*/[^\x00-\x1f]{1,300}")


@dataclass(frozen=True)
class Service:
    """What Foil knows of a company or a program that serves models."""

    # Empty where the user has to give the address.
    address: str = ""
    # What follows the host, for an address that is given without it.
    path: str = ""
    # Its name in the table of prices.
    priced_as: str = ""
    has_batches: bool = False


SERVICES = {
    "OPENAI": Service("https://api.openai.com/v1", priced_as="openai", has_batches=True),
    "ANTHROPIC": Service("https://api.anthropic.com/v1", "/v1", "anthropic"),
    "GEMINI": Service(
        "https://generativelanguage.googleapis.com/v1beta/openai", priced_as="google"
    ),
    "OPENROUTER": Service("https://openrouter.ai/api/v1", priced_as="openrouter"),
    "TOGETHER": Service("https://api.together.xyz/v1", priced_as="together"),
    "GROQ": Service("https://api.groq.com/openai/v1", priced_as="groq"),
    "DEEPSEEK": Service("https://api.deepseek.com/v1", priced_as="deepseek"),
    "AZURE": Service(path="/openai/v1", priced_as="azure"),
    "OLLAMA": Service(path="/v1"),
    "VLLM": Service(path="/v1"),
}
# Nothing is known of any other server, so it may have batches.
_UNKNOWN_SERVICE = Service(has_batches=True)
# The headers that choose among an OpenAI account's parts, and the variables that set them.
_ACCOUNT_HEADERS = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}


@dataclass(frozen=True)
class ApiAccess:
    """The address and the key with which a model is called."""

    # The model's name as its server knows it.
    model: str
    # What its variables start with, as OPENAI does in OPENAI_API_KEY.
    prefix: str
    address: str = field(repr=False)
    key: str = field(repr=False)

    def url(self, path: str = "") -> str:
        """Return the address of one of the API's paths. Azure's query stays at the end."""
        address = urlsplit(self.address)
        base_path = address.path.rstrip("/").removesuffix("/chat/completions")
        if not base_path:
            base_path = SERVICES.get(self.prefix, _UNKNOWN_SERVICE).path
        return address._replace(path=base_path + path).geturl()

    @property
    def headers(self) -> dict[str, str]:
        """The headers that tell the server who is calling."""
        headers = {}
        # A password in the address takes the place of the key.
        if not urlsplit(self.address).password:
            headers["Authorization"] = f"Bearer {self.key or 'none'}"
        if self.prefix == "AZURE" or "api-version=" in self.address:
            headers["api-key"] = self.key
        if self.prefix == "OPENAI":
            for header, variable in _ACCOUNT_HEADERS.items():
                if os.environ.get(variable):
                    headers[header] = os.environ[variable]
        return headers


def service_of(model: str) -> Service:
    """Return the service that a model's name starts with."""
    return SERVICES.get(variable_prefix(model), _UNKNOWN_SERVICE)


def check_name(model: str) -> None:
    """Refuse a model's name that does not say where the model runs."""
    if not _NAME.fullmatch(model) or model != model.strip():
        raise FoilError(
            f"'{model}' does not say where the model runs. Write openai/MODEL for OpenAI, "
            "hf/ORG/MODEL for a local model, or NAME/MODEL for the API at NAME_BASE_URL."
        )


def endpoint_for(model: str) -> ApiAccess:
    """Read a model's address and key from the environment, and refuse any that cannot work."""
    check_name(model)
    prefix = variable_prefix(model)
    address = _address(model)
    # Each prefix has a separate key: OpenAI's must never travel to somebody else's server.
    key = os.environ.get(f"{prefix}_API_KEY", "").strip()
    if not address and prefix in SERVICES:
        example = "https://RESOURCE.openai.azure.com" if prefix == "AZURE" else "http://HOST:PORT"
        raise FoilError(f"{model} has no address. Set {prefix}_BASE_URL, as in {example}.")
    if not address:
        raise FoilError(
            f"{model} has no address. Set {prefix}_BASE_URL, and {prefix}_API_KEY if it needs one. "
            "If it comes from a plug-in, install or define that first."
        )
    if not _is_web_address(address):
        raise FoilError(
            f"{prefix}_BASE_URL is not a web address. Write it like http://127.0.0.1:8080/v1."
        )
    if not key and (address == service_of(model).address or prefix == "AZURE"):
        raise FoilError(f"{model} needs a key. Set {prefix}_API_KEY.")
    if not (key.isascii() and key.isprintable()):
        raise FoilError(f"{prefix}_API_KEY holds a character that no key has. Copy it again.")
    # A limit that cannot be read is refused now, before any call.
    requests_per_minute(model)
    return ApiAccess(model.partition("/")[2], prefix, address, key)


def requests_per_minute(model: str) -> float | None:
    """Return the limit that the user has set for all the models of this prefix, if any."""
    variable = f"{variable_prefix(model)}_REQUESTS_PER_MINUTE"
    text = os.environ.get(variable, "").strip()
    if not text:
        return None
    try:
        limit = float(text)
    except ValueError:
        limit = 0
    if not 0 < limit < math.inf:
        raise FoilError(f"{variable} must be a number above zero, such as 500.")
    return limit


def address_hash(model: str) -> str:
    """Return a hash that tells two servers apart, without recording either's address."""
    return _fingerprint(_address(model))


def _fingerprint(address: str) -> str:
    return hashlib.sha256(address.encode()).hexdigest()[:16]


def variable_prefix(model: str) -> str:
    """Return what a model's variables start with: OPENAI, for openai/NAME."""
    return model.partition("/")[0].upper().replace("-", "_")


def _address(model: str) -> str:
    """Return the address that the environment gives for a model, or else its service's."""
    variable = f"{variable_prefix(model)}_BASE_URL"
    address = os.environ.get(variable, "").strip().rstrip("/")
    return address or service_of(model).address


def _is_web_address(address: str) -> bool:
    """Tell whether a text is an HTTP or HTTPS address with a host."""
    try:
        parts = urlsplit(address)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
