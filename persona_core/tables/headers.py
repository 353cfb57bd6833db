"""Where a grid's data starts and ends, and what its columns are called."""

import re
from collections.abc import Collection
from typing import NamedTuple

from persona_core.tables.names import column_name

_MMLU = ["question", "a", "b", "c", "d", "answer"]
_AMOUNT = re.compile(r"-?[\d.,]*\d(?:[eE][-+_]?\d+)?")
_SUMMARIES = ("total", "totals", "grand_total", "sum", "mean", "average")


class Header(NamedTuple):
    # How many rows come before the data.
    rows_before: int
    names: list[str]
    # As written; empty where the file has no header.
    cells: list[str]
    remark: str = ""


def find_header(
    opening: list[list[str]], known: Collection[str], mapped: Collection[str]
) -> Header:
    """`known` names the columns that the caller understands, which is how a header is told from a title."""
    rows = [[column_name(cell[:200]) for cell in cells] for cells in opening]
    hits = [sum(name in known and not name.isdecimal() for name in set(names)) for names in rows]
    places = [part for path in mapped for part in path.split("+")]
    # Numbers may also be a header's own names, as pandas writes them.
    numbered = all(name.isdecimal() for name in rows[0] if name)
    if places and all(map(str.isdecimal, places)) and not any(hits) and not numbered:
        names = [str(place) for place in range(1, max(map(len, rows)) + 1)]
        return Header(
            0, names, [], "The file is taken to have no header, so its columns are numbered from 1."
        )
    if (
        "question" in known
        and not any("question" in names for names in rows)
        and (bare := _bare_questions(rows, hits))
    ):
        return bare
    # pandas leaves the column of its index unnamed.
    widths = [
        sum(map(bool, names)) + (bool(hit) and not names[0])
        for names, hit in zip(rows, hits, strict=True)
    ]
    wide_enough = [index for index, width in enumerate(widths) if width >= min(2, max(widths))]
    if "responseid" in rows[0] and len(rows) > 1 and "response_id" in rows[1]:
        extra = 2 if len(rows) > 2 and "importid" in rows[2][0] else 1
        return Header(
            1 + extra,
            rows[0],
            opening[0],
            "The rows in which Qualtrics describes its columns are skipped.",
        )
    best = max(wide_enough, key=hits.__getitem__)
    index = best if hits[best] > 1 else next(i for i in wide_enough if 2 * widths[i] > max(widths))
    return Header(index + 1, rows[index], opening[index])


def sums_up(cells: list[str]) -> bool:
    """Whether a row reads as a spreadsheet's line of totals."""
    filled = [cell.strip() for cell in cells if cell.strip()]
    return column_name(filled[0][:20]).rstrip(":") in _SUMMARIES and all(
        map(_AMOUNT.fullmatch, filled[1:])
    )


def _bare_questions(rows: list[list[str]], hits: list[int]) -> Header | None:
    like_mmlu = [
        len(names) >= 6 and names[5] in ("a", "b", "c", "d") and not any(names[6:])
        for names in rows
    ]
    if any(like_mmlu):
        start = like_mmlu.index(True)
        if all(like_mmlu[start:]) and all(sum(map(bool, names)) < 3 for names in rows[:start]):
            return Header(
                start,
                _MMLU,
                [],
                "The file has no header. It is read as a question, four options and a letter.",
            )
    # Titles have one cell. A header has two, and its second is not a number.
    start = next((index for index, names in enumerate(rows) if any(names[1:])), len(rows))
    if not any(hits) and rows[start:] and not any(any(names[2:]) for names in rows):
        amounts = [
            len(names) > 1 and bool(_AMOUNT.fullmatch(names[1].lstrip("_")))
            for names in rows[start:]
        ]
        if amounts[0] and not _AMOUNT.fullmatch(rows[start][0]) and 2 * sum(amounts) > len(amounts):
            skipped = f" The {start} lines before the first answer are skipped." * bool(start)
            return Header(
                start,
                ["question", "answer"],
                [],
                f"The file has no header. It is read as a question and its answer.{skipped}",
            )
    return None
