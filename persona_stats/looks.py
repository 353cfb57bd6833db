"""Spending the error rate over repeated looks at data that grow.

Someone who tests again whenever data are added, and stops at a finding, will find one by chance. By
the k-th look, a share 1 - 0.2 / k of the error rate has been spent (after Lan and DeMets, 1983).
"""

from bisect import bisect_left
from functools import lru_cache, partial

import numpy as np
from scipy.special import ndtr, ndtri

from persona_stats.estimate import Floats

FIRST_LOOK_SHARE = 0.8
# Shares are worked out for a test at this error rate, which is typical of one among many. For a
# test at a higher rate they err on the safe side.
_ERROR_RATE = 0.002
_GRID_POINTS = 401
# The shares from which one is chosen for a later look.
_SHARES: list[float] = np.geomspace(1e-6, FIRST_LOOK_SHARE, 1000).tolist()
# Looks that are more alike than this are taken to be only so alike, which the grid can resolve.
_MOST_CORRELATED = 0.995


@lru_cache(maxsize=4096)
def look_share(sizes: tuple[float, ...]) -> float:
    """Return the share of its error rate at which a test is run, in the last of some looks.

    `sizes` are the amounts of data at each look, and rise. A look shares most of its data with the
    one before, and so most of its errors. Following that (Armitage, McPherson and Rowe, 1969) lets
    it run at a higher rate than it spends.
    """
    share = FIRST_LOOK_SHARE
    limit = _limit_at(share)
    # The test statistic's chances, over the values at which no look has found anything.
    statistics = np.linspace(-limit, limit, _GRID_POINTS)
    chances = _normalised(np.exp(-(statistics**2) / 2))
    for number in range(1, len(sizes)):
        correlation = min(np.sqrt(sizes[number - 1] / sizes[number]), _MOST_CORRELATED)
        expected = correlation * statistics
        spread = np.sqrt(1 - correlation**2)

        allowance = _ERROR_RATE * (1 - FIRST_LOOK_SHARE) / (number * (number + 1))
        spent_at = partial(_spent, expected, spread, chances)
        share = _SHARES[max(bisect_left(_SHARES, allowance, key=spent_at) - 1, 0)]

        limit = _limit_at(share)
        statistics = np.linspace(-limit, limit, _GRID_POINTS)
        steps = np.exp(-(((statistics[:, None] - expected) / spread) ** 2) / 2)
        chances = _normalised(steps @ chances)
    return share


def _spent(expected: Floats, spread: float, chances: Floats, share: float) -> float:
    """Return the chance that a look at this share is the first to find something that is not so."""
    return float(2 * ndtr((expected - _limit_at(share)) / spread) @ chances)


def _limit_at(share: float) -> float:
    """Return the two-sided critical value of a test at this share of the error rate."""
    return float(-ndtri(share * _ERROR_RATE / 2))


def _normalised(densities: Floats) -> Floats:
    return np.asarray(densities / densities.sum())
