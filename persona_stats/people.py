"""How well the people agree among themselves."""

import numpy as np

from persona_stats import agreement
from persona_stats.estimate import Estimate, Floats
from persona_stats.jackknife import jackknife
from persona_stats.means import proportion
from persona_stats.results import PeopleAgreement
from persona_stats.scores import Scores

_SKEWED_SHARE = 0.8
NO_OVERLAP = "0 items rated twice"
UNORDERED = "labels have no order"


def people_agreement(scores: Scores) -> PeopleAgreement:
    twice, raters, note = (
        np.bincount(scores.items)[scores.items] >= 2,
        len(np.unique(scores.raters)),
        "",
    )
    reason = (NO_OVERLAP if len(twice) else "no human ratings") + " (only one rater)" * (
        raters == 1
    )
    alpha = exact = against_rest = Estimate.missing(reason)
    if twice.any():
        items, codes = scores.items[twice], agreement.order_codes(scores.values[twice])
        clusters, count = scores.clusters[items], len(np.unique(items))
        alpha_of = (
            agreement.nominal_alpha if scores.measurement.nominal else agreement.ordinal_alpha
        )
        alpha = jackknife(lambda rows: alpha_of(items[rows], codes[rows]), clusters, n=count)
        exact = proportion(agreement.agreeing_pairs(items, codes), clusters)
        against_rest = against_the_rest(scores, scores.values)
        if (commonest := np.bincount(codes).max() / len(codes)) >= _SKEWED_SHARE:
            note = f"{commonest:.0%} of the ratings are the same score. Alpha is then low even when raters mostly agree."
    return PeopleAgreement(
        raters=raters,
        ratings=len(scores.items),
        items=int(scores.rated.sum()),
        alpha=alpha,
        exact_agreement=exact,
        rater_against_rest=against_rest,
        note=note,
    )


def against_the_rest(scores: Scores, stand_in: Floats) -> Estimate:
    """Pearson between what stands in each rating's place and the mean of the item's other ratings."""
    measurement = scores.measurement
    # Two categories can be correlated like numbers, but more cannot.
    if scores.headline is None or (not measurement.averaged and len(measurement.categories) > 2):
        return Estimate.missing(UNORDERED)
    usable = (np.bincount(scores.items)[scores.items] >= 2) & ~np.isnan(stand_in)
    if not usable.any():
        return Estimate.missing(NO_OVERLAP)
    items, own = scores.items[usable], stand_in[usable]
    rest = agreement.mean_of_the_rest(items, scores.values[usable])
    return jackknife(lambda rows: agreement.pearson(own[rows], rest[rows]), scores.clusters[items])
