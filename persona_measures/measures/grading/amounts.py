"""Turning the number that was picked out into a reading, unless the reply leaves a choice open."""

import re
from fractions import Fraction

from persona_measures.measures.grading.context import Context
from persona_measures.measures.grading.markers import last_retraction, sentence_end, skip
from persona_measures.measures.grading.numbers import Mention, Value, mentions, spelled
from persona_measures.measures.grading.outcome import Reading
from persona_measures.measures.grading.working import (
    before,
    could_be_the_answer,
    is_operand,
    unit_of,
)

_JOINED = re.compile(
    r"%?(?P<unit> [a-z]+)?[ ,.?…*$(]*(?P<word>or|or maybe|or perhaps|or is it|maybe|to|[-–]"
    r"|which is|that is|that's|\()"
    r" ?(?:about |approximately )?[ *$€£]*"
)
_LISTED = re.compile(r"(?: ?[,;] ?| and | )\$?-?[\d.]+(?:[,;] ?[\d.]+)*[.*$} ]*(?:\n|\Z)")
_CORRECTED = re.compile(
    r"(?:[\s,.!:*…—–-]|\b(?:no|oh|wait|sorry|actually|i think|i meant?|make that|it's|it is"
    r"|it should be"
    r"|it must be|that should be|that's|(?P<doubt>maybe|perhaps|is it|could it be|it might be"
    r"|it could be))\b|[$€£])*+"
)
_KEEPS_IT = re.compile(r"\b(?:stick\w*|stay\w*|keep\w*|go\w*) (?:with|to)\b|never ?mind|\bnah\b")
# Between the units of money, time, length and weight, and the dozen.
_CONVERSION_FACTORS = (3, 7, 10, 12, 16, 24, 60, 100, 1000, 3600)


def reading_of(context: Context, mention: Mention, rule: str, *, explicit: bool = False) -> Reading:
    """Return the reading of a number, with its other spellings, or a hedge if it has a rival."""
    text, span = context.text, (mention.start, mention.end)
    if mention.value is None:
        return Reading(None, "unevaluated", span, explicit)
    if explicit and (listed := _LISTED.match(text, mention.end)):
        return Reading(None, "hedge", (mention.start, listed.end()), explicit)
    equivalents: list[Value] = []
    if _JOINED.match(text, mention.end) or text.endswith(
        ("between ", "between $"), 0, mention.start
    ):
        for other in mentions(text, mention.end, mention.end + 60, most=1):
            if is_the_same_amount(text, mention, other):
                if context.fits(other) and not context.fits(mention):
                    mention, other, span = other, mention, (other.start, other.end)
                equivalents.append(other.value or 0)
            elif is_undecided(text, mention, other):
                return Reading(None, "hedge", (mention.start, other.end), explicit)
    value = mention.value or 0
    if unit_of(text, mention) in ("%", "percent"):
        equivalents.append(Fraction(value, 100))
    # Where the question counts in millions, its right answer may too.
    if (
        mention.scale > 1
        and text[mention.start : mention.end].rpartition(" ")[2] in context.question
    ):
        equivalents.append(Fraction(value, mention.scale))
    return Reading(spelled(value), rule, span, explicit, tuple(map(spelled, equivalents)))


def is_the_same_amount(text: str, first: Mention, second: Mention) -> bool:
    """Tell whether two numbers are one amount, as in "145 cents or $1.45"."""
    if not first.value or not second.value or not _JOINED.fullmatch(text, first.end, second.start):
        return False
    units = [before(text, each, 1).strip(" (*") or unit_of(text, each) for each in (first, second)]
    if "" in units or units[0] == units[1] or units[0] in ("or", "which", "that"):
        return False
    ratio = Fraction(first.value) / second.value
    return max(ratio, 1 / ratio) in _CONVERSION_FACTORS


def is_undecided(text: str, first: Mention, second: Mention) -> bool:
    """Tell whether two numbers are alternatives, as in "18 or 20"."""
    if (
        first.value is None
        or second.value is None
        or second.value in (first.value, first.value * 100)
    ):
        return False
    if text.endswith(("between ", "between $"), 0, first.start):
        return True
    joined = _JOINED.fullmatch(text, first.end, second.start)
    if (
        not joined
        or joined["word"] in ("which is", "that is", "that's", "(")
        or "/" in text[first.start : second.end]
    ):
        return False
    if (joined["word"] == "to" and joined["unit"]) or text.endswith(
        (" of ", " of $"), 0, first.start
    ):
        return False
    if "approximately" in joined[0] or "about" in joined[0]:
        return False
    return not joined["unit"] or unit_of(text, second) in ("", unit_of(text, first))


def correction(context: Context, start: int) -> Reading | None:
    """Read a bare "no, wait, 20" after an answer. "Wait, maybe 20?" leaves both standing."""
    text = context.text
    if not (retraction := last_retraction(text, start)):
        return None
    position = skip(_CORRECTED, text, retraction.end())
    following = mentions(text, position, position + 80)
    if not following or following[0].start != position or is_operand(text, following[0]):
        return None
    if not could_be_the_answer(text, following[0]) or context.merely_repeats(following[0]):
        return None
    rest = text[sentence_end(text, following[0].end) :]
    if any(character.isdigit() for character in rest) or _KEEPS_IT.search(rest):
        return None
    doubted = _CORRECTED.match(text, retraction.end(), position)
    if (
        doubted
        and doubted["doubt"]
        and not re.search(r"\bno\b|wrong|mistake", text[start:position])
    ):
        return Reading(None, "hedge", (following[0].start, following[0].end))
    return reading_of(context, following[0], "correction", explicit=True)
