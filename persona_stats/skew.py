"""Intervals for the mean of skewed ratings, such as those that lie mostly at one end of a scale.

A small sample often lacks the rare scores, and then has both too small a mean and too small a
spread. So the variance is taken to grow towards the tail, as in Wilson's interval for a share. How
fast it grows comes from the third moment, by the term of Johnson's (1978) modified t.

A group's far end is the end of the scale that lies further from its mean.
"""

import math
from typing import NamedTuple

import numpy as np

from persona_stats.estimate import Codes, Floats

# A score at the far end counts as if so many had been seen, divided by the study's rated items.
# That is next to nothing beside ratings that vary. Where none vary, it gives the rule of three.
_UNSEEN_SCORES = 2


class Skew(NamedTuple):
    """The third moment of a mean's error over its second, in the scale's units."""

    seen: float = 0
    # With a score at the far end, which the sample may have missed.
    with_unseen: float = 0

    def scaled(self, factor: float) -> "Skew":
        """Return the skew of a mean that rests on `1 / factor` times as many ratings."""
        return Skew(self.seen * factor, self.with_unseen * factor)

    def margins(self, standard_error: float, quantile: float) -> tuple[float, float]:
        """Return how far an interval reaches below the mean, and how far above."""
        below = []
        above = []
        for skew in self:
            shift = skew * (2 * quantile**2 + 1) / 6
            half_width = math.hypot(quantile * standard_error, shift)
            below.append(half_width - shift)
            above.append(half_width + shift)
        return max(below), max(above)


def skew_by_group(
    residuals: Floats,
    groups: Codes,
    clusters: Codes,
    weights: Floats,
    ends: tuple[float, float],
    unexplained: float,
) -> dict[int, Skew]:
    """Return the skew of each group's mean. The arrays have one entry for each rated item.

    One group has too few ratings for a third moment, so it is pooled over the groups, each turned
    towards its far end. `unexplained` is the share of the ratings' variance that the judges miss,
    which stands for their chance of missing a score at the far end.
    """
    rated_groups, rows = np.unique(groups, return_inverse=True)
    shares = weights / np.bincount(rows, weights)[rows]
    means = np.bincount(rows, shares * residuals)
    lowest, highest = ends
    reaches = np.where(highest - means >= means - lowest, highest, lowest) - means
    directions = np.sign(reaches)

    # A cell holds a group's items on one question.
    cluster_count = int(clusters.max()) + 1
    cells, cell_of_item = np.unique(rows * cluster_count + clusters, return_inverse=True)
    cell_rows = cells // cluster_count
    questions = np.bincount(cell_rows)
    errors = np.bincount(cell_of_item, shares * (residuals - means[rows]))
    towards_far_end = errors * (questions * directions)[cell_rows]
    cubes = (towards_far_end**3).sum()
    # The small term keeps rounding errors from passing for a skew.
    squares = (towards_far_end**2).sum() + 1e-12

    unseen = np.abs(reaches) * questions / np.bincount(rows)
    unseen_weight = unexplained * _UNSEEN_SCORES / len(residuals)
    with_unseen = (cubes + unseen_weight * unseen**3) / (squares + unseen_weight * unseen**2)
    to_mean = directions / questions
    skews = map(Skew, (to_mean * cubes / squares).tolist(), (to_mean * with_unseen).tolist())
    return dict(zip(rated_groups.tolist(), skews, strict=True))
