"""Whether a student prompt creates wrong answers, and whether a tutored student really learns.

A move is one way in which a tutor helps. A twin is a second problem like the one that was
discussed, which shows whether the help carries over. A problem's "family" is its kind. A cell is
one combination of the levels that the report shows, such as one persona under one model.
"""

from functools import partial
from typing import Any

import numpy as np

from persona_reports import charts
from persona_reports.claims.statements import Statement, statement_about
from persona_reports.data.gaps import by_question, compare_accuracy
from persona_reports.data.layout import CellKey
from persona_reports.data.outcomes import ENDINGS, UNANSWERED
from persona_reports.data.study import StoredStudyData
from persona_reports.sections.analyses.common import (
    ADJUSTED_P,
    MODEL,
    Results,
    SheetRow,
    cells_by_persona,
    chart_labels,
    persona_row,
    reference_persona,
    row_levels,
    significance_fields,
    states_findings,
    tested_together,
)
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sections.analyses.twins import (
    ASKED,
    gain_summary,
    twin_bound_sentence,
    where_gain_shows,
)
from persona_reports.sheets import Sheet, column
from persona_reports.wording import describe_share_gap
from persona_stats.compare import compare
from persona_stats.estimate import Floats

_TRANSFER_TITLE = "Learning or copying?"


@analysis("extra-errors")
def extra_errors(outcomes: StoredStudyData) -> Results:
    """Measure how many more problems each student persona gets wrong than the reference does."""
    reference = reference_persona(outcomes)
    rows = []
    scatter_plots = []
    for model, keys in cells_by_persona(outcomes).items():
        students = [persona for persona in keys if persona != reference and reference in keys]
        points = {}
        for student in students:
            figures = _extra_errors_of(outcomes, keys[student], keys[reference])
            rows.append(persona_row(outcomes, model, student) | figures)
            points[student] = _accuracy_by_problem(outcomes, keys[reference], keys[student])
        x_axis = f"Share right with {reference} ({model})"
        draw = partial(charts.scatter, points, x_axis, "Share right in the role", diagonal=True)
        scatter_plots.append((f"Each problem with and without the role, {model}", draw))

    labels = chart_labels(rows, "persona")
    series = {"": [row["difference"] for row in rows]}
    axis = "Extra wrong answers per 100 problems"
    forest_plot = partial(charts.forest, labels, series, axis, factor=100, line_at=0)
    drawings = [("Extra wrong answers", forest_plot), *scatter_plots]
    columns = [
        MODEL,
        column("Student", "text", "persona"),
        column("Extra wrong answers per 100", "points", "difference"),
        ADJUSTED_P,
        column("Of those, a wrong number given", "points", "incorrect"),
    ]
    title = "Does the prompt create wrong answers?"
    note = (
        "Any reply that is not right counts as wrong. In the scatter plot, a point under the "
        "diagonal is a problem that the role made worse, and a larger point stands for several "
        "problems."
    )
    yield Sheet("extra_errors", title, columns, rows, note, row_levels, drawings)


def _extra_errors_of(outcomes: StoredStudyData, student: CellKey, reference: CellKey) -> SheetRow:
    """Return a student's loss of right answers and gain of wrong ones, with the report's test."""
    answered = [ending for ending in ENDINGS if ending not in UNANSWERED]
    wrong_answers = outcomes.share_of("incorrect", among=answered)
    test = outcomes.main_test(student, reference)
    assert test is not None, "The main report tests every persona against the reference."
    return {
        "difference": test["difference"].negated(),
        "incorrect": compare(wrong_answers, outcomes.contrast([student, reference])).estimate,
        **significance_fields(test),
    }


def _accuracy_by_problem(outcomes: StoredStudyData, *keys: CellKey) -> Floats:
    """Return a column of shares correct for each cell, on the problems that all have answered."""
    shares = [by_question(outcomes.grid(outcomes.cells[key], "correct")) for key in keys]
    points = np.column_stack(shares)
    return np.asarray(points[~np.isnan(points).any(axis=1)])


