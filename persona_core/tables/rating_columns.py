"""Telling from their names and their first cells what the columns of a file of ratings hold.

A column's role is what Foil uses it as: the item, the rater, the score, or the cluster (the
question that several items share). A judge is a model that gives scores.
"""

import re
from typing import Any, NamedTuple

from persona_core.advice import Option
from persona_core.tables import cells
from persona_core.tables.limits import TableError
from persona_core.tables.rows import MAX_LABELS
from persona_core.tables.table import SAMPLE_ROWS, TableReader

# A cell of this many characters is a comment, even if it begins with a number.
_LONG_LABEL = 40
# What each role's column may be called. The earlier name is preferred.
ITEM = (
    "item",
    "item_id",
    "pair_id",
    "instance_id",
    "pair",
    "input.item",
    "input.item_id",
    "input.id",
    "id",
    "index",
    "hitid",
)
RATER = (
    "rater",
    "rater_id",
    "annotator",
    "annotator_id",
    "user_id",
    "worker",
    "worker_id",
    "workerid",
)
SCORE = ("score", "rating", "label", "value")
CLUSTER = (
    "cluster",
    "question_id",
    "conversation_id",
    "conv_id",
    "dialogue_id",
    "dialog_id",
    "chat_id",
    "conversation",
    "dialogue",
    "question",
    "prompt_id",
    "text_id",
)
# Without a cluster, items that have the same text in one of these columns are not independent.
TEXT = ("prompt", "instruction", "text")
KNOWN = (*ITEM, *RATER, *SCORE, *CLUSTER, "criterion", "kind", "group", "probability")
_NOT_SCORES = (
    *KNOWN,
    "annotation_id",
    "lead_time",
    "seconds",
    "agreement",
    "answer",
    "repeat",
    "unnamed:_0",
)

# How files write that a rater gave no score.
NO_SCORE = ("", "na", "n/a", "nan", "null", "none", "-", ".", "skip", "skipped")
MAX_LABEL_LENGTH = 60
# A point before its label, as in "3 - Very different".
LEADING_POINT = re.compile(r"\s*(-?\d+(?:\.\d+)?)\s*(?:[-–:=(.)] ?)?\s*[^\W\d]")

_MODEL_NAME = re.compile(
    r"(?<![a-z])(?:judge(?![ _]?\d)|llm|gpt|claude|gemini|llama|mistral|qwen)", re.IGNORECASE
)
# Claude and Judge are also people's names: "Claude Dupont", "claude.dupont", "Philip Judge".
_LIKE_A_PERSON = re.compile(
    r"@.+\.|^[A-Z]\w+(?:[ ,-]+[A-Z][^\W\d]+)+$|(?i:claude[ ._-](?!judge|score|rating)[^\W\d_]{3})"
)
_SURELY_A_MODEL = re.compile(
    r"(?<![a-z])(?:llm|gpt|gemini|llama|mistral|qwen|sonnet|opus|haiku|instant|model|auto|ai\b)",
    re.IGNORECASE,
)
_RATER_COLUMN = re.compile(r"rater|annotator|coder|judge|human|^[rah]_?\d+$")
_RATER_NAME = re.compile(r"rater|annotator|coder|worker", re.IGNORECASE)
_ITEM_COLUMN = re.compile(r"(?:item|text|pair|q|question|response|reply)_?(?:\d+|[a-z]$)")
# What a survey records about a person and their visit, beside their ratings.
_ABOUT_THE_RATER = re.compile(
    r"(?:^|_)(?:id|pid|age|gender|sex|consent|attention|code|year|timer?|text)(?:_|$)"
    r"|date$|click|page_submit|_do$|duration"
    r"|^(?:status|progress|finished|location|recipient|external|q_|sc\d|prolific|ipaddress)"
)


class RatingCell(NamedTuple):
    """One rating as a file has it, before it is read as a number or a word."""

    rater: str
    column: str
    score: Any
    # It is set where each item is a column. Otherwise the row names the item.
    item: str = ""


def is_named_like_a_model(rater: str, file_name: str) -> bool:
    """Tell whether a rater is a judge by its name.

    A judge's name is published, so one that could be a person's is refused.
    """
    if not _MODEL_NAME.search(rater):
        return False
    if _LIKE_A_PERSON.search(rater) and not _SURELY_A_MODEL.search(rater):
        raise TableError(
            f"{file_name} does not say whether '{rater}' is a person or a model. "
            "Add a 'kind' column, name the models with ",
            Option("judges"),
            ", or use ",
            Option("judges", "none"),
            ".",
        )
    return True


