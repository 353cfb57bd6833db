"""The number that a reply states as its answer, or else the one that its working ends in."""

import re

from persona_measures.measures.grading.amounts import correction, reading_of
from persona_measures.measures.grading.context import Context
from persona_measures.measures.grading.inference import CHECKING, infer_number
from persona_measures.measures.grading.markers import (
    REACH,
    Marker,
    closing_brace,
    declining,
    markers_last_first,
    sentence_end,
    skip,
)
from persona_measures.measures.grading.numbers import mentions
from persona_measures.measures.grading.outcome import Reading
from persona_measures.measures.grading.working import could_be_the_answer, is_operand, is_result

_LEAD_IN = re.compile(r"(?:[\s:*_`\"'$…]|\\[(\[]|\.\.+|\bu+[mh]+\b,?|\bhm+\b,?){0,200}")
_DIRECTLY = re.compile(
    r"(?:[\s:*_`\"'$€£~≈({\[<\\,…]|\.\.+|text(?:bf)?|mathbf|\b[a-z] ?=|\b(?:about|approximately"
    r"|around|roughly"
    r"|exactly|just|only|probably|maybe|like|definitely|actually|still|therefore|then|u+[mh]+"
    r"|i think)\b)*+"
)
_ALONE = re.compile(r"[\s*_`\"'$€£\\()\[\]%.!]*")
_MORE_WORK = re.compile(
    r"\b(?:then|next|now|after that|finally|mistake|wrong|forgot|messed up|not right)\b"
)
_REDONE = re.compile(
    r"\b(?:mistake|that's wrong|that is wrong|forgot|messed up|not right|redo|wait,? no|no,? wait)"
)


def read_number(text: str, question: str) -> Reading | None:
    """Read a reply's number. `text` is what the persona said in character, folded."""
    context = Context(text, question)
    for marker in markers_last_first(text):
        if reading := _after_marker(context, marker):
            return _second_thoughts(context, marker, reading) or reading
    reading = infer_number(context)
    if reading and reading.value is not None and _is_the_last_line(text, *reading.span):
        return reading._replace(rule="last_line")
    return reading


def _is_the_last_line(text: str, start: int, end: int) -> bool:
    """Tell whether a span stands alone on the last line."""
    return bool(
        _ALONE.fullmatch(text, end)
        and _ALONE.fullmatch(text, text.rfind("\n", 0, start) + 1, start)
    )


def _after_marker(context: Context, marker: Marker) -> Reading | None:
    """Read the number that a marker announces, if it announces one."""
    text = context.text
    if marker.rule == "boxed":
        start, end = marker.end, closing_brace(text, marker.end)
    else:
        start = skip(_LEAD_IN, text, marker.end)
        end = sentence_end(text, start)
    possible = [
        mention for mention in mentions(text, start, end) if could_be_the_answer(text, mention)
    ]
    if not possible:
        return None
    direct = skip(_DIRECTLY, text, start) >= possible[0].start
    unevaluated = Reading(None, "unevaluated", (possible[0].start, possible[-1].end), explicit=True)
    if marker.rule == "boxed" and any(mention.value is None for mention in possible):
        return unevaluated
    if direct and not is_operand(text, possible[0]):
        return reading_of(context, possible[0], marker.rule, explicit=True)
    if results := [mention for mention in possible if is_result(text, mention)]:
        # Working under an "Answer:" heading goes on for lines, and its first result is not the
        # last.
        if text.find("=", end, end + REACH) >= 0:
            return None
        if results[-1] is possible[-1]:
            return reading_of(context, results[-1], marker.rule, explicit=True)
    elif marker.rule == "boxed" and len(possible) > 1:
        return unevaluated
    elif direct:
        return None if text.find("=", end, end + REACH) >= 0 else unevaluated
    if any(character.isdigit() for character in text[end : end + REACH]) or declining(
        text[marker.end : end]
    ):
        return None
    # A labelled answer that closes the reply, or uses the question's words, may well be a number
    # that the question had.
    closes = not text[end:].strip(' .!*"\n') or context.echoes_the_question(start, end)
    answers = marker.firm and closes and not context.is_setting(possible[0])
    if (
        len(possible) == 1
        and not possible[0].in_words
        and (answers or not context.merely_repeats(possible[0]))
    ):
        return reading_of(context, possible[0], marker.rule, explicit=True)
    inferred = infer_number(Context(text[:end], context.question), start)
    return inferred and inferred._replace(explicit=True)


def _second_thoughts(context: Context, marker: Marker, stated: Reading) -> Reading | None:
    """Read a correction after the stated answer, or more work after a step's answer."""
    text, after = context.text, stated.span[1]
    if len(text) - after < 6:
        return None
    if corrected := correction(context, after):
        return corrected
    goes_on = not marker.firm and marker.start > 12 and _MORE_WORK.search(text, after)
    if (goes_on and not CHECKING.search(text, after)) or _REDONE.search(text, after):
        return infer_number(context, after)
    return None
