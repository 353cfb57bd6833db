"""A study as a data set: Parquet tables, a card, Croissant metadata and checksums."""

import hashlib
import json
from dataclasses import replace
from pathlib import Path

from django.conf import settings

from generation.models import Study
from persona_core.errors import FoilError
from persona_core.files import folder_written_whole, remove_abandoned_drafts, write_text
from persona_reports.exports.card import data_set_card
from persona_reports.exports.croissant import croissant_metadata
from persona_reports.exports.description import write_description
from persona_reports.exports.formats import has_rows, write_tables
from persona_reports.exports.table import Rows, Table
from persona_reports.exports.tables import StudyTables

_PUBLISHED_TABLES = (
    "responses",
    "items",
    "verdicts",
    "ratings",
    "adjudications",
    "check_verdicts",
    "evidence",
)


def write_release(
    study: Study,
    folder: Path,
    group: str | None = None,
    licence: str = "unknown",
    creator: str = "",
    url: str = "",
) -> list[Path]:
    """Write a release into a new or empty folder, and return its files.

    If that is interrupted, the folder gets none of it.
    """
    remove_abandoned_drafts(folder)
    if folder.exists() and any(folder.iterdir()):
        raise FoilError(
            f"{folder} is not empty, and a release must hold nothing else. Choose a new folder."
        )
    with folder_written_whole(folder) as draft:
        # The Hugging Face hub knows its licences only in lower case.
        files = _write_files(study, draft, group, licence.lower(), creator, url)
    return [folder / file.name for file in files]


def _write_files(
    study: Study, folder: Path, group: str | None, licence: str, creator: str, url: str
) -> list[Path]:
    """Write the tables, the files that describe them and their checksums, and return them all."""
    tables = [
        _without_comments(table)
        for table in StudyTables(study, group, typed_answers=False).all()
        if table.name in _PUBLISHED_TABLES and has_rows(table)
    ]
    row_counts = write_tables(tables, "parquet", folder)
    checksums = {file: _sha256(file) for file in row_counts}

    card = data_set_card(study, tables, licence, group)
    metadata = croissant_metadata(study, tables, checksums) | {
        "license": licence,
        "creator": {"@type": "Organization", "name": creator or "unknown"},
        "url": url or settings.FOIL_URL,
    }
    descriptions = [
        write_text(folder / "README.md", card),
        write_text(folder / "croissant.json", json.dumps(metadata, indent=2)),
        write_description(study, folder, row_counts),
    ]
    checksums |= {file: _sha256(file) for file in descriptions}

    lines = [f"{checksum}  {file.name}\n" for file, checksum in checksums.items()]
    return [*checksums, write_text(folder / "SHA256SUMS", "".join(lines))]


def _without_comments(table: Table) -> Table:
    """Return a table without the column that people typed into, which may say who they are."""
    if table.comment_column is None:
        return table
    columns = dict(table.columns)
    place = list(columns).index(table.comment_column)
    del columns[table.comment_column]

    def rows() -> Rows:
        return (row[:place] + row[place + 1 :] for row in table.rows())

    return replace(table, columns=columns, rows=rows, comment_column=None)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
