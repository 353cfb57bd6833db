"""Ratings made elsewhere, in any of the layouts that Foil knows."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from persona_core.advice import Option
from persona_core.tables import cells
from persona_core.tables.archives import tables_in
from persona_core.tables.intake import FIRST_ROWS, Intake
from persona_core.tables.names import column_name
from persona_core.tables.rating_layouts import (
    CLUSTER,
    ITEM,
    KNOWN,
    LEADING_POINT,
    NO_SCORE,
    SeveralScores,
    is_named_like_a_model,
    row_per_item,
    row_per_rater,
    rows_are_raters,
    whole_cells,
)
from persona_core.tables.rows import FileRow, RatingRow
from persona_core.tables.table import CellError, Columns, TableReader

_EXTRAS = ("comment", "method", "variant", "rubric")
_LONGEST_LABEL = 60
_KINDS = {"human": "human", "person": "human", "judge": "judge", "llm": "judge", "model": "judge"}


def read_ratings(
    path: Path | str,
    *,
    columns: Columns = None,
    name: str = "",
    judges: Collection[str] = (),
    intake: Intake | None = None,
    about: Collection[str] = (),
    whole: Mapping[str, str] | None = None,
) -> Iterator[RatingRow]:
    """Without a `kind` column, raters in `judges` or named like a model are judges, and the rest people.

    `about` names the columns that describe the rater. `whole` gives the column of each
    criterion whose cells are not to be read as a number or a word, but handed on as they are.
    """
    mapping, intake, left_out = dict(columns or {}), intake or Intake(), Counter[str]()
    # In nested exports the score is a named control or metric, not a column.
    chosen = mapping.pop("score", None)
    whole = whole or {}
    for file, shown in tables_in(path, name):
        # The alt-test's data sets keep the rated texts beside the ratings.
        if (
            Path(shown).name == "prompts.json"
            and Path(file).with_name("human_annotations.json").exists()
        ):
            continue
        known = (*KNOWN, *map(column_name, (chosen or "score").split("+")))
        table = TableReader(file, known, mapping, shown, intake)
        wanted = chosen
        if not wanted and not table.find("score"):
            wanted = table.find(*whole.values())
        criteria = _criteria_in(table, wanted)
        for criterion in criteria or [""]:
            yield from _ratings_in(
                table, criterion or wanted, judges, left_out, criterion, about, whole
            )
        if criteria:
            intake.read["remarks"][:] = [
                r for r in intake.read["remarks"] if not r.startswith("The scores are those")
            ]
            intake.remark(f"There are {len(criteria)} criteria: {', '.join(criteria)}.")
    for what, count in left_out.items():
        intake.remark(f"The {what} are left out: {count:,} in all.")


def _criteria_in(table: TableReader, wanted: str | None) -> list[str]:
    """Where a row holds several."""
    if wanted:
        return (
            [name.strip() for name in wanted.split("+")]
            if "+" in wanted and not table.find(column_name(wanted))
            else []
        )
    try:
        (row_per_rater if rows_are_raters(table) else row_per_item)(table, None, Counter())
    except SeveralScores as several:
        return several.names if several.are_criteria else []
    return []


def _ratings_in(
    table: TableReader,
    wanted: str | None,
    judges: Collection[str],
    left_out: Counter[str],
    criterion: str,
    described: Collection[str],
    whole: Mapping[str, str],
) -> Iterator[RatingRow]:
    by_rater = rows_are_raters(table)
    scores_of = (row_per_rater if by_rater else row_per_item)(table, wanted, left_out)
    judge_names = set(map(column_name, judges))
    all_are_judges = Path(table.name).name.lower().startswith("llm_")
    nested = "data" in table.columns and isinstance(table.sample[0].values.get("data"), dict)
    present = [
        *table.columns,
        *(map(column_name, table.sample[0].values["data"]) if nested else ()),
    ]
    item = (
        None
        if by_rater
        else next((column for column in ITEM if column in present), None) or table.need(*ITEM)
    )
    cluster = None if by_rater else next((column for column in CLUSTER if column in present), None)
    extras, has_kind = [column for column in _EXTRAS if table.find(column)], table.find("kind")
    table.take("item", item if not nested or item in table.columns else "data")
    table.take("cluster", cluster)
    for column in ("kind", "probability", *extras, *(["group"] * (not by_rater))):
        table.take(column, column)
    first_rows, has_criteria = (
        table.intake.read["first_rows"],
        not criterion and table.find("criterion"),
    )
    of_raters = {name: table.need(column_name(name)) for name in described}
    table.take("criterion", has_criteria or None)
    for whole_column in set(whole.values()) - {"score"}:
        table.take(whole_column, whole_column)
    table.take("about the raters", *of_raters.values())

    def criterion_of(row: FileRow) -> str:
        return cells.label(row, "criterion") if has_criteria else criterion

    # By criterion. Among numbers a word is a slip, and among words a number is one more label.
    votes: dict[str, int] = {}
    for row in table.sample:
        with suppress(CellError):
            for each in scores_of(row):
                votes[criterion_of(row)] = votes.get(criterion_of(row), 0) + _vote_for_words(
                    _written(each.score, "")
                )

    def kind_of(row: FileRow, rater: str) -> str:
        if not has_kind:
            guessed = not judges and (all_are_judges or is_named_like_a_model(rater, table.name))
            return "judge" if guessed or column_name(rater) in judge_names else "human"
        if (given := cells.text(row, "kind").lower()) not in _KINDS:
            raise CellError("kind", f"'{given[:40]}' is neither 'human' nor 'judge'.")
        return _KINDS[given]

    def word_or_number(value: Any, column: str, on: str) -> tuple[str, float | None]:
        """Read a cell as the other cells of the criterion `on` are read."""
        written = _written(value, column)
        if not votes.get(on):
            votes[on] = _vote_for_words(written)
        word = _label(written, column) if votes[on] > 0 else ""
        return word, 0.0 if word else _written_score(written, column)

    def read(row: FileRow) -> Iterator[RatingRow]:
        if nested and isinstance(row.values.get("data"), dict):
            row.values |= {column_name(key): value for key, value in row.values["data"].items()}
        whole_column = whole.get(column_name(criterion_of(row))) if whole else None
        found = whole_cells(table, row, whole_column, scores_of) if whole_column else scores_of(row)
        for rater, column, given, own_item in found:
            own = criterion_of(row)
            cell = given if whole_column else None
            word, score = ("", 0.0) if whole_column else word_or_number(given, column, own)
            if score is not None:
                about = (
                    "" if by_rater else cells.label(row, "group"),
                    cells.text(row, cluster),
                    _probability(row),
                )
                key, kind = own_item or cells.label(row, item, required=True), kind_of(row, rater)
                extra = (
                    {name: cells.text(row, name) for name in extras if row.values.get(name)}
                    if extras
                    else {}
                )
                if len(first_rows) < FIRST_ROWS:
                    table.intake.show(
                        item=key,
                        rater=rater,
                        kind=kind,
                        score=str(cell) if whole_column else word or f"{score:g}",
                        **{"criterion": own} if own else {},
                    )
                known = (
                    {name: cells.label(row, c) for name, c in of_raters.items()}
                    if of_raters
                    else None
                )
                yield RatingRow(
                    key, rater, kind, score, *about, extra, row.line, own, word, known, cell
                )

    return table.convert(read)


def _written(given: Any, column: str) -> str:
    if isinstance(given, list):
        if len(given) > 1:
            raise CellError(
                column, "has several points ticked for one rating. Keep the one that was meant."
            )
        given = given[0] if given else None
    return "" if given is None else str(given).strip()


def _vote_for_words(written: str) -> int:
    if written.lower() in NO_SCORE:
        return int(written.lower() == "none")
    return (
        -1
        if cells.is_number(written)
        or LEADING_POINT.match(written)
        or not re.search(r"[^\W\d]", written)
        else 1
    )


def _label(written: str, column: str) -> str:
    if len(written) > _LONGEST_LABEL:
        raise CellError(
            column,
            f"'{written[:40]}…' is too long to be a label. Name the scores with ",
            Option("column", "score=NAME"),
            ".",
        )
    return (
        ""
        if written.lower() in NO_SCORE and written.lower() != "none"
        else " ".join(written.split())
    )


@lru_cache(maxsize=4096)
def _written_score(written: str, column: str) -> float | None:
    if written.lower() in NO_SCORE:
        return None
    labelled = None if cells.is_number(written) else LEADING_POINT.match(written)
    if labelled and any(character.isdigit() for character in written[labelled.end() :]):
        labelled = None
    return cells.number(labelled[1] if labelled else written, column)


def _probability(row: FileRow) -> float | None:
    if "probability" not in row.values or not (given := cells.text(row, "probability")):
        return None
    value = cells.number(given.removesuffix("%"), "probability") / (
        100 if given.endswith("%") else 1
    )
    if not 0 < value <= 1:
        raise CellError("probability", f"{given} is not above 0 and at most 1.")
    return value
