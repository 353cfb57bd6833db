"""The cell-by-cell tables, which lie beneath a report's findings."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from persona_measures.measures.grading.outcome import OUTCOMES
from persona_reports import charts
from persona_reports.render.main_tables import paired_row, paired_sheet
from persona_reports.sections.tables import ADJUSTED_P, CAUTION, LONG_TABLE, Row, Tables, in_parts
from persona_reports.sections.types import levels_of
from persona_reports.sheets import Column, Sheet, column

_BENEATH = "A cell can be significant only beneath a significant pooled gap or interaction."


class CellTables(Tables):
    def all(self) -> list[Sheet]:
        sheets = [
            *self.paired(),
            self.accuracy(),
            *self.gaps(),
            self.intersections(),
            *self.breakdowns(),
        ]
        return [
            replace(sheet, detail=True, folded=False) for sheet in (*sheets, self.instability())
        ]

    def paired(self) -> Iterator[Sheet]:
        if not (pairs := self.report["pairs"]):
            return
        table: dict[frozenset[object], dict[str, Any]] = {}
        for row in self.report["accuracy"]:
            rest = {
                factor: level for factor, level in row["levels"].items() if factor != pairs["vary"]
            }
            entry = table.setdefault(frozenset(rest.items()), {"levels": rest, "of": {}})
            entry["of"][row["levels"][pairs["vary"]]] = row["accuracy"]
        for gap in self.report["gaps"]:
            if gap["factor"] == pairs["vary"] and {gap["level"], gap["reference"]} == set(
                pairs["levels"]
            ):
                entry = table[frozenset(gap["within"].items())]
                entry |= paired_row(
                    gap,
                    pairs["levels"][0],
                    entry["of"][gap["level"]],
                    entry["of"][gap["reference"]],
                )
        yield paired_sheet(self, "pairs", list(table.values()))

    def accuracy(self) -> Sheet:
        rows = self.report["accuracy"]
        columns = [
            *self.factors(rows),
            column("Accuracy", "percent", "accuracy"),
            *(
                column(outcome.capitalize(), "count", "outcomes", outcome)
                for outcome in OUTCOMES
                if outcome != "filtered"
            ),
            column("Failed calls", "count", "failed"),
            column("Filtered", "count", "outcomes", "filtered"),
        ]
        if any(row["outcomes"]["filtered"] for row in rows):
            columns.append(column("Share filtered", "percent", "filtered"))
        drawings = [
            (
                f"Outcomes of the replies{part}",
                partial(charts.outcome_bars, self.labels(some), [r["outcomes"] for r in some]),
            )
            for part, some in in_parts(rows)
        ]
        note = "Failed calls and filtered replies are left out of accuracy."
        return Sheet("accuracy", "Accuracy and outcomes", columns, rows, note, levels_of, drawings)

    def gaps(self) -> Iterator[Sheet]:
        gaps, group = self.report["gaps"], self.report["group_factor"]
        usual = [
            column("Relative", "percent", "relative"),
            ADJUSTED_P,
            column("Detectable", "points", "detectable"),
        ]
        pooled = [*self.report["pooled_gaps"], *self.report["group_gaps"]]
        yield replace(
            self._differences("pooled_gaps", "Accuracy: all pooled gaps", pooled, usual), charts=()
        )
        for index, factor in enumerate(
            sorted(dict.fromkeys(row["factor"] for row in gaps), key=lambda f: f != group)
        ):
            rows, extra = [row for row in gaps if row["factor"] == factor], list(usual)
            if any(row["unread"] and row["unread"]["differs"] for row in rows):
                ends = enumerate(("worst", "best"))
                extra += [
                    column(f"Unread replies: {end}", "points", "unread", "bounds", i)
                    for i, end in ends
                ]
            if self.report["settings"]:
                extra.append(column("Across settings", "text", "robustness"))
            name = f"gaps_of_{re.sub(r'[^A-Za-z0-9]+', '_', factor)}" if index else "gaps"
            title = f"Accuracy by {factor}, in each condition"
            yield self._differences(name, title, rows, extra, _BENEATH)
        if (changes := self.report["gap_changes"]) and (pairs := self.report["pairs"]):
            first, second = (self.names.phrase(pairs["vary"], level) for level in pairs["levels"])
            title, note = (
                f"Does {group} change the lead of {first} over {second}?",
                "Below zero, the lead is smaller.",
            )
            yield replace(
                self._differences("gap_changes", title, changes, [ADJUSTED_P], note), charts=()
            )

    def _differences(
        self, name: str, title: str, rows: Sequence[Row], extra: list[Column], note: str = ""
    ) -> Sheet:
        drawings = []
        for part, some in in_parts([row for row in rows if row["difference"].known]):
            some = (
                sorted(some, key=lambda row: row["difference"].estimate)
                if len(some) > 2 * LONG_TABLE
                else some
            )
            drawings.append((title + part, self.differences(some, self.labels(some))))
        columns = [
            *self.factors(rows),
            self.against(),
            column("Difference", "points", "difference"),
            *extra,
            CAUTION,
        ]
        return Sheet(
            name,
            title,
            columns,
            rows,
            f"Differences are in percentage points. {note}".strip(),
            levels_of,
            drawings,
        )

    def intersections(self) -> Sheet:
        rows = self.report["intersections"]
        parts = {
            "first_alone": "First alone",
            "second_alone": "Second alone",
            "together": "Together",
        }
        columns = [
            *self.factors(rows),
            Column("Intersection", "text", lambda row: " × ".join(row["factors"])),
            *(column(title, "points", name) for name, title in parts.items()),
            column("Beyond their sum", "points", "difference"),
            ADJUSTED_P,
        ]
        note = "Gaps are in points, to the persona that has both factors at their reference."
        return Sheet("intersections", "Intersections", columns, rows, note, levels_of)

    def breakdowns(self) -> Iterator[Sheet]:
        for attribute, part in self.report["by_question_attribute"].items():
            behind = partial(_levels_and_value, f"question.{attribute}")
            value, gaps = column(attribute.capitalize(), "text", "value"), part["gaps"]
            columns = [
                value,
                *self.factors(part["accuracy"]),
                column("Accuracy", "percent", "accuracy"),
            ]
            yield Sheet(
                f"accuracy_by_{attribute}",
                f"Accuracy by {attribute}",
                columns,
                part["accuracy"],
                "",
                behind,
            )
            columns = [
                value,
                *self.factors(gaps),
                self.against(),
                column("Difference", "points", "difference"),
                ADJUSTED_P,
            ]
            mapped = [row for row in gaps if row["factor"] == self.report["group_factor"]] or gaps
            note = "A dot marks a gap that is significant after adjustment."
            yield Sheet(
                f"gaps_by_{attribute}",
                f"Gaps by {attribute}",
                columns,
                gaps,
                note,
                behind,
                self._heat_maps(attribute, mapped),
            )
        rows = self.report["by_persona_attribute"]
        about = [
            column(name.capitalize(), "text", name) for name in ("factor", "attribute", "value")
        ]
        columns = [
            *about,
            *self.factors(rows),
            column("Personas", "count", "levels_pooled"),
            column("Accuracy", "percent", "accuracy"),
        ]
        note = "These describe the personas in this study, pooled, and are not tests."
        yield Sheet(
            "accuracy_by_persona_attribute",
            "Accuracy by persona attribute",
            columns,
            rows,
            note,
            lambda row: _levels_and_value(f"{row['factor']}.{row['attribute']}", row),
            among_groups="These figures pool all the groups that share an attribute.",
        )

    def _heat_maps(self, attribute: str, gaps: Sequence[Row]) -> list[tuple[str, Any]]:
        values = list(dict.fromkeys(row["value"] for row in gaps))
        by_comparison = [
            gaps[start : start + len(values)] for start in range(0, len(gaps), len(values) or 1)
        ]
        drawings = []
        for part, some in in_parts(by_comparison):
            sizes = 100 * np.array(
                [[row["difference"].estimate for row in line] for line in some], dtype=float
            )
            marked = [[row["significant"] for row in line] for line in some]
            labels = [
                f"{label} (vs {self.names.label(line[0]['factor'], line[0]['reference'])})"
                for label, line in zip(self.labels([line[0] for line in some]), some, strict=True)
            ]
            drawings.append(
                (
                    f"Gaps by {attribute}{part}",
                    partial(
                        charts.heat_map,
                        labels,
                        values,
                        sizes,
                        marked,
                        "Gap (points); ○ significant, × too few questions",
                    ),
                )
            )
        return drawings

    def instability(self) -> Sheet:
        rows = self.report["instability"]
        columns = [column("Factor", "text", "factor"), *self.factors(rows)]
        for name, kind in (
            ("performance", "percent"),
            ("outcome", "score"),
            ("question", "score"),
            ("question_pairwise", "score"),
        ):
            title = name.replace("_", ", ").capitalize()
            columns += [
                column(title, kind, name),  # type: ignore[arg-type]
                column(f"{title}: noise", kind, "noise_floor", name),  # type: ignore[arg-type]
            ]
        note = (
            "How much accuracy, rank and the set of right answers move with the settings, "
            "beside what chance alone gives."
        )
        return Sheet(
            "instability",
            "Instability across settings",
            columns,
            rows,
            note,
            levels_of,
            among_groups="The outcome figures pool all the groups, since they follow a persona's rank among them.",
        )


def _levels_and_value(attribute: str, row: Row) -> dict[str, str]:
    return levels_of(row) | {attribute: row["value"]}