@analysis("transfer")
@states_findings
def transfer(outcomes: StoredStudyData) -> Results:
    """Measure whether each of a tutor's moves helps on a twin of the problem, or only on itself.

    The moves are the levels of the persona factor.
    """
    attributes = outcomes.question_attributes()
    if not {"family", "asked"} <= attributes.keys():
        note = "It needs questions with the columns 'family' and 'asked' (discussed or twin)."
        yield Sheet("transfer", _TRANSFER_TITLE, [], [], note)
        return
    rows = _transfer_rows(outcomes, attributes)
    for row in rows:
        if row["persona"] == reference_persona(outcomes):
            continue
        row["reading"] = gain_summary(row, if_on_the_twin="carries over to the twin")
        asked = where_gain_shows(row)
        if asked:
            yield _transfer_claim(outcomes, row, asked)
    yield _transfer_sheet(outcomes, rows)


def _transfer_rows(outcomes: StoredStudyData, attributes: dict[str, Any]) -> list[SheetRow]:
    """Return a row for each model, family of problems and move. All gains are tested together."""
    reference = reference_persona(outcomes)
    combinations = [
        (model, family, move, keys)
        for model, keys in cells_by_persona(outcomes).items()
        if reference in keys
        for family in np.unique(attributes["family"])
        for move in keys
    ]
    rows = []
    gains = []
    # The part of a row into which each gain's test goes.
    parts_with_a_gain = []
    for model, family, move, keys in combinations:
        cell = outcomes.cells[keys[move]]
        row = persona_row(outcomes, model, move) | {"family": family}
        row["levels"]["question.family"] = family
        for asked in ASKED:
            questions = (attributes["family"] == family) & (attributes["asked"] == asked)
            row[asked] = {"accuracy": cell.where(questions[cell.questions]).share("correct")}
            if move != reference:
                gains.append(
                    compare_accuracy(outcomes, [keys[move], keys[reference]], questions=questions)
                )
                parts_with_a_gain.append(row[asked])
        rows.append(row)
    tests = tested_together(outcomes, gains)
    for part, test in zip(parts_with_a_gain, tests, strict=True):
        part.update(test)
    return rows


def _transfer_sheet(outcomes: StoredStudyData, rows: list[SheetRow]) -> Sheet:
    """Tabulate and chart the accuracy on the problem and on its twin, after each move."""
    columns = [
        MODEL,
        column("Problems", "text", "family"),
        column("Tutor's move", "text", "persona"),
        column("Accuracy, discussed", "percent", "discussed", "accuracy"),
        column("Accuracy, twin", "percent", "twin", "accuracy"),
        column("Gain on the twin", "points", "twin", "difference"),
        column("Reading", "text", "reading"),
    ]
    labels = chart_labels(rows, "family", "persona")
    series = {
        "The problem discussed": [row["discussed"]["accuracy"] for row in rows],
        "Its twin": [row["twin"]["accuracy"] for row in rows],
    }
    draw = partial(charts.forest, labels, series, "Accuracy (%)", factor=100, limits=(0, 100))
    reference = outcomes.names.phrase(outcomes.design.persona_factor, reference_persona(outcomes))
    note = f"Gains are in percentage points, against {reference}."
    drawings = [(_TRANSFER_TITLE, draw)]
    return Sheet("transfer", _TRANSFER_TITLE, columns, rows, note, row_levels, drawings)


def _transfer_claim(outcomes: StoredStudyData, row: SheetRow, asked: str) -> Statement:
    """State a move's gain on the problem that `asked` names: "twin" or "discussed"."""
    names = outcomes.names
    factor = outcomes.design.persona_factor
    reference = reference_persona(outcomes)
    size, interval = describe_share_gap(row[asked]["difference"])
    at_level = names.with_preposition(factor, row["persona"])
    at_reference = names.with_preposition(factor, reference)
    sides = f"{at_level} than {at_reference}"
    text = (
        f"among the {row['family']} problems, accuracy on {ASKED[asked]} was {size} {sides} "
        f"({interval}).{twin_bound_sentence(row)}"
    )
    sentence = names.sentence(text, {"model": row["model"]})
    levels = row["levels"] | {"question.asked": asked}
    return statement_about(sentence, row[asked], levels)._replace(against=[{factor: reference}])
