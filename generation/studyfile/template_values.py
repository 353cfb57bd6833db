"""The values that a prompt template is filled with, and its error."""

import random
from typing import Any, NamedTuple

from persona_core.errors import FoilError

# Stands for a whole variable, where it cannot be told which attribute a template reads.
WHOLE = "*"
# The variable that seeds the filter `draw`. With a space in its name, no template can read it.
DRAW_SEED = "the occasion"
# The variable that holds a list, to which the filter adds each `Draw` that it makes.
DRAWS_MADE = "the draws made"


class PromptError(FoilError):
    """A template cannot be read or filled in."""

    code = "bad_prompt"


class Values(dict[str, Any]):
    """A level or question in a template: `{{ race }}` alone prints its text."""

    def __str__(self) -> str:
        return str(self.get("text", self.get("name", "")))


class Draw(NamedTuple):
    """A list that the filter `draw` was given, and the position of the entry that it took."""

    entries: list[Any]
    position: int


def drawn_position(seed: str, length: int) -> int:
    """Return the position that the filter `draw` takes in a list of this length."""
    return random.Random(seed).choice(range(length))
