"""The mean rating that people would give a group, from judges' scores and a few human ratings.

A ridge regression predicts the human rating from the judges' scores. It is fitted across groups,
and never on the question that it predicts. Each group is then corrected by the mean of its
residuals, so a judge's bias against one group cannot survive, and a useless judge costs next to
nothing. Standard errors are clustered by question, so a cluster here is a question's items.

A contrast is a weighted sum of groups' means, such as one group less another. A rater's severity
moves all their ratings alike, and their leaning moves those of one group.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from persona_stats.estimate import Codes, Estimate, Floats, Mask, satterthwaite, t_quantile
from persona_stats.means import unseen_reach, wilson
from persona_stats.partition import Partition
from persona_stats.prediction import Predicted, centred_within_groups, predict_ratings
from persona_stats.raters import Leanings, RaterEffects, Ratings
from persona_stats.skew import Skew, skew_by_group
from persona_stats.sparse_rows import (
    Row,
    squares_against_the_rest,
    summed,
    weighted_sum,
    with_the_rest,
)
from persona_stats.tastes import tastes_in_mean

MIN_RATED_QUESTIONS = 10
# Half as many questions will do with this many rated items, as when every group's item is rated on
# each question.
_ITEMS_FOR_FEWER_QUESTIONS = 20
# A group's residual variance is raised towards that of all groups, as if by this many ratings.
_POOLED_RATINGS = 10


def fewest_items(questions: float) -> float:
    """Return how many rated items a group's mean needs, if they lie on this many questions.

    With too few questions no number will do, and the answer is infinite.
    """
    if questions >= MIN_RATED_QUESTIONS:
        return MIN_RATED_QUESTIONS
    if 2 * questions >= MIN_RATED_QUESTIONS:
        return _ITEMS_FOR_FEWER_QUESTIONS
    return math.inf


class WeightedSum(NamedTuple):
    """A weighted sum of groups' means.

    Its interval and its p-value allow for whatever the skipped items would have scored.
    """

    estimate: Estimate
    # As if no item had been skipped, every group had had the same raters, and no others mattered.
    plain_p: float | None = None
    # How far the skipped items could move it, down and up.
    skip_shifts: tuple[float, float] = (0, 0)
    # Whether the groups shared no raters, so that a gap cannot be told from raters' severity.
    separate_raters: bool = False


class _Error(NamedTuple):
    """The sampling error in a group's corrected mean."""

    # Each question's share of it, from the predictions and from the residuals.
    by_question: Row
    # Added to the variance when the group's residuals vary implausibly little.
    top_up: float
    # The part of the variance that more ratings would reduce. It includes the top-up.
    from_residuals: float

    @property
    def variance(self) -> float:
        return self.by_question.squares + self.top_up


@dataclass(frozen=True)
class _Group:
    """One group's corrected mean, and the parts of its error."""

    mean: float
    # A mean moves with who happened to rate. A difference is freed from that.
    error_of_mean: _Error
    error_of_difference: _Error
    rated_questions: Codes
    rated_items: int
    # How far the skipped items could move the mean, down and up.
    skip_shifts: tuple[float, float]

    @property
    def degrees(self) -> int:
        return len(self.rated_questions) - 1


class _Term(NamedTuple):
    """A group, and its weight in a contrast."""

    group: _Group
    weight: float


class _Fit(NamedTuple):
    """The judges' predictions and the raters' effects, over all groups. Arrays are by item."""

    predictions: Floats
    # The human rating less the prediction, before and after the raters' severity is taken out.
    residuals: Floats
    adjusted_residuals: Floats
    # The single ratings, each less its item's prediction.
    rating_residuals: Ratings
    raters: RaterEffects
    # The variance of each of those within groups, pooled.
    residual_variance: float
    adjusted_variance: float


