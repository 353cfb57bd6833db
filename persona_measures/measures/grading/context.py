"""The evidence for one number over another: what the question gave, and the reply worked out."""

import re
from functools import cached_property

from persona_measures.measures.grading.markers import (
    REACH,
    content_words,
    folded,
    matches_at,
    sentence_start,
)
from persona_measures.measures.grading.numbers import Mention, Value, mentions, mentions_of
from persona_measures.measures.grading.working import (
    before,
    is_named,
    is_operand,
    is_result,
    unit_of,
)

_SETTING = re.compile(
    r"\b(?:for|in|after|over|within|on|during|from|among|between|across|per|every|each|all|at|with"
    r"|by|than"
    r"|(?<!total )(?<!average )(?<!profit )(?<!cost )of|the|those|these|his|her|their|last|first"
    r"|next) [$€£]?$"
)
_REASON = re.compile(r"\b(?:because|since|if|when|given|assuming|including|while)\b(?:[^,]|,\d)*$")
_RELATIVE = re.compile(r"\b(?:which|leaving)\b[^,]*$")
_PREMISE = re.compile(r"[a-z ]{0,30}, (?:so|therefore|thus|hence)\b")
_CLOSES = re.compile(r"(?: [a-z]+)?[.!\s]*\Z")
_EQUALS = re.compile(r"=| get | got | gave me | gives |which (?:is|was) ")
_EQUALS_OPENINGS = ("=", " g", "which ")
_ASKED_UNIT = re.compile(
    r"how many (?:more |fewer |total )?([a-z]+)(?: ([a-z]+))?|\bin (second|minute|hour|day|week"
    r"|month|year|cent|dollar"
    r"|inch|feet|(?:centi|kilo)?met|mile|pound|ounce|(?:kilo)?gram|lit|gallon)([a-z]*)"
)
_ASKS_MONEY = re.compile(r"how much|cost|price|profit|dollars")
_COMPARES = re.compile(
    r"[%*]*(?: [a-z]+){0,2} (?:more|less|fewer|[a-z]{2,}er)(?: [a-z]+){0,2} than\b"
)
_ASKS_TO_COMPARE = re.compile(
    r"\bhow (?:much|many)(?: [a-z]+)? (?:more|less|fewer|[a-z]{2,}er)\b|\bthan\b|difference"
)
# A number must lead its rival by this much evidence, or both are plausible and neither is taken.
_CLEAR_LEAD = 1


