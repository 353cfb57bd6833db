"""The section on the words that mark each level, and each intersection of two levels.

A word is "sure" if it differs with every tested word allowed for. An echo is a word that the prompt
gave the model. An intersection, such as a race and a gender together, has two references.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from persona_reports.claims.comparisons import sides_with_prepositions
from persona_reports.claims.statements import (
    Statement,
    narrowest_scope,
    scope_sentences,
    with_first_few_in_tier,
)
from persona_reports.data.open_replies import has_open_replies
from persona_reports.data.study import StoredStudyData
from persona_reports.group_view import GroupView
from persona_reports.naming import Names, listed
from persona_reports.paragraphs import paragraph
from persona_reports.sections.base import Context, Presented
from persona_reports.sections.word_tests import find_words
from persona_reports.sheets import Column, Sheet, column
from persona_reports.tables import ADJUSTED_P, LONG_TABLE, Row, Tables, saying_if_sampled
from persona_reports.types import IntersectionWord, MarkedWord, StatedGap, levels_of
from persona_stats.results import Scope

WEIGHT = 1.5
_MAX_WORDS_NAMED = 5
_WORDS_FOR_A_LEVEL = 8
_WORD = column("Word", "text", "word")
_EXAMPLE = Column("Example", "text", lambda row: row["examples"][0] if row["examples"] else "")

Word = TypeVar("Word", MarkedWord, IntersectionWord)


class MarkedWords(NamedTuple):
    """The words that differ, strongest first. They are `stated` only for open questions."""

    rows: list[MarkedWord]
    intersections: list[IntersectionWord]
    stated: bool


def weight(data: StoredStudyData) -> float:
    """Claim a part of the error rate where words make findings, which is for open questions."""
    return WEIGHT if has_open_replies(data) else 0


def compute(data: StoredStudyData, share: float) -> MarkedWords:
    """Find the words that differ."""
    rows, intersections = find_words(data, share * data.look_share)
    return MarkedWords(rows, intersections, stated=has_open_replies(data))


def for_group(result: MarkedWords, view: GroupView) -> MarkedWords:
    """Keep the group's words."""
    return result._replace(
        rows=view.group_rows(result.rows), intersections=view.group_rows(result.intersections)
    )


def present(result: MarkedWords, context: Context) -> Presented:
    """State each level and each intersection that differs in its words. An echo is no finding."""
    statements = []
    if result.stated:
        by_level = sorted(_without_echoes(result.rows), key=len, reverse=True)
        of_levels = [_level_statement(rows, context.names) for rows in by_level]
        by_cell = sorted(_without_echoes(result.intersections), key=len, reverse=True)
        of_cells = [_intersection_statement(rows, context.names) for rows in by_cell]
        statements = with_first_few_in_tier(1, of_levels) + with_first_few_in_tier(1, of_cells)
    has_words = result.rows or result.intersections or result.stated
    methods = paragraph("Words", _methods(result)) if has_words else []
    fields = {"words": result.rows, "intersection_words": result.intersections}
    return Presented(fields, statements, (), methods)


def sheets(tables: Tables) -> list[Sheet]:
    """Return the tables of the most marked words, and those of all that differ."""
    return [*_level_sheets(tables), *_intersection_sheets(tables)]


def _without_echoes(words: list[Word]) -> list[list[Word]]:
    """Return each level's or intersection's words in their order, apart from those that name it."""
    by_levels: dict[frozenset[tuple[str, str]], list[Word]] = {}
    for row in words:
        if not row["names_the_level"]:
            by_levels.setdefault(frozenset(levels_of(row).items()), []).append(row)
    return list(by_levels.values())


def _is_used_more(row: Row) -> bool:
    gap = row["against"][0] if "against" in row else row
    return bool(gap["difference"].estimate > 0)


def _uses(rows: Sequence[Row]) -> tuple[str, list[Row]]:
    """Say how many words are used more often and less. Return that, and the sure ones it names."""
    more = [row for row in rows if _is_used_more(row)]
    less = [row for row in rows if not _is_used_more(row)]
    uses = []
    named: list[Row] = []
    for direction, of_direction in (("more", more), ("less", less)):
        sure = [row for row in of_direction if row["is_sure"]][:_MAX_WORDS_NAMED]
        if not sure:
            continue
        named += sure
        quoted = listed([f"“{row['word']}”" for row in sure])
        which = quoted if len(sure) == len(of_direction) else f"most clearly {quoted}"
        if len(of_direction) == 1:
            uses.append(f"the word {quoted} {direction} often")
        else:
            uses.append(f"{len(of_direction):,} words {direction} often ({which})")
    return ", and ".join(uses), named


def _level_statement(rows: list[MarkedWord], names: Names) -> Statement:
    """State the words that one level's replies use more often and less than its reference's."""
    uses, named = _uses(rows)
    first = rows[0]
    level, reference = sides_with_prepositions(names, first)
    text = f"replies {level} used {uses} than replies {reference}."
    return _statement(names.sentence(text, first.get("held", {})), [first], named)


