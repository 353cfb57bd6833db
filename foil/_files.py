"""Grading and calibrating a table by itself. Nothing is stored, and no database is needed."""

from collections.abc import Mapping, Sequence

import pandas as pd

from foil._results import Calibration
from foil._setup import tell
from foil._tables import Joined, Table, as_file, joining
from foil._wording import errors_in_python_words
from persona_core.errors import FoilError
from persona_core.tables.intake import Intake
from persona_site.operations import files, sentences
from persona_site.operations.requests import FileCalibrationOptions, GradeOptions


def grade(
    table: Table,
    *,
    grader: str | None = None,
    explain: bool = False,
    column: Mapping[str, str] | None = None,
    encoding: str | None = None,
    join: Joined = (),
    skip_ungradable: bool = False,
) -> pd.DataFrame:
    """Grade a table of replies, and return its rows with `extracted` and `outcome` added.

    The table is a path or a data frame, with the columns `question`, `answer` and `response`. If
    yours have other names, give `column={"response": "output"}`. `explain` adds how each answer
    was found. Nothing is stored.
    """
    options = GradeOptions.of(
        grader=grader,
        explain=explain,
        column=column,
        encoding=encoding,
        skip_ungradable=skip_ungradable,
    )
    with errors_in_python_words(), as_file(table, "responses") as path, joining(join) as intake:
        graded_rows = list(files.grade_file(path, options, intake=intake))
        if not graded_rows:
            raise FoilError("No row of this table can be graded.")
    tell(sentences.as_read(intake.read))
    rows, grades = zip(*graded_rows, strict=True)
    graded = pd.DataFrame(grades).drop(columns="line", errors="ignore")
    if isinstance(table, pd.DataFrame):
        # Lines count from 1. An empty row is not read, and gets no grade.
        graded = graded.set_axis([row.line - 1 for row in rows]).reindex(range(len(table)))
        return table.assign(**{name: graded[name].array for name in graded.columns})
    read = [
        {"question": row.question.text, "answer": row.question.answer, "response": row.response}
        for row in rows
    ]
    return pd.DataFrame(read).join(graded)


def calibrate(
    table: Table,
    *,
    reference: str | None = None,
    epsilon: float | None = None,
    width: float | None = None,
    rubric: str | None = None,
    scale: tuple[float, float] | None = None,
    judges: str | Sequence[str] | None = None,
    column: Mapping[str, str] | None = None,
    encoding: str | None = None,
    criterion: str | None = None,
    by: str | None = None,
    independent: bool = False,
) -> Calibration:
    """Compare a table's judges with its human raters, and return a `Calibration`.

    The table is a path or a data frame, with the columns `item`, `rater` and `score`. If it has no
    `kind` column, name the raters that are judges in `judges`. If it has no column that says which
    items share a question, `independent` says that none do. Nothing is stored.
    """
    options = FileCalibrationOptions.of(
        reference=reference,
        epsilon=epsilon,
        width=width,
        rubric=rubric,
        scale=scale,
        judges=judges,
        column=column,
        encoding=encoding,
        criterion=criterion,
        by=by,
        independent=independent,
    )
    intake = Intake()
    with errors_in_python_words(), as_file(table, "ratings") as path:
        result = files.calibrate_file(path, options, intake=intake)
    tell(sentences.as_read(intake.read))
    return Calibration(result)
