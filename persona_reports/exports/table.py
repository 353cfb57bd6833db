"""A table to export: its columns, and a way to stream its rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

# Each column's name, and the type of its cells.
Columns = dict[str, type]
Rows = Iterator[tuple[Any, ...]]


class AnyAnswer:
    """The type of a column whose cells may be any JSON."""


@dataclass(frozen=True)
class Table:
    """A named table. Each call of `rows` reads the rows afresh."""

    name: str
    columns: Columns
    rows: Callable[[], Rows]
    # Left out of an export when it has no rows.
    optional: bool = False
    # Says who people are.
    personal: bool = False
    # The column that holds what raters or adjudicators typed, which may give away who they are.
    comment_column: str | None = None
