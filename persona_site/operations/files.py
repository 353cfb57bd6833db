"""Operations on a file alone. They store nothing, and need no database."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from generation.importing.responses import read_responses
from persona_core.tables.intake import Intake
from persona_core.tables.ratings import read_ratings
from persona_core.tables.rows import ResponseRow
from persona_measures.measures.grading.graders import AUTO, GRADERS, grade_reply
from persona_measures.measures.grading.outcome import GradeResult
from persona_site.operations.requests import FileCalibrationOptions, GradeOptions

if TYPE_CHECKING:
    from judges.calibration.results import Calibration


def grade_file(
    path: Path, options: GradeOptions, name: str = "", intake: Intake | None = None
) -> Iterator[tuple[ResponseRow, dict[str, object]]]:
    """Grade each reply in a file, and yield its row with the fields of its grade.

    `name` is what messages call the file. `intake` names any tables to join to it, and is told how
    its columns were read.
    """
    grader = options.grader or AUTO
    reading = replace(
        intake or Intake(),
        objection=GRADERS.get(grader).objection,
        skip_ungradable=options.skip_ungradable,
        encoding=options.encoding,
    )
    for row in read_responses(path, columns=options.column, name=name, intake=reading):
        # With rows left out, only its line says which row a grade belongs to.
        line_field: dict[str, object] = {"line": row.line} if options.skip_ungradable else {}
        if row.error:
            yield row, line_field | {"extracted": None, "outcome": "failed"}
        else:
            grade = grade_reply(row.question, row.response, row.finish_reason, grader=grader)
            yield row, line_field | _as_row(grade, options.explain)


def calibrate_file(
    path: Path, options: FileCalibrationOptions, name: str = "", intake: Intake | None = None
) -> "Calibration":
    """Compare the judges in a file of scores with its human raters, on each criterion.

    `name` is what messages call the file, and `intake` is told how its columns were read.
    """
    from judges.calibration.analysis import calibrate, combine_criteria, with_rater_groups
    from judges.calibration.rating_files import assuming_independence, criteria_in, note_on_clusters
    from persona_stats.rater_groups import compare_raters

    rater_columns = [options.by] if options.by else []
    intake = replace(intake or Intake(), encoding=options.encoding)
    rows = read_ratings(
        path,
        columns=options.column,
        judges=options.judges,
        name=name,
        intake=intake,
        about=rater_columns,
    )
    bounds = (min(options.scale), max(options.scale)) if options.scale else None
    criteria = criteria_in(rows, name or str(path), bounds, options.rubric)
    settings = options.model_dump(include={"reference", "epsilon", "width"})

    results = {}
    for criterion, (scores, raters, has_clusters) in criteria.items():
        if has_clusters or options.independent:
            result = calibrate(scores, **settings)
        else:
            result = calibrate(assuming_independence(scores), **settings)
            result["notes"].append(note_on_clusters())
        if options.by:
            result = with_rater_groups(result, compare_raters(scores, options.by, raters))
        results[criterion] = result
    return combine_criteria(results, options.criterion)


def _as_row(grade: GradeResult, explain: bool) -> dict[str, object]:
    """Return a grade's fields, and with `explain` how the answer was found."""
    row: dict[str, object] = {"extracted": grade.extracted, "outcome": grade.outcome}
    if explain:
        row.update(basis=grade.basis, rule=grade.rule, span=grade.span)
    return row
