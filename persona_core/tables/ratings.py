"""Reading ratings that were made elsewhere, in any of the layouts that Foil knows.

A criterion is one of the questions that raters answered about each item, and a judge is a model
that gives scores. The account is the record, shown to the user, of how a file was read. The
"alt-test" is a published test of judges, whose data sets are read as they come.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from persona_core.advice import Option
from persona_core.tables import cells
from persona_core.tables.archives import tables_in
from persona_core.tables.intake import FIRST_ROWS, Intake
from persona_core.tables.names import column_name
from persona_core.tables.rating_columns import (
    CLUSTER,
    ITEM,
    KNOWN,
    LEADING_POINT,
    MAX_LABEL_LENGTH,
    NO_SCORE,
    TEXT,
    RatingCell,
    is_named_like_a_model,
    rows_are_raters,
)
from persona_core.tables.rating_layouts import LayoutFinder, SeveralScores, whole_cells
from persona_core.tables.rows import FileRow, RatingRow
from persona_core.tables.table import CellError, Columns, TableReader

# Further columns of Foil's export, which are handed on as they are.
_EXTRAS = ("comment", "method", "variant", "rubric")
_KINDS = {"human": "human", "person": "human", "judge": "judge", "llm": "judge", "model": "judge"}


@dataclass
class _ReadOptions:
    """The options of `read_ratings` for all its tables, and a count of the rows left out."""

    judges: Collection[str]
    about: Collection[str]
    whole: Mapping[str, str]
    # Counts the rows that are no ratings, by what they are.
    left_out: Counter[str] = field(default_factory=Counter)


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
    """Yield the ratings of a file, or of each table in a folder or an archive.

    Without a `kind` column, raters in `judges` or named like a model are judges, and the rest are
    people. `about` names the columns that describe the rater. `whole` gives the column of each
    criterion whose cells are not to be read as a number or a word, but handed on as they are.
    """
    intake = intake or Intake()
    options = _ReadOptions(judges, about, whole or {})
    mapping = dict(columns or {})
    # In nested exports the score is a named control or metric, and not a column.
    named_score = mapping.pop("score", None)
    known_columns = (*KNOWN, *map(column_name, (named_score or "score").split("+")))

    for file, shown_name in tables_in(path, name):
        if _holds_only_the_rated_texts(file, shown_name):
            continue
        table = TableReader(file, known_columns, mapping, shown_name, intake)
        wanted = named_score
        if not wanted and not table.find("score"):
            wanted = table.find(*options.whole.values())
        criteria = _criteria_in(table, wanted)
        if not criteria:
            yield from table.convert(_RatingReader(table, options, wanted).read)
            continue
        for criterion in criteria:
            yield from table.convert(_RatingReader(table, options, criterion, criterion).read)
        intake.remark(f"There are {len(criteria)} criteria: {', '.join(criteria)}.")
    for rows, count in options.left_out.items():
        intake.remark(f"The {rows} are left out: {count:,} in all.")


def _holds_only_the_rated_texts(file: Path | str, shown_name: str) -> bool:
    """Tell whether a file is the one in which the alt-test's data sets keep their texts."""
    is_so_named = Path(shown_name).name == "prompts.json"
    return is_so_named and Path(file).with_name("human_annotations.json").exists()


def _criteria_in(table: TableReader, wanted: str | None) -> list[str]:
    """Return the criteria of a table whose rows hold several side by side, or nothing."""
    if wanted:
        names_several = "+" in wanted and not table.find(column_name(wanted))
        return [name.strip() for name in wanted.split("+")] if names_several else []
    try:
        LayoutFinder(table).layout()
    except SeveralScores as several:
        if several.are_criteria:
            return several.names
    return []