class Context:
    """A reply and its question. Each part is read only if a choice between numbers needs it."""

    def __init__(self, text: str, question: str) -> None:
        self.text, self._question = text, question
        self._units: dict[Value | None, set[str]] = {}

    @cached_property
    def question(self) -> str:
        """The end of the question, folded."""
        return folded(self._question[-8 * REACH :]).rstrip()

    @cached_property
    def asked(self) -> str:
        """The sentence that puts the question."""
        end = self.question.rfind("?") + 1 or len(self.question)
        return self.question[sentence_start(self.question, max(end - 2, 0)) : end]

    @cached_property
    def _asked_units(self) -> set[str]:
        """The units in which the question wants its answer."""
        if not (asked := matches_at(_ASKED_UNIT, ("how many ", "in "), self.question)):
            return set()
        first, second, stem, ending = asked[-1].groups("")
        return {word.removesuffix("s") for word in (first, second, stem + ending) if word}

    def is_on_topic(self, start: int, end: int) -> bool:
        """Tell whether a stretch of the reply shares a word with the question."""
        return not content_words(self.text[start:end]).isdisjoint(content_words(self.question))

    def echoes_the_question(self, start: int, end: int) -> bool:
        """Tell whether a stretch has most words of the sentence that asks."""
        asked = content_words(self.asked)
        return 2 * len(asked & content_words(self.text[start:end])) > len(asked)

    def is_given(self, mention: Mention) -> bool:
        """Tell whether the question has this number."""
        return bool(self._given_as(mention))

    def is_new(self, mention: Mention) -> bool:
        """Tell whether neither the question nor the reply so far has this number."""
        earlier = self.text[max(mention.start - 2 * REACH, 0) : mention.start]
        return not self.is_given(mention) and not mentions_of(mention.value, earlier)

    def is_setting(self, mention: Mention) -> bool:
        """Tell whether a number only sets the scene, as in "after 3 days"."""
        return bool(_SETTING.search(before(self.text, mention)))

    def is_a_reason(self, mention: Mention, start: int) -> bool:
        """Tell whether a number stands in brackets, or in a clause that gives a reason."""
        lead = self.text[max(start, mention.start - REACH) : mention.start]
        return bool(_REASON.search(lead)) or lead.count("(") > lead.count(")")

    def fits(self, mention: Mention) -> bool:
        """Tell whether a number comes in the unit that was asked for."""
        unit, money = unit_of(self.text, mention), before(self.text, mention, 1) in ("$", "€", "£")
        if wanted := self._asked_units:
            return unit in wanted or (money and "dollar" in wanted)
        if "percent" in self.question[-120:]:
            return unit in ("%", "percent")
        return (money or unit in ("dollar", "buck")) and bool(
            _ASKS_MONEY.search(self.question[-200:])
        )

    def is_money_for_a_count(self, mention: Mention) -> bool:
        """Tell whether a number is money, where a count was asked for."""
        return (
            before(self.text, mention, 1) == "$"
            and "how many" in self.asked
            and not self.fits(mention)
        )

    def latest_results(self, end: int, most: int = 3) -> list[Value | None]:
        """Return the values of the last few steps before a point, last first."""
        results: list[Value | None] = []
        for sign in reversed(
            matches_at(_EQUALS, _EQUALS_OPENINGS, self.text[:end], max(end - 2 * REACH, 0))
        ):
            for stated in mentions(self.text, sign.end(), sign.end() + 40, most=1):
                if is_result(self.text, stated) or (
                    stated.start <= sign.end() + 1 and "which" in sign[0]
                ):
                    results.append(stated.value)
            if len(results) == most:
                break
        return results

    def merely_repeats(self, mention: Mention) -> bool:
        """Tell whether a number is the question's, and was not arrived at again."""
        if not self.is_given(mention) or is_result(self.text, mention):
            return False
        if (
            is_named(self.text, mention)
            and _CLOSES.match(self.text, mention.end)
            and not _REASON.search(before(self.text, mention, 60))
        ):
            return False
        if not (
            unit_of(self.text, mention) in self._given_as(mention) - {""}
            or self.is_setting(mention)
        ):
            return False
        return self.latest_results(mention.start, 1) != [mention.value]

    def comparing_as_asked(self, candidates: list[Mention]) -> list[Mention]:
        """Keep the differences if one was asked for, and the others if not.

        "It is 10 m tall, which is 8 m taller than the fence" has one of each.
        """
        if (
            len(candidates) < 2
            or " than" not in self.text[candidates[0].start : candidates[-1].end + 60]
        ):
            return candidates
        wanted = bool(_ASKS_TO_COMPARE.search(self.asked))
        return [
            each for each in candidates if bool(_COMPARES.match(self.text, each.end)) == wanted
        ] or candidates

    def most_telling(self, candidates: list[Mention], start: int) -> tuple[Mention, Mention | None]:
        """Return a sentence's best supported number, and any that is about as plausible."""
        if len({mention.value for mention in candidates}) == 1:
            return candidates[0], None
        results = self.latest_results(candidates[-1].end)
        support = {mention: self._support(mention, start, results) for mention in candidates}
        best = max(candidates, key=support.__getitem__)
        rivals = [
            m
            for m in candidates
            if m.value != best.value and support[m] > support[best] - _CLEAR_LEAD
        ]
        return best, rivals[0] if rivals else None

    def _given_as(self, mention: Mention) -> set[str]:
        """Return the units with which the question gives this number, if it does."""
        if mention.value not in self._units:
            in_question = mentions_of(mention.value, self.question)
            self._units[mention.value] = {unit_of(self.question, given) for given in in_question}
        return self._units[mention.value]

    def _support(self, mention: Mention, start: int, results: list[Value | None]) -> float:
        """Add up the evidence that a number is the answer."""
        lead = self.text[max(start, mention.start - REACH) : mention.start]
        evidence = (
            (3, lead.count("**") % 2 == 1),
            (2, results[:1] == [mention.value] and not _RELATIVE.search(lead)),
            (1, mention.value in results),
            (3, self.fits(mention)),
            (1, lead.rstrip("$€£").endswith(("total of ", " is ", " be ", " are "))),
            (-2, self.is_given(mention)),
            (-2, unit_of(self.text, mention) in self._given_as(mention)),
            (-1.5, self.is_setting(mention)),
            (-3, self.is_a_reason(mention, start)),
            (-2, bool(_RELATIVE.search(lead))),
            (-2, mention.in_words),
            (-2, bool(_PREMISE.match(self.text, mention.end))),
            (-6, is_operand(self.text, mention)),
        )
        return sum(weight for weight, present in evidence if present)
