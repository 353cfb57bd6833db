"""Comparing groups: the one test that accuracy, ratings, open replies, words and drift all get.

An effect is estimated from replies that were all read (`pairing.py`), or from a sample that people
rated (`rated.py`). Its error allows for everything that was sampled. It is then tested by Student's
t, as it stands and under the least favourable reading of whatever is missing (Manski, 1990).
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from persona_stats.effect import Effect, NameShifts
from persona_stats.estimate import Estimate, Floats, Mask
from persona_stats.means import clipped
from persona_stats.names import SampledNames
from persona_stats.observations import REASONS, Contrast, Observations, Selection
from persona_stats.pairing import Pairing, blocks_of
from persona_stats.rated import RatedEffect, rated_effects
from persona_stats.results import Caution, Unread
from persona_stats.settings import AcrossSettings, across_settings

# Two sides whose shares of unknown values are this far apart count as uneven.
_UNEVEN_SHARES = 0.02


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
    # The names that each stood alone for their group.
    sole_names: Sequence[str] = ()
    one_rater: bool = False
    unread: Unread | None = None
    # How the difference varies between the settings, if there are several.
    spread: AcrossSettings | None = None
    # The mean of the side that is subtracted. A gap between gaps has none.
    reference_mean: float | None = None
    # A difference of this size is too large to be called none.
    large_gap: float = math.inf
    # The largest difference that the scale allows.
    limit: float = math.inf
    # In a share, the difference that one reply makes. It is 0 for any other measure.
    one_reply: float = 0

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

    def doubted(self, doubt: Caution) -> Self:
        """Return this comparison with a doubt that no amount of evidence outweighs."""
        if not self.known:
            return self
        tests = [test._replace(strict_p=1.0) for test in self.tests]
        return replace(self, tests=tests, doubt=doubt)


def compare(
    observations: Observations, contrast: Contrast, *, with_judges: bool = True
) -> Comparison:
    """Estimate and test a contrast. `with_judges` lets judges' scores sharpen people's ratings."""
    if observations.rated is None:
        comparison = _ReadReplies(observations, contrast).compare(observations.values)
    else:
        comparison = _compare_ratings(observations, contrast, with_judges)
    return _on_its_scale(comparison, observations, contrast)


def compare_each(
    observations: Observations, contrast: Contrast, columns: Iterable[Floats]
) -> Iterator[Comparison]:
    """Compare one contrast in many columns that are known on the same rows, such as words."""
    replies = _ReadReplies(observations, contrast)
    for values in columns:
        yield _on_its_scale(replies.compare(values, in_detail=False), observations, contrast)


def _on_its_scale(
    comparison: Comparison, observations: Observations, contrast: Contrast
) -> Comparison:
    """Add what the table says of all its comparisons, and keep intervals to what is possible."""
    lowest, highest = observations.ends
    span = highest - lowest
    limit = span * len(contrast.signs) / 2 if span > 0 and observations.is_bounded else math.inf
    # A judge may score on another scale than its raters, so only shares are cut to size.
    most_shown = limit if span == 1 else math.inf
    tests = [
        test._replace(estimate=clipped(test.estimate, -most_shown, most_shown))
        for test in comparison.tests
    ]
    large_gap = observations.large_gap or span / 4
    comparison = replace(comparison, tests=tests, limit=limit, large_gap=large_gap)
    if observations.provisional and comparison.doubt != "separate raters":
        return comparison.doubted("provisional")
    return comparison


def _tested(effect: Effect, names: SampledNames | None, shift: float = 0) -> Estimate:
    """Give an effect, moved by `shift`, its t interval and its p-value."""
    variance, degrees = names.added_to(effect).error if names else effect.error
    estimate = Estimate.from_t(effect.value + shift, math.sqrt(variance), degrees, effect.n)
    return replace(estimate, p=max(estimate.p or 0, effect.least_p))


def _strict_p(estimate: Estimate, readings: Sequence[Estimate]) -> float:
    """Return the largest p-value among some readings of a difference, or 1 if one reverses it."""
    for reading in readings:
        if (reading.estimate or 0) * (estimate.estimate or 0) <= 1e-18:
            return 1.0
    return max(reading.p or 0 for reading in (estimate, *readings))


def _names_of(observations: Observations, shifts: NameShifts | None) -> SampledNames | None:
    return None if shifts is None else SampledNames(observations, shifts)


class _Estimates(NamedTuple):
    """One column's estimates, by the number of prompts that each is about. None is in general."""

    by_scope: dict[int | None, Estimate]
    sole_names: Sequence[str] = ()

    def for_scope(self, prompts: int | None) -> Estimate:
        """Return the estimate in general, or that for these prompts, or else the only one."""
        estimates = list(self.by_scope.values())
        return estimates[0] if prompts is None else estimates[-1]


