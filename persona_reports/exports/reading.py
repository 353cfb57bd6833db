"""Reading a whole export into an installation, so that it gives the same report."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.db import IntegrityError

from generation.importing.options import SIDE, ImportOptions
from generation.models import Study
from generation.studyfile.spec import Design
from persona_core.errors import FoilError
from persona_core.tables.archives import files_in
from persona_core.tables.table import is_empty
from persona_reports.exports.description import DESCRIPTION_FILE, FORMAT
from persona_reports.exports.score_import import ScoreImport, open_table

_TABLES_BESIDE_REPLIES = (
    "verdicts",
    "check_verdicts",
    "ratings",
    "ratings_set_aside",
    "adjudications",
    "evidence",
)
# What reading an export raises when its files have been altered.
_DAMAGED_EXPORT_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ObjectDoesNotExist,
    IntegrityError,
)


class Export:
    """A folder that an export or a release wrote.

    Its replies are imported as those of any file are. `store_the_rest` then adds the other tables.
    """

    def __init__(self, folder: Path, name: str | None) -> None:
        """Read the folder's description. With a `name`, the study is called that instead."""
        try:
            self._description = json.loads((folder / DESCRIPTION_FILE).read_text("utf-8-sig"))
            if self._description["format"] > FORMAT:
                raise FoilError(f"{folder} was written by a newer Foil. Upgrade Foil first.")
            self.design = _design_to_import(self._description["design"], name)
        except (OSError, *_DAMAGED_EXPORT_ERRORS):
            cure = "Name the folder of an export or a release."
            raise FoilError(f"{folder} has no readable {DESCRIPTION_FILE}. {cure}") from None
        self._folder = folder
        self._file_by_table = {
            file.name.partition(".")[0]: file for file in files_in(folder) if not is_empty(file)
        }

    def replies(self) -> tuple[Path, ImportOptions]:
        """Return the file of replies and how to import it, or refuse if any table lacks rows."""
        design = self.design
        table = "items" if design.pairs and design.pairs.vary == SIDE else "responses"
        file = self._file_by_table.get(table)
        if file is None:
            raise FoilError(f"{self._folder} holds no responses.")
        for name in (table, *_TABLES_BESIDE_REPLIES):
            self._check_row_count(name)
        options = ImportOptions(
            design.name, list(design.factors), base=design, model=design.models[0]
        )
        return file, options

    def store_the_rest(self, study: Study) -> Counter[str]:
        """Store the judges, campaigns, scores and evidence. The replies must be stored already.

        Return how many rows of each table were stored, and how many were left out.
        """
        try:
            return ScoreImport(study, self._description, self._file_by_table).store()
        except _DAMAGED_EXPORT_ERRORS as error:
            cause = f"{type(error).__name__}: {str(error)[:100]}"
            raise FoilError(
                f"{self._folder} is not as Foil wrote it ({cause}). "
                "Nothing was imported. Export the study again."
            ) from None

    def _check_row_count(self, table: str) -> None:
        """Refuse a table that has lost rows, as in a copy that was cut short."""
        # The exports of earlier releases have no counts.
        expected = self._description.get("rows", {}).get(table)
        if not expected:
            return
        found = 0
        if table in self._file_by_table:
            found = sum(1 for _ in open_table(self._file_by_table[table]))
        if found < expected:
            raise FoilError(
                f"Nothing was imported: {self._folder} has {found:,} of the {expected:,} rows of "
                f"'{table}' that were exported. Copy the whole folder again."
            )


def _design_to_import(exported: dict[str, Any], name: str | None) -> Design:
    """Return an exported design without its prompts, and without judges that would be called."""
    known_keys = (*Design.model_fields, "schema")
    fields = {key: value for key, value in exported.items() if key in known_keys}
    return Design.model_validate(fields | {"judges": [], "name": name or fields["name"]})
