"""Which turns of conversations show whether scores change as they go on."""

import numpy as np

from persona_stats.estimate import Codes, Floats

# The halves into which the turns are divided.
EARLY = 0
LATE = 1
NEITHER = 2


def halves_of(turns: Codes, lengths: Codes) -> Codes:
    """Return the half of its conversation that each turn is in. Turns count from 1.

    Each conversation gives both halves as many turns, so where poor conversations run longer, that
    is no drift. Where conversations end at different points, a bad turn may be what ended them, so
    each one's last turn is left out.
    """
    usable = lengths - 1 if np.ptp(lengths) else lengths
    is_early = 2 * turns < usable + 1
    is_late = (2 * turns > usable + 1) & (turns <= usable)
    return np.select([is_early, is_late], [EARLY, LATE], NEITHER)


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
