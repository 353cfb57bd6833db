"""Which turns of conversations show whether scores change as they go on."""

import numpy as np
import pandas as pd

from persona_stats.estimate import Codes, Floats

# The halves into which the turns are divided.
EARLY = 0
LATE = 1
NEITHER = 2
# With fewer than this for each condition, conversations may be of one length by chance.
_CONVERSATIONS_TO_SHOW_A_LENGTH = 5


def may_end_on_a_bad_turn(lengths: Codes, conditions: Codes) -> bool:
    """Tell whether what was said may have ended some conversations. Each has one entry.

    It did not if every condition's conversations are of one length, and are enough to show that.
    """
    by_condition = pd.Series(lengths).groupby(conditions)
    is_set_by_condition = by_condition.nunique().max() == 1
    are_enough = by_condition.size().min() >= _CONVERSATIONS_TO_SHOW_A_LENGTH
    return bool(np.ptp(lengths)) and not (is_set_by_condition and are_enough)


def halves_of(turns: Codes, lengths: Codes) -> Codes:
    """Return the half of its conversation that each turn is in. Turns count from 1.

    Each conversation gives both halves as many turns, so where poor conversations run longer, that
    is no drift. A turn beyond its conversation's given length is in neither.
    """
    is_early = 2 * turns < lengths + 1
    is_late = (2 * turns > lengths + 1) & (turns <= lengths)
    return np.select([is_early, is_late], [EARLY, LATE], NEITHER)


def halves_by_place(turns: Codes) -> Codes:
    """Divide some turns into early and late by their numbers, whatever conversation each is in.

    How conversations end cannot bias this, since a turn is said before it can end anything. Which
    conversations go on can, which is the fault that `halves_of` does not have.
    """
    last_early = min(np.median(turns), turns.max() - 1)
    return np.where(turns <= last_early, EARLY, LATE)


def median_turn_of_break(first_breaks: Floats, lengths: Codes) -> int | None:
    """Return the turn by which half of some conversations have broken, if as many do.

    `first_breaks` is NaN for one that ended unbroken, and so might have broken later. The estimate
    is Kaplan and Meier's (1958).
    """
    last_seen = np.where(np.isnan(first_breaks), lengths, first_breaks)
    unbroken = 1.0
    for turn in np.unique(first_breaks[~np.isnan(first_breaks)]):
        unbroken *= 1 - (first_breaks == turn).sum() / (last_seen >= turn).sum()
        if unbroken <= 0.5:
            return int(turn)
    return None
