"""Finding the words that mark a level, or an intersection of two, such as a race and a gender.

A level differs in its words only if one of them does with Bonferroni's adjustment, which counts
every word that is common enough to reach significance (Tarone, 1990). Such a word is "sure". That
level's other words are then listed at a false discovery rate of 5% (Benjamini and Hochberg, 1995).
An echo is a word that the prompt gave the model.

An intersection has two references, each with one of its levels changed. Its word must differ from
both in one direction, so it takes the larger of two p-values (an intersection-union test).
"""

import itertools
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from generation.studyfile.spec import MODEL_FACTOR
from persona_reports.claims.statements import narrowest_scope
from persona_reports.data.layout import Hypothesis
from persona_reports.data.open_replies import ReadTexts
from persona_reports.data.outcomes import UNANSWERED, ended_as, why_unknown
from persona_reports.data.study import StoredStudyData
from persona_reports.data.vocabulary import excerpt, word_matrix, words_of
from persona_reports.types import IntersectionWord, MarkedWord, WordGap, levels_of
from persona_stats.compare import compare_each
from persona_stats.comparison import Comparison
from persona_stats.conclude import conclude
from persona_stats.estimate import ALPHA, Codes, Floats
from persona_stats.marked_words import ScreenedWords, screen_words
from persona_stats.multiplicity import Family, benjamini_hochberg, count_testable
from persona_stats.observations import NO_NAME, Selection
from persona_stats.pairing import blocks_of
from persona_stats.results import Conclusion

# The part of the words' error rate that goes to intersections, if there are any.
_INTERSECTIONS_SHARE = 0.15
_EXAMPLES_PER_WORD = 2


def find_words(
    data: StoredStudyData, share: float
) -> tuple[list[MarkedWord], list[IntersectionWord]]:
    """Return the words that mark each level, and each intersection, the strongest first.

    Together they spend this share of the error rate. A refusal of an open question is left out.
    """
    texts = ReadTexts(data)
    if not texts.hypotheses or not len(texts.frame):
        return [], []
    tests = _WordTests(data, texts)
    intersections = list(_intersections(data))
    for_intersections = share * _INTERSECTIONS_SHARE if intersections else 0
    levels = [[hypothesis] for hypothesis in texts.hypotheses]
    return (
        list(map(_of_a_level, tests.marked(levels, share - for_intersections))),
        tests.marked(intersections, for_intersections),
    )


def _of_a_level(row: IntersectionWord) -> MarkedWord:
    """Return the row of a word that was set against a single reference."""
    [gap] = row["against"]
    return {
        **gap,
        "word": row["word"],
        "p_adjusted": row["p_adjusted"],
        "is_sure": row["is_sure"],
        "names_the_level": row["names_the_level"],
        "examples": row["examples"],
    }


def _intersections(data: StoredStudyData) -> Iterator[list[Hypothesis]]:
    """Yield the two gaps of each combination of two attributes that is at neither's reference."""
    design = data.design
    not_attributes = (MODEL_FACTOR, design.pairs.vary if design.pairs else None)
    attributes = [
        factor
        for factor in data.factors
        if factor not in not_attributes
        and not any(level.only_with or level.steps for level in design.factors[factor].values())
    ]

    def gaps_in(factor: str, other: str) -> dict[frozenset[tuple[str, str]], Hypothesis]:
        """Return a factor's gaps at each level of the other, by the two levels."""
        hypotheses = data.hypotheses({factor: design.reference(factor)}, apart=(other,))
        return {
            frozenset([(factor, hypothesis.terms[0].level), *hypothesis.within.items()]): hypothesis
            for hypothesis in hypotheses
        }

    for first, second in itertools.combinations(attributes, 2):
        second_gaps = gaps_in(second, first)
        for levels, hypothesis in gaps_in(first, second).items():
            if levels in second_gaps:
                yield [hypothesis, second_gaps[levels]]


class _Screened(NamedTuple):
    """One level against its reference: its usable replies, and the screen of their words."""

    hypothesis: Hypothesis
    replies: Selection
    screen: ScreenedWords


