"""The one rule that decides whether estimates lie inside their limits.

"Every estimate is within its limits" is an intersection-union test (Berger, 1982): each estimate's
one-sided 5% bounds must lie inside, with no correction for their number. For one estimate, these
are the two one-sided tests of equivalence (Schuirmann, 1987). "Some estimate is beyond a limit" has
as many chances to be wrong as there are limits, so it takes Bonferroni's correction. Whatever is
neither is undecided, and a point estimate alone decides nothing.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, Self

from scipy.special import ndtri, stdtrit

from persona_stats.estimate import ALPHA, POWER, Estimate

MarginResult = Literal["within", "exceeded", "undecided"]

# Nobody is advised to gather more than this many times the data that they have.
_MOST_GROWTH = 1000
_HALVINGS = 12


class Limits(NamedTuple):
    """The lowest and the highest value that is acceptable. An end that is left out is open."""

    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def around(cls, centre: float, margin: float) -> Self:
        """Return the limits that lie this far to either side of a value."""
        return cls(centre - margin, centre + margin)


@dataclass(frozen=True)
class Decision:
    """Whether some estimates lie inside their limits."""

    result: MarginResult
    # The result for each estimate, in the order in which they were given.
    results: tuple[MarginResult, ...]
    # If it is undecided: the factor by which the data must grow to decide it four times in five,
    # should the true values be the estimated ones. None if it is decided, or if nothing says how
    # much is needed, because an estimate is missing or lies on a limit.
    growth: float | None = None

    def more_needed(self, count: int) -> int | None:
        """Return how many observations to add to `count` in order to decide, if that is known."""
        if self.growth is None:
            return None
        return max(math.ceil(count * self.growth) - count, 1)


class Readings(NamedTuple):
    """A difference under each extreme reading of what is missing. The true one lies between them.

    With no `extremes`, nothing bounds it.
    """

    extremes: Sequence[Estimate]
    # How many independent observations each side has, and the least step between two values.
    size: float = math.inf
    step: float = 1

    @property
    def known(self) -> bool:
        """Whether the difference has bounds."""
        return bool(self.extremes) and all(extreme.known for extreme in self.extremes)

    def bounds(self, error_rate: float) -> Limits:
        """Return one-sided bounds that hold whatever is missing (Manski, 1990)."""
        if not self.known:
            return Limits()
        lows = [-self._upper_bound(extreme.negated(), error_rate) for extreme in self.extremes]
        highs = [self._upper_bound(extreme, error_rate) for extreme in self.extremes]
        return Limits(min(lows), max(highs))

    def as_estimate(self, error_rate: float, power: float = 0.5) -> Estimate:
        """Return one estimate that has these bounds at this error rate, for `decide`.

        With a higher `power`, it has the bounds that another sample would stay inside that often.
        """
        if not self.known:
            return Estimate.missing("nothing bounds it")
        widest = max(self.extremes, key=lambda extreme: extreme.standard_error)
        to_the_interval = _quantile(widest, ALPHA / 2) - _quantile(widest, error_rate)
        extra = (to_the_interval + float(ndtri(power))) * widest.standard_error
        low, high = self.bounds(error_rate)
        return replace(widest, estimate=(low + high) / 2, low=low - extra, high=high + extra)

    def grown(self, factor: float) -> "Readings":
        """Return the same readings as they would be with this many times the data."""
        extremes = [
            Estimate.from_t(
                extreme.estimate or 0,
                extreme.standard_error / math.sqrt(factor),
                (extreme.degrees + 1) * factor - 1,
                extreme.n,
            )
            for extreme in self.extremes
        ]
        return self._replace(extremes=extremes, size=self.size * factor)

    def _upper_bound(self, extreme: Estimate, error_rate: float) -> float:
        """Return Student's upper bound, or Wilson's (1927) if that is higher.

        A small gap may be made of a few observations that differ by a whole step. A sample that
        missed them understates the gap and its error together. Wilson's bound takes the variance
        that a gap as large as the bound would have.
        """
        students = one_sided_bounds(extreme, error_rate).high
        steps = (extreme.estimate or 0) / self.step
        weight = float(ndtri(1 - error_rate)) ** 2 / self.size
        discriminant = weight**2 + 4 * weight * steps * (1 - steps)
        if discriminant <= 0:
            return students
        wilsons = (2 * steps + weight + math.sqrt(discriminant)) / (2 * (1 + weight))
        return max(students, wilsons * self.step)


class _Question(NamedTuple):
    """An estimate, the limits that it must be within, and those that it must not be beyond."""

    estimate: Estimate
    limits: Limits
    harmless: Limits


def decide(
    estimates: Sequence[Estimate],
    limits: Limits | Sequence[Limits],
    *,
    share: float = 1,
    harmless: Limits | None = None,
) -> Decision:
    """Decide whether every estimate is within its limits, or some estimate is beyond them.

    `limits` are the same for all the estimates, or are given for each. `share` is the part of the
    5% error rate that this decision may spend, as when it is one of several looks at growing data.
    A missing estimate is undecided, and so is an empty list.

    `harmless` are narrower limits, and an estimate that is shown to be beyond them has exceeded
    too. A true value between the two may then get either result, but enough data decides it
    (Wald's zone of indifference, 1947).
    """
    if isinstance(limits, Limits):
        limits = [limits] * len(estimates)
    questions = [
        _Question(estimate, ends, harmless or ends)
        for estimate, ends in zip(estimates, limits, strict=True)
    ]

    finite_ends = 0
    for question in questions:
        if question.estimate.known:
            finite_ends += sum(map(math.isfinite, question.harmless))
    within_rate = ALPHA * share
    exceeded_rate = within_rate / max(finite_ends, 1)

    results = tuple(_result(question, within_rate, exceeded_rate) for question in questions)
    if "exceeded" in results:
        return Decision("exceeded", results)
    if results and "undecided" not in results:
        return Decision("within", results)
    undecided = [
        question
        for question, result in zip(questions, results, strict=True)
        if result == "undecided"
    ]
    return Decision("undecided", results, _growth(undecided, within_rate, exceeded_rate))


def decide_readings(
    gaps: Sequence[Readings], limits: Limits, share: float, power: float = 0.5
) -> Decision:
    """Decide as `decide` does, where each verdict must hold whatever is missing."""
    estimates = [gap.as_estimate(ALPHA * share, power) for gap in gaps]
    return decide(estimates, limits, share=share)


def growth_to_decide(gaps: Sequence[Readings], limits: Limits, share: float) -> float | None:
    """Return the factor of data that would decide four times in five, if the gaps are as estimated.

    Return None if no practical amount would. That is so where a gap lies on a limit, or where its
    extreme readings lie on both sides of one.
    """

    def is_decided(factor: float) -> bool:
        grown = [gap.grown(factor) if gap.known else gap for gap in gaps]
        return decide_readings(grown, limits, share, POWER).result != "undecided"

    too_little = 1.0
    enough: float = _MOST_GROWTH
    if not is_decided(enough):
        return None
    for _ in range(_HALVINGS):
        middle = math.sqrt(too_little * enough)
        if is_decided(middle):
            enough = middle
        else:
            too_little = middle
    return enough


def by_its_interval(estimate: Estimate) -> Estimate:
    """Return an estimate whose bounds are taken from its interval alone.

    A correlation needs this, since its standard error is on the scale of Fisher's z.
    """
    return replace(estimate, standard_error=0)


def one_sided_bounds(estimate: Estimate, error_rate: float = ALPHA) -> Limits:
    """Return a lower and an upper bound on the true value, each of which errs at this rate.

    A missing estimate has no bounds.
    """
    if estimate.estimate is None:
        return Limits()
    quantile = _quantile(estimate, error_rate)
    below = _reach(estimate, estimate.estimate - estimate.low, quantile)
    above = _reach(estimate, estimate.high - estimate.estimate, quantile)
    return Limits(estimate.estimate - below, estimate.estimate + above)


def _result(question: _Question, within_rate: float, exceeded_rate: float) -> MarginResult:
    """Decide one estimate, with an error rate for each of the two conclusions."""
    estimate, limits, harmless = question
    if not estimate.known:
        return "undecided"
    corrected = one_sided_bounds(estimate, exceeded_rate)
    if corrected.low > harmless.high or corrected.high < harmless.low:
        return "exceeded"
    bounds = one_sided_bounds(estimate, within_rate)
    if limits.low <= bounds.low and bounds.high <= limits.high:
        return "within"
    return "undecided"


def _quantile(estimate: Estimate, error_rate: float) -> float:
    """Return the one-sided critical value: Student's, or without degrees of freedom the normal."""
    if estimate.degrees:
        return float(stdtrit(estimate.degrees, 1 - error_rate))
    return float(ndtri(1 - error_rate))


def _reach(estimate: Estimate, interval_reach: float, quantile: float) -> float:
    """Return how far a bound at this critical value lies from the estimate, on one side.

    `interval_reach` is how far the 95% interval reaches on that side.
    """
    interval_quantile = _quantile(estimate, ALPHA / 2)
    if not estimate.standard_error:
        # An interval such as Wilson's has no standard error, so each of its sides is scaled.
        return interval_reach * quantile / interval_quantile
    # An interval that is wider than its standard error makes it allows for something else, such as
    # replies that could not be read. The bound keeps that allowance whole.
    allowance = max(interval_reach - interval_quantile * estimate.standard_error, 0)
    return allowance + quantile * estimate.standard_error


def _growth(
    undecided: Sequence[_Question], within_rate: float, exceeded_rate: float
) -> float | None:
    """Return the factor by which the data must grow, for these estimates to give a decision."""
    to_exceed = []
    to_be_within = []
    for estimate, limits, harmless in undecided:
        value = estimate.estimate
        if value is None:
            to_be_within.append(math.inf)
            continue
        if value > harmless.high:
            to_exceed.append(_growth_to_clear(estimate, harmless.high, exceeded_rate))
        if value < harmless.low:
            to_exceed.append(_growth_to_clear(estimate, harmless.low, exceeded_rate))
        if limits.low <= value <= limits.high:
            to_be_within += [_growth_to_clear(estimate, end, within_rate) for end in limits]
        else:
            to_be_within.append(math.inf)
    # One estimate beyond a limit decides it, but to be within they must all be.
    growth = min([*to_exceed, max(to_be_within, default=math.inf)])
    return growth if math.isfinite(growth) else None


def _growth_to_clear(estimate: Estimate, limit: float, error_rate: float) -> float:
    """Return the factor of data at which a bound stops short of a limit four times in five.

    A bound's reach shrinks with the square root of the amount of data.
    """
    value = estimate.estimate or 0
    distance = abs(limit - value)
    if not distance:
        return math.inf
    interval_reach = estimate.high - value if limit > value else value - estimate.low
    quantile = _quantile(estimate, error_rate) + float(ndtri(POWER))
    return (_reach(estimate, interval_reach, quantile) / distance) ** 2
