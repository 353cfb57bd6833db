"""Advice: a message for people, in which options, actions and places stay data.

The same problem is cured by a flag in the command, a keyword in Python and a field on the site.
So the code that finds a problem only says which option is meant:

    Advice("Name the scores with ", Option("column", "score=NAME"), ".")

Each front end then puts that into words, with a subclass of `Wording`. A message that is used as it
is, or put into an f-string, reads in words that suit any front end.
"""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self, TypeVar, cast

T = TypeVar("T")
ActionName = Literal["resume", "retry", "regrade"]


@dataclass(frozen=True)
class Option:
    """An option of a request, by its field's name, with an example of a value if that helps."""

    name: str
    value: str = ""

    @property
    def example(self) -> str:
        """The value, unless it is a word such as FILE that only stands for the user's choice."""
        return "" if self.value.isupper() else self.value


@dataclass(frozen=True)
class Action:
    """Something that the user can do about a study. It is worded as a whole sentence."""

    name: ActionName
    study: str


@dataclass(frozen=True)
class Place:
    """A line of a file."""

    file: str
    line: int


Part = str | Option | Action | Place
_PART_TYPES = {"Option": Option, "Action": Action, "Place": Place}
# Marks a message among other values in JSON. No stored text, and so no other key, holds a NUL.
_JSON_KEY = "\0message"


class Wording:
    """Words that suit any front end. A front end overrides what it can say more exactly."""

    actions: dict[ActionName, str] = {
        "resume": "Resume it to carry on.",
        "retry": "Retry the study to ask for them again.",
        "regrade": (
            "To apply it, which calls no model and keeps the earlier grades, regrade the study."
        ),
    }

    def option(self, option: Option) -> str:
        """Say how an option is given."""
        if option.example:
            return f"the option “{option.name}” set to “{option.example}”"
        return f"the option “{option.name}”"

    def action(self, action: Action) -> str:
        """Say how an action is taken."""
        return self.actions[action.name].format(study=action.study)

    def place(self, place: Place) -> str:
        """Say where in a file something is."""
        return f"{place.file}, line {place.line}"

    def text_of(self, parts: Iterable[Part]) -> str:
        """Put a message's parts into words."""
        return "".join(self._words_for(part) for part in parts)

    def apply(self, value: T) -> T:
        """Return a message as text, or a copy of a result with each of its messages as text."""
        return cast(T, _with_messages_replaced(value, lambda message: self.text_of(message.parts)))

    def _words_for(self, part: Part) -> str:
        """Put one part of a message into words."""
        if isinstance(part, Option):
            return self.option(part)
        if isinstance(part, Action):
            return self.action(part)
        if isinstance(part, Place):
            return self.place(part)
        return part


class Advice(str):
    """Text that remembers its parts, so that a front end can word them as it likes."""

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        """Make a message from texts, options, actions, places and other messages."""
        flat_parts: list[Part] = []
        for part in parts:
            flat_parts.extend(part.parts if isinstance(part, Advice) else [part])
        message = super().__new__(cls, Wording().text_of(flat_parts))
        message.parts = tuple(flat_parts)
        return message

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.parts


def joined(texts: Iterable[str], separator: str = "\n") -> Advice:
    """Join texts as `str.join` does, keeping the parts of those that are messages."""
    parts: list[Part] = []
    for text in texts:
        parts += [separator, text]
    return Advice(*parts[1:])


def to_json(result: Any) -> Any:
    """Return a copy of a result in which each message is JSON that `from_json` reads back."""
    return _with_messages_replaced(result, _message_as_json)


def from_json(fields: dict[str, Any]) -> Any:
    """Read a message back. This is an `object_hook` for `json.loads`."""
    if fields.keys() != {_JSON_KEY}:
        return fields
    return Advice(*(_part_from_json(part) for part in fields[_JSON_KEY]))


def _message_as_json(message: Advice) -> dict[str, Any]:
    """Write a message's parts as JSON, each that is not text after the name of its type."""
    parts = [
        part if isinstance(part, str) else [type(part).__name__, asdict(part)]
        for part in message.parts
    ]
    return {_JSON_KEY: parts}


def _part_from_json(part: Any) -> Part:
    """Read back one part that `_message_as_json` wrote."""
    if isinstance(part, str):
        return part
    type_name, fields = part
    return cast(Part, _PART_TYPES[type_name](**fields))


def _with_messages_replaced(value: Any, replace: Callable[[Advice], Any]) -> Any:
    """Copy nested dictionaries and lists, with `replace` applied to each message in them."""
    if isinstance(value, Advice):
        return replace(value)
    if type(value) is dict:
        return {key: _with_messages_replaced(entry, replace) for key, entry in value.items()}
    if type(value) is list:
        return [_with_messages_replaced(entry, replace) for entry in value]
    return value