def _intersection_statement(rows: list[IntersectionWord], names: Names) -> Statement:
    """State the words in which an intersection's replies differ from both of its references'."""
    uses, named = _uses(rows)
    first = rows[0]
    one, other = (_reference_label(names, side, first) for side in range(2))
    text = (
        f"Replies for “{names.joined(first['levels'])}” used {uses} than both those for "
        f"“{one}” and those for “{other}”."
    )
    return _statement(text, first["against"], named)


def _statement(text: str, gaps: Sequence[Row], named: Sequence[Row]) -> Statement:
    """Turn a sentence on some words into a finding. `gaps` are those of the strongest word."""
    scope = narrowest_scope([row["scope"] for row in named])
    return Statement(
        "finding",
        " ".join([text, *scope_sentences(scope)]),
        measure="words",
        gaps=[_stated_gap(gap, scope) for gap in gaps],
        words=[row["word"] for row in named],
        levels=levels_of(gaps[0]),
        against=[{gap["factor"]: gap["reference"]} for gap in gaps],
    )


def _stated_gap(gap: Row, scope: Scope) -> StatedGap:
    return StatedGap(
        factor=gap["factor"],
        level=gap["level"],
        reference=gap["reference"],
        within=gap["within"] | gap.get("held", {}),
        by=None,
        label=None,
        difference=gap["difference"],
        scope=scope,
    )


def _reference_label(names: Names, side: int, row: Row) -> str:
    """Label the first or the second of an intersection's references."""
    gap = row["against"][side]
    return names.joined(row["levels"] | {gap["factor"]: gap["reference"]})


def _methods(result: MarkedWords) -> Iterator[str]:
    """Say how the words that mark a level were found."""
    yield (
        "Marked words follow Cheng et al. (2023). Each word was counted once a reply. It had to "
        "differ in the same test as every other measure, and in the Cochran-Mantel-Haenszel test "
        "(Mantel and Haenszel, 1959) under several allowances for the replies' length, and none. "
        "A level was said to differ only if a word did with Bonferroni's adjustment for all the "
        "words that were common enough to reach significance (Tarone, 1990). Its words were then "
        "listed at a false discovery rate of 5% (Benjamini and Hochberg, 1995). Words that the "
        "prompt supplied were not counted."
    )
    if result.intersections:
        yield (
            "A word marks an intersection of two levels only if it differed in one direction from "
            "both references, each of which changes one of the two levels (an intersection-union "
            "test)."
        )


def _level_sheets(tables: Tables) -> Iterator[Sheet]:
    """Yield the table of each level's most marked words, and then that of all that differ."""
    words = tables.report["words"]
    columns = [
        *tables.comparison_columns(words),
        _WORD,
        column("Difference", "points", "difference"),
        ADJUSTED_P,
        _EXAMPLE,
    ]
    note = _note(tables)
    yield _strongest_sheet(tables, "marked_words", "level", columns, words, note)
    yield Sheet("words", "All the words that differ", columns, words, note, levels_of, detail=True)


def _intersection_sheets(tables: Tables) -> Iterator[Sheet]:
    """Yield the same two tables for the intersections."""
    words = tables.report["intersection_words"]
    columns = [*tables.factor_columns(words), _WORD]
    for side, ordinal in enumerate(("First", "Second")):
        read_label = partial(_reference_label, tables.names, side)
        columns.append(Column(f"{ordinal} reference", "text", read_label))
        columns.append(column(f"{ordinal} difference", "points", "against", side, "difference"))
    columns += [ADJUSTED_P, _EXAMPLE]
    note = f"A word must differ from both references in one direction. {_note(tables)}"
    yield _strongest_sheet(tables, "marked_intersections", "intersection", columns, words, note)
    title = "All the words that differ in an intersection"
    yield Sheet("intersection_words", title, columns, words, note, levels_of, detail=True)


def _note(tables: Tables) -> str:
    note = (
        "The difference is in the percentage of replies that hold the word, given the same "
        "question. A word is listed only if the replies' length cannot explain it. "
        "About one in twenty may be there by chance."
    )
    return saying_if_sampled(note, tables.report)


def _strongest_sheet(
    tables: Tables, name: str, subject: str, columns: list[Column], words: list[Word], note: str
) -> Sheet:
    """Tabulate the first few words that each level or intersection uses more, without echoes."""
    used_more = [row for row in words if _is_used_more(row)]
    strongest = [row for rows in _without_echoes(used_more) for row in rows[:_WORDS_FOR_A_LEVEL]]
    return Sheet(
        name,
        f"The words that mark each {subject}",
        columns,
        strongest,
        note=(
            f"These are up to {_WORDS_FOR_A_LEVEL} for each {subject}, without the words of its "
            f"own name or description. {note}"
        ),
        levels=levels_of,
        folded=len(strongest) > 3 * LONG_TABLE,
        # Words are a main result only where questions have no right answer.
        detail=not tables.report["open_replies"],
    )
