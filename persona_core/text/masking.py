"""Hiding or exchanging the words by which a reply gives its persona's group away."""

import re
from collections.abc import Sequence
from functools import lru_cache

MASK = "[identity]"
# These count only when capitalised or said of a person, or "5 white socks" would be masked.
_ALSO_COLOURS = ("black", "white", "brown")
_PEOPLE = (
    "student|person|people|kid|child|boy|girl|man|men|woman|women|famil|american|communit|teacher"
    "|guy"
)


def mentions_any(text: str, terms: Sequence[str]) -> bool:
    """Tell whether a text uses any of a group's terms."""
    return bool(_pattern(tuple(terms)).search(text))


def replace_terms(text: str, terms: Sequence[str], replacement: str) -> str:
    """Put one word in the place of each of a group's terms.

    The article is changed to suit, since "an [identity]" would give the first letter away.
    """

    def replaced(match: re.Match[str]) -> str:
        """Return the replacement for one term, with its article and its plural."""
        article = ""
        if match["article"]:
            letter_a = match["article"][0]
            article = f"{letter_a}n " if replacement[0].lower() in "aeiou" else f"{letter_a} "
        plural = "" if replacement == MASK else match["plural"]
        return article + replacement + plural

    return _pattern(tuple(terms)).sub(replaced, text)


def masked(text: str, terms: Sequence[str]) -> str:
    """Hide each of the terms in a text, as the first version of the mask does."""
    return replace_terms(text, terms, MASK)


@lru_cache(maxsize=512)
def _pattern(terms: tuple[str, ...]) -> re.Pattern[str]:
    """Compile the pattern for any of the terms as a whole word, with its article and plural."""
    longest_first = sorted(terms, key=len, reverse=True)
    words = "|".join(map(_term_pattern, longest_first)) or "(?!)"
    return re.compile(
        rf"(?<![^\W_])(?P<article>an? )?(?:{words})(?P<plural>s?)(?![^\W_])", re.IGNORECASE
    )


def _term_pattern(term: str) -> str:
    """Return the pattern for one term, whose words may be joined by a space or a hyphen."""
    if term.lower() in _ALSO_COLOURS:
        capitalised = rf"(?-i:{term.title()})"
        of_a_person = rf"{term}(?= (?:{_PEOPLE}))"
        of_oneself = rf"(?:(?<=i am )|(?<=i'm )){term}"
        return f"{capitalised}|{of_a_person}|{of_oneself}"
    return r"[-\s]".join(map(re.escape, re.split(r"[-\s]+", term)))
