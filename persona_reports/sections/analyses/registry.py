"""Running the analyses that a study file names."""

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


class Analysed(NamedTuple):
    sheets: list[Sheet]
    claims: list[Claim]
    # What a reader should know, such as why an analysis is missing.
    problems: list[str]


def run_analyses(data: StoredStudyData) -> Analysed:
    results: list[Sheet | Claim] = []
    problems = []
    for name in dict.fromkeys(data.design.analyses if data.cells else ()):
        if ANALYSES.find(name) is None:
            problems.append(
                f"The analysis '{name}' is left out, because its plug-in is not installed here."
            )
            continue
        try:
            results += list(_results(name, data))
        except Exception as error:
            # A plug-in's fault must not take the rest of the report with it.
            if ANALYSES.is_built_in(name):
                raise
            logger.exception("The analysis '%s' failed.", name)
            problems.append(
                f"The analysis '{name}' is left out, because it failed with {type(error).__name__}."
            )
    probed = (
        getattr(data.design, "probes", None)
        or Probe.objects.filter(revision=data.study.revision).exists()
    )
    results += probe_results(data) if probed and data.cells else ()
    if data.study.has_conversations:
        results += [completeness(data), *drift_results(data)]
        problems += incomplete_warning(data)
    return Analysed(
        [r for r in results if isinstance(r, Sheet)],
        [r for r in results if isinstance(r, Claim)],
        problems,
    )


def _results(name: str, data: StoredStudyData) -> Iterator[Sheet | Claim]:
    given = ANALYSES.get(name)(data)
    for number, result in enumerate([given] if isinstance(given, pd.DataFrame) else given, 1):
        if isinstance(result, pd.DataFrame):
            yield _as_sheet(
                result, name if number == 1 else f"{name} {number}", list(data.design.factors)
            )
        elif isinstance(result, Sheet | Claim):
            yield result
        else:
            raise TypeError(f"an analysis gives data frames, not {type(result).__name__}")


def _as_sheet(frame: pd.DataFrame, title: str, factors: list[str]) -> Sheet:
    """Columns that are named after factors tie each row to its replies, and to its group's report."""
    frame = (frame.reset_index() if any(frame.index.names) else frame).rename(columns=str)
    named = [factor for factor in factors if factor in frame.columns]
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")

    def levels(row: Any) -> dict[str, str]:
        return {factor: str(row[factor]) for factor in named}

    columns = [_column(frame[name], name, is_factor=name in named) for name in frame.columns]
    for row in rows:
        row |= {
            c.title: str(row[c.title])
            for c in columns
            if c.kind == "text" and row[c.title] is not None
        }
    name = re.sub(r"\W+", "_", title, flags=re.ASCII)
    return Sheet(
        name,
        title,
        columns,
        rows,
        "From a plug-in. Foil has not tested these figures.",
        levels if named else None,
    )


def _column(values: pd.Series, name: str, *, is_factor: bool) -> Column:
    kinds: dict[str, Kind] = {"i": "count", "u": "count", "f": "score"}
    return column(name, "text" if is_factor else kinds.get(values.dtype.kind, "text"), name)
