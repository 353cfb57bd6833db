"""Each group's score three ways, and its difference from a reference."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from persona_stats.corrected import Contrast
from persona_stats.estimate import Estimate, Floats
from persona_stats.means import (
    clustered_mean,
    means_by_cluster,
    paired_difference,
    unseen_reach,
    within,
)
from persona_stats.multiplicity import Evidence, Family
from persona_stats.people import UNORDERED
from persona_stats.results import GroupEstimates, ScoreDifference, ThreeWays
from persona_stats.scores import Scores

_NO_JUDGE = "no judge has scored these items"


class MeasuredScores(NamedTuple):
    """A contrast between groups' scores, before it is tested in its family."""

    estimates: ThreeWays
    # By people's ratings: corrected where there is a judge.
    tested: Contrast
    share_raters: float | None


def group_estimates(scores: Scores, primary: str | None, group: int) -> GroupEstimates:
    none = Estimate.missing(UNORDERED)
    figures = GroupEstimates(judge_only=none, human_only=none, corrected=none)
    if scores.headline is not None:
        figures.update(_three_ways(scores.headline, primary, group))  # type: ignore[typeddict-item]
    if scores.shares:
        figures["labels"] = {
            label: _three_ways(own, primary, group) for label, own in scores.shares.items()
        }
    return figures


def _three_ways(scores: Scores, primary: str | None, group: int) -> ThreeWays:
    members = scores.groups == group
    measurement = scores.measurement
    rated, judged = members & scores.sampled, members & ~np.isnan(_scores_of(scores, primary))
    judge_only = human_only = Estimate.missing("no human ratings")
    if rated.any():
        reach = unseen_reach(
            scores.human[rated], (measurement.lowest, measurement.highest), measurement.unit or 1
        )
        human_only = clustered_mean(
            scores.human[rated], scores.clusters[rated], scores.weights[rated], reach
        )
    if judged.any():
        given = _scores_of(scores, primary)[judged]
        judge_only = clustered_mean(given, scores.clusters[judged], step=measurement.unit or 1)
        judge_only = within(
            judge_only, min(measurement.lowest, given.min()), max(measurement.highest, given.max())
        )
    corrected = scores.corrected.mean(group) if scores.judges else Estimate.missing(_NO_JUDGE)
    # A scale that shows one score only says nothing about where it ends.
    bounds = (
        (measurement.lowest, measurement.highest)
        if measurement.highest > measurement.lowest
        else (-np.inf, np.inf)
    )
    return {
        "judge_only": judge_only if judged.any() else Estimate.missing(_NO_JUDGE),
        "human_only": within(human_only, *bounds),
        "corrected": within(corrected, *bounds),
    }


def differences(
    scores: Scores, primary: str | None, pairs: Sequence[tuple[int, int]]
) -> list[ScoreDifference]:
    """One family of claims, adjusted by Holm's method."""
    rows: list[ScoreDifference] = []
    for label, own in scores.tested.items():
        measured = [measure(own, primary, {group: 1, reference: -1}) for group, reference in pairs]
        family = Family.by_holm([each.tested.estimate for each in measured])
        rows += tested_scores(own, measured, family, label)
    return rows


def against_even(wins: Scores, primary: str | None, groups: Sequence[int]) -> list[ScoreDifference]:
    """Each group's win rate less a half, as one family."""
    measured = []
    for group in groups:
        figures, members = _three_ways(wins, primary, group), wins.groups == group
        leads = (
            means_by_cluster(_scores_of(wins, primary)[members], wins.clusters[members], 0) - 0.5
        )
        by_people = (wins.corrected if wins.judges else wins.people_only).against(group, 0.5)
        estimates = ThreeWays(
            judge_only=replace(_less_a_half(figures["judge_only"]), p=paired_difference(leads).p),
            human_only=_less_a_half(figures["human_only"]),
            corrected=_less_a_half(figures["corrected"]),
        )
        measured.append(MeasuredScores(estimates, by_people, None))
    return tested_scores(
        wins, measured, Family.by_holm([each.tested.estimate for each in measured])
    )


