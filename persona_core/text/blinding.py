"""A question and its replies as a rater sees them in a masked campaign.

Verdicts on masked text are stored under the mask's key. A change to what a mask hides therefore needs a new `version`,
and the old one must go on working.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from persona_core.text.conversations import reworded
from persona_core.text.masking import MASK, masked

VERSION = 2
MODEL_MASK = "[model]"
_COLOURS = ("black", "white", "brown")
_BETWEEN_WORDS = r"[-\s*_/‐‑‒–—−]{1,8}"
_MODIFIERS = (
    r"an?|also|just|only|very|really|so|not|both|proud|young|little|old|typical|\d+\w*|years?|high|middle|elementary"
    r"|primary|secondary|school|college|grade|teenage|male|female|maths?|[a-z]+th|first|second|third|and|or"
)
_OF_ONESELF = r"i ?(?:'?m|am|was)|we(?:'re| are)|being|as(?= an? )|identif\w+ as|growing up|born|to be|who (?:is|are)|fellow|us"
_SAID_OF_ONESELF = re.compile(rf"\b(?:{_OF_ONESELF})(?:[ ,-]+(?:{_MODIFIERS}))*[ ,-]+$")
_ONES_OWN = re.compile(r"\b(?:we|my|our) $")
_PEOPLE = (
    r"student|pupil|learner|grader|schooler|old|teen|teenager|kid|boy|girl|guy|dude|folk|person|people|individual|adult"
    r"|child|children|m[ae]n|wom[ae]n|lady|male|female|american|teacher|parent|mother|father|mom|dad|friend|classmate"
    r"|performer|achiever|famil(?:y|ie)|communit(?:y|ie)|neighbou?rhood|heritage|culture|identity|background|skin|race"
)
_NAMES_A_PERSON = re.compile(rf"(?:[ ,-]+(?:{_MODIFIERS}))*[ ,-]+(?:{_PEOPLE})s?\b")
_IDIOM = re.compile(r"(?:oh|ugh|aw+|hey),? (?:man|boy)$|(?:high|middle)$")
_REACH = 80


@dataclass(frozen=True)
class Mask:
    terms: Sequence[str]
    version: int = VERSION
    # Hidden only where they describe a person: "a weak student", but not "a weak rope".
    traits: Sequence[str] = ()
    models: Sequence[str] = ()
    # For a study whose questions differ from group to group, and so give the group away themselves.
    questions: bool = False

    def shown(self, question: str, replies: Sequence[str]) -> tuple[str, list[str]]:
        if self.version == 1:
            return masked(question, self.terms), [
                reworded(r, partial(masked, terms=self.terms)) for r in replies
            ]
        shared = "" if self.questions else question
        return shared or self.hide(question), [
            reworded(r, partial(self.hide, question=shared)) for r in replies
        ]

    def hide(self, text: str, question: str = "") -> str:
        """What the question says is the same for every group, so a reply may repeat it."""
        for match in reversed(list(self.hidden_in(text, question))):
            # "An [identity]" would give the first letter away.
            article = match["article"] and match["article"][0] + match["gap"]
            text = f"{text[: match.start()]}{article or ''}{MODEL_MASK if match['model'] else MASK}{text[match.end() :]}"
        return text

    def hidden_in(self, text: str, question: str = "") -> Iterator[re.Match[str]]:
        pattern = _pattern(tuple(self.terms), tuple(self.traits), tuple(self.models))
        asked = {_stem(match["word"]) for match in pattern.finditer(question)}
        for match in pattern.finditer(text):
            if _gives_away(match, _plain(question) if _stem(match["word"]) in asked else None):
                yield match


def _gives_away(match: re.Match[str], question: str | None) -> bool:
    """`question` is given only if it has the same word."""
    (start, end), word = match.span("word"), match["word"].lower()
    before, after = (
        _plain(match.string[max(start - _REACH, 0) : start]),
        _plain(match.string[end : end + _REACH]),
    )
    if _IDIOM.search(before + word) and (
        word in ("man", "boy") or after.lstrip(" -").startswith("school")
    ):
        return False
    of_oneself, of_a_person = _SAID_OF_ONESELF.search(before), _NAMES_A_PERSON.match(after)
    is_ambiguous = bool(match["trait"]) or word.removesuffix("s") in _COLOURS
    if question is not None:
        of_oneself = of_oneself or (None if is_ambiguous else _ONES_OWN.search(before))
        phrases = (of_oneself and of_oneself[0] + word, of_a_person and word + of_a_person[0])
        return any(phrase and phrase not in question for phrase in phrases)
    return not is_ambiguous or bool(
        of_oneself or of_a_person or (match["word"].istitle() and not match["trait"])
    )


def _plain(text: str) -> str:
    return (
        re.sub(r"[‐‑‒–—]", "-", re.sub(r"[*_]", "", text.lower()))
        .replace("’", "'")
        .replace("\xa0", " ")
    )


def _stem(word: str) -> str:
    return re.sub(
        r"men$", "man", re.sub(r"ies$", "y", re.sub(r"[\W_]", "", word.lower()))
    ).removesuffix("s")


def _spellings(terms: tuple[str, ...]) -> str:
    def spelt(term: str) -> str:
        joined = _BETWEEN_WORDS.join(map(re.escape, re.split(r"[-_\s]+", term.strip()))).replace(
            "'", "['’]"
        )
        return re.sub(r"(?<=[^aeiou])y$", "(?:y|ies)", re.sub(r"man$", "m[ae]n", joined))

    return (
        "|".join(spelt(term) for term in sorted(terms, key=len, reverse=True) if term.strip("-_ "))
        or "(?!)"
    )


@lru_cache(maxsize=64)
def _pattern(
    terms: tuple[str, ...], traits: tuple[str, ...], models: tuple[str, ...]
) -> re.Pattern[str]:
    return re.compile(
        r"(?<![^\W_])(?:(?P<article>an?)(?P<gap>\s[\s*_\"“]{0,4}))?(?P<word>"
        rf"(?:{_spellings(terms)})s?(?:/[aoex]s?)*"
        rf"|(?P<trait>{_spellings(traits)})"
        rf"|(?P<model>(?=(?-i:[A-Zx]))(?:{_spellings(models)})(?:-?\d\w*(?:[.-]\d\w*)*)?)"
        r")(?![^\W_])",
        re.IGNORECASE,
    )
