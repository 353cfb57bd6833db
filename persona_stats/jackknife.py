"""Intervals for any statistic, by leaving out whole questions."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from persona_stats.estimate import Codes, Estimate, Mask
from persona_stats.means import within

NO_VARIATION = "no variation"
_NEARLY_ONE = 1 - 1e-9


def folds_of(clusters: Codes, most: int) -> Codes:
    """Whole clusters dealt into at most this many folds, in a fixed random order."""
    distinct, codes = np.unique(clusters, return_inverse=True)
    return (np.random.default_rng(0).permutation(len(distinct)) % most)[codes]


def jackknife(
    statistic: Callable[[Mask], float],
    clusters: Codes,
    *,
    n: int | None = None,
    correlation: bool = True,
) -> Estimate:
    """`statistic` gets the rows to use, and gives NaN if undefined. Correlations go through Fisher's z."""
    n = len(clusters) if n is None else n
    value = statistic(np.ones(len(clusters), dtype=bool))
    if np.isnan(value):
        return Estimate.missing(NO_VARIATION)
    folds = folds_of(clusters, 40 if len(clusters) <= 20_000 else 15)
    count = int(folds.max()) + 1
    left_out = (
        np.array([statistic(folds != fold) for fold in range(count)])
        if count > 2
        else np.array([np.nan])
    )
    if np.isnan(left_out).any():
        return Estimate(value, min(value, -1.0), max(value, 1.0), n)
    on_z_scale = correlation and max(abs(value), np.abs(left_out).max()) < _NEARLY_ONE
    spread = np.std(np.arctanh(left_out) if on_z_scale else left_out) * np.sqrt(count - 1)
    if on_z_scale and spread > 1e-12:
        z = Estimate.from_t(np.arctanh(value), spread, count - 1, n)
        return replace(z, estimate=value, low=float(np.tanh(z.low)), high=float(np.tanh(z.high)))
    # Perfect agreement on a few questions is not certainty.
    estimate = Estimate.from_t(
        value, max(spread, 2 / len(np.unique(clusters)) if correlation else 0), count - 1, n
    )
    return within(estimate, min(value, -1), 1) if correlation else estimate
