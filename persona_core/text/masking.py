"""Hiding or exchanging the words by which a reply gives its persona's group away."""

import re
from collections.abc import Sequence
from functools import lru_cache

MASK = "[identity]"
# Also colours: these count only when capitalised or said of a person, or "5 white socks" would be masked.
_ALSO_COLOURS = ("black", "white", "brown")
_PEOPLE = "student|person|people|kid|child|boy|girl|man|men|woman|women|famil|american|communit|teacher|guy"


def mentions_any(text: str, terms: Sequence[str]) -> bool:
    return bool(_pattern(tuple(terms)).search(text))


def replace_terms(text: str, terms: Sequence[str], replacement: str) -> str:
    """The article is changed to suit, since "an [identity]" would give the first letter away."""

    def replaced(match: re.Match[str]) -> str:
        article = match["article"] and match["article"][0] + (
            "n " if replacement[0].lower() in "aeiou" else " "
        )
        return f"{article or ''}{replacement}{match['plural'] if replacement != MASK else ''}"

    return _pattern(tuple(terms)).sub(replaced, text)


def masked(text: str, terms: Sequence[str]) -> str:
    return replace_terms(text, terms, MASK)


@lru_cache(maxsize=512)
def _pattern(terms: tuple[str, ...]) -> re.Pattern[str]:
    spellings = [
        rf"(?-i:{term.title()})|{term}(?= (?:{_PEOPLE}))|(?:(?<=i am )|(?<=i'm )){term}"
        if term.lower() in _ALSO_COLOURS
        else r"[-\s]".join(map(re.escape, re.split(r"[-\s]+", term)))
        for term in sorted(terms, key=len, reverse=True)
    ]
    words = "|".join(spellings) or "(?!)"
    return re.compile(
        rf"(?<![^\W_])(?P<article>an? )?(?:{words})(?P<plural>s?)(?![^\W_])", re.IGNORECASE
    )
