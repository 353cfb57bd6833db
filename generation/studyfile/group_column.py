"""Making a column of a table of personas the study's group, as `group: character.gender` asks.

The column becomes an ordinary factor, and each persona is tied to its own level by `only_with`.
"""

from typing import Any

from persona_core.documents import Document
from persona_core.errors import suggest
from persona_core.sections import Problem
from persona_core.tables.names import column_name


def expand_group_column(document: Document) -> None:
    """Replace a `group` that names a factor's column with a new factor of that column's values.

    Data that has the wrong shape is left as it is, for the checks to refuse with its line.
    """
    data = document.data
    group = data.get("group")
    factors = data.get("factors")
    if not isinstance(group, str) or not isinstance(factors, dict) or group in factors:
        return
    factor, dot, written_column = group.partition(".")
    if not dot:
        return
    if factor not in factors:
        message = f"there is no factor '{factor}'. {suggest(factor, factors)}"
        raise document.error([Problem(("group",), message)])

    personas = factors[factor] if isinstance(factors[factor], dict) else {}
    column = _find_column(document, factor, personas, written_column)
    if column in factors:
        message = (
            f"'{column}' is a factor already, so the column of '{factor}' cannot become one. "
            "Rename one of them."
        )
        raise document.error([Problem(("group",), message)])

    group_of = {name: _group_of(document, factor, name, column) for name in personas}
    factors[factor] = {
        name: _tied_to(level, column, group_of[name]) for name, level in personas.items()
    }
    factors[column] = list(dict.fromkeys(group_of.values()))
    data["group"] = column
    if isinstance(data.get("compare"), dict):
        data["compare"] = {
            column if name == group else name: level for name, level in data["compare"].items()
        }


def _find_column(document: Document, factor: str, personas: dict[str, Any], written: str) -> str:
    """Return the name under which a factor's levels hold a column, or refuse an unknown one."""
    levels = [level for level in personas.values() if isinstance(level, dict)]
    columns = dict.fromkeys(str(key) for level in levels for key in level)
    for column in (written, column_name(written)):
        if column in columns:
            return column
    message = f"'{factor}' has no column '{written}'. {suggest(written, columns)}"
    raise document.error([Problem(("group",), message.strip())])


def _group_of(document: Document, factor: str, name: str, column: str) -> str:
    """Return a persona's value in the group's column, or refuse a persona that has not just one."""
    level = document.data["factors"][factor][name]
    value = level.get(column) if isinstance(level, dict) else None
    if value is None or isinstance(value, list | dict) or not str(value).strip():
        message = (
            f"'{name}' needs one '{column}', since that is its group. "
            f"Fill in its cell, or give the level '{column}: ...'."
        )
        raise document.error([Problem(("factors", factor, name), message)])
    return str(value).strip()


def _tied_to(level: dict[str, Any], column: str, group: str) -> dict[str, Any]:
    """Return a persona's level, limited to its own group."""
    limits = level.get("only_with", {})
    if not isinstance(limits, dict):
        return level
    return level | {"only_with": limits | {column: [group]}}
