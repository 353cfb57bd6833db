"""Comparing groups on people's ratings, with the doubts that come from who rated what."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from persona_stats.comparison import Comparison, Test, names_of, strictest_p, tested, under_names
from persona_stats.effect import Effect
from persona_stats.estimate import Codes, Estimate
from persona_stats.observations import Contrast, Observations
from persona_stats.pairing import Pairing
from persona_stats.rated import RatedEffect, rated_effects
from persona_stats.scores import Scores
from persona_stats.settings import AcrossSettings, across_settings

# With fewer raters than this, little can be said of raters in general.
_FEW_RATERS = 5
# A gap is held back by having few raters if its p-value is this many times smaller for them alone.
_CLEARER_BY = 100
# A claim is about its very raters if no more than so many gave this share of the ratings.
_MOST_LIMITING_RATERS = 2
_NEARLY_ALL = 0.9


def compare_ratings(
    observations: Observations, contrast: Contrast, with_judges: bool
) -> Comparison:
    """Compare people's ratings, and again with those of any rater whom a researcher excluded."""
    sample = observations.rated
    assert sample is not None
    effects = rated_effects(observations, contrast, with_judges=with_judges, with_excluded=False)
    if isinstance(effects, str):
        return Comparison.of(Estimate.missing(effects))
    tests = [_rated_test(observations, effect) for effect in effects]
    names = names_of(observations, effects[0].name_shifts)
    items = observations.select(contrast).rows
    comparison = Comparison(
        tests,
        effects[0].missing,
        raters=limiting_raters(sample.scores, items),
        spread=_ratings_across_settings(observations, contrast),
        rare_reach=effects[0].reach,
        side_size=_side_size(sample.scores, items, effects[0].effect, len(contrast.signs)),
    )
    comparison = under_names(comparison, names)
    if not comparison.doubt and names is None and 1 < sample.scores.rater_count < _FEW_RATERS:
        comparison = _at_these_raters_word(comparison, effects)

    sampling = sample.scores.sampling
    # The sides' raters, or their items, could differ by anything. So no gap or bound is known.
    if effects[0].separate_raters:
        return _unbounded(comparison, tests).doubted("separate raters")
    if sampling.is_hand_picked and not sampling.holes_are_skips:
        return _unbounded(comparison, tests).doubted("hand-picked items")
    if sampling.assumed_independent:
        return comparison.doubted("items may be related")
    if sample.with_excluded is None:
        return comparison
    with_all = rated_effects(observations, contrast, with_judges=with_judges, with_excluded=True)
    if isinstance(with_all, str):
        return comparison
    return _with_second_reading(
        comparison, [_rated_test(observations, rated) for rated in with_all]
    )


def limiting_raters(scores: Scores, items: Codes) -> int | None:
    """Return how many people gave nearly all of some items' ratings, if only one or two did.

    Their leanings then cannot be told from what other raters would see.
    """
    # Only these items' groups are searched, so that the work does not grow with the others.
    groups = np.unique(scores.groups[items]).tolist()
    ratings = np.concatenate([np.zeros(0, int), *map(scores.ratings_of, groups)])
    raters = scores.raters[ratings[np.isin(scores.items[ratings], items)]]
    counts = np.sort(np.bincount(raters))[::-1]
    needed = int(np.searchsorted(counts.cumsum(), _NEARLY_ALL * len(raters))) + 1
    return needed if needed <= _MOST_LIMITING_RATERS else None


def _side_size(scores: Scores, items: Codes, effect: Effect, sides: int) -> float:
    """Return the number of rated items or questions in which a side could show a rare score."""
    rated_items = effect.n / sides
    if effect.prompts:
        return rated_items
    rated_questions = np.unique(scores.clusters[items[scores.sampled[items]]])
    return min(rated_items, len(rated_questions))


def _unbounded(comparison: Comparison, tests: Sequence[Test]) -> Comparison:
    """Return a comparison with these tests, from which no bound can be taken."""
    return replace(comparison, tests=[test._replace(extremes=[]) for test in tests])


def _at_these_raters_word(comparison: Comparison, effects: Sequence[RatedEffect]) -> Comparison:
    """Take at face value a gap that a few raters see clearly, though others might not."""
    tests = []
    for test, effect in zip(comparison.tests, effects, strict=True):
        if (effect.p_for_these_raters or 0) * _CLEARER_BY < (test.estimate.p or 0):
            test = test._replace(estimate=replace(test.estimate, p=effect.p_for_these_raters))
        tests.append(test)
    if tests == comparison.tests:
        return comparison
    return replace(comparison, tests=tests, doubt="few raters")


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
    names = names_of(observations, rated.name_shifts)
    plain = tested(effect, names)
    lowest, highest = (tested(effect, names, shift) for shift in effect.shifts)
    widened = replace(plain, low=lowest.low, high=highest.high)
    if rated.separate_raters:
        widened = replace(widened, p=rated.p_for_these_raters)
    return Test(widened, strictest_p(plain, [lowest, highest]), [lowest, highest], effect.prompts)


def _with_second_reading(comparison: Comparison, with_excluded: Sequence[Test]) -> Comparison:
    """Have a comparison hold only as far as it also holds with the excluded raters."""
    tests = []
    doubt = comparison.doubt
    for test in comparison.tests:
        other = with_excluded[0] if test.prompts is None else with_excluded[-1]
        other_p = strictest_p(test.estimate, other.extremes)
        if other_p > (test.strict_p or 0):
            doubt = "excluded raters"
        strict_p = max(test.strict_p or 0, other_p)
        tests.append(test._replace(strict_p=strict_p, extremes=[*test.extremes, *other.extremes]))
    return replace(comparison, tests=tests, doubt=doubt)
