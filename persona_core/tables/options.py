"""A question's options, however its file lists them, and the letter of the right one."""

import re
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

_OPTION_COLUMN = re.compile(
    r"(?:(?:option|choice|answer|op)_?)?([a-j])(?:_?text)?|(?:option|choice|ans|ending|sol)_?(\d{1,2})"
)
_WRONG_ANSWER = re.compile(r"(?:(?:incorrect|wrong)_?answers?|distractors?)_?\d*")


class OptionLayout:
    def __init__(self, table: TableReader, answer: str) -> None:
        self._table, self._answer, self._list = table, answer, table.find(*CHOICES)
        free = [column for column in table.columns if column not in table.intake.placed]
        self.columns = [self._list] if self._list else _option_columns(free)
        self.is_scored = answer == SCORED
        wrong = [] if self.columns else list(filter(_WRONG_ANSWER.fullmatch, free))
        # The file does not say in which order such options are shown, so Foil chooses one.
        self.shuffled = bool(wrong) and not all(
            cells.is_number(row.values.get(answer)) for row in table.sample
        )
        if self.shuffled:
            self.columns = [answer, *wrong]
            table.remark(
                "The right and the wrong answers are offered as options, in an order set by the study's seed."
            )

    def read(self, row: FileRow, question: str) -> tuple[str, tuple[str, ...]]:
        """The right answer, which is a letter if there are options, and the options."""
        if self.is_scored:
            return self._from_scores(row)
        given = row.values.get(self._answer)
        if isinstance(given, list) and len(given) > 1:
            raise Ungradable(self._answer, "lists several right answers.")
        if not (answer := cells.text(row, self._answer)):
            raise Ungradable(self._answer, "is empty. Fill it in, or remove the row.")
        choices, labels = self._choices(row)
        if self.shuffled:
            seed = self._table.intake.seed
            choices = tuple(
                sorted(choices, key=lambda choice: content_key("option", [seed, question, choice]))
            )
            return LETTERS[choices.index(answer)], choices
        if answer in labels:
            return LETTERS[labels.index(answer)], _without_labels(choices)
        return self._letter(answer, choices) if choices else answer, _without_labels(choices)

    def offered(self, row: FileRow) -> tuple[str, ...]:
        """Of a question that has no right answer."""
        return _without_labels(self._choices(row)[0])

    def _choices(self, row: FileRow) -> tuple[tuple[str, ...], list[str]]:
        choices, labels = cells.labelled_list(row, self._list) if self._list else ([], [])
        for column in () if self._list else self.columns:
            choices += (
                cells.text_list(row, column) if column.endswith("s") else [cells.text(row, column)]
            )
        while not self._list and choices and not choices[-1]:
            choices.pop()
        return self._counted(choices), labels

    def _counted(self, choices: list[str]) -> tuple[str, ...]:
        if len(choices) == 1 or len(choices) > len(LETTERS):
            raise Ungradable(
                self._list or "choices", f"has {len(choices)} options. Give 2 to {len(LETTERS)}."
            )
        return tuple(choices)

    def _from_scores(self, row: FileRow) -> tuple[str, tuple[str, ...]]:
        scores, texts = cells.labelled_list(row, SCORED)
        values = [cells.number(score, SCORED) for score in scores]
        if not texts or values.count(max(values)) != 1:
            raise Ungradable(SCORED, "does not single out one right answer.")
        right = values.index(max(values))
        if sorted(text.lower() for text in texts) == ["no", "yes"]:
            return texts[right].lower(), ()
        # Many tasks list the right option first, which would reward a model for its position.
        seed, choices = self._table.intake.seed, self._counted(texts)
        order = tuple(
            sorted(choices, key=lambda choice: content_key("option", [seed, row.line, choice]))
        )
        self._table.remark("The options are put in an order set by the study's seed.")
        return LETTERS[order.index(texts[right])], order

    def _letter(self, answer: str, choices: tuple[str, ...]) -> str:
        letters = LETTERS[: len(choices)]
        if answer in tuple(letters):
            return answer
        if (place := _whole_number(answer)) is not None and (
            first := self._first_place
        ) is not None:
            if first <= place < first + len(choices):
                return letters[place - first]
        elif answer in choices:
            return letters[choices.index(answer)]
        elif (bare := answer.strip("(). ").upper()) in tuple(letters):
            return bare
        elif answer.casefold() in (
            folded := [choice.casefold() for choice in _without_labels(choices)]
        ):
            return letters[folded.index(answer.casefold())]
        raise Ungradable(
            self._answer, f"'{answer[:40]}' is not one of the options A to {letters[-1]}."
        )

    @cached_property
    def _first_place(self) -> int | None:
        """What a whole-number answer counts from, or None where such answers are the options' own text."""
        if self._answer == "true_option" or (self._answer == "label" and "answera" in self.columns):
            return 1
        all_are_text, has_zero, has_last = True, False, False
        for row in self._table:
            try:
                answer, (choices, labels) = cells.text(row, self._answer), self._choices(row)
            except CellError:
                continue
            if choices and answer not in labels and (place := _whole_number(answer)) is not None:
                all_are_text &= answer in choices
                has_zero, has_last = has_zero or place == 0, has_last or place == len(choices)
        if all_are_text:
            return None
        has_zero |= self.columns[0].endswith("0")
        if has_zero != has_last:
            self._table.remark(
                f"The numbers in '{self._table.spelled(self._answer)}' count the options from {int(has_last)}."
            )
            return 0 if has_zero else 1
        raise TableError(
            f"{self._table.name}, column '{self._answer}': these numbers could count the options from 0 or "
            "from 1. Write the answers as letters."
        )


def _without_labels(choices: tuple[str, ...]) -> tuple[str, ...]:
    """Only if every option has its own letter: "A. Lincoln" beside "G. Washington" is a name."""
    labels = [
        re.match(rf"(?:\(?{letter}(?:\)|[.:](?= ))\s*)+(?=\S)", choice, re.IGNORECASE)
        for letter, choice in zip(LETTERS, choices, strict=False)
    ]
    return (
        tuple(label.string[label.end() :] for label in labels if label) if all(labels) else choices
    )


def _whole_number(text: str) -> int | None:
    match = re.fullmatch(r"([0-9]{1,9})(?:[.,]0+)?", text)
    return int(match[1]) if match else None


def _option_columns(columns: list[str]) -> list[str]:
    matches = filter(None, map(_OPTION_COLUMN.fullmatch, columns))
    places = {
        match[0]: ord(match[1]) - ord("a") if match[1] else int(match[2]) for match in matches
    }
    ordered = sorted(places, key=places.__getitem__)
    return ordered if len(ordered) > 1 and places[ordered[1]] - places[ordered[0]] == 1 else []
