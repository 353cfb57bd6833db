"""Reading ready-made pairs: two replies, or two conversations, on each row.

The two are the pair's sides. An `Intake` carries the options for reading, and collects a record
of what was read, which the user is shown.
"""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from generation.importing import messages
from generation.importing.columns import CONVERSATION_SIDES, KNOWN, PAIR_ID, SIDES, WRAPPERS
from persona_core.tables import cells, questions
from persona_core.tables.archives import tables_in
from persona_core.tables.intake import Intake
from persona_core.tables.names import column_name
from persona_core.tables.rows import FileRow, PairRow
from persona_core.tables.table import Columns, TableReader
from persona_core.text.conversations import Utterance


def holds_pairs(
    path: Path | str, *, columns: Columns = None, name: str = "", encoding: str | None = None
) -> bool:
    """Tell whether a file's first row has two replies."""
    # The rest of the mapping may name a column of a joined file, which is not read here.
    about_sides = {*WRAPPERS, *(side for sides in SIDES for side in sides)}
    mapping = {
        role: column for role, column in (columns or {}).items() if column_name(role) in about_sides
    }
    with closing(tables_in(path, name)) as tables:
        file, shown_name = next(tables)
        table = TableReader(file, KNOWN, mapping, shown_name, Intake(encoding=encoding))
        row = _unwrapped(table.sample[0])
    return any(first in row.values and second in row.values for first, second in SIDES)


def read_pairs(
    path: Path | str, *, columns: Columns = None, name: str = "", intake: Intake | None = None
) -> Iterator[PairRow]:
    """Yield the pairs of a file, or of each table in a folder or an archive."""
    for file, shown_name in tables_in(path, name):
        table = TableReader(file, KNOWN, columns, shown_name, intake)
        yield from table.convert(_PairLayout(table).read)


class _PairLayout:
    """Which of a table's columns hold a pair's question, replies, conversations and id."""

    def __init__(self, table: TableReader) -> None:
        self._table = table
        present = {column for row in table.sample for column in _unwrapped(row).values}
        self._sides = next((sides for sides in SIDES if sides[0] in present), SIDES[0])
        self._question = next((name for name in questions.TEXT if name in present), "question")
        self._id = next((name for name in PAIR_ID if name in present), None)
        # Without columns of conversations, those of the replies may hold messages themselves.
        self._conversations = next(
            (sides for sides in CONVERSATION_SIDES if sides[0] in present), self._sides
        )
        self._record_column_roles(present)

    def read(self, row: FileRow) -> list[PairRow]:
        """Return a row's pair, or nothing for a single response in Foil's table of items.

        The pair is also offered to the preview that the user is shown.
        """
        row = _unwrapped(row)
        # Only Foil's table of items has the column "in_study".
        if "in_study" in row.values and not row.values.get(self._sides[1]):
            return []
        conversations = self._conversations_in(row)
        if conversations:
            for side, turns in zip(self._sides, conversations, strict=True):
                row.values[side] = messages.last_reply(turns)
            row.values.setdefault(self._question, messages.question_of(conversations[0]))
        for side in self._sides:
            if isinstance(row.values.get(side), list):
                row.values[side] = "\n".join(cells.text_list(row, side))

        question = cells.text(row, self._question, required=True)
        first = cells.text(row, self._sides[0], required=True)
        second = cells.text(row, self._sides[1], required=True)
        group = cells.label(row, "group")
        self._table.intake.add_preview_row(
            question=question, response_a=first, response_b=second, group=group
        )
        pair_id = cells.label(row, self._id)
        both_turns = tuple(map(tuple, conversations))
        return [PairRow(pair_id, question, first, second, group, row.line, both_turns)]

    def _record_column_roles(self, present: set[str]) -> None:
        """Record for the user what each column is used as. `present` includes nested columns."""
        table = self._table
        columns = {
            "question": self._question,
            "response_a": self._sides[0],
            "response_b": self._sides[1],
            "id": self._id,
            "group": "group",
        }
        for role, column in columns.items():
            if column in table.columns:
                table.record_use(role, column)
            elif column in present:
                table.record_use(role, table.find("data", "responses"))
        if self._conversations != self._sides:
            for column in self._conversations:
                table.record_use("messages", column, _notes_column(column))

    def _conversations_in(self, row: FileRow) -> list[list[Utterance]]:
        """Return a row's two conversations, or nothing if it holds plain replies."""
        columns = self._conversations
        if not all(messages.holds_messages(row.values.get(column)) for column in columns):
            return []
        # A reply's text may well look like JSON, so only a real list counts there.
        if columns not in CONVERSATION_SIDES and not isinstance(row.values[columns[0]], list):
            return []
        both = [messages.messages_in(row, column, _notes_column(column)) for column in columns]
        if _notes_column(columns[0]) in row.values:
            return both
        question = cells.text(row, self._question) or messages.question_of(both[0])
        return [messages.without_the_question(turns, question) for turns in both]


def _notes_column(column: str) -> str:
    """Return the column in which an export has its notes on one side, such as `messages_a`."""
    side_suffix = column[-2:]
    return messages.NOTES + side_suffix


def _unwrapped(row: FileRow) -> FileRow:
    """Lift out the cells that Label Studio keeps under `data`, and Potato's list of responses."""
    values = row.values
    if isinstance(values.get("data"), dict):
        values = values | {column_name(key): value for key, value in values["data"].items()}
    responses = values.get("responses")
    if isinstance(responses, list) and len(responses) == 2:
        values = values | dict(zip(SIDES[0], responses, strict=True))
    return FileRow(values, row.line)
