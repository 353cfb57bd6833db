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
from persona_stats.prediction import Predicted

# A score at the far end counts as if so many had been seen, divided by the study's rated items.
# That is next to nothing beside ratings that vary. Where none vary, it gives the rule of three.
_UNSEEN_SCORES = 2


class Skew(NamedTuple):
    """The third moment of a mean's error over its second, in the scale's units."""

    seen: float = 0
    # With the scores towards the far end that the sample may have missed.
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
    predicted: Predicted,
    groups: Codes,
    clusters: Codes,
    weights: Floats,
    ends: tuple[float, float],
    unexplained: float,
) -> dict[int, Skew]:
    """Return the skew of each rated group's mean. The arrays have one entry for each item.

    One group has too few ratings for a third moment, so it is pooled over the groups, each turned
    towards its far end. `unexplained` is the share of the ratings' variance that the judges miss,
    which stands for their chance of missing a score at the far end.
    """
    rated = ~np.isnan(predicted.residuals)
    residuals = predicted.residuals[rated]
    rated_groups, rows = np.unique(groups[rated], return_inverse=True)
    shares = weights[rated] / np.bincount(rows, weights[rated])[rows]
    means = np.bincount(rows, shares * residuals)
    lowest, highest = ends
    reaches = np.where(highest - means >= means - lowest, highest, lowest) - means
    directions = np.sign(reaches)

    # A cell holds a group's items on one question.
    cluster_count = int(clusters.max()) + 1
    cells, cell_of_item = np.unique(rows * cluster_count + clusters[rated], return_inverse=True)
    cell_rows = cells // cluster_count
    questions = np.bincount(cell_rows)
    errors = np.bincount(cell_of_item, shares * (residuals - means[rows]))
    towards_far_end = errors * (questions * directions)[cell_rows]
    cubes = (towards_far_end**3).sum()
    # The small term keeps rounding errors from passing for a skew.
    squares = (towards_far_end**2).sum() + 1e-12

    # An item moves its question's cell the less, the more items a cell has.
    to_cell = questions / np.bincount(rows)
    far_score = np.abs(reaches) * to_cell
    far_weight = unexplained * _UNSEEN_SCORES / len(residuals)
    # Beyond the rated items, a prediction may be off by the judges' ratio of noise to signal.
    doubt = to_cell * math.sqrt(unexplained / max(1 - unexplained, unexplained))
    second, third = _moments_beyond(predicted, groups, rated_groups, directions)
    unseen_cubes = far_weight * far_score**3 + len(residuals) * doubt**3 * third
    unseen_squares = far_weight * far_score**2 + len(residuals) * doubt**2 * second

    to_mean = directions / questions
    seen = to_mean * cubes / squares
    with_unseen = to_mean * (cubes + unseen_cubes) / (squares + unseen_squares)
    skews = map(Skew, seen.tolist(), with_unseen.tolist())
    return dict(zip(rated_groups.tolist(), skews, strict=True))


def _moments_beyond(
    predicted: Predicted, groups: Codes, rated_groups: Codes, directions: Floats
) -> tuple[Floats, Floats]:
    """Return the second and third moments of how far each group's items lie past its rated ones.

    That is by the judges' predictions, and towards the group's far end.
    """
    direction_of = np.zeros(int(groups.max()) + 1)
    direction_of[rated_groups] = directions
    outwards = predicted.predictions * direction_of[groups]
    rated = ~np.isnan(predicted.residuals)
    furthest_rated = np.zeros(len(direction_of))
    furthest_rated[rated_groups] = -np.inf
    np.maximum.at(furthest_rated, groups[rated], outwards[rated])
    beyond = np.maximum(outwards - furthest_rated[groups], 0)
    sizes = np.bincount(groups)[rated_groups]
    second = np.bincount(groups, beyond**2)[rated_groups] / sizes
    third = np.bincount(groups, beyond**3)[rated_groups] / sizes
    return second, third
