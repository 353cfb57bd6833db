"""What the analyses share. Each yields sheets (tables with their charts) and claims (findings).

A cell is one combination of the levels that the report shows, such as one persona under one model.
A gap is a difference in accuracy between cells. A family is a set of tests whose p-values are
adjusted together.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from persona_reports.sections.claims import Claim
from persona_reports.sections.gaps import MeasuredGap, run_gap_tests
from persona_reports.sections.hypotheses import CellKey
from persona_reports.sections.outcomes import Outcomes
from persona_reports.sections.types import Robustness, TestedDifference
from persona_reports.sheets import Sheet, column
from persona_stats.multiplicity import Family, adjusted
from persona_stats.results import Adjusted

# An analysis chooses its columns. Every key of a row is published in the report's JSON.
SheetRow = dict[str, Any]
Results = Iterator[Sheet | Claim]
# Each of an analysis's families of tests spends this part of the 5% error rate, or together they
# would find something in most studies.
ERROR_SHARE = 0.2
MODEL = column("Model", "text", "model")
ADJUSTED_P = column("Adjusted p", "p", "p_adjusted")


def holm_test_gaps(measured: Sequence[MeasuredGap]) -> list[TestedDifference]:
    """Test some gaps as one family, by Holm's method, and return each one's result."""
    family = Family.by_holm([gap.difference for gap in measured])
    return run_gap_tests(measured, family.spending(ERROR_SHARE))


def rows_with_gap_tests(measured: Sequence[tuple[SheetRow, MeasuredGap]]) -> list[SheetRow]:
    """Test the gaps of (row, gap) pairs as one family, and return each row with its result."""
    tests = holm_test_gaps([gap for _, gap in measured])
    return [{**row, **test} for (row, _), test in zip(measured, tests, strict=True)]


def rows_with_adjusted_p(rows: list[SheetRow]) -> list[SheetRow]:
    """Test each row's "difference" as one family, and return the rows with the results.

    Unlike `rows_with_gap_tests`, this takes plain estimates, and so makes no allowance for failed
    calls or for the wording.
    """
    tests = adjusted([row["difference"] for row in rows], ERROR_SHARE)
    return [{**row, **test} for row, test in zip(rows, tests, strict=True)]


def significance_fields(test: Mapping[str, Any]) -> SheetRow:
    """Return the fields of a tested row that say whether it is significant, and how robust."""
    return {name: test[name] for name in (*Adjusted.__annotations__, *Robustness.__annotations__)}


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