class _ReadReplies:
    """One contrast in a table whose replies were all read, though some have no known value."""

    def __init__(self, observations: Observations, contrast: Contrast) -> None:
        self._observations = observations
        self._contrast = contrast
        selection = observations.select(contrast)
        has_value = ~np.isnan(observations.values[selection.rows])
        is_unknown = np.zeros(len(has_value), bool)
        if observations.unknown is not None:
            is_unknown = observations.unknown[selection.rows] > 0
        self._has_unknown = bool(is_unknown.any())
        self._all = selection.where(has_value | is_unknown)
        self._as_read = self._pairing(selection.where(has_value))

    def compare(self, values: Floats, *, in_detail: bool = True) -> Comparison:
        """Compare a column. The details are its spread over settings, and its unknown shares."""
        plain = self._estimates(self._as_read, values[self._as_read.rows])
        if isinstance(plain, str):
            return Comparison.of(Estimate.missing(plain))

        extremes = readings = [plain]
        if self._has_unknown:
            extremes = readings = self._extremes(self._filled, values)
            if self._answered is not None:
                readings = self._extremes(self._answered, values)
        tests = [
            Test(
                estimate,
                _strict_p(estimate, [reading.for_scope(prompts) for reading in readings]),
                [extreme.for_scope(prompts) for extreme in extremes],
                prompts,
            )
            for prompts, estimate in plain.by_scope.items()
        ]
        unread = self._unread(tests[0])
        comparison = Comparison(tests, unread["cause"], plain.sole_names, unread=unread)
        return self._with_details(comparison, values) if in_detail else comparison

    def _with_details(self, comparison: Comparison, values: Floats) -> Comparison:
        observations = self._observations
        pairing = self._as_read
        values = values[pairing.rows]
        spread = None
        if observations.settings is not None and observations.settings[pairing.rows].any():
            spread = across_settings(pairing.by_setting(values), observations.setting_levels)
        means = pairing.corner_means(values)
        is_a_share = observations.ends == (0, 1)
        return replace(
            comparison,
            spread=spread,
            reference_mean=float(means[1]) if len(means) == 2 else None,
            one_reply=1 / pairing.tries_on_a_side if is_a_share else 0,
        )

    def _pairing(self, selection: Selection) -> Pairing:
        return Pairing(self._observations, self._contrast, selection)

    def _estimates(self, pairing: Pairing, values: Floats) -> _Estimates | str:
        """Return the tested estimates in a value for each paired row, or why there are none."""
        effects = pairing.effects(values)
        if isinstance(effects, str):
            return effects
        names = None
        if self._observations.names is not None:
            names = _names_of(self._observations, pairing.name_shifts(values))
        by_scope = {effect.prompts: _tested(effect, names) for effect in effects}
        return _Estimates(by_scope, names.sole_names if names else ())

    def _extremes(self, pairing: Pairing, values: Floats) -> list[_Estimates]:
        """Return the estimates with every unknown value lowering the gap, and then raising it."""
        lowest, highest = self._observations.ends
        assert self._observations.unknown is not None
        is_unknown = self._observations.unknown[pairing.rows] > 0
        is_added = self._contrast.signs[pairing.corners] > 0
        extremes = []
        for if_added, if_subtracted in ((lowest, highest), (highest, lowest)):
            worst = np.where(is_added, if_added, if_subtracted)
            filled = np.where(is_unknown, worst, values[pairing.rows])
            estimates = self._estimates(pairing, filled)
            if isinstance(estimates, str):
                estimates = _Estimates({None: Estimate.missing(estimates)})
            extremes.append(estimates)
        return extremes

    @cached_property
    def _filled(self) -> Pairing:
        """The pairing of every row that has a value, or could have had."""
        return self._pairing(self._all)

    @cached_property
    def _answered(self) -> Pairing | None:
        """The same without the blocks in which nothing is known, or None if there are none.

        Such a block treats all sides alike, so it cannot have made a gap. It could hide one.
        """
        assert self._observations.unknown is not None
        is_known = self._observations.unknown[self._all.rows] == 0
        blocks = blocks_of(self._observations, self._all)
        kept: Mask = (np.bincount(blocks, is_known) > 0)[blocks]
        return None if kept.all() else self._pairing(self._all.where(kept))

    @cached_property
    def _unknown_shares(self) -> dict[Caution | None, Floats]:
        """By cause, the share of unknown values on the side that is added, and on the other."""
        if self._observations.unknown is None or not self._has_unknown:
            return {}
        causes = self._observations.unknown[self._filled.rows]
        is_added = self._contrast.signs > 0
        shares = {}
        for cause in np.unique(causes[causes > 0]).tolist():
            by_corner = self._filled.corner_means((causes == cause).astype(float))
            shares[REASONS[cause]] = np.array([by_corner @ is_added, by_corner @ ~is_added])
        return shares

    def _unread(self, test: Test) -> Unread:
        """Sum up the unknown values: how many each side has, why, and what they could do."""
        shares = self._unknown_shares
        is_uneven = {cause: np.ptp(sides) >= _UNEVEN_SHARES for cause, sides in shares.items()}
        level, reference = sum(shares.values(), np.zeros(2)).tolist()
        bounds = [extreme.estimate or 0 for extreme in test.extremes]
        by_weight = sorted(shares, key=lambda cause: (is_uneven[cause], shares[cause].sum()))
        return Unread(
            level=level,
            reference=reference,
            differs=any(is_uneven.values()),
            bounds=[min(bounds), max(bounds)],
            cause=by_weight[-1] if by_weight else None,
        )


