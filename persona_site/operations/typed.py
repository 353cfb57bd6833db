"""Lists as people type them into an option or a form."""

from collections.abc import Iterable

from persona_core.errors import FoilError


class NotAnAssignment(FoilError, ValueError):
    """A text that should be NAME=VALUE. As a ValueError, pydantic says which option it is in."""


def listed(text: str) -> list[str]:
    """Split a text at its commas, and drop the empty parts."""
    return [part.strip() for part in text.split(",") if part.strip()]


def assignments(parts: Iterable[str]) -> dict[str, str]:
    """Read texts of the form NAME=VALUE into a dictionary."""
    values = {}
    for part in parts:
        name, _, value = map(str.strip, part.partition("="))
        if not name or not value:
            raise NotAnAssignment(f"'{part}' is not of the form NAME=VALUE.")
        values[name] = value
    return values
