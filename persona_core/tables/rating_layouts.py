"""Where a file keeps its ratings: one per row, a column per rater or per item, or nested as tools export them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from persona_core.advice import Advice, Option
from persona_core.tables import cells
from persona_core.tables.limits import TableError
from persona_core.tables.names import column_name, reach
from persona_core.tables.rows import MOST_LABELS, FileRow
from persona_core.tables.table import CellError, TableReader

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
_RATER = (
    "rater",
    "rater_id",
    "annotator",
    "annotator_id",
    "user_id",
    "worker",
    "worker_id",
    "workerid",
)
_SCORE = ("score", "rating", "label", "value")
CLUSTER = ("cluster", "question_id", "question")
KNOWN = (*ITEM, *_RATER, *_SCORE, *CLUSTER, "criterion", "kind", "group", "probability")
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
NO_SCORE = ("", "na", "n/a", "nan", "null", "none", "-", ".", "skip", "skipped")
MODEL_NAME = re.compile(
    r"(?<![a-z])(?:judge(?![ _]?\d)|llm|gpt|claude|gemini|llama|mistral|qwen)", re.IGNORECASE
)
# Claude and Judge are also people's names: "Claude Dupont", "claude.dupont", "Philip Judge", "pjudge@example.org".
_LIKE_A_PERSON = re.compile(
    r"@.+\.|^[A-Z]\w+(?:[ ,-]+[A-Z][^\W\d]+)+$|(?i:claude[ ._-](?!judge|score|rating)[^\W\d_]{3})"
)
_SURELY_A_MODEL = re.compile(
    r"(?<![a-z])(?:llm|gpt|gemini|llama|mistral|qwen|sonnet|opus|haiku|instant|model|auto|ai\b)",
    re.IGNORECASE,
)
LEADING_POINT = re.compile(r"\s*(-?\d+(?:\.\d+)?)\s*(?:[-–:=(.)] ?)?\s*[^\W\d]")
_RATER_COLUMN = re.compile(r"rater|annotator|coder|judge|human|^[rah]_?\d+$")
_ITEM_COLUMN = re.compile(r"(?:item|text|pair|q|question|response|reply)_?(?:\d+|[a-z]$)")
# What a survey records about a person and a sitting, beside their ratings.
_ABOUT_THE_RATER = re.compile(
    r"(?:^|_)(?:id|pid|age|gender|sex|consent|attention|code|year|timer?|text)(?:_|$)|date$|click|page_submit|_do$|duration"
    r"|^(?:status|progress|finished|location|recipient|external|q_|sc\d|prolific|ipaddress)"
)


class Given(NamedTuple):
    rater: str
    column: str
    score: Any
    # Where the item is a column; otherwise the row names it.
    item: str = ""


def is_named_like_a_model(rater: str, file_name: str) -> bool:
    """Tell whether a rater is a judge by its name. A judge's name is published, so a doubtful one is refused."""
    if not MODEL_NAME.search(rater):
        return False
    if _LIKE_A_PERSON.search(rater) and not _SURELY_A_MODEL.search(rater):
        raise TableError(
            f"{file_name} does not say whether '{rater}' is a person or a model. Add a 'kind' column, name the models "
            "with ",
            Option("judges"),
            ", or use ",
            Option("judges", "none"),
            ".",
        )
    return True


class SeveralScores(TableError):
    """`are_criteria` says that the file's form leaves no doubt that each of them is a rating."""

    code = "several_scores"

    def __init__(self, message: str, names: list[str], *, are_criteria: bool) -> None:
        super().__init__(message)
        self.names, self.are_criteria = names, are_criteria


Scores = Iterator[Given]
Layout = Callable[[FileRow], Scores]


def rows_are_raters(table: TableReader) -> bool:
    if "items" in table.mapping or "responseid" in table.headers:
        return not table.find(*_SCORE)
    if table.find("annotations", "labels", *_SCORE):
        return False
    if table.find(*_RATER):
        return (
            not table.find(*ITEM) and "data" not in table.columns and len(_item_columns(table)) > 1
        )
    names = [row.values.get(table.find(*ITEM) or "") for row in table.sample]
    named_like_raters = all(
        isinstance(name, str) and re.match("(?i)rater|annotator|coder|worker", name)
        for name in names
    )
    columns = _item_columns(table)
    return "item" not in table.mapping and (
        named_like_raters or (len(columns) > 1 and all(map(_ITEM_COLUMN.match, columns)))
    )