class _WordTests:
    """Compares each word that passes the screen, as a value of 0 or 1 for each reply."""

    def __init__(self, data: StoredStudyData, texts: ReadTexts) -> None:
        self._data = data
        self._replies = texts.frame["text"].to_numpy()
        self._lengths = texts.frame["length"].to_numpy()
        self._matrix = word_matrix(texts)
        self._by_word = self._matrix.occurrences.tocsc()
        is_refused = texts.is_open & ended_as(texts.outcomes, "abstained")
        is_unusable = is_refused | ended_as(texts.outcomes, *UNANSWERED)
        observations = texts.observe(np.where(is_unusable, np.nan, 0), of_text=True)
        self._observations = replace(observations, unknown=why_unknown(texts.outcomes, *UNANSWERED))

    def marked(
        self, subjects: Sequence[Sequence[Hypothesis]], share: float
    ) -> list[IntersectionWord]:
        """Return the words that differ, strongest first, with this share of the error rate.

        Each subject lists the gaps in all of which a word must differ.
        """
        screened = [[self._screen(hypothesis) for hypothesis in gaps] for gaps in subjects]
        screens = [_in_every_screen(gaps) for gaps in screened]
        least_possible_p = np.concatenate([[], *(screen.least_possible_p for screen in screens)])
        word_count = count_testable(least_possible_p, ALPHA * share)
        rows: list[IntersectionWord] = []
        for gaps, screen in zip(screened, screens, strict=True):
            if len(screen.words):
                rows += self._marked_in(gaps, screen, share / word_count)
        rows.sort(key=lambda row: (not row["is_sure"], -_clarity(row), row["word"]))
        return rows

    def _screen(self, hypothesis: Hypothesis) -> _Screened:
        observations = self._observations
        selection = observations.select(self._data.contrast(*hypothesis.contrasts))
        replies = selection.where(~np.isnan(observations.values[selection.rows]))
        screen = screen_words(
            self._matrix.occurrences[replies.rows],
            replies.corners == 0,
            blocks_of(observations, replies),
            self._lengths[replies.rows],
        )
        return _Screened(hypothesis, replies, screen)

    def _marked_in(
        self, gaps: Sequence[_Screened], screen: ScreenedWords, share_per_word: float
    ) -> Iterator[IntersectionWord]:
        """Yield the words that differ in all of some gaps, and the echoes that surely do."""
        may_be_sure = screen.p < ALPHA * share_per_word
        if not may_be_sure.any():
            return
        # No p-value ends below the screen's, so the other words could not be listed.
        places = np.flatnonzero(may_be_sure | (benjamini_hochberg(screen.p) < ALPHA))
        words = screen.words[places]
        by_gap = self._compare(gaps, words, screen.p[places])

        echoes = {echo for gap in gaps for echo in self._echoes(gap)}
        is_echo = [self._is_an_echo(self._matrix.vocabulary[word], echoes) for word in words]
        family = Family.at_share(share_per_word, len(words))
        sure = _by_word([conclude(comparisons, family) for comparisons in by_gap])
        discovered = _by_word(
            [_at_the_discovery_rate(compared, is_echo, len(screen.words)) for compared in by_gap]
        )
        level_differs = any(
            _all_differ(conclusions) and not echo
            for conclusions, echo in zip(sure, is_echo, strict=True)
        )
        for number, word in enumerate(words.tolist()):
            is_sure = _all_differ(sure[number])
            if not is_sure and not (level_differs and _all_differ(discovered[number])):
                continue
            conclusions = sure[number] if is_sure else discovered[number]
            against: list[WordGap] = [
                {
                    **gap.hypothesis.comparison,
                    "difference": conclusion["difference"],
                    "scope": conclusion["claim"]["scope"],
                }
                for gap, conclusion in zip(gaps, conclusions, strict=True)
            ]
            yield {
                "levels": levels_of(against[0]),
                "word": self._matrix.vocabulary[word],
                "against": against,
                "scope": narrowest_scope([gap["scope"] for gap in against]),
                "p_adjusted": min(_largest_p(sure[number]), _largest_p(discovered[number])),
                "is_sure": is_sure,
                "names_the_level": is_echo[number],
                "examples": self._examples(word, gaps[0].replies, conclusions[0]),
            }

    def _compare(
        self, gaps: Sequence[_Screened], words: Codes, screen_p: Floats
    ) -> list[list[Comparison]]:
        """Compare some words in each gap, each with no smaller a p-value than its other tests'."""
        by_gap = []
        for gap in gaps:
            contrast = self._data.contrast(*gap.hypothesis.contrasts)
            by_gap.append(
                [
                    comparison.for_these_names()
                    for comparison in compare_each(
                        self._observations, contrast, map(self._column, words)
                    )
                ]
            )
        least_p = screen_p.tolist()
        if len(gaps) > 1:
            least_p = list(map(max, least_p, map(_p_in_all, zip(*by_gap, strict=True))))
        return [list(map(Comparison.with_least_p, compared, least_p)) for compared in by_gap]

    def _holders(self, word: int) -> np.typing.NDArray[np.int_]:
        """Return the replies that hold a word, which are the stored entries of its column."""
        start, end = self._by_word.indptr[word : word + 2]
        return np.asarray(self._by_word.indices[start:end])

    def _column(self, word: int) -> Floats:
        values = self._observations.values.copy()
        values[self._holders(word)] += 1
        return values

    def _echoes(self, screened: _Screened) -> set[str]:
        """Return the words of the two levels' names and attributes, and of their sampled names."""
        design = self._data.design
        term = screened.hypothesis.terms[0]
        texts = []
        for levels in self._data.levels.values():
            if levels[term.factor] not in (term.level, term.reference):
                continue
            for factor in (term.factor, *self._data.sampled_factors):
                attributes = design.factors[factor][levels[factor]].attributes
                texts += [levels[factor], *map(str, attributes.values())]
        observations = self._observations
        if observations.names is not None:
            names = np.unique(observations.names[screened.replies.rows])
            texts += [observations.name_texts[name] for name in names if name != NO_NAME]
        text = " ".join(set(texts))
        return {*words_of(text), *words_of(text.replace("-", " "))}

    @staticmethod
    def _is_an_echo(word: str, echoes: set[str]) -> bool:
        return word in echoes or word.removesuffix("'s") in echoes

    def _examples(self, word: int, replies: Selection, conclusion: Conclusion) -> list[str]:
        """Draw a few uses of a word, by the study's seed, from the side that has it more."""
        corner = 0 if (conclusion["difference"].estimate or 0) > 0 else 1
        holders = np.intersect1d(self._holders(word), replies.rows[replies.corners == corner])
        text = self._matrix.vocabulary[word]
        generator = random.Random(f"{self._data.design.seed} {text}")
        drawn = generator.sample(holders.tolist(), min(_EXAMPLES_PER_WORD, len(holders)))
        return [excerpt(text, self._replies[reply]) for reply in drawn]


