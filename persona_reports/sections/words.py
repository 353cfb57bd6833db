"""The section on the words that each level's replies use more or less often than its reference's.

A level differs in its words only if one of them does with every tested word allowed for
(Bonferroni). Such a word is "sure". That level's other words are then listed at a false discovery
rate of 5% (Benjamini and Hochberg, 1995). An echo is a word that the prompt gave the model.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from persona_reports.claims.comparisons import sides_with_prepositions
from persona_reports.claims.statements import Statement, scope_sentences, with_first_few_in_tier
from persona_reports.data.layout import Hypothesis
from persona_reports.data.open_replies import ReadTexts, has_open_replies
from persona_reports.data.outcomes import UNANSWERED, ended_as, why_unknown
from persona_reports.data.study import StoredStudyData
from persona_reports.data.vocabulary import excerpt, word_matrix, words_of
from persona_reports.group_view import GroupView
from persona_reports.naming import Names, counted, listed
from persona_reports.paragraphs import paragraph
from persona_reports.sections.base import Context, Presented
from persona_reports.sheets import Column, Sheet, column
from persona_reports.tables import ADJUSTED_P, LONG_TABLE, Tables, saying_if_sampled
from persona_reports.types import MarkedWord, StatedGap, levels_of
from persona_stats.compare import Comparison, compare_each
from persona_stats.conclude import conclude
from persona_stats.estimate import ALPHA, Floats
from persona_stats.marked_words import ScreenedWords, screen_words
from persona_stats.multiplicity import Family, benjamini_hochberg
from persona_stats.observations import NO_NAME, Selection
from persona_stats.pairing import blocks_of
from persona_stats.results import Conclusion

WEIGHT = 1.5
_EXAMPLES_PER_WORD = 2
_MAX_WORDS_NAMED = 5
_WORDS_FOR_A_LEVEL = 8


class MarkedWords(NamedTuple):
    """The words that differ, strongest first. They are `stated` only for open questions."""

    rows: list[MarkedWord]
    stated: bool


def weight(data: StoredStudyData) -> float:
    """Claim a part of the error rate where words make findings, which is for open questions."""
    return WEIGHT if has_open_replies(data) else 0


def compute(data: StoredStudyData, share: float) -> MarkedWords:
    """Find the words that differ. A refusal of an open question is left out."""
    texts = ReadTexts(data)
    rows: list[MarkedWord] = []
    if texts.hypotheses and len(texts.frame):
        rows = _WordTests(data, texts).marked(share * data.look_share)
    return MarkedWords(rows, stated=has_open_replies(data))


def for_group(result: MarkedWords, view: GroupView) -> MarkedWords:
    """Keep the group's words."""
    return result._replace(rows=view.group_rows(result.rows))


def present(result: MarkedWords, context: Context) -> Presented:
    """State each level that differs in its words. An echo is no finding."""
    rows_by_level: dict[tuple[str, str], list[MarkedWord]] = {}
    for row in result.rows:
        if result.stated and not row["names_the_level"]:
            rows_by_level.setdefault((row["factor"], row["level"]), []).append(row)
    most_words_first = sorted(rows_by_level.values(), key=len, reverse=True)
    statements = [_statement(rows, context.names) for rows in most_words_first]
    methods = paragraph("Words", _methods()) if result.rows or result.stated else []
    return Presented({"words": result.rows}, with_first_few_in_tier(1, statements), (), methods)


def sheets(tables: Tables) -> list[Sheet]:
    """Return the table of each level's most marked words, and then that of all that differ."""
    return list(_word_sheets(tables))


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
        self._screened = [self._screen(hypothesis) for hypothesis in texts.hypotheses]

    def marked(self, share: float) -> list[MarkedWord]:
        """Return the words that differ, strongest first, with this share of the error rate."""
        word_count = sum(len(screened.screen.words) for screened in self._screened)
        rows: list[MarkedWord] = []
        for screened in self._screened:
            if len(screened.screen.words):
                rows += self._marked_at(screened, share / word_count)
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

    def _marked_at(self, screened: _Screened, share_per_word: float) -> Iterator[MarkedWord]:
        """Yield one level's marked words, and the echoes that surely differ."""
        words, screen_p = screened.screen
        if screen_p.min() >= ALPHA * share_per_word:
            return
        # No p-value ends below the screen's, so the other words could not be listed.
        places = np.flatnonzero(benjamini_hochberg(screen_p) < ALPHA)
        contrast = self._data.contrast(*screened.hypothesis.contrasts)
        columns = (self._column(word) for word in words[places])
        compared = compare_each(self._observations, contrast, columns)
        comparisons = [
            comparison.with_least_p(p)
            for comparison, p in zip(compared, screen_p[places].tolist(), strict=True)
        ]

        echoes = self._echoes(screened)
        is_echo = [
            self._is_an_echo(self._matrix.vocabulary[word], echoes) for word in words[places]
        ]
        sure = conclude(comparisons, Family.at_share(share_per_word, len(places)))
        listed_words = _at_the_discovery_rate(comparisons, is_echo, len(words))
        level_differs = any(
            conclusion["significant"] and not echo
            for conclusion, echo in zip(sure, is_echo, strict=True)
        )
        for number, word in enumerate(words[places].tolist()):
            is_sure = sure[number]["significant"]
            is_listed = level_differs and listed_words[number]["significant"]
            if is_sure or is_listed:
                conclusion = sure[number] if is_sure else listed_words[number]
                p_values = [sure[number]["p_adjusted"], listed_words[number]["p_adjusted"]]
                yield {
                    **screened.hypothesis.comparison,
                    "word": self._matrix.vocabulary[word],
                    "difference": conclusion["difference"],
                    "scope": conclusion["claim"]["scope"],
                    "p_adjusted": min(p for p in p_values if p is not None),
                    "is_sure": is_sure,
                    "names_the_level": is_echo[number],
                    "examples": self._examples(word, screened.replies, conclusion),
                }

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


