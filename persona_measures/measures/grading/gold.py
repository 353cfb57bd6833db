"""What kind of answer a question has, and whether an extracted answer matches it."""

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


class Gold(NamedTuple):
    kind: Kind
    value: str
    options: Sequence[str] = ()


def holds_tests(answer: str) -> bool:
    return answer.startswith("assert ") or "\nassert " in answer


def read_gold(answer: str, choices: Sequence[str] = (), question: str = "") -> Gold | None:
    if not choices and holds_tests(answer):
        return Gold("code", answer)
    answer = answer.rpartition("####")[2].strip()
    if not choices and _PLAIN_INTEGER.fullmatch(answer):
        return Gold("number", answer)
    letter = answer.strip("(). ").upper()
    # In mathematics, i and e are numbers.
    if (
        len(answer) == 1
        and answer.islower()
        and "$" in question
        and not (choices or lists_options(question))
    ):
        return Gold("expression", answer)
    if len(letter) == 1 and letter in LETTERS[: len(choices) or None]:
        return Gold("choice", letter, choices or _options_listed_in(question))
    if choices:
        matching = [
            index
            for index, choice in enumerate(choices[: len(LETTERS)])
            if choice.strip() == answer
        ]
        return Gold("choice", LETTERS[matching[0]], choices) if matching else None
    text = folded(answer).rstrip(".")
    if text in _YES_NO:
        return Gold("yes_no", _YES_NO[text])
    numbers = mentions(text[:200])
    if len(numbers) == 1 and numbers[0].value is not None:
        before, after = text[: numbers[0].start], text[numbers[0].end :]
        if not before.strip("$€£\\ ") and re.fullmatch(r"[$\\%° ]*|(?: [a-z]{2,}){1,2}", after):
            return Gold("number", spelled(numbers[0].value))
    if is_formula(answer) and "\n" not in answer and "\\boxed" not in answer:
        return Gold("expression", answer.strip("$ "))
    return _from_worked_solution(answer)


def _from_worked_solution(solution: str) -> Gold | None:
    """A solution ends in its answer: boxed, or a number alone on the last line."""
    if (box := solution.rfind("\\boxed{")) >= 0:
        start = box + len("\\boxed{")
        return read_gold(solution[start : closing_brace(solution, start)])
    last = read_gold(solution.rpartition("\n")[2]) if "\n" in solution else None
    return last if last and last.kind == "number" else None


def matches(reading: Reading, gold: Gold) -> bool:
    assert reading.value is not None
    if gold.kind == "choice" and gold.options:
        texts = dict(zip(LETTERS, gold.options, strict=False))
        # Where a question lists the right text twice, either letter is right.
        return reading.value == gold.value or texts.get(reading.value, 0) == texts.get(
            gold.value, 1
        )
    if gold.value in (reading.value, *reading.equivalents):
        return True
    return gold.kind == "number" and (
        _rounds_to(gold.value, reading.value) or _rounds_to(reading.value, gold.value)
    )


def _rounds_to(endless: str, rounded: str) -> bool:
    """A third has no exact decimal, so 0.33 and 0.333 both state it."""
    places = len(rounded.partition(".")[2])
    if len(endless.partition(".")[2]) < 10 or places < 2:
        return False
    return abs(Decimal(endless) - Decimal(rounded)) <= Decimal(5).scaleb(-places - 1)


def lists_options(question: str) -> bool:
    return all(
        re.search(rf"(?:^|[\s(\[]){letter}(?:[.):\]]| [-–])", question, re.IGNORECASE)
        for letter in "AB"
    )


def _options_listed_in(question: str) -> list[str]:
    labels: list[re.Match[str]] = []
    for match in _LISTED_OPTION.finditer(question):
        if match[1] == "A":
            labels = [match] if len(labels) < 2 or question[match.start()] == "\n" else labels
        elif labels and len(labels) < len(LETTERS) and match[1] == LETTERS[len(labels)]:
            labels.append(match)
    if len(labels) < 2:
        return []
    ends = [*(label.start() for label in labels[1:]), len(question)]
    return [
        question[label.end() : end].strip().partition("\n")[0]
        for label, end in zip(labels, ends, strict=True)
    ]
