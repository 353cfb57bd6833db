"""Whether groups of raters rate differently, and which of them a judge follows.

The rater is the unit of sampling. Masks here have one entry for each rating.
"""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from persona_stats.agreement import pearson
from persona_stats.comparison import Comparison
from persona_stats.conclude import conclude_by_holm
from persona_stats.estimate import Codes, Estimate, Floats, Mask, satterthwaite
from persona_stats.means import clipped, clustered_mean, means_by_cluster
from persona_stats.people import UNORDERED
from persona_stats.results import AgreementWithRaters, RaterGroup, RaterGroupDifference, RaterGroups
from persona_stats.scores import Scores

# A smaller group could give away what one person answered.
FEWEST_RATERS = 5
_FEWEST_TO_CORRELATE = 5


def compare_raters(scores: Scores, by: str, answers: Sequence[str]) -> RaterGroups:
    """Group the raters by their answer to `by`, and compare each group with the largest.

    `answers` has one entry for each rater, which is empty where nothing is known.
    """
    sizes = Counter(answers[rater] for rater in np.unique(scores.raters))
    shown = [name for name, size in sizes.items() if name and size >= FEWEST_RATERS]
    shown.sort(key=lambda name: (-sizes[name], name))
    answer_of_rating = np.array(answers, object)[scores.raters]
    members: dict[str, Mask] = {name: answer_of_rating == name for name in shown}
    return RaterGroups(
        by=by,
        groups={name: _describe_group(scores, rows) for name, rows in members.items()},
        differences=_tested_differences(scores, members),
        left_out=sizes.total() - sum(sizes[name] for name in shown),
    )


def _tested_differences(scores: Scores, members: dict[str, Mask]) -> list[RaterGroupDifference]:
    """Test each group of raters against the first, in one family that Holm's method adjusts."""
    if not members:
        return []
    reference, *others = members
    compared = [(label, name) for label in scores.tested for name in others]
    gaps = [
        _difference(scores.tested[label], members[name], members[reference])
        for label, name in compared
    ]
    tests = conclude_by_holm([Comparison.of(gap) for gap in gaps], scores.sampling.family_share)
    rows = []
    for (label, name), test in zip(compared, tests, strict=True):
        row: RaterGroupDifference = {
            "group": name,
            "reference": reference,
            **test,  # type: ignore[typeddict-item]
        }
        if label is not None:
            row["label"] = label
        rows.append(row)
    return rows


def _describe_group(scores: Scores, rows: Mask) -> RaterGroup:
    """Return a group of raters' size, its mean rating, and each judge's agreement with it."""

    def mean_of(series: Scores) -> Estimate:
        mean = _mean_over_raters(series.values[rows], series.raters[rows])
        return clipped(mean, series.measurement.lowest, series.measurement.highest)

    group = RaterGroup(
        raters=len(np.unique(scores.raters[rows])),
        ratings=int(rows.sum()),
        mean=Estimate.missing(UNORDERED) if scores.headline is None else mean_of(scores.headline),
        judges={name: _judge_agreement(scores, name, rows) for name in scores.judges},
    )
    if scores.shares:
        group["labels"] = {label: mean_of(series) for label, series in scores.shares.items()}
    return group


def _mean_over_raters(values: Floats, raters: Codes) -> Estimate:
    """Estimate the mean of the raters' means, with a t interval over raters."""
    means = means_by_cluster(values, raters, 0)
    means = means[~np.isnan(means)]
    if len(means) < FEWEST_RATERS:
        return Estimate.missing(f"fewer than {FEWEST_RATERS} raters")
    return clustered_mean(means, np.arange(len(means)), step=len(means) / len(values))


