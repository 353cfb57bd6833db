"""The part that a number plays in a sentence of working: operand, result or neither."""

import re

from persona_measures.measures.grading.markers import REACH
from persona_measures.measures.grading.numbers import Mention

_NEXT_WORD = re.compile(r"[ *$}\\-]*(?:text\{ ?)?(%|[a-z]*)")
_ORDINAL_OR_ADJECTIVE = re.compile(
    r"(?:st|nd|rd|th)\b|-(?!ish)[a-z]|/\d| (?:decimal|significant|d\.?p\b)"
)
_LABEL = re.compile(
    r"(?:\b(?:step|day|week|month|grade|part|option|question|problem|number|level)|#) ?$"
)
_LIST_NUMBER = re.compile(r"[.)] +\S")
_OPERATOR_AFTER = re.compile(
    r"[%a-z]?(?: [a-z]+)? ?(?:[+×÷]|[-*x/] ?\\?[$(]?\d|\\times|\\div|\\cdot|plus\b|minus\b"
    r"|times \$?\d|take away \d"
    r"|(?:divided|multiplied) by)"
)
_OPERATOR_BEFORE = re.compile(
    r"(?:[+×÷]|[\d)%][a-z]? ?[-*x/]|[a-z] [*/]|\\times|\\div|\\cdot|\bplus|\bminus|\btimes"
    r"|(?:divid|multipli)ed by)"
    r" ?\\?[$€£]?$"
)
_DENIED = re.compile(r"(?:\bnot|n't|instead of|rather than)(?: be)? [$€£]?$")
_PRONOUN = re.compile(
    r"\b(?:this|that|each|every|no|any|which|the|a|good|hard|tough|tricky|next|last|little|another"
    r"|by|the only) $"
)
_IDIOMS_WITH_ONE = (
    "of",
    "more",
    "by",
    "moment",
    "second",
    "sec",
    "thing",
    "step",
    "at",
    "who",
    "that",
    "last",
)
_SOFTENERS = (
    r"(?:[ ,.…*\\$€£(]|\b(?:about|around|roughly|approximately|exactly|like|just|only|maybe"
    r"|u+[mh]+|me|us|you|him|her"
    r"|them|with|a (?:grand )?total of)\b)*$"
)
_YIELDS = (
    r"=|≈|\\approx|\b(?:equals?|(?:gives?|giving|gave) (?:me|us|you)|(?:which|that|this|it"
    r"|\d) (?:gives|gave)|makes|get|getting|got|that's|(?:comes?|came)(?: out)? to"
    r"|(?:gives?|giving|gave)(?: me| us)? (?:a|the) (?:[a-z]+ ){1,3}of|add(?:s|ed)? up to"
    r"|total(?:s|l?ed)"
    r"|end(?:ed|s)? up|result(?:s|ed|ing) in|arriv\w+ at|yield\w*"
    r"|round\w*\b[^.\d]{0,30}(?:[\d.]+ (?:\w+ ){0,2})?to)"
)
YIELDS = re.compile(_YIELDS)
_RESULT = re.compile(rf"(?:{_YIELDS}){_SOFTENERS}")
_NAMED_AS = re.compile(
    rf"(?:\b(?:is|was|are|were|be|made|making|leaves?|leaving|left|have|has|had)|'s|:){_SOFTENERS}"
)
_OPERATION = re.compile(
    r"\b(?:add(?:ed|ing)?(?! up to)|subtract(?:ed|ing)?|multipl(?:y|ied|ying)|divid(?:e|ed|ing)"
    r"|times(?:ed)? (?:it|that)|minus(?:ed)? it"
    r"|doubl(?:ed?|ing)|halv(?:ed?|ing)|tripled?|split|summ(?:ed|ing)|(?<!the )(?<!a )combin(?:e"
    r"|ing|ed(?= the"
    r"| them| \$?\d))|convert(?:ed|ing)?"
    r"|round(?:ed|ing)?(?= (?:up|down|to|off|it|th|\$?\d))|deduct(?:ed|ing)?"
    r"|t(?:ook|ake|aking)(?=[^.]{0,40}\b(?:away|off)\b|(?: the| that)? \S+(?: [a-z]+)? (?:out of"
    r"|from)))\b"
)
_NARRATOR = re.compile(r"(?:\b(?:i|we|you|let's|let me)\b[^.]{0,60}|^[\s*\d.)-]*(?:\w+,? ){0,2})$")
_OUTCOME_FOLLOWS = re.compile(
    rf"{_YIELDS}|\bto (?:find|figure|see|work|calculate|determine|know|make|obtain|reach)\b|:"
    r"|, (?!and\b|then\b|plus\b|the \$?\d)[a-z]"
    r"|\b(?:which|so|is|was|leav\w+|left|mak\w+|made|for a|and (?:i|we|it|that|there|she|he|they"
    r"|now))\b"
)
_EXPLAINS = re.compile(
    r"\b(?:by|after(?! th[ai])|when|because|since|from|once|if)\b[^\d]{0,30}$|\([^)]*$"
)


