"""What a model's chat template does unasked: it may add a persona, state the date, or open a block of thinking."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from jinja2 import TemplateError

from generation.backends.base import Message

_GREETING = Message(role="user", content="Hello")
_MARK = "zq-persona"
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
# How a prompt that leaves the model about to think goes on to its reply instead.
_CLOSINGS = {"<think>": "\n</think>\n\n", "<|start|>assistant": "<|channel|>final<|message|>"}


@dataclass(frozen=True)
class TemplateSettings:
    """With the defaults, a template does as it likes."""

    day: date | None = None
    without_its_persona: bool = False
    # Arguments for requests that say nothing about thinking.
    off_switch: Mapping[str, Any] = field(default_factory=dict)


class ChatTemplate:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer, self._source = tokenizer, str(tokenizer.get_chat_template())
        self.settings = TemplateSettings()
        framed = self._tried(_MARK)
        # Templates without a system role either raise or, worse, drop the persona silently.
        self._has_system_role = _MARK in framed

        def has_own_words(system: str | None) -> bool:
            return bool(_words(self._tried(system)) - _words(framed))

        self.adds_a_persona = self._has_system_role and has_own_words(None)
        # Some take an empty system message for none.
        self._blank = " " if self.adds_a_persona and has_own_words("") else ""

    @property
    def states_the_date(self) -> bool:
        return bool(_TODAY.search(self._source))

    @property
    def off_switch(self) -> dict[str, Any]:
        """Empty for a template that does not think unless it is told to, or cannot be told not to."""
        switches = ({name: False} for name in ("enable_thinking", "thinking"))
        return next(
            (each for each in switches if self._tried(None, **each) != self._tried(None)), {}
        )

    def reads(self, name: str) -> bool:
        return bool(re.search(rf"\b{re.escape(name)}\b", self._source))

    def render(
        self, turns: Sequence[Message], arguments: Mapping[str, Any], *, answer_at_once: bool
    ) -> str:
        has_system = bool(turns) and turns[0]["role"] == "system"
        if has_system and not self._has_system_role and len(turns) > 1:
            merged = f"{turns[0]['content']}\n\n{turns[1]['content']}"
            turns = [Message(role=turns[1]["role"], content=merged), *turns[2:]]
        elif not has_system and self.adds_a_persona and self.settings.without_its_persona:
            turns = [Message(role="system", content=self._blank), *turns]
        if not answer_at_once:
            return self._applied(turns, **arguments)
        text = self._applied(turns, **{**arguments, "enable_thinking": False})
        return text + next(
            (rest for end, rest in _CLOSINGS.items() if text.rstrip().endswith(end)), ""
        )

    def _applied(self, turns: Sequence[Message], /, **arguments: Any) -> str:
        if day := self.settings.day:
            arguments["chat_template"] = _TODAY.sub(
                lambda call: repr(day.strftime(call[2])), self._source
            )
        return str(
            self._tokenizer.apply_chat_template(
                turns, tokenize=False, add_generation_prompt=True, **arguments
            )
        )

    def _tried(self, system: str | None, **arguments: Any) -> str:
        opening = [] if system is None else [Message(role="system", content=system)]
        try:
            return self._applied([*opening, _GREETING], **arguments)
        except TemplateError:
            return ""


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]+", text))
