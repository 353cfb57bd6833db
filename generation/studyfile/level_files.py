"""Levels that come from a table: one a row, with a `name` and any attributes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from generation.studyfile.checks import MAX_CONDITIONS
from generation.studyfile.spec import Level
from generation.studyfile.templates import is_template
from persona_core.documents import Document
from persona_core.errors import FoilError
from persona_core.sections import Problem
from persona_core.tables import cells
from persona_core.tables.rows import FileRow
from persona_core.tables.table import CellError, TableReader

FROM_FILE = "from_file"


def level_files(data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each factor that names a file, with that name."""
    for factor, levels in data["factors"].items() if isinstance(data.get("factors"), dict) else ():
        if isinstance(levels, dict) and isinstance(levels.get(FROM_FILE), str):
            yield factor, str(levels[FROM_FILE])


def read_level_files(document: Document, folder: Path) -> None:
    """Levels that are written out beside the file's name, such as `none`, come first."""
    for factor, name in list(level_files(document.data)):
        own = {
            level: given
            for level, given in document.data["factors"][factor].items()
            if level != FROM_FILE
        }
        try:
            document.data["factors"][factor] = levels_in(folder / name, name, own)
        except FoilError as error:
            raise document.error([Problem(("factors", factor, FROM_FILE), error.message)]) from None


def levels_in(path: Path, name: str, earlier: dict[str, Any]) -> dict[str, Any]:
    table, levels = (
        TableReader(path, ("name", "text", "label", "description"), name=name),
        dict(earlier),
    )
    table.need("name")
    if taken := table.find(*Level.model_fields):
        raise FoilError(
            f"{name}: a column cannot be called '{taken}', which is a level's own setting. Rename it."
        )

    def read(row: FileRow) -> list[None]:
        if (level := cells.label(row, "name", required=True)) in levels:
            raise CellError("name", f"'{level[:40]}' is there twice. Rename one.")
        if len(levels) == MAX_CONDITIONS:
            raise FoilError(f"{name} is past the limit of {MAX_CONDITIONS:,} levels.")
        levels[level] = {
            column: _attribute(row, column) for column in table.columns if column != "name"
        }
        return []

    list(table.convert(read))
    # With names alone, each is its own text, as in a list of levels.
    return {
        level: given or {"text": level} if level not in earlier else given
        for level, given in levels.items()
    }


def _attribute(row: FileRow, column: str) -> Any:
    if isinstance(given := row.values.get(column), list | dict):
        return given
    # Character cards often hold "{{char}}". A table's cell is text, and never a template.
    text = cells.text(row, column)
    return "{{ " + repr(text) + " }}" if is_template(text) else text
