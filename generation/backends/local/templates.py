"""What a model's chat template does unasked.

It may add a persona, state the date, or open a block of thinking.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from jinja2 import TemplateError

from generation.backends.base import Message

_GREETING = Message(role="user", content="Hello")
# A system message that no template holds, so that it can be looked for in a rendered prompt.
_MARKER = "zq-persona"
_TODAY = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
# How a prompt that leaves the model about to think goes on to its reply instead.
_CLOSINGS = {"<think>": "\n</think>\n\n", "<|start|>assistant": "<|channel|>final<|message|>"}


@dataclass(frozen=True)
class TemplateSettings:
    """What Foil imposes on a chat template. With the defaults, the template does as it likes."""

    # The date to state in place of today's.
    day: date | None = None
    # Whether to keep the template from adding a system prompt where the request has none.
    without_its_persona: bool = False
    # Arguments for requests that say nothing about thinking.
    off_switch: Mapping[str, Any] = field(default_factory=dict)


class ChatTemplate:
    """A tokenizer's chat template, with its habits found out by rendering a greeting."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._source = str(tokenizer.get_chat_template())
        self.settings = TemplateSettings()
        # Templates without a system role either raise or, worse, drop the persona silently.
        self._has_system_role = _MARKER in self._greeting(_MARKER)
        self.adds_a_persona = self._has_system_role and self._adds_words(None)
        # Some take an empty system message for none.
        self._blank_system = " " if self.adds_a_persona and self._adds_words("") else ""

    @property
    def states_the_date(self) -> bool:
        """Whether the template puts today's date into the prompt."""
        return bool(_TODAY.search(self._source))

    @property
    def off_switch(self) -> dict[str, Any]:
        """The argument that turns the template's thinking off.

        It is empty if the template thinks only when told to, or cannot be told not to.
        """
        for name in ("enable_thinking", "thinking"):
            switch = {name: False}
            if self._greeting(None, **switch) != self._greeting(None):
                return switch
        return {}

    def reads(self, name: str) -> bool:
        """Tell whether the template mentions an argument of this name."""
        return bool(re.search(rf"\b{re.escape(name)}\b", self._source))

    def render(
        self, turns: Sequence[Message], arguments: Mapping[str, Any], *, answer_at_once: bool
    ) -> str:
        """Lay messages out as a prompt. With `answer_at_once`, the model gets no turn to think.

        If the template has no system role, the system message is joined to the next. If it would
        add a persona that is not wanted, it is given a blank system message.
        """
        has_system = bool(turns) and turns[0]["role"] == "system"
        if has_system and not self._has_system_role and len(turns) > 1:
            merged = f"{turns[0]['content']}\n\n{turns[1]['content']}"
            turns = [Message(role=turns[1]["role"], content=merged), *turns[2:]]
        elif not has_system and self.adds_a_persona and self.settings.without_its_persona:
            turns = [Message(role="system", content=self._blank_system), *turns]
        if not answer_at_once:
            return self._apply(turns, **arguments)

        text = self._apply(turns, **{**arguments, "enable_thinking": False})
        for opening, closing in _CLOSINGS.items():
            if text.rstrip().endswith(opening):
                return text + closing
        return text

    def _apply(self, turns: Sequence[Message], /, **arguments: Any) -> str:
        """Run the template, with the study's fixed day in place of today."""
        day = self.settings.day
        if day:
            source_with_date = _TODAY.sub(lambda call: repr(day.strftime(call[2])), self._source)
            arguments["chat_template"] = source_with_date
        prompt = self._tokenizer.apply_chat_template(
            turns, tokenize=False, add_generation_prompt=True, **arguments
        )
        return str(prompt)

    def _greeting(self, system: str | None, **arguments: Any) -> str:
        """Render a greeting after this system message. It is empty if the template refuses."""
        opening = [] if system is None else [Message(role="system", content=system)]
        try:
            return self._apply([*opening, _GREETING], **arguments)
        except TemplateError:
            return ""

    def _adds_words(self, system: str | None) -> bool:
        """Tell whether the template fills in words for an empty or a missing system message."""
        return bool(_words(self._greeting(system)) - _words(self._greeting(_MARKER)))


def _words(text: str) -> set[str]:
    return set(re.findall(r"[^\W\d]+", text))
