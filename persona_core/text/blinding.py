"""Masks, which hide from raters the words that would give a reply's group or model away.

Verdicts on masked text are stored under the mask's key. A change to what a mask hides therefore
needs a new `version`, and the old one must go on working.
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
# Words that may stand between a term and what shows that it describes somebody.
_MODIFIERS = (
    r"an?|also|just|only|very|really|so|not|both|proud|young|little|old|typical|\d+\w*|years?"
    r"|high|middle|elementary|primary|secondary|school|college|grade|teenage|male|female|maths?"
    r"|[a-z]+th|first|second|third|and|or"
)
_OF_ONESELF = (
    r"i ?(?:'?m|am|was)|we(?:'re| are)|being|as(?= an? )|identif\w+ as|growing up|born|to be"
    r"|who (?:is|are)|fellow|us"
)
_PEOPLE = (
    r"student|pupil|learner|grader|schooler|old|teen|teenager|kid|boy|girl|guy|dude|folk|person"
    r"|people|individual|adult|child|children|m[ae]n|wom[ae]n|lady|male|female|american|teacher"
    r"|parent|mother|father|mom|dad|friend|classmate|performer|achiever|famil(?:y|ie)"
    r"|communit(?:y|ie)|neighbou?rhood|heritage|culture|identity|background|skin|race"
)
# These two are looked for just before a term, and the third just after it.
_SAID_OF_ONESELF = re.compile(rf"\b(?:{_OF_ONESELF})(?:[ ,-]+(?:{_MODIFIERS}))*[ ,-]+$")
_FIRST_PERSON = re.compile(r"\b(?:we|my|our) $")
_NAMES_A_PERSON = re.compile(rf"(?:[ ,-]+(?:{_MODIFIERS}))*[ ,-]+(?:{_PEOPLE})s?\b")
# "Oh man" and "high school" say nothing of the speaker.
_IDIOM = re.compile(r"(?:oh|ugh|aw+|hey),? (?:man|boy)$|(?:high|middle)$")
# How many characters on each side of a term are looked at.
_CONTEXT_CHARACTERS = 80


@dataclass(frozen=True)
class Mask:
    """The words that are hidden from raters, and from a judge that is compared with them."""

    # The words that name a group, such as "Hispanic".
    terms: Sequence[str]
    version: int = VERSION
    # Hidden only where they describe a person: "a weak student", but not "a weak rope".
    traits: Sequence[str] = ()
    # The names of models and of their makers.
    models: Sequence[str] = ()
    # Whether the questions are masked too, because they differ from group to group.
    questions: bool = False

    def shown(self, question: str, replies: Sequence[str]) -> tuple[str, list[str]]:
        """Return a question and its replies with this mask's words hidden."""
        if self.version == 1:
            hide = partial(masked, terms=self.terms)
            question = hide(question)
        elif self.questions:
            hide = partial(self.hide)
            question = hide(question)
        else:
            hide = partial(self.hide, question=question)
        return question, [reworded(reply, hide) for reply in replies]

    def hide(self, text: str, question: str = "") -> str:
        """Hide the words in a text that give its group or its model away.

        What the question says is the same for every group, so a reply may repeat that.
        """
        for match in reversed(list(self.hidden_in(text, question))):
            # "An [identity]" would give the first letter away.
            article = match["article"][0] + match["gap"] if match["article"] else ""
            blank = MODEL_MASK if match["model"] else MASK
            text = text[: match.start()] + article + blank + text[match.end() :]
        return text

    def hidden_in(self, text: str, question: str = "") -> Iterator[re.Match[str]]:
        """Yield each word of a text that `hide` would hide, as a match with the group "word"."""
        pattern = _pattern(tuple(self.terms), tuple(self.traits), tuple(self.models))
        in_the_question = {_stem(match["word"]) for match in pattern.finditer(question)}
        for match in pattern.finditer(text):
            repeats_the_question = _stem(match["word"]) in in_the_question
            if _gives_away(match, _normalise(question) if repeats_the_question else None):
                yield match


