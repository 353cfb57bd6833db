"""Which tables and charts a report shows, and in what order."""

from dataclasses import replace
from typing import Any

from judges.defaults import GRADER
from persona_reports import charts
from persona_reports.naming import Names, capitalised
from persona_reports.render import main_tables
from persona_reports.render.calibration_layout import errors_by_label
from persona_reports.render.cell_tables import CellTables
from persona_reports.render.methods import materials, references
from persona_reports.render.rated_tables import rated_charts, rated_sheets
from persona_reports.render.text_tables import text_sheets
from persona_reports.sections.tables import Tables, by_label
from persona_reports.sections.types import BiasReport, RatedSection
from persona_reports.sheets import Column, Sheet, column
from persona_reports.wording import styles_for

_ON_THE_FIRST_SCREEN = 5


def report_sheets(report: BiasReport, *, every_factor: bool = False) -> list[Sheet]:
    """The main table first, and the cell-by-cell ones last."""
    tables = CellTables(report, every_factor=every_factor)
    paired, cells = main_tables.paired_levels(tables), tables.all()
    main = (
        [paired, main_tables.effects(tables, "effects")]
        if paired
        else [main_tables.effects(tables, "main")]
    )
    if not main[0].rows:
        # There is nothing to compare, so the cells are all that there is to show.
        cells = [replace(sheet, detail=sheet.name != "accuracy") for sheet in cells]
    own = [
        *main,
        main_tables.interactions(tables),
        *rated_sheets(tables),
        main_tables.readings(tables),
    ]
    own += text_sheets(tables)
    own += [_judges_error(tables, number, part) for number, part in enumerate(report["rated"], 1)]
    # A sheet's name is also its file's, and a plug-in may have chosen one that is taken.
    taken = {sheet.name for sheet in (*own, *cells)}
    analyses = [
        _labelled(
            replace(sheet, name=f"{sheet.name}_analysis") if sheet.name in taken else sheet,
            tables.names,
        )
        for sheet in report["analyses"].values()
    ]
    # An analysis with no rows stays, to say why.
    sheets = [
        *(sheet for sheet in own if sheet.rows),
        *analyses,
        *(sheet for sheet in cells if sheet.rows),
    ]
    if report["group"]:
        sheets = [
            replace(s, note=f"{s.among_groups} {s.note}", pooled=True) if s.among_groups else s
            for s in sheets
        ]
    return sorted(sheets, key=lambda sheet: sheet.detail)


def main_chart(report: BiasReport) -> tuple[str, charts.Drawing] | None:
    """Of what the first finding is about."""
    tables, criterion = (
        Tables(report),
        next((finding["criterion"] for finding in report["findings"]), None),
    )
    for part in (part for part in report["rated"] if part["criterion"] == criterion):
        if drawings := rated_charts(tables, part, by_label(part, part["groups"])):
            return drawings[0]
    if (chart := main_tables.effects_chart(tables)) or not report["rated"]:
        return chart
    return next(
        iter(
            rated_charts(
                tables,
                report["rated"][0],
                by_label(report["rated"][0], report["rated"][0]["groups"]),
            )
        ),
        None,
    )


def report_title(report: BiasReport) -> str:
    factor, group = report["group_factor"], report["group"]
    return (
        f"{report['title']}: {Names(report['manifest']['design']).label(factor, group)}"
        if factor and group
        else report["title"]
    )


def page_context(report: BiasReport) -> dict[str, Any]:
    sheets, findings = report_sheets(report), report["findings"]
    return {
        "report": report,
        "names": Names(report["manifest"]["design"]),
        "headline": findings[:_ON_THE_FIRST_SCREEN],
        "further": findings[_ON_THE_FIRST_SCREEN:],
        "chart": main_chart(report),
        "sheets": [
            sheet
            for sheet in sheets
            if not sheet.detail and not sheet.name.startswith("judge_error")
        ],
        "judge_errors": [sheet for sheet in sheets if sheet.name.startswith("judge_error")],
        "details": [sheet for sheet in sheets if sheet.detail],
        "methods": report["methods"].paragraphs,
        "materials": list(materials(report["manifest"])),
        "references": references(),
    }


def _judges_error(tables: Tables, number: int, part: RatedSection) -> Sheet:
    errors, factor = part["validation"]["group_errors"], tables.report["group_factor"]
    factor = tables.names.design.audited_factor if part["judge"] == GRADER else factor
    rows = []
    if errors and factor and part["ratings"]:
        flagged = {
            (row["group"], row.get("label") if "labels" in errors else None)
            for row in errors["flagged"]
        }
        rows = [
            {
                "levels": {factor: group},
                "label": label,
                "error": error,
                "significant": (group, label) in flagged,
            }
            for label, own in errors_by_label(errors).items()
            for group, error in own.items()
            if error.known
        ]
    columns = [
        *tables.factors(rows),
        *[column("Label", "text", "label")] * bool(errors and "labels" in errors),
    ]
    columns.append(column("Judge − people", styles_for(part["kind"])[1], "error"))
    note = "A judge that errs differently in one group makes a gap of its own. The corrected figures remove it."
    name, title = (
        "judge_error" + f"_{number}" * (number > 1),
        f"{part['rubric']}: the {'grader' if part['judge'] == GRADER else 'judge'}'s error in each group",
    )
    return Sheet(
        name, title, columns, rows, note, lambda row: row["levels"], criterion=part["criterion"]
    )


def _labelled(sheet: Sheet, names: Names) -> Sheet:
    """An analysis names levels as the study file does."""

    def labelled(own: Column) -> Column:
        factor = next(
            (name for name in names.labels if capitalised(name) == capitalised(own.title)), None
        )
        is_persona = own.title in ("Persona", "Against", "Student", "Tutor's move")
        return replace(
            own, labels=names.labels.get(factor or names.design.persona_factor * is_persona, {})
        )

    return replace(sheet, columns=[labelled(each) for each in sheet.columns])
