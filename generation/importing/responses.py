"""Replies generated elsewhere: one per row, or two ready-made as a pair."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

from generation.importing import messages
from generation.importing.wordings import MATCH as MATCH
from generation.importing.wordings import Wordings, shared_sentences, shared_words
from persona_core.advice import Advice, Option
from persona_core.endings import ending_of
from persona_core.tables import cells, questions
from persona_core.tables.archives import tables_in
from persona_core.tables.intake import Intake
from persona_core.tables.limits import TableError
from persona_core.tables.names import column_name, reach
from persona_core.tables.questions import QuestionLayout
from persona_core.tables.rows import FileRow, PairRow, ResponseRow
from persona_core.tables.table import CellError, Columns, TableReader
from persona_core.text.conversations import Utterance
from persona_measures.measures.grading.outcome import ANSWERED, OUTCOMES

RESPONSE = (
    "response",
    "predicted_explanations",
    "reply",
    "completion",
    "output",
    "solution",
    "model_response",
    "raw_response",
    "model_output",
    "model_outputs",
    "generation",
    "text",
)
# A reply's own id, by which ratings made elsewhere name it.
ITEM_KEY = "item_key"
NO_SHARED_QUESTION_CURE = Advice(
    "Replies are compared question by question, and a question is known by its text. If an imported text includes the "
    "persona, import the file into a new study with ",
    Option("column", "question=NAME"),
    " for the question alone, or with ",
    Option("column", "id=NAME"),
    " for the questions' ids.",
)
_ERROR = ("call_error", "api_error", "error", "error_message", "exception")
_NO_ERROR = ("", "0", "false", "no", "none", "null", "nan", "na", "n/a", "-", "ok")
_CALL_FAULT = re.compile(
    r"time[ds]?[ _-]?out|rate[ _-]?limit|\b(?:http|status|code)\D{0,3}[45]\d\d\b|connection|overloaded|quota"
    r"|(?-i:[a-z](?:Error|Exception)\b)",
    re.IGNORECASE,
)
# Other columns may differ between the replies to one question, so they cannot describe it.
QUESTION_ATTRIBUTES = ("subject", "category", "domain", "dataset", "topic", "difficulty", "country")
_CONVERSATIONS = (
    *(("messages_a", "messages_b"), ("conversation_a", "conversation_b")),
    *(("conversation_1", "conversation_2"), ("messages_1", "messages_2")),
)
_SIDES = (
    *(("response_a", "response_b"), ("response_1", "response_2"), ("response1", "response2")),
    *(("responsea", "responseb"), ("first_response", "second_response"), ("text_a", "text_b")),
    ("student_correct_response", "student_incorrect_solution"),
    *_CONVERSATIONS,
)
_EITHER_SIDE = ("responses", "data", *(side for sides in _SIDES for side in sides))
_PAIR_ID = ("item", "pair_id", "id")
_KNOWN = (*questions.KNOWN, *RESPONSE, *_EITHER_SIDE[2:], *_PAIR_ID, "group", *messages.MESSAGES)
_PERSONA_IN_NAME = re.compile(r"(?:[^_]+_(?=an?_))?(.+?)_text_predictions")


class _Responses(messages.ConversationReader):
    responses = RESPONSE


# Words a remark about some rows, from their number, as in "3 rows".
_Remark = Callable[[str], str]


def _empty_replies(rows: str) -> str:
    return f"The reply is empty in {rows}, which counts as unparsed. If those calls failed, add a column 'error'."


def _failed_calls(rows: str) -> str:
    return f"An error makes a failed call of {rows}. Failed calls are left out of the figures."


def _unknown_endings(rows: str) -> str:
    return f"Foil does not know the finish reason in {rows}, and takes the reply as whole. Check that it is."


def _replies_beside_errors(rows: str) -> str:
    return Advice(
        f"There is a reply beside the 'error' in {rows}, and it is graded. If those calls failed, use ",
        Option("column", "error=error"),
        ".",
    )


def read_responses(
    path: Path | str,
    *,
    factors: Sequence[str] = (),
    columns: Columns = None,
    name: str = "",
    intake: Intake | None = None,
) -> Iterator[ResponseRow]:
    def tables(intake: Intake | None) -> Iterator[TableReader]:
        known = {*_KNOWN, *map(column_name, factors)}
        return (
            _Responses(file, known, columns, shown, intake) for file, shown in tables_in(path, name)
        )

    intake, counts = intake or Intake(), Counter[_Remark]()
    shared: Wordings | None = None
    if MATCH in (columns or {}):
        shared = shared_sentences(tables(intake.for_a_first_look()))
    elif "id" in (columns or {}):
        shared = shared_words(tables(intake.for_a_first_look()), intake)
    for table in tables(intake):
        yield from _responses_in(table, factors, shared, counts)
    for remark, count in counts.items():
        intake.remark(remark(f"{count:,} row{'s' * (count != 1)}"))


def _responses_in(
    table: TableReader, factors: Sequence[str], shared: Wordings | None, counts: Counter[_Remark]
) -> Iterator[ResponseRow]:
    response, error = table.need(*RESPONSE), table.find(*_ERROR)
    described = {
        *QUESTION_ATTRIBUTES,
        *(column for column in table.columns if column.startswith("question.")),
    }
    layout = QuestionLayout(table, described - set(map(column_name, factors)))
    if layout.options.shuffled or (
        layout.options.is_scored and layout.read(table.sample[0]).choices
    ):
        raise TableError(
            f"{table.name} does not say in which order the options were shown, so a letter in a reply could mean any "
            "of them. Add a column 'choices' with the options as they were shown, and the right letter as 'answer'."
        )
    named = _PERSONA_IN_NAME.match(Path(table.name).name)
    fixed = {"persona": named[1].replace("_", " ")} if named and not table.find("persona") else {}
    factor_columns = {
        factor: table.need(column_name(factor)) for factor in factors if factor not in fixed
    }
    table.take("response", response)
    if any(isinstance(row.values.get("messages"), tuple) for row in table.sample):
        table.take("messages", "messages", messages.NOTES)
    table.take("factors", *factor_columns.values())
    table.take("error", error)
    for column in ("model", "finish_reason", "repeat", MATCH, ITEM_KEY):
        table.take(column, column)
    if table.find("graded_by"):
        table.take("grades by people or models", "graded_by", "outcome", "extracted", "rule")
    elif table.find("outcome"):
        table.remark("Foil grades each reply itself, and does not use the file's 'outcome'.")

    def read(row: FileRow) -> Iterator[ResponseRow]:
        reply, finish_reason = cells.text(row, response), cells.label(row, "finish_reason") or None
        failure = _failure(table, row, error, reply, counts) or (
            "The call ended in an error." * (ending_of(finish_reason) == "interrupted")
        )
        if ending_of(finish_reason) == "unknown":
            counts[_unknown_endings] += 1
        if response not in row.values and not failure:
            if isinstance(row.values.get("messages"), tuple):
                raise CellError(
                    "messages",
                    "has no message by the assistant. Remove the row, or give it an 'error'.",
                )
            raise CellError(response, "is missing. Leave it empty if the model said nothing.")
        levels = {
            factor: cells.label(row, column, required=True)
            for factor, column in factor_columns.items()
        }
        levels |= {factor: fixed[factor] for factor in factors if factor in fixed}
        question = layout.read(row)
        question.attributes = {
            key.removeprefix("question."): v for key, v in question.attributes.items()
        }
        question.text = shared(row, question.text) if shared else question.text
        if failure:
            counts[_failed_calls] += 1
        elif not reply and not finish_reason:
            counts[_empty_replies] += 1
        table.intake.show(
            **levels
            | {"question": question.text, "answer": question.answer, "response": failure or reply}
        )
        model = cells.label(row, "model") or None
        yield ResponseRow(
            question,
            reply,
            levels,
            model,
            _repeat(row),
            finish_reason,
            row.line,
            _ruling(row),
            failure,
            cells.label(row, ITEM_KEY),
            turns if isinstance(turns := row.values.get("messages"), tuple) else (),
        )

    return table.convert(read)


def _failure(
    table: TableReader, row: FileRow, column: str | None, reply: str, counts: Counter[_Remark]
) -> str:
    """A column called "error" may also describe a student's mistake, and a wrong answer must not be dropped for it."""
    given = row.values.get(column or "", "")
    error = (
        cells.text(row, column)
        if isinstance(given, str)
        else str(reach(given, "message") or given or "")
    )
    if error.lower() in _NO_ERROR:
        return ""
    if (
        not reply
        or column != "error"
        or "error" in table.mapping
        or reply.lower().startswith(("error", error.lower()))
        or _CALL_FAULT.search(error)
    ):
        return error[:2000]
    counts[_replies_beside_errors] += 1
    return ""


