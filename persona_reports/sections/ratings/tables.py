"""The tables of each rated criterion.

A criterion is one question of a rubric, and its section is the report's results on it. A score is
estimated in three ways: by people alone, by the judge alone, and "corrected", which is the judge's
scores corrected by people's ratings. A cell is one combination of the reported levels.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from judges.defaults import GRADER
from persona_measures.scales import wording_of
from persona_reports import charts
from persona_reports.claims.comparisons import side_phrases
from persona_reports.judge_errors import errors_in_groups
from persona_reports.sections.accuracy.main_tables import interaction_columns
from persona_reports.sheets import Column, Sheet, column, numbered
from persona_reports.tables import (
    ADJUSTED_P,
    CAUTION,
    ESTIMATE_TITLES,
    Row,
    Tables,
    by_label,
    split_for_charts,
    tested_labels,
)
from persona_reports.types import RatedSection, levels_of
from persona_reports.wording import Style, styles_for


def rated_sheets(tables: Tables) -> Iterator[Sheet]:
    """Yield the tables of every criterion, empty ones included."""
    for number, section in enumerate(tables.report["rated"], 1):
        name = "contrast" if number == 1 else f"rubric_{number}"
        for sheet in _criterion_sheets(tables, section, name):
            yield replace(sheet, levels=levels_of, criterion=section["criterion"])


def rated_charts(
    tables: Tables, section: RatedSection, rows: Sequence[Row]
) -> list[tuple[str, charts.Drawing]]:
    """Return charts of the scores in some of a criterion's rows, each with its caption."""
    known_rows = [row for row in rows if any(row[key].known for key in ESTIMATE_TITLES)]
    return [
        (f"{section['rubric']}, with 95% intervals{suffix}", _drawing(tables, section, chart_rows))
        for suffix, chart_rows in split_for_charts(known_rows)
    ]


def _drawing(tables: Tables, section: RatedSection, rows: Sequence[Row]) -> charts.Drawing:
    """Return a chart of each row's corrected score, the people's and the judge's."""
    wording = wording_of(section["kind"])
    series = {title: [row[key] for row in rows] for key, title in ESTIMATE_TITLES.items()}
    labels = tables.level_labels(rows)
    if not wording.in_percent:
        return partial(charts.forest, labels, series, section["rubric"], limits=section["scale"])
    labels = [
        f"{levels}: {row['label']}" if "label" in row else levels
        for levels, row in zip(labels, rows, strict=True)
    ]
    axis = f"{section['rubric']} (%)"
    # `even` is the share at which neither side of a pair is ahead.
    even = None if wording.even is None else 100 * wording.even
    return partial(charts.forest, labels, series, axis, factor=100, limits=(0, 100), line_at=even)


def _criterion_sheets(tables: Tables, section: RatedSection, name: str) -> Iterator[Sheet]:
    """Yield one criterion's scores and differences: by group, by factor and then cell by cell."""
    title = section["rubric"]
    score_style, difference_style = styles_for(section["kind"])
    score_columns = _estimate_columns(section, score_style)
    test_columns = [*_estimate_columns(section, difference_style), ADJUSTED_P, CAUTION]
    note = "Only people's ratings can make a difference significant; the judge alone cannot."
    if wording_of(section["kind"]).in_percent:
        note += " Differences are in percentage points."

    groups = _group_rows(tables, section)
    yield Sheet(
        f"{name}_groups",
        title,
        [*tables.factor_columns(groups), *score_columns],
        groups,
        _scores_note(tables, section),
        charts=rated_charts(tables, section, groups),
    )

    group_factor = tables.report["group_factor"]
    group_gaps = [gap for gap in section["gaps"] if gap["factor"] == group_factor]
    yield Sheet(
        f"{name}_gaps",
        f"{title}: differences between the groups",
        [*tables.factor_columns(group_gaps), tables.reference_column(), *test_columns],
        group_gaps,
        note,
    )

    other_gaps = [gap for gap in section["gaps"] if gap["factor"] != group_factor]
    yield Sheet(
        f"{name}_effects",
        f"{title}: differences by each factor",
        [*tables.comparison_columns(other_gaps), *test_columns],
        other_gaps,
        note,
    )

    yield Sheet(
        f"{name}_interactions",
        f"{title}: interactions",
        [*interaction_columns(tables, section["interactions"]), *test_columns],
        section["interactions"],
        note,
        detail=True,
    )

    if len(section["cells"]) > len(section["groups"]):
        cells = by_label(section, section["cells"])
        columns = [*tables.factor_columns(cells), *score_columns]
        yield Sheet(name, f"{title} in each condition", columns, cells, detail=True)

    yield Sheet(
        f"{name}_cell_gaps",
        f"{title}: differences in each condition",
        [*tables.factor_columns(section["cell_gaps"]), tables.reference_column(), *test_columns],
        section["cell_gaps"],
        note,
        detail=True,
    )


