"""Means, proportions and paired differences, with the question as the unit of sampling."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import bdtr, ndtr, ndtri

from persona_stats.estimate import ALPHA, Codes, Estimate, Floats, t_quantile

_MOST_ENUMERATED = 14
ONE_QUESTION = "only one question"


def clustered_mean(
    values: Floats, clusters: Codes, weights: Floats | None = None, step: float = 1
) -> Estimate:
    """`step` is the scale's unit. Constant scores still get the doubt that one differing score would bring."""
    if not len(values):
        return Estimate.missing("no scores")
    codes = np.unique(clusters, return_inverse=True)[1]
    if (count := int(codes.max()) + 1) < 2:
        return Estimate.missing(ONE_QUESTION)
    shares = np.full(len(values), 1 / len(values)) if weights is None else weights / weights.sum()
    mean = float(np.average(values, weights=weights))
    variance = (np.bincount(codes, shares * (values - mean)) ** 2).sum() * count / (count - 1)
    return Estimate.from_t(mean, max(np.sqrt(variance), step / len(values)), count - 1, len(values))


def unseen_reach(scores: Floats, ends: tuple[float, float] | None, step: float) -> float:
    """How far one more item could lie from these. A rare, extreme score is often missing from a small sample."""
    if ends is None or not np.isfinite(ends).all():
        return step
    mean = float(scores.mean())
    far_end = max(ends, key=lambda end: abs(end - mean))
    reach = abs(far_end - mean)
    # With none seen near that end, three in the sample's number may lie there (the rule of three).
    return max(reach * (1.5 if np.abs(scores - far_end).min() > reach / 2 else 1), step)


def within(estimate: Estimate, lowest: float, highest: float) -> Estimate:
    """No part of an interval lies off the scale."""
    if estimate.estimate is None:
        return estimate
    value, low, high = (
        min(max(v, lowest), highest) for v in (estimate.estimate, estimate.low, estimate.high)
    )
    return replace(estimate, estimate=value, low=low, high=high)


def proportion(hits: ArrayLike, clusters: Codes) -> Estimate:
    """Wilson's interval, at the sample size that the clustering leaves."""
    successes, totals = np.bincount(clusters, np.asarray(hits, float)), np.bincount(clusters)
    successes, totals = successes[totals > 0], totals[totals > 0]
    if not (n := int(totals.sum())):
        return Estimate.missing("no graded replies")
    share, questions = float(successes.sum() / n), len(totals)
    variance = ((successes - share * totals) ** 2).sum() / n**2
    effective = min(n, share * (1 - share) / variance) if variance > 1e-15 else questions
    estimated_spread = effective > questions + 1e-6 and questions > 1
    return wilson(share, effective, n, t_quantile(questions - 1) if estimated_spread else None)


def wilson(share: float, effective: float, n: int, quantile: float | None = None) -> Estimate:
    z = quantile or float(ndtri(1 - ALPHA / 2))
    centre, scale = share + z**2 / (2 * effective), 1 + z**2 / effective
    margin = z * np.sqrt(share * (1 - share) / effective + z**2 / (4 * effective**2))
    low, high = float((centre - margin) / scale), float((centre + margin) / scale)
    return Estimate(share, max(0.0, min(low, share)), min(1.0, max(high, share)), n)


def paired_difference(
    differences: Floats, replies_per_question: float = 1, limit: float = 1
) -> Estimate:
    """From one difference per question; NaN where a side is missing. `limit` is the largest possible.

    The interval adds half a discordant question in each direction (Agresti and Min), so that agreement on a
    few questions is not taken for certainty. The p-value is that of the sign-flip test.
    """
    differences = differences[~np.isnan(differences)]
    if (n := len(differences)) < 2:
        return Estimate.missing(ONE_QUESTION if n else "no question was answered under both")
    mean = float(differences.mean())
    spread = ((differences - mean) ** 2).sum() + 1 / replies_per_question
    estimate = Estimate.from_t(mean, np.sqrt(spread / (n - 1) / n), n - 1, n)
    return replace(within(estimate, -limit, limit), p=sign_flip_p(differences))


def sign_flip_p(differences: Floats) -> float:
    """Exact where all differences are one size (McNemar's test) or few; a t-test invents findings there."""
    moved = differences[np.abs(differences) > 1e-12]
    if not len(moved):
        return 1.0
    sizes, total = np.abs(moved), abs(moved.sum())
    if np.ptp(sizes) < 1e-12:
        return min(1.0, 2 * float(bdtr(min((moved > 0).sum(), (moved < 0).sum()), len(moved), 0.5)))
    if len(moved) > _MOST_ENUMERATED:
        return float(2 * ndtr(-max(total - sizes.min(), 0) / np.sqrt((sizes**2).sum())))
    sums = np.zeros(1)
    for size in sizes:
        sums = np.concatenate([sums + size, sums - size])
    return float((np.abs(sums) >= total - 1e-9).mean())


def means_by_cluster(values: Floats, clusters: Codes, count: int) -> Floats:
    """NaN for a cluster with no value."""
    present = ~np.isnan(values)
    sizes = np.bincount(clusters[present], minlength=count)
    sums = np.bincount(clusters[present], values[present], minlength=count)
    return np.asarray(sums / np.where(sizes, sizes, np.nan))


def commonest(values: Floats, clusters: Codes, count: int) -> Floats:
    """Each cluster's commonest whole number; NaN where it has none, or two are equally common."""
    present = ~np.isnan(values) & (values >= 0)
    width = int(values[present].max(initial=0)) + 1
    # Only the values that occur in a cluster are counted, since there may be very many in all.
    cells, votes = np.unique(
        clusters[present] * width + values[present].astype(int), return_counts=True
    )
    owners = cells // width
    most = np.zeros(count, int)
    np.maximum.at(most, owners, votes)
    leading = votes == most[owners]
    winners = np.full(count, np.nan)
    winners[owners[leading]] = cells[leading] % width
    winners[np.bincount(owners[leading], minlength=count) > 1] = np.nan
    return winners
