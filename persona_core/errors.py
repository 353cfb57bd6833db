"""The error that Foil raises for a problem that its user can cure."""

import difflib
from collections.abc import Iterable
from typing import Any

from persona_core.advice import Advice, Option, Part, Place, Wording

_MOST_NAMES_LISTED = 25


class FoilError(Exception):
    """A problem that the user can cure. Its message names the cause and the cure.

    A program tells errors apart by `code` and `option`, and never by their words.

        raise FoilError("Name the scores with ", Option("column"), ".", code="missing_column")
    """

    # The kind of problem. A subclass has a code of its own.
    code = "invalid"

    def __init__(self, *parts: object, code: str | None = None, option: str | None = None) -> None:
        # Like any exception, it can be made from another, or from anything that prints.
        self.message = Advice(*(part if isinstance(part, Part) else str(part) for part in parts))
        super().__init__(self.message)
        if code:
            self.code = code
        # The option at fault, or the one that would cure the problem.
        self.option = option or _first_option(self.message)
        # What a front end can show beside the message, as values that JSON can hold.
        self.details: dict[str, Any] = {}

    def reword(self, wording: Wording) -> None:
        """Have the error print itself in a front end's words."""
        self.args = (wording.apply(self.message),)

    def rename_file(self, path: str, name: str) -> None:
        """Call a temporary file or folder by the name under which the user knows it."""
        parts: list[Part] = []
        for part in self.message.parts:
            if isinstance(part, Place):
                part = Place(part.file.replace(path, name), part.line)
            elif isinstance(part, str):
                part = part.replace(path, name)
            parts.append(part)
        self.message = Advice(*parts)
        self.args = (self.message,)


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a hint for an unknown name: the closest known one, or else a list of them."""
    names = list(known)
    if not names:
        return "None is defined."
    close_names = difflib.get_close_matches(word, names, n=1)
    if close_names:
        return f"Did you mean '{close_names[0]}'?"
    return f"Use one of: {', '.join(names[:_MOST_NAMES_LISTED])}."


def _first_option(message: Advice) -> str | None:
    """Return the name of the first option that a message mentions."""
    return next((part.name for part in message.parts if isinstance(part, Option)), None)