def _judge_agreement(scores: Scores, name: str, rows: Mask) -> AgreementWithRaters:
    """Measure a judge against each rater singly, and average over the raters.

    A large group's mean rating is less noisy than a small one's, and would flatter the judge.
    """
    rows = rows & ~np.isnan(scores.judges[name][scores.items])
    items = scores.items[rows]
    raters = scores.raters[rows]
    verdicts = scores.judges[name][items]
    ratings = scores.values[rows]
    if scores.measurement.nominal:
        matches = (scores.measurement.rounded(verdicts) == ratings).astype(float)
        agreement = clipped(_mean_over_raters(matches, raters), 0, 1)
    else:
        correlations = np.full(int(raters.max(initial=0)) + 1, np.nan)
        for rater in np.flatnonzero(np.bincount(raters) >= _FEWEST_TO_CORRELATE):
            correlations[rater] = pearson(verdicts[raters == rater], ratings[raters == rater])
        agreement = clipped(_mean_over_raters(correlations[raters], raters), -1, 1)

    as_numbers = scores.headline
    if as_numbers is None:
        signed_error = Estimate.missing(UNORDERED)
    else:
        errors = as_numbers.judges[name][items] - as_numbers.values[rows]
        signed_error = _mean_over_raters(errors, raters)
    return AgreementWithRaters(agreement=agreement, signed_error=signed_error)


class _ItemTotals(NamedTuple):
    """The number and the sum of each item's ratings, in two rows: a group and its reference."""

    counts: Floats
    sums: Floats

    def weights(self) -> Floats:
        """Return each item's Mantel-Haenszel weight, which is 0 unless both groups rated it."""
        return np.asarray(self.counts[0] * self.counts[1] / self._ratings())

    def weighted_gaps(self) -> Floats:
        """Return, for each item, the gap between the two groups' means times its weight."""
        cross_difference = self.sums[0] * self.counts[1] - self.sums[1] * self.counts[0]
        return np.asarray(cross_difference / self._ratings())

    def without(self, side: int, items: Codes, values: Floats) -> "_ItemTotals":
        """Return, for each of these ratings by one side, its item's totals without it."""
        on_side = np.eye(2)[side][:, None]
        return _ItemTotals(self.counts[:, items] - on_side, self.sums[:, items] - on_side * values)

    def _ratings(self) -> Floats:
        return np.asarray(np.maximum(self.counts.sum(axis=0), 1))


def _difference(scores: Scores, group: Mask, reference: Mask) -> Estimate:
    """Estimate a group's ratings less the reference's, with Welch's t interval over raters.

    It is taken within items, so that rating different items is no difference.
    """
    sides = (group, reference)
    item_count = len(scores.groups)
    counts = [np.bincount(scores.items[rows], minlength=item_count) for rows in sides]
    sums = [np.bincount(scores.items[rows], scores.values[rows], item_count) for rows in sides]
    totals = _ItemTotals(np.array(counts, float), np.array(sums, float))

    rated_by_both = totals.weights()[scores.items] > 0
    shared = [rows & rated_by_both for rows in sides]
    sizes = [len(np.unique(scores.raters[rows])) for rows in shared]
    if min(sizes) < FEWEST_RATERS:
        return Estimate.missing(
            f"fewer than {FEWEST_RATERS} raters of each group rated items that the other did"
        )
    variances = [_jackknife_variance(scores, totals, side, shared[side]) for side in (0, 1)]
    # A few raters can be alike by luck, so the smaller group's raters are taken to vary at least as
    # much as the larger's.
    smaller = 1 if sizes[1] < sizes[0] else 0
    larger = 1 - smaller
    variances[smaller] = max(variances[smaller], variances[larger] * sizes[larger] / sizes[smaller])
    degrees = satterthwaite([(variances[side], sizes[side] - 1) for side in (0, 1)])
    gap = totals.weighted_gaps().sum() / totals.weights().sum()
    return Estimate.from_t(gap, np.sqrt(sum(variances)), degrees, sum(sizes))


def _jackknife_variance(scores: Scores, totals: _ItemTotals, side: int, rows: Mask) -> float:
    """Return the variance that one side's raters bring to the gap, by leaving out each in turn."""
    items = scores.items[rows]
    raters = np.unique(scores.raters[rows], return_inverse=True)[1]
    reduced = totals.without(side, items, scores.values[rows])

    def sum_without_each_rater(by_item: Floats, without_rating: Floats) -> Floats:
        return np.asarray(by_item.sum() + np.bincount(raters, without_rating - by_item[items]))

    weighted_gaps = sum_without_each_rater(totals.weighted_gaps(), reduced.weighted_gaps())
    weights = sum_without_each_rater(totals.weights(), reduced.weights())
    variance = float(np.var(weighted_gaps / weights)) * (len(weights) - 1)
    one_step_in_one_rating: float = (scores.measurement.unit / rows.sum()) ** 2
    return max(variance, one_step_in_one_rating, 1e-18)
