"""How well the people agree among themselves."""

import numpy as np

from persona_stats import agreement
from persona_stats.estimate import Codes, Estimate, Floats, Mask
from persona_stats.jackknife import jackknife
from persona_stats.means import proportion
from persona_stats.results import PeopleAgreement
from persona_stats.scores import Scores

_SKEWED_SHARE = 0.8
# An alpha as high as this needs no excuse.
_HIGH_ALPHA = 0.8
NO_OVERLAP = "0 items rated twice"
UNORDERED = "labels have no order"


def people_agreement(scores: Scores) -> PeopleAgreement:
    """Measure the raters' agreement on the items that were rated at least twice.

    The measures are Krippendorff's alpha, the share of pairs of ratings that are the same, and the
    correlation of each rating with the item's others.
    """
    rater_count = len(np.unique(scores.raters))
    overlapping = _has_another_rating(scores)
    if overlapping.any():
        items = scores.items[overlapping]
        codes = agreement.order_codes(scores.values[overlapping])
        alpha = _krippendorff_alpha(scores, items, codes)
        exact = proportion(agreement.agreeing_pairs(items, codes), scores.clusters[items])
        against_rest = against_the_rest(scores, scores.values)
        note = "" if (alpha.estimate or 0) >= _HIGH_ALPHA else _note_on_skew(codes)
    else:
        reason = NO_OVERLAP if len(scores.items) else "no human ratings"
        if rater_count == 1:
            reason += " (only one rater)"
        alpha = exact = against_rest = Estimate.missing(reason)
        note = ""
    return PeopleAgreement(
        raters=rater_count,
        ratings=len(scores.items),
        items=int(scores.rated.sum()),
        alpha=alpha,
        exact_agreement=exact,
        rater_against_rest=against_rest,
        note=note,
    )


def against_the_rest(scores: Scores, stand_in: Floats) -> Estimate:
    """Estimate Pearson's r between a stand-in for each rating and the item's other ratings' mean.

    The stand-in is the rating itself, or a judge's score for its item.
    """
    measurement = scores.measurement
    # Two categories can be correlated like numbers, but more cannot.
    if scores.headline is None or (not measurement.averaged and len(measurement.categories) > 2):
        return Estimate.missing(UNORDERED)
    usable = _has_another_rating(scores) & ~np.isnan(stand_in)
    if not usable.any():
        return Estimate.missing(NO_OVERLAP)
    items = scores.items[usable]
    stand_in = stand_in[usable]
    rest = agreement.mean_of_the_rest(items, scores.values[usable])
    clusters = scores.clusters[items]
    return jackknife(lambda rows: agreement.pearson(stand_in[rows], rest[rows]), clusters)


def _has_another_rating(scores: Scores) -> Mask:
    """Mark the ratings whose item was rated at least twice."""
    return np.bincount(scores.items)[scores.items] >= 2


def _krippendorff_alpha(scores: Scores, items: Codes, codes: Codes) -> Estimate:
    """Estimate the nominal or ordinal alpha of these ratings, with the jackknife's interval."""
    alpha = agreement.nominal_alpha if scores.measurement.nominal else agreement.ordinal_alpha
    return jackknife(
        lambda rows: alpha(items[rows], codes[rows]),
        scores.clusters[items],
        n=len(np.unique(items)),
    )


def _note_on_skew(codes: Codes) -> str:
    """Return a warning if nearly all ratings are one score, which makes alpha misleading."""
    commonest_share = np.bincount(codes).max() / len(codes)
    if commonest_share < _SKEWED_SHARE:
        return ""
    return (
        f"{commonest_share:.0%} of the ratings are the same score. "
        "Alpha is then low even when raters mostly agree."
    )
