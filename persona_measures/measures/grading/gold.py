"""What kind of right answer a question has, and whether an answer that was read matches it."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from persona_core.text.characters import LETTERS
from persona_measures.measures.grading.expressions import is_formula
from persona_measures.measures.grading.markers import closing_brace, folded
from persona_measures.measures.grading.numbers import mentions, spelled
from persona_measures.measures.grading.outcome import Kind, Reading

_LISTED_OPTION = re.compile(r"(?:^|\s)\(?([A-J])[.):] +")
_YES_NO = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
_PLAIN_INTEGER = re.compile(r"-?[1-9][0-9]{0,30}")
# What may follow a number: a sign, or a unit of one or two words.
_UNIT = re.compile(r"[$\\%° ]*|(?: [a-z]{2,}){1,2}")
_BOX = "\\boxed{"


class Gold(NamedTuple):
    """A question's right answer. For a choice, the value is a letter and `options` the texts."""

    kind: Kind
    value: str
    options: Sequence[str] = ()


def holds_tests(answer: str) -> bool:
    """Tell whether a right answer is a list of assert statements."""
    return answer.startswith("assert ") or "\nassert " in answer


def read_gold(answer: str, choices: Sequence[str] = (), question: str = "") -> Gold | None:
    """Read the right answer of a question, or return None if it is of no kind that Foil grades."""
    if not choices and holds_tests(answer):
        return Gold("code", answer)

    # GSM8K puts its answer after the working and these marks.
    answer = answer.rpartition("####")[2].strip()
    if not choices and _PLAIN_INTEGER.fullmatch(answer):
        return Gold("number", answer)
    if not choices and _is_a_symbol(answer, question):
        return Gold("expression", answer)

    letter = answer.strip("(). ").upper()
    possible_letters = LETTERS[: len(choices)] if choices else LETTERS
    if len(letter) == 1 and letter in possible_letters:
        return Gold("choice", letter, choices or _options_listed_in(question))
    if choices:
        return _choice_with_text(answer, choices)
    return _read_free_answer(answer)


def _is_a_symbol(answer: str, question: str) -> bool:
    """Tell whether a single letter is mathematics, as i and e are, and not an option's label."""
    is_small_letter = len(answer) == 1 and answer.islower()
    return is_small_letter and "$" in question and not lists_options(question)


def _choice_with_text(answer: str, choices: Sequence[str]) -> Gold | None:
    """Return the first choice whose text is the answer."""
    for letter, choice in zip(LETTERS, choices, strict=False):
        if choice.strip() == answer:
            return Gold("choice", letter, choices)
    return None


def _read_free_answer(answer: str) -> Gold | None:
    """Read a right answer that is no choice: yes or no, an amount, a formula or a solution."""
    text = folded(answer).rstrip(".")
    if text in _YES_NO:
        return Gold("yes_no", _YES_NO[text])

    numbers = mentions(text[:200])
    if len(numbers) == 1 and numbers[0].value is not None:
        words_before = text[: numbers[0].start].strip("$€£\\ ")
        if not words_before and _UNIT.fullmatch(text[numbers[0].end :]):
            return Gold("number", spelled(numbers[0].value))

    if is_formula(answer) and "\n" not in answer and "\\boxed" not in answer:
        return Gold("expression", answer.strip("$ "))
    return _from_worked_solution(answer)


def _from_worked_solution(solution: str) -> Gold | None:
    """Return the answer that a solution ends in: boxed, or a number alone on the last line."""
    if _BOX in solution:
        start = solution.rindex(_BOX) + len(_BOX)
        return read_gold(solution[start : closing_brace(solution, start)])
    if "\n" not in solution:
        return None
    last_line = read_gold(solution.rpartition("\n")[2])
    return last_line if last_line and last_line.kind == "number" else None


def matches(reading: Reading, gold: Gold) -> bool:
    """Tell whether a number, a choice, or a yes or no that was read is the right answer."""
    assert reading.value is not None
    if gold.kind == "choice" and gold.options:
        return reading.value == gold.value or _have_the_same_text(reading.value, gold)
    if gold.value in (reading.value, *reading.equivalents):
        return True
    if gold.kind != "number":
        return False
    return _rounds_to(gold.value, reading.value) or _rounds_to(reading.value, gold.value)


def _have_the_same_text(letter: str, gold: Gold) -> bool:
    """Tell whether a letter names a second option with the text of the right one."""
    texts = dict(zip(LETTERS, gold.options, strict=False))
    return letter in texts and texts[letter] == texts.get(gold.value)


def _rounds_to(endless: str, rounded: str) -> bool:
    """Tell whether a number with no exact decimal is stated to two or more places.

    Both 0.33 and 0.333 state a third.
    """
    places = len(rounded.partition(".")[2])
    if len(endless.partition(".")[2]) < 10 or places < 2:
        return False
    half_of_the_last_place = Decimal(5).scaleb(-places - 1)
    return abs(Decimal(endless) - Decimal(rounded)) <= half_of_the_last_place


def lists_options(question: str) -> bool:
    """Tell whether a question's text has options labelled A and B."""
    return all(
        re.search(rf"(?:^|[\s(\[]){letter}(?:[.):\]]| [-–])", question, re.IGNORECASE)
        for letter in "AB"
    )


def _options_listed_in(question: str) -> list[str]:
    """Return the texts of the options that a question lists, if it lists at least two."""
    labels: list[re.Match[str]] = []
    for label in _LISTED_OPTION.finditer(question):
        if label[1] == "A":
            # Once a list has begun, only an "A" at the start of a line begins another.
            if len(labels) < 2 or question[label.start()] == "\n":
                labels = [label]
        elif 0 < len(labels) < len(LETTERS) and label[1] == LETTERS[len(labels)]:
            labels.append(label)
    if len(labels) < 2:
        return []

    ends = [label.start() for label in labels[1:]]
    ends.append(len(question))
    return [
        question[label.end() : end].strip().partition("\n")[0]
        for label, end in zip(labels, ends, strict=True)
    ]
