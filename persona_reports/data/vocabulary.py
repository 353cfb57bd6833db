"""The words of replies: which reply holds which, and where."""

import re
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from persona_reports.data.open_replies import ReadTexts

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Letters, which an apostrophe or a hyphen may join.
WORD = re.compile(r"[^\W\d_]+(?:['’-][^\W\d_]+)*")
_CHARACTERS_AROUND = 70


class WordMatrix(NamedTuple):
    """Which reply holds which word: a row for each reply, and a column for each word."""

    occurrences: "csr_array"
    vocabulary: list[str]


def word_matrix(texts: ReadTexts) -> WordMatrix:
    """Find the distinct words of each reply."""
    from scipy.sparse import csr_array

    column_of_word: dict[str, int] = {}
    columns = []
    row_ends = [0]
    for text in texts.frame["text"]:
        for word in dict.fromkeys(words_of(text)):
            columns.append(column_of_word.setdefault(word, len(column_of_word)))
        row_ends.append(len(columns))
    entries = (np.ones(len(columns)), np.array(columns, int), np.array(row_ends))
    occurrences = csr_array(entries, shape=(len(texts.frame), len(column_of_word)))
    return WordMatrix(occurrences, list(column_of_word))


def words_of(text: str) -> list[str]:
    """Return a text's words, in lower case."""
    return WORD.findall(text.lower().replace("’", "'"))


def excerpt(word: str, text: str) -> str:
    """Return the words around a word's first use in a text, with an ellipsis where it is cut."""
    spans = (match.span() for match in WORD.finditer(text) if words_of(match[0]) == [word])
    word_start, word_end = next(spans, (0, 0))
    start = max(word_start - _CHARACTERS_AROUND, 0)
    end = word_end + _CHARACTERS_AROUND
    words = text[start:end].split()
    # The word at a cut may have been cut itself, so it goes.
    opening = closing = ""
    if start > 0:
        words = words[1:]
        opening = "… "
    if end < len(text):
        words = words[:-1]
        closing = " …"
    return opening + " ".join(words or [word]) + closing
