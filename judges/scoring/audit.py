"""The grader as a judge, so that raters can check it like any other.

The grader is what marks a reply as correct or not, for a study's accuracy.
"""

import pandas as pd

from generation.models import Item, Rubric
from judges.models import Judge
from persona_core.frames import frame_of
from persona_measures.rubrics import AUDIT_RUBRIC


def audits_the_grader(rubric: Rubric) -> bool:
    """Tell whether a rubric is the one on which raters say if an answer is correct: yes or no."""
    spec = rubric.spec
    return (
        spec.name == AUDIT_RUBRIC
        and spec.unit == "single"
        and len(spec.parts) == 1
        # Its labels are these two, stored as 0 and 1. A researcher's rubric may reuse the name.
        and list(spec.scale.series([])) == ["yes", "no"]
        and spec.scale.from_cell("no") == 1
    )


def grades_as_scores(judge: Judge) -> pd.DataFrame:
    """Return each item's grade as an answer to "Is it correct?": 0 for "yes", and 1 for "no".

    As in accuracy, a reply that is not correct is a "no", whatever the reason.
    """
    graded = Item.objects.ratable(judge.study, "single").filter(first__grades__current=True)
    frame = frame_of(graded, item="id", outcome="first__grades__outcome")
    scores = (frame["outcome"] != "correct").astype(float)
    return pd.DataFrame({"item": frame["item"], "rater": judge.name, "score": scores})
