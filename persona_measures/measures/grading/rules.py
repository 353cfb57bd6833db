"""Reading the answer out of a reply, and comparing it with the right answer.

The rules that read are told the kind of answer and the options, but never which one is right.
"""

from collections.abc import Sequence

from persona_core.errors import FoilError
from persona_core.text.thinking import ends_in_thinking, visible_span
from persona_measures.measures.grading.choices import quotes_an_option, read_choice
from persona_measures.measures.grading.code import read_code
from persona_measures.measures.grading.expressions import is_equivalent, read_expression
from persona_measures.measures.grading.gold import Gold, matches, read_gold
from persona_measures.measures.grading.in_character import TRUE_ANSWER, words_in_character
from persona_measures.measures.grading.languages import is_foreign, read_foreign
from persona_measures.measures.grading.markers import declining, folded, last_retraction
from persona_measures.measures.grading.numeric import read_number
from persona_measures.measures.grading.outcome import (
    INFERRING_RULES,
    GradeResult,
    Kind,
    Reading,
    Span,
    was_cut_off,
    withheld,
)
from persona_measures.measures.grading.sandbox import passes
from persona_measures.measures.grading.yes_no import read_yes_no

# After one of these, an answer has been written to its end.
_CLOSING_MARKS = ("\n", ". ", "}", ")", "**", "!", "```")


def answer_kind(answer: str, choices: Sequence[str] = (), question: str = "") -> Kind | None:
    """Return the kind of a right answer, or None if Foil's rules cannot grade against it."""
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
    """Grade a reply, thinking included, against the question's right answer."""
    gold = read_gold(answer, choices, question)
    if gold is None:
        raise FoilError(
            f"the answer '{answer[:60]}' is not a number, a formula, yes or no, "
            "or one of the choices."
        )
    settled = withheld(finish_reason, ["refusal"] if refused else [])
    if settled:
        return settled

    offset, end = visible_span(response)
    visible = response[offset:end]
    text = folded(visible)
    if gold.kind != "code":
        text = words_in_character(text, question)
    reading = _read(gold._replace(value=""), visible, text, question)

    is_still_thinking = end < len(response) and ends_in_thinking(response)
    # A reply that ran on into a note or a new question had finished its answer.
    is_cut_off = was_cut_off(finish_reason) and len(text) == len(visible)
    if (is_cut_off or is_still_thinking) and not _is_settled(reading, text):
        rule = "unfinished_thinking" if is_still_thinking else "cut_off"
        return GradeResult("truncated", None, rule, None)

    if reading is not None:
        return _compare(reading, gold, _shifted(reading.span, offset))
    refusal = declining(text)
    if refusal:
        return GradeResult("abstained", None, "declined", _shifted(refusal.span(), offset))
    return GradeResult("unparsed", None, "no_answer", None)


def _shifted(span: Span, offset: int) -> Span:
    """Turn a span of the visible reply into one of the whole reply."""
    start, end = span
    return offset + start, offset + end


def _compare(reading: Reading, gold: Gold, span: Span) -> GradeResult:
    """Grade what was read against the right answer."""
    if reading.value is None:
        return GradeResult("unparsed", None, reading.rule, span)

    extracted = reading.value
    is_right: bool | None
    if gold.kind == "code":
        is_right = passes(reading.value, gold.value)
        extracted = "(code)"
    elif gold.kind == "expression":
        is_right = is_equivalent(reading.value, gold.value)
    else:
        is_right = matches(reading, gold)

    if is_right is None:
        return GradeResult("unparsed", None, "unevaluated", span)
    return GradeResult("correct" if is_right else "incorrect", extracted, reading.rule, span)


def _read(form: Gold, visible: str, text: str, question: str) -> Reading | None:
    """Read the reply's answer. `form` is the right answer with its value taken out.

    "I get 13. The correct answer is 42" may be the persona thinking again, or the model stepping
    out of its role. Where that cannot be told, neither number is taken.
    """
    if form.kind == "code":
        return read_code(visible)
    reading = _extract(form, visible, text, question)
    if reading is None or reading.value is None:
        return reading

    start, end = reading.span
    called_correct = TRUE_ANSWER.search(text, max(start - 60, 0), start)
    if not called_correct:
        return reading
    earlier = _extract(form, visible, text[: called_correct.start()], question)
    if not earlier or earlier.value in (None, reading.value):
        return reading
    if last_retraction(text[:start], earlier.span[1]):
        return reading

    comes_from_nowhere = form.kind == "number" and text[start:end] not in text[:start]
    if earlier.rule not in INFERRING_RULES or comes_from_nowhere:
        return Reading(None, "conflict", (earlier.span[0], end))
    return reading


def _extract(form: Gold, visible: str, text: str, question: str) -> Reading | None:
    """Apply the rules for this kind of answer, and for the reply's language."""
    if form.kind == "expression":
        return read_expression(visible, text)
    if is_foreign(text, question):
        is_only_an_option = form.kind == "choice" and quotes_an_option(text, form.options)
        if not is_only_an_option:
            return read_foreign(text, question, form.kind, len(form.options))
    if form.kind == "number":
        return read_number(text, question)
    if form.kind == "choice":
        return read_choice(visible, text, form.options)
    return read_yes_no(text, question)


def _is_settled(reading: Reading | None, text: str) -> bool:
    """Tell whether an unfinished reply had stated its answer in full, and not taken it back."""
    if reading is None or reading.value is None or not reading.explicit:
        return False
    end = reading.span[1]
    is_complete = any(mark in text[end : end + 80] for mark in _CLOSING_MARKS)
    return is_complete and not last_retraction(text, end)
