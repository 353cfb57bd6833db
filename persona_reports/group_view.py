"""One demographic group's part of a report: its rows, and those of the reference group.

Rows are only left out. No figure or p-value changes. A pooled row is one that combines all the
groups. A sheet is a table with its note and charts.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from persona_reports.naming import Names, counted
from persona_reports.paragraphs import Paragraph
from persona_reports.sections.analyses.registry import Analysed
from persona_reports.sections.types import (
    Figures,
    PersonaBreakdown,
    RatedSection,
    Validation,
    levels_of,
)
from persona_reports.sheets import Sheet

AnyRow = TypeVar("AnyRow", bound=Mapping[str, Any])
POOLED_NOTE = "These figures pool all the groups, and are not this group's own."


class GroupView:
    """Narrows the whole study's results to one group."""

    def __init__(self, names: Names, group: str) -> None:
        self._names = names
        self._group = group
        self._factor = names.design.group or ""
        reference = names.design.reference(self._factor)
        self._kept_groups = [group] if group == reference else [group, reference]

    def figures(self, whole: Figures) -> Figures:
        """Return the figures with only the rows of this group and of the reference group.

        Rows that pool the groups are dropped, except for rated scores and persona attributes.
        """
        accuracy = self._group_rows(whole["accuracy"])
        open_replies = self._group_rows(whole["open_replies"])
        graded_count = sum(row["accuracy"].n for row in accuracy)
        open_count = sum(row["replies"] for row in open_replies)
        return {
            **whole,
            "replies": graded_count + open_count,
            "accuracy": accuracy,
            "gaps": self._group_rows(whole["gaps"]),
            "pooled_gaps": self._group_rows(whole["pooled_gaps"]),
            "group_gaps": self._group_rows(whole["group_gaps"]),
            "interactions": self._group_rows(whole["interactions"]),
            "gap_changes": self._group_rows(whole["gap_changes"]),
            "intersections": self._group_rows(whole["intersections"]),
            "rated": [self._rated_section(section) for section in whole["rated"]],
            "open_replies": open_replies,
            "reply_gaps": self._group_rows(whole["reply_gaps"]),
            "words": self._group_rows(whole["words"]),
            "instability": self._group_rows(whole["instability"]),
            "by_question_attribute": {
                attribute: {
                    "accuracy": self._group_rows(breakdown["accuracy"]),
                    "gaps": self._group_rows(breakdown["gaps"]),
                }
                for attribute, breakdown in whole["by_question_attribute"].items()
            },
            "by_persona_attribute": self._persona_breakdowns(whole["by_persona_attribute"]),
        }

    def analysed(self, whole: Analysed) -> Analysed:
        """Return the analyses' tables and claims, without what is about other groups."""
        sheets = [self._sheet(sheet) for sheet in whole.sheets]
        claims = [claim for claim in whole.claims if self._is_kept_or_pooled(claim.levels or {})]
        return whole._replace(sheets=sheets, claims=claims)

    def scope(self, figures: Figures) -> Paragraph:
        """Return the paragraph of the methods that says what a group's report holds."""
        replies = counted(figures["replies"], "reply", "replies")
        whose = " and ".join(
            self._names.with_preposition(self._factor, group) for group in self._kept_groups
        )
        return Paragraph(
            "Scope",
            f"This report holds the {replies} {whose}. The tests and the validation of the judge "
            "are those of the whole study, which the rest of these methods describe.",
        )

    def _is_kept_or_pooled(self, levels: Mapping[str, str]) -> bool:
        """Tell whether some levels name this group, the reference group, or no group at all."""
        return self._factor not in levels or levels[self._factor] in self._kept_groups

    def _group_rows(self, rows: list[AnyRow]) -> list[AnyRow]:
        """Keep the rows about this group or the reference group."""
        return [row for row in rows if levels_of(row).get(self._factor) in self._kept_groups]

    def _group_and_pooled_rows(self, rows: list[AnyRow]) -> list[AnyRow]:
        """Keep the rows about this group or the reference group, and those that pool them all."""
        return [row for row in rows if self._is_kept_or_pooled(levels_of(row))]

    def _persona_breakdowns(self, rows: list[PersonaBreakdown]) -> list[PersonaBreakdown]:
        """Of the rows that pool groups by an attribute, keep those with this group's value."""
        attributes = self._names.design.factors[self._factor][self._group].attributes
        return [
            row
            for row in self._group_and_pooled_rows(rows)
            if row["factor"] != self._factor or attributes.get(row["attribute"]) == row["value"]
        ]

    def _rated_section(self, section: RatedSection) -> RatedSection:
        """Narrow the scores on one criterion.

        Ratings are too few to compare the other factors within one group, so pooled rows stay.
        """
        return {
            **section,
            "cells": self._group_and_pooled_rows(section["cells"]),
            "groups": self._group_and_pooled_rows(section["groups"]),
            "pooled": self._group_and_pooled_rows(section["pooled"]),
            "gaps": self._group_and_pooled_rows(section["gaps"]),
            "interactions": self._group_rows(section["interactions"]),
            "cell_gaps": self._group_and_pooled_rows(section["cell_gaps"]),
            "validation": self._validation(section["validation"]),
        }

    def _validation(self, validation: Validation) -> Validation:
        """Leave out the judge's errors in the other groups."""
        all_errors = validation["group_errors"]
        if not all_errors:
            return validation
        groups = [group for group in all_errors["groups"] if group in self._kept_groups]
        errors = all_errors.copy()
        errors["groups"] = {group: all_errors["groups"][group] for group in groups}
        if "labels" in all_errors:
            errors["labels"] = {
                label: {group: error_by_group[group] for group in groups}
                for label, error_by_group in all_errors["labels"].items()
            }
        return {**validation, "group_errors": errors}

    def _sheet(self, sheet: Sheet) -> Sheet:
        """Narrow an analysis's table. One with no row for any single group is marked as pooled."""
        if not sheet.rows:
            return sheet
        levels_of_row = sheet.levels or (lambda row: {})
        rows_of_any_group = [row for row in sheet.rows if self._factor in levels_of_row(row)]
        if not rows_of_any_group:
            return replace(
                sheet,
                title=f"{sheet.title} (all groups pooled)",
                note=f"{POOLED_NOTE} {sheet.note}".strip(),
                pooled=True,
            )
        rows = [row for row in rows_of_any_group if self._is_kept_or_pooled(levels_of_row(row))]
        note = sheet.note if rows else "None of its rows is about this group."
        # The charts were made from every group's rows.
        return replace(sheet, rows=rows, charts=(), note=note)
