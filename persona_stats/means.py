"""Means, proportions and paired differences, with the question as the unit of sampling.

`clusters` numbers the question that each value belongs to.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, ndtri

from persona_stats.estimate import ALPHA, Codes, Estimate, Floats, t_quantile

ONE_QUESTION = "only one question"
NO_SHARED_QUESTION = "no question was answered under both"
# Where questions differ all by the same amount, Student's t alone is a guide only from this many.
_MANY_DISCORDANT = 25
# With fewer than this, even the mid-p value is too bold.
_FEW_DISCORDANT = 7


def clustered_mean(
    values: Floats, clusters: Codes, weights: Floats | None = None, step: float = 1
) -> Estimate:
    """Estimate a weighted mean, with a t interval from the cluster-robust standard error.

    `step` is the scale's unit. Constant scores still get the doubt that one differing score would
    bring.
    """
    if not len(values):
        return Estimate.missing("no scores")
    codes = np.unique(clusters, return_inverse=True)[1]
    cluster_count = int(codes.max()) + 1
    if cluster_count < 2:
        return Estimate.missing(ONE_QUESTION)
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    mean = float(np.average(values, weights=weights))
    cluster_residuals = np.bincount(codes, shares * (values - mean))
    variance = (cluster_residuals**2).sum() * cluster_count / (cluster_count - 1)
    standard_error = max(np.sqrt(variance), step / len(values))
    return Estimate.from_t(mean, standard_error, cluster_count - 1, len(values))


def unseen_reach(scores: Floats, ends: tuple[float, float] | None, step: float) -> float:
    """Return how far from these scores' mean one more could lie, on a scale with these ends.

    A rare, extreme score is often missing from a small sample.
    """
    if ends is None or not np.isfinite(ends).all():
        return step
    mean = float(scores.mean())
    far_end = max(ends, key=lambda end: abs(end - mean))
    reach = abs(far_end - mean)
    if np.abs(scores - far_end).min() > reach / 2:
        # With none seen near that end, three in the sample's number may lie there (the rule of
        # three).
        reach *= 1.5
    return max(reach, step)


def clipped(estimate: Estimate, lowest: float, highest: float) -> Estimate:
    """Clip an estimate and its interval, so that no part lies off the scale."""
    if estimate.estimate is None:
        return estimate

    def clip(value: float) -> float:
        return min(max(value, lowest), highest)

    return replace(
        estimate, estimate=clip(estimate.estimate), low=clip(estimate.low), high=clip(estimate.high)
    )


def proportion(hits: ArrayLike, clusters: Codes) -> Estimate:
    """Estimate the share of hits, with Wilson's interval at the clusters' effective sample size."""
    totals = np.bincount(clusters)
    successes = np.bincount(clusters, np.asarray(hits, float))[totals > 0]
    totals = totals[totals > 0]
    n = int(totals.sum())
    if not n:
        return Estimate.missing("no graded replies")
    share = float(successes.sum() / n)
    questions = len(totals)
    variance = ((successes - share * totals) ** 2).sum() / n**2
    effective_size = min(n, share * (1 - share) / variance) if variance > 1e-15 else questions
    # To count more than one observation a question relies on an estimated variance, so it needs t.
    if effective_size > questions + 1e-6 and questions > 1:
        return wilson(share, effective_size, n, t_quantile(questions - 1))
    return wilson(share, effective_size, n)


def wilson(share: float, effective: float, n: int, quantile: float | None = None) -> Estimate:
    """Give a share Wilson's score interval, as if from `effective` independent observations.

    `n` is the sample size to report. `quantile` replaces the normal distribution's.
    """
    z = quantile or float(ndtri(1 - ALPHA / 2))
    centre = share + z**2 / (2 * effective)
    denominator = 1 + z**2 / effective
    margin = z * np.sqrt(share * (1 - share) / effective + z**2 / (4 * effective**2))
    low = float((centre - margin) / denominator)
    high = float((centre + margin) / denominator)
    return Estimate(share, max(0.0, min(low, share)), min(1.0, max(high, share)), n)


def paired_difference(
    differences: Floats, replies_per_question: float = 1, limit: float = 1
) -> Estimate:
    """Estimate the mean of one difference for each question, with a t interval and test.

    A difference is NaN where a side is missing, and `limit` is the largest possible.
    """
    differences = differences[~np.isnan(differences)]
    n = len(differences)
    if n < 2:
        return Estimate.missing(ONE_QUESTION if n else NO_SHARED_QUESTION)
    variance = differences.var(ddof=1) / n + unseen_variance(n, replies_per_question)
    estimate = Estimate.from_t(float(differences.mean()), np.sqrt(variance), n - 1, n)
    p = max(estimate.p or 0, exact_sign_p(differences))
    return replace(clipped(estimate, -limit, limit), p=p)


def unseen_variance(questions: int, replies_per_question: float, step: float = 1) -> float:
    """Return what half a discordant question in each direction adds to a mean's variance.

    With it, agreement on a few questions is not taken for certainty (Agresti and Min, 2005).
    """
    return step**2 / replies_per_question / (questions * (questions - 1))


def exact_sign_p(differences: Floats) -> float:
    """Return McNemar's (1947) p-value where a few questions differ, all by the same amount.

    It is the mid-p value (Fagerland, Lydersen and Laake, 2013), or for very few the exact one.
    Return 0 for any other differences, which a t-test serves.
    """
    nonzero = differences[np.abs(differences) > 1e-12]
    count = len(nonzero)
    if not 0 < count < _MANY_DISCORDANT or np.ptp(np.abs(nonzero)) > 1e-12:
        return 0.0
    rarer_sign = int(min((nonzero > 0).sum(), (nonzero < 0).sum()))
    p = 2 * float(bdtr(rarer_sign, count, 0.5))
    if count >= _FEW_DISCORDANT:
        p -= math.comb(count, rarer_sign) / 2**count
    return min(1.0, p)


def means_by_cluster(values: Floats, clusters: Codes, count: int) -> Floats:
    """Return the mean of each of at least `count` clusters, or NaN where it has no value."""
    present = ~np.isnan(values)
    sizes = np.bincount(clusters[present], minlength=count)
    sums = np.bincount(clusters[present], values[present], minlength=count)
    return np.asarray(sums / np.where(sizes, sizes, np.nan))


def commonest(values: Floats, clusters: Codes, count: int) -> Floats:
    """Return the commonest whole number in each of `count` clusters.

    It is NaN where a cluster has none, or two are equally common.
    """
    present = ~np.isnan(values) & (values >= 0)
    width = int(values[present].max(initial=0)) + 1
    # Only the values that occur in a cluster are counted, since there may be very many in all.
    cluster_and_value = clusters[present] * width + values[present].astype(int)
    cells, votes = np.unique(cluster_and_value, return_counts=True)
    cluster_of_cell = cells // width
    most_votes = np.zeros(count, int)
    np.maximum.at(most_votes, cluster_of_cell, votes)
    leading = votes == most_votes[cluster_of_cell]

    modes = np.full(count, np.nan)
    modes[cluster_of_cell[leading]] = cells[leading] % width
    is_tied = np.bincount(cluster_of_cell[leading], minlength=count) > 1
    modes[is_tied] = np.nan
    return modes
