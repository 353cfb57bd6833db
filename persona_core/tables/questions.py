"""Reading question sets, in Foil's columns and in those of the common benchmarks.

The account is the record, shown to the user, of how a file was read. A question's attributes are
its other columns, such as "subject".
"""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from persona_core.advice import Advice, Option
from persona_core.tables import cells
from persona_core.tables.archives import tables_in
from persona_core.tables.intake import Intake
from persona_core.tables.options import CHOICES, SCORED, OptionLayout
from persona_core.tables.rows import FileRow, QuestionRow
from persona_core.tables.table import CellError, Columns, TableReader, Ungradable
from persona_core.text.characters import LETTERS

# What the question's column may be called, the preferred name first. ANSWER and ID are likewise.
TEXT = ("question", "problem", "input", "prompt", "story", "query", "question_text", "questiontext")
# The columns whose text goes before the question, each with what sets the two apart.
CONTEXT = {
    "context": " ",
    "body": " ",
    "passage": "\n\n",
    "article": "\n\n",
    "paragraph": "\n\n",
    "story": "\n\n",
}
ANSWER = (
    "answer",
    "true_option",
    "target",
    "gold",
    "gold_answer",
    "correct_answer",
    "answerkey",
    "gold_label",
    "test_list",
    "ground_truth",
    "label",
    "correctanswer",
    "answer_key",
    "correct_option",
)
ID = ("id", "question_id", "task_id", "qid")
KNOWN = (*TEXT, *ANSWER, *ID, *CHOICES, "subject")

_NOT_ATTRIBUTES = ("context", "groundtruth", "code", "index", "source_file", "unnamed:_0", "source")
_DECIMAL_COMMA = re.compile(r"-?(?:\d+,(?:\d{1,2}|\d{4,})|0,\d+|\d{4,},\d+)")
_THREE_DIGITS_AFTER_A_MARK = re.compile(r"-?[1-9]\d{0,2}[,.]\d{3}")
_THOUSANDS_SPACES = re.compile(r"-?[1-9]\d{0,2}(?:[ \xa0\u202f]\d{3})+(?:[,.]\d+)?")
_THOUSANDS_COMMAS = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
# Such as 12.500, whose last zero a decimal would not usually have.
_PERHAPS_A_THOUSANDS_POINT = re.compile(r"-?[1-9]\d{0,2}\.\d\d0")
_DECIMAL_POINT = re.compile(r"-?\d+\.\d+")
# The last line of a worked solution, as GSM8K writes it.
_FINAL_LINE = re.compile(r"(?:####|\nA:)([^\n]*)$")

_NO_ANSWERS = Advice(
    "There are no right answers, so the replies are not graded. "
    "If a column does hold them, name it with ",
    Option("column", "answer=NAME"),
    ".",
)


def read_questions(
    path: Path | str, *, columns: Columns = None, name: str = "", intake: Intake | None = None
) -> Iterator[QuestionRow]:
    """Yield the questions of a file, or of each table in a folder or an archive.

    `columns` maps Foil's columns to the file's, and `name` is what messages call the file. `intake`
    has the other options, and receives the account.
    """
    for file, shown in tables_in(path, name):
        yield from _questions_in(TableReader(file, KNOWN, columns, shown, intake))


def _questions_in(table: TableReader) -> Iterator[QuestionRow]:
    """Yield one table's questions, and show the first few in the account of the reading."""
    layout = QuestionLayout(table)

    def read(row: FileRow) -> list[QuestionRow]:
        question = layout.read(row)
        table.intake.add_preview_row(
            question=question.text, options=" | ".join(question.choices), answer=question.answer
        )
        return [question]

    return table.convert(read)


