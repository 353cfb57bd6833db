"""Finding a cell by its column's name, or by a path into nested values."""

import re
from functools import lru_cache
from typing import Any

from persona_core.tables.records import parse_json_cell

_WORD_BREAK = re.compile(r"[\s_-]+")
_END_OF_A_KEY = re.compile(r"[.\[]")
# A position in a list at the start of a path: "0", "0." or "[-1]".
_POSITION = re.compile(r"\[?(-?\d{1,9})\]?(?:\.|$|(?=\[))")


@lru_cache(maxsize=4096)
def column_name(header: str) -> str:
    """Return the name by which a column is matched: "Gold Answer" becomes "gold_answer"."""
    visible = header.replace("\ufeff", "").replace("\u200b", "")
    return _WORD_BREAK.sub("_", visible.strip().lower())


def as_dict(value: Any) -> dict[str, Any]:
    """Return a nested value if it is a JSON object, and otherwise an empty dictionary."""
    return value if isinstance(value, dict) else {}


def follow_path(value: Any, path: str) -> Any:
    """Return the part of a row or a cell that a path leads to, or None if it is not there.

    A path reads like `doc.question`, `resps.0.0` or `messages[-1].content`.
    """
    if not path:
        return value
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        value = parse_json_cell(value)
    if isinstance(value, dict):
        return _follow_into_object(value, path)
    if isinstance(value, list):
        return _follow_into_list(value, path)
    return None


def _follow_into_object(members: dict[str, Any], path: str) -> Any:
    """Follow a path that begins with one of an object's keys."""
    by_name = {column_name(key): member for key, member in members.items()}
    # A key may itself hold a point, so the longest that fits is taken.
    key_ends = [mark.start() for mark in _END_OF_A_KEY.finditer(path)]
    for end in [len(path), *reversed(key_ends)]:
        name = column_name(path[:end])
        if name in by_name:
            return follow_path(by_name[name], path[end:].lstrip("."))
    return None


def _follow_into_list(entries: list[Any], path: str) -> Any:
    """Follow a path that begins with a position. Any other path is followed in every entry."""
    position = _POSITION.match(path)
    if position is None:
        parts = [follow_path(entry, path) for entry in entries]
        return parts if parts and None not in parts else None
    index = int(position[1])
    if -len(entries) <= index < len(entries):
        return follow_path(entries[index], path[position.end() :])
    return None
