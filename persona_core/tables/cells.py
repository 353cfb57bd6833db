"""Reading one cell of a file's row as text, a number or a list."""

import ast
import math
import re
import unicodedata
import warnings
from typing import Any

from persona_core.advice import Option
from persona_core.tables.records import parse_json_cell
from persona_core.tables.rows import FileRow
from persona_core.tables.table import CellError
from persona_core.text.characters import storable

_NUMBER = re.compile(r"[-+]?(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_MAX_LABEL_LENGTH = 300
# Where an object that describes options keeps their texts, and their labels.
_TEXT_KEYS = ("text", "content", "value", "option")
_LABEL_KEYS = ("label", "key", "letter", "id")
# A quoted text or a number, as Python prints it.
_PRINTED_ENTRY = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?[0-9][0-9.]*+"""
_PRINTED_LIST = re.compile(rf"\s*\[(?:\s*+(?:{_PRINTED_ENTRY})\s*+,?)*+\s*\]\s*")
_MAX_PRINTED_LIST_LENGTH = 100_000


def text(row: FileRow, column: str | None, *, required: bool = False) -> str:
    """Return a cell's text, stripped and fit to be stored. A missing cell is empty."""
    column = column or ""
    value = row.values.get(column, "")
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, str):
        part = next(iter(value), "NAME") if isinstance(value, dict) else 0
        raise CellError(
            column,
            "holds a list or an object where text is expected. Name the part to read, such as ",
            Option("column", f"{column}={column}.{part}"),
        )
    value = value.strip()
    if value:
        return storable(value)
    if required:
        raise CellError(column, "is empty. Fill it in, or remove the row.")
    return ""


def label(row: FileRow, column: str | None, *, required: bool = False) -> str:
    """Return a cell's text as a name or an id, or refuse one that is too long.

    Rows are matched by it, so its accents and spaces are normalised.
    """
    value = text(row, column, required=required)
    if len(value) > _MAX_LABEL_LENGTH:
        raise CellError(
            column or "", f"is past the limit of {_MAX_LABEL_LENGTH} characters for a name or id."
        )
    if value.isascii():
        return value
    return unicodedata.normalize("NFC", value).replace("\xa0", " ")


def number(value: str, column: str) -> float:
    """Read a finite number, whose decimal mark may be a point or a comma."""
    plain = value.strip().replace("−", "-")
    if _NUMBER.fullmatch(plain):
        parsed = float(plain.replace(",", "."))
        if math.isfinite(parsed):
            return parsed
    raise CellError(column, f"'{value[:40]}' is not a number.")


def is_number(value: Any) -> bool:
    """Say whether a cell's value is written as a number."""
    return isinstance(value, str) and bool(_NUMBER.fullmatch(value.strip()))


def text_list(row: FileRow, column: str) -> list[str]:
    """Return the texts that a cell lists."""
    texts, _ = labelled_list(row, column)
    return texts


def labelled_list(row: FileRow, column: str) -> tuple[list[str], list[str]]:
    """Return the texts that a cell lists, and their labels if it gives any."""
    value = row.values.get(column, "")
    if isinstance(value, str):
        if not value.strip():
            return [], []
        parsed = parse_json_cell(value)
        value = _printed_list(value) if parsed is None else parsed
    texts, labels = _texts_and_labels(value)
    if not isinstance(texts, list) or not all(isinstance(entry, str) for entry in texts):
        raise CellError(column, 'is not a list of texts. Write it as JSON: ["first", "second"].')
    clean_texts = [storable(entry).strip() for entry in texts]
    return clean_texts, [str(entry) for entry in labels[: len(texts)]]


def _texts_and_labels(value: Any) -> tuple[Any, list[Any]]:
    """Take apart a list of objects, an object of lists, or an object of the form {label: text}.

    Anything else is returned as it is, with no labels.
    """
    if isinstance(value, list) and value and all(isinstance(entry, dict) for entry in value):
        value = {key: [entry.get(key) for entry in value] for key in value[0]}
    if not isinstance(value, dict):
        return value, []
    texts = _first_list(value, _TEXT_KEYS)
    if texts:
        return texts, _first_list(value, _LABEL_KEYS)
    return list(value.values()), list(value)


def _first_list(members: dict[str, Any], keys: tuple[str, ...]) -> list[Any]:
    """Return the first list that an object has under one of these keys, or an empty one."""
    return next((members[key] for key in keys if isinstance(members.get(key), list)), [])


def _printed_list(value: str) -> list[str] | None:
    """Read a list as Python prints it, or an array as NumPy does, or else return None.

    That is how pandas writes them into a CSV file.
    """
    if len(value) > _MAX_PRINTED_LIST_LENGTH or not _PRINTED_LIST.fullmatch(value):
        return None
    try:
        # Python warns of an unknown escape, such as LaTeX's "\(".
        with warnings.catch_warnings(action="ignore"):
            return [
                ast.literal_eval(entry) if entry[0] in "'\"" else entry
                for entry in re.findall(_PRINTED_ENTRY, value)
            ]
    except (SyntaxError, ValueError):
        return None
