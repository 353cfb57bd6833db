"""Chat messages in a file's cell, as OpenAI, Hugging Face and ShareGPT write them."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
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
MOST_MESSAGES = 2000
_ROLES = (
    dict.fromkeys(("assistant", "gpt", "model", "bot"), "assistant")
    | dict.fromkeys(("user", "human"), "user")
    | dict.fromkeys(("system", "developer"), "system")
    | dict.fromkeys(("tool", "function"), "tool")
)
_TEXT_OR_JOINT = re.compile(r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")|\}\s+\{""")
_LOOKS_LIKE_MESSAGES = re.compile(r"\s*\[\s*\{")


class ConversationReader(TableReader):
    """Gives a row of messages the question and the response that it lacks, and its `Utterance`s under "messages"."""

    responses: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[FileRow]:
        # Whoever names the response's column, and not the messages', wants that reply alone.
        wanted = "response" not in self.mapping or "messages" in self.mapping
        for row in super().__iter__():
            column = (
                next((c for c in MESSAGES if holds_messages(row.values.get(c))), None)
                if wanted
                else None
            )
            try:
                yield self._with_turns(row, column) if column else row
            except CellError as error:
                raise TableError(Place(self.name, row.line), ", ", error.message) from None

    def _with_turns(self, row: FileRow, column: str) -> FileRow:
        values = row.values
        asked, reply = (
            next((values[c] for c in names if isinstance(values.get(c), str)), None)
            for names in (questions.TEXT, self.responses)
        )
        turns = messages_in(row, column, NOTES)
        if NOTES not in values and "graded_by" in values:
            turns = [*(each._replace(kind="setup") for each in turns[:-1]), turns[-1]]
        elif NOTES not in values:
            if reply and turns[-1].role != "assistant":
                turns = [
                    *(e if e.kind == "setup" else e._replace(kind="history") for e in turns),
                    Utterance("assistant", storable(reply)),
                ]
            elif reply and reply.strip() != last_reply(turns):
                return row
            turns = without_the_question(turns, asked)
        added = {"question": question_of(turns)} if asked is None else {}
        added |= (
            {"response": last_reply(turns)}
            if not reply and any(each.is_rated for each in turns)
            else {}
        )
        self._origins |= dict.fromkeys((*added, "messages"), self.spelled(column))
        return FileRow(
            {k: v for k, v in values.items() if k != column} | added | {"messages": tuple(turns)},
            row.line,
        )


def holds_messages(cell: Any) -> bool:
    if isinstance(cell, str):
        return bool(_LOOKS_LIKE_MESSAGES.match(cell))
    return isinstance(cell, list) and bool(cell) and isinstance(cell[0], dict)


def messages_in(row: FileRow, column: str, notes_column: str = "") -> list[Utterance]:
    listed, notes = (
        _objects(row, column),
        _objects(row, notes_column) if row.values.get(notes_column) else [],
    )
    if len(listed) > MOST_MESSAGES:
        raise CellError(column, f"is past the limit of {MOST_MESSAGES:,} messages.")
    if notes and (
        len(notes) != len(listed) or any(note.get("kind") not in KINDS for note in notes)
    ):
        raise CellError(
            notes_column,
            "no longer fits the messages. Remove this column, or export the study again.",
        )
    return [
        _utterance(each, note, column)
        for each, note in zip(listed, notes or [{}] * len(listed), strict=True)
    ]


def without_the_question(turns: list[Utterance], asked: str | None) -> list[Utterance]:
    """An opening that is the question, or that is all that the user says, is not shown as a turn."""
    said = [place for place, each in enumerate(turns) if each.kind != "setup"]
    if not said or (first := turns[said[0]]).role != "user":
        return turns
    is_the_question = (
        first.kind == "turn" if asked is None else first.content.strip() == asked.strip()
    )
    if len(said) == 2 or is_the_question:
        return [
            each._replace(kind="setup") if place == said[0] else each
            for place, each in enumerate(turns)
        ]
    return turns


def question_of(turns: list[Utterance]) -> str:
    """Replies are compared question by question, so a next turn's question is its whole history."""
    history = [each for each in turns if each.kind == "history"]
    if history and len([each for each in turns if each.kind == "turn"]) == 1:
        return readable(as_shown("", history))
    return next((each.content for each in turns if each.role == "user"), turns[0].content)


def last_reply(turns: list[Utterance]) -> str:
    return next((each.content.strip() for each in reversed(turns) if each.is_rated), "")


def as_stored(turns: tuple[Utterance, ...], question: str) -> tuple[str | None, str | None]:
    """As JSON: a conversation's turns, or else the request that led to its one reply, if that says anything new."""
    if isinstance(as_shown("", turns), Transcript):
        return json.dumps(turns), None
    before = [
        {"role": each.role, "content": each.content} for each in turns if each.kind == "setup"
    ]
    return None, json.dumps({"messages": before}) if before not in (
        [],
        [{"role": "user", "content": question}],
    ) else None


def _utterance(message: dict[str, Any], note: dict[str, Any], column: str) -> Utterance:
    given = str(message.get("role") or message.get("from") or "")
    if (role := _ROLES.get(given.strip().lower())) is None:
        cause = f"has the role '{given[:40]}'" if given else "has no 'role'"
        raise CellError(
            column,
            f"a message {cause}. Call the persona 'assistant', and whoever talks to it 'user'.",
        )
    if not {"content", "value", "tool_calls"} & message.keys():
        raise CellError(column, "a message has no 'content'.")
    calls = (
        json.dumps(message["tool_calls"], ensure_ascii=False) if message.get("tool_calls") else ""
    )
    content = text_of(message.get("content") or message.get("value")) or calls
    # In OpenAI's training files, a weight of 0 marks a message that is only there as context.
    kind = (
        "setup"
        if role == "system"
        else "history"
        if str(message.get("weight")) in ("0", "0.0")
        else "turn"
    )
    speaker = str(note.get("speaker") or message.get("speaker") or "")[:40]
    return Utterance(role, storable(content), cast(Kind, note.get("kind", kind)), storable(speaker))


def _objects(row: FileRow, column: str) -> list[dict[str, Any]]:
    value = row.values.get(column)
    if isinstance(value, str):
        value = parse_json_cell(value) or _as_python_prints_it(value)
    if (
        not isinstance(value, list)
        or not value
        or not all(isinstance(each, dict) for each in value)
    ):
        raise CellError(
            column,
            'is not a list of messages. Write it as JSON: [{"role": "user", "content": "Hello"}].',
        )
    return value


def _as_python_prints_it(text: str) -> Any:
    """That is how pandas writes a list into a CSV. An array has spaces or line breaks in place of its commas."""
    with_commas = _TEXT_OR_JOINT.sub(lambda found: found[1] or "}, {", text.strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(with_commas)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        return None
