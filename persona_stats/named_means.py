"""Widening the interval of a group's mean for the names that were sampled to stand for it."""

import math
from collections.abc import Iterable
from dataclasses import replace

from persona_stats.compare import compare
from persona_stats.estimate import Estimate, t_quantile
from persona_stats.means import clipped
from persona_stats.observations import Contrast, Observations


def allowing_for_names(
    mean: Estimate, observations: Observations, cells: Iterable[int], *, with_judges: bool = True
) -> Estimate:
    """Return the mean of some cells, with the names' part of the margin added to each side.

    The margins are added in squares, so the interval keeps its lean (Zou and Donner, 2008).
    """
    if observations.names is None or mean.estimate is None:
        return mean
    contrast = Contrast([[cell] for cell in cells])
    margins = []
    for table in (observations, observations.without_names):
        estimate = compare(table, contrast, with_judges=with_judges).estimate
        margin = t_quantile(estimate.degrees) * estimate.standard_error if estimate.known else 0
        margins.append(margin)
    from_names = math.sqrt(max(margins[0] ** 2 - margins[1] ** 2, 0))
    widened = replace(
        mean,
        low=mean.estimate - math.hypot(mean.estimate - mean.low, from_names),
        high=mean.estimate + math.hypot(mean.high - mean.estimate, from_names),
    )
    return clipped(widened, *observations.ends) if observations.is_bounded else widened