def _less_a_half(rate: Estimate) -> Estimate:
    return (
        rate
        if rate.estimate is None
        else replace(rate, estimate=rate.estimate - 0.5, low=rate.low - 0.5, high=rate.high - 0.5)
    )


def measure(scores: Scores, primary: str | None, weights: dict[int, float]) -> MeasuredScores:
    people, none = scores.people_only.contrast(weights), Estimate.missing(_NO_JUDGE)
    tested = scores.corrected.contrast(weights) if scores.judges else people
    by_judge = (
        _by_the_judge(scores, scores.judges[primary], weights) if primary in scores.judges else none
    )
    if (scores.measurement.lowest, scores.measurement.highest) == (0, 1):
        most = sum(map(abs, weights.values())) / 2
        by_judge = within(by_judge, -most, most)
        people, tested = (
            each._replace(estimate=within(each.estimate, -most, most)) for each in (people, tested)
        )
    estimates = ThreeWays(
        judge_only=by_judge,
        human_only=people.estimate,
        corrected=tested.estimate if scores.judges else none,
    )
    return MeasuredScores(estimates, tested, _share_raters(scores, *list(weights)[:2]))


def tested_scores(
    scores: Scores, measured: Sequence[MeasuredScores], family: Family, label: str | None = None
) -> list[ScoreDifference]:
    """Only people's ratings can make a difference significant."""
    family = family.spending(scores.sampling.family_share)
    by_people = family.spending(scores.sampling.alpha_share)
    sizes = [
        _detectable(each.tested, share)
        for each, share in zip(measured, by_people.shares, strict=True)
    ]
    tests = by_people.decide(
        [_evidence(each.tested, scores.sampling.provisional) for each in measured], sizes
    )
    by_judge = family.adjust([each.estimates["judge_only"].p for each in measured])
    rows: list[ScoreDifference] = [
        {
            **each.estimates,
            **test,  # type: ignore[typeddict-item]
            "share_raters": each.share_raters,
            "separate_raters": each.tested.separate_raters,
            "judge_only_p_adjusted": judge_p,
        }
        for each, test, judge_p in zip(measured, tests, by_judge, strict=True)
    ]
    if label is not None:
        for row in rows:
            row["label"] = label
    return rows


def _evidence(contrast: Contrast, provisional: bool) -> Evidence:
    if (p := contrast.plain_p) is not None and (provisional or contrast.separate_raters):
        return Evidence(p, 1.0, "separate raters" if contrast.separate_raters else "provisional")
    return Evidence(p, contrast.estimate.p, "skipped items" if any(contrast.skip_shifts) else None)


def _detectable(contrast: Contrast, share: float) -> float | None:
    if (
        contrast.separate_raters
        or not share
        or (size := contrast.estimate.detectable(1 / share)) is None
    ):
        return None
    return size + max(map(abs, contrast.skip_shifts))


def _by_the_judge(scores: Scores, judge: Floats, weights: dict[int, float]) -> Estimate:
    count, members = (
        int(scores.clusters.max(initial=0)) + 1,
        {group: scores.groups == group for group in weights},
    )
    by_question = np.sum(
        [
            weights[group] * means_by_cluster(judge[own], scores.clusters[own], count)
            for group, own in members.items()
        ],
        axis=0,
    )
    return paired_difference(
        by_question, max(next(iter(members.values())).sum() / count, 1), np.inf
    )


def _scores_of(scores: Scores, judge: str | None) -> Floats:
    return scores.judges[judge] if judge in scores.judges else np.full(len(scores.groups), np.nan)


def _share_raters(scores: Scores, group: int, reference: int) -> float | None:
    """The overlap, from 0 to 1, in who rated the two groups."""
    counts = [
        np.bincount(
            scores.raters[scores.groups[scores.items] == code],
            minlength=scores.raters.max(initial=0) + 1,
        )
        for code in (group, reference)
    ]
    if not all(count.any() for count in counts):
        return None
    return float(np.minimum(counts[0] / counts[0].sum(), counts[1] / counts[1].sum()).sum())
