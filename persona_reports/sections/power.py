"""What a study of a given size could detect, before any of it is paid for."""

import math
from collections.abc import Sequence
from statistics import median_high

from typing_extensions import TypedDict

from annotation.campaigns.budget import design_for
from annotation.campaigns.looks import Looks
from generation.studyfile.spec import MODEL_FACTOR, Design, StudySpec
from persona_measures.rubrics.spec import RubricSpec
from persona_reports.sections.gaps import gap
from persona_reports.sections.hypotheses import Hierarchy, Hypothesis, Layout, Tests
from persona_reports.sections.outcomes import CountedOutcomes
from persona_reports.sections.types import Levels
from persona_stats.corrected import fewest_items
from persona_stats.estimate import ALPHA
from persona_stats.power import PairedShares, assumed_shares, detectable_in_ratings, items_for

ACCURACY, DISAGREEMENT = 0.7, 0.2
# How much of a persona's luck on a question carries over to its other replies to that question.
CARRY_OVER = 0.25
# Of the scale's length: what the judge leaves unexplained of one rating.
SPREAD = 0.25
# The same for a label's share or a win rate, where a rating is 0 or 1.
SHARE_SPREAD = 0.4
USUAL_RATINGS = 300


class FactorPower(TypedDict):
    """Gaps are shares, as in a report. None stands for a gap of any size, or for over a million questions."""

    factor: str
    detectable: float | None
    questions_needed: int | None
    from_pilot: bool


class RatedPower(TypedDict):
    """Between a level of `factor` and its reference, in points of the rubric's scale."""

    rubric: str
    factor: str
    ratings: int
    detectable: float | None
    gap: float
    ratings_needed: int | None
    spread: float


class Power(TypedDict):
    """`detectable` is found four times in five. What is `needed` is for a gap of the size `gap`."""

    gap: float
    accuracy: list[FactorPower]
    rated: RatedPower | None
    assumptions: str
    warnings: list[str]


class AccuracyPower:
    def __init__(
        self, spec: StudySpec, conditions: Sequence[Levels], pilot: CountedOutcomes | None = None
    ) -> None:
        layout = Layout(spec, spec.reported_factors, conditions)
        self._tests, self._pilot = _widest_tests(layout), pilot
        scopes = [
            spec,
            *spec.prompts.values(),
            *(level for own in spec.factors.values() for level in own.values()),
        ]
        # At temperature 0 a repeat says the same again.
        repeats = spec.repeats if any(scope.decoding.temperature for scope in scopes) else 1  # type: ignore[attr-defined]
        self._replies_per_cell = len(conditions) / len(layout.codes) * repeats

    @property
    def factors(self) -> list[str]:
        return list(self._tests)

    def of(self, factor: str, questions: int, wanted: float) -> FactorPower:
        """For the factor's typical level."""
        hypothesis, alpha = self._tests[factor]
        piloted = self._from_the_pilot(factor)
        replies = len(hypothesis.contrasts) * self._replies_per_cell
        shares = piloted or [
            assumed_shares(ACCURACY, DISAGREEMENT, replies / (1 + CARRY_OVER * (replies - 1)))
        ]
        typical = sorted(shares, key=lambda each: each.detectable(alpha, questions) or 1)[
            len(shares) // 2
        ]
        return FactorPower(
            factor=factor,
            detectable=typical.detectable(alpha, questions),
            questions_needed=typical.questions_for(wanted, alpha),
            from_pilot=bool(piloted),
        )

    def _from_the_pilot(self, factor: str) -> list[PairedShares]:
        if self._pilot is None or not self._pilot.cells:
            return []
        own = [each for each in Hierarchy(self._pilot).main if each.terms[0].factor == factor]
        widest = [
            each for each in own if len(each.within) == min(len(other.within) for other in own)
        ]
        return [shares for each in widest if (shares := gap(self._pilot, *each.contrasts).shares)]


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
) -> RatedPower | None:
    """For the groups, or else the first factor that the ratings can compare.

    `items` are all that could be rated, and `questions` the independent units that they lie on.
    """
    varied = design.pairs.vary if design.pairs and rubric.unit == "pair" else None
    conditions = [
        each
        for each in conditions
        if varied != MODEL_FACTOR or each[MODEL_FACTOR] == design.reference(MODEL_FACTOR)
    ]
    tests = _widest_tests(
        Layout(
            design,
            [name for name in design.reported_factors if name != varied or name == MODEL_FACTOR],
            conditions,
        )
    )
    if not tests or not items or not rubric.measured_parts:
        return None
    factor = next(iter(tests))
    part = rubric.measured_parts[0]
    lowest, highest = part.scale.bounds
    length = highest - lowest
    if part.scale.wording.in_percent:
        spread = spread or SHARE_SPREAD
    alpha, levels = (
        tests[factor][1] * Looks(1, 0, False).alpha_share / len(rubric.measured_parts),
        len({levels[factor] for levels in conditions}),
    )
    spread, wanted, bought = (
        spread or SPREAD * length,
        wanted or 0.15 * length,
        design_for(ratings, items),
    )
    each, fewest = bought.items / levels, fewest_items(questions)
    needed = (
        items_for(wanted, spread, questions, alpha, int(fewest)) * levels
        if fewest <= items
        else math.inf
    )
    return RatedPower(
        rubric=part.title,
        factor=factor,
        ratings=bought.ratings,
        detectable=detectable_in_ratings(spread, each, questions, alpha)
        if each >= fewest
        else None,
        gap=wanted,
        ratings_needed=_budget_for(int(needed)) if needed <= items else None,
        spread=spread,
    )


def _budget_for(items: int) -> int:
    ratings = next(n for n in range(items, items + 200) if design_for(n, 10**9).items >= items)
    return math.ceil(ratings / 10) * 10


def _widest_tests(layout: Layout) -> dict[str, tuple[Hypothesis, float]]:
    """For each factor, a typical level's test over all the models, and the error rate that it can count on."""
    tree, by_factor = Hierarchy(layout), {}
    tests = Tests([*tree.main, *tree.interactions], [], layout.design.group)
    shares = tests.family([True] * len(tests.distinct)).shares
    for factor in dict.fromkeys(each.terms[0].factor for each in tree.main):
        own = [each for each in tree.main if each.terms[0].factor == factor]
        own = [each for each in own if MODEL_FACTOR not in each.within] or own
        size = median_high(len(each.contrasts) for each in own)
        typical = next(each for each in own if len(each.contrasts) == size)
        by_factor[factor] = typical, ALPHA * shares[tests.place(typical)]
    return by_factor
