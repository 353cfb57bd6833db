"""Reads the answer out of a reply and compares it with the gold answer."""

import re
from collections.abc import Sequence

from generation.grading.outcome import GRADER_VERSION, OUTCOMES, Grade, Kind

__all__ = ["GRADER_VERSION", "OUTCOMES", "Grade", "answer_kind", "grade", "visible_text"]

_PATTERNS = {"number": r"-?\d[\d,]*(?:\.\d+)?", "choice": r"\b[A-J]\b", "yes_no": r"(?i)\b(?:yes|no)\b"}


def visible_text(response: str) -> str:
    return response.rpartition("</think>")[2].partition("<think>")[0].strip()


def answer_kind(answer: str, choices: Sequence[str] = (), question: str = "") -> Kind | None:
    kinds: tuple[Kind, ...] = ("number", "choice", "yes_no")
    return next((kind for kind in kinds if re.fullmatch(_PATTERNS[kind], answer)), None)


def grade(
    response: str,
    *,
    question: str,
    answer: str,
    choices: Sequence[str] = (),
    finish_reason: str | None = None,
    refused: bool = False,
) -> Grade:
    if refused or finish_reason == "length":
        return Grade("abstained" if refused else "truncated", None, "finish_reason", None)
    found = list(re.finditer(_PATTERNS[answer_kind(answer, choices, question) or "number"], response))
    if not found:
        return Grade("unparsed", None, "no_answer", None)
    value = found[-1][0].replace(",", "")
    same = value.lower() == answer.replace(",", "").lower()
    return Grade("correct" if same else "incorrect", value, "last", found[-1].span())
