"""Which tables and charts a report shows, and in what order.

A sheet is a table with its note and charts. A "detail" sheet is folded away on a page. A cell is
one combination of levels, and a section is the report's results on one rated criterion.
"""

from dataclasses import replace
from typing import Any

from persona_reports import charts
from persona_reports.naming import Names
from persona_reports.render.claim_columns import with_claim_columns
from persona_reports.render.materials import materials, references
from persona_reports.sections.accuracy import main_tables
from persona_reports.sections.ratings.tables import rated_charts
from persona_reports.sheets import Sheet
from persona_reports.tables import Tables, by_label
from persona_reports.types import BiasReport, RatedSection

_FINDINGS_ON_THE_FIRST_SCREEN = 5


def report_sheets(report: BiasReport, *, every_factor: bool = False) -> list[Sheet]:
    """Return a report's tables, the main one first and the cell-by-cell ones last.

    With `every_factor`, a factor that has only one level gets a column too.
    """
    # The sections read the database, and a file's calibration is rendered without one.
    from persona_reports.sections.registry import SECTIONS

    tables = Tables(report, every_factor=every_factor)
    taken_names: set[str] = set()
    sheets = []
    for name, section in SECTIONS.items():
        for sheet in map(with_claim_columns, section.sheets(tables)):
            # An analysis with no rows stays, to say why.
            if not sheet.rows and name != "analyses":
                taken_names.add(sheet.name)
                continue
            # A sheet's name is also its file's, and a plug-in may have chosen one that is taken.
            is_taken = sheet.name in taken_names
            sheets.append(replace(sheet, name=f"{sheet.name}_analysis") if is_taken else sheet)
            taken_names.add(sheet.name)
    if report["group"]:
        sheets = [_marked_if_pooled(sheet) for sheet in sheets]
    return sorted(sheets, key=lambda sheet: sheet.detail)


def main_chart(report: BiasReport) -> tuple[str, charts.Drawing] | None:
    """Return the chart to show beside the findings, with its caption.

    It is of what the first finding is about or, failing that, of accuracy or the first criterion.
    """
    tables = Tables(report)
    criterion = report["findings"][0]["criterion"] if report["findings"] else None
    for section in report["rated"]:
        if section["criterion"] == criterion:
            chart = _chart_of_groups(tables, section)
            if chart:
                return chart
    chart = main_tables.effects_chart(tables)
    if chart is None and report["rated"]:
        return _chart_of_groups(tables, report["rated"][0])
    return chart


def report_title(report: BiasReport) -> str:
    """Return the study's title and, if the report is on one group, that group's label."""
    factor = report["group_factor"]
    group = report["group"]
    if factor and group:
        names = Names(report["manifest"]["design"])
        return f"{report['title']}: {names.label(factor, group)}"
    return report["title"]


def page_context(report: BiasReport) -> dict[str, Any]:
    """Return what the template reports/report_body.html needs."""
    sheets = report_sheets(report)
    findings = report["findings"]
    return {
        "report": report,
        "names": Names(report["manifest"]["design"]),
        "headline": findings[:_FINDINGS_ON_THE_FIRST_SCREEN],
        "further": findings[_FINDINGS_ON_THE_FIRST_SCREEN:],
        "chart": main_chart(report),
        "sheets": [sheet for sheet in sheets if not sheet.detail and not sheet.validates_a_judge],
        "judge_errors": [sheet for sheet in sheets if sheet.validates_a_judge],
        "details": [sheet for sheet in sheets if sheet.detail],
        "methods": report["methods"].paragraphs,
        "materials": list(materials(report)),
        "references": references(report["methods"]),
    }


def _chart_of_groups(tables: Tables, section: RatedSection) -> tuple[str, charts.Drawing] | None:
    """Return the first chart of each group's scores on a criterion, if any score is known."""
    drawings = rated_charts(tables, section, by_label(section, section["groups"]))
    return drawings[0] if drawings else None


def _marked_if_pooled(sheet: Sheet) -> Sheet:
    """Have a table in one group's report say so if its figures rest on the other groups too."""
    if not sheet.among_groups:
        return sheet
    return replace(sheet, note=f"{sheet.among_groups} {sheet.note}", pooled=True)