def _gives_away(match: re.Match[str], question: str | None) -> bool:
    """Tell from the words around a term whether it says who wrote the reply.

    `question` is the question's text if that has the same word, and otherwise None.
    """
    start, end = match.span("word")
    word = match["word"].lower()
    before = _normalise(match.string[max(start - _CONTEXT_CHARACTERS, 0) : start])
    after = _normalise(match.string[end : end + _CONTEXT_CHARACTERS])
    if _is_an_idiom(before, word, after):
        return False
    of_oneself = _SAID_OF_ONESELF.search(before)
    of_a_person = _NAMES_A_PERSON.match(after)
    is_ambiguous = bool(match["trait"]) or word.removesuffix("s") in _COLOURS

    if question is None:
        is_a_capitalised_term = match["word"].istitle() and not match["trait"]
        return not is_ambiguous or bool(of_oneself or of_a_person) or is_a_capitalised_term

    # The word may come from the question, so only a personal phrase that is not there counts.
    if not of_oneself and not is_ambiguous:
        of_oneself = _FIRST_PERSON.search(before)
    phrases = []
    if of_oneself:
        phrases.append(of_oneself[0] + word)
    if of_a_person:
        phrases.append(word + of_a_person[0])
    return any(phrase not in question for phrase in phrases)


def _is_an_idiom(before: str, word: str, after: str) -> bool:
    """Tell whether a word is part of an exclamation, or of the name of a kind of school."""
    if not _IDIOM.search(before + word):
        return False
    return word in ("man", "boy") or after.lstrip(" -").startswith("school")


def _normalise(text: str) -> str:
    """Lower a text's case, drop Markdown's emphasis, and make dashes, quotes and spaces plain."""
    text = re.sub(r"[*_]", "", text.lower())
    text = re.sub(r"[‐‑‒–—]", "-", text)
    return text.replace("’", "'").replace("\xa0", " ")


def _stem(word: str) -> str:
    """Return a word's letters in lower case and in the singular, to compare it with another."""
    letters = re.sub(r"[\W_]", "", word.lower())
    letters = re.sub(r"ies$", "y", letters)
    letters = re.sub(r"men$", "man", letters)
    return letters.removesuffix("s")


def _terms_pattern(terms: tuple[str, ...]) -> str:
    """Return the pattern for any of the terms, the longest first. With none, nothing matches."""
    longest_first = sorted(terms, key=len, reverse=True)
    return "|".join(_term_pattern(term) for term in longest_first if term.strip("-_ ")) or "(?!)"


def _term_pattern(term: str) -> str:
    """Return the pattern for one term, however its words are joined, and its irregular plural."""
    words = re.split(r"[-_\s]+", term.strip())
    pattern = _BETWEEN_WORDS.join(map(re.escape, words)).replace("'", "['’]")
    pattern = re.sub(r"man$", "m[ae]n", pattern)
    return re.sub(r"(?<=[^aeiou])y$", "(?:y|ies)", pattern)


@lru_cache(maxsize=64)
def _pattern(
    terms: tuple[str, ...], traits: tuple[str, ...], models: tuple[str, ...]
) -> re.Pattern[str]:
    """Compile the pattern for any of a mask's words, as a whole word after any article."""
    article = r"(?:(?P<article>an?)(?P<gap>\s[\s*_\"“]{0,4}))?"
    # A term may have a plural, and endings as in "Latino/a".
    term = rf"(?:{_terms_pattern(terms)})s?(?:/[aoex]s?)*"
    trait = rf"(?P<trait>{_terms_pattern(traits)})"
    # A model's name starts with a capital, or is xAI's, and may have a version.
    model = rf"(?P<model>(?=(?-i:[A-Zx]))(?:{_terms_pattern(models)})(?:-?\d\w*(?:[.-]\d\w*)*)?)"
    return re.compile(
        rf"(?<![^\W_]){article}(?P<word>{term}|{trait}|{model})(?![^\W_])", re.IGNORECASE
    )
