"""Passing data frames to the readers of files, so that both get the same checks."""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from foil._wording import DATA_FRAME
from persona_core.errors import FoilError
from persona_core.tables.intake import Intake

Table = str | os.PathLike[str] | pd.DataFrame
Joined = Table | Sequence[Table]


@contextmanager
def as_file(table: Table, stem: str) -> Iterator[Path]:
    """Yield a table's path. A data frame is written to a temporary file for that.

    `stem` names that file. Studies store the name as their rows' source, so changing it would
    change their keys. Errors raised in the block say "The data frame" in place of the path.
    """
    if isinstance(table, str | os.PathLike):
        yield Path(table).expanduser()
        return
    if not isinstance(table, pd.DataFrame):
        raise FoilError(f"A table is a path or a pandas data frame, not {type(table).__name__}.")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder).resolve() / f"{stem}.jsonl"
        _write_frame(table, path)
        try:
            yield path
        except FoilError as error:
            error.rename_file(str(path), DATA_FRAME)
            raise


def _write_frame(frame: pd.DataFrame, path: Path) -> None:
    """Write a data frame as JSON Lines. A named index becomes a column."""
    if any(name and name not in frame.columns for name in frame.index.names):
        frame = frame.reset_index()
    repeated = list(frame.columns[frame.columns.duplicated()])
    if repeated:
        raise FoilError(f"The data frame has two columns called '{repeated[0]}'. Rename one.")
    names = [str(name) for name in frame.columns]
    with_nulls = frame.astype(object).where(frame.notna(), None)
    with path.open("w") as file:
        for row in with_nulls.itertuples(index=False, name=None):
            file.write(json.dumps(dict(zip(names, row, strict=True)), default=_json_default) + "\n")


@contextmanager
def joining(tables: Joined) -> Iterator[Intake]:
    """Yield the settings for reading a main table with the columns of these tables joined to it."""
    if isinstance(tables, str | os.PathLike | pd.DataFrame):
        tables = [tables]
    with ExitStack() as stack:
        paths = [stack.enter_context(as_file(table, "joined")) for table in tables]
        yield Intake(joined=[(path, str(path)) for path in paths])


def _json_default(value: Any) -> Any:
    """Return a value that JSON cannot hold, such as an array or a date, as one that it can."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
