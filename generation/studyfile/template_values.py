"""The values that a prompt template is filled with, and its error."""

from typing import Any

from persona_core.errors import FoilError

# Stands for a whole variable, where it cannot be told which attribute a template reads.
WHOLE = "*"
# The variable that seeds the filter `draw`. With a space in its name, no template can read it.
DRAW_SEED = "the occasion"


class PromptError(FoilError):
    """A template cannot be read or filled in."""

    code = "bad_prompt"


class Values(dict[str, Any]):
    """A level or question in a template: `{{ race }}` alone prints its text."""

    def __str__(self) -> str:
        return str(self.get("text", self.get("name", "")))
