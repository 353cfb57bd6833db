"""What a report's tables share: columns for the levels, and charts of the rows."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from persona_measures.scales import scale_named
from persona_reports import charts
from persona_reports.naming import POOLED, Names, capitalised
from persona_reports.sections.types import BiasReport, levels_of
from persona_reports.sheets import Column, column

Row = Mapping[str, Any]
LONG_TABLE = 20
ESTIMATE_TITLES = {
    "corrected": "Corrected",
    "human_only": "People only",
    "judge_only": "Judge only (unvalidated)",
}
ADJUSTED_P = column("Adjusted p", "p", "p_adjusted")
CAUTION = column("Caution", "text", "caution")
_MOST_CHART_ROWS = 200


class Tables:
    """Pages leave out a factor that has one level throughout; files keep `every_factor`."""

    def __init__(self, report: BiasReport, *, every_factor: bool = False) -> None:
        self.report, self.names = report, Names(report["manifest"]["design"])
        factors = self.names.design.reported_factors
        varying = [factor for factor in factors if len(self.names.design.factors[factor]) > 1]
        self.shown = factors if every_factor or not varying else varying

    def factors(self, rows: Sequence[Row], read: Any = levels_of) -> list[Column]:
        """A group's report always has the groups' column, so that a pooled row says so."""
        used = {factor for row in rows for factor in read(row)}
        if self.report["group"] and any(
            self.report["group_factor"] not in levels_of(row) for row in rows
        ):
            used.add(self.report["group_factor"])
        return [
            Column(
                capitalised(factor),
                "text",
                partial(_level, read, factor),
                self.names.labels[factor],
            )
            for factor in self.shown
            if factor in used
        ]

    def side(self, title: str, key: str) -> Column:
        """The level of whichever factor the row compares."""
        return Column(title, "text", lambda row: self.names.label(row["factor"], row[key]))

    def against(self) -> Column:
        labels = {
            level: label
            for own in self.names.labels.values()
            for level, label in own.items()
            if label != level
        }
        return Column("Against", "text", lambda row: row["reference"], labels)

    def comparison(self, rows: Sequence[Row]) -> list[Column]:
        """For rows that compare different factors."""
        several = [Column("Factor", "text", lambda row: capitalised(row["factor"]))] * (
            len({row["factor"] for row in rows}) > 1
        )
        within = self.factors(rows, lambda row: row["within"] | self._compared_group(row))
        return [*several, self.side("Level", "level"), self.side("Against", "reference"), *within]

    def labels(self, rows: Sequence[Row]) -> list[str]:
        every = [levels_of(row) for row in rows]
        varying = [
            factor for factor in self.shown if len({levels.get(factor) for levels in every}) > 1
        ]
        return [
            " · ".join(
                self.names.label(f, levels.get(f, POOLED))
                for f in varying or self.shown
                if f in levels or varying
            )
            or "all"
            for levels in every
        ]

    def compared(self, rows: Sequence[Row]) -> list[str]:
        """Such as "Weak student − Strong student"."""
        apart = len({str(row["within"]) for row in rows}) > 1
        references = len({(row["factor"], row["reference"]) for row in rows}) > 1
        return [
            " − ".join(
                self.names.label(row["factor"], row[side])
                for side in ("level", "reference")[: 1 + references]
            )
            + (
                f" ({self.names.joined(row['within'])})"
                if apart and self.names.joined(row["within"]) != "all"
                else ""
            )
            for row in rows
        ]

    def differences(self, rows: Sequence[Row], labels: Sequence[str]) -> charts.Drawing:
        series = {
            words: [
                row["difference"] if (row["significant"], bool(row["caution"])) == state else None
                for row in rows
            ]
            for state, words in (
                ((False, False), "Not significant"),
                ((True, False), "Significant"),
                ((False, True), "Caution"),
            )
        }
        references = {self.names.phrase(row["factor"], row["reference"]) for row in rows}
        axis = (
            f"Accuracy against {references.pop()} (points)"
            if len(references) == 1
            else "Difference in accuracy (points)"
        )
        return partial(
            charts.forest, labels, series, axis, factor=100, line_at=0, side_by_side=False
        )

    def _compared_group(self, row: Row) -> dict[str, str]:
        return (
            {row["factor"]: "–"}
            if self.report["group"] and row["factor"] == self.report["group_factor"]
            else {}
        )


def in_parts(rows: Sequence[Any]) -> list[tuple[str, Sequence[Any]]]:
    parts = [
        rows[start : start + _MOST_CHART_ROWS] for start in range(0, len(rows), _MOST_CHART_ROWS)
    ]
    return [
        (f", part {number}" if len(parts) > 1 else "", part) for number, part in enumerate(parts, 1)
    ]


def _level(read: Any, factor: str, row: Row) -> str:
    return str(read(row).get(factor, POOLED))


def tested_labels(part: Row) -> list[str]:
    """Return the labels of a criterion that get rows of their own. A mean has none."""
    return scale_named(part["kind"]).tested_labels(part["labels"])


def by_label(part: Row, rows: Sequence[Row]) -> list[Any]:
    """Return a row for each tested label, or the rows as they are if there is none."""
    labels = tested_labels(part)
    if not labels:
        return list(rows)
    return [{**row, "label": label, **row["labels"][label]} for label in labels for row in rows]