class CorrectedMeans:
    """Estimates groups' mean ratings, and contrasts between them.

    All arrays have one row for each item. `human` is NaN where the item is unrated, and `features`
    (a column for each judge) where a judge has not scored it. `weights` are one over the chances of
    being sampled. `step` is the scale's unit and `ends` are its limits. `ratings` are the single
    ratings that `human` averages. `skipped` marks sampled items that raters left unrated.
    """

    def __init__(
        self,
        human: Floats,
        features: Floats,
        groups: Codes,
        clusters: Codes,
        weights: Floats | None = None,
        step: float = 1,
        *,
        ends: tuple[float, float] | None = None,
        ratings: Ratings | None = None,
        skipped: Mask | None = None,
    ) -> None:
        self._human = human
        self._features = features
        self._groups = groups
        self._members = Partition(groups)
        self._clusters = np.unique(clusters, return_inverse=True)[1]
        self._weights = np.ones(len(human)) if weights is None else weights
        self._step = step
        self._ends = ends
        self._is_share = ends == (0, 1)
        self._rated = ~np.isnan(human)
        self._ratings = ratings or _by_one_rater(human)
        self._skipped = np.zeros(len(human), bool) if skipped is None else skipped & ~self._rated
        self._summaries: dict[int, _Group | str] = {}

    def mean(self, group: int) -> Estimate:
        """Estimate a group's mean as the study's raters would give it.

        Each rater counts with their share of all the ratings.
        """
        summary = self._summary(group)
        if isinstance(summary, str):
            return Estimate.missing(summary)
        variance = summary.error_of_mean.variance
        variance += self._fit.raters.severity_variance({group: 1})
        mean = self._with_interval(group, summary, summary.mean, variance)
        down, up = summary.skip_shifts
        return replace(mean, low=mean.low + down, high=mean.high + up)

    def unadjusted_mean(self, group: int) -> Estimate:
        """Estimate a group's mean with no allowance for raters' severity or for skipped items."""
        summary = self._summary(group)
        if isinstance(summary, str):
            return Estimate.missing(summary)
        members = self._members.rows(group)
        rated = members[self._rated[members]]
        mean = float(np.average(self._fit.residuals[rated], weights=self._weights[rated]))
        return self._with_interval(group, summary, mean, summary.error_of_mean.variance)

    def against(self, group: int, value: float) -> WeightedSum:
        """Estimate a group's mean less a fixed value.

        Other raters might have had other tastes, so here the raters count as sampled too.
        """
        summary = self._summary(group)
        if isinstance(summary, str):
            return WeightedSum(Estimate.missing(summary))
        mean = self.mean(group)
        tastes = self._tastes(group)
        variance = mean.standard_error**2 + tastes.excess
        degrees = _degrees_with_raters(variance, mean.degrees, tastes)
        plain = Estimate.from_t(summary.mean - value, math.sqrt(variance), degrees, mean.n)
        widened = _allowing_for_skips(plain, summary.skip_shifts)
        for_these = Estimate.from_t(summary.mean - value, mean.standard_error, mean.degrees, mean.n)
        return WeightedSum(widened, for_these.p, summary.skip_shifts)

    def difference(self, group: int, *references: int) -> Estimate:
        """Estimate a group's mean less the average of the references' means."""
        weights = {group: 1.0} | dict.fromkeys(references, -1 / len(references))
        return self.contrast(weights).estimate

    def contrast(self, weights: dict[int, float]) -> WeightedSum:
        """Estimate a weighted sum of groups' means.

        It is paired: what a question does to every group alike cancels.
        """
        terms: list[_Term] = []
        for group, weight in weights.items():
            summary = self._summary(group)
            if isinstance(summary, str):
                reason = f"the reference has {summary}" if terms else summary
                return WeightedSum(Estimate.missing(reason))
            terms.append(_Term(summary, weight))

        raters = self._fit.raters
        # `total` is the variance of the raters' leanings, and `excess` the part beyond chance.
        leanings = raters.leanings(weights)
        sampling_variance = _sampling_variance(terms, self._step)
        severity_variance = raters.severity_variance(weights)
        variance = sampling_variance + leanings.excess + severity_variance
        sampling_degrees = _sampling_degrees(terms)
        degrees = _degrees_with_raters(variance, sampling_degrees, leanings)

        value = sum(weight * group.mean for group, weight in terms)
        rated_items = sum(term.group.rated_items for term in terms)
        plain = Estimate.from_t(value, math.sqrt(variance), degrees, rated_items)
        separate_raters = raters.are_separate(weights)
        for_these = sampling_variance + (0 if separate_raters else severity_variance)
        plain_p = Estimate.from_t(value, math.sqrt(for_these), sampling_degrees, rated_items).p
        skip_shifts = _combined_skip_shifts(terms)
        widened = _allowing_for_skips(plain, skip_shifts)
        return WeightedSum(widened, plain_p, skip_shifts, separate_raters)

    def against_the_rest(self, groups: Sequence[int]) -> list[Estimate]:
        """Estimate each group's mean less the average of the others' means. All must have one.

        It gives what `difference` would for each, in one pass over the groups.
        """
        summaries = [self._summary(group) for group in groups]
        known = [summary for summary in summaries if isinstance(summary, _Group)]
        assert len(known) == len(groups) > 1
        errors = [group.error_of_difference for group in known]
        by_question = squares_against_the_rest([error.by_question for error in errors])
        top_ups = with_the_rest(np.array([error.top_up for error in errors]))
        rated_items = [group.rated_items for group in known]
        sampling_variances = np.maximum(by_question + top_ups, (self._step / min(rated_items)) ** 2)

        # Satterthwaite's degrees of freedom.
        variances = np.array([error.from_residuals for error in errors])
        doubts = variances**2 / np.array([group.degrees for group in known])
        sampling_degrees = with_the_rest(variances) ** 2 / with_the_rest(doubts, power=4)
        sampling_degrees = np.minimum(sampling_degrees, _count_questions(known) - 1)

        means = np.array([group.mean for group in known])
        gaps = (means - means.mean()) * len(known) / (len(known) - 1)
        downs, ups = np.array([group.skip_shifts for group in known]).T
        lowest_shifts = downs - (ups.sum() - ups) / (len(known) - 1)
        highest_shifts = ups - (downs.sum() - downs) / (len(known) - 1)

        estimates = []
        total_items = sum(rated_items)
        for index, (severity, leanings) in enumerate(self._fit.raters.against_the_rest(groups)):
            variance = sampling_variances[index] + leanings.excess + severity
            degrees = _degrees_with_raters(variance, sampling_degrees[index], leanings)
            plain = Estimate.from_t(gaps[index], math.sqrt(variance), degrees, total_items)
            shifts = (float(lowest_shifts[index]), float(highest_shifts[index]))
            estimates.append(_allowing_for_skips(plain, shifts))
        return estimates

    def influence(self, weights: dict[int, float]) -> tuple[Codes, Floats]:
        """Return the items of a contrast's groups, and each one's part in its sampling error.

        Summing the parts by anything that was sampled, and then their squares, gives the
        cluster-robust variance (Liang and Zeger, 1986), without any small-sample factor.
        """
        fit = self._fit
        items = []
        parts = []
        for group, weight in weights.items():
            members = self._members.rows(group)
            errors = fit.predictions[members] / max(len(members), 1)
            is_rated = self._rated[members]
            shares = self._shares(members[is_rated])
            residuals = fit.adjusted_residuals[members[is_rated]]
            errors[is_rated] += shares * (residuals - shares @ residuals)
            items.append(members)
            parts.append(weight * errors)
        return np.concatenate(items), np.concatenate(parts)

    @property
    def unexplained_spread(self) -> float:
        """The standard deviation of an item's rating about what the judges predict."""
        return math.sqrt(self._fit.adjusted_variance)

    def ratings_needed(self, group: int, width: float) -> tuple[int, bool]:
        """Return how many more of a group's items to rate for an interval this wide.

        The second value tells whether the group has enough items to reach that width.
        """
        members = self._members.rows(group)
        rated = int(self._rated[members].sum())
        items = len(members)
        summary = self._summary(group)
        skew = Skew()
        # The variance of the mean is one part that falls with more ratings, and a floor.
        if isinstance(summary, str):
            per_rating = self._fit.residual_variance
            floor = float(self._fit.predictions[members].var()) / items if items else 0
        else:
            current = self.mean(group)
            skew = self._skews.get(group, skew)
            if sum(skew.margins(current.standard_error, t_quantile(current.degrees))) <= width:
                return 0, True
            per_rating = summary.error_of_mean.from_residuals * rated
            floor = max(current.standard_error**2 - per_rating / rated, 0)

        def width_with(count: int) -> float:
            standard_error = math.sqrt(per_rating / count + floor)
            return sum(skew.scaled(rated / count).margins(standard_error, t_quantile(count - 1)))

        needed = max(rated + 1, MIN_RATED_QUESTIONS)
        while needed <= items and width_with(needed) > width:
            # Steps of 1% keep the search short for large samples.
            needed += 1 + needed // 100
        return min(needed, items) - rated, needed <= items

    @cached_property
    def _fit(self) -> _Fit:
        """The judges' predictions, and the raters' effects on what those leave unexplained."""
        predictions, residuals = predict_ratings(
            self._human, self._features, self._groups, self._clusters
        )
        explained = self._human - residuals
        unexplained = self._ratings.values - explained[self._ratings.items]
        rating_residuals = self._ratings._replace(values=unexplained)
        raters = RaterEffects(rating_residuals, self._groups, self._weights)
        adjusted_residuals = residuals - raters.offsets
        return _Fit(
            predictions,
            residuals,
            adjusted_residuals,
            rating_residuals,
            raters,
            residual_variance=self._pooled_variance(residuals),
            adjusted_variance=self._pooled_variance(adjusted_residuals * raters.inflation),
        )

    @cached_property
    def _ratings_by_group(self) -> Partition:
        return Partition(self._groups[self._ratings.items])

    def _tastes(self, group: int) -> Leanings:
        """Return the part of the variance of a group's mean that comes from its raters' tastes."""
        rows = self._ratings_by_group.rows(group)
        residuals = self._fit.rating_residuals
        items = residuals.items[rows]
        _, codes, counts = np.unique(items, return_inverse=True, return_counts=True)
        weights = self._weights[items] / counts[codes]
        ratings = Ratings(items, residuals.raters[rows], residuals.values[rows])
        return tastes_in_mean(ratings, weights)

    @cached_property
    def _skews(self) -> dict[int, Skew]:
        """The skew of each rated group's mean, on a scale with known ends that is not a share."""
        if self._ends is None or self._is_share or not np.isfinite(self._ends).all():
            return {}
        total_variance = self._pooled_variance(self._human)
        unexplained = 1.0
        if total_variance > self._fit.residual_variance:
            unexplained = self._fit.residual_variance / total_variance
        predicted = Predicted(self._fit.predictions, self._fit.residuals)
        return skew_by_group(
            predicted, self._groups, self._clusters, self._weights, self._ends, unexplained
        )

    def _with_interval(self, group: int, summary: _Group, mean: float, variance: float) -> Estimate:
        """Give a group's mean its interval, which is lopsided where the ratings are skewed."""
        estimate = Estimate.from_t(mean, math.sqrt(variance), summary.degrees, summary.rated_items)
        if self._is_share:
            return _with_wilson_interval(estimate, len(summary.rated_questions))
        skew = self._skews.get(group, Skew())
        below, above = skew.margins(estimate.standard_error, t_quantile(estimate.degrees))
        return replace(estimate, low=mean - below, high=mean + above)

    def _pooled_variance(self, residuals: Floats) -> float:
        """Return the rated items' variance within groups, or a step squared if none has two."""
        groups = self._groups[self._rated]
        degrees = len(groups) - len(np.unique(groups))
        if degrees <= 0:
            return self._step**2
        deviations = centred_within_groups(residuals[self._rated, None], groups)
        return float((deviations**2).sum() / degrees)

    def _summary(self, group: int) -> _Group | str:
        """Return a group's summary, or why it has none. Each is worked out once."""
        if group not in self._summaries:
            self._summaries[group] = self._summarise(group)
        return self._summaries[group]

    def _summarise(self, group: int) -> _Group | str:
        """Work out a group's mean and errors, or say that it has too few ratings."""
        members = self._members.rows(group)
        rated = members[self._rated[members]]
        questions = np.unique(self._clusters[rated])
        if len(rated) < fewest_items(len(questions)):
            return (
                f"too few ratings: {len(questions)} of the {MIN_RATED_QUESTIONS} "
                "rated questions needed"
            )
        fit = self._fit
        # The predictions are centred on the group, so the residuals' mean is the whole estimate.
        mean = float(self._shares(rated) @ fit.adjusted_residuals[rated])
        from_predictions = summed(self._clusters[members], fit.predictions[members] / len(members))
        reach = self._step
        if self._is_share:
            # A share's sample may have missed a rare case, which would lie at the other end.
            reach = unseen_reach(self._human[rated], self._ends, self._step)
        # Fitting the raters' effects shrank the residuals, and `inflation` makes up for that.
        adjusted = fit.adjusted_residuals[rated] * fit.raters.inflation
        skipped = members[self._skipped[members]]
        return _Group(
            mean=mean,
            error_of_mean=self._error(
                from_predictions, rated, fit.residuals[rated], fit.residual_variance, reach
            ),
            error_of_difference=self._error(
                from_predictions, rated, adjusted, fit.adjusted_variance, self._step
            ),
            rated_questions=questions,
            rated_items=len(rated),
            skip_shifts=self._skip_shifts(mean, rated, skipped),
        )

    def _shares(self, items: Codes) -> Floats:
        """Return these items' sampling weights, scaled to add up to 1."""
        return np.asarray(self._weights[items] / self._weights[items].sum())

    def _error(
        self,
        from_predictions: Row,
        rated: Codes,
        residuals: Floats,
        pooled_variance: float,
        least_step: float,
    ) -> _Error:
        """Add to the predictions' error that of the weighted mean of the `rated` items' residuals.

        That is at least what one rating that differed by `least_step` would bring.
        """
        shares = self._shares(rated)
        deviations = residuals - shares @ residuals
        questions, sums = summed(self._clusters[rated], shares * deviations)
        small_sample_factor = len(questions) / (len(questions) - 1)
        from_residuals = Row(questions, sums * math.sqrt(small_sample_factor))

        variance = float(shares @ deviations**2) * small_sample_factor
        shortfall = max(pooled_variance - variance, 0) * float(shares @ shares)
        towards_pooled = shortfall * _POOLED_RATINGS / (_POOLED_RATINGS + len(rated) - 1)
        up_to_least = (least_step / len(rated)) ** 2 - from_residuals.squares
        top_up = max(towards_pooled, up_to_least)
        by_question = from_predictions.values.copy()
        by_question[np.searchsorted(from_predictions.columns, questions)] += from_residuals.values
        return _Error(
            Row(from_predictions.columns, by_question), top_up, from_residuals.squares + top_up
        )

    def _skip_shifts(self, mean: float, rated: Codes, skipped: Codes) -> tuple[float, float]:
        """Return how far a mean would move if every skipped item lay at either end of the scale."""
        total_weight = self._weights[skipped].sum() + self._weights[rated].sum()
        shares = self._weights[skipped] / total_weight
        predictions = self._fit.predictions[skipped]
        lowest, highest = self._ends or (mean, mean)
        down = float(shares @ (lowest - mean - predictions))
        up = float(shares @ (highest - mean - predictions))
        return min(down, 0), max(up, 0)


