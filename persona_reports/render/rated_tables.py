"""The tables of each rated criterion."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from persona_measures.scales import wording_of
from persona_reports import charts
from persona_reports.render.main_tables import interaction_columns
from persona_reports.sections.tables import (
    ADJUSTED_P,
    CAUTION,
    ESTIMATE_TITLES,
    Row,
    Tables,
    by_label,
    in_parts,
    tested_labels,
)
from persona_reports.sections.types import RatedSection, levels_of
from persona_reports.sheets import Sheet, column
from persona_reports.wording import styles_for

_LABEL = column("Label", "text", "label")


def _what_the_figures_are(tables: Tables, part: RatedSection) -> str:
    if lead := part.get("lead"):
        first, second = (
            tables.names.phrase(lead["factor"], level)
            for level in (lead["level"], lead["reference"])
        )
        return (
            f"The figures are the win rate of {first} against {second}, with a tie counting half."
        )
    lowest, highest = part["scale"]
    return wording_of(part["kind"]).figures_note.format(lowest=lowest, highest=highest)


def rated_sheets(tables: Tables) -> Iterator[Sheet]:
    for index, part in enumerate(tables.report["rated"]):
        name, title = "contrast" if index == 0 else f"rubric_{index + 1}", part["rubric"]
        sheet = partial(Sheet, levels=levels_of, criterion=part["criterion"])
        wording = wording_of(part["kind"])
        label_columns = [_LABEL] if tested_labels(part) else []
        means, shifts = (
            [
                *label_columns,
                *(column(text, style, key) for key, text in ESTIMATE_TITLES.items()),
            ]
            for style in styles_for(part["kind"])
        )
        rows: list[Any] = by_label(part, part["groups"])
        if not all(row["corrected"].known for row in rows) and len(tables.names.design.models) > 1:
            rows += [
                row
                for row in by_label(part, part["pooled"])
                if row["corrected"].known and row not in rows
            ]
        if wording.even is not None:
            # Whether either side leads over all the items matters in itself.
            rows += [row for row in part["pooled"][-1:] if row not in rows and len(rows) > 1]
        note = _what_the_figures_are(tables, part)
        note += (
            " The corrected figure is what this study's raters would give all the items. It needs ten rated questions."
            * bool(part["judge"])
        )
        yield sheet(
            f"{name}_groups",
            title,
            [*tables.factors(rows), *means],
            rows,
            note,
            charts=rated_charts(tables, part, rows),
        )
        note = "Only people's ratings can make a difference significant; the judge alone cannot."
        if wording.in_percent:
            note += " Differences are in percentage points."
        rows, tests = (
            [row for row in part["gaps"] if row["factor"] == tables.report["group_factor"]],
            [*shifts, ADJUSTED_P, CAUTION],
        )
        columns = [*tables.factors(rows), tables.against(), *tests]
        yield sheet(f"{name}_gaps", f"{title}: differences between the groups", columns, rows, note)
        rows = [row for row in part["gaps"] if row["factor"] != tables.report["group_factor"]]
        yield sheet(
            f"{name}_effects",
            f"{title}: differences by each factor",
            [*tables.comparison(rows), *tests],
            rows,
            note,
        )
        columns = [*interaction_columns(tables, part["interactions"]), *tests]
        yield sheet(
            f"{name}_interactions",
            f"{title}: interactions",
            columns,
            part["interactions"],
            note,
            detail=True,
        )
        if len(part["cells"]) > len(part["groups"]):
            rows = by_label(part, part["cells"])
            yield sheet(
                name,
                f"{title} in each condition",
                [*tables.factors(rows), *means],
                rows,
                detail=True,
            )
        columns = [*tables.factors(rows := list(part["cell_gaps"])), tables.against(), *tests]
        yield sheet(
            f"{name}_cell_gaps",
            f"{title}: differences in each condition",
            columns,
            rows,
            note,
            detail=True,
        )


def rated_charts(
    tables: Tables, part: RatedSection, rows: Sequence[Row]
) -> list[tuple[str, charts.Drawing]]:
    drawings: list[tuple[str, charts.Drawing]] = []
    wording = wording_of(part["kind"])
    for suffix, some in in_parts(
        [row for row in rows if any(row[key].known for key in ESTIMATE_TITLES)]
    ):
        series = {title: [row[key] for row in some] for key, title in ESTIMATE_TITLES.items()}
        labels, axis = tables.labels(some), part["rubric"]
        draw = partial(charts.forest, labels, series, axis, limits=part["scale"])
        if wording.in_percent:
            labels = [
                f"{name}: {row['label']}" if "label" in row else name
                for name, row in zip(labels, some, strict=True)
            ]
            even = None if wording.even is None else 100 * wording.even
            draw = partial(
                charts.forest,
                labels,
                series,
                f"{axis} (%)",
                factor=100,
                limits=(0, 100),
                line_at=even,
            )
        drawings.append((f"{part['rubric']}, with 95% intervals{suffix}", draw))
    return drawings
