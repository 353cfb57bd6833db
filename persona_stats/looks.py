"""Spending the error rate over repeated looks at data that grow.

Someone who tests again whenever data are added, and stops at a finding, will find one by chance. By
the k-th look, a share 1 - 0.2 / k of the error rate has been spent (after Lan and DeMets, 1983).
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtr, ndtri

FIRST_LOOK_SHARE = 0.8
# Shares are worked out for a test at this error rate, which is typical of one among many. For a
# test at a higher rate they err on the safe side.
_ERROR_RATE = 0.002
_GRID_POINTS = 401
# Looks that are more alike than this are taken to be only so alike, which the grid can resolve.
_MOST_CORRELATED = 0.995


def look_share(sizes: Sequence[float]) -> float:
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

        shares = np.geomspace(1e-6, FIRST_LOOK_SHARE, 1000)
        limits = _limit_at(shares)[:, None]
        spent = 2 * ndtr((expected - limits) / spread) @ chances
        allowance = _ERROR_RATE * (1 - FIRST_LOOK_SHARE) / (number * (number + 1))
        share = float(shares[max(int(np.searchsorted(spent, allowance)) - 1, 0)])

        limit = _limit_at(share)
        statistics = np.linspace(-limit, limit, _GRID_POINTS)
        steps = np.exp(-(((statistics[:, None] - expected) / spread) ** 2) / 2)
        chances = _normalised(steps @ chances)
    return share


def _limit_at(share: np.typing.ArrayLike) -> np.typing.NDArray[np.float64]:
    """Return the two-sided critical value of a test at this share of the error rate."""
    return np.asarray(-ndtri(np.asarray(share) * _ERROR_RATE / 2))


def _normalised(densities: np.typing.NDArray[np.float64]) -> np.typing.NDArray[np.float64]:
    return np.asarray(densities / densities.sum())