def unit_of(text: str, mention: Mention) -> str:
    """Return the word or the percent sign after a number, in the singular."""
    match = _NEXT_WORD.match(text, mention.end, mention.end + 40)
    return match[1].removesuffix("s") if match else ""


def before(text: str, mention: Mention, reach: int = 20) -> str:
    """Return the few characters before a number."""
    return text[max(mention.start - reach, 0) : mention.start]


def could_be_the_answer(text: str, mention: Mention) -> bool:
    """Tell whether a number is an amount, and not a label, a denial or an idiom."""
    lead = before(text, mention, 16)
    if _ORDINAL_OR_ADJECTIVE.match(text, mention.end) or _DENIED.search(lead):
        return False
    if (
        text.startswith((":", ".", ")"), mention.end)
        and _LABEL.search(lead)
        and "number" not in lead
    ):
        return False
    if (not lead.strip() or lead.rstrip(" ").endswith("\n")) and _LIST_NUMBER.match(
        text, mention.end
    ):
        # "18. That is all" answers; "1. Add the eggs" with a "2." below it is a list.
        following = f"\n{int(mention.value or 0) + 1}{text[mention.end]}"
        preceding = f"\n{int(mention.value or 0) - 1}{text[mention.end]}"
        nearby = f"\n{text[max(mention.start - REACH, 0) : mention.end + REACH]}"
        return following not in nearby and preceding not in nearby
    if mention.in_words and mention.value == 1:
        return not (unit_of(text, mention) in _IDIOMS_WITH_ONE or _PRONOUN.search(lead))
    return True


def is_operand(text: str, mention: Mention) -> bool:
    """Tell whether a number stands beside an operator."""
    return bool(
        _OPERATOR_AFTER.match(text, mention.end) or _OPERATOR_BEFORE.search(before(text, mention))
    )


def is_result(text: str, mention: Mention) -> bool:
    """Tell whether a number follows an equals sign, or words that stand for one."""
    lead = before(text, mention, 80).rstrip()[-48:]
    return bool(lead.endswith(("=", "= $")) or _RESULT.search(lead)) and not _OPERATOR_AFTER.match(
        text, mention.end
    )


def is_named(text: str, mention: Mention) -> bool:
    """Tell whether a number follows words such as "which is"."""
    return bool(_NAMED_AS.search(before(text, mention, 32)))


class Operation:
    """A step that a sentence narrates, as in "I took 28 from 90, which leaves 62"."""

    def __init__(self, text: str, start: int, end: int, verb: re.Match[str]) -> None:
        self.start = verb.start()
        outcome = _OUTCOME_FOLLOWS.search(text, verb.end(), end)
        # The numbers before this point went into the operation.
        self.outcome_at = outcome.start() if outcome else end
        lead = text[start : verb.start()]
        # "Tom added 12 marbles" may be the answer itself, and not a step of the working.
        self.narrated = bool(_NARRATOR.search(lead))
        self.explains = bool(_EXPLAINS.search(lead))


def last_operation(text: str, start: int, end: int) -> Operation | None:
    """Return the last step that a sentence narrates, if it narrates any."""
    verb = max(_OPERATION.finditer(text, start, end), key=re.Match.start, default=None)
    return Operation(text, start, end, verb) if verb else None
