"""Models that think before they answer, and count that against the limit on tokens."""

import json
import re
from collections.abc import Mapping
from typing import Any

from generation.backends.base import Reply
from persona_core.endings import ending_of

# The tokens that are added to the limit of a model that thinks.
ROOM = 8192
# The ways in which servers are told not to think: OpenAI's and most others', DeepSeek's, and
# vLLM's or llama.cpp's.
OFF_SWITCHES: tuple[dict[str, Any], ...] = (
    {"reasoning_effort": "none"},
    {"thinking": {"type": "disabled"}},
    {"chat_template_kwargs": {"enable_thinking": False}},
)


# Matches the JSON of a parameter that turns thinking off, such as `"enable_thinking": false`.
_TURNED_OFF = re.compile(r'(?:think|reason|enabled|effort)\w*": (?:false|0\b|"none")|"disabled"')


def speaks_of_thinking(parameters: Mapping[str, Any]) -> bool:
    """Tell whether any parameter, however deeply nested, is about thinking."""
    for name, value in parameters.items():
        if "think" in name or "reason" in name:
            return True
        if isinstance(value, dict) and speaks_of_thinking(value):
            return True
    return False


def asks_for_effort(parameters: Mapping[str, Any]) -> bool:
    """Tell whether the parameters ask for some effort of reasoning."""
    return parameters.get("reasoning_effort") not in (None, "none")


def asks_to_think(parameters: Mapping[str, Any]) -> bool:
    """Tell whether parameters that speak of thinking leave it on."""
    return not _TURNED_OFF.search(json.dumps(parameters))


def shows_thinking(reply: Reply) -> bool:
    """Tell whether the model thought before it gave this reply."""
    if reply.thinking or reply.thinking_tokens:
        return True
    # Hidden thinking may show only as a reply that used up its limit and says nothing.
    return is_cut_off(reply) and not reply.text.strip()


def is_cut_off(reply: Reply) -> bool:
    """Tell whether a reply ended at its limit on tokens."""
    return ending_of(reply.finish_reason) == "cut_off"
