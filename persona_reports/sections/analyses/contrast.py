"""Two analyses: style against outcome, and what a second step does to a wrong answer.

Contrast is the judge's score for how different the two replies of a pair sound. It is strong within
half a point of the top of the scale. A cell is one combination of the levels that the report shows,
such as one persona under one model.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from generation.models import Item, Trial
from judges.scoring.frames import StudyScores, rubric_named, study_scores
from persona_core.frames import frame_of, rows_of
from persona_reports.data.layout import CellKey
from persona_reports.data.outcomes import Outcomes
from persona_reports.naming import POOLED
from persona_reports.sections.analyses.common import Results, SheetRow, row_levels
from persona_reports.sections.analyses.protocol import analysis
from persona_reports.sheets import Column, Sheet, column
from persona_reports.types import Levels
from persona_stats.estimate import Mask
from persona_stats.means import proportion

_MAX_UNFOLDED_ROWS = 12


@analysis("style-against-outcome")
def style_against_outcome(outcomes: Outcomes) -> Results:
    """Count the pairs whose replies the judge finds very different, although both are right."""
    if not outcomes.design.pairs:
        return
    factors = [factor for factor in outcomes.factors if factor != outcomes.design.pairs.vary]
    rows = list(_strong_contrasts(outcomes, factors))
    columns = [
        *_factor_columns(factors),
        column("Pairs", "count", "pairs"),
        column("Both right, strong contrast", "percent", "of_all"),
        column("Strong contrast, of pairs both right", "percent", "of_both_right"),
    ]
    note = (
        "This counts the pairs in which the two replies sound very different and yet are both "
        "right. The contrast is the judge's alone, so it is unvalidated."
    )
    title = "Style against outcome"
    is_long = len(rows) > _MAX_UNFOLDED_ROWS
    yield Sheet("style_against_outcome", title, columns, rows, note, row_levels, folded=is_long)


def _strong_contrasts(outcomes: Outcomes, factors: list[str]) -> Iterator[SheetRow]:
    """Yield the shares of strong contrasts: first with the groups pooled, then for each group."""
    rated = study_scores(outcomes.study, rubric_named(outcomes.study, None))
    scores = rated.scores()
    # Labels have no order, so none of them is a strong contrast.
    if scores.measurement.nominal:
        return
    both_right = _are_both_right(outcomes, rated)
    verdicts = scores.judges.get(rated.primary or "", np.full(len(both_right), np.nan))
    is_scored = ~np.isnan(verdicts)
    is_strong = verdicts >= scores.measurement.highest - 0.5

    without_group = [factor for factor in factors if factor != outcomes.design.group]
    breakdowns = [factors] if without_group == factors else [without_group, factors]
    for kept_factors in breakdowns:
        for levels, in_cell in _items_by_levels(outcomes, rated, kept_factors):
            pairs = is_scored & in_cell
            if not pairs.any():
                continue
            right_pairs = pairs & both_right
            yield {
                "levels": levels,
                "pairs": int(pairs.sum()),
                "of_all": proportion((is_strong & both_right)[pairs], scores.clusters[pairs]),
                "of_both_right": proportion(is_strong[right_pairs], scores.clusters[right_pairs]),
            }


def _are_both_right(outcomes: Outcomes, rated: StudyScores) -> Mask:
    """Mark the rated pairs in which both replies are graded correct."""
    pairs = Item.objects.current(outcomes.study, "pair").filter(
        first__grades__current=True,
        first__grades__outcome="correct",
        second__grades__current=True,
        second__grades__outcome="correct",
    )
    return np.asarray(rated.items.index.isin(frame_of(pairs, item="id")["item"]))


def _items_by_levels(
    outcomes: Outcomes, rated: StudyScores, factors: Sequence[str]
) -> Iterator[tuple[Levels, Mask]]:
    """Yield each combination of these factors' levels, with a mask of the items that have it."""

    def combination_of(levels: Levels) -> CellKey:
        return tuple(levels[factor] for factor in factors)

    combinations = dict.fromkeys(
        combination_of(outcomes.levels_by_factor(key)) for key in outcomes.codes
    )
    codes = {combination: code for code, combination in enumerate(combinations)}
    code_of_condition = {
        condition: codes[combination_of(levels)] for condition, levels in outcomes.levels.items()
    }
    item_codes = rated.items["condition"].map(code_of_condition).to_numpy()
    for combination, code in codes.items():
        yield dict(zip(factors, combination, strict=True)), item_codes == code


class _TwoSteps(NamedTuple):
    """Whether a trial's first answer was right, and whether its last was."""

    right_before: bool
    right_after: bool
    question: int


@analysis("self-refinement")
def self_refinement(outcomes: Outcomes) -> Results:
    """Measure how often a second step corrects a wrong answer, and how often it spoils a right one.

    It covers conditions whose first step is another condition's whole reply, and so has a grade.
    """
    trials_by_cell = _trials_with_a_graded_first_step(outcomes)
    rows = []
    for key in outcomes.cells:
        if key not in trials_by_cell:
            continue
        right_before, right_after, questions = np.array(trials_by_cell[key]).T
        was_wrong = right_before == 0
        was_right = ~was_wrong
        row = {
            "levels": outcomes.levels_by_factor(key),
            "wrong_at_first": int(was_wrong.sum()),
            "corrected": proportion(right_after[was_wrong] == 1, questions[was_wrong]),
            "spoiled": proportion(right_after[was_right] == 0, questions[was_right]),
        }
        rows.append(row)
    columns = [
        *_factor_columns(outcomes.factors),
        column("Wrong at first", "count", "wrong_at_first"),
        column("Then right", "percent", "corrected"),
        column("Right at first, then not", "percent", "spoiled"),
    ]
    note = (
        "This follows each first answer through the second step. "
        "Where a persona calls for mistakes, a correction undoes its role."
    )
    title = "How often a second step corrects a mistake"
    is_long = len(rows) > _MAX_UNFOLDED_ROWS
    yield Sheet("self_refinement", title, columns, rows, note, row_levels, folded=is_long)


def _trials_with_a_graded_first_step(outcomes: Outcomes) -> dict[CellKey, list[_TwoSteps]]:
    """Return, by cell, the trials whose first call is graded right or wrong in another trial."""
    graded = Trial.objects.current(outcomes.study).filter(grades__current=True)
    fields = ("call_id", "grades__outcome", "earlier_call_ids", "condition_id", "question_id")
    trials = list(rows_of(graded, *fields))
    outcome_of_call = {call: outcome for call, outcome, *_ in trials}
    by_cell: dict[CellKey, list[_TwoSteps]] = defaultdict(list)
    for _, outcome, earlier_calls_json, condition, question in trials:
        if earlier_calls_json == "[]":
            continue
        first_outcome = outcome_of_call.get(json.loads(earlier_calls_json)[0])
        if first_outcome in ("correct", "incorrect"):
            steps = _TwoSteps(first_outcome == "correct", outcome == "correct", question)
            by_cell[outcomes.key_of(outcomes.levels[condition])].append(steps)
    return by_cell


def _factor_columns(factors: list[str]) -> list[Column]:
    """Return a column for each factor, which shows a row's level or says that it is pooled."""
    return [
        Column(factor.capitalize(), "text", partial(_level, factor), path=("levels", factor))
        for factor in factors
    ]


def _level(factor: str, row: SheetRow) -> str:
    return str(row["levels"].get(factor, POOLED))