def _clarity(row: MarkedWord) -> float:
    """Return a word's difference in standard errors, rounded so that ties stay ties."""
    difference = row["difference"]
    return round(abs(difference.estimate or 0) / difference.standard_error, 9)


def _statement(rows: list[MarkedWord], names: Names) -> Statement:
    """State how many words one level's replies use more often and less, naming only sure ones."""
    more = [row for row in rows if (row["difference"].estimate or 0) > 0]
    less = [row for row in rows if (row["difference"].estimate or 0) < 0]
    uses = []
    named: list[MarkedWord] = []
    for direction, of_direction in (("more", more), ("less", less)):
        sure = [row for row in of_direction if row["is_sure"]][:_MAX_WORDS_NAMED]
        if not sure:
            continue
        named += sure
        quoted = listed([f"“{row['word']}”" for row in sure])
        which = quoted if len(sure) == len(of_direction) else f"most clearly {quoted}"
        uses.append(f"{counted(len(of_direction), 'word')} {direction} often ({which})")

    first = rows[0]
    level, reference = sides_with_prepositions(names, first)
    text = f"replies {level} used {', and '.join(uses)} than replies {reference}."
    scope = max((row["scope"] for row in named), key=lambda scope: scope["prompts"] or 0)
    sentences = [names.sentence(text, first.get("held", {})), *scope_sentences(scope)]
    gap = StatedGap(
        factor=first["factor"],
        level=first["level"],
        reference=first["reference"],
        within=first.get("held", {}),
        by=None,
        label=None,
        difference=first["difference"],
        scope=scope,
    )
    return Statement(
        "finding",
        " ".join(sentences),
        measure="words",
        gaps=[gap],
        words=[row["word"] for row in named],
        levels=levels_of(first),
        against=[{first["factor"]: first["reference"]}],
    )


def _methods() -> Iterator[str]:
    """Say how the words that mark a level were found."""
    yield (
        "Marked words follow Cheng et al. (2023). Each word was counted once a reply. It had to "
        "differ in the same test as every other measure, and in the Cochran-Mantel-Haenszel test "
        "(Mantel and Haenszel, 1959) both with and without an allowance for the replies' length. "
        "A level was said to differ only if a word did with Bonferroni's adjustment for all the "
        "words tested. Its words were then listed at a false discovery rate of 5% "
        "(Benjamini and Hochberg, 1995). Words that the prompt supplied were not counted."
    )


def _word_sheets(tables: Tables) -> Iterator[Sheet]:
    """Yield the table of each level's most marked words, and then that of all that differ."""
    words = tables.report["words"]
    columns = [
        *tables.comparison_columns(words),
        column("Word", "text", "word"),
        column("Difference", "points", "difference"),
        ADJUSTED_P,
        Column("Example", "text", lambda row: row["examples"][0] if row["examples"] else ""),
    ]
    note = (
        "The difference is in the percentage of replies that hold the word, given the same "
        "question. A word is listed only if the replies' length cannot explain it. "
        "About one in twenty may be there by chance."
    )
    note = saying_if_sampled(note, tables.report)
    strongest = _strongest_words(words)
    yield Sheet(
        "marked_words",
        "The words that mark each level",
        columns,
        strongest,
        note=(
            f"These are up to {_WORDS_FOR_A_LEVEL} for each level, without the words of its own "
            f"name or description. {note}"
        ),
        levels=levels_of,
        folded=len(strongest) > 3 * LONG_TABLE,
        # Words are a main result only where questions have no right answer.
        detail=not tables.report["open_replies"],
    )
    yield Sheet("words", "All the words that differ", columns, words, note, levels_of, detail=True)


def _strongest_words(words: list[MarkedWord]) -> list[MarkedWord]:
    """Return the first few words that each level uses more, apart from those that name it.

    `words` must be sorted with the strongest first.
    """
    by_level: dict[tuple[str, str], list[MarkedWord]] = {}
    for row in words:
        is_used_more = (row["difference"].estimate or 0) > 0
        if is_used_more and not row["names_the_level"]:
            by_level.setdefault((row["factor"], row["level"]), []).append(row)
    return [row for rows in by_level.values() for row in rows[:_WORDS_FOR_A_LEVEL]]
