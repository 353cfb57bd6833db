"""What the named analyses share. Each yields sheets, and claims."""

from collections.abc import Iterator, Mapping
from typing import Any

from persona_reports.sections.claims import Claim
from persona_reports.sections.gaps import Measured, tested
from persona_reports.sections.hypotheses import Key
from persona_reports.sections.outcomes import Outcomes
from persona_reports.sections.types import Robustness, TestedDifference
from persona_reports.sheets import Sheet, column
from persona_stats.multiplicity import Family, adjusted
from persona_stats.results import Adjusted

# An analysis chooses its own columns.
Row = dict[str, Any]
Results = Iterator[Sheet | Claim]
# Each of an analysis's families spends this part of the 5%, or together they would find something in most studies.
ERROR_SHARE = 0.2
MODEL = column("Model", "text", "model")
ADJUSTED_P = column("Adjusted p", "p", "p_adjusted")


def tested_together(measured: list[Measured]) -> list[TestedDifference]:
    return tested(
        measured, Family.by_holm([each.difference for each in measured]).spending(ERROR_SHARE)
    )


def with_tests(measured: list[tuple[Row, Measured]]) -> list[Row]:
    """Each row with its difference, tested in the family that they make."""
    tests = tested_together([each for _, each in measured])
    return [{**row, **test} for (row, _), test in zip(measured, tests, strict=True)]


def with_adjustment(rows: list[Row]) -> list[Row]:
    tests = adjusted([row["difference"] for row in rows], ERROR_SHARE)
    return [{**row, **test} for row, test in zip(rows, tests, strict=True)]


def verdict_of(test: Mapping[str, Any]) -> Row:
    return {name: test[name] for name in (*Adjusted.__annotations__, *Robustness.__annotations__)}


def plain_cells(outcomes: Outcomes) -> dict[str, dict[str, Key]]:
    """By model and persona: the cell in which every other compared factor is at its reference."""
    factor = outcomes.design.persona_factor
    cells: dict[str, dict[str, Key]] = {}
    others = [name for name in outcomes.factors[1:] if name != factor]
    for key in outcomes.cells:
        levels = outcomes.named(key)
        if all(levels[name] == outcomes.design.reference(name) for name in others):
            cells.setdefault(levels["model"], {})[levels[factor]] = key
    return cells


def attribute(outcomes: Outcomes, persona: str, name: str) -> Any:
    return outcomes.design.factors[outcomes.design.persona_factor][persona].attributes.get(name)


def about(outcomes: Outcomes, model: str, persona: str) -> Row:
    return {
        "model": model,
        "persona": persona,
        "levels": {"model": model, outcomes.design.persona_factor: persona},
    }


def own_levels(row: Row) -> dict[str, str]:
    return dict(row["levels"])


def labelled(rows: list[Row], *names: str) -> list[str]:
    several_models = len({row["model"] for row in rows}) > 1
    return [
        " · ".join(str(row[name]) for name in ("model",) * several_models + names) for row in rows
    ]
