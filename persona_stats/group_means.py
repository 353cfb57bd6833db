"""Groups' mean scores and their differences, by the judge alone, by people alone, and corrected.

The corrected figure combines the judges' scores with the people's ratings. A contrast is a weighted
sum of groups' means, and a family is a set of tests that share one error rate. Throughout,
`primary` names the judge whose scores give the figure by the judge alone.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from persona_stats.corrected import Contrast
from persona_stats.estimate import Codes, Estimate, Floats
from persona_stats.means import (
    clipped,
    clustered_mean,
    means_by_cluster,
    paired_difference,
    unseen_reach,
)
from persona_stats.multiplicity import Evidence, Family
from persona_stats.people import UNORDERED
from persona_stats.results import GroupEstimates, ScoreDifference, ThreeWays
from persona_stats.scores import Scores
from persona_stats.sparse_rows import summed

_NO_JUDGE = "no judge has scored these items"


class MeasuredScores(NamedTuple):
    """A contrast between groups' scores, before it is tested in its family."""

    estimates: ThreeWays
    # By people's ratings: corrected where there is a judge.
    tested: Contrast
    # The overlap, from 0 to 1, in who rated the two sides.
    share_raters: float | None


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
    corrected = scores.corrected.mean(group) if scores.judges else Estimate.missing(_NO_JUDGE)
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
        return Estimate.missing(_NO_JUDGE)
    by_item = scores.judges[primary]
    judged = members[~np.isnan(by_item[members])]
    if not len(judged):
        return Estimate.missing(_NO_JUDGE)
    measurement = scores.measurement
    verdicts = by_item[judged]
    mean = clustered_mean(verdicts, scores.clusters[judged], step=measurement.unit or 1)
    lowest = min(measurement.lowest, verdicts.min())
    highest = max(measurement.highest, verdicts.max())
    return clipped(mean, lowest, highest)


def differences(
    scores: Scores, primary: str | None, pairs: Sequence[tuple[int, int]]
) -> list[ScoreDifference]:
    """Test each group against its reference, in one family that is adjusted by Holm's method."""
    rows: list[ScoreDifference] = []
    for label, series in scores.tested.items():
        measured = [
            measure(series, primary, {group: 1, reference: -1}) for group, reference in pairs
        ]
        family = Family.by_holm([contrast.tested.estimate for contrast in measured])
        rows += tested_scores(series, measured, family, label)
    return rows


def against_even(wins: Scores, primary: str | None, groups: Sequence[int]) -> list[ScoreDifference]:
    """Test each group's win rate against a half, in one family that Holm's method adjusts."""
    measured = [_lead_over_even(wins, primary, group) for group in groups]
    family = Family.by_holm([lead.tested.estimate for lead in measured])
    return tested_scores(wins, measured, family)


def _lead_over_even(wins: Scores, primary: str | None, group: int) -> MeasuredScores:
    """Estimate a group's win rate less a half, three ways."""
    rates = _three_ways(wins, primary, group)
    members = wins.groups == group
    verdicts = _judge_scores(wins, primary)[members]
    leads_by_question = means_by_cluster(verdicts, wins.clusters[members], 0) - 0.5
    judge_p = paired_difference(leads_by_question).p
    estimates = ThreeWays(
        judge_only=replace(_less_a_half(rates["judge_only"]), p=judge_p),
        human_only=_less_a_half(rates["human_only"]),
        corrected=_less_a_half(rates["corrected"]),
    )
    means = wins.corrected if wins.judges else wins.people_only
    return MeasuredScores(estimates, means.against(group, 0.5), share_raters=None)


def _less_a_half(rate: Estimate) -> Estimate:
    if rate.estimate is None:
        return rate
    return replace(rate, estimate=rate.estimate - 0.5, low=rate.low - 0.5, high=rate.high - 0.5)


