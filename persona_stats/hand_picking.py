"""Checking a sample of rated items that nothing says was drawn at random.

Every estimate from ratings takes the rated items to be like the rest. A judge has scored both, so
its scores can show that they are not.
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from persona_stats.estimate import Codes, Floats, Mask
from persona_stats.means import means_by_cluster
from persona_stats.observations import combined
from persona_stats.scores import Scores

# About the chance that a sample is doubted, though it was drawn at random.
_FALSE_ALARMS = 0.002
# Ratings were meant for every item if a group has the first share rated, and all the second.
_FULLY_RATED = 0.95
_MOSTLY_RATED = 0.7


def is_meant_for_all(scores: Scores, among: Mask) -> bool:
    """Tell whether the ratings of some items look like an attempt at them all, and not a sample."""
    if not among.any():
        return False
    is_rated = scores.rated[among]
    fullest_group = means_by_cluster(
        is_rated.astype(float), combined(scores.groups[among]), 0
    ).max()
    return bool(fullest_group >= _FULLY_RATED and is_rated.mean() >= _MOSTLY_RATED)


def doubted_if_hand_picked(scores: Scores, among: Mask | None = None) -> Scores:
    """Return the scores with a doubt if the first judge scores the rated items unlike the others.

    They are compared in each group, and then in all the groups at once. `among` marks the items
    from which they were chosen, if not from all.
    """
    verdicts = next(iter(scores.judges.values()), None)
    if verdicts is None:
        return scores
    is_usable = ~np.isnan(verdicts)
    if among is not None:
        is_usable &= among
    groups = combined(scores.groups[is_usable])
    questions = scores.clusters[is_usable]
    verdicts = verdicts[is_usable]
    verdicts = verdicts - _means_within(groups, verdicts)
    is_rated = scores.rated[is_usable].astype(float)
    is_rated -= _means_within(groups, is_rated)

    for parts in (groups, np.zeros_like(groups)):
        p_values = _p_values(verdicts, is_rated, parts, questions)
        if (p_values * len(p_values) < _FALSE_ALARMS / 2).any():
            return replace(scores, sampling=replace(scores.sampling, doubt="hand-picked items"))
    return scores


def _p_values(verdicts: Floats, is_rated: Floats, parts: Codes, questions: Codes) -> Floats:
    """Test in each part whether the rated items' scores stand out. Both come centred on zero.

    The variance is that under a random draw, which may have been of items or of whole questions.
    """
    clusters = combined(parts, questions)
    cluster_sizes = np.bincount(clusters)[clusters]
    cluster_verdicts = _means_within(clusters, verdicts)
    sizes = np.bincount(parts)

    spread_of_clusters = np.bincount(parts, _means_within(clusters, is_rated) ** 2) / sizes
    between = spread_of_clusters * np.bincount(parts, cluster_sizes * cluster_verdicts**2)
    spread_of_items = np.bincount(parts, is_rated**2) / sizes
    within = spread_of_items * np.bincount(parts, (verdicts - cluster_verdicts) ** 2)

    excess = np.abs(np.bincount(parts, verdicts * is_rated))
    # The small term keeps rounding errors from passing for a difference.
    return np.asarray(2 * ndtr(-excess / np.sqrt(between + within + 1e-12)))


def _means_within(codes: Codes, values: Floats) -> Floats:
    """Return, for each row, the mean of the values that have its code."""
    return np.asarray(means_by_cluster(values, codes, 0)[codes])
