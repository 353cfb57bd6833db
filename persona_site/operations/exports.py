"""Exporting a study's tables, and its public data set."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from django.db import transaction

from generation.models import Study
from generation.queue.states import check_group
from persona_reports.exports import formats
from persona_reports.exports.description import DESCRIPTION_FILE, write_description
from persona_reports.exports.raters import personal_tables
from persona_reports.exports.release import write_release
from persona_reports.exports.table import Table
from persona_reports.exports.tables import StudyTables, table_named
from persona_site.operations import samples
from persona_site.operations.actors import Actor, requires_study_access
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import ExportOptions, ReleaseOptions
from persona_site.operations.samples import Sample


@requires_study_access
def export_table(actor: Actor, study: Study, name: str, options: ExportOptions) -> Iterator[bytes]:
    """Return one table in the chosen format, as chunks of bytes."""
    table = table_named(_tables(actor, study, options), name)
    actor.log(f"exported {name} as {options.format}", study)
    return formats.encoded(table, options.format)


@requires_study_access
def export_frame(actor: Actor, study: Study, name: str, options: ExportOptions) -> pd.DataFrame:
    """Return one table as a data frame."""
    table = table_named(_tables(actor, study, options), name)
    actor.log(f"exported {name} as a data frame", study)
    return formats.as_frame(table)


@operation(Effect.READS, Sample(study=samples.GENERATED, folder="new-export", options={}))
@requires_study_access
def export_study(actor: Actor, study: Study, folder: Path, options: ExportOptions) -> list[Path]:
    """Write every table, and a description with which to import them. Return the tables' paths."""
    tables = _tables(actor, study, options)
    # The description is written last, so a folder that mixes two exports cannot be imported.
    (folder / DESCRIPTION_FILE).unlink(missing_ok=True)
    written = formats.write_tables(tables, options.format, folder)
    with transaction.atomic():
        for path in written:
            actor.log(f"exported {path.stem} as {options.format}", study)
    write_description(study, folder, written)
    return list(written)


@operation(Effect.READS, Sample(study=samples.IMPORTED, folder="new-release", options={}))
@requires_study_access
def export_release(actor: Actor, study: Study, folder: Path, options: ReleaseOptions) -> list[Path]:
    """Write a data set that can be published, and return its files."""
    check_group(study, options.group)
    written = write_release(
        study, folder, options.group, options.license, options.creator, options.url
    )
    actor.log("exported a release", study)
    return written


def _tables(actor: Actor, study: Study, options: ExportOptions) -> list[Table]:
    """Return the tables that the options ask for. Only an admin gets the personal ones."""
    check_group(study, options.group)
    if options.personal:
        actor.require_admin()
    tables = list(StudyTables(study, options.group).all())
    if options.personal:
        tables += personal_tables(study)
    return tables
