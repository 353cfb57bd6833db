"""The mean rating that people would give a group, from judges' scores on all items and people's on a few.

A ridge regression predicts the human rating from the judges' scores. It is fitted across groups, and never on
the question that it predicts. Each group is then corrected by the mean of its own residuals, so a judge's bias
against one group cannot survive, and a useless judge costs next to nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from persona_stats.estimate import Codes, Estimate, Floats, Mask, t_quantile
from persona_stats.jackknife import folds_of
from persona_stats.means import unseen_reach, wilson
from persona_stats.raters import RaterEffects, Ratings

MIN_RATED_QUESTIONS = 10
# Half as many will do with this many rated items, as when every group's item is rated on each question.
_ITEMS_FOR_FEWER_QUESTIONS = 20
_PENALTIES = np.array([*np.logspace(-3, 1.5, 19), 1e9])
# A group's residual variance is raised towards that of all groups, as if by this many ratings.
_POOLED_RATINGS = 10


def fewest_items(questions: float) -> float:
    """The rated items that a group's mean needs, when they lie on this many questions. Infinite if none will do."""
    if questions >= MIN_RATED_QUESTIONS:
        return MIN_RATED_QUESTIONS
    return _ITEMS_FOR_FEWER_QUESTIONS if 2 * questions >= MIN_RATED_QUESTIONS else math.inf


class Contrast(NamedTuple):
    """A weighted sum of groups' means. Its interval spans whatever the skipped items would have scored."""

    estimate: Estimate
    # As if no item had been skipped, and every group had had the same raters.
    plain_p: float | None = None
    # How far the skipped items could move it, down and up.
    skip_shifts: tuple[float, float] = (0, 0)
    separate_raters: bool = False


class _Errors(NamedTuple):
    # Each question's share of the error in the residuals' mean.
    by_question: Floats
    # Added to the variance when the group's own residuals look implausibly calm.
    top_up: float

    @property
    def variance(self) -> float:
        return float((self.by_question**2).sum()) + self.top_up


@dataclass(frozen=True)
class _Group:
    value: float
    # Each question's share of the error in the predictions' mean.
    from_predictions: Floats
    # A mean moves with who happened to rate. A difference is freed from that.
    of_mean: _Errors
    of_difference: _Errors
    rated_questions: Codes
    rated: int
    skip_shifts: tuple[float, float]


class _Fit(NamedTuple):
    predictions: Floats
    # The human rating less the prediction, before and after the raters' severity is taken out.
    residuals: Floats
    adjusted: Floats
    raters: RaterEffects
    pooled_variances: tuple[float, float]


