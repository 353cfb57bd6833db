"""Ratings on one of their rubric's criteria."""

import json
from typing import TYPE_CHECKING

from django.db.models import QuerySet

from annotation.models import Rating
from persona_core.frames import frame_of

if TYPE_CHECKING:
    import pandas as pd


def scores_on(ratings: QuerySet[Rating], place: int, **columns: str) -> "pd.DataFrame":
    """These columns and `score`. An imported rating that lacks the criterion is left out."""
    frame = frame_of(ratings, **columns, score="score", scores="scores")
    if (several := frame.pop("scores")).notna().any():
        frame["score"] = several.map(
            lambda points: json.loads(points)[place], na_action="ignore"
        ).astype(float)
    return frame.dropna(subset="score")
