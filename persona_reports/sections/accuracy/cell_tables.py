"""The detailed tables of accuracy, cell by cell, which a page shows after the findings.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A setting is one combination of the factors that are pooled and not shown, such as the wording. A
gap is a level's difference from its factor's reference level. A study with pairs sets two levels of
one factor side by side.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from persona_measures.measures.grading.outcome import OUTCOMES
from persona_reports import charts
from persona_reports.data.layout import paired_sides
from persona_reports.sections.accuracy.main_tables import (
    compares_the_pair,
    paired_row,
    paired_sheet,
)
from persona_reports.sheets import Column, Kind, Sheet, column
from persona_reports.tables import (
    ADJUSTED_P,
    CAUTION,
    LARGEST_GAP,
    LONG_TABLE,
    Row,
    Tables,
    split_for_charts,
)
from persona_reports.types import QuestionBreakdown, levels_of

_TEST_COLUMNS = (
    column("Relative", "percent", "relative"),
    ADJUSTED_P,
    LARGEST_GAP,
)
# Each measure of instability: its key in a row, its title and how it is printed.
_INSTABILITY_MEASURES: tuple[tuple[str, str, Kind], ...] = (
    ("performance", "Performance", "percent"),
    ("outcome", "Outcome", "score"),
    ("question", "Question", "score"),
    ("question_pairwise", "Question, pairwise", "score"),
)


class CellTables(Tables):
    """Makes the tables that have a row for each cell, or for each comparison of two cells."""

    def all(self, *, accuracy_is_detail: bool) -> list[Sheet]:
        """Return every such table, empty ones included, marked as details for a page to fold.

        The table of each cell's accuracy is a detail only if `accuracy_is_detail`.
        """
        accuracy = self._accuracy()
        sheets = [
            *self._paired(),
            accuracy,
            self._pooled_gaps(),
            *self._gaps_of_each_factor(),
            *self._gap_changes(),
            self._intersections(),
        ]
        for attribute, breakdown in self.report["by_question_attribute"].items():
            sheets += self._by_question_attribute(attribute, breakdown)
        sheets += [self._by_persona_attribute(), self._instability()]
        return [
            replace(sheet, detail=accuracy_is_detail or sheet is not accuracy) for sheet in sheets
        ]

    def _paired(self) -> Iterator[Sheet]:
        """Yield the two paired levels side by side in each condition, if the study has pairs."""
        pairs = self.report["pairs"]
        if not pairs:
            return
        row_by_levels: dict[frozenset[object], dict[str, Any]] = {}
        for cell in self.report["accuracy"]:
            shared_levels = dict(cell["levels"])
            side = shared_levels.pop(pairs["vary"])
            key = frozenset(shared_levels.items())
            row = row_by_levels.setdefault(key, {"levels": shared_levels, "of": {}})
            row["of"][side] = cell["accuracy"]
        for gap in self.report["gaps"]:
            if compares_the_pair(gap, pairs):
                row = row_by_levels[frozenset(gap["within"].items())]
                accuracy = row["of"][gap["level"]]
                reference_accuracy = row["of"][gap["reference"]]
                row |= paired_row(gap, accuracy, reference_accuracy)
        sheet = paired_sheet(self, "pairs", list(row_by_levels.values()))
        yield replace(sheet, title=f"{sheet.title}, in each condition")

    def _accuracy(self) -> Sheet:
        """Return each cell's accuracy, and how many of its replies had each outcome."""
        rows = self.report["accuracy"]
        columns = [*self.factor_columns(rows), column("Accuracy", "percent", "accuracy")]
        for outcome in OUTCOMES:
            # Filtered replies come last, with the failed calls, as neither counts in accuracy.
            if outcome != "filtered":
                columns.append(column(outcome.capitalize(), "count", "outcomes", outcome))
        columns.append(column("Failed calls", "count", "failed"))
        columns.append(column("Filtered", "count", "outcomes", "filtered"))
        if any(row["outcomes"]["filtered"] for row in rows):
            columns.append(column("Share filtered", "percent", "filtered"))

        drawings = []
        for suffix, chart_rows in split_for_charts(rows):
            counts = [row["outcomes"] for row in chart_rows]
            draw = partial(charts.outcome_bars, self.level_labels(chart_rows), counts)
            drawings.append((f"Outcomes of the replies{suffix}", draw))
        note = "Failed calls and filtered replies are left out of accuracy."
        return Sheet("accuracy", "Accuracy and outcomes", columns, rows, note, levels_of, drawings)

    def _pooled_gaps(self) -> Sheet:
        """Return every gap that pools several cells."""
        rows = [*self.report["pooled_gaps"], *self.report["group_gaps"]]
        return self._gap_sheet("pooled_gaps", "Accuracy: all pooled gaps", rows, _TEST_COLUMNS)

    def _gaps_of_each_factor(self) -> Iterator[Sheet]:
        """Yield, for each factor, its gaps between single cells. The groups' factor comes first."""
        gaps = self.report["gaps"]
        factors = list(dict.fromkeys(gap["factor"] for gap in gaps))
        factors.sort(key=lambda factor: factor != self.report["group_factor"])
        for factor in factors:
            rows = [gap for gap in gaps if gap["factor"] == factor]
            columns = list(_TEST_COLUMNS)
            if any(row["unread"] and row["unread"]["differs"] for row in rows):
                columns.append(column("Unread replies: worst", "points", "unread", "bounds", 0))
                columns.append(column("Unread replies: best", "points", "unread", "bounds", 1))
            if self.report["settings"]:
                columns.append(column("Across settings", "text", "robustness"))

            name = "gaps"
            if factor != factors[0]:
                name = f"gaps_of_{re.sub(r'[^A-Za-z0-9]+', '_', factor)}"
            title = f"Accuracy by {factor}, in each condition"
            note = "A cell can be significant only if its pooled gap or interaction is."
            sheet = self._gap_sheet(name, title, rows, columns, note)
            yield replace(sheet, charts=self._gap_charts(title, rows))

    def _gap_changes(self) -> Iterator[Sheet]:
        """Yield how each group changes the gap between the paired levels, if there are both."""
        rows = self.report["gap_changes"]
        pairs = self.report["pairs"]
        if rows and pairs:
            sides = paired_sides(self.names.design)
            first, second = (self.names.phrase(pairs["vary"], level) for level in sides)
            group_factor = self.report["group_factor"]
            title = f"Does {group_factor} change the gap between {first} and {second}?"
            note = (
                f"The gap is the accuracy of {first} less that of {second}. "
                "A row gives that gap in its group, less that in the group it is set against."
            )
            yield self._gap_sheet("gap_changes", title, rows, [ADJUSTED_P], note)

    def _gap_sheet(
        self,
        name: str,
        title: str,
        rows: Sequence[Row],
        test_columns: Sequence[Column],
        note: str = "",
    ) -> Sheet:
        """Return a table of differences in accuracy, with `test_columns` after the difference."""
        columns = [
            *self.factor_columns(rows),
            self.reference_column(),
            column("Difference", "points", "difference"),
            *test_columns,
            CAUTION,
        ]
        note = f"Differences are in percentage points. {note}".strip() + self.held_note(rows)
        return Sheet(name, title, columns, rows, note, levels_of)

    def _gap_charts(self, title: str, rows: Sequence[Row]) -> list[tuple[str, charts.Drawing]]:
        """Return charts of the differences that are known. A long one is in order of size."""
        drawings = []
        for suffix, chart_rows in split_for_charts(
            [row for row in rows if row["difference"].known]
        ):
            if len(chart_rows) > 2 * LONG_TABLE:
                chart_rows = sorted(chart_rows, key=lambda row: row["difference"].estimate)
            drawings.append(
                (title + suffix, self.differences_chart(chart_rows, self.level_labels(chart_rows)))
            )
        return drawings

    def _intersections(self) -> Sheet:
        """Return what two levels do together, beside what each does alone."""
        rows = self.report["intersections"]
        columns = [
            *self.factor_columns(rows),
            Column("Intersection", "text", lambda row: " × ".join(row["factors"])),
            column("First alone", "points", "first_alone"),
            column("Second alone", "points", "second_alone"),
            column("Together", "points", "together"),
            column("Beyond their sum", "points", "difference"),
            ADJUSTED_P,
        ]
        note = "Gaps are in points, to the persona that has both factors at their reference."
        return Sheet("intersections", "Intersections", columns, rows, note, levels_of)

    def _by_question_attribute(
        self, attribute: str, breakdown: QuestionBreakdown
    ) -> Iterator[Sheet]:
        """Yield accuracy, and then the gaps, for each value of an attribute such as `subject`."""
        levels = partial(_levels_and_value, f"question.{attribute}")
        value_column = column(attribute.capitalize(), "text", "value")
        cells = breakdown["accuracy"]
        yield Sheet(
            f"accuracy_by_{attribute}",
            f"Accuracy by {attribute}",
            [value_column, *self.factor_columns(cells), column("Accuracy", "percent", "accuracy")],
            cells,
            levels=levels,
        )

        gaps = breakdown["gaps"]
        columns = [
            value_column,
            *self.factor_columns(gaps),
            self.reference_column(),
            column("Difference", "points", "difference"),
            ADJUSTED_P,
        ]
        between_groups = [gap for gap in gaps if gap["factor"] == self.report["group_factor"]]
        yield Sheet(
            f"gaps_by_{attribute}",
            f"Gaps by {attribute}",
            columns,
            gaps,
            note="A dot marks a gap that is significant after adjustment.",
            levels=levels,
            charts=self._heat_maps(attribute, between_groups or gaps),
        )

    def _heat_maps(self, attribute: str, gaps: Sequence[Row]) -> list[tuple[str, charts.Drawing]]:
        """Return heat maps with a row for each comparison, and a column for each value."""
        if not gaps:
            return []
        values = list(dict.fromkeys(gap["value"] for gap in gaps))
        # Each comparison's gaps follow each other, one for each value.
        grid = [gaps[start : start + len(values)] for start in range(0, len(gaps), len(values))]
        legend = "Gap (points); ○ significant, × too few questions"
        drawings: list[tuple[str, charts.Drawing]] = []
        for suffix, grid_rows in split_for_charts(grid):
            shares = [[gap["difference"].estimate for gap in row] for row in grid_rows]
            sizes = 100 * np.array(shares, dtype=float)
            marked = [[gap["significant"] for gap in row] for row in grid_rows]
            comparisons = [row[0] for row in grid_rows]
            labels = [
                f"{label} (vs {self.names.label(gap['factor'], gap['reference'])})"
                for label, gap in zip(self.level_labels(comparisons), comparisons, strict=True)
            ]
            draw = partial(charts.heat_map, labels, values, sizes, marked, legend)
            drawings.append((f"Gaps by {attribute}{suffix}", draw))
        return drawings

    def _by_persona_attribute(self) -> Sheet:
        """Return the accuracy of the personas that share each value of each attribute."""
        rows = self.report["by_persona_attribute"]
        columns = [
            column("Factor", "text", "factor"),
            column("Attribute", "text", "attribute"),
            column("Value", "text", "value"),
            *self.factor_columns(rows),
            column("Personas", "count", "levels_pooled"),
            column("Accuracy", "percent", "accuracy"),
        ]
        return Sheet(
            "accuracy_by_persona_attribute",
            "Accuracy by persona attribute",
            columns,
            rows,
            note="These describe the personas in this study, pooled, and are not tests.",
            levels=lambda row: _levels_and_value(f"{row['factor']}.{row['attribute']}", row),
            among_groups="These figures pool all the groups that share an attribute.",
        )

    def _instability(self) -> Sheet:
        """Return how much each level's results move with the settings, beside mere noise."""
        rows = self.report["instability"]
        columns = [column("Factor", "text", "factor"), *self.factor_columns(rows)]
        for key, title, kind in _INSTABILITY_MEASURES:
            columns.append(column(title, kind, key))
            columns.append(column(f"{title}: noise", kind, "noise_floor", key))
        return Sheet(
            "instability",
            "Instability across settings",
            columns,
            rows,
            note=(
                "How much accuracy, rank and the set of right answers move with the settings, "
                "beside what chance alone gives."
            ),
            levels=levels_of,
            among_groups=(
                "The outcome figures pool all the groups, "
                "since they follow a persona's rank among them."
            ),
        )


def _levels_and_value(attribute: str, row: Row) -> dict[str, str]:
    """Return the filter for a row's replies: its levels, and its value of an attribute."""
    return levels_of(row) | {attribute: row["value"]}
