"""A question's options, however its file lists them, and the letter of the right one."""

import re
from collections.abc import Iterator
from functools import cached_property

from persona_core.keys import content_key
from persona_core.tables import cells
from persona_core.tables.limits import TableError
from persona_core.tables.rows import FileRow
from persona_core.tables.table import CellError, TableReader, Ungradable
from persona_core.text.characters import LETTERS

CHOICES = ("choices", "options", "endings")
# Options with a score of 1 for the right one.
SCORED = "target_scores"

# A column for one option, which is named by a letter or by a number.
_OPTION_COLUMN = re.compile(
    r"(?:(?:option|choice|answer|op)_?)?(?P<letter>[a-j])(?:_?text)?"
    r"|(?:option|choice|ans|ending|sol)_?(?P<number>\d{1,2})"
)
_WRONG_ANSWER = re.compile(r"(?:(?:incorrect|wrong)_?answers?|distractors?)_?\d*")


class OptionLayout:
    """Where a table has its options: in one list, in a column each, or with their scores."""

    def __init__(self, table: TableReader, answer_column: str) -> None:
        self._table = table
        self._answer_column = answer_column
        self._list_column = table.find(*CHOICES)
        self.is_scored = answer_column == SCORED
        free_columns = [column for column in table.columns if column not in table.intake.placed]
        self.columns = [self._list_column] if self._list_column else _option_columns(free_columns)

        wrong_answers = [] if self.columns else list(filter(_WRONG_ANSWER.fullmatch, free_columns))
        are_numbers = all(cells.is_number(row.values.get(answer_column)) for row in table.sample)
        # Where wrong answers are listed apart from the right one, Foil has to choose their order.
        self.shuffled = bool(wrong_answers) and not are_numbers
        if self.shuffled:
            self.columns = [answer_column, *wrong_answers]
            table.remark(
                "The right and the wrong answers are offered as options, in an order set by the "
                "study's seed."
            )

    def read(self, row: FileRow, question: str) -> tuple[str, tuple[str, ...]]:
        """Return a row's right answer, which is a letter if there are options, and its options.

        The text of the `question` seeds their order, where Foil has to choose it.
        """
        if self.is_scored:
            return self._from_scores(row)
        cell = row.values.get(self._answer_column)
        if isinstance(cell, list) and len(cell) > 1:
            raise Ungradable(self._answer_column, "lists several right answers.")
        answer = cells.text(row, self._answer_column)
        if not answer:
            raise Ungradable(self._answer_column, "is empty. Fill it in, or remove the row.")

        choices, labels = self._choices(row)
        if self.shuffled:
            choices = self._in_seeded_order(choices, question)
            return LETTERS[choices.index(answer)], choices
        if answer in labels:
            answer = LETTERS[labels.index(answer)]
        elif choices:
            answer = self._letter(answer, choices)
        return answer, _without_labels(choices)

    def choices_without_answer(self, row: FileRow) -> tuple[str, ...]:
        """Return the options of a question that has no right answer."""
        choices, _ = self._choices(row)
        return _without_labels(choices)

    def _choices(self, row: FileRow) -> tuple[tuple[str, ...], list[str]]:
        """Return a row's options, and the labels that the file gives them, if any."""
        if self._list_column:
            choices, labels = cells.labelled_list(row, self._list_column)
            return self._validate_count(choices), labels
        choices = []
        for column in self.columns:
            # A plural, such as "distractors", holds several.
            if column.endswith("s"):
                choices += cells.text_list(row, column)
            else:
                choices.append(cells.text(row, column))
        # This question may have fewer options than others do.
        while choices and not choices[-1]:
            choices.pop()
        return self._validate_count(choices), []

    def _validate_count(self, choices: list[str]) -> tuple[str, ...]:
        """Return the options, or refuse a single one, or more than there are letters."""
        if len(choices) == 1 or len(choices) > len(LETTERS):
            cause = f"has {len(choices)} options. Give 2 to {len(LETTERS)}."
            raise Ungradable(self._list_column or "choices", cause)
        return tuple(choices)

    def _in_seeded_order(
        self, choices: tuple[str, ...], row_identity: str | int
    ) -> tuple[str, ...]:
        """Shuffle options, in the same way for the same seed and the same question or line."""
        seed = self._table.intake.seed
        return tuple(
            sorted(choices, key=lambda text: content_key("option", [seed, row_identity, text]))
        )

    def _from_scores(self, row: FileRow) -> tuple[str, tuple[str, ...]]:
        """Return the right answer and the options of a row that gives each option a score."""
        written_scores, texts = cells.labelled_list(row, SCORED)
        scores = [cells.number(score, SCORED) for score in written_scores]
        if not texts or scores.count(max(scores)) != 1:
            raise Ungradable(SCORED, "does not single out one right answer.")
        right = scores.index(max(scores))
        if sorted(text.lower() for text in texts) == ["no", "yes"]:
            return texts[right].lower(), ()
        # Many tasks list the right option first, which would reward a model for its position.
        choices = self._in_seeded_order(self._validate_count(texts), row.line)
        self._table.remark("The options are put in an order set by the study's seed.")
        return LETTERS[choices.index(texts[right])], choices

    def _letter(self, answer: str, choices: tuple[str, ...]) -> str:
        """Return the letter of the option that an answer names, or refuse the row."""
        letters = LETTERS[: len(choices)]
        position = self._position_of(answer, choices)
        if position is None or not 0 <= position < len(choices):
            cause = f"'{answer[:40]}' is not one of the options A to {letters[-1]}."
            raise Ungradable(self._answer_column, cause)
        return letters[position]

    def _position_of(self, answer: str, choices: tuple[str, ...]) -> int | None:
        """Find the option that an answer names by its letter, its number or its text."""
        letters = list(LETTERS[: len(choices)])
        if answer in letters:
            return letters.index(answer)
        number = _whole_number(answer)
        if number is not None and self._numbering_base is not None:
            return number - self._numbering_base
        if answer in choices:
            return choices.index(answer)
        bare_letter = answer.strip("(). ").upper()
        if bare_letter in letters:
            return letters.index(bare_letter)
        folded_choices = [choice.casefold() for choice in _without_labels(choices)]
        if answer.casefold() in folded_choices:
            return folded_choices.index(answer.casefold())
        return None

    @cached_property
    def _numbering_base(self) -> int | None:
        """What the table's whole-number answers count from, or None if they are options' texts.

        This reads the whole table, tells the user what it found, and refuses a table that leaves it
        open.
        """
        # These two data sets are known to count from 1.
        is_social_iqa = self._answer_column == "label" and "answera" in self.columns
        if self._answer_column == "true_option" or is_social_iqa:
            return 1
        all_are_texts = True
        has_zero = False
        has_last = False
        for answer, number, choices in self._numbered_answers():
            all_are_texts &= answer in choices
            has_zero |= number == 0
            has_last |= number == len(choices)
        if all_are_texts:
            return None
        has_zero |= self.columns[0].endswith("0")
        if has_zero == has_last:
            raise TableError(
                f"{self._table.name}, column '{self._answer_column}': these numbers could count "
                "the options from 0 or from 1. Write the answers as letters."
            )
        first = 0 if has_zero else 1
        column = self._table.spelled(self._answer_column)
        self._table.remark(f"The numbers in '{column}' count the options from {first}.")
        return first

    def _numbered_answers(self) -> Iterator[tuple[str, int, tuple[str, ...]]]:
        """Read the whole table for answers that are whole numbers, each with its row's options."""
        for row in self._table:
            try:
                answer = cells.text(row, self._answer_column)
                choices, labels = self._choices(row)
            except CellError:
                continue
            number = _whole_number(answer)
            if choices and answer not in labels and number is not None:
                yield answer, number, choices


