"""A request's fields as a command's options. The request itself checks their values."""

import argparse
from collections.abc import Collection
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from judges.defaults import SELF_CHECK_ITEMS
from persona_site.management.wording import flag_for

# What stands for an option's value in the help, and the options for which it does.
_PLACEHOLDERS = {
    "N": "concurrency limit repeats samples check sample ratings seed check_every drop_example",
    "M": "model judge tutor invite",
    "A,B": "factors judges",
    "X": "epsilon width gap rated_gap margin",
    "STUDY": "pilot",
    "OTHER": "against",
    "JUDGE": "retire revise",
    "K": "raters",
    "D": "days",
    "FILE": "questions",
    "NAME": "encoding",
    "OURS=THEIRS": "column",
    "A=LEVEL": "compare",
    "A=FIRST,SECOND": "pair",
    "TEXT": "prompt label mask_terms",
    "ITEM": "example",
    "GROUP": "reference",
    "[M:]KEY=VALUE": "parameters",
}
_METAVARS = {
    name: placeholder for placeholder, names in _PLACEHOLDERS.items() for name in names.split()
}
# More arguments of `add_argument`, for the options whose type does not say enough.
_EXTRA_SETTINGS: dict[str, dict[str, Any]] = {
    "check": {"nargs": "?", "const": SELF_CHECK_ITEMS},
    "scale": {"nargs": 2, "metavar": ("LOW", "HIGH")},
}


def add_flags(
    parser: argparse.ArgumentParser, request: type[BaseModel], only: Collection[str] | None = None
) -> None:
    """Add a flag for each of a request's fields, or for those that are named in `only`."""
    for name, field in request.model_fields.items():
        if only is None or name in only:
            settings = _flag_settings(name, field) | _EXTRA_SETTINGS.get(name, {})
            parser.add_argument(flag_for(name), **settings)


def _flag_settings(name: str, field: FieldInfo) -> dict[str, Any]:
    """Return the arguments of `add_argument` that suit a field's type."""
    types = (field.annotation, *get_args(field.annotation))
    if field.annotation is bool:
        return {"action": "store_true", "default": None, "help": field.description}
    if bool in types:
        return {"action": argparse.BooleanOptionalAction, "help": field.description}

    settings: dict[str, Any] = {"metavar": _METAVARS.get(name), "help": field.description}
    literals = [kind for kind in types if get_origin(kind) is Literal]
    if get_origin(field.annotation) in (list, dict):
        settings["action"] = "append"
        settings["help"] = f"{field.description} (repeatable)"
    elif literals and name not in _METAVARS:
        settings["choices"] = get_args(literals[0])
    return settings
