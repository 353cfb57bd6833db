"""A table that can be shown on a page or in a terminal, or saved as CSV or LaTeX."""

import csv
import io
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


@dataclass(frozen=True)
class Column:
    title: str
    kind: Kind
    read: Callable[[Any], Any]
    # What people are shown in place of a value.
    labels: Mapping[str, str] = field(default_factory=dict)

    def text(self, row: Any) -> str:
        value = self.read(row)
        if value is None or self.kind == "p":
            return wording.p_value(value)
        if self.kind == "text":
            return self.labels.get(str(value), str(value))
        if self.kind == "count":
            return f"{value:,}"
        return (
            wording.in_words(value, self.kind)
            if isinstance(value, Estimate)
            else wording.styled(value, self.kind)
        )


def column(title: str, kind: Kind, *path: str | int) -> Column:
    def read(row: Any) -> Any:
        for step in path:
            row = None if row is None else row.get(step) if isinstance(row, Mapping) else row[step]
        return row

    return Column(title, kind, read)


class AnalysisTable(TypedDict):
    """Each analysis has columns of its own."""

    rows: list[dict[str, Any]]
    note: str
    # In a group's report: the figures are those of all groups together.
    pooled: bool


@dataclass(frozen=True)
class Sheet:
    name: str
    title: str
    columns: Sequence[Column]
    rows: Sequence[Any]
    note: str = ""
    # The levels behind a row, by which a page links to its responses.
    levels: Callable[[Any], Mapping[str, str]] | None = None
    # Each chart with the words that stand in for it.
    charts: Sequence[tuple[str, Callable[[], Any]]] = ()
    folded: bool = False
    # A cell-by-cell table, which a page folds away with its charts.
    detail: bool = False
    # The rated criterion whose items its rows lead to.
    criterion: str | None = None
    pooled: bool = False
    # What a report for one group must say, where a row's figures rest on the other groups too.
    among_groups: str = ""

    @property
    def filled_columns(self) -> list[Column]:
        """People are not shown a column with nothing in it."""
        return [
            column for column in self.columns if any(column.text(row) != "–" for row in self.rows)
        ]

    @classmethod
    def __get_pydantic_core_schema__(cls, source: object, handler: Any) -> Any:
        """A schema describes the published shape."""
        return handler.generate_schema(AnalysisTable)

    def as_json(self) -> Any:
        return as_json({"rows": self.rows, "note": self.note, "pooled": self.pooled})

    def flat_rows(self) -> Iterator[list[Any]]:
        """A header and then the rows, with four cells for each estimate."""
        columns = [
            (c, any(isinstance(c.read(row), Estimate) for row in self.rows)) for c in self.columns
        ]
        yield [
            re.sub(r"\W+", "_", column.title.lower()).strip("_") + suffix
            for column, is_wide in columns
            for suffix in (("", "_low", "_high", "_n") if is_wide else ("",))
        ]
        for row in self.rows:
            yield [
                cell for column, is_wide in columns for cell in _cells(column.read(row), is_wide)
            ]

    def as_csv(self) -> str:
        rows = (
            [spreadsheet_safe(cell) if isinstance(cell, str) else cell for cell in row]
            for row in self.flat_rows()
        )
        csv.writer(text := io.StringIO()).writerows(rows)
        return text.getvalue()


def _cells(value: Any, wide: bool) -> list[Any]:
    if not wide:
        return [value]
    return [value.estimate, value.low, value.high, value.n] if value and value.known else [None] * 4
