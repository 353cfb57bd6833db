"""What the analyses share. Each yields sheets (tables with their charts) and claims (findings).

A cell is one combination of the levels that the report shows, such as one persona under one model.
A gap is a difference in accuracy between cells. A family is a set of tests whose p-values are
adjusted together.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from persona_reports.claims.statements import Statement
from persona_reports.data.gaps import tested_differences
from persona_reports.data.layout import CellKey
from persona_reports.data.outcomes import Outcomes
from persona_reports.data.study import StoredStudyData
from persona_reports.sheets import Sheet, column
from persona_reports.types import Robustness, TestedDifference
from persona_stats.comparison import Comparison
from persona_stats.multiplicity import Family
from persona_stats.results import Conclusion

# An analysis chooses its columns. Every key of a row is published in the report's JSON.
SheetRow = dict[str, Any]
Results = Iterator[Sheet | Statement]
Analysis = TypeVar("Analysis", bound=Callable[..., Results])

TESTING_ANALYSES: set[object] = set()

MODEL = column("Model", "text", "model")
ADJUSTED_P = column("Adjusted p", "p", "p_adjusted")


def states_findings(function: Analysis) -> Analysis:
    """Mark an analysis that tests, so that it gets a share of the report's error rate."""
    TESTING_ANALYSES.add(function)
    return function


def tested_together(
    data: StoredStudyData, comparisons: Sequence[Comparison], families: int = 1
) -> list[TestedDifference]:
    """Conclude some comparisons by Holm's method, as one of an analysis's families of tests."""
    if data.is_running:
        comparisons = [comparison.doubted("provisional") for comparison in comparisons]
    family = Family.by_holm([comparison.estimate for comparison in comparisons])
    return tested_differences(comparisons, family.spending(data.analysis_share / families))


def rows_with_tests(
    data: StoredStudyData, compared: Sequence[tuple[SheetRow, Comparison]], families: int = 1
) -> list[SheetRow]:
    """Conclude (row, comparison) pairs as one family, and return each row with its result."""
    tests = tested_together(data, [comparison for _, comparison in compared], families)
    return [{**row, **test} for (row, _), test in zip(compared, tests, strict=True)]


def significance_fields(test: Mapping[str, Any]) -> SheetRow:
    """Return a tested row's claim and what follows from it, without the difference itself."""
    names = (*Conclusion.__annotations__, *Robustness.__annotations__)
    return {name: test[name] for name in names if name != "difference"}


def cells_by_persona(outcomes: Outcomes) -> dict[str, dict[str, CellKey]]:
    """Return, by model and persona, the cell in which every other factor is at its reference."""
    design = outcomes.design
    # The first factor is the model.
    others = [factor for factor in outcomes.factors[1:] if factor != design.persona_factor]
    cells: dict[str, dict[str, CellKey]] = {}
    for key in outcomes.cells:
        levels = outcomes.levels_by_factor(key)
        if all(levels[factor] == design.reference(factor) for factor in others):
            cells.setdefault(levels["model"], {})[levels[design.persona_factor]] = key
    return cells


def reference_persona(outcomes: Outcomes) -> str:
    """Return the persona against which the others are compared."""
    return outcomes.design.reference(outcomes.design.persona_factor)


def persona_attribute(outcomes: Outcomes, persona: str, name: str) -> Any:
    """Return one of the attributes that the study file gives a persona, or None."""
    return outcomes.design.factors[outcomes.design.persona_factor][persona].attributes.get(name)


def persona_row(outcomes: Outcomes, model: str, persona: str) -> SheetRow:
    """Return the start of a row about one persona under one model."""
    return {
        "model": model,
        "persona": persona,
        "levels": {"model": model, outcomes.design.persona_factor: persona},
    }


def row_levels(row: SheetRow) -> dict[str, str]:
    """Return the levels of the replies that a row is about, so that a page can link to them."""
    return dict(row["levels"])


def chart_labels(rows: list[SheetRow], *keys: str) -> list[str]:
    """Label each row by its values under these keys, after its model if there are several."""
    if len({row["model"] for row in rows}) > 1:
        keys = ("model", *keys)
    return [" · ".join(str(row[key]) for key in keys) for row in rows]
