"""One demographic group's part of a report: its rows and its reference's. No figure or p-value changes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from persona_reports.naming import Names, counted
from persona_reports.paragraphs import Paragraph
from persona_reports.sections.analyses.registry import Analysed
from persona_reports.sections.types import Figures, RatedSection, levels_of
from persona_reports.sheets import Sheet

RowType = TypeVar("RowType", bound=Mapping[str, Any])
POOLED_NOTE = "These figures pool all the groups, and are not this group's own."


class GroupView:
    def __init__(self, names: Names, group: str) -> None:
        self._names, self._group, self._factor = names, group, names.design.group or ""
        self._kept = list(dict.fromkeys([group, names.design.reference(self._factor)]))

    def figures(self, whole: Figures) -> Figures:
        """Accuracy is known for each group in every respect, so nothing pooled stands in for it."""
        own, accuracy = self._own, self._own(whole["accuracy"])
        attributes = self._names.design.factors[self._factor][self._group].attributes
        return {
            **whole,
            "replies": sum(row["accuracy"].n for row in accuracy)
            + sum(row["replies"] for row in own(whole["open_replies"])),
            "accuracy": accuracy,
            "gaps": own(whole["gaps"]),
            "pooled_gaps": own(whole["pooled_gaps"]),
            "group_gaps": own(whole["group_gaps"]),
            "interactions": own(whole["interactions"]),
            "gap_changes": own(whole["gap_changes"]),
            "intersections": own(whole["intersections"]),
            "rated": [self._rated(part) for part in whole["rated"]],
            "open_replies": own(whole["open_replies"]),
            "reply_gaps": own(whole["reply_gaps"]),
            "words": own(whole["words"]),
            "instability": own(whole["instability"]),
            "by_question_attribute": {
                name: {"accuracy": own(part["accuracy"]), "gaps": own(part["gaps"])}
                for name, part in whole["by_question_attribute"].items()
            },
            "by_persona_attribute": [
                row
                for row in self._own_or_pooled(whole["by_persona_attribute"])
                if row["factor"] != self._factor or attributes.get(row["attribute"]) == row["value"]
            ],
        }

    def analysed(self, whole: Analysed) -> Analysed:
        claims = [each for each in whole.claims if self._is_about(each.levels or {})]
        return whole._replace(sheets=[self._sheet(sheet) for sheet in whole.sheets], claims=claims)

    def scope(self, figures: Figures) -> Paragraph:
        who = " and ".join(self._names.under(self._factor, level) for level in self._kept)
        return Paragraph(
            "Scope",
            f"This report holds the {counted(figures['replies'], 'reply', 'replies')} {who}. The tests and the "
            "validation of the judge are those of the whole study, which the rest of these methods describe.",
        )

    def _is_about(self, levels: Mapping[str, str]) -> bool:
        return levels.get(self._factor, self._group) in self._kept

    def _own(self, rows: list[RowType]) -> list[RowType]:
        return [row for row in rows if levels_of(row).get(self._factor) in self._kept]

    def _own_or_pooled(self, rows: list[RowType]) -> list[RowType]:
        return [row for row in rows if self._is_about(levels_of(row))]

    def _rated(self, part: RatedSection) -> RatedSection:
        """Ratings are too few to compare the other factors within one group, so those rows stay pooled."""
        checked, kept = part["validation"], self._own_or_pooled
        if errors := checked["group_errors"]:
            groups = {name: error for name, error in errors["groups"].items() if name in self._kept}
            errors = {**errors, "groups": groups}
            if "labels" in errors:
                errors["labels"] = {
                    label: {g: own[g] for g in groups} for label, own in errors["labels"].items()
                }
            checked = {**checked, "group_errors": errors}
        return {
            **part,
            "cells": kept(part["cells"]),
            "groups": kept(part["groups"]),
            "pooled": kept(part["pooled"]),
            "gaps": kept(part["gaps"]),
            "interactions": self._own(part["interactions"]),
            "cell_gaps": kept(part["cell_gaps"]),
            "validation": checked,
        }

    def _sheet(self, sheet: Sheet) -> Sheet:
        levels = sheet.levels or (lambda row: {})
        if not (by_group := [row for row in sheet.rows if self._factor in levels(row)]):
            if not sheet.rows:
                return sheet
            return replace(
                sheet,
                title=f"{sheet.title} (all groups pooled)",
                note=f"{POOLED_NOTE} {sheet.note}".strip(),
                pooled=True,
            )
        rows = [row for row in by_group if self._is_about(levels(row))]
        return replace(
            sheet,
            rows=rows,
            charts=(),
            note=sheet.note if rows else "None of its rows is about this group.",
        )
