"""Reading a server's chat completion as a `Reply`."""

import math
from typing import Any, NamedTuple

from generation.backends.base import Failure, Reply, Request, Result
from persona_core.endings import ending_of
from persona_core.text.characters import storable
from persona_core.text.thinking import split_thinking

# What may surround an option without being part of it, tokenizers' marks for a space included.
_WRAPPING = " \t\n\r*()[]$.,:\"'`▁Ġ"
_CHARACTERS_PER_TOKEN = 4


class _TokenCounts(NamedTuple):
    prompt: int
    completion: int
    cached: int
    thinking: int


def read_completion(body: dict[str, Any], request: Request) -> Reply:
    """Read the JSON of a chat completion.

    Raises LookupError, TypeError or AttributeError on a body that is no chat completion.
    """
    choice = body["choices"][0]
    finish_reason = str(choice.get("finish_reason") or ("error" if choice.get("error") else "stop"))
    ending = ending_of(finish_reason)
    # Only a reply that did not end well may lack its message.
    message = choice["message"] if ending == "whole" else choice.get("message") or {}
    refusal = _text_of(message.get("refusal"))
    text, inline_thinking = split_thinking(_text_of(message.get("content")) or refusal)
    separate_thinking = _text_of(message.get("reasoning") or message.get("reasoning_content"))
    thinking = separate_thinking or inline_thinking

    usage = body.get("usage") or {}
    tokens = _token_counts(usage, request, text, thinking)
    flags = {
        "refusal": refusal or ending == "refused",
        "filtered": ending == "filtered",
        "no_content": not text,
        "characters_replaced": storable(text + thinking) != text + thinking,
        "no_usage": not usage,
    }
    probabilities = None
    if request.options:
        probabilities = _option_probabilities(choice.get("logprobs"), request)
    return Reply(
        text=storable(text),
        finish_reason=storable(finish_reason),
        thinking=storable(thinking),
        model=storable(str(body.get("model") or "")),
        prompt_tokens=tokens.prompt,
        completion_tokens=tokens.completion,
        cached_tokens=tokens.cached,
        thinking_tokens=tokens.thinking,
        probabilities=probabilities,
        flags=tuple(flag for flag, applies in flags.items() if applies),
    )


def _token_counts(usage: Any, request: Request, text: str, thinking: str) -> _TokenCounts:
    """Return the counts that the server reports. Any it omits are estimated, for the budget."""
    prompt_characters = sum(len(message["content"]) for message in request.messages)
    prompt = _count(usage.get("prompt_tokens"), prompt_characters)
    written = _count(usage.get("completion_tokens"), len(text) + len(thinking))
    # Gemini counts its thinking only in the total.
    hidden = max(_count(usage.get("total_tokens"), 0) - prompt - written, 0)

    completion_details = usage.get("completion_tokens_details") or {}
    reasoned = _count(completion_details.get("reasoning_tokens"), len(thinking))
    prompt_details = usage.get("prompt_tokens_details") or {}
    cached = prompt_details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
    return _TokenCounts(
        prompt=prompt,
        completion=written + hidden,
        cached=min(_count(cached, 0), prompt),
        thinking=max(reasoned, hidden),
    )


def check_ending(reply: Reply) -> Result:
    """Return the reply, or a failure if its ending is a break, a tool call or unknown."""
    ended = f"The reply ended with '{reply.finish_reason[:60]}'"
    match ending_of(reply.finish_reason):
        case "interrupted":
            return Failure("transient", f"{ended}: the server broke it off.", paid=reply)
        case "unusable":
            return Failure(
                "rejected", f"{ended}: the model called a tool instead of answering.", paid=reply
            )
        case "unknown":
            cure = (
                "If that marks a whole reply on this server, put the word in FOIL_FINISH_REASONS."
            )
            return Failure("rejected", f"{ended}, which Foil does not know. {cure}", paid=reply)
    return reply


def _text_of(content: object) -> str:
    """Return a message's content as text. It may come as a list of parts."""
    if isinstance(content, list):
        return "".join(part.get("text") or "" for part in content if isinstance(part, dict))
    return "" if content is None else str(content)


def _count(reported: object, characters: int) -> int:
    """Return a reported number of tokens or, if it is unusable, an estimate from characters."""
    if isinstance(reported, int | float) and 0 <= reported < 2**31:
        return int(reported)
    return math.ceil(characters / _CHARACTERS_PER_TOKEN)


def _option_probabilities(
    logprobs: dict[str, Any] | None, request: Request
) -> dict[str, float] | None:
    """Return the probability of each of the request's options, if the reply's logprobs show it."""
    token = _answer_token((logprobs or {}).get("content") or [], request)
    if token is None or not token.get("top_logprobs"):
        return None
    probabilities = dict.fromkeys(request.options, 0.0)
    for candidate in token["top_logprobs"]:
        option = candidate["token"].strip(_WRAPPING)
        logprob = candidate["logprob"]
        if option in probabilities and logprob is not None and not math.isnan(logprob):
            probabilities[option] += math.exp(min(logprob, 0.0))
    return probabilities if any(probabilities.values()) else None


def _answer_token(tokens: list[dict[str, Any]], request: Request) -> dict[str, Any] | None:
    """Find the token just after the last label ("Score:"), or the only word of a bare reply.

    Returns None unless that token is one of the request's options.
    """
    text = "".join(token["token"] for token in tokens)
    label = request.prefill.rstrip(":").lower()
    label_at = text.lower().rfind(label) if label else -1
    start = label_at + len(label) if label_at >= 0 else 0
    if label_at < 0 and text.strip(_WRAPPING) not in request.options:
        return None
    position = 0
    for token in tokens:
        word = token["token"].strip(_WRAPPING)
        if position >= start and word:
            return token if word in request.options else None
        position += len(token["token"])
    return None