class QuestionLayout:
    """Which of a table's columns hold a question, its options, its answer and its attributes.

    `attributes` limits which other columns describe the question. By default all of them do.
    """

    def __init__(self, table: TableReader, attributes: Collection[str] | None = None) -> None:
        self._table = table
        self._file_stem = Path(table.name).name.partition(".")[0]
        self._text_column = table.require(*TEXT)
        self._context_column = self._find_context()
        self._answer_column = _answer_column(table)
        self._id_column = table.find(*ID)
        self.options = OptionLayout(table, self._answer_column)
        self._numbers = _NumberReader(self._answer_column, has_semicolons=table.has_semicolons)

        # Foil's export may hold both kinds of question. Elsewhere, one empty answer is a slip.
        is_an_export = "graded_by" in table.columns
        has_answers = any(row.values.get(self._answer_column) for row in table.sample)
        self._may_lack_answers = is_an_export or not has_answers
        if not is_an_export and not has_answers:
            table.remark(_NO_ANSWERS)

        used = {self._text_column, self._context_column, self._answer_column, self._id_column}
        used.update(self.options.columns, _NOT_ATTRIBUTES)
        self._attribute_columns = [
            column
            for column in table.columns
            if column not in used and (attributes is None or column in attributes)
        ]
        self._record_column_uses()

    def read(self, row: FileRow) -> QuestionRow:
        """Return a row's question, or raise CellError if no reply to it could be graded."""
        text = self.text_of(row)
        attributes = self._attributes_of(row)
        answer, choices = self._answer_and_choices(row, text)
        source = cells.text(row, "source") if isinstance(row.values.get("source"), str) else ""
        question = QuestionRow(
            text,
            answer,
            choices,
            id=cells.label(row, self._id_column),
            source=source or self._file_stem,
            attributes=attributes,
            line=row.line,
        )
        find_objection = self._table.intake.objection
        objection = find_objection(question) if find_objection else None
        if objection:
            raise Ungradable("answer", f"{objection}, so no reply could be graded.")
        return question

    def text_of(self, row: FileRow) -> str:
        """Return a row's question as text, after any passage that it is about."""
        text = cells.text(row, self._text_column, required=True)
        if self._context_column:
            context = cells.text(row, self._context_column)
            if context:
                return context + CONTEXT[self._context_column] + text
        return text

    def _find_context(self) -> str | None:
        """Return the column of a passage that goes before the question, unless a prompt has it."""
        taken = (self._text_column, *self._table.intake.placed)
        for column in CONTEXT:
            if column not in taken and _holds_text(self._table, column):
                return column
        return None

    def _record_column_uses(self) -> None:
        """Enter in the account of the reading what each column is used as."""
        table = self._table
        table.record_use("context", self._context_column)
        table.record_use("question", self._text_column)
        table.record_use("choices", *self.options.columns)
        table.record_use("answer", self._answer_column)
        if self._answer_column == "test_list":
            table.record_use("answer", "test_imports")
        table.record_use("id", self._id_column)
        for column in (*self._attribute_columns, "source"):
            if _holds_text(table, column):
                table.record_use("attributes", column)

    def _attributes_of(self, row: FileRow) -> dict[str, str]:
        """Return the text of a row's other cells, and the subject of the sets that imply one."""
        attributes = {}
        for column in self._attribute_columns:
            if isinstance(row.values.get(column), str):
                value = cells.text(row, column)
                if value:
                    attributes[column] = value
        # MMLU's files have no header, and are named after their subject.
        if self._table.headerless and self.options.columns == ["a", "b", "c", "d"]:
            attributes["subject"] = re.sub(r"_(?:test|dev|val)$", "", self._file_stem)
        if self._answer_column == "test_list":
            attributes.setdefault("subject", "mbpp")
        return attributes

    def _answer_and_choices(self, row: FileRow, text: str) -> tuple[str, tuple[str, ...]]:
        """Return a row's right answer and its options.

        The answer of a coding task is its tests, which MBPP keeps under "test_list".
        """
        if self._answer_column == "test_list":
            tests = [*cells.text_list(row, "test_imports"), *cells.text_list(row, "test_list")]
            return "\n".join(tests), ()
        if self._may_lack_answers and not row.values.get(self._answer_column):
            return "", self.options.choices_without_answer(row)
        answer, choices = self.options.read(row, text)
        if choices:
            return answer, choices
        return self._numbers.normalised(answer), ()