def measure(scores: Scores, primary: str | None, weights: dict[int, float]) -> MeasuredScores:
    """Estimate a contrast three ways. `weights` gives each group's weight in it."""
    no_judge = Estimate.missing(_NO_JUDGE)
    by_people = scores.people_only.contrast(weights)
    tested = scores.corrected.contrast(weights) if scores.judges else by_people
    by_judge = no_judge
    if primary in scores.judges:
        by_judge = _contrast_by_judge(scores, scores.judges[primary], weights)

    is_a_share = (scores.measurement.lowest, scores.measurement.highest) == (0, 1)
    if is_a_share:
        # The furthest from zero that this contrast between shares can be.
        limit = sum(map(abs, weights.values())) / 2
        by_judge = clipped(by_judge, -limit, limit)
        by_people = by_people._replace(estimate=clipped(by_people.estimate, -limit, limit))
        tested = tested._replace(estimate=clipped(tested.estimate, -limit, limit))
    estimates = ThreeWays(
        judge_only=by_judge,
        human_only=by_people.estimate,
        corrected=tested.estimate if scores.judges else no_judge,
    )
    first_group, second_group, *_ = weights
    return MeasuredScores(estimates, tested, _rater_overlap(scores, first_group, second_group))


def tested_scores(
    scores: Scores, measured: Sequence[MeasuredScores], family: Family, label: str | None = None
) -> list[ScoreDifference]:
    """Test contrasts together in their family. Only people's ratings can make one significant."""
    sampling = scores.sampling
    family = family.spending(sampling.family_share)
    this_look = family.spending(sampling.alpha_share)
    detectable = [
        _detectable(contrast.tested, share)
        for contrast, share in zip(measured, this_look.shares, strict=True)
    ]
    evidence = [_evidence(contrast.tested, sampling.provisional) for contrast in measured]
    tests = this_look.decide(evidence, detectable)
    judge_p_values = family.adjust([contrast.estimates["judge_only"].p for contrast in measured])

    rows = []
    for contrast, test, judge_p in zip(measured, tests, judge_p_values, strict=True):
        row: ScoreDifference = {
            **contrast.estimates,
            **test,  # type: ignore[typeddict-item]
            "share_raters": contrast.share_raters,
            "separate_raters": contrast.tested.separate_raters,
            "judge_only_p_adjusted": judge_p,
        }
        if label is not None:
            row["label"] = label
        rows.append(row)
    return rows


def _evidence(contrast: Contrast, provisional: bool) -> Evidence:
    """Return a contrast's plain and strict p-values, and the doubt that parts them."""
    p = contrast.plain_p
    if p is not None and contrast.separate_raters:
        return Evidence(p, 1.0, "separate raters")
    if p is not None and provisional:
        return Evidence(p, 1.0, "provisional")
    return Evidence(p, contrast.estimate.p, "skipped items" if any(contrast.skip_shifts) else None)


def _detectable(contrast: Contrast, share: float) -> float | None:
    """Return the smallest gap that would be found with this share of the error rate, if any."""
    if contrast.separate_raters or not share:
        return None
    size = contrast.estimate.detectable(1 / share)
    if size is None:
        return None
    return size + max(map(abs, contrast.skip_shifts))


def _contrast_by_judge(scores: Scores, judge: Floats, weights: dict[int, float]) -> Estimate:
    """Estimate a contrast from a judge's scores alone, paired by question."""
    question_count = int(scores.clusters.max(initial=0)) + 1
    terms = []
    group_sizes = []
    for group, weight in weights.items():
        members = scores.groups == group
        means = means_by_cluster(judge[members], scores.clusters[members], question_count)
        terms.append(weight * means)
        group_sizes.append(members.sum())
    items_per_question = max(group_sizes[0] / question_count, 1)
    return paired_difference(np.sum(terms, axis=0), items_per_question, limit=np.inf)


def _judge_scores(scores: Scores, judge: str | None) -> Floats:
    """Return a judge's score for each item, all NaN if there is no such judge."""
    return scores.judges[judge] if judge in scores.judges else np.full(len(scores.groups), np.nan)


def _rater_overlap(scores: Scores, group: int, reference: int) -> float | None:
    """Return the overlap, from 0 to 1, in who rated two groups. None if either is unrated."""
    in_group = scores.raters[scores.ratings_of(group)]
    in_reference = scores.raters[scores.ratings_of(reference)]
    if not len(in_group) or not len(in_reference):
        return None
    raters = np.concatenate([in_group, in_reference])
    sizes = [len(in_group), len(in_reference)]
    signed_shares = np.repeat([1 / sizes[0], -1 / sizes[1]], sizes)
    # The overlap is one less the total variation distance between the raters' shares.
    distance = np.abs(summed(raters, signed_shares).values).sum() / 2
    return max(0.0, round(float(1 - distance), 12))
