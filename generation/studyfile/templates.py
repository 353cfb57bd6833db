"""Reading and filling in prompt templates. Jinja is loaded when the first one is used."""

from collections.abc import Mapping
from typing import Any


def is_template(value: object) -> bool:
    """Tell whether a value is text with a placeholder or a statement in it."""
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def names_used(source: str) -> frozenset[tuple[str, str]]:
    """Return each (variable, attribute) that a template reads. The attribute may be WHOLE."""
    from generation.studyfile import jinja_subset

    return jinja_subset.names_used(source)


def factors_in(source: str) -> list[str]:
    """Return the names of the variables that a template reads."""
    return sorted({name for name, _ in names_used(source)})


def draws(source: str) -> bool:
    """Tell whether a template uses the filter `draw`."""
    if "draw" not in source:
        return False
    from generation.studyfile import jinja_subset

    return jinja_subset.draws(source)


def names_deciding_draws(source: str) -> frozenset[tuple[str, str]] | None:
    """Return what decides from which lists a template draws, or None if another draw may."""
    from generation.studyfile import jinja_subset

    return jinja_subset.names_deciding_draws(source)


def render(source: str, variables: Mapping[str, Any]) -> str:
    """Fill a template in, or raise PromptError."""
    from generation.studyfile import jinja_subset

    return jinja_subset.render(source, variables)
