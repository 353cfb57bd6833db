"""Rated turns whose true drift is known."""

import numpy as np
import pandas as pd

from persona_measures.scales.inference import numbers_between
from persona_reports.sections.analyses.common import ERROR_SHARE
from persona_stats import group_means
from persona_stats.drift import drift
from persona_stats.multiplicity import Family
from persona_stats.scores import Scores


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
    measured = drift(scores, "judge", turns, lengths, np.ones(len(talk), bool))
    return group_means.tested_scores(
        scores, [measured], Family.by_holm([measured.tested.estimate]).spending(ERROR_SHARE)
    )[0]["significant"]
