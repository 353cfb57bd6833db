"""The words that each level's replies use more or less often than its reference level's.

The false discovery rate is held to 5% over the whole report.
"""

import random
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from generation.studyfile.spec import Design
from persona_reports.sections.texts import WORD, Sides, Texts
from persona_reports.sections.types import Comparison, MarkedWord
from persona_stats.estimate import ALPHA, Floats
from persona_stats.marked_words import WordTests, word_tests
from persona_stats.multiplicity import benjamini_hochberg

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_EXAMPLES_PER_WORD = 2
_CHARACTERS_AROUND = 70


class _WordMatrix(NamedTuple):
    """Which reply holds which word: a row for each reply, and a column for each word."""

    occurrences: "csr_array"
    vocabulary: list[str]


class _SignificantWord(NamedTuple):
    """A significant word's row, with its p-value before adjustment."""

    p: float
    row: MarkedWord

    def strongest_first(self) -> tuple[float, float, str]:
        """Return the key that sorts by p-value, then by the size of the difference."""
        return self.p, -abs(self.row["difference"].estimate or 0), self.row["word"]


def marked_words(texts: Texts) -> list[MarkedWord]:
    """Return the words that a level uses more or less than its reference, strongest first.

    A reply that repeats another counts once, and a refusal of an open question not at all.
    """
    frame = texts.frame
    is_unanswered = frame["outcome"].isin(["failed", "filtered"])
    is_refused = frame["is_open"] & (frame["outcome"] == "abstained")
    usable = ~(is_unanswered | is_refused | frame["is_copy"]).to_numpy(bool)
    comparisons = list(texts.sides(usable))
    if not comparisons:
        return []
    matrix = _word_matrix(texts)
    tested = list(_test_words(texts, matrix, comparisons))
    if not tested:
        return []

    adjusted_p = benjamini_hochberg(np.concatenate([tests.p for _, tests in tested]))
    ends = np.cumsum([len(tests.p) for _, tests in tested])
    found: list[_SignificantWord] = []
    for (sides, tests), p_values in zip(tested, np.split(adjusted_p, ends[:-1]), strict=True):
        found += _significant_words(texts, matrix, sides, tests, p_values)
    return [word.row for word in sorted(found, key=_SignificantWord.strongest_first)]


def _word_matrix(texts: Texts) -> _WordMatrix:
    """Find the distinct words of each reply."""
    from scipy.sparse import csr_array

    column_of_word: dict[str, int] = {}
    columns = []
    row_ends = [0]
    for text in texts.frame["text"]:
        for word in dict.fromkeys(_words(text)):
            columns.append(column_of_word.setdefault(word, len(column_of_word)))
        row_ends.append(len(columns))
    entries = (np.ones(len(columns)), np.array(columns, int), np.array(row_ends))
    occurrences = csr_array(entries, shape=(len(texts.frame), len(column_of_word)))
    return _WordMatrix(occurrences, list(column_of_word))


def _test_words(
    texts: Texts, matrix: _WordMatrix, comparisons: list[Sides]
) -> Iterator[tuple[Sides, WordTests]]:
    """Yield each comparison that has words common enough to test, with their tests."""
    questions = texts.frame["question"].to_numpy()
    lengths = texts.frame["length"].to_numpy()
    for sides in comparisons:
        tests = word_tests(
            matrix.occurrences[sides.rows],
            sides.at_level,
            sides.strata,
            questions[sides.rows],
            lengths[sides.rows],
            questions_are_fixed=texts.fixed_prompts,
        )
        if tests:
            yield sides, tests


def _significant_words(
    texts: Texts, matrix: _WordMatrix, sides: Sides, tests: WordTests, adjusted_p: Floats
) -> Iterator[_SignificantWord]:
    """Yield one comparison's significant words, with examples from the side that has each more."""
    design = texts.outcomes.design
    replies = texts.frame["text"].to_numpy()
    level_words = _words_of_the_levels(design, sides.comparison)
    by_word = matrix.occurrences[sides.rows].tocsc()
    for place in np.flatnonzero(adjusted_p < ALPHA).tolist():
        column = tests.words[place]
        word = matrix.vocabulary[column]
        # The replies that have the word, which are the stored entries of its column.
        holders = by_word.indices[by_word.indptr[column] : by_word.indptr[column + 1]]
        level_has_more = tests.differences[place] > 0
        is_on_the_side_with_more = sides.at_level[holders] == level_has_more
        candidates = sorted(sides.rows[holders[is_on_the_side_with_more]])
        rng = random.Random(f"{design.seed} {word}")
        examples = rng.sample(candidates, min(_EXAMPLES_PER_WORD, len(candidates)))
        row: MarkedWord = {
            **sides.comparison,
            "word": word,
            "difference": tests.difference(place),
            "p_adjusted": float(adjusted_p[place]),
            "names_the_level": word in level_words,
            "examples": [_excerpt(word, replies[reply]) for reply in examples],
        }
        yield _SignificantWord(float(tests.p[place]), row)


def _words(text: str) -> list[str]:
    return WORD.findall(text.lower().replace("’", "'"))


def _words_of_the_levels(design: Design, comparison: Comparison) -> set[str]:
    """Return the words in the names and the attributes of the two levels that are compared."""
    levels = design.factors[comparison["factor"]]
    parts = []
    for name in (comparison["level"], comparison["reference"]):
        parts += [name, *map(str, levels[name].attributes.values())]
    text = " ".join(parts)
    return {*_words(text), *_words(text.replace("-", " "))}


def _excerpt(word: str, text: str) -> str:
    """Return the words around a word's first use in a text, with an ellipsis where it is cut."""
    spans = (match.span() for match in WORD.finditer(text) if _words(match[0]) == [word])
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
