"""A request's fields as a command's options. The request itself checks their values."""

import argparse
from collections.abc import Collection
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel

from judges.defaults import SELF_CHECK_ITEMS
from persona_site.management.wording import flag_for

_PLACEHOLDERS = {
    "N": "concurrency limit repeats samples check sample ratings seed check_every drop_example",
    "M": "model judge tutor invite",
    "A,B": "factors judges",
    "X": "epsilon width gap rated_gap",
    "STUDY": "pilot",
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
_UNUSUAL: dict[str, dict[str, Any]] = {
    "check": {"nargs": "?", "const": SELF_CHECK_ITEMS},
    "scale": {"nargs": 2, "metavar": ("LOW", "HIGH")},
}


def add_flags(
    parser: argparse.ArgumentParser, request: type[BaseModel], only: Collection[str] | None = None
) -> None:
    for name, field in request.model_fields.items():
        if only is not None and name not in only:
            continue
        details: dict[str, Any] = {"metavar": _METAVARS.get(name), "help": field.description}
        kinds = (field.annotation, *get_args(field.annotation))
        if field.annotation is bool:
            details = {"action": "store_true", "default": None, "help": field.description}
        elif bool in kinds:
            details = {"action": argparse.BooleanOptionalAction, "help": field.description}
        elif get_origin(field.annotation) in (list, dict):
            details |= {"action": "append", "help": f"{field.description} (repeatable)"}
        elif name not in _METAVARS and (
            words := next((k for k in kinds if get_origin(k) is Literal), None)
        ):
            details["choices"] = get_args(words)
        parser.add_argument(flag_for(name), **details | _UNUSUAL.get(name, {}))
