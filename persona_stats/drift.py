"""Whether scores change as conversations go on."""

import numpy as np

from persona_stats.estimate import Codes, Mask
from persona_stats.group_means import MeasuredScores, measure
from persona_stats.scores import Scores

_EARLY, _LATE, _NEITHER = range(3)


def drift(
    scores: Scores, primary: str | None, turns: Codes, lengths: Codes, among: Mask
) -> MeasuredScores:
    """The second half of each conversation less its first. `turns` count from 1, up to their conversation's length.

    Each conversation gives both halves as many turns. So where poor conversations run longer, that is no drift.
    """
    halves = np.select(
        [2 * turns < lengths + 1, 2 * turns > lengths + 1], [_EARLY, _LATE], _NEITHER
    )
    halves = np.where(among, halves, _NEITHER)
    return measure(
        scores.regrouped(halves, ["early", "late", "neither"]), primary, {_LATE: 1, _EARLY: -1}
    )