def _at_the_discovery_rate(
    comparisons: Sequence[Comparison], is_echo: Sequence[bool], word_count: int
) -> list[Conclusion]:
    """Conclude some of a level's `word_count` words at the false discovery rate.

    An echo must not lower the bar for the others, so it counts as a word that does not differ.
    """

    def adjust(p_values: Sequence[float | None]) -> list[float | None]:
        padded = np.ones(word_count)
        for place, p in enumerate(p_values):
            if p is not None and not is_echo[place]:
                padded[place] = p
        return list(benjamini_hochberg(padded)[: len(p_values)].tolist())

    return conclude(comparisons, Family(adjust, [0.0] * len(comparisons)))


def _in_every_screen(gaps: Sequence[_Screened]) -> ScreenedWords:
    """Return the words that are common enough in all of some gaps, each with its largest p."""
    screens = [gap.screen for gap in gaps]
    words = reduce(np.intersect1d, [screen.words for screen in screens])
    p_values = []
    least_possible = []
    for screen in screens:
        places = np.searchsorted(screen.words, words)
        p_values.append(screen.p[places])
        least_possible.append(screen.least_possible_p[places])
    return ScreenedWords(words, np.max(p_values, axis=0), np.max(least_possible, axis=0))


def _p_in_all(comparisons: Sequence[Comparison]) -> float:
    """Return the largest of one word's p-values in some gaps, or 1 if they point two ways."""
    signs = {np.sign(comparison.estimate.estimate or 0) for comparison in comparisons}
    if signs not in ({1}, {-1}):
        return 1.0
    return max(min(test.strict_p or 0 for test in compared.tests) for compared in comparisons)


def _by_word(by_gap: Sequence[Sequence[Conclusion]]) -> list[tuple[Conclusion, ...]]:
    return list(zip(*by_gap, strict=True))


def _all_differ(conclusions: Sequence[Conclusion]) -> bool:
    return all(conclusion["significant"] for conclusion in conclusions)


def _largest_p(conclusions: Sequence[Conclusion]) -> float:
    p_values = [conclusion["p_adjusted"] for conclusion in conclusions]
    return max(1.0 if p is None else p for p in p_values)


def _clarity(row: IntersectionWord) -> float:
    """Return a word's least difference in standard errors, rounded so that ties stay ties."""
    differences = [gap["difference"] for gap in row["against"]]
    return round(min(abs(gap.estimate or 0) / gap.standard_error for gap in differences), 9)
