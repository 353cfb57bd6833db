"""Whether a student prompt creates wrong answers, and whether a tutored student learns or copies."""

from functools import partial

import numpy as np

from persona_reports import charts
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    MODEL,
    Results,
    Row,
    about,
    labelled,
    own_levels,
    plain_cells,
    tested_together,
    verdict_of,
)
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sections.claims import Claim, claim, stands_out
from persona_reports.sections.gaps import by_question, gap, paired
from persona_reports.sheets import Sheet, column
from persona_reports.wording import in_points

LEARNS, COPIES, NO_EFFECT = (
    "carries over to the twin",
    "helps only on the problem discussed",
    "no gain found",
)
UNCLEAR = "unclear"
_ASKED = ("discussed", "twin")


@analysis("extra-errors")
def extra_errors(outcomes: StoredStudyData) -> Results:
    reference, rows, drawings = outcomes.design.reference(outcomes.design.persona_factor), [], []
    for model, keys in plain_cells(outcomes).items():
        grids, points = (
            {name: outcomes.grid(outcomes.cells[key], "correct") for name, key in keys.items()},
            {},
        )
        for persona in (name for name in keys if name != reference and reference in keys):
            cell, base = outcomes.cells[keys[persona]], outcomes.cells[keys[reference]]
            wrong = paired(
                outcomes.grid(cell, "incorrect") - outcomes.grid(base, "incorrect"), cell
            )
            rows.append(
                about(outcomes, model, persona)
                | {
                    "difference": paired(grids[reference] - grids[persona], cell),
                    "incorrect": wrong,
                }
                | verdict_of(outcomes.main_test(keys[persona], keys[reference]) or {})
            )
            both = np.column_stack([by_question(grids[reference]), by_question(grids[persona])])
            points[persona] = both[~np.isnan(both).any(axis=1)]
        draw = partial(
            charts.scatter,
            points,
            f"Share right with {reference} ({model})",
            "Share right in the role",
            diagonal=True,
        )
        drawings.append((f"Each problem with and without the role, {model}", draw))
    series = {"": [row["difference"] for row in rows]}
    drawings.insert(
        0,
        (
            "Extra wrong answers",
            partial(
                charts.forest,
                labelled(rows, "persona"),
                series,
                "Extra wrong answers per 100 problems",
                factor=100,
                line_at=0,
            ),
        ),
    )
    columns = [
        MODEL,
        column("Student", "text", "persona"),
        column("Extra wrong answers per 100", "points", "difference"),
        ADJUSTED_P,
    ]
    columns.append(column("Of those, a wrong number given", "points", "incorrect"))
    note = (
        "Any reply that is not right counts as wrong. In the scatter plot, a point under the diagonal is a problem "
        "that the role made worse, and a larger point stands for several problems."
    )
    yield Sheet(
        "extra_errors",
        "Does the prompt create wrong answers?",
        columns,
        rows,
        note,
        own_levels,
        drawings,
    )


@analysis("transfer")
def transfer(outcomes: StoredStudyData) -> Results:
    attributes, title = outcomes.question_attributes(), "Learning or copying?"
    if not {"family", "asked"} <= attributes.keys():
        yield Sheet(
            "transfer",
            title,
            [],
            [],
            "It needs questions with the columns 'family' and 'asked' (discussed or twin).",
        )
        return
    reference, families = (
        outcomes.design.reference(outcomes.design.persona_factor),
        attributes["family"],
    )
    places = [
        (model, family, move, keys)
        for model, keys in plain_cells(outcomes).items()
        for family in (np.unique(families) if reference in keys else ())
        for move in keys
    ]
    chosen = {
        (f, asked): (families == f) & (attributes["asked"] == asked)
        for f in set(families)
        for asked in _ASKED
    }
    family_of_tests = [
        gap(outcomes, [keys[move], keys[reference]], questions=chosen[family, asked])
        for _, family, move, keys in places
        for asked in (_ASKED if move != reference else ())
    ]
    tests, rows = iter(tested_together(family_of_tests)), []
    for model, family, move, keys in places:
        cell, row = outcomes.cells[keys[move]], about(outcomes, model, move) | {"family": family}
        row["levels"]["question.family"] = family
        for asked in _ASKED:
            accuracy = cell.where(chosen[family, asked][cell.questions]).share("correct")
            row[asked] = {"accuracy": accuracy, **(next(tests) if move != reference else {})}
        rows.append(row)
    for row in (row for row in rows if row["persona"] != reference):
        gained = next((asked for asked in reversed(_ASKED) if gained_on(row[asked])), None)
        reading = (
            UNCLEAR
            if gained and row[gained]["caution"]
            else {"twin": LEARNS, "discussed": COPIES, None: NO_EFFECT}[gained]
        )
        row["reading"] = reading
        if gained:
            yield _transfer_claim(outcomes, row, gained)
    columns = [
        MODEL,
        column("Problems", "text", "family"),
        column("Tutor's move", "text", "persona"),
    ]
    columns += [column(f"Accuracy, {asked}", "percent", asked, "accuracy") for asked in _ASKED]
    columns += [
        column("Gain on the twin", "points", "twin", "difference"),
        column("Reading", "text", "reading"),
    ]
    series = {
        name: [row[asked]["accuracy"] for row in rows]
        for name, asked in (("The problem discussed", "discussed"), ("Its twin", "twin"))
    }
    draw = partial(
        charts.forest,
        labelled(rows, "family", "persona"),
        series,
        "Accuracy (%)",
        factor=100,
        limits=(0, 100),
    )
    yield Sheet(
        "transfer",
        title,
        columns,
        rows,
        f"Gains are in percentage points, against {outcomes.names.phrase(outcomes.design.persona_factor, reference)}.",
        own_levels,
        [(title, draw)],
    )


def gained_on(part: Row) -> bool:
    return stands_out(part) and part["difference"].estimate > 0


def _transfer_claim(outcomes: StoredStudyData, row: Row, asked: str) -> Claim:
    names, factor = outcomes.names, outcomes.design.persona_factor
    reference, twin = outcomes.design.reference(factor), row["twin"]["difference"]
    size, range_ = in_points(row[asked]["difference"])
    where = "a twin of the problem discussed" if asked == "twin" else "the problem discussed"
    text = (
        f"among the {row['family']} problems, accuracy on {where} was {size} {names.under(factor, row['persona'])} "
        f"than {names.under(factor, reference)} ({range_})."
    )
    if asked != "twin" and twin.known:
        text += f" No gain was found on its twin, where it is at most {max(twin.high, 0) * 100:.0f} points."
    made = claim(
        names.sentence(text, {"model": row["model"]}),
        row[asked],
        row["levels"] | {"question.asked": asked},
    )
    return made._replace(against=[{factor: reference}])