def is_named_like_a_rater(column: str) -> bool:
    """Tell whether a column's name says that it holds one person's or one judge's scores."""
    return bool(_RATER_COLUMN.search(column) or _MODEL_NAME.search(column))


def rows_are_raters(table: TableReader) -> bool:
    """Tell whether a table has a row for each rater and a column for each item, as surveys do."""
    # `mapping` holds the roles that the user gave to columns. Qualtrics writes "ResponseId".
    if "items" in table.mapping or "responseid" in table.headers:
        return not table.find(*SCORE)
    if table.find("annotations", "labels", *SCORE):
        return False
    if table.find(*RATER):
        # Label Studio keeps the item under "data".
        names_its_item = table.find(*ITEM) or "data" in table.columns
        return not names_its_item and len(item_columns(table)) > 1
    if "item" in table.mapping:
        return False
    row_names = [row.values.get(table.find(*ITEM) or "") for row in table.sample]
    if all(isinstance(name, str) and _RATER_NAME.match(name) for name in row_names):
        return True
    columns = item_columns(table)
    return len(columns) > 1 and all(map(_ITEM_COLUMN.match, columns))


def item_columns(table: TableReader) -> list[str]:
    """Return the columns that could each hold one item's scores."""
    return [
        column
        for column in numeric_columns(table)
        if not _ABOUT_THE_RATER.search(column)
        and any(row.values.get(column) for row in table.sample)
    ]


def numeric_columns(table: TableReader) -> list[str]:
    """Return the columns of no known role whose first cells are mostly scores, or blank."""
    return [column for column in _of_no_known_role(table) if _is_numeric(table, column)]


def rater_columns(table: TableReader) -> list[str]:
    """Return the columns that each hold one rater's scores, or else one rater's labels."""
    columns = _of_no_known_role(table)
    raters = [
        column
        for column in columns
        if _is_numeric(table, column, if_blank=is_named_like_a_rater(column))
    ]
    if not any(_filled_cells(table, column) for column in raters):
        raters = list(dict.fromkeys([*raters, *_columns_of_labels(table, columns)]))
    # Beside "rater 1" and "rater 2", a column of word counts is not a third rater.
    people = [column for column in raters if _RATER_COLUMN.search(column) and "judge" not in column]
    if len(people) > 1:
        return list(filter(is_named_like_a_rater, raters))
    return raters


def has_named_raters(table: TableReader) -> bool:
    """Tell whether any column of no known role is named like a rater."""
    return any(map(is_named_like_a_rater, _of_no_known_role(table)))


def _of_no_known_role(table: TableReader) -> list[str]:
    return [column for column in table.columns if column not in _NOT_SCORES]


def _columns_of_labels(table: TableReader, columns: list[str]) -> list[str]:
    """Return the columns of a few short words that are named like raters, or share two words."""
    labels_by_column = {}
    for column in columns:
        words = set(_filled_cells(table, column))
        if len(words) <= MAX_LABELS and all(len(word) <= MAX_LABEL_LENGTH for word in words):
            labels_by_column[column] = words
    raters = []
    for column, labels in labels_by_column.items():
        others = (words for other, words in labels_by_column.items() if other != column)
        if is_named_like_a_rater(column) or any(len(labels & words) > 1 for words in others):
            raters.append(column)
    return raters


def _filled_cells(table: TableReader, column: str) -> list[str]:
    """Return a column's first cells as text, without those that hold no score."""
    values = (row.values.get(column) for row in table.sample)
    return [str(value) for value in values if value and str(value).strip().lower() not in NO_SCORE]


def _is_numeric(table: TableReader, column: str, *, if_blank: bool = True) -> bool:
    """Tell whether most of a column's first filled cells are scores.

    `if_blank` is the answer for a column that is wholly blank. In a long file a blank start always
    counts, since it may be a rater who starts further down.
    """
    filled = 0
    scores = 0
    for row in table.sample:
        value = row.values.get(column, "")
        if isinstance(value, str) and value.strip().lower() in NO_SCORE:
            continue
        if isinstance(value, dict):
            value = next(iter(value.values()), "")
        filled += 1
        if cells.is_number(value) or _is_a_labelled_point(value):
            scores += 1
    if not filled:
        return if_blank or len(table.sample) == SAMPLE_ROWS
    return 2 * scores > filled


def _is_a_labelled_point(value: Any) -> bool:
    """Tell whether a cell is a point of a scale with its label, such as "4 - Good"."""
    return isinstance(value, str) and len(value) < _LONG_LABEL and bool(LEADING_POINT.match(value))
