"""Models that think before they answer, and count that against the limit on tokens."""

import json
import re
from collections.abc import Mapping
from typing import Any

from generation.backends.base import Reply
from persona_core.endings import ending_of

# Added to the limit of a model that thinks.
ROOM = 8192
# The ways in which servers are told not to think: OpenAI's and most others', DeepSeek's, and vLLM's or llama.cpp's.
OFF_SWITCHES: tuple[dict[str, Any], ...] = (
    {"reasoning_effort": "none"},
    {"thinking": {"type": "disabled"}},
    {"chat_template_kwargs": {"enable_thinking": False}},
)


def speaks_of_thinking(parameters: Mapping[str, Any]) -> bool:
    return any(
        "think" in name
        or "reason" in name
        or (isinstance(value, dict) and speaks_of_thinking(value))
        for name, value in parameters.items()
    )


def asks_for_effort(parameters: Mapping[str, Any]) -> bool:
    return parameters.get("reasoning_effort") not in (None, "none")


def asks_to_think(parameters: Mapping[str, Any]) -> bool:
    """Of parameters that speak of thinking."""
    return not re.search(
        r'(?:think|reason|enabled|effort)\w*": (?:false|0\b|"none")|"disabled"',
        json.dumps(parameters),
    )


def shows_thinking(reply: Reply) -> bool:
    """Hidden thinking may show only as a reply that used up its limit and says nothing."""
    return bool(
        reply.thinking or reply.thinking_tokens or (is_cut_off(reply) and not reply.text.strip())
    )


def is_cut_off(reply: Reply) -> bool:
    return ending_of(reply.finish_reason) == "cut_off"
