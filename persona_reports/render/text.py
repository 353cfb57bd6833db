"""A report, or a calibration of judges against people, as plain text for a terminal."""

import io
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from judges.calibration.results import Calibration, CriterionCalibration
from judges.checks.outcomes import results_in_words
from persona_reports.render.calibration_layout import by_criterion, overview
from persona_reports.render.layout import report_sheets, report_title
from persona_reports.sections.ratings.warnings import trust_sentences
from persona_reports.sheets import Sheet
from persona_reports.types import BiasReport
from persona_reports.wording import alpha_name, finding_tag, format_estimate

_TERMINAL_ROWS = 60
_MAX_FINDINGS = 25
_MAX_GROUPS_TO_RATE = 20


def report_text(report: BiasReport) -> str:
    """Return a report's findings, its verdicts on the judges, its warnings and its main tables."""
    lines = [report_title(report)]
    for finding in report["findings"][:_MAX_FINDINGS]:
        tag = finding_tag(finding)
        lines.append(f"- {finding['text']} [{tag}]" if tag else f"- {finding['text']}")
    left_out = len(report["findings"]) - _MAX_FINDINGS
    if left_out > 0:
        lines.append(f"- And {left_out:,} more, which the report's page and its JSON list.")
    for section in report["rated"]:
        sentences = trust_sentences(section)
        if sentences:
            lines.append(f"{section['rubric']}: {' '.join(sentences)}")
    lines += [f"Note: {warning}" for warning in report["warnings"]]
    lines.append(as_text(report_sheets(report)))
    lines.append(report["scope"])
    return "\n".join(lines)


def calibration_text(result: Calibration) -> str:
    """Return a calibration's verdicts and tables. Several criteria get an overview and titles."""
    if "criteria" not in result:
        return _criterion_text(*by_criterion(result)[0])
    parts = [as_text(overview(result)).lstrip()]
    for criterion, sheets in by_criterion(result):
        parts.append(criterion.get("rubric", criterion["criterion"]))
        parts.append(_criterion_text(criterion, sheets))
    return "\n".join(parts)


def _criterion_text(result: CriterionCalibration, sheets: list[Sheet]) -> str:
    """Return one criterion's judges, its raters' agreement, what to rate next, and its tables."""
    lines: list[str] = []
    for name, judge in result["judges"].items():
        lines += _judge_lines(name, judge)

    people = result["humans"]
    alpha = people["alpha"]
    agreement = format_estimate(alpha) if alpha.known else f"unknown ({alpha.reason})"
    lines.append(
        f"People: {people['ratings']:,} ratings by {people['raters']:,} raters; "
        f"{alpha_name(result['kind'])} {agreement}"
    )
    lines += [f"Note: {note}" for note in result["notes"]]

    plan = result["plan"]
    wanted = [f"{group} {need['more']:,}" for group, need in plan["groups"].items() if need["more"]]
    if wanted:
        lines.append(
            f"More items to rate, towards intervals {plan['width']:g} wide: "
            f"{', '.join(wanted[:_MAX_GROUPS_TO_RATE])}"
        )
    lines.append(as_text(sheets))
    return "\n".join(lines)


def _judge_lines(name: str, judge: Mapping[str, Any]) -> Iterator[str]:
    """Yield the verdict on a judge, the reasons for it, its self-checks and its alt-test."""
    more = f" (about {judge['more_ratings']} more items)" if judge["more_ratings"] else ""
    yield f"{name}: {judge['verdict']}{more}"
    for reason in judge["reasons"]:
        yield f"  {reason}"
    results = results_in_words(judge.get("checks") or {})
    if results:
        yield f"  Self-checks: {results}"
    alt_test = judge["alt_test"]
    if alt_test["winning_rate"] is not None:
        yield (
            f"  Alt-test: winning rate {alt_test['winning_rate']:.2f}, "
            f"advantage probability {alt_test['advantage']:.2f}"
        )


def as_text(sheets: Iterable[Sheet]) -> str:
    """Lay tables out in columns, leaving out those that a page would fold away."""
    output = io.StringIO()
    console = Console(file=output, width=200, force_jupyter=False)
    for sheet in sheets:
        if not sheet.folded and not sheet.detail:
            console.print(Text(f"\n{sheet.title}"), _table(sheet), Text(_footer(sheet), end=""))
    return "\n".join(line.rstrip() for line in output.getvalue().split("\n"))


def _table(sheet: Sheet) -> Table:
    """Return a table's first rows. Each cell is a `Text`, so that none is taken for markup."""
    table = Table(box=None, pad_edge=False)
    columns = sheet.filled_columns
    for column in columns:
        table.add_column(Text(column.title), justify="left" if column.kind == "text" else "right")
    for row in sheet.rows[:_TERMINAL_ROWS]:
        table.add_row(*(Text(column.text(row)) for column in columns))
    return table


def _footer(sheet: Sheet) -> str:
    """Say how many rows were not shown or, if a table has none, why."""
    if len(sheet.rows) > _TERMINAL_ROWS:
        return f"and {len(sheet.rows) - _TERMINAL_ROWS:,} more rows\n"
    return "" if sheet.rows else sheet.note
