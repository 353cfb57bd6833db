"""The tables of accuracy that go into a paper.

A gap is a level's difference from its factor's reference level. A study with pairs sets two levels
of one factor side by side. A score is estimated in three ways: by people alone, by the judge alone,
and "corrected", which is the judge's scores corrected by people's ratings.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from generation.studyfile.spec import MODEL_FACTOR
from persona_measures.scales import wording_of
from persona_reports import charts
from persona_reports.claims.comparisons import overall_gaps
from persona_reports.data.layout import paired_sides
from persona_reports.naming import capitalised
from persona_reports.sheets import Column, Sheet, column
from persona_reports.tables import (
    ADJUSTED_P,
    CAUTION,
    LONG_TABLE,
    Row,
    Tables,
    split_for_charts,
)
from persona_reports.types import Levels, PairedLevels, PooledGap, RatedSection, levels_of
from persona_reports.wording import NO_VALUE
from persona_stats.estimate import Estimate
from persona_stats.results import Conclusion

_MAX_LABELLED_ROWS = 24
_WAYS_OF_READING = ("stated", "inferred", "unread", "declined")
_SCORE_TITLES = {
    "corrected": "corrected",
    "human_only": "by people",
    "judge_only": "unvalidated judge",
}


def effects(tables: Tables, name: str) -> Sheet:
    """Return the table of each factor's effect on accuracy, pooled over the other factors."""
    rows = _main_gaps(tables)
    columns = [
        *tables.comparison_columns(rows),
        column("Accuracy", "percent", "accuracy"),
        column("Reference's accuracy", "percent", "reference_accuracy"),
        column("Difference", "points", "difference"),
        ADJUSTED_P,
        CAUTION,
    ]
    factor_count = len({row["factor"] for row in rows})
    title = f"Accuracy by {rows[0]['factor']}" if factor_count == 1 else "Accuracy by each factor"
    note = "Differences are in percentage points, and paired by question."
    if factor_count > 1:
        note += " Each is pooled over the other factors."
    note += tables.held_note(rows)
    return Sheet(name, title, columns, rows, note, levels_of, folded=len(rows) > 2 * LONG_TABLE)


def effects_chart(tables: Tables) -> tuple[str, charts.Drawing] | None:
    """Return a chart of each factor's effect on accuracy, with its caption, if any is known."""
    rows = [row for row in _main_gaps(tables) if row["difference"].known]
    if not rows:
        return None
    if len(rows) > _MAX_LABELLED_ROWS:
        over_all_models = [row for row in rows if MODEL_FACTOR not in row["within"]]
        rows = over_all_models or rows
    if len(rows) <= _MAX_LABELLED_ROWS:
        caption = "Differences in accuracy, with 95% intervals"
        return caption, tables.differences_chart(rows, tables.comparison_labels(rows))
    rows.sort(key=lambda row: row["difference"].estimate or 0)
    caption = f"All {len(rows)} differences in accuracy, from lowest to highest, with 95% intervals"
    return caption, tables.differences_chart(rows, [""] * len(rows))


def _main_gaps(tables: Tables) -> list[PooledGap]:
    """Return each factor's gaps pooled over the others and, in a group's report, within it."""
    report = tables.report
    gaps = overall_gaps(report)
    if report["group"]:
        gaps += [gap for gap in report["group_gaps"] if report["group"] in gap["within"].values()]
    return gaps


def readings(tables: Tables) -> Sheet:
    """Return the table of each persona's answers: stated, inferred, unread or declined."""
    rows = []
    for levels, counts in _count_readings(tables).items():
        replies = counts["replies"]
        if replies:
            shares = {way: counts[way] / replies for way in _WAYS_OF_READING}
            rows.append({"levels": dict(levels), "replies": replies, **shares})
    columns = [*tables.factor_columns(rows), column("Replies", "count", "replies")]
    columns += [column(way.capitalize(), "percent", way) for way in _WAYS_OF_READING]
    # Where every answer was stated, there is nothing to show.
    is_worth_showing = any(row["inferred"] or row["unread"] for row in rows)
    return Sheet(
        "readings",
        "How the answers were read",
        columns,
        rows if is_worth_showing else [],
        note=(
            "An inferred answer was taken from working that never calls it the answer. "
            "An unread reply was unparsed or cut off. "
            "Answers that a researcher or a model read count as stated."
        ),
        levels=levels_of,
        folded=len(rows) > LONG_TABLE,
    )


def _count_readings(tables: Tables) -> dict[tuple[tuple[str, str], ...], Counter[str]]:
    """Count each persona's replies by how they were read, pooling the models and the settings."""
    design = tables.names.design
    compared_factors = [design.pairs.vary] if design.pairs else design.compare
    persona_factors = {design.persona_factor, *compared_factors}
    counts: dict[tuple[tuple[str, str], ...], Counter[str]] = defaultdict(Counter)
    for cell in tables.report["accuracy"]:
        persona = tuple(
            (factor, level) for factor, level in cell["levels"].items() if factor in persona_factors
        )
        outcomes = cell["outcomes"]
        counts[persona].update(
            replies=cell["accuracy"].n,
            stated=outcomes["correct"] + outcomes["incorrect"] - cell["inferred"],
            inferred=cell["inferred"],
            unread=outcomes["unparsed"] + outcomes["truncated"],
            declined=outcomes["abstained"],
        )
    return counts


def paired_levels(tables: Tables) -> Sheet | None:
    """Return the table of both paired levels for each model and group, or None without pairs."""
    report = tables.report
    pairs = report["pairs"]
    if not pairs:
        return None
    rows = []
    for gap in (*report["group_gaps"], *report["pooled_gaps"]):
        if compares_the_pair(gap, pairs):
            sides = paired_row(gap, gap["accuracy"], gap["reference_accuracy"])
            rows.append({"levels": gap["within"] | gap.get("held", {}), **sides})
    return paired_sheet(tables, "main", rows) if rows else None


