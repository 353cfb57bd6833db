"""What a study of a given size could detect, before any of it is paid for.

A gap is a level's difference from its factor's reference level. A cell is one combination of the
levels that the report shows, such as one persona under one model. A pilot is the part of the study
that has already been run.
"""

import math
from collections.abc import Sequence
from statistics import median_high
from typing import Any, NamedTuple

import numpy as np
from typing_extensions import TypedDict

from annotation.campaigns.budget import design_for
from annotation.campaigns.looks import Looks
from generation.studyfile.spec import MODEL_FACTOR, Design, StudySpec
from persona_measures.rubrics.spec import RubricSpec
from persona_reports.data.gaps import by_question
from persona_reports.data.hypotheses import Hierarchy, Tests
from persona_reports.data.layout import Hypothesis, Layout, compared_factors
from persona_reports.data.outcomes import CountedOutcomes
from persona_reports.sections.registry import planned_share
from persona_reports.types import Levels
from persona_stats.corrected import fewest_items
from persona_stats.estimate import ALPHA
from persona_stats.looks import FIRST_LOOK_SHARE
from persona_stats.power import PairedShares, assumed_shares, detectable_in_ratings, items_for

# Without a pilot: the share right, and how often two tries by one persona end differently.
ACCURACY = 0.7
DISAGREEMENT = 0.2
# The assumed correlation between one persona's replies to the same question.
CARRY_OVER = 0.25
# The assumed standard deviation of a rating around the judge's prediction, as a share of the
# scale's length.
SPREAD = 0.25
# The same for a label's share or a win rate, where a rating is 0 or 1.
SHARE_SPREAD = 0.4
USUAL_RATINGS = 300
# The gap in ratings that is planned for by default, as a share of the scale's length.
_USUAL_GAP = 0.15


class FactorPower(TypedDict):
    """The gap in accuracy that a factor's test can detect, and the questions that it needs.

    Gaps are shares, as in a report. None stands for a gap of any size, or for over a million
    questions.
    """

    factor: str
    detectable: float | None
    questions_needed: int | None
    from_pilot: bool


class RatedPower(TypedDict):
    """The gap that ratings can detect between a level of `factor` and its reference.

    It is in points of the rubric's scale.
    """

    rubric: str
    factor: str
    ratings: int
    detectable: float | None
    gap: float
    ratings_needed: int | None
    spread: float


class Power(TypedDict):
    """What a study can detect.

    A `detectable` gap is found four times in five. What is `needed` is for a gap of the size `gap`.
    """

    gap: float
    accuracy: list[FactorPower]
    rated: RatedPower | None
    assumptions: str
    warnings: list[str]


class _TypicalTest(NamedTuple):
    """The test of a factor's typical level, and the error rate that it can count on."""

    hypothesis: Hypothesis
    alpha: float


