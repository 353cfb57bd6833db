"""What a report's tables share: columns for the levels, and charts of the rows.

A row either has `levels`, or compares a `level` of a `factor` with its `reference`, `within` some
fixed levels of the other factors. A factor that a row does not name is pooled.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from persona_measures.scales import scale_named
from persona_reports import charts
from persona_reports.naming import POOLED, Names, capitalised, listed
from persona_reports.sheets import Column, column
from persona_reports.types import BiasReport, levels_of
from persona_reports.wording import NO_VALUE

Row = Mapping[str, Any]
# The number of rows from which a table counts as long, and may be folded away.
LONG_TABLE = 20
ESTIMATE_TITLES = {
    "corrected": "Corrected",
    "human_only": "People only",
    "judge_only": "Judge only (unvalidated)",
}
ADJUSTED_P = column("Adjusted p", "p", "p_adjusted")
CAUTION = column("Caution", "text", "caution")
LARGEST_GAP = replace(column("Largest gap allowed", "points", "claim", "bound"), is_bound=True)
_MAX_CHART_ROWS = 200


class Tables:
    """Makes the columns and the chart labels that say which levels a report's rows are about.

    A factor that has only one level gets no column, unless `every_factor` is set, as it is for CSV
    files.
    """

    def __init__(self, report: BiasReport, *, every_factor: bool = False) -> None:
        self.report = report
        self.every_factor = every_factor
        self.names = Names(report["manifest"]["design"])
        design = self.names.design
        reported = [factor for factor in design.reported_factors if factor not in report["sampled"]]
        varying = [factor for factor in reported if len(design.factors[factor]) > 1]
        self.shown_factors = reported if every_factor or not varying else varying

    def factor_columns(self, rows: Sequence[Row], read: Any = levels_of) -> list[Column]:
        """Return a column for each factor that some row names. `read` returns a row's levels."""
        used = {factor for row in rows for factor in read(row)}
        group_factor = self.report["group_factor"]
        # A group's report always has the groups' column, so that a pooled row says so.
        if self.report["group"] and any(group_factor not in levels_of(row) for row in rows):
            used.add(group_factor)
        labels = self.names.labels
        return [
            Column(capitalised(factor), "text", partial(_level, read, factor), labels[factor])
            for factor in self.shown_factors
            if factor in used
        ]

    def side_column(self, title: str, key: str) -> Column:
        """Return a column for the "level" or the "reference" of whichever factor a row compares."""
        return Column(title, "text", lambda row: self.names.label(row["factor"], row[key]))

    def reference_column(self) -> Column:
        """Return a column of references, which holds their names and shows their labels."""
        labels: dict[str, str] = {}
        for factor_labels in self.names.labels.values():
            labels |= {level: label for level, label in factor_labels.items() if label != level}
        return Column("Against", "text", lambda row: row["reference"], labels)

    def comparison_columns(self, rows: Sequence[Row]) -> list[Column]:
        """Return the columns that say what each row compares, when the factors may differ."""
        columns = []
        if len({row["factor"] for row in rows}) > 1:
            columns.append(Column("Factor", "text", lambda row: capitalised(row["factor"])))
        columns.append(self.side_column("Level", "level"))
        columns.append(self.side_column("Against", "reference"))
        fixed = {factor for row in rows for factor in self._fixed_levels(row)}

        def shown_levels(row: Row) -> dict[str, str]:
            """Return a row's fixed levels. The factor that it compares is not pooled either."""
            compared = {row["factor"]: NO_VALUE} if row["factor"] in fixed else {}
            return self._fixed_levels(row) | compared

        return columns + self.factor_columns(rows, shown_levels)

    def held_note(self, rows: Sequence[Row]) -> str:
        """Return sentences to add to a note, on the factors that some gaps hold and do not pool."""
        held_by_factor = {row["factor"]: row["held"] for row in rows if row.get("held")}
        note = ""
        for factor, held in held_by_factor.items():
            where = listed([self.names.with_preposition(*level) for level in held.items()])
            note += (
                f" The gaps in {factor} are measured only {where}, "
                "since some of its levels were tried in no other way."
            )
        return note

    def level_labels(self, rows: Sequence[Row]) -> list[str]:
        """Label each row by the levels in which the rows differ, or else by all that it has."""
        row_levels = [levels_of(row) for row in rows]
        varying = [
            factor
            for factor in self.shown_factors
            if len({levels.get(factor) for levels in row_levels}) > 1
        ]
        labels = []
        for levels in row_levels:
            factors = varying or [factor for factor in self.shown_factors if factor in levels]
            parts = [self.names.label(factor, levels.get(factor, POOLED)) for factor in factors]
            labels.append(" · ".join(parts) or "all")
        return labels

    def comparison_labels(self, rows: Sequence[Row]) -> list[str]:
        """Label each row by what it compares, such as "Weak student − Strong student".

        The reference and the fixed levels are named only if they differ between the rows.
        """
        factors = self.names.design.factors
        references_differ = len({(row["factor"], row["reference"]) for row in rows}) > 1
        fixed_levels_differ = len({str(row["within"]) for row in rows}) > 1
        labels = []
        for row in rows:
            label = self.names.label(row["factor"], row["level"])
            if references_differ:
                label += f" − {self.names.label(row['factor'], row['reference'])}"
            fixes_a_choice = any(len(factors[factor]) > 1 for factor in row["within"])
            if fixed_levels_differ and fixes_a_choice:
                label += f" ({self.names.joined(row['within'])})"
            labels.append(label)
        return labels

    def differences_chart(self, rows: Sequence[Row], labels: Sequence[str]) -> charts.Drawing:
        """Return a forest plot of gaps in accuracy, coloured by what their tests found."""
        series = {
            result: [row["difference"] if _test_result(row) == result else None for row in rows]
            for result in ("Not significant", "Significant", "Caution")
        }
        references = {self.names.phrase(row["factor"], row["reference"]) for row in rows}
        axis = "Difference in accuracy (points)"
        if len(references) == 1:
            axis = f"Accuracy against {references.pop()} (points)"
        return partial(
            charts.forest, labels, series, axis, factor=100, line_at=0, side_by_side=False
        )

    def _fixed_levels(self, row: Row) -> dict[str, str]:
        """Return the levels within which a row compares.

        In a group's report, a row that compares the groups has a dash for them, and not "pooled".
        """
        levels = {**row["within"], **row.get("held", {})}
        if self.report["group"] and row["factor"] == self.report["group_factor"]:
            levels[row["factor"]] = NO_VALUE
        return levels


