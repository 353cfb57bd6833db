"""Intervals for coefficients, by leaving out whole clusters: the rows of one question."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from persona_stats.estimate import Codes, Estimate, Mask
from persona_stats.means import clipped

NO_VARIATION = "no variation"
_NEARLY_ONE = 1 - 1e-9
# The statistic is computed once for each fold, so a sample of more rows than this gets fewer.
_LARGE_SAMPLE = 20_000
_FOLDS = 40
_FOLDS_OF_A_LARGE_SAMPLE = 15


def folds_of(clusters: Codes, most: int) -> Codes:
    """Deal whole clusters into at most this many folds, in a fixed random order."""
    distinct, codes = np.unique(clusters, return_inverse=True)
    return (np.random.default_rng(0).permutation(len(distinct)) % most)[codes]


def jackknife(
    statistic: Callable[[Mask], float],
    clusters: Codes,
    *,
    n: int | None = None,
    correlation: bool = True,
) -> Estimate:
    """Give a statistic an interval by the grouped jackknife, which leaves out folds of clusters.

    `statistic` gets a mask of the rows to use, and returns NaN if it is undefined on them. It is a
    `correlation`, which goes through Fisher's z, or else the difference between two. If the folds
    cannot give an interval, it gets its whole range. `n` is the sample size to report, if not the
    rows'.
    """
    if n is None:
        n = len(clusters)
    value = statistic(np.ones(len(clusters), dtype=bool))
    if np.isnan(value):
        return Estimate.missing(NO_VARIATION)

    limit = 1.0 if correlation else 2.0
    widest = Estimate(value, min(value, -limit), max(value, limit), n)
    is_large = len(clusters) > _LARGE_SAMPLE
    folds = folds_of(clusters, _FOLDS_OF_A_LARGE_SAMPLE if is_large else _FOLDS)
    fold_count = int(folds.max()) + 1
    if fold_count <= 2:
        return widest
    replicates = np.array([statistic(folds != fold) for fold in range(fold_count)])
    if np.isnan(replicates).any():
        return widest

    degrees = fold_count - 1
    on_z_scale = correlation and max(abs(value), np.abs(replicates).max()) < _NEARLY_ONE
    if on_z_scale:
        replicates = np.arctanh(replicates)
    standard_error = np.std(replicates) * np.sqrt(degrees)
    if on_z_scale and standard_error > 1e-12:
        z = Estimate.from_t(np.arctanh(value), standard_error, degrees, n)
        return replace(z, estimate=value, low=float(np.tanh(z.low)), high=float(np.tanh(z.high)))
    if not correlation:
        return Estimate.from_t(value, standard_error, degrees, n)
    # Perfect agreement on a few questions is not certainty.
    standard_error = max(standard_error, 2 / len(np.unique(clusters)))
    return clipped(Estimate.from_t(value, standard_error, degrees, n), min(value, -1), 1)
