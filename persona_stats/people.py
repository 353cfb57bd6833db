"""How well the people agree among themselves."""

from typing import Any

import numpy as np

from persona_stats import agreement
from persona_stats.estimate import Estimate, Floats
from persona_stats.jackknife import jackknife
from persona_stats.means import proportion
from persona_stats.scores import Scores

_SKEWED_SHARE = 0.8
NO_OVERLAP = "0 items rated twice"


def people_agreement(scores: Scores) -> dict[str, Any]:
    twice = np.bincount(scores.items)[scores.items] >= 2
    summary = {
        "raters": len(np.unique(scores.raters)),
        "ratings": len(scores.items),
        "items": int(scores.rated.sum()),
    }
    if not twice.any():
        reason = "no human ratings" if not len(twice) else NO_OVERLAP
        reason += " (only one rater)" if summary["raters"] == 1 else ""
        missing = Estimate.missing(reason)
        return summary | {
            "alpha": missing,
            "exact_agreement": missing,
            "rater_against_rest": missing,
            "note": "",
        }
    items, codes = scores.items[twice], agreement.order_codes(scores.values[twice])
    clusters, commonest = scores.clusters[items], np.bincount(codes).max() / len(codes)
    same = agreement.agreeing_pairs(items, codes)
    note = (
        f"{commonest:.0%} of the ratings are the same score. Alpha is then low even when raters mostly agree."
        if commonest >= _SKEWED_SHARE
        else ""
    )
    return summary | {
        "alpha": jackknife(
            lambda rows: agreement.ordinal_alpha(items[rows], codes[rows]), clusters, n=len(np.unique(items))
        ),
        "exact_agreement": proportion(same, clusters),
        "rater_against_rest": against_the_rest(scores, scores.values),
        "note": note,
    }


def against_the_rest(scores: Scores, stand_in: Floats) -> Estimate:
    """Pearson between what stands in each rating's place and the mean of the item's other ratings."""
    usable = (np.bincount(scores.items)[scores.items] >= 2) & ~np.isnan(stand_in)
    if not usable.any():
        return Estimate.missing(NO_OVERLAP)
    items, own = scores.items[usable], stand_in[usable]
    rest = agreement.mean_of_the_rest(items, scores.values[usable])
    return jackknife(lambda rows: agreement.pearson(own[rows], rest[rows]), scores.clusters[items])
