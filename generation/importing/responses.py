"""Reading replies that were generated elsewhere, one on each row.

An `Intake` carries the options for reading, and collects a record of what was read, which the user
is shown. That has the columns' roles, a preview of some rows, and remarks on anything doubtful.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from generation.importing import messages
from generation.importing.columns import ERROR, KNOWN, RESPONSE
from generation.importing.wordings import MATCH as MATCH
from generation.importing.wordings import Wordings, shared_sentences, shared_words
from persona_core.advice import Advice, Option
from persona_core.endings import ending_of
from persona_core.tables import cells
from persona_core.tables.archives import tables_in
from persona_core.tables.intake import Intake
from persona_core.tables.limits import TableError
from persona_core.tables.names import column_name, follow_path
from persona_core.tables.questions import QuestionLayout
from persona_core.tables.rows import FileRow, QuestionRow, ResponseRow
from persona_core.tables.table import CellError, Columns, TableReader
from persona_measures.measures.grading.outcome import ANSWERED, OUTCOMES

# The column of a reply's id, by which ratings made elsewhere name it.
ITEM_KEY = "item_key"
# The column of what a prompt drew from a list. If a factor has this name, it ends in an underscore.
DRAWN = "drawn"
# Other columns may differ between the replies to one question, so they cannot describe it.
QUESTION_ATTRIBUTES = ("subject", "category", "domain", "dataset", "topic", "difficulty", "country")
NO_SHARED_QUESTION_CURE = Advice(
    "Replies are compared question by question, and a question is known by its text. If an "
    "imported text includes the persona, import the file into a new study with ",
    Option("column", "question=NAME"),
    " for the question alone, or with ",
    Option("column", "id=NAME"),
    " for the questions' ids.",
)

# The columns in which an export has the grade of a person or a model.
_RULING = ("graded_by", "outcome", "extracted", "rule")
# What files write in a column of errors when there was none.
_NO_ERROR = ("", "0", "false", "no", "none", "null", "nan", "na", "n/a", "-", "ok")
# Words that mark an error as a failed call's.
_CALL_FAULT = re.compile(
    r"time[ds]?[ _-]?out|rate[ _-]?limit|\b(?:http|status|code)\D{0,3}[45]\d\d\b"
    r"|connection|overloaded|quota|(?-i:[a-z](?:Error|Exception)\b)",
    re.IGNORECASE,
)
# Some published sets have a file for each persona, which only the file's name gives.
_PERSONA_IN_NAME = re.compile(r"(?:[^_]+_(?=an?_))?(.+?)_text_predictions")

# Words a remark about some rows, from their number, as in "3 rows".
_Remark = Callable[[str], str]


def read_responses(
    path: Path | str,
    *,
    factors: Sequence[str] = (),
    columns: Columns = None,
    name: str = "",
    intake: Intake | None = None,
) -> Iterator[ResponseRow]:
    """Yield the replies of a file, or of each table in a folder or an archive.

    `factors` are the columns that say which condition a reply belongs to. `columns` maps roles to
    the file's columns, and `name` is what messages call the file.
    """
    intake = intake or Intake()
    known_columns = {*KNOWN, *map(column_name, factors)}

    def tables(reading: Intake) -> Iterator[TableReader]:
        for file, shown_name in tables_in(path, name):
            yield _ResponseTable(file, known_columns, columns, shown_name, reading)

    # If the prompts hold the persona, the file is read twice. The first reading finds the wording
    # that all the prompts of one question have in common.
    wordings: Wordings | None = None
    if MATCH in (columns or {}):
        wordings = shared_sentences(tables(intake.for_a_first_look()))
    elif "id" in (columns or {}):
        wordings = shared_words(tables(intake.for_a_first_look()), intake)

    remarks: Counter[_Remark] = Counter()
    for table in tables(intake):
        yield from table.convert(_ResponseLayout(table, factors, wordings, remarks).read)
    for remark, count in remarks.items():
        intake.remark(remark("1 row" if count == 1 else f"{count:,} rows"))


class _ResponseTable(messages.ConversationReader):
    """A table of replies, whose rows may hold chat messages."""

    responses = RESPONSE


class _ResponseLayout:
    """Which of a table's columns hold a reply, its question, its levels and its error."""

    def __init__(
        self,
        table: TableReader,
        factors: Sequence[str],
        wordings: Wordings | None,
        remarks: Counter[_Remark],
    ) -> None:
        self._table = table
        self._wordings = wordings
        self._remarks = remarks
        self._response_column = table.require(*RESPONSE)
        self._error_column = table.find(*ERROR)
        self._questions = _question_layout(table, factors)
        self._fixed_levels = _levels_in_file_name(table, factors)
        self._factor_columns = {
            factor: table.require(column_name(factor))
            for factor in factors
            if factor not in self._fixed_levels
        }
        is_a_factor = DRAWN in map(column_name, factors)
        self._drawn_column = table.find(f"{DRAWN}_" if is_a_factor else DRAWN)
        self._record_column_roles()

    def read(self, row: FileRow) -> Iterator[ResponseRow]:
        """Yield a row's reply, and count whatever about it deserves a remark."""
        reply = cells.text(row, self._response_column)
        finish_reason = cells.label(row, "finish_reason") or None
        turns = row.values.get("messages")
        failure = self._failure(row, reply)
        ending = ending_of(finish_reason)
        if not failure and ending == "interrupted":
            failure = "The call ended in an error."
        if ending == "unknown":
            self._remarks[_unknown_endings] += 1
        if self._response_column not in row.values and not failure:
            raise self._missing_reply(has_messages=isinstance(turns, tuple))

        levels = {
            factor: cells.label(row, column, required=True)
            for factor, column in self._factor_columns.items()
        }
        levels |= self._fixed_levels
        question = self._question(row)
        if failure:
            self._remarks[_failed_calls] += 1
        elif not reply and not finish_reason:
            self._remarks[_empty_replies] += 1
        preview = {"question": question.text, "answer": question.answer}
        preview["response"] = failure or reply
        self._table.intake.add_preview_row(**(levels | preview))
        yield ResponseRow(
            question=question,
            response=reply,
            levels=levels,
            model=cells.label(row, "model") or None,
            repeat=_repeat(row),
            finish_reason=finish_reason,
            line=row.line,
            ruling=_ruling(row),
            error=failure,
            item=cells.label(row, ITEM_KEY),
            turns=turns if isinstance(turns, tuple) else (),
            drawn=cells.text(row, self._drawn_column) if self._drawn_column else "",
        )

    def _record_column_roles(self) -> None:
        """Record for the user what each column is used as."""
        table = self._table
        table.record_use("response", self._response_column)
        if any(isinstance(row.values.get("messages"), tuple) for row in table.sample):
            table.record_use("messages", "messages", messages.NOTES)
        table.record_use("factors", *self._factor_columns.values())
        table.record_use("error", self._error_column)
        table.record_use(DRAWN, self._drawn_column)
        for column in ("model", "finish_reason", "repeat", MATCH, ITEM_KEY):
            table.record_use(column, column)
        if table.find("graded_by"):
            table.record_use("grades by people or models", *_RULING)
        elif table.find("outcome"):
            table.remark("Foil grades each reply itself, and does not use the file's 'outcome'.")

    def _question(self, row: FileRow) -> QuestionRow:
        """Return a row's question, without whatever of its wording is the persona's."""
        question = self._questions.read(row)
        question.attributes = {
            name.removeprefix("question."): value for name, value in question.attributes.items()
        }
        if self._wordings:
            question.text = self._wordings(row, question.text)
        return question

    def _failure(self, row: FileRow, reply: str) -> str:
        """Return the error with which a row's call failed, or nothing if it did not.

        An error that is ignored, as not being the call's, is counted for a remark.
        """
        column = self._error_column
        cell = row.values.get(column or "", "")
        if isinstance(cell, str):
            error = cells.text(row, column)
        else:
            error = str(follow_path(cell, "message") or cell or "")
        if error.lower() in _NO_ERROR:
            return ""
        # A column called just "error" may describe a student's mistake instead, and a wrong answer
        # must not be dropped for that.
        is_ambiguous = bool(reply) and column == "error" and "error" not in self._table.mapping
        if is_ambiguous and not _reads_like_a_failed_call(error, reply):
            self._remarks[_replies_beside_errors] += 1
            return ""
        return error[:2000]

    def _missing_reply(self, *, has_messages: bool) -> CellError:
        """Return the error for a row that has neither a reply nor an error."""
        if has_messages:
            cause = "has no message by the assistant. Remove the row, or give it an 'error'."
            return CellError("messages", cause)
        cause = "is missing. Leave it empty if the model said nothing."
        return CellError(self._response_column, cause)


