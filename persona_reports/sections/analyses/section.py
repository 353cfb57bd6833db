"""The section of further analyses: those that a study file names, and those of probes and turns.

An analysis yields sheets (tables with their charts) and statements (findings).
"""

import logging
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from annotation.models import Rating
from generation.models import Probe
from generation.studyfile.spec import Design
from persona_reports.claims.statements import Statement
from persona_reports.data.study import StoredStudyData
from persona_reports.group_view import GroupView
from persona_reports.naming import Names
from persona_reports.paragraphs import Paragraph
from persona_reports.sections.analyses.common import TESTING_ANALYSES
from persona_reports.sections.analyses.conversations import completeness, incomplete_warning
from persona_reports.sections.analyses.drift import drift_results
from persona_reports.sections.analyses.probes import probe_results
from persona_reports.sections.analyses.protocol import ANALYSES
from persona_reports.sections.base import Context, Presented
from persona_reports.sheets import Column, Kind, Sheet, column
from persona_reports.tables import Tables

WEIGHT_PER_ANALYSIS = 1
DRIFT_WEIGHT = 2
# Where an analysis's rows hold a level of the persona factor, whatever the study calls that.
_PERSONA_PATHS = (("persona",), ("against",), ("role",))

logger = logging.getLogger(__name__)

# How a column is shown, by NumPy's letter for its type. Any other is text.
_COLUMN_KINDS: dict[str, Kind] = {"i": "count", "u": "count", "f": "score"}


class Analysed(NamedTuple):
    """What all of a study's analyses add to its report."""

    sheets: list[Sheet]
    statements: list[Statement]
    # What a reader should know, such as why an analysis is missing.
    problems: list[str]
    has_drift: bool


def weight(data: StoredStudyData) -> float:
    """Claim a small part of the error rate for each analysis that tests, and more for drift."""
    return planned_weight(data.design, graded=bool(data.cells), has_turns=_has_rated_turns(data))


def planned_weight(design: Design, *, graded: bool, has_turns: bool) -> float:
    """Return the section's weight in a study of this design. Named analyses need graded replies."""
    named = [ANALYSES.find(name) for name in dict.fromkeys(design.analyses)]
    testing = sum(function in TESTING_ANALYSES for function in named) if graded else 0
    return WEIGHT_PER_ANALYSIS * testing + DRIFT_WEIGHT * has_turns


def compute(data: StoredStudyData, share: float) -> Analysed:
    """Run every analysis that applies to a study."""
    share_per_weight = share / max(weight(data), WEIGHT_PER_ANALYSIS)
    data.analysis_share = WEIGHT_PER_ANALYSIS * share_per_weight * data.look_share
    results: list[Sheet | Statement] = []
    problems: list[str] = []
    if data.cells:
        results, problems = _run_named(data)
        if _has_probes(data):
            results += probe_results(data)
    if data.study.has_conversations:
        results += [
            completeness(data),
            *drift_results(data, min(DRIFT_WEIGHT * share_per_weight, 1)),
        ]
        problems += incomplete_warning(data)
    return Analysed(
        sheets=[result for result in results if isinstance(result, Sheet)],
        statements=[result for result in results if isinstance(result, Statement)],
        problems=problems,
        has_drift=_has_rated_turns(data),
    )


def for_group(result: Analysed, view: GroupView) -> Analysed:
    """Leave out the rows and the statements that are about other groups."""
    statements = [
        statement
        for statement in result.statements
        if view.is_kept_or_pooled(statement.levels or {})
    ]
    return result._replace(sheets=list(map(view.sheet, result.sheets)), statements=statements)


def present(result: Analysed, context: Context) -> Presented:
    """Return the analyses' tables by name, their statements, and why any is missing."""
    methods = []
    if result.has_drift:
        text = (
            "Drift is the mean score of the second half of the persona's turns less that of the "
            "first half, within each conversation. Where conversations differ in length, and the "
            "condition is not shown to set it, each last turn is left out. Groups are compared on "
            "the turns that both reached. A conversation's turns are never counted as independent."
        )
        methods.append(Paragraph("Drift", text))
    if any(sheet.name.startswith("first_break") for sheet in result.sheets):
        text = (
            "The median time to a conversation's first break allows for those that ended unbroken "
            "(Kaplan and Meier, 1958)."
        )
        methods.append(Paragraph("Breaks", text))
    fields = {"analyses": {sheet.name: sheet for sheet in result.sheets}}
    return Presented(fields, result.statements, result.problems, methods)


def sheets(tables: Tables) -> list[Sheet]:
    """Return the analyses' tables, with their levels under their labels."""
    return [
        replace(sheet, columns=[_with_labels(column, tables.names) for column in sheet.columns])
        for sheet in tables.report["analyses"].values()
    ]


def _has_rated_turns(data: StoredStudyData) -> bool:
    """Tell whether people have rated single turns of the study's conversations."""
    ratings = Rating.objects.counted().filter(rater__campaign__study=data.study)
    return data.study.has_conversations and ratings.filter(item__turn__isnull=False).exists()


def _run_named(data: StoredStudyData) -> tuple[list[Sheet | Statement], list[str]]:
    """Run the analyses that the study file names. Return their results, and why any is left out."""
    results: list[Sheet | Statement] = []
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


def _results_of(name: str, data: StoredStudyData) -> Iterator[Sheet | Statement]:
    """Run one analysis, and turn the data frames that it returns into sheets."""
    returned = ANALYSES.get(name)(data)
    results = [returned] if isinstance(returned, pd.DataFrame) else returned
    for number, result in enumerate(results, 1):
        if isinstance(result, pd.DataFrame):
            title = name if number == 1 else f"{name} {number}"
            yield _as_sheet(result, title, list(data.design.factors))
        elif isinstance(result, Sheet | Statement):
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


def _with_labels(column: Column, names: Names) -> Column:
    """Have an analysis's column show the labels of levels, which its rows hold by name.

    A column holds levels if it reads a row's value of a factor, or its persona.
    """
    for factor, labels in names.labels.items():
        if column.path in ((factor,), ("levels", factor)):
            return replace(column, labels=labels)
    if column.path in _PERSONA_PATHS:
        return replace(column, labels=names.labels.get(names.design.persona_factor, {}))
    return column
