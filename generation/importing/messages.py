"""Chat messages in a file's cell, as OpenAI, Hugging Face and ShareGPT write them.

Each message gets a kind. "setup" is a prompt that comes before the conversation, "history" is
context that is shown but not rated, and "turn" is part of the conversation proper.
"""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, cast

from persona_core.advice import Place
from persona_core.tables import questions
from persona_core.tables.limits import TableError
from persona_core.tables.records import parse_json_cell
from persona_core.tables.rows import FileRow
from persona_core.tables.shapes import text_of
from persona_core.tables.table import CellError, TableReader
from persona_core.text.characters import storable
from persona_core.text.conversations import KINDS, Kind, Transcript, Utterance, as_shown, readable

MESSAGES = ("messages", "conversation", "conversations")
NOTES = "message_notes"
MAX_MESSAGES = 2000
_ROLES = (
    dict.fromkeys(("assistant", "gpt", "model", "bot"), "assistant")
    | dict.fromkeys(("user", "human"), "user")
    | dict.fromkeys(("system", "developer"), "system")
    | dict.fromkeys(("tool", "function"), "tool")
)
# A quoted text, or the gap between two objects that has no comma.
_TEXT_OR_JOINT = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|\}\s+\{""")
_LOOKS_LIKE_MESSAGES = re.compile(r"\s*\[\s*\{")


class ConversationReader(TableReader):
    """Reads rows that may hold chat messages.

    Such a row gets its `Utterance`s under "messages", and a question and a response if it lacks
    them.
    """

    # The names that a column of responses may have.
    responses: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[FileRow]:
        # Whoever names the response's column, and not the messages', wants that reply alone.
        wants_messages = "response" not in self.mapping or "messages" in self.mapping
        for row in super().__iter__():
            column = _column_of_messages(row) if wants_messages else None
            try:
                yield self._with_turns(row, column) if column else row
            except CellError as error:
                raise TableError(Place(self.name, row.line), ", ", error.message) from None

    def _with_turns(self, row: FileRow, column: str) -> FileRow:
        """Read a row's messages, and take from them the question or response that it lacks."""
        question = _first_text(row, questions.TEXT)
        reply = _first_text(row, self.responses)
        turns = _turns_of(row, column, question, reply)
        if turns is None:
            return row
        added = {}
        if question is None:
            added["question"] = question_of(turns)
        if not reply and any(turn.is_rated for turn in turns):
            added["response"] = last_reply(turns)
        self._origins |= dict.fromkeys((*added, "messages"), self.spelled(column))
        others = {name: value for name, value in row.values.items() if name != column}
        return FileRow(others | added | {"messages": tuple(turns)}, row.line)


def _column_of_messages(row: FileRow) -> str | None:
    """Return the column in which a row has messages, if any."""
    for column in MESSAGES:
        if holds_messages(row.values.get(column)):
            return column
    return None


def _first_text(row: FileRow, columns: Sequence[str]) -> str | None:
    """Return the cell of the first of these columns in which a row has text."""
    for column in columns:
        value = row.values.get(column)
        if isinstance(value, str):
            return value
    return None


def _turns_of(
    row: FileRow, column: str, question: str | None, reply: str | None
) -> list[Utterance] | None:
    """Return a row's conversation, or None if its messages end in a different reply."""
    turns = messages_in(row, column, NOTES)
    if NOTES in row.values:
        # Foil exported it, with the kind of each message.
        return turns
    if "graded_by" in row.values:
        # Foil exported it as a single reply, after the messages that were sent.
        return [*(turn._replace(kind="setup") for turn in turns[:-1]), turns[-1]]
    if reply and turns[-1].role != "assistant":
        # The messages are a history, and the row's response is the next turn.
        turns = [turn if turn.kind == "setup" else turn._replace(kind="history") for turn in turns]
        turns.append(Utterance("assistant", storable(reply)))
    elif reply and reply.strip() != last_reply(turns):
        return None
    return without_the_question(turns, question)


def holds_messages(cell: Any) -> bool:
    """Tell whether a cell looks like a list of objects, as messages are."""
    if isinstance(cell, str):
        return bool(_LOOKS_LIKE_MESSAGES.match(cell))
    return isinstance(cell, list) and bool(cell) and isinstance(cell[0], dict)


def messages_in(row: FileRow, column: str, notes_column: str = "") -> list[Utterance]:
    """Read a cell of messages.

    In Foil's exports, `notes_column` has a note for each message, with its kind and speaker.
    """
    messages = _objects(row, column)
    notes = _objects(row, notes_column) if row.values.get(notes_column) else []
    if len(messages) > MAX_MESSAGES:
        raise CellError(column, f"is past the limit of {MAX_MESSAGES:,} messages.")
    if not notes:
        return [_utterance(message, {}, column) for message in messages]
    if len(notes) != len(messages) or any(note.get("kind") not in KINDS for note in notes):
        raise CellError(
            notes_column,
            "no longer fits the messages. Remove this column, or export the study again.",
        )
    return [
        _utterance(message, note, column) for message, note in zip(messages, notes, strict=True)
    ]


def without_the_question(turns: list[Utterance], question: str | None) -> list[Utterance]:
    """Mark the user's opening as setup if it is the question, or all that the user says.

    It is then not shown a second time, as a turn.
    """
    spoken = [position for position, turn in enumerate(turns) if turn.kind != "setup"]
    if not spoken or turns[spoken[0]].role != "user":
        return turns
    opening = turns[spoken[0]]
    if question is None:
        is_the_question = opening.kind == "turn"
    else:
        is_the_question = opening.content.strip() == question.strip()
    is_one_exchange = len(spoken) == 2
    if not is_one_exchange and not is_the_question:
        return turns
    marked = list(turns)
    marked[spoken[0]] = opening._replace(kind="setup")
    return marked


def question_of(turns: list[Utterance]) -> str:
    """Return what stands for a conversation's question: the user's first message.

    Replies are compared question by question, so a next turn's question is its whole history.
    """
    history = [turn for turn in turns if turn.kind == "history"]
    new_turns = [turn for turn in turns if turn.kind == "turn"]
    if history and len(new_turns) == 1:
        return readable(as_shown("", history))
    return next((turn.content for turn in turns if turn.role == "user"), turns[0].content)


def last_reply(turns: list[Utterance]) -> str:
    """Return the persona's last message that is there to be rated, or nothing."""
    return next((turn.content.strip() for turn in reversed(turns) if turn.is_rated), "")


def as_stored(turns: tuple[Utterance, ...], question: str) -> tuple[str | None, str | None]:
    """Return the JSON of a conversation's turns, or else of the request behind its one reply.

    The other is None, and so is a request that holds nothing but the question.
    """
    if isinstance(as_shown("", turns), Transcript):
        return json.dumps(turns), None
    sent = [{"role": turn.role, "content": turn.content} for turn in turns if turn.kind == "setup"]
    if not sent or sent == [{"role": "user", "content": question}]:
        return None, None
    return None, json.dumps({"messages": sent})


def _utterance(message: dict[str, Any], note: dict[str, Any], column: str) -> Utterance:
    """Read one message, with the export's note on it if there is one."""
    written_role = str(message.get("role") or message.get("from") or "")
    role = _ROLES.get(written_role.strip().lower())
    if role is None:
        cause = f"has the role '{written_role[:40]}'" if written_role else "has no 'role'"
        raise CellError(
            column,
            f"a message {cause}. Call the persona 'assistant', and whoever talks to it 'user'.",
        )
    if not {"content", "value", "tool_calls"} & message.keys():
        raise CellError(column, "a message has no 'content'.")
    content = text_of(message.get("content") or message.get("value"))
    if not content and message.get("tool_calls"):
        content = json.dumps(message["tool_calls"], ensure_ascii=False)
    kind = cast(Kind, note.get("kind", _kind_of(message, role)))
    speaker = str(note.get("speaker") or message.get("speaker") or "")[:40]
    return Utterance(role, storable(content), kind, storable(speaker))


def _kind_of(message: dict[str, Any], role: str) -> Kind:
    """Tell whether a message sets the conversation up, is only its history, or is a turn."""
    if role == "system":
        return "setup"
    # In OpenAI's training files, a weight of 0 marks a message that is only there as context.
    if str(message.get("weight")) in ("0", "0.0"):
        return "history"
    return "turn"


def _objects(row: FileRow, column: str) -> list[dict[str, Any]]:
    """Read a cell as a list of objects, which may be written as JSON or as Python prints it."""
    value = row.values.get(column)
    if isinstance(value, str):
        value = parse_json_cell(value) or _as_python_prints_it(value)
    if value and isinstance(value, list) and all(isinstance(entry, dict) for entry in value):
        return value
    raise CellError(
        column,
        'is not a list of messages. Write it as JSON: [{"role": "user", "content": "Hello"}].',
    )


def _as_python_prints_it(text: str) -> Any:
    """Read a list as pandas writes one into a CSV, or return None.

    An array has spaces or line breaks in place of its commas.
    """
    # Quoted texts are matched only so as to be kept as they are.
    with_commas = _TEXT_OR_JOINT.sub(lambda found: found[1] or "}, {", text.strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(with_commas)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None
