"""The options for one reading of a file, and the account of how it was read.

The account is shown to the user. It has the columns that were used, remarks on what was assumed,
and a preview of the first rows.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from typing_extensions import TypedDict

from persona_core.tables.rows import QuestionRow

FIRST_ROWS = 5
_PREVIEW_CHARACTERS = 400


class AsRead(TypedDict):
    """An account of how a file was read.

    `taken` gives the file's columns for each of Foil's. `first_rows` are as Foil read them, and
    shortened.
    """

    columns: list[str]
    taken: dict[str, list[str]]
    unused: list[str]
    remarks: list[str]
    first_rows: list[dict[str, str]]


def _empty_account() -> AsRead:
    return AsRead(columns=[], taken={}, unused=[], remarks=[], first_rows=[])


@dataclass
class Intake:
    """How to read a file, apart from its columns. The readers fill in the account, `read`."""

    # Says why no reply to a question could be graded, if that is so.
    objection: Callable[[QuestionRow], str | None] | None = None
    skip_ungradable: bool = False
    # Orders the options of a question that lists its right answer apart from the wrong ones.
    seed: int = 0
    # Further tables with the same ids, each with its name in messages.
    joined: Sequence[tuple[Path, str]] = ()
    # Columns that a study's prompts name. They are not merged into the question's text.
    placed: Collection[str] = ()
    # The encoding of every text file that is read, if the user has named it.
    encoding: str | None = None
    read: AsRead = field(default_factory=_empty_account)

    def remark(self, text: str) -> None:
        """Add a sentence to the account, unless it is there already."""
        add_new(self.read["remarks"], [text])

    def add_preview_row(self, **cells: object) -> None:
        """Add a row to the account's preview, unless that is full."""
        if len(self.read["first_rows"]) < FIRST_ROWS:
            row = {name: _shortened(str(value)) for name, value in cells.items()}
            self.read["first_rows"].append(row)

    def for_a_first_look(self) -> "Intake":
        """Return an intake for a preliminary pass over the same files, with a separate account."""
        return Intake(joined=self.joined, encoding=self.encoding)


def add_new(texts: list[str], more: Sequence[str]) -> None:
    """Append to `texts` those of `more` that it lacks."""
    texts[:] = dict.fromkeys([*texts, *more])


def _shortened(text: str) -> str:
    """Cut the middle out of a text that is too long for a preview."""
    if len(text) <= _PREVIEW_CHARACTERS:
        return text
    half = _PREVIEW_CHARACTERS // 2
    return f"{text[:half]} … {text[-half:]}"
