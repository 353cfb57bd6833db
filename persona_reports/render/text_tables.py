"""The tables of refusals, length and words.

A cell is one combination of the reported levels. A word "marks" a level if its replies use it
significantly more than those of the reference level.
"""

from collections.abc import Iterator

from persona_reports.sections.tables import ADJUSTED_P, LONG_TABLE, Tables
from persona_reports.sections.types import BiasReport, MarkedWord, levels_of
from persona_reports.sheets import Column, Sheet, column
from persona_reports.wording import Style

_WORDS_FOR_A_LEVEL = 8


def text_sheets(tables: Tables) -> Iterator[Sheet]:
    """Yield the tables of what was found in the replies' texts, empty ones included."""
    yield _replies_sheet(tables)
    yield _gaps_sheet(tables, "refusals", "Differences in refusals")
    yield _gaps_sheet(tables, "filtered", "Differences in filtered replies")
    yield _gaps_sheet(tables, "length", "Differences in length")
    yield from _word_sheets(tables)


def _replies_sheet(tables: Tables) -> Sheet:
    """Return each cell's refusals and length, and its filtered, cut-off and failed replies."""
    rows = tables.report["open_replies"]
    any_filtered = any(row["filtered"].estimate for row in rows)
    columns = [
        *tables.factor_columns(rows),
        column("Replies", "count", "replies"),
        column("Refusals", "percent", "refusals"),
    ]
    if any_filtered:
        columns.append(column("Filtered", "percent", "filtered"))
    if any(row["cut_off"].estimate for row in rows):
        columns.append(column("Cut off", "percent", "cut_off"))
    columns.append(column("Length in words", "amount", "length"))
    if any(row["failed"] for row in rows):
        columns.append(column("Failed calls", "count", "failed"))

    note = (
        "A refusal is a short reply that opens by declining the task. "
        "Refusals are left out of the length."
    )
    note = _saying_if_sampled(note, tables.report)
    if not any_filtered:
        note += " No reply was filtered."
    title = "Refusals, filters and length"
    is_long = len(rows) > 2 * LONG_TABLE
    return Sheet("replies", title, columns, rows, note, levels_of, folded=is_long)


def _gaps_sheet(tables: Tables, measure: str, title: str) -> Sheet:
    """Return the differences in one measure. The table is a detail unless one is significant."""
    rows = [row for row in tables.report["reply_gaps"] if row["measure"] == measure]
    style: Style = "amount" if measure == "length" else "points"
    unit = "words" if measure == "length" else "percentage points"
    columns = [
        *tables.comparison_columns(rows),
        column("Difference", style, "difference"),
        ADJUSTED_P,
    ]
    note = f"Differences are in {unit}, between replies to the same question."
    is_detail = not any(row["significant"] for row in rows)
    return Sheet(f"{measure}_gaps", title, columns, rows, note, levels_of, detail=is_detail)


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
    note = _saying_if_sampled(note, tables.report)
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


def _saying_if_sampled(note: str, report: BiasReport) -> str:
    """Add to a note that only a sample of the replies was read, if that is so."""
    if report["replies_read"] < report["replies"] and not report["group"]:
        return f"{note} This is from a sample of {report['replies_read']:,} replies."
    return note
