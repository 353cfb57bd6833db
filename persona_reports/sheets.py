"""Sheets: tables that can be shown on a page or in a terminal, or saved as CSV or LaTeX."""

import csv
import io
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from typing_extensions import TypedDict

from persona_core.strict_json import as_json
from persona_core.tables.grids import spreadsheet_safe
from persona_reports import wording
from persona_stats.estimate import Estimate

Kind = wording.Style | Literal["text", "count", "p"]
# In a file, an estimate takes four columns, whose names end so.
_ESTIMATE_SUFFIXES = ("", "_low", "_high", "_n")
# The value of the last digit that a style prints, where that is not a hundredth.
_LAST_PLACES = {"percent": 0.001, "points": 0.001, "amount": 0.1}


@dataclass(frozen=True)
class Column:
    """A column's title, how its values are printed, and how a row's value is found."""

    title: str
    kind: Kind
    read: Callable[[Any], Any]
    # What people are shown in place of a value.
    labels: Mapping[str, str] = field(default_factory=dict)
    # The keys that lead from a row to its value, if `read` does no more than follow them.
    path: tuple[str | int, ...] = ()
    # Its values limit a gap in either direction, so they are printed with "±", and rounded up.
    is_bound: bool = False

    def text(self, row: Any) -> str:
        """Return a row's value as it is printed."""
        value = self.read(row)
        if value is None:
            return wording.NO_VALUE
        if self.kind == "p":
            return wording.p_value(value)
        if self.kind == "text":
            return self.labels.get(str(value), str(value))
        if self.kind == "count":
            return f"{value:,}"
        if isinstance(value, Estimate):
            return wording.format_estimate(value, self.kind)
        if self.is_bound:
            step = _LAST_PLACES.get(self.kind, 0.01)
            rounded_up = math.ceil(value / step - 1e-9) * step
            return f"±{wording.styled(rounded_up, self.kind).lstrip('+')}"
        return wording.styled(value, self.kind)


def column(title: str, kind: Kind, *path: str | int) -> Column:
    """Make a column whose value is found by following some keys or indexes into each row."""
    return Column(title, kind, lambda row: value_at(row, path), path=path)


def value_at(row: Any, path: Sequence[str | int]) -> Any:
    """Follow keys or indexes into a row. Return None if a key on the way is missing."""
    value = row
    for step in path:
        if value is None:
            return None
        value = value.get(step) if isinstance(value, Mapping) else value[step]
    return value


class AnalysisTable(TypedDict):
    """One of an analysis's tables. The keys of its rows depend on the analysis."""

    rows: list[dict[str, Any]]
    note: str
    # In a group's report: the figures are those of all groups together.
    pooled: bool


@dataclass(frozen=True)
class Sheet:
    """A table of results, with its note and its charts. Its name is also that of its files."""

    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Any]
    note: str = ""
    # Returns a row's level of each factor, so that a page can link the row to those replies.
    levels: Callable[[Any], Mapping[str, str]] | None = None
    # Each chart's caption, and the function that draws it.
    charts: Sequence[tuple[str, Callable[[], Any]]] = ()
    # A long table, which a page folds away while it shows the charts.
    folded: bool = False
    # A cell-by-cell table, which a page folds away with its charts.
    detail: bool = False
    # Where rows link to rated items and not to replies: the name of the criterion.
    criterion: str | None = None
    # In a group's report: the figures are those of all groups together.
    pooled: bool = False
    # A sentence for the note in one group's report, if the figures rest on the other groups too.
    among_groups: str = ""
    # It checks a judge against the raters, so a page shows it under Validation.
    validates_a_judge: bool = False

    @property
    def filled_columns(self) -> list[Column]:
        """The columns that people are shown, which are those with something in them."""
        return [
            column
            for column in self.columns
            if any(column.text(row) != wording.NO_VALUE for row in self.rows)
        ]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: Any) -> Any:
        """Have the API's schema describe what `as_json` returns."""
        return handler.generate_schema(AnalysisTable)

    def as_json(self) -> Any:
        """Return the table as a report's JSON holds it."""
        return as_json({"rows": self.rows, "note": self.note, "pooled": self.pooled})

    def flat_rows(self) -> Iterator[list[Any]]:
        """Yield a header and then the rows, with four cells for each estimate."""
        holds_estimates = [
            any(isinstance(column.read(row), Estimate) for row in self.rows)
            for column in self.columns
        ]
        header = []
        for column, is_estimate in zip(self.columns, holds_estimates, strict=True):
            name = re.sub(r"\W+", "_", column.title.lower()).strip("_")
            header += [name + suffix for suffix in _ESTIMATE_SUFFIXES] if is_estimate else [name]
        yield header

        for row in self.rows:
            cells = []
            for column, is_estimate in zip(self.columns, holds_estimates, strict=True):
                value = column.read(row)
                cells += _estimate_cells(value) if is_estimate else [value]
            yield cells

    def as_csv(self) -> str:
        """Return the table as CSV, in which no text can pass for a formula."""
        file = io.StringIO()
        writer = csv.writer(file)
        for row in self.flat_rows():
            writer.writerow(
                [spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in row]
            )
        return file.getvalue()


def numbered(name: str, number: int) -> str:
    """Name one of several sheets or charts. The first has the plain name, and then "name_2"."""
    return name if number == 1 else f"{name}_{number}"


def _estimate_cells(estimate: Estimate | None) -> list[Any]:
    """Return an estimate, the ends of its interval and its sample's size, or as many blanks."""
    if estimate and estimate.known:
        return [estimate.estimate, estimate.low, estimate.high, estimate.n]
    return [None] * len(_ESTIMATE_SUFFIXES)
