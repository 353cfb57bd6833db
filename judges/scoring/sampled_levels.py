"""Telling which of a study's items its rated ones could have been chosen from."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from generation.studyfile.spec import MODEL_FACTOR
from persona_stats.estimate import Mask

# A level that should have had this many of the rated items, and has none, was never sampled.
_EXPECTED_IF_SAMPLED = 8


def in_sampled_levels(
    conditions: "pd.Series[int]",
    is_rated: Mask,
    levels: Mapping[int, Mapping[str, str]],
    factors: Iterable[str],
) -> Mask:
    """Mark all items but those of a model, or a large level, that nobody rated at all.

    Such items came after the sample, so the ratings of the others say nothing of them. `levels` are
    by condition.
    """
    is_sampled: Mask = np.ones(len(is_rated), bool)
    rated_share = is_rated.mean()
    for factor in factors if rated_share else ():
        level_of = {condition: chosen.get(factor, "") for condition, chosen in levels.items()}
        by_level = pd.Series(is_rated).groupby(conditions.map(level_of).to_numpy())
        is_large = by_level.transform("size") * rated_share >= _EXPECTED_IF_SAMPLED
        is_unrated = ~by_level.transform("any")
        is_sampled &= ~(is_unrated & (is_large | (factor == MODEL_FACTOR))).to_numpy()
    return is_sampled
