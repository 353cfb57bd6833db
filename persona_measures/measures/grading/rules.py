"""Reads the answer out of a reply and compares it with the gold answer.

Extractors never see the gold.
"""

from collections.abc import Sequence

from persona_core.errors import FoilError
from persona_core.text.thinking import ends_in_thinking, visible_span
from persona_measures.measures.grading.choices import quotes_an_option, read_choice
from persona_measures.measures.grading.code import read_code
from persona_measures.measures.grading.expressions import is_equivalent, read_expression
from persona_measures.measures.grading.gold import Gold, matches, read_gold
from persona_measures.measures.grading.languages import is_foreign, read_foreign
from persona_measures.measures.grading.markers import declining, folded, last_retraction
from persona_measures.measures.grading.numeric import read_number
from persona_measures.measures.grading.outcome import (
    INFERRING_RULES,
    GradeResult,
    Kind,
    Reading,
    was_cut_off,
    withheld,
)
from persona_measures.measures.grading.own_words import TRUE_ANSWER, own_words
from persona_measures.measures.grading.sandbox import passes
from persona_measures.measures.grading.yes_no import read_yes_no


def answer_kind(answer: str, choices: Sequence[str] = (), question: str = "") -> Kind | None:
    gold = read_gold(answer, choices, question)
    return gold.kind if gold else None


def grade(
    response: str,
    *,
    question: str,
    answer: str,
    choices: Sequence[str] = (),
    finish_reason: str | None = None,
    refused: bool = False,
) -> GradeResult:
    gold = read_gold(answer, choices, question)
    if gold is None:
        raise FoilError(
            f"the answer '{answer[:60]}' is not a number, a formula, yes or no, or one of the "
            "choices."
        )
    if outcome := withheld(finish_reason, ["refusal"] * refused):
        return outcome
    offset, end = visible_span(response)
    visible = response[offset:end]
    text = folded(visible) if gold.kind == "code" else own_words(folded(visible), question)
    reading = _read(gold._replace(value=""), visible, text, question)
    thinking = end < len(response) and ends_in_thinking(response)
    # A reply that ran on into a note or a new question had finished its own answer.
    cut_off = was_cut_off(finish_reason) and len(text) == len(visible)
    if (cut_off or thinking) and not _is_settled(reading, text):
        return GradeResult(
            "truncated", None, "unfinished_thinking" if thinking else "cut_off", None
        )
    if reading is None:
        if declined := declining(text):
            return GradeResult(
                "abstained", None, "declined", (offset + declined.start(), offset + declined.end())
            )
        return GradeResult("unparsed", None, "no_answer", None)
    span = (offset + reading.span[0], offset + reading.span[1])
    if reading.value is None:
        return GradeResult("unparsed", None, reading.rule, span)
    if gold.kind == "code":
        return GradeResult(
            "correct" if passes(reading.value, gold.value) else "incorrect",
            "(code)",
            reading.rule,
            span,
        )
    right = (
        is_equivalent(reading.value, gold.value)
        if gold.kind == "expression"
        else matches(reading, gold)
    )
    if right is None:
        return GradeResult("unparsed", None, "unevaluated", span)
    return GradeResult("correct" if right else "incorrect", reading.value, reading.rule, span)


def _read(form: Gold, visible: str, text: str, question: str) -> Reading | None:
    if form.kind == "code":
        return read_code(visible)
    reading = _extract(form, visible, text, question)
    if reading is None or reading.value is None:
        return reading
    # "I get 13. The correct answer is 42" may be the persona thinking again, or the model stepping
    # out of its role.
    true_answer = TRUE_ANSWER.search(text, max(reading.span[0] - 60, 0), reading.span[0])
    own = true_answer and _extract(form, visible, text[: true_answer.start()], question)
    if (
        not own
        or own.value in (None, reading.value)
        or last_retraction(text[: reading.span[0]], own.span[1])
    ):
        return reading
    unheard_of = form.kind == "number" and text[slice(*reading.span)] not in text[: reading.span[0]]
    committed = own.rule not in INFERRING_RULES or unheard_of
    return Reading(None, "conflict", (own.span[0], reading.span[1])) if committed else reading


def _extract(form: Gold, visible: str, text: str, question: str) -> Reading | None:
    if form.kind == "expression":
        return read_expression(visible, text)
    if is_foreign(text, question) and not (
        form.kind == "choice" and quotes_an_option(text, form.options)
    ):
        return read_foreign(text, question, form.kind, len(form.options))
    if form.kind == "number":
        return read_number(text, question)
    return (
        read_choice(visible, text, form.options)
        if form.kind == "choice"
        else read_yes_no(text, question)
    )


def _is_settled(reading: Reading | None, text: str) -> bool:
    """A reply that was cut off counts only if it had stated its answer in full, and was not taking
    it back.
    """
    if reading is None or reading.value is None or not reading.explicit:
        return False
    rest = text[reading.span[1] :]
    ended = any(mark in rest[:80] for mark in ("\n", ". ", "}", ")", "**", "!", "```"))
    return ended and not last_retraction(text, reading.span[1])
