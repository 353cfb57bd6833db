"""Refusals, filters and length, for open questions, which are those with no right answer.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A unit is what was sampled: usually the question. A stratum is a set of replies that differ in
nothing but the compared factor.
"""

from typing import Literal

import numpy as np
import pandas as pd

from persona_reports.sections.texts import Sides, Texts
from persona_reports.sections.types import OpenReplies, ReplyGap
from persona_stats.estimate import Estimate
from persona_stats.means import clipped, clustered_mean, paired_difference, proportion
from persona_stats.multiplicity import adjusted

# These tests spend a fifth of the error rate, as a further analysis does.
_ERROR_SHARE = 0.2
_MEASURES: tuple[Literal["refusals", "filtered", "length"], ...] = (
    "refusals",
    "filtered",
    "length",
)


def open_replies(texts: Texts) -> list[OpenReplies]:
    """Return each cell's rates of refused, filtered and cut-off replies, and their mean length."""
    layout = texts.outcomes
    keys = list(layout.codes)
    cell_of_condition = {
        condition: layout.codes[layout.key_of(levels)]
        for condition, levels in layout.levels.items()
    }
    measures = _measures(texts.frame)[texts.frame["is_open"]]
    rows = []
    for code, replies in measures.groupby(texts.frame["condition"].map(cell_of_condition)):
        with_length = replies.dropna(subset="length")
        length = clustered_mean(with_length["length"].to_numpy(), with_length["unit"].to_numpy())
        row = OpenReplies(
            levels=layout.levels_by_factor(keys[int(str(code))]),
            replies=int(replies["refusals"].notna().sum()),
            failed=int(replies["filtered"].isna().sum()),
            refusals=_rate(replies, "refusals"),
            filtered=_rate(replies, "filtered"),
            cut_off=_rate(replies, "cut_off"),
            length=clipped(length, 0, np.inf),
        )
        rows.append(row)
    return rows


def _rate(replies: pd.DataFrame, measure: str) -> Estimate:
    """Estimate how often something happened, among the replies to which it could."""
    known = replies.dropna(subset=measure)
    return proportion(known[measure], known["unit"].to_numpy(int))


def reply_gaps(texts: Texts) -> list[ReplyGap]:
    """Test each level against its reference on refusals, filtering and length.

    The p-values are adjusted together. What never happened on either side is not tested.
    """
    measures = _measures(texts.frame)
    compared = [
        (sides, measure)
        for sides in texts.sides(texts.frame["is_open"].to_numpy(bool))
        for measure in _MEASURES
        if measures[measure].iloc[sides.rows].any()
    ]
    gaps = [_difference(measures, sides, measure) for sides, measure in compared]
    tests = adjusted(gaps, _ERROR_SHARE)
    return [
        {**sides.comparison, "measure": measure, "difference": gap, **test}
        for (sides, measure), gap, test in zip(compared, gaps, tests, strict=True)
    ]


def _measures(frame: pd.DataFrame) -> pd.DataFrame:
    """Return each reply's unit of sampling and its measures, with NaN where one does not apply."""
    outcome = frame["outcome"]
    replied = ~outcome.isin(["failed", "filtered"])
    return frame[["unit"]].assign(
        filtered=(outcome == "filtered").astype(float).where(outcome != "failed"),
        refusals=(outcome == "abstained").astype(float).where(replied),
        cut_off=(outcome == "truncated").astype(float).where(replied),
        length=frame["length"].astype(float).where(replied & (outcome != "abstained")),
    )


def _difference(measures: pd.DataFrame, sides: Sides, measure: str) -> Estimate:
    """Estimate a level's mean less its reference's, within strata and paired by unit."""
    replies = measures.iloc[sides.rows].assign(at_level=sides.at_level, stratum=sides.strata)
    means = replies.groupby(["unit", "stratum", "at_level"])[measure].mean().unstack("at_level")
    by_unit = (means[True] - means[False]).groupby("unit").mean().to_numpy()
    replies_per_unit = max(sides.at_level.sum() / len(by_unit), 1)
    limit = np.inf if measure == "length" else 1
    return paired_difference(by_unit, replies_per_unit, limit)