class CorrectedMeans:
    """All arrays have one row per item. `human` is NaN where unrated, and `features` where unscored."""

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
        """`ratings` are those behind `human`. `skipped` marks sampled items that raters left unrated."""
        self._clusters = np.unique(clusters, return_inverse=True)[1]
        self._count = int(self._clusters.max(initial=-1)) + 1
        self._human, self._features, self._groups, self._rated = (
            human,
            features,
            groups,
            ~np.isnan(human),
        )
        self._weights = np.ones(len(human)) if weights is None else weights
        self._step, self._ends, rated = step, ends, np.flatnonzero(self._rated)
        self._ratings = ratings or Ratings(rated, np.zeros(len(rated), int), human[rated])
        self._skipped = np.zeros(len(human), bool) if skipped is None else skipped & ~self._rated
        self._known: dict[int, _Group | str] = {}

    def mean(self, group: int) -> Estimate:
        """The mean that the study's own raters would give, each with their share of all the ratings."""
        if isinstance(own := self._group(group), str):
            return Estimate.missing(own)
        variance = (
            (own.from_predictions + own.of_mean.by_question) ** 2
        ).sum() + own.of_mean.top_up
        variance += self._fit.raters.severity_variance({group: 1})
        mean = Estimate.from_t(
            own.value, math.sqrt(variance), len(own.rated_questions) - 1, own.rated
        )
        mean = _as_a_share(mean, len(own.rated_questions)) if self._ends == (0, 1) else mean
        return replace(mean, low=mean.low + own.skip_shifts[0], high=mean.high + own.skip_shifts[1])

    def against(self, group: int, value: float) -> Contrast:
        """The group's mean less a fixed value."""
        if isinstance(own := self._group(group), str):
            return Contrast(Estimate.missing(own))
        mean, lead, (down, up) = self.mean(group), own.value - value, own.skip_shifts
        plain, worst = (
            Estimate.from_t(size, mean.standard_error, mean.degrees, mean.n)
            for size in (lead, min(max(0, lead + down), lead + up))
        )
        return Contrast(
            replace(plain, low=plain.low + down, high=plain.high + up, p=worst.p),
            plain.p,
            (down, up),
        )

    def difference(self, group: int, *references: int) -> Estimate:
        """From the references' mean."""
        return self.contrast(
            {group: 1.0} | dict.fromkeys(references, -1 / len(references))
        ).estimate

    def contrast(self, weights: dict[int, float]) -> Contrast:
        """Paired: what a question does to every group alike cancels."""
        terms: list[tuple[_Group, float]] = []
        for code, weight in weights.items():
            if isinstance(summary := self._group(code), str):
                return Contrast(
                    Estimate.missing(f"the reference has {summary}" if terms else summary)
                )
            terms.append((summary, weight))
        errors = np.sum(
            [w * (g.from_predictions + g.of_difference.by_question) for g, w in terms], axis=0
        )
        least = (self._step / min(g.rated for g, _ in terms)) ** 2
        sampling = max(
            (errors**2).sum() + sum(w**2 * g.of_difference.top_up for g, w in terms), least
        )
        parts = [(w**2 * g.of_difference.variance, len(g.rated_questions) - 1) for g, w in terms]
        degrees = min(
            _satterthwaite(parts),
            len(np.unique(np.concatenate([g.rated_questions for g, _ in terms]))) - 1,
        )
        raters = self._fit.raters
        leanings, separate = raters.leanings(weights), raters.are_separate(weights)
        variance = sampling + leanings.added + raters.severity_variance(weights)
        if leanings.whole:
            by_raters = min(leanings.whole, variance)
            degrees = min(
                degrees,
                _satterthwaite([(variance - by_raters, degrees), (by_raters, leanings.degrees)]),
            )
        value, rated = sum(w * g.value for g, w in terms), sum(g.rated for g, _ in terms)
        plain = Estimate.from_t(value, math.sqrt(variance), degrees, rated)
        down, up = (
            sum(pick(w * shift for shift in g.skip_shifts) for g, w in terms) for pick in (min, max)
        )
        nearest_zero = min(max(0, value + down), value + up)
        worst_p = Estimate.from_t(nearest_zero, math.sqrt(variance), degrees, rated).p
        plain_p = (
            Estimate.from_t(value, math.sqrt(sampling), degrees, rated).p if separate else plain.p
        )
        widened = replace(plain, low=plain.low + down, high=plain.high + up, p=worst_p)
        return Contrast(widened, plain_p, (down, up), separate)

    @property
    def unexplained_spread(self) -> float:
        """The standard deviation of an item's rating about what the judges predict."""
        return math.sqrt(self._fit.pooled_variances[1])

    def ratings_needed(self, group: int, width: float) -> tuple[int, bool]:
        """How many more of the group's items to rate for an interval this wide, and whether that reaches it."""
        members = self._groups == group
        rated, items = int((members & self._rated).sum()), int(members.sum())
        if isinstance(summary := self._group(group), str):
            per_rating = self._fit.pooled_variances[0]
            floor = float(self._fit.predictions[members].var()) / items if items else 0
        else:
            current = self.mean(group)
            if 2 * t_quantile(current.degrees) * current.standard_error <= width:
                return 0, True
            per_rating = summary.of_mean.variance * rated
            floor = max(current.standard_error**2 - per_rating / rated, 0)
        needed = max(rated + 1, MIN_RATED_QUESTIONS)
        while (
            needed <= items
            and 2 * t_quantile(needed - 1) * math.sqrt(per_rating / needed + floor) > width
        ):
            needed += 1 + needed // 100
        return min(needed, items) - rated, needed <= items

    @cached_property
    def _fit(self) -> _Fit:
        human, groups, rated = self._human, self._groups, self._rated
        predictions, residuals = np.zeros(len(human)), human.copy()
        if self._features.shape[1] and rated.any():
            x = _centred(_expanded(self._features), groups)
            slopes = _slopes_without_own_question(
                x[rated], human[rated], groups[rated], self._clusters[rated]
            )
            predictions = x @ slopes.mean(axis=0)
            residuals[rated] -= (x[rated] * slopes).sum(axis=1)
        unexplained = self._ratings.values + (residuals - human)[self._ratings.items]
        raters = RaterEffects(self._ratings._replace(values=unexplained), groups, self._weights)
        adjusted, freedom = (
            residuals - raters.offsets,
            int(rated.sum()) - len(np.unique(groups[rated])),
        )
        before, after = (
            float((_centred(values[rated, None], groups[rated]) ** 2).sum() / freedom)
            if freedom > 0
            else self._step**2
            for values in (residuals, adjusted * raters.inflation)
        )
        return _Fit(predictions, residuals, adjusted, raters, (before, after))

    def _group(self, group: int) -> _Group | str:
        if group not in self._known:
            self._known[group] = self._summarise(group)
        return self._known[group]

    def _summarise(self, group: int) -> _Group | str:
        members = np.flatnonzero(self._groups == group)
        rated = members[self._rated[members]]
        questions = np.unique(self._clusters[rated])
        if len(rated) < fewest_items(len(questions)):
            return f"too few ratings: {len(questions)} of the {MIN_RATED_QUESTIONS} rated questions needed"
        fit, shares = self._fit, self._weights[rated] / self._weights[rated].sum()
        value = float(shares @ fit.adjusted[rated])
        reach = unseen_reach(self._human[rated], self._ends, self._step)

        def errors(values: Floats, pooled_variance: float, least_step: float) -> _Errors:
            residuals = (values - shares @ values) * math.sqrt(
                len(questions) / (len(questions) - 1)
            )
            by_question = np.bincount(
                self._clusters[rated], shares * residuals, self._count
            ).astype(float)
            calm = max(pooled_variance - float(shares @ residuals**2), 0) * float(shares @ shares)
            top_up = calm * _POOLED_RATINGS / (_POOLED_RATINGS + len(rated) - 1)
            return _Errors(
                by_question, max(top_up, (least_step / len(rated)) ** 2 - (by_question**2).sum())
            )

        skipped = members[self._skipped[members]]
        parts = self._weights[skipped] / (self._weights[skipped].sum() + self._weights[rated].sum())
        down, up = (
            float(parts @ (end - value - fit.predictions[skipped]))
            for end in self._ends or (value, value)
        )
        return _Group(
            value,
            np.bincount(self._clusters[members], fit.predictions[members], self._count)
            / len(members),
            errors(fit.residuals[rated], fit.pooled_variances[0], reach),
            errors(fit.adjusted[rated] * fit.raters.inflation, fit.pooled_variances[1], self._step),
            questions,
            len(rated),
            (min(down, 0), max(up, 0)),
        )