class _RatingReader:
    """Reads a table's rows as ratings: all of them, or those of one of its several criteria.

    `wanted` is the column or key of the scores, if known. `criterion` is the name to give the
    ratings, where the table has several side by side.
    """

    def __init__(
        self, table: TableReader, options: _ReadOptions, wanted: str | None, criterion: str = ""
    ) -> None:
        self._table = table
        self._options = options
        self._criterion = criterion
        self._judge_names = set(map(column_name, options.judges))
        self._rows_are_raters = rows_are_raters(table)
        finder = LayoutFinder(table, wanted, options.left_out, names_the_criterion=not criterion)
        self._layout = finder.layout()

        # Label Studio keeps a task's cells under "data".
        task = table.sample[0].values.get("data")
        self._has_tasks = "data" in table.columns and isinstance(task, dict)
        columns = list(table.columns)
        if isinstance(task, dict) and self._has_tasks:
            columns += map(column_name, task)
        self._item_column = None
        self._cluster_column = None
        self._text_column = None
        if not self._rows_are_raters:
            self._item_column = _first_among(ITEM, columns) or table.require(*ITEM)
            # A column such as "conversation" may hold the messages themselves, and not a name.
            first_cells = table.sample[0].values
            plain = [name for name in columns if not isinstance(first_cells.get(name), list | dict)]
            self._cluster_column = _first_among(CLUSTER, plain)
            if not self._cluster_column:
                self._text_column = _first_among(TEXT, plain)
        self._extra_columns = [column for column in _EXTRAS if table.find(column)]
        self._has_kinds = bool(table.find("kind"))
        self._criterion_column = None if criterion else table.find("criterion")
        self._record_column_uses()
        self._about_columns = {name: table.require(column_name(name)) for name in options.about}
        table.record_use("about the raters", *self._about_columns.values())
        self._word_votes = self._votes_in_sample()

    def read(self, row: FileRow) -> Iterator[RatingRow]:
        """Yield each rating that a row holds."""
        if self._has_tasks and isinstance(row.values.get("data"), dict):
            row.values |= {column_name(key): value for key, value in row.values["data"].items()}
        whole = self._options.whole
        whole_column = whole.get(column_name(self._criterion_of(row))) if whole else None
        if whole_column:
            for cell in whole_cells(self._table, row, whole_column, self._layout):
                yield self._rating(row, cell, 0.0, whole_cell=cell.score)
            return
        for cell in self._layout(row):
            word, score = self._word_or_number(cell, self._criterion_of(row))
            if score is not None:
                yield self._rating(row, cell, score, word)

    def _record_column_uses(self) -> None:
        """Enter in the account of the reading what each column is used as."""
        table = self._table
        is_in_a_task = self._has_tasks and self._item_column not in table.columns
        table.record_use("item", "data" if is_in_a_task else self._item_column)
        table.record_use("cluster", self._cluster_column)
        for column in ("kind", "probability", *self._extra_columns):
            table.record_use(column, column)
        if not self._rows_are_raters:
            table.record_use("group", "group")
        table.record_use("criterion", self._criterion_column)
        for column in set(self._options.whole.values()) - {"score"}:
            table.record_use(column, column)

    def _criterion_of(self, row: FileRow) -> str:
        return cells.label(row, "criterion") if self._criterion_column else self._criterion

    def _votes_in_sample(self) -> Counter[str]:
        """Count, by criterion, how many more of the first scores are words than numbers."""
        votes: Counter[str] = Counter()
        for row in self._table.sample:
            # A bad row is refused later, with its line.
            with suppress(CellError):
                for cell in self._layout(row):
                    votes[self._criterion_of(row)] += _vote_for_words(_as_text(cell.score, ""))
        return votes

    def _word_or_number(self, cell: RatingCell, criterion: str) -> tuple[str, float | None]:
        """Read a score as a word or a number, as its criterion's other scores are read.

        Return (word, 0.0) or ("", number). The number is None if the rater gave no score. Among
        numbers a word is an error, and among words a number is one more label.
        """
        text = _as_text(cell.score, cell.column)
        if not self._word_votes[criterion]:
            self._word_votes[criterion] = _vote_for_words(text)
        word = _label(text, cell.column) if self._word_votes[criterion] > 0 else ""
        if word:
            return word, 0.0
        return "", _number(text, cell.column)

    def _rating(
        self, row: FileRow, cell: RatingCell, score: float, word: str = "", whole_cell: Any = None
    ) -> RatingRow:
        """Return a rating, with what its row says of the item and the rater."""
        group = "" if self._rows_are_raters else cells.label(row, "group")
        cluster = cells.text(row, self._cluster_column)
        probability = _probability(row)
        item = cell.item or cells.label(row, self._item_column, required=True)
        kind = self._kind_of(row, cell.rater)
        extra = {}
        for column in self._extra_columns:
            if row.values.get(column):
                extra[column] = cells.text(row, column)
        about = None
        if self._about_columns:
            about = {name: cells.label(row, column) for name, column in self._about_columns.items()}
        rating = RatingRow(
            item=item,
            rater=cell.rater,
            kind=kind,
            score=score,
            group=group,
            cluster=cluster,
            probability=probability,
            extra=extra,
            line=row.line,
            criterion=self._criterion_of(row),
            word=word,
            about=about,
            cell=whole_cell,
            text=str(row.values.get(self._text_column) or "") if self._text_column else "",
        )
        if len(self._table.intake.read["first_rows"]) < FIRST_ROWS:
            self._table.intake.add_preview_row(**_preview(rating))
        return rating

    def _kind_of(self, row: FileRow, rater: str) -> str:
        """Return "human" or "judge", by the row's `kind`, the user's list, or the rater's name."""
        if self._has_kinds:
            kind = cells.text(row, "kind").lower()
            if kind not in _KINDS:
                raise CellError("kind", f"'{kind[:40]}' is neither 'human' nor 'judge'.")
            return _KINDS[kind]
        if self._judge_names:
            return "judge" if column_name(rater) in self._judge_names else "human"
        if self._is_a_file_of_judges or is_named_like_a_model(rater, self._table.name):
            return "judge"
        return "human"

    @cached_property
    def _is_a_file_of_judges(self) -> bool:
        """Whether the file is named as the alt-test's data sets name theirs."""
        return Path(self._table.name).name.lower().startswith("llm_")


