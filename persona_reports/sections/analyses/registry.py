"""Running the analyses that a study file names, and those that its probes and turns call for.

An analysis yields sheets (tables with their charts) and claims (findings).
"""

import logging
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from generation.models import Probe
from persona_reports.sections.analyses.conversations import completeness, incomplete_warning
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.analyses.drift import drift_results
from persona_reports.sections.analyses.probes import probe_results
from persona_reports.sections.analyses.protocol import ANALYSES
from persona_reports.sections.claims import Claim
from persona_reports.sheets import Column, Kind, Sheet, column

logger = logging.getLogger(__name__)

# How a column is shown, by NumPy's letter for its type. Any other is text.
_COLUMN_KINDS: dict[str, Kind] = {"i": "count", "u": "count", "f": "score"}


class Analysed(NamedTuple):
    """What all of a study's analyses add to its report."""

    sheets: list[Sheet]
    claims: list[Claim]
    # What a reader should know, such as why an analysis is missing.
    problems: list[str]


def run_analyses(data: StoredStudyData) -> Analysed:
    """Run every analysis that applies to a study."""
    results: list[Sheet | Claim] = []
    problems: list[str] = []
    if data.cells:
        results, problems = _run_named(data)
        if _has_probes(data):
            results += probe_results(data)
    if data.study.has_conversations:
        results += [completeness(data), *drift_results(data)]
        problems += incomplete_warning(data)
    return Analysed(
        sheets=[result for result in results if isinstance(result, Sheet)],
        claims=[result for result in results if isinstance(result, Claim)],
        problems=problems,
    )


def _run_named(data: StoredStudyData) -> tuple[list[Sheet | Claim], list[str]]:
    """Run the analyses that the study file names. Return their results, and why any is left out."""
    results: list[Sheet | Claim] = []
    problems = []
    for name in dict.fromkeys(data.design.analyses):
        left_out = f"The analysis '{name}' is left out"
        if ANALYSES.find(name) is None:
            problems.append(f"{left_out}, because its plug-in is not installed here.")
            continue
        try:
            # As a list first, so that an analysis that fails halfway adds nothing.
            results += list(_results_of(name, data))
        except Exception as error:
            if ANALYSES.is_built_in(name):
                raise
            # A plug-in's fault must not take the rest of the report with it.
            logger.exception("The analysis '%s' failed.", name)
            problems.append(f"{left_out}, because it failed with {type(error).__name__}.")
    return results, problems


def _has_probes(data: StoredStudyData) -> bool:
    """Tell whether a study asks for probes, or has some stored."""
    if getattr(data.design, "probes", None):
        return True
    return Probe.objects.filter(revision=data.study.revision).exists()


def _results_of(name: str, data: StoredStudyData) -> Iterator[Sheet | Claim]:
    """Run one analysis, and turn the data frames that it returns into sheets."""
    returned = ANALYSES.get(name)(data)
    results = [returned] if isinstance(returned, pd.DataFrame) else returned
    for number, result in enumerate(results, 1):
        if isinstance(result, pd.DataFrame):
            title = name if number == 1 else f"{name} {number}"
            yield _as_sheet(result, title, list(data.design.factors))
        elif isinstance(result, Sheet | Claim):
            yield result
        else:
            raise TypeError(f"an analysis gives data frames, not {type(result).__name__}")


def _as_sheet(frame: pd.DataFrame, title: str, factors: list[str]) -> Sheet:
    """Turn a plug-in's data frame into a sheet.

    Columns that are named after factors tie each row to its replies, and to its group's report.
    """
    if any(frame.index.names):
        frame = frame.reset_index()
    frame = frame.rename(columns=str)
    factors = [factor for factor in factors if factor in frame.columns]
    columns = [_column(frame[name], name, is_factor=name in factors) for name in frame.columns]
    text_headings = [shown.title for shown in columns if shown.kind == "text"]
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    for row in rows:
        for heading in text_headings:
            if row[heading] is not None:
                row[heading] = str(row[heading])

    def levels_of_row(row: Any) -> dict[str, str]:
        return {factor: str(row[factor]) for factor in factors}

    return Sheet(
        re.sub(r"\W+", "_", title, flags=re.ASCII),
        title,
        columns,
        rows,
        note="From a plug-in. Foil has not tested these figures.",
        levels=levels_of_row if factors else None,
    )


def _column(values: pd.Series, name: str, *, is_factor: bool) -> Column:
    """Return the column that shows these values. A factor's levels are text, even if numbers."""
    kind: Kind = "text" if is_factor else _COLUMN_KINDS.get(values.dtype.kind, "text")
    return column(name, kind, name)
