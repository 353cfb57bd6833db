"""Accuracy by kind of question and kind of persona, and how unstable it is across settings."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from generation.importing.responses import QUESTION_ATTRIBUTES
from persona_reports.sections.gaps import by_question
from persona_reports.sections.hypotheses import Key
from persona_reports.sections.outcomes import Cell, Outcomes
from persona_reports.sections.types import (
    AttributeAccuracy,
    AttributeGap,
    Gap,
    Instability,
    PersonaBreakdown,
    QuestionBreakdown,
)
from persona_stats.estimate import Codes
from persona_stats.means import paired_difference
from persona_stats.multiplicity import adjusted, beneath
from persona_stats.settings import instability

_MOST_VALUES = 100
_LONGEST_VALUE = 40


def question_breakdowns(outcomes: Outcomes, gaps: Sequence[Gap]) -> dict[str, QuestionBreakdown]:
    """Each attribute's gaps are a family of their own, beneath the cells' `gaps`."""
    result, attributes = {}, outcomes.question_attributes()
    for name, column in attributes.items():
        values, codes = np.unique(column, return_inverse=True)
        if name not in ("source", *QUESTION_ATTRIBUTES) or not 1 < len(values) <= _MOST_VALUES:
            continue
        if (
            name in ("source", "dataset")
            and "subject" in attributes
            and _split_alike(column, attributes["subject"])
        ):
            continue
        accuracy: list[AttributeAccuracy] = [
            {
                "value": value,
                "levels": outcomes.named(key),
                "accuracy": cell.where(codes[cell.questions] == code).share("correct"),
            }
            for key, cell in outcomes.cells.items()
            for code, value in enumerate(values)
        ]
        result[name] = QuestionBreakdown(
            accuracy=accuracy, gaps=_gaps_by_value(outcomes, gaps, values, codes)
        )
    return result


def _gaps_by_value(
    outcomes: Outcomes, gaps: Sequence[Gap], values: Iterable[str], codes: Codes
) -> list[AttributeGap]:
    measured = []
    for whole in gaps:
        sides = (
            whole["within"] | {whole["factor"]: level}
            for level in (whole["level"], whole["reference"])
        )
        own, reference = (outcomes.cells[outcomes.key_of(levels)] for levels in sides)
        differences = by_question(
            outcomes.grid(own, "correct") - outcomes.grid(reference, "correct")
        )
        replies = max(len(own.questions) / len(codes), 1)
        measured += [
            (whole, value, paired_difference(differences[codes == code], replies))
            for code, value in enumerate(values)
        ]
    return [
        {
            "value": value,
            "factor": whole["factor"],
            "level": whole["level"],
            "reference": whole["reference"],
            "within": whole["within"],
            "difference": difference,
            **beneath(whole, test),
        }
        for (whole, value, difference), test in zip(
            measured, adjusted([each[2] for each in measured]), strict=True
        )
    ]


def _split_alike(first: Any, second: Any) -> bool:
    return len(set(first)) == len(set(second)) == len(set(zip(first, second, strict=True)))


def persona_breakdowns(outcomes: Outcomes) -> list[PersonaBreakdown]:
    """Levels pooled by an attribute that several share. This describes these personas, not others like them."""
    rows = []
    for factor in outcomes.compared:
        for attribute, values in _shared_attributes(outcomes, factor):
            pools: dict[tuple[Key, str], list[Cell]] = {}
            for key, cell in outcomes.cells.items():
                if (value := values.get(outcomes.named(key)[factor])) is not None:
                    pools.setdefault((outcomes.changed(key, factor, ""), value), []).append(cell)
            rows += [
                PersonaBreakdown(
                    factor=factor,
                    attribute=attribute,
                    value=value,
                    within=outcomes.named(key, factor),
                    levels_pooled=len(cells),
                    accuracy=Cell.pooled(cells).share("correct"),
                )
                for (key, value), cells in pools.items()
            ]
    return rows


def instability_rows(outcomes: Outcomes) -> list[Instability]:
    """On the questions that every level answered in every setting."""
    rows: list[Instability] = []
    for factor in outcomes.compared if len(outcomes.settings) > 1 else ():
        sets: dict[Key, list[Key]] = {}
        for key in outcomes.cells:
            sets.setdefault(outcomes.changed(key, factor, ""), []).append(key)
        for keys in sets.values():
            accuracy = np.array(
                [outcomes.grid(outcomes.cells[key], "correct").astype(np.float32) for key in keys]
            )
            accuracy = accuracy[:, ~np.isnan(accuracy).all(axis=(0, 2))]
            complete = accuracy[:, :, ~np.isnan(accuracy).any(axis=(0, 1))]
            if complete.shape[1] > 1 and complete.shape[2]:
                rows += [
                    {
                        "factor": factor,
                        "level": outcomes.named(key)[factor],
                        "within": outcomes.named(key, factor),
                        **metrics,
                        "settings": complete.shape[1],
                        "n": complete.shape[2],
                    }
                    for key, metrics in zip(
                        keys, instability(complete, abs(outcomes.design.seed)), strict=True
                    )
                ]
    return rows


def _shared_attributes(outcomes: Outcomes, factor: str) -> Iterator[tuple[str, dict[str, str]]]:
    levels = outcomes.design.factors[factor]
    for attribute in dict.fromkeys(name for level in levels.values() for name in level.attributes):
        given = {name: level.attributes.get(attribute) for name, level in levels.items()}
        values = {name: value for name, value in given.items() if isinstance(value, str) and value}
        counts = Counter(values.values())
        short = all(len(value) <= _LONGEST_VALUE for value in counts)
        if (
            attribute not in ("text", "article", "label")
            and short
            and 1 < len(counts) < len(values)
        ):
            yield attribute, values
