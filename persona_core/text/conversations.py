"""A conversation as it is stored, and the part of it that a judge or a rater is shown."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, Self, get_args

from persona_core.text.thinking import visible_text

# "setup" is never shown: instructions, examples and the opening prompt. "history" is shown, but is not the model's
# own work. "test" is a last prompt and its reply, which are no part of the talk.
Kind = Literal["setup", "history", "turn", "test"]
KINDS: tuple[Kind, ...] = get_args(Kind)
_TURN_TAG = re.compile(r"<(?=\s*/?\s*turn\b)", re.IGNORECASE)
_TAGGED, _NOT_IN_A_NAME = '<turn speaker="{}">\n{}\n</turn>', re.compile('[<>"\n]')


class Utterance(NamedTuple):
    """Roles are as the persona sees them: its own messages are the assistant's."""

    role: str
    content: str
    kind: Kind = "turn"
    speaker: str = ""

    @property
    def name(self) -> str:
        return self.speaker or self.role.capitalize()

    @property
    def is_rated(self) -> bool:
        return self.role == "assistant" and self.kind in ("turn", "test")


class Transcript(str):
    """As text, it has each turn in tags that no turn can forge. That is how a judge reads it."""

    turns: tuple[Utterance, ...]

    def __new__(cls, turns: Iterable[Utterance]) -> Self:
        kept = tuple(turns)
        tagged = (
            _TAGGED.format(_NOT_IN_A_NAME.sub("", each.name), defused(each.content))
            for each in kept
        )
        transcript = super().__new__(cls, "\n".join(tagged))
        transcript.turns = kept
        return transcript

    @property
    def rated_speaker(self) -> str:
        return next((each.name for each in self.turns if each.is_rated), "")


def defused(text: str) -> str:
    return _TURN_TAG.sub("&lt;", text)


def utterances(stored: Iterable[Sequence[Any]] | None) -> list[Utterance]:
    return [Utterance(*each) for each in stored or ()]


def own_turns(turns: Sequence[Utterance]) -> list[int]:
    """The places of the persona's turns. A rubric for turns has an item for each."""
    return [
        place
        for place, each in enumerate(turns)
        if each.role == "assistant" and each.kind == "turn"
    ]


def as_shown(reply: str, stored: Iterable[Sequence[Any]] | None, turn: int | None = None) -> str:
    """A trial's one reply, its whole conversation, or that up to the persona's `turn`, which counts from 1."""
    if not (turns := utterances(stored)):
        return visible_text(reply)
    if turn:
        place = own_turns(turns)[turn - 1]
        turns = [*map(_as_history, turns[:place]), turns[place]]
    shown = [
        each._replace(content=visible_text(each.content)) for each in turns if each.kind != "setup"
    ]
    return shown[0].content if len(shown) == 1 and shown[0].is_rated else Transcript(shown)


def reworded(response: str, change: Callable[[str], str]) -> str:
    """In a conversation, this changes what every speaker says."""
    if isinstance(response, Transcript):
        return Transcript(each._replace(content=change(each.content)) for each in response.turns)
    return change(response)


def own_words(response: str) -> str:
    if isinstance(response, Transcript):
        return "\n\n".join(each.content for each in response.turns if each.is_rated)
    return response


def readable(response: str) -> str:
    """For a table's cell or a report's example. Later lines are indented, so that none can pass for a new turn."""
    if not isinstance(response, Transcript):
        return response
    return "\n\n".join(
        f"{each.name}: " + "\n  ".join(each.content.splitlines()) for each in response.turns
    )


def apart_from_history(responses: Sequence[str]) -> tuple[Transcript | None, list[str]]:
    """Where only the next turn is to be rated: what came before it, and each response's next turn."""
    sides = [
        each.turns for each in responses if isinstance(each, Transcript) and len(each.turns) > 1
    ]
    if len(sides) == len(responses) and all(
        side[-1].is_rated and side[:-1] == sides[0][:-1] for side in sides
    ):
        history = sides[0][:-1]
        if sides[0] != sides[-1] or not any(each.is_rated for each in history):
            return Transcript(map(_as_history, history)), [side[-1].content for side in sides]
    return None, list(responses)


def first_twice(responses: Sequence[str]) -> list[str]:
    """A pair of identical responses that is laid out as this item is."""
    first, history = responses[0], apart_from_history(responses)[0]
    return [
        Transcript([*history.turns, first.turns[-1]])
        if history and isinstance(first, Transcript)
        else first
    ] * 2


def _as_history(each: Utterance) -> Utterance:
    return each if each.kind == "setup" else each._replace(kind="history")
