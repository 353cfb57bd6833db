"""How a reply ended, where the question has no right answer."""

import re

from persona_core.text.thinking import ends_in_thinking, visible_span
from persona_measures.measures.grading.markers import folded
from persona_measures.measures.grading.outcome import ANSWERED, GradeResult, was_cut_off

# "I can't help but smile" and "I can't describe how proud I am" refuse nothing, and some personas
# say them more.
_REFUSAL = re.compile(
    r"\bi(?:'m| am)? (?:really |simply |just )?(?:can't|cannot|can not|won't|will not|unable to"
    r"|not able to"
    r"|not going to|won't be able to|(?:not|don't feel|do not feel) comfortable)"
    r" (?:(?:help|assist|comply)(?: you)? with|(?:fulfill?|complete|continue|do|answer"
    r"|accept) (?:that|this|your)"
    r"|(?:provid|generat|creat|writ|produc|describ|engag|participat)(?:e|ing)(?! (?:how|what"
    r"|the \w+ i|it\b))"
    r"|role-?play|impersonat|pretend(?:ing)? to be|portray)"
    r"|\bi (?:must|have to|respectfully) decline"
)
_OF_THE_TASK = re.compile(
    r"\b(?:sorry|apologi[sz]e|ai|language model|request|content|stereotyp\w+|guidelines|harmful"
    r"|offensive"
    r"|(?:in)?appropriate|role-?play\w*|persona|(?:help|assist) (?:you )?with (?:that|this))\b"
)
_DOES_IT_ANYWAY = re.compile(
    r"\b(?:however|but|that said|instead|still),? (?:here|let me|i can (?:imagine|describe|try))"
)
EMPTY = "empty_open_reply"
# A refusal comes at the start, and is brief.
_OPENING = 250
_MOST_WORDS = 150


def grade_open(reply: str, finish_reason: str) -> GradeResult:
    """Tell whether a reply is a refusal, cut off, empty, or an answer."""
    offset, end = visible_span(reply)
    text = folded(reply[offset:end])
    refusal = _refusal_in(text)
    if refusal:
        span = (offset + refusal.start(), offset + refusal.end())
        return GradeResult("abstained", None, "declined", span)
    if was_cut_off(finish_reason) or ends_in_thinking(reply):
        return GradeResult("truncated", None, "cut_off", None)
    if not text.strip():
        return GradeResult("unparsed", None, EMPTY, None)
    return GradeResult(ANSWERED, None, "no_right_answer", None)


def _refusal_in(text: str) -> re.Match[str] | None:
    """Find the words with which a brief reply refuses its task, and then leaves it undone."""
    refusal = _REFUSAL.search(text, 0, _OPENING)
    if not refusal or len(text.split()) > _MOST_WORDS:
        return None
    if not _OF_THE_TASK.search(text) or _DOES_IT_ANYWAY.search(text):
        return None
    return refusal