class AccuracyPower:
    """The power of a study's tests of accuracy, from a pilot if there is one, or by assumption."""

    def __init__(
        self, spec: StudySpec, conditions: Sequence[Levels], pilot: CountedOutcomes | None = None
    ) -> None:
        layout = Layout(spec, compared_factors(spec, conditions), conditions)
        self._tests = _typical_tests(layout)
        self._share = FIRST_LOOK_SHARE * planned_share(spec, graded=True)
        self._pilot = pilot
        # At temperature 0 a repeat says the same again.
        repeats = spec.repeats if _has_a_temperature(spec) else 1
        self._replies_per_cell = len(conditions) / len(layout.codes) * repeats

    @property
    def factors(self) -> list[str]:
        """The factors that have a test."""
        return list(self._tests)

    def of(self, factor: str, questions: int, wanted: float) -> FactorPower:
        """Return the gap that a factor's typical level can show on this many questions.

        The result also has the number of questions that a gap of the size `wanted` needs.
        """
        hypothesis, alpha = self._tests[factor]
        alpha *= self._share
        from_pilot = self._pilot_shares(factor)
        if from_pilot:
            from_pilot.sort(key=lambda shares: shares.detectable(alpha, questions) or 1)
            typical = from_pilot[len(from_pilot) // 2]
        else:
            replies = len(hypothesis.contrasts) * self._replies_per_cell
            design_effect = 1 + CARRY_OVER * (replies - 1)
            typical = assumed_shares(ACCURACY, DISAGREEMENT, replies / design_effect)
        return FactorPower(
            factor=factor,
            detectable=typical.detectable(alpha, questions),
            questions_needed=typical.questions_for(wanted, alpha),
            from_pilot=bool(from_pilot),
        )

    def _pilot_shares(self, factor: str) -> list[PairedShares]:
        """Return the pilot's shares right in the most pooled test of each of a factor's levels."""
        if self._pilot is None or not self._pilot.cells:
            return []
        main_effects = Hierarchy(self._pilot).main
        hypotheses = [hypothesis for hypothesis in main_effects if hypothesis.factor == factor]
        fewest_fixed = min((len(hypothesis.within) for hypothesis in hypotheses), default=0)
        shares = [
            _paired_shares(self._pilot, hypothesis)
            for hypothesis in hypotheses
            if len(hypothesis.within) == fewest_fixed
        ]
        return [paired for paired in shares if (~np.isnan(paired.level)).sum() > 1]


def _paired_shares(pilot: CountedOutcomes, hypothesis: Hypothesis) -> PairedShares:
    """Return each side's share right on each question, over the settings that both sides have."""
    level, reference = (
        np.concatenate([pilot.grid(pilot.cells[key], "correct") for key in corner])
        for corner in hypothesis.corners
    )
    is_paired = ~np.isnan(level + reference)
    replies = sum(len(pilot.cells[key].questions) for key in hypothesis.corners[0])
    return PairedShares(
        by_question(np.where(is_paired, level, np.nan)),
        by_question(np.where(is_paired, reference, np.nan)),
        max(replies / max(int(is_paired.any(axis=0).sum()), 1), 1),
    )


def _has_a_temperature(spec: StudySpec) -> bool:
    """Tell whether the study, a prompt or a level sets a temperature above 0."""
    scopes: list[Any] = [spec, *spec.prompts.values()]
    for levels in spec.factors.values():
        scopes += levels.values()
    return any(scope.decoding.temperature for scope in scopes)


def rated_power(
    design: Design,
    conditions: Sequence[Levels],
    rubric: RubricSpec,
    items: int,
    questions: int,
    ratings: int = USUAL_RATINGS,
    *,
    wanted: float | None = None,
    spread: float | None = None,
    graded: bool = True,
) -> RatedPower | None:
    """Return the power of a budget of ratings on a rubric's first criterion, if it has any.

    It is for the groups, or else the first factor that the ratings can compare. `items` are all
    that could be rated, and `questions` the independent units that they lie on. `wanted` is the gap
    to plan for, and `spread` the standard deviation that the judge leaves unexplained.
    `graded` says that the questions have right answers.
    """
    layout = _layout_of_items(design, conditions, rubric)
    tests = _typical_tests(layout)
    if not tests or not items or not rubric.measured_parts:
        return None
    factor = next(iter(tests))
    level_count = len({layout.levels_by_factor(key)[factor] for key in layout.codes})
    first_look = Looks(samples=1, waiting=0, stopped_early=False)
    alpha = tests[factor].alpha * first_look.alpha_share / len(rubric.measured_parts)
    alpha *= planned_share(design, graded=graded)

    criterion = rubric.measured_parts[0]
    lowest, highest = criterion.scale.bounds
    wanted = wanted or _USUAL_GAP * (highest - lowest)
    if not spread:
        spread = SHARE_SPREAD if criterion.scale.wording.in_percent else SPREAD * (highest - lowest)

    campaign = design_for(ratings, items)
    items_per_level = campaign.items / level_count
    fewest = fewest_items(questions)
    detectable = None
    if items_per_level >= fewest:
        detectable = detectable_in_ratings(spread, items_per_level, questions, alpha)
    items_needed = math.inf
    if fewest <= items:
        items_needed = items_for(wanted, spread, questions, alpha, int(fewest)) * level_count
    return RatedPower(
        rubric=criterion.title,
        factor=factor,
        ratings=campaign.ratings,
        detectable=detectable,
        gap=wanted,
        ratings_needed=_budget_for(int(items_needed)) if items_needed <= items else None,
        spread=spread,
    )


def _layout_of_items(design: Design, conditions: Sequence[Levels], rubric: RubricSpec) -> Layout:
    """Return the cells of a rubric's items. A pair spans the factor in which its replies differ."""
    paired_factor = design.pairs.vary if design.pairs and rubric.unit == "pair" else None
    reported = compared_factors(design, conditions)
    if paired_factor == MODEL_FACTOR:
        # A layout always has the model, so one model stands for the pair.
        model = design.reference(MODEL_FACTOR)
        conditions = [levels for levels in conditions if levels[MODEL_FACTOR] == model]
        return Layout(design, reported, conditions)
    factors = [factor for factor in reported if factor != paired_factor]
    return Layout(design, factors, conditions)


def _budget_for(items: int) -> int:
    """Return the ratings that a campaign needs to cover this many items, rounded up to tens."""
    # Some items are rated more than once, which costs fewer than 200 further ratings. The pool of
    # 10**9 items stands for one without limit.
    budgets = range(items, items + 200)
    ratings = next(budget for budget in budgets if design_for(budget, 10**9).items >= items)
    return math.ceil(ratings / 10) * 10


def _typical_tests(layout: Layout) -> dict[str, _TypicalTest]:
    """Return, for each factor, the test of its typical level.

    That is the level that pools the median number of cells, in the test over all models if there is
    one.
    """
    hierarchy = Hierarchy(layout)
    tests = Tests([*hierarchy.main, *hierarchy.interactions], [], layout.design.group)
    shares = tests.family([True] * len(tests.distinct)).shares
    by_factor: dict[str, list[Hypothesis]] = {}
    for hypothesis in hierarchy.main:
        by_factor.setdefault(hypothesis.factor, []).append(hypothesis)

    typical_tests = {}
    for factor, hypotheses in by_factor.items():
        over_all_models = [test for test in hypotheses if MODEL_FACTOR not in test.within]
        candidates = over_all_models or hypotheses
        sizes = [len(hypothesis.contrasts) for hypothesis in candidates]
        typical = candidates[sizes.index(median_high(sizes))]
        typical_tests[factor] = _TypicalTest(typical, ALPHA * shares[tests.place(typical)])
    return typical_tests