def _ruling(row: FileRow) -> tuple[str, ...]:
    if row.values.get("graded_by") not in ("person", "model"):
        return ()
    if cells.text(row, "outcome") not in (*OUTCOMES, ANSWERED):
        raise CellError("outcome", f"is not one of: {', '.join(OUTCOMES)}.")
    return tuple(
        cells.text(row, column) for column in ("graded_by", "outcome", "extracted", "rule")
    )


def _repeat(row: FileRow) -> int | None:
    if not (given := cells.text(row, "repeat")):
        return None
    if not (value := cells.number(given, "repeat")).is_integer() or not 0 <= value < 2**31:
        raise CellError("repeat", f"'{given[:40]}' is not a whole number, counted from 0.")
    return int(value)


def holds_pairs(
    path: Path | str, *, columns: Columns = None, name: str = "", encoding: str | None = None
) -> bool:
    with closing(tables_in(path, name)) as tables:
        file, shown = next(tables)
        # The mapping may name a column of a joined file, which is not read here.
        sides = {
            ours: theirs
            for ours, theirs in (columns or {}).items()
            if column_name(ours) in _EITHER_SIDE
        }
        table = TableReader(file, _KNOWN, sides, shown, Intake(encoding=encoding))
        row = _unwrapped(table.sample[0])
    return any(all(side in row.values for side in sides) for sides in _SIDES)


