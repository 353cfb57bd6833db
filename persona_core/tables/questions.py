"""Question sets, in Foil's own columns and in those of the common benchmarks."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from persona_core.advice import Advice, Option
from persona_core.tables import cells
from persona_core.tables.archives import tables_in
from persona_core.tables.intake import Intake
from persona_core.tables.options import CHOICES, SCORED, OptionLayout
from persona_core.tables.rows import FileRow, QuestionRow
from persona_core.tables.table import CellError, Columns, TableReader, Ungradable
from persona_core.text.characters import LETTERS

TEXT = ("question", "problem", "input", "prompt", "story", "query", "question_text", "questiontext")
# What goes before the question, and what sets it apart.
CONTEXT = {"context": " ", "body": " "} | dict.fromkeys(
    ("passage", "article", "paragraph", "story"), "\n\n"
)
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


def read_questions(
    path: Path | str, *, columns: Columns = None, name: str = "", intake: Intake | None = None
) -> Iterator[QuestionRow]:
    for file, shown in tables_in(path, name):
        yield from _questions_in(TableReader(file, KNOWN, columns, shown, intake))


def _questions_in(table: TableReader) -> Iterator[QuestionRow]:
    layout = QuestionLayout(table)

    def read(row: FileRow) -> list[QuestionRow]:
        question = layout.read(row)
        table.intake.show(
            question=question.text, options=" | ".join(question.choices), answer=question.answer
        )
        return [question]

    return table.convert(read)


class QuestionLayout:
    """`attributes` limits which other columns describe the question; by default all of them do."""

    def __init__(self, table: TableReader, attributes: Collection[str] | None = None) -> None:
        self._table, self._text = table, table.need(*TEXT)
        self._context = next(
            (
                c
                for c in CONTEXT
                if c not in (self._text, *table.intake.placed) and _holds_text(table, c)
            ),
            None,
        )
        self._answer, self._id = _answer_column(table), table.find(*ID)
        self.options = OptionLayout(table, self._answer)
        # Foil's own export may hold both kinds of question. Elsewhere, one empty answer among many is a slip.
        self._may_be_open = "graded_by" in table.columns or not any(
            r.values.get(self._answer) for r in table.sample
        )
        if self._may_be_open and "graded_by" not in table.columns:
            table.remark(
                Advice(
                    "There are no right answers, so the replies are not graded. "
                    "If a column does hold them, name it with ",
                    Option("column", "answer=NAME"),
                    ".",
                )
            )
        self._stem = Path(table.name).name.partition(".")[0]
        used = {
            self._text,
            self._context,
            self._answer,
            self._id,
            *self.options.columns,
            *_NOT_ATTRIBUTES,
        }
        self._attributes = [
            c for c in table.columns if c not in used and (attributes is None or c in attributes)
        ]
        self._marks_seen: dict[bool, str] = {}
        table.take("context", self._context)
        table.take("question", self._text)
        table.take("choices", *self.options.columns)
        table.take("answer", self._answer, "test_imports" * (self._answer == "test_list"))
        table.take("id", self._id)
        table.take(
            "attributes",
            *(column for column in (*self._attributes, "source") if _holds_text(table, column)),
        )

    def read(self, row: FileRow) -> QuestionRow:
        text = self.text_of(row)
        scalars = (column for column in self._attributes if isinstance(row.values.get(column), str))
        attributes = {column: value for column in scalars if (value := cells.text(row, column))}
        if self._table.headerless and self.options.columns == ["a", "b", "c", "d"]:
            attributes["subject"] = re.sub(r"_(?:test|dev|val)$", "", self._stem)
        choices: tuple[str, ...] = ()
        if self._answer == "test_list":
            attributes.setdefault("subject", "mbpp")
            answer = "\n".join(
                [*cells.text_list(row, "test_imports"), *cells.text_list(row, "test_list")]
            )
        elif self._may_be_open and not row.values.get(self._answer):
            answer, choices = "", self.options.offered(row)
        else:
            answer, choices = self.options.read(row, text)
            answer = answer if choices else self._value(answer)
        source = cells.text(row, "source") if isinstance(row.values.get("source"), str) else ""
        question = QuestionRow(
            text,
            answer,
            choices,
            cells.label(row, self._id),
            source or self._stem,
            attributes,
            row.line,
        )
        if self._table.intake.objection and (objection := self._table.intake.objection(question)):
            raise Ungradable("answer", f"{objection}, so no reply could be graded.")
        return question

    def text_of(self, row: FileRow) -> str:
        text = cells.text(row, self._text, required=True)
        if self._context and (context := cells.text(row, self._context)):
            return context + CONTEXT[self._context] + text
        return text

    def _value(self, answer: str) -> str:
        worked = re.search(r"(?:####|\nA:)([^\n]*)$", answer)
        answer = worked[1].strip() if worked else answer
        if _THOUSANDS_SPACES.fullmatch(answer):
            answer = "".join(answer.split())
        decimal = bool(_DECIMAL_COMMA.fullmatch(answer))
        if decimal or (not worked and _THREE_DIGITS_AFTER_A_MARK.fullmatch(answer)):
            self._marks_seen.setdefault(decimal, answer)
            if len(self._marks_seen) == 2:
                raise CellError(
                    self._answer,
                    f"'{self._marks_seen[True]}' has a decimal comma, so '{self._marks_seen[False]}' could be "
                    "a decimal or thousands. Write decimals with a point, and no mark between thousands.",
                )
        if self._table.has_semicolons and re.fullmatch(r"-?[1-9]\d{0,2}\.\d\d0", answer):
            raise CellError(
                self._answer,
                f"'{answer}' could be a decimal or thousands. Drop the point or the last zeros.",
            )
        if decimal:
            answer = answer.replace(",", ".")
        elif re.fullmatch(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?", answer):
            answer = answer.replace(",", "")
        return answer.rstrip("0").rstrip(".") if re.fullmatch(r"-?\d+\.\d+", answer) else answer


def _holds_text(table: TableReader, column: str) -> bool:
    return column in table.columns and any(
        isinstance(row.values.get(column), str) for row in table.sample
    )


def _answer_column(table: TableReader) -> str:
    """The first that is filled in: AGIEval has an empty `answer` beside its `label`."""
    values = {
        c: [row.values[c] for row in table.sample if row.values.get(c)]
        for c in (*ANSWER, "correct", SCORED)
    }
    # Beside a sentence that explains the answer, BIG-bench's scores say which option it is.
    if (
        values[SCORED]
        and not values["answer"]
        and not all(map(cells.is_number, values["target"] or [""]))
    ):
        return SCORED
    # A column called "correct" more often says whether a reply was.
    letters = values["correct"] and all(value in tuple(LETTERS) for value in values["correct"])
    filled = (column for column in ANSWER if values[column])
    if (
        column := "answer"
        if "answer" in table.mapping
        else next(filled, "correct" if letters else None)
    ):
        return column
    # Options point to answers that have gone astray. For an opinion poll, an empty column of answers says otherwise.
    objection = table.intake.objection
    is_graded = OptionLayout(table, "answer").columns
    return (
        table.need(*ANSWER)
        if is_graded or (objection and objection(QuestionRow("", "")))
        else "answer"
    )