def row_per_rater(table: TableReader, wanted: str | None, left_out: Counter[str]) -> Layout:
    rater = table.find(*_RATER, "responseid") or table.find(*ITEM) or table.need(*_RATER)
    if listed := table.mapping.get("items"):
        items = [column_name(item) for item in listed.split("+")]
    elif not (items := _item_columns(table)):
        raise TableError(
            f"{table.name} has no column of scores. Export numbers, or name them with ",
            Option("column", "items=A+B"),
            ".",
        )
    criterion = _criterion(table, items, wanted)
    table.take("rater", rater)
    table.take("items", *(["items"] if listed else items))
    table.remark(
        Advice(
            "Each row is read as a rater, and each column of scores as an item. To choose them: ",
            Option("column", "items=A+B"),
        )
    )

    def read(row: FileRow) -> Scores:
        if (
            row.values.get("distributionchannel") == "preview"
            or row.values.get("status") == "Survey Preview"
        ):
            left_out["previews of the survey"] += 1
            return
        given = row.values.get("items") if listed else [row.values.get(item) for item in items]
        for item, score in zip(items, given if isinstance(given, list) else [given], strict=True):
            if score := reach(score, criterion):
                yield Given(
                    cells.label(row, rater, required=True),
                    item,
                    score,
                    table.headers.get(item, item),
                )

    return read


def row_per_item(table: TableReader, wanted: str | None, left_out: Counter[str]) -> Layout:
    for column, scores_of in (
        ("annotations", _nested_scores),
        (_argilla_column(table), _argilla_scores),
    ):
        if column in table.columns:
            names = {given.column: None for row in table.sample for given in scores_of(row)}
            chosen = _one_of(
                table,
                list(names),
                wanted,
                are_criteria=isinstance(table.sample[0].values.get(column), dict)
                and column == "annotations",
            )
            table.take(
                "rater and score",
                *(c for c in table.columns if c.startswith(f"{chosen}.responses") or c == column),
            )
            table.remark(
                f"The scores are those for '{chosen}'. Drafts and discarded answers are left out."
            )
            return lambda row: (given for given in scores_of(row) if given.column == chosen)
    if not table.find(*_RATER):
        return _column_per_rater(table, wanted)
    table.take("rater", rater := table.need(*_RATER))
    column, score_of = _score_column(table, wanted)

    def read(row: FileRow) -> Scores:
        if row.values.get("assignmentstatus") == "Rejected":
            left_out["rejected assignments"] += 1
        elif score := score_of(row):
            yield Given(cells.label(row, rater, required=True), column, score)

    return read


def whole_cells(table: TableReader, row: FileRow, column: str, layout: Layout) -> Scores:
    """Yield a row's answers untouched. An empty list is an answer, and an empty cell is none."""
    rater = table.find(*_RATER)
    if not rater or column not in row.values:
        yield from (given for given in layout(row) if given.score not in (None, ""))
    elif row.values[column] not in (None, ""):
        yield Given(cells.label(row, rater, required=True), column, row.values[column])


