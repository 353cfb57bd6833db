"""Lists as people type them into an option or a form."""

from collections.abc import Iterable

from persona_core.errors import FoilError


def listed(text: str) -> list[str]:
    """Split a text at its commas, and drop the empty parts."""
    return [part.strip() for part in text.split(",") if part.strip()]


def assignments(parts: Iterable[str]) -> dict[str, str]:
    """Read texts of the form NAME=VALUE into a dictionary."""
    values = {}
    for part in parts:
        name, _, value = map(str.strip, part.partition("="))
        if not name or not value:
            raise FoilError(f"'{part}' is not of the form NAME=VALUE.")
        values[name] = value
    return values
