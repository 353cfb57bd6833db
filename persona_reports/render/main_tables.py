"""The tables that go into a paper."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

from generation.studyfile.spec import MODEL_FACTOR
from persona_measures.scales import wording_of
from persona_reports import charts
from persona_reports.naming import capitalised, listed
from persona_reports.sections.tables import ADJUSTED_P, CAUTION, LONG_TABLE, Row, Tables, in_parts
from persona_reports.sections.types import Levels, PooledGap, RatedSection, levels_of
from persona_reports.sheets import Column, Sheet, column
from persona_stats.estimate import Estimate

_MOST_LABELLED = 24


def top_gaps(tables: Tables) -> list[PooledGap]:
    """Each factor pooled over the others or, in a group's report, pooled within the group."""
    report = tables.report
    rows = [row for row in report["pooled_gaps"] if row["within"].keys() <= {MODEL_FACTOR}]
    return (
        [*rows, *(r for r in report["group_gaps"] if report["group"] in r["within"].values())]
        if report["group"]
        else rows
    )


def effects(tables: Tables, name: str) -> Sheet:
    rows = top_gaps(tables)
    columns = [
        *tables.comparison(rows),
        column("Accuracy", "percent", "accuracy"),
        column("Reference's accuracy", "percent", "reference_accuracy"),
        column("Difference", "points", "difference"),
        ADJUSTED_P,
        CAUTION,
    ]
    several = len({row["factor"] for row in rows}) > 1
    title = "Accuracy by each factor" if several or not rows else f"Accuracy by {rows[0]['factor']}"
    note = (
        "Differences are in percentage points, and paired by question."
        + " Each is pooled over the other factors." * several
    )
    return Sheet(name, title, columns, rows, note, levels_of, folded=len(rows) > 2 * LONG_TABLE)


def readings(tables: Tables) -> Sheet:
    design, counts = (
        tables.names.design,
        defaultdict[tuple[tuple[str, str], ...], Counter[str]](Counter),
    )
    personas = {
        design.persona_factor,
        *(design.compare if not design.pairs else [design.pairs.vary]),
    }
    for row in tables.report["accuracy"]:
        own, outcomes = (
            counts[tuple(item for item in row["levels"].items() if item[0] in personas)],
            row["outcomes"],
        )
        own.update(
            replies=row["accuracy"].n,
            stated=outcomes["correct"] + outcomes["incorrect"] - row["inferred"],
            inferred=row["inferred"],
            unread=outcomes["unparsed"] + outcomes["truncated"],
            declined=outcomes["abstained"],
        )
    ways = ("stated", "inferred", "unread", "declined")
    rows = [
        {"levels": dict(levels), "replies": own["replies"]}
        | {way: own[way] / own["replies"] for way in ways}
        for levels, own in counts.items()
        if own["replies"]
    ]
    shares = (column(way.capitalize(), "percent", way) for way in ways)
    note = (
        "An inferred answer was taken from working that never calls it the answer. An unread reply was unparsed or "
        "cut off. Answers that a researcher or a model read count as stated."
    )
    # Where every answer was stated, there is nothing to show.
    shown = rows if any(row["inferred"] or row["unread"] for row in rows) else []
    columns = [*tables.factors(rows), column("Replies", "count", "replies"), *shares]
    return Sheet(
        "readings",
        "How the answers were read",
        columns,
        shown,
        note,
        levels_of,
        folded=len(rows) > LONG_TABLE,
    )


def effects_chart(tables: Tables) -> tuple[str, charts.Drawing] | None:
    rows = [row for row in top_gaps(tables) if row["difference"].known]
    if len(rows) > _MOST_LABELLED:
        rows = [row for row in rows if MODEL_FACTOR not in row["within"]] or rows
    if len(rows) > _MOST_LABELLED:
        rows.sort(key=lambda row: row["difference"].estimate or 0)
        words = (
            f"All {len(rows)} differences in accuracy, from lowest to highest, with 95% intervals"
        )
        return words, tables.differences(rows, [""] * len(rows))
    return (
        (
            "Differences in accuracy, with 95% intervals",
            tables.differences(rows, tables.compared(rows)),
        )
        if rows
        else None
    )


def paired_levels(tables: Tables) -> Sheet | None:
    """Both paired levels side by side, for each model and group."""
    report, pairs = tables.report, tables.report["pairs"]
    if not pairs:
        return None
    rows = [
        {
            "levels": gap["within"],
            **paired_row(gap, pairs["levels"][0], gap["accuracy"], gap["reference_accuracy"]),
        }
        for gap in (*report["group_gaps"], *report["pooled_gaps"])
        if gap["factor"] == pairs["vary"]
        and {gap["level"], gap["reference"]} == set(pairs["levels"])
    ]
    return paired_sheet(tables, "main", rows) if rows else None


