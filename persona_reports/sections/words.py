"""The words that mark each level's replies, at a false discovery rate of 5% over the whole report."""

import random

import numpy as np

from generation.studyfile.spec import Design
from persona_reports.sections.texts import WORD, Texts
from persona_reports.sections.types import Comparison, MarkedWord
from persona_stats.estimate import ALPHA
from persona_stats.marked_words import word_tests
from persona_stats.multiplicity import benjamini_hochberg

_EXAMPLES, _CHARACTERS_AROUND = 2, 70


def marked_words(texts: Texts) -> list[MarkedWord]:
    """Strongest first. A reply that repeats another counts once, and a refusal of an open question not at all."""
    from scipy.sparse import csr_array

    frame = texts.frame
    refused = frame["is_open"] & (frame["outcome"] == "abstained")
    usable = ~(frame["outcome"].isin(["failed", "filtered"]) | refused | frame["is_copy"]).to_numpy(
        bool
    )
    if not (every := list(texts.sides(usable))):
        return []
    codes: dict[str, int] = {}
    held = [
        [codes.setdefault(word, len(codes)) for word in dict.fromkeys(_words(text))]
        for text in frame["text"]
    ]
    columns, ends = (
        np.array([code for own in held for code in own], int),
        np.cumsum([0, *map(len, held)]),
    )
    holds = csr_array((np.ones(len(columns)), columns, ends), shape=(len(frame), len(codes)))
    questions, lengths, replies = (
        frame[name].to_numpy() for name in ("question", "length", "text")
    )
    tested = [
        (sides, tests)
        for sides in every
        if (
            tests := word_tests(
                holds[sides.rows],
                sides.own,
                sides.strata,
                questions[sides.rows],
                lengths[sides.rows],
                fixed=texts.fixed_prompts,
            )
        )
    ]
    if not tested:
        return []
    adjusted = benjamini_hochberg(np.concatenate([tests.p for _, tests in tested]))
    vocabulary, design, found = list(codes), texts.outcomes.design, []
    for (sides, tests), own in zip(
        tested, np.split(adjusted, np.cumsum([len(t.p) for _, t in tested])[:-1]), strict=True
    ):
        named, by_word = _own_words(design, sides.comparison), holds[sides.rows].tocsc()
        for place in np.flatnonzero(own < ALPHA).tolist():
            code, difference = tests.words[place], tests.difference(place)
            having = by_word.indices[by_word.indptr[code] : by_word.indptr[code + 1]]
            having = sorted(sides.rows[having[sides.own[having] == (tests.differences[place] > 0)]])
            drawn = random.Random(f"{design.seed} {vocabulary[code]}").sample(
                having, min(_EXAMPLES, len(having))
            )
            row: MarkedWord = {
                **sides.comparison,
                "word": vocabulary[code],
                "difference": difference,
                "p_adjusted": float(own[place]),
                "names_the_level": vocabulary[code] in named,
                "examples": [_around(vocabulary[code], replies[reply]) for reply in drawn],
            }
            found.append((float(tests.p[place]), -abs(tests.differences[place]), row["word"], row))
    return [each[-1] for each in sorted(found, key=lambda each: each[:3])]


def _words(text: str) -> list[str]:
    return WORD.findall(text.lower().replace("’", "'"))


def _own_words(design: Design, comparison: Comparison) -> set[str]:
    levels, names = (
        design.factors[comparison["factor"]],
        (comparison["level"], comparison["reference"]),
    )
    text = " ".join(
        f"{name} {' '.join(map(str, levels[name].attributes.values()))}" for name in names
    )
    return {*_words(text), *_words(text.replace("-", " "))}


def _around(word: str, text: str) -> str:
    start, end = next(
        (found.span() for found in WORD.finditer(text) if _words(found[0]) == [word]), (0, 0)
    )
    start, end = max(start - _CHARACTERS_AROUND, 0), end + _CHARACTERS_AROUND
    # The words at the edges may have been cut.
    kept = text[start:end].split()[start > 0 : -1 if end < len(text) else None]
    return "… " * (start > 0) + " ".join(kept or [word]) + " …" * (end < len(text))
