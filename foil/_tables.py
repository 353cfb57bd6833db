"""Data frames go in by the same readers as files, and so with the same checks."""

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
    """`stem` becomes the name of a frame's source, and so is part of a study's identity."""
    if isinstance(table, str | os.PathLike):
        yield Path(table).expanduser()
        return
    if not isinstance(table, pd.DataFrame):
        raise FoilError(f"A table is a path or a pandas data frame, not {type(table).__name__}.")
    frame = (
        table.reset_index()
        if any(name and name not in table.columns for name in table.index.names)
        else table
    )
    if repeated := list(frame.columns[frame.columns.duplicated()]):
        raise FoilError(f"The data frame has two columns called '{repeated[0]}'. Rename one.")
    with tempfile.TemporaryDirectory() as folder:
        path, names = (
            Path(folder).resolve() / f"{stem}.jsonl",
            [str(name) for name in frame.columns],
        )
        with path.open("w") as file:
            for row in (
                frame.astype(object).where(frame.notna(), None).itertuples(index=False, name=None)
            ):
                file.write(json.dumps(dict(zip(names, row, strict=True)), default=_plain) + "\n")
        try:
            yield path
        except FoilError as error:
            error.rename_file(str(path), DATA_FRAME)
            raise


@contextmanager
def joining(tables: Joined) -> Iterator[Intake]:
    with ExitStack() as stack:
        each = [tables] if isinstance(tables, str | os.PathLike | pd.DataFrame) else tables
        paths = [stack.enter_context(as_file(table, "joined")) for table in each]
        yield Intake(joined=[(path, str(path)) for path in paths])


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
