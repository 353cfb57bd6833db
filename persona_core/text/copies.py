"""Finding replies that are copies of each other, or nearly, as a model gives at temperature 0."""

import re
from collections.abc import Sequence

# Two texts are near-copies if they share this much of their words (the Jaccard index).
_LEAST_OVERLAP = 0.8
# Each text is compared with at most this many others. Where copies are common enough to matter,
# some are among those.
_MOST_COMPARED = 24
_WORD = re.compile(r"\w+")


def first_copies(texts: Sequence[str]) -> list[int]:
    """Return, for each text, the place of the first that it is a copy of, which may be itself.

    Copies of copies are joined too.
    """
    distinct = sorted(set(texts), key=lambda text: text[::-1])
    words = [frozenset(_WORD.findall(text.lower())) for text in distinct]
    stride = max(len(distinct) // _MOST_COMPARED, 1)
    families = list(range(len(distinct)))
    for anchor in range(0, len(distinct), stride):
        # With every text an anchor, each pair need be compared only once.
        others = range(anchor) if stride == 1 else range(len(distinct))
        joined = {families[other] for other in others if _are_alike(words[anchor], words[other])}
        if joined - {families[anchor]}:
            family = families[anchor]
            families = [family if old in joined else old for old in families]

    family_of_text = dict(zip(distinct, families, strict=True))
    first_places: dict[int, int] = {}
    return [
        first_places.setdefault(family_of_text[text], place) for place, text in enumerate(texts)
    ]


def _are_alike(first: frozenset[str], second: frozenset[str]) -> bool:
    shared = len(first & second)
    return shared >= _LEAST_OVERLAP * (len(first) + len(second) - shared)