def _score_column(table: TableReader, wanted: str | None) -> tuple[str, Callable[[FileRow], Any]]:
    if table.find("labels"):
        names = {name: None for row in table.sample for name in _as_dict(row.values.get("labels"))}
        scheme = _one_of(table, list(names), wanted)
        table.take("score", "labels")
        return scheme, lambda row: _ticked(_as_dict(row.values.get("labels")).get(scheme))
    if wanted and any(reach(row.values, wanted) is not None for row in table.sample):
        table.take(
            "score", table.find(column_name(wanted), column_name(re.split(r"[.\[]", wanted)[0]))
        )
        return wanted, lambda row: reach(row.values, wanted)
    schemes: dict[str, list[str]] = {}
    for column in filter(re.compile(r".+\.\d+").fullmatch, table.columns):
        schemes.setdefault(column.rpartition(".")[0], []).append(column)
    # MTurk names all that a worker gave "Answer.", and the rest is its own record.
    answers = [
        c for c in table.columns if c.startswith("answer.") and c.rpartition(".")[0] not in schemes
    ]
    numeric = [
        column
        for column in table.columns
        if column not in _NOT_SCORES and _is_numeric(table, column)
    ]
    usual = [] if wanted and (schemes or answers) else [table.find(*_SCORE)]
    candidates = [c for c in usual if c] or [*answers, *schemes] or numeric
    chosen = _one_of(table, candidates, None if usual and usual[0] and not wanted else wanted)
    points = schemes.get(chosen, [])
    values = {str(row.values.get(chosen, "")).lower() for row in table.sample}
    tick_box = (
        {c[-2:] for c in points} <= {".0", ".1"}
        if points
        else values <= {"", "0", "1", "true", "false", "on"}
    )
    if tick_box and not wanted and chosen not in _SCORE:
        others = ", ".join(table.spelled(column) for column in table.columns if column not in KNOWN)
        raise TableError(
            f"{table.name}: the only candidate for a score, '{table.spelled(chosen)}', is a tick box. The columns are: "
            f"{others[:1000]}. Choose one with ",
            Option("column", "score=NAME"),
            ".",
        )
    table.take("score", *(points or [chosen]))
    if points:
        return chosen, lambda row: _ticked(
            {column.rpartition(".")[2]: row.values.get(column) for column in points}
        )
    return chosen, lambda row: row.values.get(chosen)


def _column_per_rater(table: TableReader, wanted: str | None) -> Layout:
    candidates = [column for column in table.columns if column not in _NOT_SCORES]
    named = [
        column for column in candidates if _RATER_COLUMN.search(column) or MODEL_NAME.search(column)
    ]
    raters = [column for column in candidates if _is_numeric(table, column, blank=column in named)]
    raters = (
        [*raters, *_labelling(table, candidates, named)]
        if not any(_filled(table, c) for c in raters)
        else raters
    )
    raters = list(dict.fromkeys(raters))
    if not raters or table.find(*_SCORE):
        table.need(*_RATER)
    # Beside "rater 1" and "rater 2", a column of word counts is not a third rater.
    if (
        len([column for column in raters if _RATER_COLUMN.search(column) and "judge" not in column])
        > 1
    ):
        raters = [column for column in raters if column in named]
    if (
        (criterion := _criterion(table, raters, wanted))
        and not named
        and "item" not in table.mapping
    ):
        raise TableError(
            f"{table.name} does not say which of its keys are raters. If '{table.spelled(raters[0])}' is a rater, use ",
            Option("column", "item=index"),
            "; if it is an item, use ",
            Option("column", "rater=index"),
            ".",
        )
    table.take("raters", *raters)
    return lambda row: (
        Given(table.headers.get(c, c), c, reach(row.values.get(c), criterion)) for c in raters
    )


def _labelling(table: TableReader, candidates: list[str], named: list[str]) -> list[str]:
    """Columns of words are raters if they are named so, or if they use the same few words as another."""
    words = {column: set(_filled(table, column)) for column in candidates if column != "criterion"}
    few = {
        c: own
        for c, own in words.items()
        if len(own) <= MOST_LABELS and all(len(word) <= 60 for word in own)
    }
    return [
        c
        for c, own in few.items()
        if c in named or any(len(own & other) > 1 for d, other in few.items() if d != c)
    ]


def _filled(table: TableReader, column: str) -> list[str]:
    values = (row.values.get(column) for row in table.sample)
    return [str(value) for value in values if value and str(value).strip().lower() not in NO_SCORE]


def _item_columns(table: TableReader) -> list[str]:
    columns = (
        column
        for column in table.columns
        if column not in _NOT_SCORES and not _ABOUT_THE_RATER.search(column)
    )
    return [
        c
        for c in columns
        if _is_numeric(table, c) and any(row.values.get(c) for row in table.sample)
    ]


def _criterion(table: TableReader, columns: list[str], wanted: str | None) -> str:
    """Where each cell holds several scores by name, the one to read."""
    names = {
        name: None
        for row in table.sample
        for column in columns
        for name in _as_dict(row.values.get(column))
    }
    if not names:
        return ""
    chosen = _one_of(table, list(names), wanted, are_criteria=True)
    table.remark(f"The scores are those for '{chosen}'.")
    return chosen


