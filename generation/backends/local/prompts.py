"""From a request's messages to the tokens that a model reads.

Control tokens are the tokenizer's special ones, such as those that mark where a turn ends.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from jinja2 import TemplateError

from generation.backends.base import Message, Request
from generation.backends.local.templates import ChatTemplate
from generation.backends.parameters import template_arguments
from generation.backends.thinking import speaks_of_thinking

# Private-use characters stand in for control tokens that a message merely quotes.
_QUOTED = re.compile("\U000f0000(\\d+)\U000f0001")


class UnusablePrompt(Exception):
    """A request that this model can never answer. The message says why."""


@dataclass(frozen=True)
class Encoded:
    """A request as tokens."""

    tokens: list[int]
    # For each option, the next token that counts as choosing it.
    option_tokens: list[int]


class _OptionTokens(NamedTuple):
    """The tokens that all options start with, and then the one that tells each apart."""

    shared: list[int]
    deciding: list[int]


class PromptEncoder:
    """Turns requests into tokens. A message that spells a control token never becomes one."""

    def __init__(self, tokenizer: Any, *, encoder_decoder: bool) -> None:
        self._tokenizer = tokenizer
        self._encoder_decoder = encoder_decoder
        has_template = bool(getattr(tokenizer, "chat_template", None))
        self.template = ChatTemplate(tokenizer) if has_template else None
        added_tokens = tokenizer.added_tokens_decoder.values()
        controls = {token.content for token in added_tokens if token.special}
        controls.update(tokenizer.all_special_tokens)
        self._controls = sorted(controls, key=len, reverse=True)
        # "(?!)" matches nothing, for a tokenizer that has no control tokens.
        self._any_control = re.compile("|".join(map(re.escape, self._controls)) or r"(?!)")
        self._known_options: dict[tuple[str, ...], _OptionTokens] = {}

    def encode(self, request: Request) -> Encoded:
        """Return the tokens of a request's prompt, up to where the model goes on."""
        text = self._render(request)
        # With no chat template, only a blank line parts the prompt from the reply.
        separator = "" if self.template else "\n\n"
        if not request.options:
            if request.prefill:
                text += separator + self._quote(request.prefill)
            return Encoded(self._tokenize(text), [])
        if self._encoder_decoder:
            tokens = self._tokenize(f"{text}\n\n{request.prefill}".strip())
            return Encoded(tokens, self._option_tokens("", request.options).deciding)
        options = self._option_tokens(request.prefill, request.options)
        return Encoded(self._tokenize(text + separator) + options.shared, options.deciding)

    def without_controls(self, text: str) -> str:
        """Remove the control tokens from what a model wrote."""
        return self._any_control.sub("", text.replace("<|start|>assistant", ""))

    def _render(self, request: Request) -> str:
        """Lay a request's messages out as the model expects them."""
        messages = [
            Message(role=message["role"], content=self._quote(message["content"]))
            for message in request.messages
        ]
        if self.template is None:
            return "\n\n".join(message["content"] for message in messages)
        arguments = template_arguments(request.parameters)
        if not speaks_of_thinking(request.parameters):
            arguments = {**self.template.settings.off_switch, **arguments}
        answer_at_once = bool(request.options or request.prefill)
        try:
            return self.template.render(messages, arguments, answer_at_once=answer_at_once)
        except (TemplateError, TypeError, ValueError) as error:
            raise UnusablePrompt(
                f"The model's chat template refuses this conversation: {error}"
            ) from None

    def _quote(self, text: str) -> str:
        """Replace each control token in a text with a stand-in that `_tokenize` reads as text."""

        def stand_in(control: re.Match[str]) -> str:
            return f"\U000f0000{self._controls.index(control[0])}\U000f0001"

        return self._any_control.sub(stand_in, text.replace("\U000f0000", "\ufffd"))

    def _tokenize(self, text: str) -> list[int]:
        """Tokenise a rendered prompt. Control tokens that a message quotes are read as text."""
        pieces = _QUOTED.split(text)
        # The pieces alternate between text and the index of a quoted control token.
        for index in range(1, len(pieces), 2):
            pieces[index] = self._controls[int(pieces[index])]
        if self.template is None:
            return list(self._tokenizer("".join(pieces), split_special_tokens=True)["input_ids"])
        tokens = []
        for index, piece in enumerate(pieces):
            tokens += self._token_ids(piece, as_text=index % 2 == 1)
        return tokens

    def _token_ids(self, text: str, *, as_text: bool = False) -> list[int]:
        """Tokenise a text. With `as_text`, control tokens in it are spelled out as plain ones."""
        encoding = self._tokenizer(text, add_special_tokens=False, split_special_tokens=as_text)
        return list(encoding["input_ids"])

    def _option_tokens(self, prefill: str, options: Sequence[str]) -> _OptionTokens:
        """Split the options' spellings where they part, or refuse them if no one token decides."""
        key = (prefill, *options)
        if key in self._known_options:
            return self._known_options[key]
        spellings = [self._token_ids(f"{prefill} {option}".strip()) for option in options]
        first = spellings[0]
        shared = 0
        while all(len(ids) > shared + 1 and ids[shared] == first[shared] for ids in spellings):
            shared += 1
        deciding = [spelling[shared] for spelling in spellings]
        if len(set(deciding)) < len(options) or (self._encoder_decoder and shared):
            raise UnusablePrompt(f"No single token tells the options {', '.join(options)} apart.")
        self._known_options[key] = _OptionTokens(first[:shared], deciding)
        return self._known_options[key]