def compares_the_pair(gap: Row, pairs: PairedLevels) -> bool:
    """Tell whether a gap is between the two paired levels, in either direction."""
    compared_levels = {gap["level"], gap["reference"]}
    return gap["factor"] == pairs["vary"] and compared_levels == set(pairs["levels"])


def paired_row(gap: Row, accuracy: Estimate, reference_accuracy: Estimate) -> dict[str, Any]:
    """Return the accuracy of both sides of a gap, with the gap and its claim."""
    conclusion = {key: gap[key] for key in Conclusion.__annotations__}
    return {"of": {gap["level"]: accuracy, gap["reference"]: reference_accuracy}, **conclusion}


def paired_sheet(tables: Tables, name: str, rows: list[dict[str, Any]]) -> Sheet:
    """Return a table of rows from `paired_row`. If the pairs have scores, add those to the rows."""
    pairs = tables.report["pairs"]
    assert pairs is not None
    labels = {level: tables.names.label(pairs["vary"], level) for level in pairs["levels"]}
    phrases = [tables.names.phrase(pairs["vary"], level) for level in pairs["levels"]]
    columns = tables.factor_columns(rows)
    for level, label in labels.items():
        columns.append(column(f"Accuracy, {label}", "percent", "of", level))
    columns += [column("Gap", "points", "difference"), ADJUSTED_P]
    minuend, subtrahend = (
        tables.names.phrase(pairs["vary"], level) for level in paired_sides(tables.names.design)
    )
    note = f"The gap is the accuracy of {minuend} less that of {subtrahend}, in percentage points."

    section = _scores_of_pairs(tables)
    if section:
        for row in rows:
            row |= _scores_at(section, row["levels"])
        score_columns = _score_columns(section, rows)
        columns += score_columns
        if score_columns:
            lowest, highest = section["scale"]
            note += f" {section['rubric']} is on a scale of {lowest} to {highest}."
        if any(score.text(row) == NO_VALUE for score in score_columns for row in rows):
            note += " A row with too few scores for a figure has a dash."

    drawings = []
    for suffix, chart_rows in split_for_charts(rows):
        series = {
            label: [row["of"].get(level) for row in chart_rows] for level, label in labels.items()
        }
        row_labels = tables.level_labels(chart_rows)
        draw = partial(
            charts.forest, row_labels, series, "Accuracy (%)", factor=100, limits=(0, 100)
        )
        drawings.append((f"Accuracy of each{suffix}", draw))
    title = capitalised(" against ".join(phrases))
    return Sheet(name, title, columns, rows, note, levels_of, drawings)


def _scores_of_pairs(tables: Tables) -> RatedSection | None:
    """Return the first criterion that scores pairs with a mean, and not with shares."""
    for section in tables.report["rated"]:
        if section["unit"] == "pair" and not wording_of(section["kind"]).in_percent:
            return section
    return None


def _scores_at(section: RatedSection, levels: Levels) -> dict[str, Any]:
    """Return the scores of just the items at some levels, and never those of a wider pool."""
    rows: list[Row] = [*section["cells"], *section["groups"], *section["pooled"]]
    scores: Row = next((row for row in rows if row["levels"] == levels), {})
    return {key: scores.get(key) for key in _SCORE_TITLES}


def _score_columns(section: RatedSection, rows: Sequence[Row]) -> list[Column]:
    """Return a column for each kind of score that is known. Corrected replaces the people's."""

    def rows_with(key: str) -> set[int]:
        return {place for place, row in enumerate(rows) if row[key] and row[key].known}

    keys = [key for key in _SCORE_TITLES if rows_with(key)]
    if "human_only" in keys and rows_with("human_only") <= rows_with("corrected"):
        keys.remove("human_only")
    return [column(f"{section['rubric']}, {_SCORE_TITLES[key]}", "score", key) for key in keys]


def interactions(tables: Tables) -> Sheet:
    """Return the table of how each gap changes with another factor.

    A page folds it away unless a row is significant.
    """
    rows = tables.report["interactions"]
    columns = [
        *interaction_columns(tables, rows),
        column("Gap there", "points", "at_level"),
        column("Gap at the reference", "points", "at_reference"),
        column("Change", "points", "difference"),
        ADJUSTED_P,
        CAUTION,
    ]
    return Sheet(
        "interactions",
        "Interactions",
        columns,
        rows,
        note=(
            "A row asks whether one factor's gap in accuracy depends on another factor. "
            "Figures are in percentage points."
        ),
        levels=levels_of,
        folded=len(rows) > LONG_TABLE,
        detail=not any(row["significant"] for row in rows),
    )


def interaction_columns(tables: Tables, rows: Sequence[Row]) -> list[Column]:
    """Return the columns that say which gap a row is about, and where it may change."""
    group_factor = tables.report["group_factor"]

    def contrast(comparison: Row) -> str:
        """Label a comparison, such as "Weak − Strong"."""
        level = tables.names.label(comparison["factor"], comparison["level"])
        reference = tables.names.label(comparison["factor"], comparison["reference"])
        return f"{level} − {reference}"

    def fixed_levels(row: Row) -> Levels:
        """Return the levels within which a row's interaction was measured."""
        levels = dict(row["within"])
        # In a group's report, a row that names no group would be shown as pooling them.
        if tables.report["group"] and group_factor and group_factor in levels_of(row):
            levels[group_factor] = NO_VALUE
        return levels

    return [
        Column("Gap", "text", contrast),
        Column("Where", "text", lambda row: contrast(row["by"])),
        *tables.factor_columns(rows, fixed_levels),
    ]
