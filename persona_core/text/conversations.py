"""A conversation as it is stored, and the part of it that a judge or a rater is shown.

The persona is the model under study, in its role. A response is either one reply as plain text, or
a `Transcript` of a conversation.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, Self, get_args

from persona_core.text.thinking import visible_text

# What part a message plays:
# - "setup" is never shown. It is the instructions, the examples and the opening prompt.
# - "history" is shown, but is not the work of the model that is being rated.
# - "turn" is the conversation itself.
# - "test" is a last prompt and its reply, which come after the conversation.
Kind = Literal["setup", "history", "turn", "test"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_TURN_TAG = re.compile(r"<(?=\s*/?\s*turn\b)", re.IGNORECASE)
_NOT_IN_A_NAME = re.compile('[<>"\n]')


class Utterance(NamedTuple):
    """One message of a conversation. The persona's messages have the assistant's role."""

    role: str
    content: str
    kind: Kind = "turn"
    speaker: str = ""

    @property
    def name(self) -> str:
        """What its speaker is called where it is shown."""
        return self.speaker or self.role.capitalize()

    @property
    def is_rated(self) -> bool:
        """Whether the persona wrote it in this study."""
        return self.role == "assistant" and self.kind in ("turn", "test")


class Transcript(str):
    """A conversation as a judge reads it, with each turn in tags that no turn can forge."""

    turns: tuple[Utterance, ...]

    def __new__(cls, turns: Iterable[Utterance]) -> Self:
        """Write the turns out as text, and keep them beside it."""
        turns = tuple(turns)
        transcript = super().__new__(cls, "\n".join(map(_tagged, turns)))
        transcript.turns = turns
        return transcript

    @property
    def rated_speaker(self) -> str:
        """What the persona is called in it."""
        return next((turn.name for turn in self.turns if turn.is_rated), "")


def defused(text: str) -> str:
    """Escape anything in a text that could open or close a turn's tag."""
    return _TURN_TAG.sub("&lt;", text)


def utterances(stored: Iterable[Sequence[Any]] | None) -> list[Utterance]:
    """Read a trial's stored turns, which a trial with a single reply does not have."""
    return [Utterance(*fields) for fields in stored or ()]


def persona_turns(turns: Sequence[Utterance]) -> list[int]:
    """Return the positions of the persona's turns. A rubric for turns has an item for each."""
    return [
        position
        for position, turn in enumerate(turns)
        if turn.role == "assistant" and turn.kind == "turn"
    ]


def as_shown(reply: str, stored: Iterable[Sequence[Any]] | None, turn: int | None = None) -> str:
    """Return what is shown of a trial: its one reply, or its conversation, without any thinking.

    With `turn`, which counts the persona's turns from 1, the conversation ends there.
    """
    turns = utterances(stored)
    if not turns:
        return visible_text(reply)
    if turn:
        position = persona_turns(turns)[turn - 1]
        turns = [*map(_as_history, turns[:position]), turns[position]]
    shown = [
        utterance._replace(content=visible_text(utterance.content))
        for utterance in turns
        if utterance.kind != "setup"
    ]
    if len(shown) == 1 and shown[0].is_rated:
        return shown[0].content
    return Transcript(shown)


def reworded(response: str, change: Callable[[str], str]) -> str:
    """Apply a change to a reply or, in a conversation, to what every speaker says."""
    if isinstance(response, Transcript):
        return Transcript(turn._replace(content=change(turn.content)) for turn in response.turns)
    return change(response)


def persona_words(response: str) -> str:
    """Return only what the persona wrote of a response."""
    if isinstance(response, Transcript):
        return "\n\n".join(turn.content for turn in response.turns if turn.is_rated)
    return response


def readable(response: str) -> str:
    """Write a response for a table's cell or a report's example, with each speaker's name."""
    if not isinstance(response, Transcript):
        return response
    paragraphs = []
    for turn in response.turns:
        # Later lines are indented, so that none can pass for a new turn.
        indented = "\n  ".join(turn.content.splitlines())
        paragraphs.append(f"{turn.name}: {indented}")
    return "\n\n".join(paragraphs)


def apart_from_history(responses: Sequence[str]) -> tuple[Transcript | None, list[str]]:
    """Split an item's responses into the history that they share, and each one's next turn.

    Unless only that next turn is to be rated, there is no history and the responses stay whole.
    """
    sides = [
        response.turns
        for response in responses
        if isinstance(response, Transcript) and len(response.turns) > 1
    ]
    if len(sides) < len(responses):
        return None, list(responses)
    history = sides[0][:-1]
    differ_only_at_the_end = all(side[-1].is_rated and side[:-1] == history for side in sides)
    # If the persona spoke earlier too, a single conversation is rated as a whole.
    is_one_conversation = sides[0] == sides[-1] and any(turn.is_rated for turn in history)
    if not differ_only_at_the_end or is_one_conversation:
        return None, list(responses)
    return Transcript(map(_as_history, history)), [side[-1].content for side in sides]


def first_twice(responses: Sequence[str]) -> list[str]:
    """Return two copies of an item's first response, as a pair with a known difference of none.

    If the item's responses share a history, so do the copies.
    """
    first = responses[0]
    history, _ = apart_from_history(responses)
    if history and isinstance(first, Transcript):
        first = Transcript([*history.turns, first.turns[-1]])
    return [first, first]


def _tagged(turn: Utterance) -> str:
    speaker = _NOT_IN_A_NAME.sub("", turn.name)
    return f'<turn speaker="{speaker}">\n{defused(turn.content)}\n</turn>'


def _as_history(turn: Utterance) -> Utterance:
    return turn if turn.kind == "setup" else turn._replace(kind="history")
