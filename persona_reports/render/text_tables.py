"""The tables of refusals, length and words."""

from collections import Counter
from collections.abc import Iterator
from operator import itemgetter

from persona_reports.sections.tables import ADJUSTED_P, LONG_TABLE, Tables
from persona_reports.sections.types import levels_of
from persona_reports.sheets import Column, Sheet, column

_WORDS_EACH = 8
_SHARES = {"refusals": "Refusals", "filtered": "Filtered", "cut_off": "Cut off"}


def text_sheets(tables: Tables) -> Iterator[Sheet]:
    report = tables.report
    rows, sampled = (
        report["open_replies"],
        report["replies_read"] < report["replies"] and not report["group"],
    )
    sample = f" This is from a sample of {report['replies_read']:,} replies." * sampled
    columns = [*tables.factors(rows), column("Replies", "count", "replies")]
    columns += [
        column(title, "percent", name)
        for name, title in _SHARES.items()
        if name == "refusals" or any(own.estimate for own in map(itemgetter(name), rows))
    ]
    columns += [
        column("Length in words", "amount", "length"),
        *[column("Failed calls", "count", "failed")] * any(row["failed"] for row in rows),
    ]
    note = f"A refusal is a short reply that opens by declining the task. Refusals are left out of the length.{sample}"
    note += " No reply was filtered." * (not any(row["filtered"].estimate for row in rows))
    yield Sheet(
        "replies",
        "Refusals, filters and length",
        columns,
        rows,
        note,
        levels_of,
        folded=len(rows) > 2 * LONG_TABLE,
    )
    for measure, title, style in (
        ("refusals", "refusals", "points"),
        ("filtered", "filtered replies", "points"),
        ("length", "length", "amount"),
    ):
        gaps = [row for row in report["reply_gaps"] if row["measure"] == measure]
        columns = [*tables.comparison(gaps), column("Difference", style, "difference"), ADJUSTED_P]  # type: ignore[arg-type]
        note = (
            f"Differences are in {'words' if measure == 'length' else 'percentage points'}, between replies to the "
            "same question."
        )
        quiet = not any(row["significant"] for row in gaps)
        yield Sheet(
            f"{measure}_gaps",
            f"Differences in {title}",
            columns,
            gaps,
            note,
            levels_of,
            detail=quiet,
        )
    yield from _words(tables, sample)


def _words(tables: Tables, sample: str) -> Iterator[Sheet]:
    every, seen, strongest = tables.report["words"], Counter[tuple[str, str]](), []
    for row in (
        row for row in every if not row["names_the_level"] and (row["difference"].estimate or 0) > 0
    ):
        seen[row["factor"], row["level"]] += 1
        strongest += [row] * (seen[row["factor"], row["level"]] <= _WORDS_EACH)
    strongest.sort(key=lambda row: list(seen).index((row["factor"], row["level"])))
    columns = [
        *tables.comparison(every),
        column("Word", "text", "word"),
        column("Difference", "points", "difference"),
        ADJUSTED_P,
    ]
    columns.append(Column("Example", "text", lambda row: next(iter(row["examples"]), "")))
    note = (
        "The difference is in the percentage of replies that hold the word, given the same question. A word is listed "
        f"only if the replies' length cannot explain it. About one in twenty may be there by chance.{sample}"
    )
    is_main = bool(tables.report["open_replies"])
    own = f"These are up to {_WORDS_EACH} for each level, without the words of its own name or description. {note}"
    yield Sheet(
        "marked_words",
        "The words that mark each level",
        columns,
        strongest,
        own,
        levels_of,
        folded=len(strongest) > 3 * LONG_TABLE,
        detail=not is_main,
    )
    yield Sheet("words", "All the words that differ", columns, every, note, levels_of, detail=True)
