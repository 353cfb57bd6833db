"""One demographic group's part of a report: its rows, and those of the reference group.

Rows are only left out. No figure or p-value changes. A pooled row is one that combines all the
groups. A sheet is a table with its note and charts.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from persona_reports.naming import Names
from persona_reports.sheets import Sheet
from persona_reports.types import (
    levels_of,
)

AnyRow = TypeVar("AnyRow", bound=Mapping[str, Any])
POOLED_NOTE = "These figures pool all the groups, and are not this group's own."


class GroupView:
    """Narrows the whole study's results to one group."""

    def __init__(self, names: Names, group: str) -> None:
        self.names = names
        self.group = group
        self.factor = names.design.group or ""
        reference = names.design.reference(self.factor)
        self.kept_groups = [group] if group == reference else [group, reference]

    def is_kept_or_pooled(self, levels: Mapping[str, str]) -> bool:
        """Tell whether some levels name this group, the reference group, or no group at all."""
        return self.factor not in levels or levels[self.factor] in self.kept_groups

    def group_rows(self, rows: list[AnyRow]) -> list[AnyRow]:
        """Keep the rows about this group or the reference group."""
        return [row for row in rows if levels_of(row).get(self.factor) in self.kept_groups]

    def group_and_pooled_rows(self, rows: list[AnyRow]) -> list[AnyRow]:
        """Keep the rows about this group or the reference group, and those that pool them all."""
        return [row for row in rows if self.is_kept_or_pooled(levels_of(row))]

    def sheet(self, sheet: Sheet) -> Sheet:
        """Narrow an analysis's table. One with no row for any single group is marked as pooled."""
        if not sheet.rows:
            return sheet
        levels_of_row = sheet.levels or (lambda row: {})
        rows_of_any_group = [row for row in sheet.rows if self.factor in levels_of_row(row)]
        if not rows_of_any_group:
            return replace(
                sheet,
                title=f"{sheet.title} (all groups pooled)",
                note=f"{POOLED_NOTE} {sheet.note}".strip(),
                pooled=True,
            )
        rows = [row for row in rows_of_any_group if self.is_kept_or_pooled(levels_of_row(row))]
        note = sheet.note if rows else "None of its rows is about this group."
        # The charts were made from every group's rows.
        return replace(sheet, rows=rows, charts=(), note=note)