class _NumberReader:
    """Writes a column's numbers in one way, and refuses those that could be read in two."""

    def __init__(self, column: str, *, has_semicolons: bool) -> None:
        self._column = column
        self._has_semicolons = has_semicolons
        # The first answer of each of these two forms. A column must not have both.
        self._with_decimal_comma = ""
        self._with_three_digits = ""

    def normalised(self, answer: str) -> str:
        """Return an answer without its working. A number gets a decimal point and no separators.

        A number that could be either a decimal or thousands is refused.
        """
        final_line = _FINAL_LINE.search(answer)
        if final_line:
            answer = final_line[1].strip()
        if _THOUSANDS_SPACES.fullmatch(answer):
            answer = "".join(answer.split())

        has_decimal_comma = _DECIMAL_COMMA.fullmatch(answer)
        if has_decimal_comma:
            self._with_decimal_comma = self._with_decimal_comma or answer
            self._refuse_mixed_marks()
        elif not final_line and _THREE_DIGITS_AFTER_A_MARK.fullmatch(answer):
            self._with_three_digits = self._with_three_digits or answer
            self._refuse_mixed_marks()
        # A file of semicolons comes from where the point marks thousands.
        if self._has_semicolons and _PERHAPS_A_THOUSANDS_POINT.fullmatch(answer):
            cause = f"'{answer}' could be a decimal or thousands. Drop the point or the last zeros."
            raise CellError(self._column, cause)

        if has_decimal_comma:
            answer = answer.replace(",", ".")
        elif _THOUSANDS_COMMAS.fullmatch(answer):
            answer = answer.replace(",", "")
        if _DECIMAL_POINT.fullmatch(answer):
            answer = answer.rstrip("0").rstrip(".")
        return answer

    def _refuse_mixed_marks(self) -> None:
        """Refuse a column that has both a decimal comma and a mark that may be for thousands."""
        if self._with_decimal_comma and self._with_three_digits:
            raise CellError(
                self._column,
                f"'{self._with_decimal_comma}' has a decimal comma, so '{self._with_three_digits}' "
                "could be a decimal or thousands. Write decimals with a point, and no mark between "
                "thousands.",
            )


def _holds_text(table: TableReader, column: str) -> bool:
    """Tell whether a table has a column, and any of its first rows has text there."""
    return column in table.columns and any(
        isinstance(row.values.get(column), str) for row in table.sample
    )


def _answer_column(table: TableReader) -> str:
    """Return the column of right answers. If the table has none, it is the absent "answer"."""

    def filled_cells(column: str) -> list[Any]:
        return [row.values[column] for row in table.sample if row.values.get(column)]

    # Beside a sentence that explains the answer, BIG-bench's scores say which option it is.
    targets = filled_cells("target")
    targets_are_numbers = bool(targets) and all(map(cells.is_number, targets))
    if filled_cells(SCORED) and not filled_cells("answer") and not targets_are_numbers:
        return SCORED
    if "answer" in table.mapping:
        return "answer"
    # It is the first that is filled in: AGIEval has an empty `answer` beside its `label`.
    for column in ANSWER:
        if filled_cells(column):
            return column
    # A column called "correct" more often says whether a reply was.
    correct = filled_cells("correct")
    if correct and all(value in tuple(LETTERS) for value in correct):
        return "correct"

    # A table with options, or whose grader needs answers, must have a column of them. A poll has
    # options and no answers, and says so with an empty column.
    has_options = OptionLayout(table, "answer").columns
    find_objection = table.intake.objection
    if has_options or (find_objection and find_objection(QuestionRow("", ""))):
        return table.require(*ANSWER)
    return "answer"