def _argilla_column(table: TableReader) -> str:
    """The column that names the raters, in any of the forms in which Argilla exports."""
    for row in table.sample:
        for column, held in row.values.items():
            lists = _as_dict(held).values() if column == "responses" else [held]
            if column.endswith(".responses.users") or any(
                isinstance(each, list) and reach(each, "0.user_id") for each in lists
            ):
                return column
    return ""


def _argilla_scores(row: FileRow) -> Scores:
    """Only submitted responses: a draft is unfinished, and a suggestion is a model's."""
    for column, held in row.values.items():
        if column.endswith(".responses.users") and isinstance(held, list):
            name = column.removesuffix(".responses.users")
            scores, states = (
                row.values.get(f"{name}.responses{part}") or [] for part in ("", ".status")
            )
            if not isinstance(scores, list) or len(scores) != len(held):
                raise CellError(column, "does not name one rater for each response.")
            for rater, score, state in zip(
                held, scores, states or ["submitted"] * len(held), strict=False
            ):
                yield from [Given(str(rater), name, score)] * _is_submitted(state)
        for name, responses in (
            _as_dict(held) if column == "responses" else {column: held}
        ).items():
            for response in map(_as_dict, responses if isinstance(responses, list) else ()):
                if "user_id" in response and _is_submitted(response.get("status")):
                    yield Given(str(response["user_id"]), name, response.get("value"))


def _is_submitted(state: object) -> bool:
    return str(state).strip().lower() not in ("draft", "discarded", "pending")


def _is_numeric(table: TableReader, column: str, *, blank: bool = True) -> bool:
    """Mostly scores. A column that is blank so far may be a rater who starts further down."""
    values = [row.values.get(column, "") for row in table.sample]
    given = [
        value
        for value in values
        if not isinstance(value, str) or value.strip().lower() not in NO_SCORE
    ]
    given = [
        next(iter(value.values()), "") if isinstance(value, dict) else value for value in given
    ]
    scores = [value for value in given if cells.is_number(value) or _is_labelled_point(value)]
    return 2 * len(scores) > len(given) if given else blank or len(table.sample) == 200


def _is_labelled_point(value: Any) -> bool:
    return isinstance(value, str) and len(value) < 40 and bool(LEADING_POINT.match(value))


def _nested_scores(row: FileRow) -> Scores:
    annotations = row.values.get("annotations")
    for metric, given in _as_dict(annotations).items():
        for place, score in enumerate(_as_dict(given).get("individual_human_scores") or (), 1):
            yield Given(f"rater {place}", metric, score)
    for annotation in map(_as_dict, annotations if isinstance(annotations, list) else ()):
        author = annotation.get("completed_by", "")
        author = author.get("email") or author.get("id", "") if isinstance(author, dict) else author
        for result in map(_as_dict, annotation.get("result") or ()):
            value = _as_dict(result.get("value"))
            score = value.get("choices") or value.get("rating") or value.get("number")
            if score and annotation.get("was_cancelled") != "true":
                yield Given(str(author), str(result.get("from_name", "")), score)


def _one_of(
    table: TableReader, names: list[str], wanted: str | None, *, are_criteria: bool = False
) -> str:
    fitting = [name for name in names if wanted is None or column_name(name) == column_name(wanted)]
    if len(fitting) == 1:
        return fitting[0]
    if not names:
        raise TableError(
            f"{table.name} has no column 'score'. Rename one, or map it with ",
            Option("column", "score=NAME"),
            ".",
        )
    message = Advice(
        f"{table.name} holds scores for: {', '.join(map(table.spelled, names))}. Choose one with ",
        Option("column", "score=NAME"),
        ", or several criteria with ",
        Option("column", "score=FIRST+SECOND"),
        ".",
    )
    raise SeveralScores(message, names, are_criteria=are_criteria and wanted is None)


def _as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _ticked(points: Any) -> Any:
    if not isinstance(points, dict):
        return points
    ticked = {point: value for point, value in points.items() if value not in ("", "false", None)}
    return [
        point if cells.is_number(point) or not cells.is_number(v) else v
        for point, v in ticked.items()
    ]