def _as_a_share(mean: Estimate, questions: int) -> Estimate:
    """Wilson's interval at the effective sample size (Korn and Graubard), since a share is lopsided near its ends."""
    share, one = min(max(mean.estimate or 0, 0), 1), 1 / mean.n
    effective = max(share, one) * max(1 - share, one) / mean.standard_error**2
    if min(share, 1 - share) < 2 * one:
        # So few cases say nothing of the variance, and Wilson's interval already allows for those not seen.
        effective = max(effective, questions)
    shaped = wilson(share, effective, mean.n, t_quantile(mean.degrees))
    return replace(mean, low=shaped.low, high=shaped.high)


def _satterthwaite(parts: Sequence[tuple[float, float]]) -> float:
    """The degrees of freedom of a sum of variances, from each one's own."""
    return sum(part for part, _ in parts) ** 2 / sum(part**2 / degrees for part, degrees in parts)


def _expanded(features: Floats) -> Floats:
    """Standardised scores, with the judges' consensus and two bends of it: few judges are linear."""
    scored = ~np.isnan(features)
    counts = np.maximum(scored.sum(axis=0), 1)
    x = np.where(scored, features - np.nansum(features, axis=0) / counts, 0)
    spread = np.sqrt((x**2).sum(axis=0) / counts)
    x, scored = x[:, spread > 1e-9] / spread[spread > 1e-9], scored[:, spread > 1e-9]
    consensus = x.sum(axis=1) / np.maximum(scored.sum(axis=1), 1)
    bounded = np.clip(consensus, -2, 2)
    return np.column_stack(
        [np.where(scored, x, consensus[:, None]), consensus, bounded**2 / 4, bounded**3 / 6]
    )


def _centred(columns: Floats, groups: Codes) -> Floats:
    sizes = np.maximum(np.bincount(groups), 1)
    return np.column_stack(
        [column - (np.bincount(groups, column) / sizes)[groups] for column in columns.T]
    )


def _slopes_without_own_question(x: Floats, y: Floats, groups: Codes, clusters: Codes) -> Floats:
    slopes = np.zeros_like(x)
    folds = folds_of(clusters, 40 if len(y) < 5000 else 5)
    for fold in np.unique(folds):
        train = folds != fold
        slopes[~train] = _ridge(x[train], y[train], groups[train])
    return slopes


def _ridge(x: Floats, y: Floats, groups: Codes) -> Floats:
    """Slopes within groups, averaged over penalties by their evidence. The last penalty ignores the judges."""
    if (freedom := len(y) - len(np.unique(groups))) < 5:
        return np.zeros(x.shape[1])
    x, y = _centred(x, groups), _centred(y[:, None], groups)[:, 0]
    strengths, directions = np.linalg.eigh(x.T @ x)
    strengths, projected = np.maximum(strengths, 0), directions.T @ (x.T @ y)
    penalties = _PENALTIES[:, None] * freedom
    fits = projected / (strengths + penalties)
    unexplained = np.maximum(y @ y - fits @ projected, 1e-12)
    evidence = -0.5 * (freedom * np.log(unexplained) + np.log1p(strengths / penalties).sum(axis=1))
    belief = np.exp(evidence - evidence.max())
    return np.asarray(directions @ (belief @ fits / belief.sum()))
