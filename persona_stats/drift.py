"""Whether scores change as conversations go on."""

import numpy as np

from persona_stats.estimate import Codes, Mask
from persona_stats.group_means import MeasuredScores, measure
from persona_stats.scores import Scores

# The groups into which the turns are divided.
_EARLY = 0
_LATE = 1
_NEITHER = 2


def drift(
    scores: Scores, primary: str | None, turns: Codes, lengths: Codes, among: Mask
) -> MeasuredScores:
    """Estimate the mean score in the second half of conversations, less that in the first half.

    Each item is a turn. `turns` count from 1 up to their conversation's length, `among` marks the
    items to use, and `primary` names the main judge. Each conversation gives both halves as many
    turns, so where poor conversations run longer, that is no drift.
    """
    is_early = 2 * turns < lengths + 1
    is_late = 2 * turns > lengths + 1
    halves = np.select([is_early, is_late], [_EARLY, _LATE], _NEITHER)
    halves = np.where(among, halves, _NEITHER)
    by_half = scores.regrouped(halves, ["early", "late", "neither"])
    return measure(by_half, primary, {_LATE: 1, _EARLY: -1})
