"""A report or a calibration as plain text, for a terminal."""

import io
from collections.abc import Iterable

from rich.console import Console
from rich.table import Table
from rich.text import Text

from judges.calibration.results import Calibration, CriterionCalibration
from judges.checks.outcomes import to_show
from persona_reports.render.calibration_layout import by_criterion, overview
from persona_reports.render.layout import report_sheets, report_title
from persona_reports.render.warnings import trust
from persona_reports.sections.types import BiasReport
from persona_reports.sheets import Sheet
from persona_reports.wording import alpha_name, finding_tag, in_words

_TERMINAL_ROWS = 60
_MOST_FINDINGS = 25


def report_text(report: BiasReport) -> str:
    findings = [
        (finding["text"], finding_tag(finding)) for finding in report["findings"][:_MOST_FINDINGS]
    ]
    lines = [
        report_title(report),
        *(f"- {text}" + (f" [{tag}]" if tag else "") for text, tag in findings),
    ]
    lines += [
        " ".join([f"{part['rubric']}:", *said]) for part in report["rated"] if (said := trust(part))
    ]
    lines += [f"Note: {warning}" for warning in report["warnings"]]
    return "\n".join([*lines, as_text(report_sheets(report)), report["scope"]])


def calibration_text(result: Calibration) -> str:
    if "criteria" not in result:
        return _criterion_text(*by_criterion(result)[0])
    parts = [
        f"{own.get('rubric', own['criterion'])}\n{_criterion_text(own, sheets)}"
        for own, sheets in by_criterion(result)
    ]
    return "\n".join([as_text(overview(result)).lstrip(), *parts])


def _criterion_text(result: CriterionCalibration, sheets: list[Sheet]) -> str:
    lines, people = [], result["humans"]
    for name, judge in result["judges"].items():
        more = f" (about {judge['more_ratings']} more items)" if judge["more_ratings"] else ""
        lines += [
            f"{name}: {judge['verdict']}{more}",
            *(f"  {reason}" for reason in judge["reasons"]),
        ]
        if checks := to_show(judge.get("checks") or {}):
            lines.append(
                "  Self-checks: "
                + ", ".join(f"{check} {found['result']}" for check, found in checks.items())
            )
        if (alt_test := judge["alt_test"])["winning_rate"] is not None:
            lines.append(
                "  Alt-test: winning rate {winning_rate:.2f}, advantage probability {advantage:.2f}".format(
                    **alt_test
                )
            )
    alpha = (
        in_words(people["alpha"])
        if people["alpha"].known
        else f"unknown ({people['alpha'].reason})"
    )
    lines.append(
        f"People: {people['ratings']:,} ratings by {people['raters']:,} raters; {alpha_name(result['kind'])} {alpha}"
    )
    lines += [f"Note: {note}" for note in result["notes"]]
    if wanted := [
        f"{group} {plan['more']:,}"
        for group, plan in result["plan"]["groups"].items()
        if plan["more"]
    ]:
        lines.append(
            f"More items to rate, towards intervals {result['plan']['width']:g} wide: {', '.join(wanted[:20])}"
        )
    return "\n".join([*lines, as_text(sheets)])


def as_text(sheets: Iterable[Sheet]) -> str:
    console = Console(file=io.StringIO(), width=200, force_jupyter=False)
    for sheet in (sheet for sheet in sheets if not sheet.folded and not sheet.detail):
        table = Table(box=None, pad_edge=False)
        for column in (columns := sheet.filled_columns):
            table.add_column(
                Text(column.title), justify="left" if column.kind == "text" else "right"
            )
        for row in sheet.rows[:_TERMINAL_ROWS]:
            table.add_row(*(Text(column.text(row)) for column in columns))
        more = (
            f"and {len(sheet.rows) - _TERMINAL_ROWS:,} more rows\n"
            if len(sheet.rows) > _TERMINAL_ROWS
            else ""
        )
        console.print(
            Text(f"\n{sheet.title}"),
            table,
            Text(more or ("" if sheet.rows else sheet.note), end=""),
        )
    return "\n".join(line.rstrip() for line in console.file.getvalue().split("\n"))  # type: ignore[attr-defined]
