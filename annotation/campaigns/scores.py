"""Stored answers on one criterion, as a data frame."""

from typing import TYPE_CHECKING, Any

from django.db.models import QuerySet

from annotation.models.answers import answers_in
from persona_core.frames import frame_of
from persona_measures.rubrics.spec import RubricSpec

if TYPE_CHECKING:
    import pandas as pd


def scores_on(
    rows: QuerySet[Any], rubric: RubricSpec, place: int, /, **columns: str
) -> "pd.DataFrame":
    """Return a frame of some rows, with their answers on the rubric's criterion at index `place`.

    `columns` maps the name of each further column to the field that fills it. The answers are in
    the column `score`, each as a number or else as its JSON text. A row that lacks the criterion,
    as an imported rating may, is left out.
    """
    import pandas as pd

    frame = frame_of(rows, **columns, score="score", scores="scores")
    stored_json = frame.pop("scores")
    if stored_json.notna().any():
        stored = zip(frame["score"], stored_json, strict=True)
        answers = [answers_in(score, scores)[place] for score, scores in stored]
        frame["score"] = pd.Series(answers, dtype=object)
    frame["score"] = rubric.scales[place].keys_of(frame["score"])
    return frame.dropna(subset="score")
