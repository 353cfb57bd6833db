"""Accuracy by kind of question and kind of persona, and how unstable it is across settings.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A setting is one combination of the factors that are pooled and not shown, such as the wording. A
gap is a level's difference from its factor's reference level.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from generation.importing.responses import QUESTION_ATTRIBUTES
from persona_reports.data.gaps import compare_accuracy
from persona_reports.data.layout import CellKey
from persona_reports.data.outcomes import Cell, Outcomes
from persona_reports.types import (
    AttributeAccuracy,
    AttributeGap,
    Gap,
    Instability,
    PersonaBreakdown,
    QuestionBreakdown,
)
from persona_stats.conclude import as_a_subgroup, conclude_by_holm
from persona_stats.estimate import Codes
from persona_stats.settings import instability

# An attribute of the questions with more values than this gets no breakdown.
_MAX_VALUES = 100
# A persona's attribute with a longer value is a description, and not a category.
_MAX_VALUE_LENGTH = 40


def question_breakdowns(outcomes: Outcomes, gaps: Sequence[Gap]) -> dict[str, QuestionBreakdown]:
    """Return accuracy, and the cells' `gaps`, for each value of the questions' attributes.

    Only the source and the standard attributes are used, and not one that merely repeats the
    subject.
    """
    attributes = outcomes.question_attributes()
    breakdowns = {}
    for name, column in attributes.items():
        values, codes = np.unique(column, return_inverse=True)
        if name not in ("source", *QUESTION_ATTRIBUTES) or not 1 < len(values) <= _MAX_VALUES:
            continue
        may_repeat_the_subject = name in ("source", "dataset") and "subject" in attributes
        if may_repeat_the_subject and _split_alike(column, attributes["subject"]):
            continue
        breakdowns[name] = QuestionBreakdown(
            accuracy=list(_accuracy_by_value(outcomes, values, codes)),
            gaps=_gaps_by_value(outcomes, gaps, values, codes),
        )
    return breakdowns


def _accuracy_by_value(
    outcomes: Outcomes, values: Iterable[str], codes: Codes
) -> Iterator[AttributeAccuracy]:
    """Yield each cell's accuracy at each value. `codes` has each question's place in `values`."""
    for key, cell in outcomes.cells.items():
        for code, value in enumerate(values):
            accuracy = cell.where(codes[cell.questions] == code).share("correct")
            yield {"value": value, "levels": outcomes.levels_by_factor(key), "accuracy": accuracy}


def _gaps_by_value(
    outcomes: Outcomes, gaps: Sequence[Gap], values: Iterable[str], codes: Codes
) -> list[AttributeGap]:
    """Test each gap on the questions with each value, adjusting the p-values together.

    Such a part is significant only if the gap on all the questions is.
    """
    parts = []
    for whole in gaps:
        key = outcomes.key_of(whole["within"] | {whole["factor"]: whole["level"]})
        cells = (key, outcomes.with_level(key, whole["factor"], whole["reference"]))
        for code, value in enumerate(values):
            parts.append((whole, value, compare_accuracy(outcomes, cells, questions=codes == code)))

    conclusions = conclude_by_holm([comparison for _, _, comparison in parts])
    return [
        {
            "value": value,
            "factor": whole["factor"],
            "level": whole["level"],
            "reference": whole["reference"],
            "within": whole["within"],
            "held": {},
            **as_a_subgroup(whole, conclusion),
        }
        for (whole, value, _), conclusion in zip(parts, conclusions, strict=True)
    ]


def _split_alike(first: Any, second: Any) -> bool:
    """Tell whether two attributes divide the questions in the same way."""
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def persona_breakdowns(outcomes: Outcomes) -> list[PersonaBreakdown]:
    """Return the accuracy of levels pooled by an attribute that several of them share.

    This describes these personas, and not others like them.
    """
    rows = []
    for factor in outcomes.compared:
        for attribute, value_of_level in _shared_attributes(outcomes, factor):
            # By the other factors' levels, and the attribute's value.
            pools: dict[tuple[CellKey, str], list[Cell]] = {}
            for key, cell in outcomes.cells.items():
                value = value_of_level.get(outcomes.levels_by_factor(key)[factor])
                if value is not None:
                    pools.setdefault((outcomes.with_level(key, factor, ""), value), []).append(cell)
            rows += [
                PersonaBreakdown(
                    factor=factor,
                    attribute=attribute,
                    value=value,
                    within=outcomes.levels_by_factor(key, factor),
                    levels_pooled=len(cells),
                    accuracy=Cell.pooled(cells).share("correct"),
                )
                for (key, value), cells in pools.items()
            ]
    return rows


def instability_rows(outcomes: Outcomes) -> list[Instability]:
    """Return how far each level of each compared factor moves with the settings."""
    if len(outcomes.settings) < 2:
        return []
    rows: list[Instability] = []
    for factor in outcomes.compared:
        by_other_levels: dict[CellKey, list[CellKey]] = {}
        for key in outcomes.cells:
            by_other_levels.setdefault(outcomes.with_level(key, factor, ""), []).append(key)
        for keys in by_other_levels.values():
            rows += _instability_among(outcomes, factor, keys)
    return rows


def _instability_among(
    outcomes: Outcomes, factor: str, keys: list[CellKey]
) -> Iterator[Instability]:
    """Yield the instability of cells that differ only in one factor.

    It is measured on the questions that all of them answered in every setting that they have.
    """
    grids = [outcomes.grid(outcomes.cells[key], "correct").astype(np.float32) for key in keys]
    # By cell, setting and question.
    accuracy = np.array(grids)
    used_settings = ~np.isnan(accuracy).all(axis=(0, 2))
    accuracy = accuracy[:, used_settings]
    complete_questions = ~np.isnan(accuracy).any(axis=(0, 1))
    accuracy = accuracy[:, :, complete_questions]
    _, setting_count, question_count = accuracy.shape
    if setting_count < 2 or not question_count:
        return
    for key, metrics in zip(keys, instability(accuracy, abs(outcomes.design.seed)), strict=True):
        yield {
            "factor": factor,
            "level": outcomes.levels_by_factor(key)[factor],
            "within": outcomes.levels_by_factor(key, factor),
            **metrics,
            "settings": setting_count,
            "n": question_count,
        }


def _shared_attributes(outcomes: Outcomes, factor: str) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each attribute that sorts a factor's levels into kinds, with each level's value."""
    levels = outcomes.design.factors[factor]
    for attribute in dict.fromkeys(name for level in levels.values() for name in level.attributes):
        if attribute in ("text", "article", "label"):
            continue
        value_of_level = {}
        for name, level in levels.items():
            value = level.attributes.get(attribute)
            if isinstance(value, str) and value:
                value_of_level[name] = value
        kinds = set(value_of_level.values())
        are_short = all(len(kind) <= _MAX_VALUE_LENGTH for kind in kinds)
        if are_short and 1 < len(kinds) < len(value_of_level):
            yield attribute, value_of_level
