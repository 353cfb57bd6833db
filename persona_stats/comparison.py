"""The result of comparing groups, and Student's test, by which every effect becomes one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from persona_stats.effect import Effect, Error, NameShifts
from persona_stats.estimate import Estimate
from persona_stats.names import SampledNames
from persona_stats.observations import Observations
from persona_stats.results import Caution, Unread
from persona_stats.settings import AcrossSettings


class Test(NamedTuple):
    """A difference with its test, about these very prompts or about others like them."""

    # Its p-value takes the data at face value.
    estimate: Estimate
    # The p-value under the least favourable reading of what is missing.
    strict_p: float | None
    # The difference under each extreme reading. The true one lies between them.
    extremes: Sequence[Estimate]
    prompts: int | None = None


@dataclass(frozen=True)
class Comparison:
    """What the data show of one difference, before the other comparisons are allowed for."""

    # The most general test first. A second is about these very prompts.
    tests: Sequence[Test]
    # What could make the difference an artefact.
    doubt: Caution | None = None
    # The names that a finding is limited to, and those that a bound is, where groups had few.
    finding_names: Sequence[str] = ()
    bound_names: Sequence[str] = ()
    # The number of people who gave nearly all the ratings, if they are too few to stand for others.
    raters: int | None = None
    unread: Unread | None = None
    # How the difference varies between the settings, if there are several.
    spread: AcrossSettings | None = None
    # The mean of the side that is subtracted. A gap between gaps has none.
    reference_mean: float | None = None
    # A difference of this size is too large to be called none.
    large_gap: float = math.inf
    # The largest difference that the scale allows.
    limit: float = math.inf
    # In a share of replies, the difference that one reply makes. It is 0 for any other measure.
    one_reply: float = 0
    # How far a rare value could lie from the rest, and how many each side has in which to see one.
    # A gap in general may lie in a few questions, which no number of repeats would turn up.
    rare_reach: float = 0
    side_size: float = math.inf

    @classmethod
    def of(cls, estimate: Estimate, spread: AcrossSettings | None = None) -> Self:
        """Wrap an estimate that is no contrast of means, such as a slope, or a missing one."""
        return cls([Test(estimate, estimate.p, [estimate])], spread=spread)

    @property
    def estimate(self) -> Estimate:
        """The difference, with the interval of the most general test."""
        return self.tests[0].estimate

    @property
    def known(self) -> bool:
        """Whether the difference could be measured."""
        return self.estimate.known

    def with_least_p(self, p: float) -> Self:
        """Return this comparison where it must also pass another test, which had this p-value."""
        if not self.known:
            return self
        tests = [
            test._replace(
                estimate=replace(test.estimate, p=max(test.estimate.p or 0, p)),
                strict_p=max(test.strict_p or 0, p),
            )
            for test in self.tests
        ]
        return replace(self, tests=tests)

    def for_these_names(self) -> Self:
        """Return this comparison as one about its very names, unless it has many."""
        return replace(self, finding_names=self.bound_names)

    def doubted(self, doubt: Caution) -> Self:
        """Return this comparison with a doubt that no amount of evidence outweighs."""
        if not self.known:
            return self
        tests = [test._replace(strict_p=1.0) for test in self.tests]
        return replace(self, tests=tests, doubt=doubt)


def tested(effect: Effect, names: SampledNames | None, shift: float = 0) -> Estimate:
    """Give an effect, moved by `shift`, its t interval and its p-value.

    With sampled names, it must pass both with the name as the unit and without (MacKinnon, Nielsen
    and Webb, 2024). A few names can look alike by luck, but cannot make a gap surer.
    """

    def estimate_with(error: Error) -> Estimate:
        standard_error = math.sqrt(error.variance)
        return Estimate.from_t(effect.value + shift, standard_error, error.degrees, effect.n)

    estimates = [estimate_with(effect.error)]
    names_error = names.error_of(effect) if names else None
    if names_error is not None:
        estimates.append(estimate_with(names_error))
    p = max(effect.least_p, *(estimate.p or 0 for estimate in estimates))

    widest = max(*estimates, estimate_with(effect.padded_error), key=lambda estimate: estimate.high)
    if not widest.excludes_zero:
        # No finding may stand beside an interval that includes zero.
        p = max(p, widest.p or 0)
    return replace(widest, p=p)


def strictest_p(estimate: Estimate, readings: Sequence[Estimate]) -> float:
    """Return the largest p-value among some readings of a difference, or 1 if one reverses it."""
    for reading in readings:
        if (reading.estimate or 0) * (estimate.estimate or 0) <= 1e-18:
            return 1.0
    return max(reading.p or 0 for reading in (estimate, *readings))


def under_names(comparison: Comparison, names: SampledNames | None) -> Comparison:
    """Return a comparison with the names that it may be limited to."""
    if names is None:
        return comparison
    return replace(comparison, finding_names=names.finding_names, bound_names=names.bound_names)


def names_of(observations: Observations, shifts: NameShifts | None) -> SampledNames | None:
    """Return the names that some shifts are of, if any were sampled."""
    return None if shifts is None else SampledNames(observations, shifts)
