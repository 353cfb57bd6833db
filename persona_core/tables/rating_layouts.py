"""Where a table keeps its ratings: one on each row, in a column per rater or item, or nested.

A criterion is one of the questions that raters answered about each item. The account is the record,
shown to the user, of how a file was read. MTurk, Qualtrics, Potato and Argilla are tools whose
exports are recognised.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from persona_core.advice import Advice, Option
from persona_core.tables import cells, nested_ratings, rating_columns
from persona_core.tables.limits import TableError
from persona_core.tables.names import as_dict, column_name, follow_path
from persona_core.tables.rating_columns import ITEM, KNOWN, RATER, SCORE, RatingCell
from persona_core.tables.rows import FileRow
from persona_core.tables.table import TableReader

# Takes a row, and yields the ratings in it.
Layout = Callable[[FileRow], Iterator[RatingCell]]
# Takes a row, and returns its one score.
_ScoreGetter = Callable[[FileRow], Any]

# One of the tick boxes that together make a scale, as in "Answer.quality.3".
_BOX_FOR_A_POINT = re.compile(r".+\.\d+")
_TICKS = {"", "0", "1", "true", "false", "on"}


class SeveralScores(TableError):
    """A table has several columns or keys that could be the score, and none was chosen.

    `are_criteria` says that the file's form leaves no doubt that each of them is a rating.
    """

    code = "several_scores"

    def __init__(self, message: str, names: list[str], *, are_criteria: bool) -> None:
        super().__init__(message)
        self.names = names
        self.are_criteria = are_criteria


@dataclass
class LayoutFinder:
    """Finds where a table has the scores of one criterion, and enters that in its account."""

    table: TableReader
    # The column or the criterion to read, if the user has named one.
    wanted: str | None = None
    # Counts the rows that are no ratings, by what they are.
    left_out: Counter[str] = field(default_factory=Counter)
    # Whether to remark on which criterion is read. That is pointless where all of them are.
    names_the_criterion: bool = True

    def layout(self) -> Layout:
        """Return the function that yields a row's ratings."""
        table = self.table
        if rating_columns.rows_are_raters(table):
            return self._row_per_rater()
        argilla_column = nested_ratings.argilla_column(table)
        if "annotations" in table.columns:
            return self._nested("annotations", nested_ratings.annotations_in)
        if argilla_column in table.columns:
            return self._nested(argilla_column, nested_ratings.argilla_responses_in)
        if table.find(*RATER):
            return self._row_per_rating()
        return self._column_per_rater()

    def _row_per_rater(self) -> Layout:
        """Read a table with a row for each rater and a column for each item, as surveys have."""
        table = self.table
        rater_column = (
            table.find(*RATER, "responseid") or table.find(*ITEM) or table.require(*RATER)
        )
        named_items = table.mapping.get("items")
        items = self._item_columns(named_items)
        criterion = self._criterion_in_cells(items)
        table.record_use("rater", rater_column)
        table.record_use("items", *(["items"] if named_items else items))
        table.remark(
            Advice(
                "Each row is read as a rater, and each column of scores as an item. "
                "To choose them: ",
                Option("column", "items=A+B"),
            )
        )

        def read(row: FileRow) -> Iterator[RatingCell]:
            """Yield a rater's score for each item that they answered."""
            if _is_a_survey_preview(row):
                self.left_out["previews of the survey"] += 1
                return
            if named_items:
                mapped = row.values.get("items")
                item_cells = mapped if isinstance(mapped, list) else [mapped]
            else:
                item_cells = [row.values.get(item) for item in items]
            for item, cell in zip(items, item_cells, strict=True):
                score = follow_path(cell, criterion)
                if score:
                    rater = cells.label(row, rater_column, required=True)
                    yield RatingCell(rater, item, score, item=table.headers.get(item, item))

        return read

    def _item_columns(self, named_items: str | None) -> list[str]:
        """Return the columns that the user named as items, or else those that hold scores."""
        if named_items:
            return [column_name(item) for item in named_items.split("+")]
        items = rating_columns.item_columns(self.table)
        if not items:
            raise TableError(
                f"{self.table.name} has no column of scores. Export numbers, or name them with ",
                Option("column", "items=A+B"),
                ".",
            )
        return items

    def _nested(self, column: str, ratings_in: Layout) -> Layout:
        """Read one criterion of a table whose rows hold an annotation tool's nested ratings."""
        table = self.table
        names = [rating.column for row in table.sample for rating in ratings_in(row)]
        by_metric = column == "annotations" and isinstance(table.sample[0].values.get(column), dict)
        criterion = self._choose(names, self.wanted, are_criteria=by_metric)
        for used in table.columns:
            if used == column or used.startswith(f"{criterion}.responses"):
                table.record_use("rater and score", used)
        if self.names_the_criterion:
            table.remark(
                f"The scores are those for '{criterion}'. "
                "Drafts and discarded answers are left out."
            )
        return lambda row: (rating for rating in ratings_in(row) if rating.column == criterion)

    def _row_per_rating(self) -> Layout:
        """Read a table in which each row names its rater and has one score."""
        rater_column = self.table.require(*RATER)
        self.table.record_use("rater", rater_column)
        score_column, score_of = self._score_column()

        def read(row: FileRow) -> Iterator[RatingCell]:
            """Yield a row's rating, unless it has none or MTurk's requester rejected it."""
            if row.values.get("assignmentstatus") == "Rejected":
                self.left_out["rejected assignments"] += 1
                return
            score = score_of(row)
            if score:
                yield RatingCell(cells.label(row, rater_column, required=True), score_column, score)

        return read

    def _column_per_rater(self) -> Layout:
        """Read a table with a row for each item and a column for each rater."""
        table = self.table
        raters = rating_columns.rater_columns(table)
        if not raters or table.find(*SCORE):
            # It is a table of single ratings after all, so this raises that it names no rater.
            table.require(*RATER)
        criterion = self._criterion_in_cells(raters)
        if criterion and not rating_columns.has_named_raters(table) and "item" not in table.mapping:
            raise TableError(
                f"{table.name} does not say which of its keys are raters. "
                f"If '{table.spelled(raters[0])}' is a rater, use ",
                Option("column", "item=index"),
                "; if it is an item, use ",
                Option("column", "rater=index"),
                ".",
            )
        table.record_use("raters", *raters)

        def read(row: FileRow) -> Iterator[RatingCell]:
            for column in raters:
                score = follow_path(row.values.get(column), criterion)
                yield RatingCell(table.headers.get(column, column), column, score)

        return read

    def _score_column(self) -> tuple[str, _ScoreGetter]:
        """Return the name of a row's one score, and the function that fetches it."""
        table = self.table
        wanted = self.wanted
        if table.find("labels"):
            # Potato keeps the ticked points of each scheme under "labels".
            schemes = [name for row in table.sample for name in as_dict(row.values.get("labels"))]
            scheme = self._choose(schemes, wanted)
            table.record_use("score", "labels")
            return scheme, lambda row: _ticked_points(as_dict(row.values.get("labels")).get(scheme))
        if wanted and any(follow_path(row.values, wanted) is not None for row in table.sample):
            outermost_key = re.split(r"[.\[]", wanted)[0]
            table.record_use("score", table.find(column_name(wanted), column_name(outermost_key)))
            return wanted, lambda row: follow_path(row.values, wanted)
        return self._likeliest_score_column()

    def _likeliest_score_column(self) -> tuple[str, _ScoreGetter]:
        """Choose the score among the usual names, MTurk's answers, and the columns of numbers."""
        table = self.table
        boxes_by_scale = _scales_of_tick_boxes(table)
        # MTurk names all that a worker gave "Answer.", and the rest is its record of the task.
        answers = [
            column
            for column in table.columns
            if column.startswith("answer.") and column.rpartition(".")[0] not in boxes_by_scale
        ]
        candidates = [*answers, *boxes_by_scale]
        usual_column = table.find(*SCORE)
        if usual_column and not (self.wanted and candidates):
            candidates = [usual_column]
        chosen = self._choose(candidates or rating_columns.numeric_columns(table), self.wanted)

        boxes = boxes_by_scale.get(chosen, [])
        if not self.wanted and chosen not in SCORE:
            _refuse_a_lone_tick_box(table, chosen, boxes)
        table.record_use("score", *(boxes or [chosen]))
        if not boxes:
            return chosen, lambda row: row.values.get(chosen)
        points = {box: box.rpartition(".")[2] for box in boxes}
        return chosen, lambda row: _ticked_points(
            {points[box]: row.values.get(box) for box in boxes}
        )

    def _criterion_in_cells(self, columns: list[str]) -> str:
        """Choose the key to read where each cell holds several scores by name, or return ""."""
        names = [
            name
            for row in self.table.sample
            for column in columns
            for name in as_dict(row.values.get(column))
        ]
        if not names:
            return ""
        criterion = self._choose(names, self.wanted, are_criteria=True)
        if self.names_the_criterion:
            self.table.remark(f"The scores are those for '{criterion}'.")
        return criterion

    def _choose(
        self, candidates: Iterable[str], wanted: str | None, *, are_criteria: bool = False
    ) -> str:
        """Return the wanted name or, if none is wanted, the only one. Otherwise raise.

        `are_criteria` is passed on to `SeveralScores`.
        """
        table = self.table
        names = list(dict.fromkeys(candidates))
        fitting = names
        if wanted is not None:
            fitting = [name for name in names if column_name(name) == column_name(wanted)]
        if len(fitting) == 1:
            return fitting[0]
        if not names:
            raise TableError(
                f"{table.name} has no column 'score'. Rename one, or map it with ",
                Option("column", "score=NAME"),
                ".",
                code="missing_column",
            )
        listed = ", ".join(map(table.spelled, names))
        message = Advice(
            f"{table.name} holds scores for: {listed}. Choose one with ",
            Option("column", "score=NAME"),
            ", or several criteria with ",
            Option("column", "score=FIRST+SECOND"),
            ".",
        )
        raise SeveralScores(message, names, are_criteria=are_criteria and wanted is None)