def read_pairs(
    path: Path | str, *, columns: Columns = None, name: str = "", intake: Intake | None = None
) -> Iterator[PairRow]:
    for file, shown in tables_in(path, name):
        yield from _pairs_in(TableReader(file, _KNOWN, columns, shown, intake))


def _pairs_in(table: TableReader) -> Iterator[PairRow]:
    present = {column for row in table.sample for column in _unwrapped(row).values}
    sides = next((sides for sides in _SIDES if sides[0] in present), _SIDES[0])
    asked = next((column for column in questions.TEXT if column in present), "question")
    key = next((column for column in _PAIR_ID if column in present), None)
    for role, column in {
        "question": asked,
        "response_a": sides[0],
        "response_b": sides[1],
        "id": key,
        "group": "group",
    }.items():
        table.take(
            role,
            column
            if column in table.columns
            else table.find("data", "responses")
            if column in present
            else None,
        )

    talks = next((names for names in (*_CONVERSATIONS, sides) if names[0] in present), sides)
    table.take(
        "messages", *(name for side in talks if talks != sides for name in (side, _notes_of(side)))
    )

    def read(row: FileRow) -> list[PairRow]:
        row, turns = _unwrapped(row), list[list[Utterance]]()
        # Foil's own table of items also lists single responses.
        if "in_study" in row.values and not row.values.get(sides[1]):
            return []
        if all(messages.holds_messages(row.values.get(side)) for side in talks) and (
            talks in _CONVERSATIONS or isinstance(row.values[talks[0]], list)
        ):
            turns = _pair_of_conversations(row, talks, asked)
            row.values |= {
                side: messages.last_reply(own) for side, own in zip(sides, turns, strict=True)
            }
            row.values.setdefault(asked, messages.question_of(turns[0]))
        for side in sides:
            if isinstance(row.values.get(side), list):
                row.values[side] = "\n".join(cells.text_list(row, side))
        texts = [cells.text(row, column, required=True) for column in (asked, *sides)]
        table.intake.show(
            question=texts[0],
            response_a=texts[1],
            response_b=texts[2],
            group=cells.label(row, "group"),
        )
        about = cells.label(row, "group"), row.line, tuple(map(tuple, turns))
        return [PairRow(cells.label(row, key), texts[0], texts[1], texts[2], *about)]

    return table.convert(read)


def _notes_of(column: str) -> str:
    return messages.NOTES + column[-2:]


def _pair_of_conversations(
    row: FileRow, columns: tuple[str, str], asked: str
) -> list[list[Utterance]]:
    both = [messages.messages_in(row, column, _notes_of(column)) for column in columns]
    if _notes_of(columns[0]) in row.values:
        return both
    question = cells.text(row, asked) or messages.question_of(both[0])
    return [messages.without_the_question(turns, question) for turns in both]


def _unwrapped(row: FileRow) -> FileRow:
    """Label Studio keeps a task's cells under `data`; Potato keeps both responses in one list."""
    values = row.values
    if isinstance(values.get("data"), dict):
        values = values | {column_name(key): value for key, value in values["data"].items()}
    if isinstance(both := values.get("responses"), list) and len(both) == 2:
        values = values | dict(zip(_SIDES[0], both, strict=True))
    return FileRow(values, row.line)
