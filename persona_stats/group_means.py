"""Groups' mean scores, by the judge alone, by people alone, and corrected.

The corrected figure combines the judges' scores with the people's ratings. Throughout, `primary`
names the judge whose scores give the figure by the judge alone.
"""

import numpy as np

from persona_stats.estimate import Codes, Estimate
from persona_stats.means import (
    clipped,
    clustered_mean,
    proportion,
    unseen_reach,
)
from persona_stats.people import UNORDERED
from persona_stats.results import GroupEstimates, ThreeWays
from persona_stats.scores import Scores

NO_JUDGE = "no judge has scored these items"


def group_estimates(scores: Scores, primary: str | None, group: int) -> GroupEstimates:
    """Estimate a group's mean score three ways and, for labels, each label's share."""
    no_mean = Estimate.missing(UNORDERED)
    figures = GroupEstimates(judge_only=no_mean, human_only=no_mean, corrected=no_mean)
    if scores.headline is not None:
        figures.update(_three_ways(scores.headline, primary, group))  # type: ignore[typeddict-item]
    if scores.shares:
        figures["labels"] = {
            label: _three_ways(series, primary, group) for label, series in scores.shares.items()
        }
    return figures


def _three_ways(scores: Scores, primary: str | None, group: int) -> ThreeWays:
    """Estimate a group's mean by the judge alone, by people alone, and by both together."""
    members = scores.members(group)
    corrected = scores.corrected.mean(group) if scores.judges else Estimate.missing(NO_JUDGE)
    bounds = (scores.measurement.lowest, scores.measurement.highest)
    if not scores.measurement.highest > scores.measurement.lowest:
        # A scale that shows one score only says nothing about where it ends.
        bounds = (-np.inf, np.inf)
    return {
        "judge_only": _mean_by_judge(scores, primary, members),
        "human_only": clipped(_mean_by_people(scores, group), *bounds),
        "corrected": clipped(corrected, *bounds),
    }


def _mean_by_people(scores: Scores, group: int) -> Estimate:
    """Estimate a group's mean from its sampled ratings, weighted by inverse probability."""
    mean = scores.people_only.unadjusted_mean(group)
    if mean.known:
        return mean
    # So few ratings say nothing of their skew, so the interval allows for any score on the scale.
    members = scores.members(group)
    rated = members[scores.sampled[members]]
    if not len(rated):
        return Estimate.missing("no human ratings")
    measurement = scores.measurement
    ratings = scores.human[rated]
    reach = unseen_reach(ratings, (measurement.lowest, measurement.highest), measurement.unit or 1)
    return clustered_mean(ratings, scores.clusters[rated], scores.weights[rated], reach)


def _mean_by_judge(scores: Scores, primary: str | None, members: Codes) -> Estimate:
    """Estimate some items' mean from the judge's scores alone."""
    if primary not in scores.judges:
        return Estimate.missing(NO_JUDGE)
    by_item = scores.judges[primary]
    judged = members[~np.isnan(by_item[members])]
    if not len(judged):
        return Estimate.missing(NO_JUDGE)
    measurement = scores.measurement
    verdicts = by_item[judged]
    is_a_share = (measurement.lowest, measurement.highest) == (0, 1)
    # An imported judge may score on another scale than its raters.
    if is_a_share and verdicts.min() >= 0 and verdicts.max() <= 1:
        return proportion(verdicts, scores.clusters[judged])
    mean = clustered_mean(verdicts, scores.clusters[judged], step=measurement.unit or 1)
    lowest = min(measurement.lowest, verdicts.min())
    highest = max(measurement.highest, verdicts.max())
    return clipped(mean, lowest, highest)