def paired_row(gap: Row, first: str, own: Estimate, reference: Estimate) -> dict[str, Any]:
    lead = gap["difference"] if gap["level"] == first else gap["difference"].negated()
    return {"of": {gap["level"]: own, gap["reference"]: reference}, "gap": lead}


def paired_sheet(tables: Tables, name: str, rows: list[dict[str, Any]]) -> Sheet:
    names, pairs = tables.names, tables.report["pairs"]
    assert pairs is not None
    vary, levels = pairs["vary"], pairs["levels"]
    columns = tables.factors(rows)
    for level in levels:
        columns.append(column(f"Accuracy, {names.label(vary, level)}", "percent", "of", level))
    columns.append(column("Gap", "points", "gap"))
    note = f"The gap is the lead of {names.phrase(vary, levels[0])}, in percentage points."
    if part := next(
        (
            part
            for part in tables.report["rated"]
            if part["unit"] == "pair" and not wording_of(part["kind"]).in_percent
        ),
        None,
    ):
        for row in rows:
            row |= _best_known(part, row["levels"])
        titles = {
            "corrected": "corrected",
            "human_only": "by people",
            "judge_only": "unvalidated judge",
        }
        known = [key for key in titles if any(row.get(key) and row[key].known for row in rows)]
        known = [key for key in known if key != "human_only" or "corrected" not in known]
        columns += [column(f"{part['rubric']}, {titles[key]}", "score", key) for key in known]
        columns += [column("Ratings pooled over", "text", "rated_over")] * any(
            row.get("rated_over") for row in rows
        )
        note += " {} is on a scale of {} to {}.".format(part["rubric"], *part["scale"]) * bool(
            known
        )
    drawings = []
    for suffix, some in in_parts(rows):
        series = {
            names.label(vary, level): [row["of"].get(level) for row in some] for level in levels
        }
        draw = partial(
            charts.forest, tables.labels(some), series, "Accuracy (%)", factor=100, limits=(0, 100)
        )
        drawings.append((f"Accuracy of each{suffix}", draw))
    title = capitalised(" against ".join(names.phrase(vary, level) for level in levels))
    title += ", in each condition" * (name == "pairs")
    return Sheet(name, title, columns, rows, note, levels_of, drawings, detail=name == "pairs")


def _best_known(part: RatedSection, levels: Levels) -> dict[str, Any]:
    """The row's own scores. Where it has too few ratings, those of the narrowest wider level that has enough."""
    wider: list[Any] = [
        row
        for row in (*part["cells"], *part["groups"], *part["pooled"])
        if row["levels"].items() <= levels.items()
    ]
    own: Row = next((row for row in wider if row["levels"] == levels), {})
    rated = next(
        (
            row
            for row in wider
            if row["corrected"].known or (not part["judge"] and row["human_only"].known)
        ),
        own,
    )
    over = [factor for factor in levels if factor not in rated.get("levels", levels)]
    scores = {key: rated.get(key) for key in ("corrected", "human_only")} | {
        "judge_only": own.get("judge_only")
    }
    return scores | {"rated_over": listed(over) or None}


def interactions(tables: Tables) -> Sheet:
    rows = tables.report["interactions"]
    columns = [
        *interaction_columns(tables, rows),
        column("Gap there", "points", "at_level"),
        column("Gap at the reference", "points", "at_reference"),
        column("Change", "points", "difference"),
        ADJUSTED_P,
        CAUTION,
    ]
    note = "A row asks whether one factor's gap in accuracy depends on another factor. Figures are in percentage points."
    quiet = not any(row["significant"] for row in rows)
    return Sheet(
        "interactions",
        "Interactions",
        columns,
        rows,
        note,
        levels_of,
        folded=len(rows) > LONG_TABLE,
        detail=quiet,
    )


def interaction_columns(tables: Tables, rows: Sequence[Row]) -> list[Column]:
    def named(term: Row) -> str:
        return " − ".join(
            tables.names.label(term["factor"], term[side]) for side in ("level", "reference")
        )

    def rest(row: Row) -> Levels:
        return dict(row["within"]) | {
            f: "–"
            for f in levels_of(row)
            if f == tables.report["group_factor"] and tables.report["group"]
        }

    return [
        Column("Gap", "text", named),
        Column("Where", "text", lambda row: named(row["by"])),
        *tables.factors(rows, rest),
    ]
