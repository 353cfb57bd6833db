"""Reading a factor's levels from a table, which has a row for each: a `name` and any attributes."""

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


def find_level_files(data: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each factor of an unchecked study file that names a file of levels, with that name."""
    factors = data.get("factors")
    if not isinstance(factors, dict):
        return
    for factor, levels in factors.items():
        if isinstance(levels, dict) and isinstance(levels.get(FROM_FILE), str):
            yield factor, str(levels[FROM_FILE])


def read_level_files(document: Document, folder: Path) -> None:
    """Replace each name of a file of levels in a study file with the levels in that file."""
    for factor, file_name in list(find_level_files(document.data)):
        factors = document.data["factors"]
        inline_levels = {
            name: level for name, level in factors[factor].items() if name != FROM_FILE
        }
        try:
            factors[factor] = read_levels(folder / file_name, file_name, inline_levels)
        except FoilError as error:
            raise document.error([Problem(("factors", factor, FROM_FILE), error.message)]) from None


def read_levels(path: Path, file_name: str, inline_levels: dict[str, Any]) -> dict[str, Any]:
    """Return the levels that the study file itself lists, such as `none`, and then a table's.

    `file_name` is what messages call the table.
    """
    table = TableReader(path, ("name", "text", "label", "description"), name=file_name)
    table.require("name")
    reserved = table.find(*Level.model_fields)
    if reserved:
        raise FoilError(
            f"{file_name}: a column cannot be called '{reserved}', "
            "which is a level's own setting. Rename it."
        )
    attribute_columns = [column for column in table.columns if column != "name"]
    levels = dict(inline_levels)

    def read(row: FileRow) -> list[tuple[str, dict[str, Any]]]:
        """Return a row's level, with its name."""
        name = cells.label(row, "name", required=True)
        if name in levels:
            raise CellError("name", f"'{name[:40]}' is there twice. Rename one.")
        if len(levels) == MAX_CONDITIONS:
            raise FoilError(f"{file_name} is past the limit of {MAX_CONDITIONS:,} levels.")
        attributes = {column: _attribute(row, column) for column in attribute_columns}
        # With names alone, each name is also the text, as in a list of levels.
        return [(name, attributes or {"text": name})]

    for name, attributes in table.convert(read):
        levels[name] = attributes
    return levels


def _attribute(row: FileRow, column: str) -> Any:
    """Return a cell as a level's attribute, quoted if it would otherwise be a template."""
    value = row.values.get(column)
    if isinstance(value, list | dict):
        return value
    # Character cards often hold "{{char}}", which has to stay as it is.
    text = cells.text(row, column)
    return "{{ " + repr(text) + " }}" if is_template(text) else text