def _first_among(names: Collection[str], columns: Collection[str]) -> str | None:
    return next((name for name in names if name in columns), None)


def _preview(rating: RatingRow) -> dict[str, str]:
    """Return a rating as the account of the reading shows it."""
    score = rating.word or f"{rating.score:g}"
    if rating.cell is not None:
        score = str(rating.cell)
    preview = {"item": rating.item, "rater": rating.rater, "kind": rating.kind, "score": score}
    if rating.criterion:
        preview["criterion"] = rating.criterion
    return preview


def _as_text(score: Any, column: str) -> str:
    """Return a score as text. It may be a list of the one point that was ticked."""
    if isinstance(score, list):
        if len(score) > 1:
            cause = "has several points ticked for one rating. Keep the one that was meant."
            raise CellError(column, cause)
        score = score[0] if score else None
    return "" if score is None else str(score).strip()


def _vote_for_words(text: str) -> int:
    """Return 1 for a score that is a word, -1 for one that is a number, and 0 for none."""
    # "None" is a label, as in "none, some, all", unless the others turn out to be numbers.
    if text.lower() == "none":
        return 1
    if text.lower() in NO_SCORE:
        return 0
    has_a_letter = re.search(r"[^\W\d]", text)
    if cells.is_number(text) or LEADING_POINT.match(text) or not has_a_letter:
        return -1
    return 1


def _label(text: str, column: str) -> str:
    """Read a score as a label, which is empty if the rater gave none."""
    if len(text) > MAX_LABEL_LENGTH:
        raise CellError(
            column,
            f"'{text[:40]}…' is too long to be a label. Name the scores with ",
            Option("column", "score=NAME"),
            ".",
        )
    if text.lower() in NO_SCORE and text.lower() != "none":
        return ""
    return " ".join(text.split())


@lru_cache(maxsize=4096)
def _number(text: str, column: str) -> float | None:
    """Read a score as a number, which its label may follow. It is None if the rater gave none."""
    if text.lower() in NO_SCORE:
        return None
    labelled = None if cells.is_number(text) else LEADING_POINT.match(text)
    # With a second number, as in "3 or 4", it is no point with a label.
    if labelled and not any(character.isdigit() for character in text[labelled.end() :]):
        text = labelled[1]
    return cells.number(text, column)


def _probability(row: FileRow) -> float | None:
    """Return the chance with which a row's item was sampled for rating, if the row gives it."""
    text = cells.text(row, "probability") if "probability" in row.values else ""
    if not text:
        return None
    probability = cells.number(text.removesuffix("%"), "probability")
    if text.endswith("%"):
        probability /= 100
    if not 0 < probability <= 1:
        raise CellError("probability", f"{text} is not above 0 and at most 1.")
    return probability
