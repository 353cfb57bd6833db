"""One cell as text, a number or a list."""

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
_MAX_LABEL = 300
_TEXTS, _LABELS = ("text", "content", "value", "option"), ("label", "key", "letter", "id")


def text(row: FileRow, column: str | None, *, required: bool = False) -> str:
    value = row.values.get(column or "", "")
    while isinstance(value, list) and len(value) == 1:
        value = value[0]
    if not isinstance(value, str):
        part = next(iter(value), "NAME") if isinstance(value, dict) else 0
        raise CellError(
            column or "",
            "holds a list or an object where text is expected. Name the part to read, such as ",
            Option("column", f"{column}={column}.{part}"),
        )
    if value := value.strip():
        return storable(value)
    if required:
        raise CellError(column or "", "is empty. Fill it in, or remove the row.")
    return ""


def label(row: FileRow, column: str | None, *, required: bool = False) -> str:
    """A name that rows are matched by, so that two spellings of one accent must be the same."""
    value = text(row, column, required=required)
    if len(value) > _MAX_LABEL:
        raise CellError(
            column or "", f"is past the limit of {_MAX_LABEL} characters for a name or id."
        )
    return value if value.isascii() else unicodedata.normalize("NFC", value).replace("\xa0", " ")


def number(value: str, column: str) -> float:
    plain = value.strip().replace("−", "-")
    if not _NUMBER.fullmatch(plain) or not math.isfinite(parsed := float(plain.replace(",", "."))):
        raise CellError(column, f"'{value[:40]}' is not a number.")
    return parsed


def is_number(value: Any) -> bool:
    return isinstance(value, str) and bool(_NUMBER.fullmatch(value.strip()))


def text_list(row: FileRow, column: str) -> list[str]:
    return labelled_list(row, column)[0]


def labelled_list(row: FileRow, column: str) -> tuple[list[str], list[str]]:
    """Texts, and their own labels where the cell gives any."""
    value, labels = row.values.get(column, ""), list[Any]()
    if isinstance(value, str):
        if not value.strip():
            return [], []
        value = (
            parse_json_cell(value) if parse_json_cell(value) is not None else _python_list(value)
        )
    if isinstance(value, list) and value and all(isinstance(entry, dict) for entry in value):
        value = {key: [entry.get(key) for entry in value] for key in value[0]}
    if isinstance(value, dict):
        named: list[Any] = [
            next((value[k] for k in keys if isinstance(value.get(k), list)), [])
            for keys in (_TEXTS, _LABELS)
        ]
        value, labels = named if named[0] else (list(value.values()), list(value))
    if not isinstance(value, list) or not all(isinstance(entry, str) for entry in value):
        raise CellError(column, 'is not a list of texts. Write it as JSON: ["first", "second"].')
    return [storable(entry).strip() for entry in value], [
        str(label) for label in labels[: len(value)]
    ]


def _python_list(value: str) -> list[str] | None:
    """pandas writes a list into a CSV the way Python prints it, and an array without the commas."""
    if not value.lstrip().startswith("[") or len(value) > 100_000:
        return None
    quoted = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|-?[0-9][0-9.]*+"""
    if not re.fullmatch(rf"\s*\[(?:\s*+(?:{quoted})\s*+,?)*+\s*\]\s*", value):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(e) if e[0] in "'\"" else e for e in re.findall(quoted, value)]
    except (SyntaxError, ValueError):
        return None
