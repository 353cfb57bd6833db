"""One reading of a file: what the caller asks for beyond its columns, and an account of how it was read."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from typing_extensions import TypedDict

from persona_core.tables.rows import QuestionRow

FIRST_ROWS = 5
_PREVIEW_CHARACTERS = 400


class AsRead(TypedDict):
    """`taken` gives the file's columns for each of Foil's. `first_rows` are as Foil read them, and shortened."""

    columns: list[str]
    taken: dict[str, list[str]]
    unused: list[str]
    remarks: list[str]
    first_rows: list[dict[str, str]]


@dataclass
class Intake:
    # Why no reply to a question could be graded, if that is so.
    objection: Callable[[QuestionRow], str | None] | None = None
    skip_ungradable: bool = False
    # Orders the options of a question that lists its right answer apart from the wrong ones.
    seed: int = 0
    # Further tables with the same ids, each with its name in messages.
    joined: Sequence[tuple[Path, str]] = ()
    # Columns that a study's prompts place themselves, which therefore stay attributes.
    placed: Collection[str] = ()
    read: AsRead = field(
        default_factory=lambda: AsRead(columns=[], taken={}, unused=[], remarks=[], first_rows=[])
    )

    def remark(self, text: str) -> None:
        extend(self.read["remarks"], [text])

    def show(self, **cells: object) -> None:
        if len(self.read["first_rows"]) < FIRST_ROWS:
            self.read["first_rows"].append(
                {name: _shortened(str(value)) for name, value in cells.items()}
            )


def extend(names: list[str], more: Sequence[str]) -> None:
    names[:] = dict.fromkeys([*names, *more])


def _shortened(text: str) -> str:
    half = _PREVIEW_CHARACTERS // 2
    return text if len(text) <= _PREVIEW_CHARACTERS else f"{text[:half]} … {text[-half:]}"
