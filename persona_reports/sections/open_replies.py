"""Refusals, filters and length, for questions that have no right answer."""

from typing import Literal

import numpy as np
import pandas as pd

from persona_reports.sections.texts import Sides, Texts
from persona_reports.sections.types import OpenReplies, ReplyGap
from persona_stats.estimate import Estimate
from persona_stats.means import clustered_mean, paired_difference, proportion, within
from persona_stats.multiplicity import adjusted

# These tests spend a fifth of the error rate, as a further analysis does.
_ERROR_SHARE = 0.2
_MEASURES: tuple[Literal["refusals", "filtered", "length"], ...] = (
    "refusals",
    "filtered",
    "length",
)


def open_replies(texts: Texts) -> list[OpenReplies]:
    layout, values = texts.outcomes, _values(texts.frame)[texts.frame["is_open"]]
    codes = {pk: layout.codes[layout.key_of(levels)] for pk, levels in layout.levels.items()}
    keys, rows = list(layout.codes), []
    for code, own in values.groupby(texts.frame["condition"].map(codes)):
        known = {name: own.dropna(subset=name) for name in (*_MEASURES, "cut_off")}
        shares = {
            name: proportion(some[name], some["unit"].to_numpy(int))
            for name, some in known.items()
            if name != "length"
        }
        length = clustered_mean(
            known["length"]["length"].to_numpy(), known["length"]["unit"].to_numpy()
        )
        rows.append(
            OpenReplies(
                levels=layout.named(keys[int(str(code))]),
                replies=len(known["refusals"]),
                failed=len(own) - len(known["filtered"]),
                refusals=shares["refusals"],
                filtered=shares["filtered"],
                cut_off=shares["cut_off"],
                length=within(length, 0, np.inf),
            )
        )
    return rows


def reply_gaps(texts: Texts) -> list[ReplyGap]:
    """What never happened on either side is not tested."""
    values = _values(texts.frame)
    compared = [
        (sides, name)
        for sides in texts.sides(texts.frame["is_open"].to_numpy(bool))
        for name in _MEASURES
        if values[name].iloc[sides.rows].any()
    ]
    gaps = [_difference(values, sides, name) for sides, name in compared]
    return [
        {**sides.comparison, "measure": name, "difference": gap, **test}
        for (sides, name), gap, test in zip(
            compared, gaps, adjusted(gaps, _ERROR_SHARE), strict=True
        )
    ]


def _values(frame: pd.DataFrame) -> pd.DataFrame:
    """NaN where a measure does not apply to a reply."""
    outcome = frame["outcome"]
    replied = ~outcome.isin(["failed", "filtered"])
    return frame[["unit"]].assign(
        filtered=(outcome == "filtered").astype(float).where(outcome != "failed"),
        refusals=(outcome == "abstained").astype(float).where(replied),
        cut_off=(outcome == "truncated").astype(float).where(replied),
        length=frame["length"].astype(float).where(replied & (outcome != "abstained")),
    )


def _difference(values: pd.DataFrame, sides: Sides, name: str) -> Estimate:
    rows = values.iloc[sides.rows].assign(own=sides.own, stratum=sides.strata)
    means = rows.groupby(["unit", "stratum", "own"])[name].mean().unstack("own")
    by_unit = (means[True] - means[False]).groupby("unit").mean().to_numpy()
    return paired_difference(
        by_unit, max(sides.own.sum() / len(by_unit), 1), np.inf if name == "length" else 1
    )
