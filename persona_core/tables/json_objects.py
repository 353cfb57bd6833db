"""The rows inside a file that is one JSON object, as pandas and benchmarks write them."""

from collections.abc import Iterable
from typing import Any

from persona_core.tables import limits
from persona_core.tables.limits import TableError

JsonObject = dict[str, Any]

# The keys under which a list of rows is looked for, in this order.
_KEYS_OF_ROWS = (
    "data",
    "rows",
    "records",
    "items",
    "examples",
    "instances",
    "questions",
    "responses",
    "ratings",
    "samples",
)
# An object of objects usually holds columns. With one of these inside, it holds rows by their ids.
_KEYS_ONLY_IN_A_ROW = {"messages", "conversation_a"}
# A table may have this many cells however few of them are filled.
_CELLS_ALWAYS_ALLOWED = 1_000_000


def rows_in_object(document: JsonObject, name: str) -> Iterable[Any] | None:
    """Return the rows that an object holds, or None if the object is itself a row.

    `name` is what messages call the file.
    """
    members = list(document.values())
    if not members or any(_is_conversation(member) for member in members):
        return None
    if isinstance(document.get("columns"), list) and isinstance(document.get("data"), list):
        return _rows_under_names(document["columns"], document["data"])
    listed_rows = _listed_rows(document)
    if listed_rows:
        return listed_rows
    if all(isinstance(member, dict) for member in members):
        if all(member.keys() & _KEYS_ONLY_IN_A_ROW for member in members):
            return [{"id": key} | row for key, row in document.items()]
        return _rows_of_indexed_columns(document, name)
    if all(isinstance(member, list) and len(member) == len(members[0]) for member in members):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*members, strict=True)]
    return None


def _is_conversation(value: Any) -> bool:
    """Say whether a value is a list of messages, which must not be taken for rows."""
    if not isinstance(value, list) or not value or not isinstance(value[0], dict):
        return False
    keys = value[0].keys()
    return bool(keys & {"role", "from"} and keys & {"content", "value"})


def _rows_under_names(columns: list[Any], rows: list[Any]) -> list[JsonObject]:
    """Name the cells of rows that are lists, as in pandas' "split" layout."""
    names = [str(column) for column in columns]
    return [dict(zip(names, row, strict=False)) for row in rows if isinstance(row, list)]


def _listed_rows(document: JsonObject) -> list[Any]:
    """Return the list of objects under a usual key or under the only key, or an empty list."""
    only_key = list(document) if len(document) == 1 else []
    for key in [*_KEYS_OF_ROWS, *only_key]:
        rows = document.get(key)
        if not (isinstance(rows, list) and rows and isinstance(rows[0], dict)):
            continue
        if not document.get("task_prefix"):
            return rows
        # BIG-bench keeps the words that go before every question beside the questions.
        context = {"context": document["task_prefix"]}
        return [context | row if isinstance(row, dict) else row for row in rows]
    return []


def _rows_of_indexed_columns(columns: dict[str, JsonObject], name: str) -> Iterable[JsonObject]:
    """Turn columns of the form {index: cell}, which is pandas' default layout, into rows."""
    indexes = dict.fromkeys(index for column in columns.values() for index in column)
    filled_cells = sum(len(column) for column in columns.values())
    # Members with few keys in common would make a huge table of empty cells.
    allowed_cells = max(limits.MAX_EXPANSION // 10 * filled_cells, _CELLS_ALWAYS_ALLOWED)
    if len(indexes) * len(columns) > allowed_cells:
        raise TableError(
            f"{name} is an object whose members share almost no keys, so it is not a table of "
            "columns. Save it as a list of rows."
        )
    return (
        {"index": index} | {header: column.get(index) for header, column in columns.items()}
        for index in indexes
    )