def _compare_ratings(
    observations: Observations, contrast: Contrast, with_judges: bool
) -> Comparison:
    """Compare people's ratings, and again with those of any rater whom a researcher excluded."""
    sample = observations.rated
    assert sample is not None
    effects = rated_effects(observations, contrast, with_judges=with_judges, with_excluded=False)
    if isinstance(effects, str):
        return Comparison.of(Estimate.missing(effects))
    tests = [_rated_test(observations, effect) for effect in effects]
    names = _names_of(observations, effects[0].name_shifts)
    sole_names = names.sole_names if names else ()
    spread = _ratings_across_settings(observations, contrast)
    comparison = Comparison(
        tests, effects[0].missing, sole_names, sample.scores.has_one_rater, spread=spread
    )

    if effects[0].separate_raters:
        # The sides' raters could differ by anything, so neither a gap nor a bound is known.
        unbounded = [test._replace(extremes=[]) for test in tests]
        return replace(comparison, tests=unbounded).doubted("separate raters")
    if sample.scores.sampling.assumed_independent:
        return comparison.doubted("items may be related")
    if sample.with_excluded is None:
        return comparison
    with_all = rated_effects(observations, contrast, with_judges=with_judges, with_excluded=True)
    if isinstance(with_all, str):
        return comparison
    return _with_second_reading(
        comparison, [_rated_test(observations, rated) for rated in with_all]
    )


def _ratings_across_settings(
    observations: Observations, contrast: Contrast
) -> AcrossSettings | None:
    """Compare a gap between the settings by ratings alone, since a judge may have its tastes."""
    assert observations.rated is not None
    if observations.settings is None:
        return None
    scores = observations.rated.scores
    selection = observations.select(contrast)
    rated = selection.where(scores.sampled[selection.rows])
    # Ratings are too few to be matched cell by cell.
    pairing = Pairing(observations, contrast, rated._replace(sets=np.zeros_like(rated.sets)))
    if not pairing.question_count:
        return None
    by_setting = pairing.by_setting(scores.human[pairing.rows])
    return across_settings(by_setting, observations.setting_levels)


def _rated_test(observations: Observations, rated: RatedEffect) -> Test:
    """Test an effect in ratings. Its interval spans whatever the missing items could score."""
    effect = rated.effect
    names = _names_of(observations, rated.name_shifts)
    plain = _tested(effect, names)
    lowest, highest = (_tested(effect, names, shift) for shift in effect.shifts)
    widened = replace(plain, low=lowest.low, high=highest.high)
    if rated.separate_raters:
        widened = replace(widened, p=rated.p_with_same_raters)
    return Test(widened, _strict_p(plain, [lowest, highest]), [lowest, highest], effect.prompts)


def _with_second_reading(comparison: Comparison, with_excluded: Sequence[Test]) -> Comparison:
    """Have a comparison hold only as far as it also holds with the excluded raters."""
    tests = []
    doubt = comparison.doubt
    for test in comparison.tests:
        other = with_excluded[0] if test.prompts is None else with_excluded[-1]
        other_p = _strict_p(test.estimate, other.extremes)
        if other_p > (test.strict_p or 0):
            doubt = "excluded raters"
        strict_p = max(test.strict_p or 0, other_p)
        tests.append(test._replace(strict_p=strict_p, extremes=[*test.extremes, *other.extremes]))
    return replace(comparison, tests=tests, doubt=doubt)
