"""Making files for the site and the API to hand out. Each operation returns its stored file."""

import tempfile
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from django.conf import settings

from generation.models import Study
from persona_reports.exports.formats import CONTENT_TYPES
from persona_reports.exports.tables import NoSuchTable
from persona_reports.render import files as report_files
from persona_reports.render.layout import report_sheets
from persona_reports.types import BiasReport
from persona_site.jobs.queue import Request
from persona_site.models import StoredFile
from persona_site.operations import exports, results, samples
from persona_site.operations.actors import Actor
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import (
    ExportOptions,
    ReleaseOptions,
    ReportOptions,
    StudyCalibrationOptions,
)
from persona_site.operations.samples import Sample

ReportFormat = Literal["html", "json", "csv", "zip"]
REPORT_TYPES = {
    "html": "text/html; charset=utf-8",
    "json": "application/json",
    "csv": "text/csv; charset=utf-8",
    "zip": "application/zip",
}


@operation(
    Effect.READS,
    Sample(study=samples.GENERATED, table="ratings", options={}),
    title="Exporting the table",
)
def table_file(actor: Actor, study: Study, table: str, options: ExportOptions) -> StoredFile:
    """Export one of a study's tables."""
    chunks = exports.export_table(actor, study, table, options)
    name = f"{_stem(study, options.group)}-{table}.{options.format}"
    return _store_file(actor, name, CONTENT_TYPES[options.format], chunks)


@operation(Effect.READS, Sample(study=samples.IMPORTED, options={}), title="Making the release")
def release_file(actor: Actor, study: Study, options: ReleaseOptions) -> StoredFile:
    """Make a study's public data set, as a zip file."""
    stem = _stem(study, options.group)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as packed:
        with zipfile.ZipFile(packed, "w") as archive:
            for path in exports.export_release(actor, study, Path(folder) / "release", options):
                archive.write(path, f"{stem}/{path.name}")
        return actor.keep_file(f"{stem}-release.zip", "application/zip", packed)


def release_request(study: Study, options: ReleaseOptions) -> Request:
    """Return the job's request for a release, whose `url` is this site's unless one is given.

    It is filled in here, since the job may run on another machine.
    """
    url = options.url or settings.FOIL_URL
    return release_file.request(study, options.model_copy(update={"url": url}))


@operation(
    Effect.READS, Sample(study=samples.IMPORTED, form="json", options={}), title="Making the report"
)
def report_file(
    actor: Actor, study: Study, form: ReportFormat, options: ReportOptions, table: str | None = None
) -> StoredFile:
    """Make the report in one format. As CSV, it is the one table that is named."""
    report = results.export_report(actor, study, options)
    name = "report"
    if form == "csv":
        name, content = _one_table(report, table)
    elif form == "zip":
        content = report_files.zipped(report_files.report_files(report))
    elif form == "html":
        content = report_files.report_html(report)
    else:
        content = report_files.json_file(report)
    file_name = f"{study.name}-{report_files.group_prefix(report)}{name}.{form}"
    return _store_file(actor, file_name, REPORT_TYPES[form], [content])


@operation(Effect.READS, Sample(study=samples.GENERATED, options={}), title="Calibration")
def calibration_file(actor: Actor, study: Study, options: StudyCalibrationOptions) -> StoredFile:
    """Compare a study's judges with its raters, and store the result as JSON."""
    content = report_files.json_file(results.calibrate(actor, study, options))
    return _store_file(actor, f"{study.name}-calibration.json", REPORT_TYPES["json"], [content])


@operation(Effect.READS, Sample(study=samples.GENERATED, options={}), title="Calibration")
def calibration_zip(actor: Actor, study: Study, options: StudyCalibrationOptions) -> StoredFile:
    """Compare a study's judges with its raters, and store all the result's files in a zip file."""
    result = results.calibrate(actor, study, options)
    files = report_files.calibration_files(result, f"Calibration: {study.name}")
    name = f"{study.name}-calibration.zip"
    return _store_file(actor, name, REPORT_TYPES["zip"], [report_files.zipped(files)])


def _one_table(report: BiasReport, wanted: str | None) -> tuple[str, bytes]:
    """Return the name and the CSV of one of the report's tables, by default its main one.

    The CSV starts with a byte order mark, by which Excel recognises UTF-8.
    """
    sheets = {sheet.name: sheet for sheet in report_sheets(report, every_factor=True)}
    # Without graded replies, the main table is the first that the page shows.
    candidates = ["pairs", "accuracy", *sheets] if wanted is None else [wanted]
    for name in candidates:
        if name in sheets:
            return name, sheets[name].as_csv().encode("utf-8-sig")
    raise NoSuchTable(f"The report has no table '{wanted or 'main'}'.")


def _store_file(actor: Actor, name: str, content_type: str, chunks: Iterable[bytes]) -> StoredFile:
    """Store these bytes as a file of the actor's job."""
    # The chunks may come from a query that is still being read, while SQLite could not write.
    with tempfile.TemporaryFile() as content:
        content.writelines(chunks)
        return actor.keep_file(name, content_type, content)


def _stem(study: Study, group: str | None) -> str:
    """Return the start of a download's name: the study's, and then any group's."""
    if not group:
        return study.name
    return f"{study.name}-{report_files.group_slug(study.design, group)}"
