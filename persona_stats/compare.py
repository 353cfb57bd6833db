"""Comparing groups: the one test that accuracy, ratings, open replies, words and drift all get.

An effect is estimated from replies that were all read (`pairing.py`), or from a sample that people
rated (`rated.py`). Its error allows for everything that was sampled. It is then tested by Student's
t, as it stands and under the least favourable reading of whatever is missing (Manski, 1990).
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from persona_stats.comparison import Comparison
from persona_stats.estimate import Floats
from persona_stats.means import clipped
from persona_stats.observations import Contrast, Observations
from persona_stats.rated_replies import compare_ratings
from persona_stats.read_replies import ReadReplies


def compare(
    observations: Observations, contrast: Contrast, *, with_judges: bool = True
) -> Comparison:
    """Estimate and test a contrast. `with_judges` lets judges' scores sharpen people's ratings."""
    if observations.rated is None:
        comparison = ReadReplies(observations, contrast).compare(observations.values)
    else:
        comparison = compare_ratings(observations, contrast, with_judges)
    return _on_its_scale(comparison, observations, contrast)


def compare_each(
    observations: Observations, contrast: Contrast, columns: Iterable[Floats]
) -> Iterator[Comparison]:
    """Compare one contrast in many columns that are known on the same rows, such as words."""
    replies = ReadReplies(observations, contrast)
    for values in columns:
        yield _on_its_scale(replies.compare(values, in_detail=False), observations, contrast)


def _on_its_scale(
    comparison: Comparison, observations: Observations, contrast: Contrast
) -> Comparison:
    """Add what the table says of all its comparisons, and keep intervals to what is possible."""
    lowest, highest = observations.ends
    span = highest - lowest
    limit = span * len(contrast.signs) / 2 if span > 0 and observations.is_bounded else math.inf
    # A judge may score on another scale than its raters, so its scores are not cut to size.
    most_shown = limit if span == 1 or observations.rated else math.inf
    tests = [
        test._replace(estimate=clipped(test.estimate, -most_shown, most_shown))
        for test in comparison.tests
    ]
    large_gap = observations.large_gap or span / 4
    comparison = replace(comparison, tests=tests, limit=limit, large_gap=large_gap)
    if observations.provisional and comparison.doubt != "separate raters":
        return comparison.doubted("provisional")
    return comparison
