"""A report, or a calibration of judges against people, as files.

A sheet is a table with its note and charts.
"""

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

from generation.studyfile.spec import Design
from judges.calibration.results import Calibration
from persona_core.files import written_whole
from persona_core.keys import content_key
from persona_core.strict_json import as_json
from persona_reports import charts
from persona_reports.naming import Names
from persona_reports.render.calibration_layout import by_criterion, calibration_sheets, overview
from persona_reports.render.latex import as_latex
from persona_reports.render.layout import main_chart, page_context, report_sheets, report_title
from persona_reports.render.materials import materials, references
from persona_reports.sheets import Sheet, numbered
from persona_reports.types import BiasReport

_STYLE_SHEETS = ("annotation/base.css", "site/site.css")

# Each file's name and content.
Files = Iterator[tuple[str, bytes]]


def json_file(value: Any) -> bytes:
    """Return a result as the bytes of a JSON file."""
    return json.dumps(as_json(value), indent=2, allow_nan=False).encode()


def standalone_html(body: str, title: str, context: dict[str, Any]) -> bytes:
    """Render the template named `body` as one HTML file that needs nothing else."""
    css = "".join(Path(str(finders.find(name))).read_text("utf-8") for name in _STYLE_SHEETS)
    context = context | {"body": body, "title": title, "css": css}
    return render_to_string("reports/standalone.html", context).encode()


def report_html(report: BiasReport) -> bytes:
    """Return a report as one HTML file."""
    return standalone_html("reports/report_body.html", report_title(report), page_context(report))


def report_files(report: BiasReport) -> Files:
    """Yield a report's files, the page first. The names of a group's begin with the group's."""
    prefix = group_prefix(report)
    for name, content in _files_by_plain_name(report):
        yield prefix + name, content


def _files_by_plain_name(report: BiasReport) -> Files:
    """Yield a report's page, JSON and methods, and its tables and charts."""
    yield "report.html", report_html(report)
    yield "report.json", json_file(report)
    yield "manifest.json", json_file(report["manifest"])
    yield "methods.txt", _methods_text(report).encode()
    yield "references.bib", references(report["methods"]).encode()
    yield from _csv_files(report_sheets(report, every_factor=True))

    sheets = report_sheets(report)
    if report["group"]:
        title = report_title(report)
        sheets = [replace(sheet, title=f"{sheet.title} ({title})") for sheet in sheets]
    yield from _files_for_papers(sheets, _label_prefix(report))
    chart = main_chart(report)
    if chart:
        _, draw = chart
        yield from _chart_files("findings", draw)


def group_prefix(report: BiasReport) -> str:
    """Return what the names of a group's files start with, such as "hispanic-"."""
    if not report["group"]:
        return ""
    return f"{group_slug(Names(report['manifest']['design']).design, report['group'])}-"


def group_slug(design: Design, group: str) -> str:
    """Return a group's name as part of a file's name, which no other group of the study has.

    Where names differ only in what a slug leaves out, as "C" and "C++" do, a code is added.
    """
    slug = _slug(group)
    others = [level for level in design.factors[design.group or ""] if level != group]
    if group != slug and any(_slug(other) == slug for other in others):
        return f"{slug}-{_code_of(group)}"
    return slug


def _slug(name: str) -> str:
    return slugify(name, allow_unicode=True)[:60] or "group"


def _code_of(group: str) -> str:
    return content_key("group", group)[:6]


def _label_prefix(report: BiasReport) -> str:
    """Return what a group's LaTeX labels start with. They keep only ASCII letters and digits."""
    prefix = group_prefix(report)
    if report["group"] and not prefix.replace("-", "").encode().isalnum():
        return f"{prefix}{_code_of(report['group'])}-"
    return prefix


def write_report(report: BiasReport, folder: Path) -> list[Path]:
    """Write a report's files, and return their paths, the page first."""
    return write_files(report_files(report), folder)


def calibration_html(result: Calibration, title: str) -> bytes:
    """Return a calibration as one HTML file."""
    context = {"overview": overview(result), "criteria": by_criterion(result)}
    return standalone_html("reports/calibration_body.html", title, context)


def calibration_files(result: Calibration, title: str) -> Files:
    """Yield a calibration's files: its page and JSON, and its tables and charts."""
    sheets = calibration_sheets(result)
    yield "calibration.html", calibration_html(result, title)
    yield "calibration.json", json_file(result)
    yield from _csv_files(sheets)
    yield from _files_for_papers(sheets)


def write_files(files: Files, folder: Path) -> list[Path]:
    """Write files into a folder, each whole or not at all, and return their paths."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for name, content in files:
        path = folder / name
        with written_whole(path) as file:
            file.write(content)
        paths.append(path)
    return paths


def zipped(files: Files) -> bytes:
    """Return files as one zip archive."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files:
            archive.writestr(name, content)
    return packed.getvalue()


def _methods_text(report: BiasReport) -> str:
    """Return the methods, followed by the prompts and rubrics that they refer to."""
    paragraphs = [report["methods"], report["scope"]]
    paragraphs += [f"{title}\n{text}" for title, text in materials(report)]
    return "\n\n".join(paragraphs) + "\n"


def _csv_files(sheets: Iterable[Sheet]) -> Files:
    """Yield each table as CSV, with the mark by which spreadsheets know UTF-8."""
    for sheet in sheets:
        yield f"{sheet.name}.csv", sheet.as_csv().encode("utf-8-sig")


def _files_for_papers(sheets: Iterable[Sheet], label_prefix: str = "") -> Files:
    """Yield each table as LaTeX, and each of its charts."""
    for sheet in sheets:
        yield f"{sheet.name}.tex", as_latex(sheet, label_prefix + sheet.name).encode()
        for number, (_, draw) in enumerate(sheet.charts, 1):
            yield from _chart_files(numbered(sheet.name, number), draw)


def _chart_files(name: str, draw: charts.Drawing) -> Files:
    """Yield a chart as SVG and as PDF, sized for a column of a paper."""
    for form in ("svg", "pdf"):
        yield f"{name}.{form}", charts.render(draw, form, "column")