def _question_layout(table: TableReader, factors: Sequence[str]) -> QuestionLayout:
    """Find the columns of a table's questions, and refuse options whose order is unknown."""
    exported = [column for column in table.columns if column.startswith("question.")]
    attributes = {*QUESTION_ATTRIBUTES, *exported} - set(map(column_name, factors))
    layout = QuestionLayout(table, attributes)
    options = layout.options
    if options.shuffled or (options.is_scored and layout.read(table.sample[0]).choices):
        raise TableError(
            f"{table.name} does not say in which order the options were shown, so a letter in a "
            "reply could mean any of them. Add a column 'choices' with the options as they were "
            "shown, and the right letter as 'answer'."
        )
    return layout


def _levels_in_file_name(table: TableReader, factors: Sequence[str]) -> dict[str, str]:
    """Return the persona that a file's name gives, if that is a factor and no column."""
    match = _PERSONA_IN_NAME.match(Path(table.name).name)
    if match and "persona" in factors and not table.find("persona"):
        return {"persona": match[1].replace("_", " ")}
    return {}


def _reads_like_a_failed_call(error: str, reply: str) -> bool:
    return reply.lower().startswith(("error", error.lower())) or bool(_CALL_FAULT.search(error))


def _ruling(row: FileRow) -> tuple[str, ...]:
    """Return the grade that a person or a model gave an exported reply, or nothing."""
    if row.values.get("graded_by") not in ("person", "model"):
        return ()
    if cells.text(row, "outcome") not in (*OUTCOMES, ANSWERED):
        raise CellError("outcome", f"is not one of: {', '.join(OUTCOMES)}.")
    return tuple(cells.text(row, column) for column in _RULING)


def _repeat(row: FileRow) -> int | None:
    """Return which repeat a row says that it is, if it does."""
    text = cells.text(row, "repeat")
    if not text:
        return None
    number = cells.number(text, "repeat")
    if not number.is_integer() or not 0 <= number < 2**31:
        raise CellError("repeat", f"'{text[:40]}' is not a whole number, counted from 0.")
    return int(number)


def _empty_replies(rows: str) -> str:
    """Word the remark on rows with no reply and no finish reason."""
    return (
        f"The reply is empty in {rows}, which counts as unparsed. "
        "If those calls failed, add a column 'error'."
    )


def _failed_calls(rows: str) -> str:
    return f"An error makes a failed call of {rows}. Failed calls are left out of the figures."


def _unknown_endings(rows: str) -> str:
    """Word the remark on rows whose finish reason Foil does not know."""
    return (
        f"Foil does not know the finish reason in {rows}, and takes the reply as whole. "
        "Check that it is."
    )


def _replies_beside_errors(rows: str) -> str:
    """Word the remark on rows whose "error" was taken for a student's mistake."""
    return Advice(
        f"There is a reply beside the 'error' in {rows}, and it is graded. "
        "If those calls failed, use ",
        Option("column", "error=error"),
        ".",
    )
