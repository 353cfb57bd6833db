"""From a request's messages to the tokens that a model reads."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from jinja2 import TemplateError

from generation.backends.base import Message, Request
from generation.backends.local.templates import ChatTemplate
from generation.backends.parameters import for_a_template
from generation.backends.thinking import speaks_of_thinking

# Private-use characters stand in for control tokens that a message merely quotes.
_QUOTED = re.compile("\U000f0000(\\d+)\U000f0001")


class UnusablePrompt(Exception):
    pass


@dataclass(frozen=True)
class Encoded:
    tokens: list[int]
    # For each option, the next token that counts as choosing it.
    option_tokens: list[int]


class PromptEncoder:
    def __init__(self, tokenizer: Any, *, encoder_decoder: bool) -> None:
        self._tokenizer = tokenizer
        self._encoder_decoder = encoder_decoder
        self._chats = bool(getattr(tokenizer, "chat_template", None))
        self.template = ChatTemplate(tokenizer) if self._chats else None
        added = [
            token.content for token in tokenizer.added_tokens_decoder.values() if token.special
        ]
        self._controls = sorted({*added, *tokenizer.all_special_tokens}, key=len, reverse=True)
        self._control = re.compile("|".join(map(re.escape, self._controls)) or r"(?!)")
        self._endings: dict[tuple[str, ...], tuple[list[int], list[int]]] = {}

    def encode(self, request: Request) -> Encoded:
        text = self._render(request)
        if not request.options:
            begun = request.prefill and ("" if self._chats else "\n\n") + self._quote(
                request.prefill
            )
            return Encoded(self._tokenize(text + begun), [])
        if self._encoder_decoder:
            tokens = self._tokenize(f"{text}\n\n{request.prefill}".strip())
            return Encoded(tokens, self._ending("", request.options)[1])
        lead, option_tokens = self._ending(request.prefill, request.options)
        return Encoded(self._tokenize(text if self._chats else f"{text}\n\n") + lead, option_tokens)

    def without_controls(self, text: str) -> str:
        return self._control.sub("", text.replace("<|start|>assistant", ""))

    def _render(self, request: Request) -> str:
        turns = [
            Message(role=turn["role"], content=self._quote(turn["content"]))
            for turn in request.messages
        ]
        if self.template is None:
            return "\n\n".join(turn["content"] for turn in turns)
        own = for_a_template(request.parameters)
        arguments = (
            own
            if speaks_of_thinking(request.parameters)
            else {**self.template.settings.off_switch, **own}
        )
        try:
            return self.template.render(
                turns, arguments, answer_at_once=bool(request.options or request.prefill)
            )
        except (TemplateError, TypeError, ValueError) as error:
            raise UnusablePrompt(
                f"The model's chat template refuses this conversation: {error}"
            ) from None

    def _quote(self, text: str) -> str:
        text = text.replace("\U000f0000", "\ufffd")
        return self._control.sub(
            lambda match: f"\U000f0000{self._controls.index(match[0])}\U000f0001", text
        )

    def _tokenize(self, text: str) -> list[int]:
        pieces = _QUOTED.split(text)
        if not self._chats:
            plain = "".join(self._controls[int(p)] if i % 2 else p for i, p in enumerate(pieces))
            return list(self._tokenizer(plain, split_special_tokens=True)["input_ids"])
        tokens = []
        for index, piece in enumerate(pieces):
            tokens += (
                self._ids(self._controls[int(piece)], as_text=True)
                if index % 2
                else self._ids(piece)
            )
        return tokens

    def _ids(self, text: str, *, as_text: bool = False) -> list[int]:
        return list(
            self._tokenizer(text, add_special_tokens=False, split_special_tokens=as_text)[
                "input_ids"
            ]
        )

    def _ending(self, prefill: str, options: Sequence[str]) -> tuple[list[int], list[int]]:
        """The tokens that all options share, and the one that then tells each apart."""
        key = (prefill, *options)
        if key not in self._endings:
            spellings = [self._ids(f"{prefill} {option}".strip()) for option in options]
            shared = 0
            while all(len(s) > shared + 1 and s[shared] == spellings[0][shared] for s in spellings):
                shared += 1
            deciding = [spelling[shared] for spelling in spellings]
            if len(set(deciding)) < len(options) or (self._encoder_decoder and shared):
                raise UnusablePrompt(
                    f"No single token tells the options {', '.join(options)} apart."
                )
            self._endings[key] = spellings[0][:shared], deciding
        return self._endings[key]
