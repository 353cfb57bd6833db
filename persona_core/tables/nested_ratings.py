"""Ratings that annotation tools nest in a row: Label Studio's, JUDGE-BENCH's and Argilla's."""

from collections.abc import Iterator
from typing import Any

from persona_core.tables.names import as_dict, follow_path
from persona_core.tables.rating_columns import RatingCell
from persona_core.tables.rows import FileRow
from persona_core.tables.table import CellError, TableReader

_ARGILLA_RATERS = ".responses.users"


def annotations_in(row: FileRow) -> Iterator[RatingCell]:
    """Yield the ratings under a row's "annotations". Each one's column is its criterion."""
    annotations = row.values.get("annotations")
    if isinstance(annotations, dict):
        # JUDGE-BENCH lists each metric's scores, and does not name the raters.
        for metric, summary in annotations.items():
            scores = as_dict(summary).get("individual_human_scores") or ()
            for number, score in enumerate(scores, 1):
                yield RatingCell(f"rater {number}", metric, score)
    elif isinstance(annotations, list):
        for annotation in annotations:
            yield from _label_studio_results(as_dict(annotation))


def argilla_column(table: TableReader) -> str:
    """Return the column that names the raters in any form of Argilla's export, or ""."""
    for row in table.sample:
        for column, cell in row.values.items():
            if column.endswith(_ARGILLA_RATERS):
                return column
            for responses in _responses_by_question(column, cell).values():
                if isinstance(responses, list) and follow_path(responses, "0.user_id"):
                    return column
    return ""


def argilla_responses_in(row: FileRow) -> Iterator[RatingCell]:
    """Yield a row's submitted responses. A draft is unfinished, and a suggestion is a model's."""
    for column, cell in row.values.items():
        if column.endswith(_ARGILLA_RATERS) and isinstance(cell, list):
            yield from _flattened_responses(row, column, raters=cell)
        for question, responses in _responses_by_question(column, cell).items():
            if not isinstance(responses, list):
                continue
            for response in map(as_dict, responses):
                if "user_id" in response and _is_submitted(response.get("status")):
                    yield RatingCell(str(response["user_id"]), question, response.get("value"))


def _label_studio_results(annotation: dict[str, Any]) -> Iterator[RatingCell]:
    """Yield the choices, stars and numbers of one annotation, unless it was cancelled."""
    if annotation.get("was_cancelled") == "true":
        return
    author = annotation.get("completed_by", "")
    if isinstance(author, dict):
        author = author.get("email") or author.get("id", "")
    for result in map(as_dict, annotation.get("result") or ()):
        value = as_dict(result.get("value"))
        score = value.get("choices") or value.get("rating") or value.get("number")
        if score:
            yield RatingCell(str(author), str(result.get("from_name", "")), score)


def _responses_by_question(column: str, cell: Any) -> dict[str, Any]:
    """Return what may be lists of responses: those under "responses", or else the cell itself."""
    return as_dict(cell) if column == "responses" else {column: cell}


def _flattened_responses(row: FileRow, column: str, raters: list[Any]) -> Iterator[RatingCell]:
    """Yield the responses of an export that has their raters, values and states in three lists."""
    question = column.removesuffix(_ARGILLA_RATERS)
    scores = row.values.get(f"{question}.responses") or []
    states = row.values.get(f"{question}.responses.status") or ["submitted"] * len(raters)
    if not isinstance(scores, list) or len(scores) != len(raters):
        raise CellError(column, "does not name one rater for each response.")
    for rater, score, state in zip(raters, scores, states, strict=False):
        if _is_submitted(state):
            yield RatingCell(str(rater), question, score)


def _is_submitted(state: object) -> bool:
    return str(state).strip().lower() not in ("draft", "discarded", "pending")
