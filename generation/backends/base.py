"""What every model back end takes and gives."""

from dataclasses import dataclass, field
from typing import Any, Literal

from typing_extensions import TypedDict


class Message(TypedDict):
    """One message of a chat."""

    role: Literal["system", "user", "assistant"]
    content: str


@dataclass(frozen=True, slots=True)
class Request:
    """What a model is asked, and how it is to choose its words."""

    messages: list[Message]
    max_tokens: int = 512
    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0
    # The answers to choose from, if any. The reply then carries each one's probability.
    options: list[str] = field(default_factory=list)
    # The words that open the reply, such as "Score:" before an option.
    prefill: str = ""
    # Asks a local model for its layers' view of an answer instead of for a reply.
    probe: dict[str, Any] | None = None
    # Further fields of an API's request, or the arguments of a local model's chat template.
    parameters: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Reply:
    """What a model answered, how its answer ended, and the tokens that it used."""

    text: str
    finish_reason: str = "stop"
    thinking: str = ""
    model: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    # Each option's probability, or None if the server gave none. They are not renormalised, so
    # their sum is the mass that the options cover.
    probabilities: dict[str, float] | None = None
    # Any of "refusal", "filtered", "no_content", "characters_replaced", "no_usage".
    flags: tuple[str, ...] = ()
    # These are parts of `prompt_tokens` and of `completion_tokens`.
    cached_tokens: int = 0
    thinking_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Failure:
    """Why a request has no reply. Back ends classify; the queue decides what follows.

    - throttled: the server asks for less traffic.
    - transient: it is worth another try.
    - rejected: this request will never work.
    - blocked: no request will work until somebody corrects the key, credit or model name.
    """

    kind: Literal["throttled", "transient", "rejected", "blocked"]
    message: str
    retry_after: float | None = None
    # What the server had written by then. It is charged for, and is never graded.
    paid: Reply | None = None


Result = Reply | Failure