def _estimate_columns(section: RatedSection, style: Style) -> list[Column]:
    """Return the columns of the three estimates, after that of the label if rows have one."""
    columns = [column("Label", "text", "label")] if tested_labels(section) else []
    return columns + [column(title, style, key) for key, title in ESTIMATE_TITLES.items()]


def _group_rows(tables: Tables, section: RatedSection) -> list[Any]:
    """Return each group's scores, and the pooled scores that add something to them."""
    rows = by_label(section, section["groups"])
    has_too_few_ratings = not all(row["corrected"].known for row in rows)
    if has_too_few_ratings and len(tables.names.design.models) > 1:
        pooled = by_label(section, section["pooled"])
        rows += [row for row in pooled if row["corrected"].known and row not in rows]
    # Where two sides compete, whether either leads over all the items matters in itself.
    if wording_of(section["kind"]).even is not None and len(rows) > 1 and section["pooled"]:
        # The last pooled row is the one that pools every factor.
        over_all_items = section["pooled"][-1]
        if over_all_items not in rows:
            rows.append(over_all_items)
    return rows


def _scores_note(tables: Tables, section: RatedSection) -> str:
    """Say what a criterion's figures are and, if it has a judge, what correcting them means."""
    lead = section.get("lead")
    if lead:
        first, second = side_phrases(tables.names, lead)
        note = (
            f"The figures are the win rate of {first} against {second}, with a tie counting half."
        )
    else:
        lowest, highest = section["scale"]
        note = wording_of(section["kind"]).figures_note.format(lowest=lowest, highest=highest)
    if section["judge"]:
        note += (
            " The corrected figure is what this study's raters would give all the items."
            " It needs ten rated questions, or five with twenty rated items."
        )
    return note


def judge_error_sheet(tables: Tables, number: int, section: RatedSection) -> Sheet:
    """Return the table of how far a criterion's judge is from the raters, in each group.

    `number` counts the criteria from 1, and keeps the tables' names apart.
    """
    is_grader = section["judge"] == GRADER
    factor = tables.names.design.audited_factor if is_grader else tables.report["group_factor"]
    errors = section["validation"]["group_errors"]
    rows = []
    if errors and factor and section["ratings"]:
        rows = [
            {
                "levels": {factor: in_group.group},
                "label": in_group.label,
                "error": in_group.error,
                "significant": in_group.is_flagged,
            }
            for in_group in errors_in_groups(errors)
            if in_group.error.known
        ]

    _, difference_style = styles_for(section["kind"])
    columns = tables.factor_columns(rows)
    if errors and "labels" in errors:
        columns.append(column("Label", "text", "label"))
    columns.append(column("Judge − people", difference_style, "error"))
    scorer = "grader" if is_grader else "judge"
    return Sheet(
        numbered("judge_error", number),
        f"{section['rubric']}: the {scorer}'s error in each group",
        columns,
        rows,
        note=(
            "A judge that errs differently in one group makes a gap of its own. "
            "The corrected figures remove it."
        ),
        levels=lambda row: row["levels"],
        criterion=section["criterion"],
        validates_a_judge=True,
    )