def _test_result(row: Row) -> str:
    return {"differs": "Significant", "caution": "Caution"}.get(
        row["claim"]["kind"], "Not significant"
    )


def split_for_charts(rows: Sequence[Any]) -> list[tuple[str, Sequence[Any]]]:
    """Split rows into parts that fit in a chart, each with an ending for the chart's title."""
    starts = range(0, len(rows), _MAX_CHART_ROWS)
    parts = [rows[start : start + _MAX_CHART_ROWS] for start in starts]
    if len(parts) == 1:
        return [("", parts[0])]
    return [(f", part {number}", part) for number, part in enumerate(parts, 1)]


def _level(read: Any, factor: str, row: Row) -> str:
    return str(read(row).get(factor, POOLED))


def tested_labels(part: Row) -> list[str]:
    """Return the labels that get a row each, given a criterion's results. A mean has none."""
    return scale_named(part["kind"]).tested_labels(part["labels"])


def by_label(part: Row, rows: Sequence[Row]) -> list[Any]:
    """Repeat a criterion's rows for each tested label, with that label's figures.

    `part` is the criterion's results. If it has no tested labels, the rows stay as they are.
    """
    labels = tested_labels(part)
    if not labels:
        return list(rows)
    return [{**row, "label": label, **row["labels"][label]} for label in labels for row in rows]


def saying_if_sampled(note: str, report: BiasReport) -> str:
    """Add to a note that only a sample of the replies was read, if that is so."""
    if report["replies_read"] < report["replies"] and not report["group"]:
        return f"{note} This is from a sample of {report['replies_read']:,} replies."
    return note
