"""Finding a cell by its column's name, or by a path into nested values."""

import re
from functools import lru_cache
from typing import Any

from persona_core.tables.records import parse_json_cell

_PLACE = re.compile(r"-?\d{1,9}")


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    return re.sub(
        r"[\s_-]+", "_", header.replace("\ufeff", "").replace("\u200b", "").strip().lower()
    )


def reach(held: Any, path: str) -> Any:
    """A cell, or a part of one: `doc.question`, `resps.0.0`, `messages[-1].content`. None if it is not there."""
    if not path:
        return held
    if isinstance(held, str):
        held = parse_json_cell(held) if held.lstrip().startswith(("{", "[")) else None
    if isinstance(held, dict):
        named = {column_name(key): value for key, value in held.items()}
        # A column's own name may hold a point.
        ends = [len(path), *(mark.start() for mark in re.finditer(r"[.\[]", path))]
        end = next(
            (end for end in sorted(ends, reverse=True) if column_name(path[:end]) in named), None
        )
        return (
            None if end is None else reach(named[column_name(path[:end])], path[end:].lstrip("."))
        )
    if not isinstance(held, list):
        return None
    if place := re.match(rf"\[?({_PLACE.pattern})\]?(?:\.|$|(?=\[))", path):
        return (
            reach(held[int(place[1])], path[place.end() :])
            if -len(held) <= int(place[1]) < len(held)
            else None
        )
    each = [reach(entry, path) for entry in held]
    return each if each and None not in each else None
