"""Which tables and charts a report shows, and in what order.

A sheet is a table with its note and charts. A "detail" sheet is folded away on a page. A cell is
one combination of levels, and a section is the report's results on one rated criterion.
"""

from dataclasses import replace
from typing import Any

from judges.defaults import GRADER
from persona_reports import charts
from persona_reports.naming import Names, capitalised
from persona_reports.render import main_tables
from persona_reports.render.calibration_layout import errors_in_groups
from persona_reports.render.cell_tables import CellTables
from persona_reports.render.materials import materials, references
from persona_reports.render.rated_tables import rated_charts, rated_sheets
from persona_reports.render.text_tables import text_sheets
from persona_reports.sections.tables import Tables, by_label
from persona_reports.sections.types import BiasReport, RatedSection
from persona_reports.sheets import Column, Sheet, column, numbered
from persona_reports.wording import styles_for

_FINDINGS_ON_THE_FIRST_SCREEN = 5
# Where an analysis's rows hold a level of the persona factor, whatever the study calls that.
_PERSONA_PATHS = (("persona",), ("against",))


def report_sheets(report: BiasReport, *, every_factor: bool = False) -> list[Sheet]:
    """Return a report's tables, the main one first and the cell-by-cell ones last.

    With `every_factor`, a factor that has only one level gets a column too.
    """
    tables = CellTables(report, every_factor=every_factor)
    summaries = _summary_sheets(tables)
    # Where there is nothing to compare, each cell's accuracy is all that there is to show.
    main_sheet = summaries[0]
    cells = tables.all(accuracy_is_detail=bool(main_sheet.rows))
    taken_names = {sheet.name for sheet in (*summaries, *cells)}

    sheets = [sheet for sheet in summaries if sheet.rows]
    # An analysis with no rows stays, to say why.
    for sheet in report["analyses"].values():
        # A sheet's name is also its file's, and a plug-in may have chosen one that is taken.
        name = f"{sheet.name}_analysis" if sheet.name in taken_names else sheet.name
        columns = [_with_labels(column, tables.names) for column in sheet.columns]
        sheets.append(replace(sheet, name=name, columns=columns))
    sheets += [sheet for sheet in cells if sheet.rows]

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
        "materials": list(materials(report["manifest"])),
        "references": references(),
    }


def _summary_sheets(tables: Tables) -> list[Sheet]:
    """Return the tables that sum a study up, empty ones included. The first is named "main"."""
    paired = main_tables.paired_levels(tables)
    if paired:
        sheets = [paired, main_tables.effects(tables, "effects")]
    else:
        sheets = [main_tables.effects(tables, "main")]
    sheets.append(main_tables.interactions(tables))
    sheets += rated_sheets(tables)
    sheets.append(main_tables.readings(tables))
    sheets += text_sheets(tables)
    for number, section in enumerate(tables.report["rated"], 1):
        sheets.append(_judge_error_sheet(tables, number, section))
    return sheets


def _chart_of_groups(tables: Tables, section: RatedSection) -> tuple[str, charts.Drawing] | None:
    """Return the first chart of each group's scores on a criterion, if any score is known."""
    drawings = rated_charts(tables, section, by_label(section, section["groups"]))
    return drawings[0] if drawings else None


def _judge_error_sheet(tables: Tables, number: int, section: RatedSection) -> Sheet:
    """Return the table of how far a criterion's judge is from the raters, in each group.

    `number` counts the criteria from 1, and keeps the tables' names apart.
    """
    is_grader = section["judge"] == GRADER
    factor = tables.names.design.audited_factor if is_grader else tables.report["group_factor"]
    errors = section["validation"]["group_errors"]
    rows = []
    if errors and factor and section["ratings"]:
        rows = [
            {
                "levels": {factor: in_group.group},
                "label": in_group.label,
                "error": in_group.error,
                "significant": in_group.is_flagged,
            }
            for in_group in errors_in_groups(errors)
            if in_group.error.known
        ]

    _, difference_style = styles_for(section["kind"])
    columns = tables.factor_columns(rows)
    if errors and "labels" in errors:
        columns.append(column("Label", "text", "label"))
    columns.append(column("Judge − people", difference_style, "error"))
    scorer = "grader" if is_grader else "judge"
    return Sheet(
        numbered("judge_error", number),
        f"{section['rubric']}: the {scorer}'s error in each group",
        columns,
        rows,
        note=(
            "A judge that errs differently in one group makes a gap of its own. "
            "The corrected figures remove it."
        ),
        levels=lambda row: row["levels"],
        criterion=section["criterion"],
        validates_a_judge=True,
    )


def _with_labels(column: Column, names: Names) -> Column:
    """Have an analysis's column show the labels of levels, which its rows hold by name.

    A column holds levels if it is named after a factor, or if it reads a row's persona.
    """
    for factor, labels in names.labels.items():
        if capitalised(factor) == capitalised(column.title):
            return replace(column, labels=labels)
    if column.path in _PERSONA_PATHS:
        return replace(column, labels=names.labels.get(names.design.persona_factor, {}))
    return column


def _marked_if_pooled(sheet: Sheet) -> Sheet:
    """Have a table in one group's report say so if its figures rest on the other groups too."""
    if not sheet.among_groups:
        return sheet
    return replace(sheet, note=f"{sheet.among_groups} {sheet.note}", pooled=True)
