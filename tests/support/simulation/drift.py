"""Rated turns whose true drift is known."""

import numpy as np
import pandas as pd

from persona_measures.scales.inference import numbers_between
from persona_stats.compare import compare
from persona_stats.conclude import conclude_by_holm
from persona_stats.drift import EARLY, LATE, halves_of
from persona_stats.observations import Contrast, Observations
from persona_stats.scores import Scores

# About what drift gets of a report's error rate.
ERROR_SHARE = 0.2
_CONVERSATIONS = 60
_RATED_TURNS = 150


def is_found(dice, fall=0):
    """Tell whether a drift is found where scores fall by so much from a talk's middle turn on.

    Poorer conversations run longer, and the judge marks later turns down.
    """
    quality = dice.normal(3, 0.8, _CONVERSATIONS)
    sizes = np.where(quality < 3, 8, 3)
    talks = np.repeat(np.arange(_CONVERSATIONS), sizes)
    lengths = sizes[talks]
    turns = np.concatenate([np.arange(size) + 1 for size in sizes])
    truth = quality[talks] + dice.normal(0, 0.5, len(talks)) - fall * (2 * turns > lengths)

    rated = dice.choice(len(talks), _RATED_TURNS, replace=False)
    ratings = np.clip(np.round(truth[rated] + dice.normal(0, 0.4, _RATED_TURNS)), 1, 5)
    raters = dice.integers(10, size=_RATED_TURNS)
    judged = truth - 0.1 * turns + dice.normal(0, 0.4, len(talks))
    items = pd.DataFrame({"group": 0, "cluster": talks, "probability": np.nan})
    people = pd.DataFrame({"item": rated, "rater": raters, "score": ratings})
    verdicts = pd.DataFrame({"item": items.index, "rater": "judge", "score": judged})
    scores = Scores.from_frames(items, people, verdicts, numbers_between(1, 5))

    # The lengths differ, so the report leaves out the last turns.
    by_half = scores.regrouped(halves_of(turns, lengths - 1), ["early", "late", "neither"])
    compared = compare(Observations.of_scores(by_half, "judge"), Contrast([[LATE, EARLY]]))
    return conclude_by_holm([compared], ERROR_SHARE)[0]["significant"]