def whole_cells(
    table: TableReader, row: FileRow, column: str, layout: Layout
) -> Iterator[RatingCell]:
    """Yield a row's answers as the file has them, not read as numbers or words.

    They come from `column` where each row is one rating, and otherwise from `layout`. An empty list
    is an answer, and an empty cell is none.
    """
    rater_column = table.find(*RATER)
    if not rater_column or column not in row.values:
        yield from (rating for rating in layout(row) if rating.score not in (None, ""))
    elif row.values[column] not in (None, ""):
        yield RatingCell(cells.label(row, rater_column, required=True), column, row.values[column])


def _is_a_survey_preview(row: FileRow) -> bool:
    """Tell whether Qualtrics marks a row as its author's trial of the survey."""
    channel = row.values.get("distributionchannel")
    return channel == "preview" or row.values.get("status") == "Survey Preview"


def _scales_of_tick_boxes(table: TableReader) -> dict[str, list[str]]:
    """Group the columns that are one point's tick box each, by the name of their scale."""
    boxes_by_scale: dict[str, list[str]] = {}
    for column in filter(_BOX_FOR_A_POINT.fullmatch, table.columns):
        boxes_by_scale.setdefault(column.rpartition(".")[0], []).append(column)
    return boxes_by_scale


def _refuse_a_lone_tick_box(table: TableReader, column: str, boxes: list[str]) -> None:
    """Refuse to guess that a yes-or-no column is the score. It may as well be the consent."""
    if boxes:
        is_a_tick_box = all(box.endswith((".0", ".1")) for box in boxes)
    else:
        values = {str(row.values.get(column, "")).lower() for row in table.sample}
        is_a_tick_box = values <= _TICKS
    if not is_a_tick_box:
        return
    others = ", ".join(table.spelled(other) for other in table.columns if other not in KNOWN)
    raise TableError(
        f"{table.name}: the only candidate for a score, '{table.spelled(column)}', is a tick box. "
        f"The columns are: {others[:1000]}. Choose one with ",
        Option("column", "score=NAME"),
        ".",
    )


def _ticked_points(boxes: Any) -> Any:
    """Return the ticked points of a mapping from points to their boxes. Any other cell stays."""
    if not isinstance(boxes, dict):
        return boxes
    points = []
    for name, value in boxes.items():
        if value in ("", "false", None):
            continue
        # A slider or a labelled point has its number as the value.
        holds_the_point = cells.is_number(value) and not cells.is_number(name)
        points.append(value if holds_the_point else name)
    return points