def _by_one_rater(human: Floats) -> Ratings:
    """Treat each rated item's score as one rating, all by the same person."""
    rated = np.flatnonzero(~np.isnan(human))
    return Ratings(rated, np.zeros(len(rated), int), human[rated])


def _sampling_variance(terms: Sequence[_Term], step: float) -> float:
    """Return a contrast's variance over questions: at least that of one rating a step away."""
    rows = [term.group.error_of_difference.by_question for term in terms]
    by_question = weighted_sum(rows, [term.weight for term in terms])
    top_up = sum(weight**2 * group.error_of_difference.top_up for group, weight in terms)
    least = (step / min(term.group.rated_items for term in terms)) ** 2
    variance: float = max(by_question.squares + top_up, least)
    return variance


def _sampling_degrees(terms: Sequence[_Term]) -> float:
    """Return Satterthwaite's degrees of freedom for a contrast, at most its questions less one."""
    parts = [
        (weight**2 * group.error_of_difference.from_residuals, group.degrees)
        for group, weight in terms
    ]
    return min(satterthwaite(parts), _count_questions([term.group for term in terms]) - 1)


def _count_questions(groups: Sequence[_Group]) -> int:
    """Count the questions on which any of these groups has a rated item."""
    return len(np.unique(np.concatenate([group.rated_questions for group in groups])))


