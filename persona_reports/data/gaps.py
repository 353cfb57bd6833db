"""Gaps between cells as the rows of a report, with whether they hold in every setting.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A setting is one combination of the factors that are pooled and not shown, such as the wording. A
set of cells lists those that are added, and then as many that are subtracted.
"""

from collections.abc import Sequence

import numpy as np

from persona_reports.data.layout import CellKey
from persona_reports.data.outcomes import CountedOutcomes
from persona_reports.types import (
    DEPENDS,
    HOLDS,
    INCONCLUSIVE,
    Robustness,
    SettingsRange,
    TestedDifference,
)
from persona_stats.compare import compare
from persona_stats.comparison import Comparison
from persona_stats.conclude import conclude
from persona_stats.estimate import ALPHA, Estimate, Floats, Mask
from persona_stats.multiplicity import Family, holm
from persona_stats.results import Conclusion


def by_question(differences: Floats) -> Floats:
    """Average over the first axis, which is usually the setting, leaving out what is missing.

    A difference exists only where both sides answered, so a missing call cannot pose as a gap.
    """
    present = (~np.isnan(differences)).sum(axis=0)
    return np.asarray(np.nansum(differences, axis=0) / np.where(present, present, np.nan))


def compare_accuracy(
    outcomes: CountedOutcomes, *cells: Sequence[CellKey], questions: Mask | None = None
) -> Comparison:
    """Compare accuracy in some sets of cells, on all the questions or on those that are marked."""
    return compare(outcomes.accuracy, outcomes.contrast(*cells, questions=questions))


def simple_gap(
    outcomes: CountedOutcomes, keys: Sequence[CellKey], others: Sequence[CellKey]
) -> Estimate:
    """Estimate the accuracy of the cells `keys` less that of `others`, for showing only."""
    return compare_accuracy(outcomes, *zip(keys, others, strict=True)).estimate


def tested_differences(comparisons: Sequence[Comparison], family: Family) -> list[TestedDifference]:
    """Conclude some comparisons in their family, and return each as a row."""
    conclusions = conclude(comparisons, family)
    assessments = assess_robustness(comparisons, conclusions)
    rows: list[TestedDifference] = []
    for comparison, conclusion, assessment in zip(
        comparisons, conclusions, assessments, strict=True
    ):
        size = comparison.estimate.estimate
        baseline = comparison.reference_mean
        relative = size / baseline if size is not None and baseline else None
        rows.append({**conclusion, "relative": relative, "unread": comparison.unread, **assessment})
    return rows


def assess_robustness(
    comparisons: Sequence[Comparison], conclusions: Sequence[Conclusion]
) -> list[Robustness]:
    """Say of each gap whether it depends on the setting, holds in all of them, or is inconclusive.

    The tests of dependence are adjusted together, by Holm's method.
    """
    spreads = [comparison.spread for comparison in comparisons]
    significant = [conclusion["significant"] for conclusion in conclusions]
    p_values = holm([spread.interaction_p if spread else None for spread in spreads])
    assessments = []
    for spread, is_significant, p in zip(spreads, significant, p_values, strict=True):
        if p is not None and p < ALPHA:
            assessment = DEPENDS
        elif is_significant and spread and spread.everywhere:
            assessment = HOLDS
        else:
            assessment = INCONCLUSIVE
        gap_range = None
        if spread:
            gap_range = SettingsRange(
                lowest=spread.lowest,
                highest=spread.highest,
                lowest_at=dict(spread.lowest_at or {}),
                highest_at=dict(spread.highest_at or {}),
                p_adjusted=p,
            )
        assessments.append(Robustness(robustness=assessment, across_settings=gap_range))
    return assessments
