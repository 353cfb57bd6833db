"""How a row stores answers, which may be any JSON."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar

from django.db import models

from persona_measures.scales import Answer


class Answered(models.Model):
    """A row with an answer for each of a rubric's criteria (its questions).

    A pair's responses may be shown in either order, but answers are stored for the original order.

    Nearly every row holds one number. That goes in the column `score`, which each table defines,
    so that reading a million rows parses no JSON. Anything else goes in `scores`.
    """

    # An entry for each criterion, which is null where none was given. `score` then repeats the
    # first answer, if it can hold it.
    scores = models.JSONField(null=True)
    # True where `score` is a float column. Otherwise it holds only small whole numbers.
    score_holds_fractions: ClassVar[bool] = False

    class Meta:
        abstract = True

    @property
    def answers(self) -> list[Answer]:
        """The answer on each criterion, which is None where there is none."""
        return self.scores or [vars(self)["score"]]

    @property
    def is_answered(self) -> bool:
        """Whether there is an answer on any criterion."""
        return any(answer is not None for answer in self.answers)

    @classmethod
    def fields_for(cls, answers: Sequence[Answer]) -> dict[str, Any]:
        """Return the values of `score` and `scores` that store these answers."""
        present = [answer for answer in answers if answer is not None]
        if not present:
            return {"score": None, "scores": None}
        score = cls._as_score(present[0])
        needs_json = score is None or len(answers) > 1
        return {"score": score, "scores": list(answers) if needs_json else None}

    @classmethod
    def columns_for(cls, answers: Sequence[Answer]) -> tuple[float | None, str | None]:
        """Return the same two values for plain SQL, which takes JSON as text."""
        fields = cls.fields_for(answers)
        scores_as_text = None if fields["scores"] is None else json.dumps(fields["scores"])
        return fields["score"], scores_as_text

    @classmethod
    def _as_score(cls, answer: Answer) -> float | None:
        """Return an answer as the column `score` holds it, or None if that would change it."""
        if isinstance(answer, bool) or not isinstance(answer, int | float):
            return None
        # A float is exact up to 2**53, and a small integer column ends at 2**15.
        if cls.score_holds_fractions:
            return answer if abs(answer) < 2**53 else None
        return int(answer) if 0 <= answer < 2**15 and answer == int(answer) else None


def answers_in(score: float | None, scores: str | None) -> list[Answer]:
    """Return the answers in the two columns, as plain SQL reads them."""
    return json.loads(scores) if isinstance(scores, str) else [score]
