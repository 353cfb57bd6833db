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


def is_found(dice, fall=0):
    """Poorer conversations run longer, and the judge marks later turns down.

    People rate 150 turns.
    """
    quality = dice.normal(3, 0.8, 60)
    sizes = np.where(quality < 3, 8, 3)
    talk, lengths, turns = (
        np.repeat(np.arange(60), sizes),
        np.repeat(sizes, sizes),
        np.concatenate([np.arange(n) + 1 for n in sizes]),
    )
    true = quality[talk] + dice.normal(0, 0.5, len(talk)) - fall * (2 * turns > lengths + 1)
    rated = dice.choice(len(talk), 150, replace=False)
    given = np.clip(np.round(true[rated] + dice.normal(0, 0.4, 150)), 1, 5)
    items = pd.DataFrame({"group": 0, "cluster": talk, "probability": np.nan})
    people = pd.DataFrame({"item": rated, "rater": dice.integers(10, size=150), "score": given})
    verdicts = pd.DataFrame(
        {
            "item": items.index,
            "rater": "judge",
            "score": true - 0.1 * turns + dice.normal(0, 0.4, len(talk)),
        }
    )
    scores = Scores.from_frames(items, people, verdicts, numbers_between(1, 5))
    by_half = scores.regrouped(halves_of(turns, lengths), ["early", "late", "neither"])
    compared = compare(Observations.of_scores(by_half, "judge"), Contrast([[LATE, EARLY]]))
    return conclude_by_holm([compared], ERROR_SHARE)[0]["significant"]
