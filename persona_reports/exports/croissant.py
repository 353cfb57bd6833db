"""A release's metadata in Croissant, the format by which catalogues index data sets."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from django.utils import timezone

from generation.models import Study
from persona_reports.exports.manifest import SCOPE
from persona_reports.exports.table import Table

# Any other type of column is described as text.
_DATA_TYPES: dict[type, str] = {int: "sc:Integer", float: "sc:Float", bool: "sc:Boolean"}
_TERMS = (
    "citeAs column extract field fileObject fileProperty fileSet format includes isLiveDataset "
    "jsonPath key md5 parentField path recordSet references regex repeated replace separator "
    "source subField transform"
)
# The JSON-LD context that the format prescribes.
_CONTEXT: dict[str, Any] = {
    "@language": "en",
    "@vocab": "https://schema.org/",
    "sc": "https://schema.org/",
    "cr": "http://mlcommons.org/croissant/",
    "rai": "http://mlcommons.org/croissant/RAI/",
    "dct": "http://purl.org/dc/terms/",
    "conformsTo": "dct:conformsTo",
    "dataType": {"@id": "cr:dataType", "@type": "@vocab"},
    "data": {"@id": "cr:data", "@type": "@json"},
    "examples": {"@id": "cr:examples", "@type": "@json"},
    **{term: f"cr:{term}" for term in _TERMS.split()},
}


def croissant_metadata(
    study: Study, tables: list[Table], checksums: Mapping[Path, str]
) -> dict[str, Any]:
    """Describe a study's released tables. `checksums` has the SHA-256 of each table's file."""
    revision = study.revision.number if study.revision else 1
    return {
        "@context": _CONTEXT,
        "@type": "sc:Dataset",
        "conformsTo": "http://mlcommons.org/croissant/1.0",
        "name": study.name,
        "description": f"{study.design.description} {SCOPE}".strip(),
        "version": f"{revision}.0.0",
        "datePublished": f"{timezone.now():%Y-%m-%d}",
        "distribution": [_file_object(file, checksum) for file, checksum in checksums.items()],
        "recordSet": [_record_set(table) for table in tables],
    }


def _file_object(file: Path, checksum: str) -> dict[str, Any]:
    """Describe one Parquet file."""
    return {
        "@type": "cr:FileObject",
        "@id": file.name,
        "contentUrl": file.name,
        "encodingFormat": "application/x-parquet",
        "sha256": checksum,
    }


def _record_set(table: Table) -> dict[str, Any]:
    """Describe one table."""
    fields = [_field(table, name, cell_type) for name, cell_type in table.columns.items()]
    return {"@type": "cr:RecordSet", "@id": table.name, "field": fields}


def _field(table: Table, name: str, cell_type: type) -> dict[str, Any]:
    """Describe one column of a table, and where its values are found."""
    field: dict[str, Any] = {
        "@type": "cr:Field",
        "@id": f"{table.name}/{name.replace(' ', '_')}",
        "dataType": _DATA_TYPES.get(cell_type, "sc:Text"),
        "source": {"fileObject": {"@id": f"{table.name}.parquet"}, "extract": {"column": name}},
    }
    if issubclass(cell_type, list):
        field["repeated"] = True
    return field