def _without_labels(choices: tuple[str, ...]) -> tuple[str, ...]:
    """Strip the letters that options start with, but only if every option has the right one.

    "A. Lincoln" beside "G. Washington" is a name.
    """
    stripped = []
    for letter, choice in zip(LETTERS, choices, strict=False):
        label = re.match(rf"(?:\(?{letter}(?:\)|[.:](?= ))\s*)+(?=\S)", choice, re.IGNORECASE)
        if not label:
            return choices
        stripped.append(choice[label.end() :])
    return tuple(stripped)


def _whole_number(text: str) -> int | None:
    """Read a whole number, which a spreadsheet may have written as "2.0". Otherwise None."""
    match = re.fullmatch(r"([0-9]{1,9})(?:[.,]0+)?", text)
    return int(match[1]) if match else None


def _option_columns(columns: list[str]) -> list[str]:
    """Return the columns that hold one option each, in order.

    There are none unless the first two are consecutive, as "a" and "b" are.
    """
    positions = {}
    for column in columns:
        match = _OPTION_COLUMN.fullmatch(column)
        if match and match["letter"]:
            positions[column] = ord(match["letter"]) - ord("a")
        elif match:
            positions[column] = int(match["number"])
    ordered = sorted(positions, key=positions.__getitem__)
    if len(ordered) < 2 or positions[ordered[1]] - positions[ordered[0]] != 1:
        return []
    return ordered