def _degrees_with_raters(variance: float, degrees: float, leanings: Leanings) -> float:
    """Lower a variance's degrees of freedom for the part of it that rests on the raters."""
    if not leanings.total:
        return degrees
    from_raters = min(leanings.total, variance)
    parts = [(variance - from_raters, degrees), (from_raters, leanings.degrees)]
    return min(degrees, satterthwaite(parts))


def _combined_skip_shifts(terms: Sequence[_Term]) -> tuple[float, float]:
    """Return how far the groups' skipped items could move a contrast, down and up."""
    by_term = [[weight * shift for shift in group.skip_shifts] for group, weight in terms]
    return sum(map(min, by_term)), sum(map(max, by_term))


def _allowing_for_skips(plain: Estimate, skip_shifts: tuple[float, float]) -> Estimate:
    """Widen an interval by the skipped items' shifts, and test the value nearest to zero."""
    assert plain.estimate is not None
    down, up = skip_shifts
    nearest_zero = min(max(0, plain.estimate + down), plain.estimate + up)
    worst_case = Estimate.from_t(nearest_zero, plain.standard_error, plain.degrees, plain.n)
    return replace(plain, low=plain.low + down, high=plain.high + up, p=worst_case.p)


def _with_wilson_interval(mean: Estimate, questions: int) -> Estimate:
    """Give a share Wilson's interval at the effective sample size (Korn and Graubard).

    A share's interval is lopsided near 0 and 1, which a t interval is not.
    """
    share = min(max(mean.estimate or 0, 0), 1)
    one_case = 1 / mean.n
    effective_size = max(share, one_case) * max(1 - share, one_case) / mean.standard_error**2
    if min(share, 1 - share) < 2 * one_case:
        # So few cases say nothing of the variance, and Wilson's interval already allows for those
        # not seen.
        effective_size = max(effective_size, questions)
    interval = wilson(share, effective_size, mean.n, t_quantile(mean.degrees))
    return replace(mean, low=interval.low, high=interval.high)
