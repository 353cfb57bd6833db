"""The columns that keep a table from saying more of a gap than its claim does.

A sheet is a table with its note and charts. A row that was tested has a `claim`, with its scope
and, if nothing was found, its bound.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from persona_reports.naming import listed, setting_name
from persona_reports.sheets import Column, Sheet, value_at
from persona_reports.tables import CAUTION, LARGEST_GAP, Row
from persona_reports.types import DEPENDS
from persona_stats.results import Scope

# Where a table's column reads the gap that was tested.
_GAP_PATHS = (("difference",), ("corrected",))
_MOST_NAMES_LISTED = 4


def with_claim_columns(sheet: Sheet) -> Sheet:
    """Add to a table the bounds, cautions, scopes and telling settings that its rows have."""
    rows = [row for row in sheet.rows if _scope_of(row)]
    if not rows:
        return sheet
    wanted = [
        CAUTION,
        LIMITED_TO,
        Column("Lowest with", "text", lambda row: _telling_setting(row, "lowest_at")),
        Column("Highest with", "text", lambda row: _telling_setting(row, "highest_at")),
    ]
    gap_columns = [column for column in sheet.columns if column.path in _GAP_PATHS]
    if gap_columns:
        wanted.insert(0, replace(LARGEST_GAP, kind=gap_columns[0].kind))
    titles = {column.title for column in sheet.columns}
    added = [
        column
        for column in wanted
        if column.title not in titles and any(column.read(row) is not None for row in rows)
    ]
    columns = [*sheet.columns, *added]

    sentences = [sheet.note]
    has_a_bound = any(LARGEST_GAP.read(row) is not None for row in rows)
    if has_a_bound and gap_columns:
        sentences.append("Where no gap was found, the data allow one up to the size given.")
    if any(column.title == "Lowest with" for column in added):
        sentences.append("Where a gap depends on the setting, those at its two ends are named.")
    return replace(sheet, columns=columns, note=" ".join(sentences).strip())


def _scope_of(row: Any) -> Scope | None:
    """Return the scope of a row's claim or of a marked word. A plug-in's row has neither."""
    claim = row.get("claim")
    scope: Any = (claim if isinstance(claim, Mapping) else row).get("scope")
    return scope if isinstance(scope, dict) else None  # type: ignore[return-value]


def _limits(row: Row) -> str | None:
    """Say what a row's claim is limited to, or return None if it holds in general."""
    scope = _scope_of(row)
    if not scope or value_at(row, ("claim", "kind")) == "not measured":
        return None
    limits = []
    prompts = scope["prompts"]
    if prompts:
        limits.append("this prompt" if prompts == 1 else f"these {prompts:,} prompts")
    if len(scope["names"]) > _MOST_NAMES_LISTED:
        limits.append(f"the {len(scope['names'])} names used")
    elif scope["names"]:
        noun = "name" if len(scope["names"]) == 1 else "names"
        limits.append(f"the {noun} {listed(sorted(scope['names']))}")
    if scope["raters"]:
        limits.append("one rater" if scope["raters"] == 1 else "two raters")
    if scope["judge_alone"]:
        limits.append("the judge alone")
    return "; ".join(limits) or None


LIMITED_TO = Column("Limited to", "text", _limits)


def _telling_setting(row: Row, end: str) -> str | None:
    """Name the setting at one end of a gap's range, if the gap depends on the setting."""
    if row.get("robustness") != DEPENDS:
        return None
    return setting_name(row["across_settings"][end]) or None
