"""The gap between two personas in each data set, category of questions, and setting.

A data set is a value of the questions' "subject". A setting is one combination of the factors that
are pooled and not shown, such as the wording. A sheet is a table with its charts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from persona_reports.data.gaps import compare_accuracy
from persona_reports.data.layout import CellKey
from persona_reports.data.study import StoredStudyData
from persona_reports.naming import capitalised
from persona_reports.sections.analyses.common import ADJUSTED_P, MODEL, SheetRow, row_levels
from persona_reports.sheets import Column, Sheet, column
from persona_stats.compare import compare
from persona_stats.comparison import Comparison
from persona_stats.conclude import as_a_subgroup, conclude_by_holm
from persona_stats.results import Conclusion

RELATIVE = column("Relative change", "percent", "relative")
_NOTE = (
    "Differences are in percentage points, with every other factor at its reference. "
    "The relative change is the difference as a share of the accuracy that it is set against."
)
_UNTESTED = f"{_NOTE} These figures describe, and are not tests."


class TestedPair(NamedTuple):
    """Two personas' cells under one model, and the row of their gap on all the questions."""

    keys: tuple[CellKey, CellKey]
    row: SheetRow


def by_data_set(outcomes: StoredStudyData, pairs: Sequence[TestedPair]) -> list[list[SheetRow]]:
    """Return each pair's tested gap in every data set. The p-values are adjusted together.

    A gap in one data set is significant only if the pair's gap on all of them is.
    """
    no_subject = np.full(outcomes.question_count, "")
    subjects = outcomes.question_attributes().get("subject", no_subject)
    parts = [list(_by_value(outcomes, pair, "subject", subjects)) for pair in pairs]
    conclusions = iter(conclude_by_holm([gap for of_pair in parts for _, gap in of_pair]))
    main_tests = _main_tests_by_subject(outcomes)
    for pair, of_pair in zip(pairs, parts, strict=True):
        whole: Any = pair.row
        for row, _ in of_pair:
            conclusion = as_a_subgroup(whole, next(conclusions))
            # Where the main report tests the same cells, its result stands.
            row.update(main_tests.get((*pair.keys, row["subject"]), conclusion))
    return [[row for row, _ in of_pair] for of_pair in parts]


def part_sheets(
    outcomes: StoredStudyData, pairs: Sequence[TestedPair], by_subject: list[list[SheetRow]]
) -> Iterator[Sheet]:
    """Yield the pairs' gaps by data set, by category and by setting, where there are several."""
    if any(len(rows) > 1 for rows in by_subject):
        rows = [row for of_pair in by_subject for row in of_pair]
        columns = [column("Data set", "text", "subject")]
        sheet = _sheet("drops_by_subject", "in each data set", columns, rows)
        note = f"{_NOTE} A gap is significant only if the pair's gap over all data sets is."
        yield replace(sheet, columns=[*sheet.columns, ADJUSTED_P], note=note)

    categories = outcomes.question_attributes().get("category")
    if categories is not None and len(set(categories)) > 1:
        rows = [
            row for pair in pairs for row, _ in _by_value(outcomes, pair, "category", categories)
        ]
        columns = [column("Category", "text", "category")]
        yield _sheet("drops_by_category", "in each category", columns, rows)

    if len(outcomes.settings) > 1:
        columns = [
            column(capitalised(factor), "text", "levels", factor)
            for factor in outcomes.setting_levels[0]
        ]
        yield _sheet("drops_by_setting", "in each setting", columns, _by_setting(outcomes, pairs))


def _by_value(
    outcomes: StoredStudyData, pair: TestedPair, attribute: str, values: Any
) -> Iterator[tuple[SheetRow, Comparison]]:
    """Yield a pair's gap on the questions that have each value of an attribute."""
    for value in np.unique(values).tolist():
        gap = compare_accuracy(outcomes, pair.keys, questions=values == value)
        yield _row(pair, {f"question.{attribute}": value}, gap) | {attribute: value}, gap


def _by_setting(outcomes: StoredStudyData, pairs: Sequence[TestedPair]) -> list[SheetRow]:
    """Return each pair's gap in each setting by itself."""
    accuracy = outcomes.accuracy
    settings = [
        replace(
            accuracy,
            values=np.where(accuracy.settings == code, accuracy.values, np.nan),
            settings=None,
            unknown=None,
        )
        for code in range(len(outcomes.settings))
    ]
    return [
        _row(pair, levels, compare(in_setting, outcomes.contrast(pair.keys)))
        for pair in pairs
        for levels, in_setting in zip(outcomes.setting_levels, settings, strict=True)
    ]


def _row(pair: TestedPair, part: dict[str, str], gap: Comparison) -> SheetRow:
    """Return the figures of a pair's gap on the replies that have the levels of `part`."""
    difference = gap.estimate.estimate
    against = gap.reference_mean
    figures = {"accuracy": None, "against_accuracy": against, "relative": None}
    if difference is not None and against is not None:
        figures["accuracy"] = against + difference
        figures["relative"] = difference / against if against else None
    return {
        **{key: pair.row[key] for key in ("model", "persona", "against")},
        "levels": pair.row["levels"] | part,
        "difference": gap.estimate,
        **figures,
    }


def _main_tests_by_subject(
    outcomes: StoredStudyData,
) -> dict[tuple[CellKey, CellKey, str], dict[str, Any]]:
    """Return the accuracy section's conclusions, by their two cells and their data set."""
    breakdown = outcomes.accuracy_by_attribute.get("subject")
    gaps: Sequence[Any] = breakdown["gaps"] if breakdown else []
    tests = {}
    for gap in gaps:
        key = outcomes.key_of(gap["within"] | {gap["factor"]: gap["level"]})
        reference = outcomes.with_level(key, gap["factor"], gap["reference"])
        tests[key, reference, gap["value"]] = {
            name: gap[name] for name in Conclusion.__annotations__
        }
    return tests


def _sheet(name: str, where: str, part_columns: list[Column], rows: list[SheetRow]) -> Sheet:
    columns = [
        MODEL,
        column("Persona", "text", "persona"),
        column("Against", "text", "against"),
        *part_columns,
        column("Accuracy", "percent", "accuracy"),
        column("Accuracy against", "percent", "against_accuracy"),
        column("Difference", "points", "difference"),
        RELATIVE,
    ]
    title = f"Each pair of personas, {where}"
    return Sheet(name, title, columns, rows, _UNTESTED, row_levels, detail=True)
