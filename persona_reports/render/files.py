"""A report or a calibration as files."""

import io
import json
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from django.contrib.staticfiles import finders
from django.template.loader import render_to_string
from django.utils.text import slugify

from judges.calibration.results import Calibration
from persona_core.files import written_whole
from persona_core.strict_json import as_json
from persona_reports import charts
from persona_reports.render.calibration_layout import by_criterion, calibration_sheets, overview
from persona_reports.render.latex import as_latex
from persona_reports.render.layout import main_chart, page_context, report_sheets, report_title
from persona_reports.render.methods import materials, references
from persona_reports.sections.types import BiasReport
from persona_reports.sheets import Sheet

Files = Iterator[tuple[str, bytes]]


def json_file(value: Any) -> bytes:
    return json.dumps(as_json(value), indent=2, allow_nan=False).encode()


def standalone(body: str, title: str, context: dict[str, Any]) -> bytes:
    """One HTML file that needs nothing else."""
    styles = (
        Path(str(finders.find(name))).read_text("utf-8")
        for name in ("annotation/base.css", "site/site.css")
    )
    return render_to_string(
        "reports/standalone.html", context | {"body": body, "title": title, "css": "".join(styles)}
    ).encode()


def report_html(report: BiasReport) -> bytes:
    return standalone("reports/report_body.html", report_title(report), page_context(report))


def report_files(report: BiasReport) -> Files:
    yield "report.html", report_html(report)
    yield "report.json", json_file(report)
    yield "manifest.json", json_file(report["manifest"])
    given = (f"{title}\n{text}" for title, text in materials(report["manifest"]))
    yield "methods.txt", "\n\n".join([report["methods"], report["scope"], *given]).encode() + b"\n"
    yield "references.bib", references().encode()
    for sheet in report_sheets(report, every_factor=True):
        yield f"{sheet.name}.csv", sheet.as_csv().encode("utf-8-sig")
    sheets = report_sheets(report)
    if report["group"]:
        sheets = [
            replace(sheet, title=f"{sheet.title} ({report_title(report)})") for sheet in sheets
        ]
    yield from _for_papers(sheets, group_prefix(report))
    if chart := main_chart(report):
        yield from _figure("findings", chart[1])


def group_prefix(report: BiasReport) -> str:
    return (
        (slugify(report["group"], allow_unicode=True)[:60] or "group") + "-"
        if report["group"]
        else ""
    )


def write_report(report: BiasReport, folder: Path) -> list[Path]:
    """Write a report's files, and return their paths, the page first. A group's carry its name."""
    prefix = group_prefix(report)
    files = ((prefix + name, content) for name, content in report_files(report))
    return write_files(files, folder)


def calibration_html(result: Calibration, title: str) -> bytes:
    return standalone(
        "reports/calibration_body.html",
        title,
        {"overview": overview(result), "criteria": by_criterion(result)},
    )


def calibration_files(result: Calibration, title: str) -> Files:
    sheets = calibration_sheets(result)
    yield "calibration.html", calibration_html(result, title)
    yield "calibration.json", json_file(result)
    yield from ((f"{sheet.name}.csv", sheet.as_csv().encode("utf-8-sig")) for sheet in sheets)
    yield from _for_papers(sheets)


def write_files(files: Files, folder: Path) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    for name, content in files:
        with written_whole(path := folder / name) as file:
            file.write(content)
        written.append(path)
    return written


def zipped(files: Files) -> bytes:
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files:
            archive.writestr(name, content)
    return packed.getvalue()


def _for_papers(sheets: Iterable[Sheet], prefix: str = "") -> Files:
    for sheet in sheets:
        yield f"{sheet.name}.tex", as_latex(sheet, prefix + sheet.name).encode()
        for number, (_, draw) in enumerate(sheet.charts, 1):
            yield from _figure(sheet.name + f"_{number}" * (number > 1), draw)


def _figure(name: str, draw: charts.Drawing) -> Files:
    for form in ("svg", "pdf"):
        yield f"{name}.{form}", charts.saved(draw, form, "column")
