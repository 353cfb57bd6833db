"""Reading a file of ratings and verdicts as scores for the statistics, without storing it.

A row's `kind` is "human" for a rating or "judge" for a verdict, and `rater` names either. An item's
"code" is its number, counted from 0. Items of one "cluster", such as those on one question, are not
independent. A `Measurement` tells the statistics what the scores mean, such as their range.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from generation.studyfile.spec import NO_GROUP
from persona_core import database
from persona_core.advice import Advice, Option, Place
from persona_core.errors import FoilError
from persona_core.tables.rows import RatingRow
from persona_measures.rubrics.spec import MAX_CRITERIA
from persona_measures.scales.inference import measurement_of_numbers, measurement_of_words
from persona_stats.corrected import MIN_RATED_QUESTIONS
from persona_stats.hand_picking import checked_for_hand_picking
from persona_stats.measurement import Measurement
from persona_stats.scores import Scores

# The columns that are a row's attributes just as they are, and then all the columns.
_COPIED = ("item", "rater", "kind", "score", "word", "criterion", "probability", "line", "text")
_COLUMNS = [*_COPIED, "group", "cluster", "method", "about"]
_ROWS_PER_FRAME = 100_000


class RatedCriterion(NamedTuple):
    """A file's scores on one criterion."""

    scores: Scores
    # Each rater's value in the column that describes raters, in the order of their names.
    about_raters: list[str]
    # Whether the file says which of its items belong together.
    has_clusters: bool


def scores_in(
    rows: Iterable[RatingRow],
    name: str,
    bounds: tuple[float, float] | None = None,
    rubric: str | None = None,
) -> Scores:
    """Return the scores on the first criterion of the file `name`."""
    first, *_ = criteria_in(rows, name, bounds, rubric).values()
    return first.scores


def criteria_in(
    rows: Iterable[RatingRow],
    name: str,
    bounds: tuple[float, float] | None = None,
    rubric: str | None = None,
) -> dict[str, RatedCriterion]:
    """Return the scores on each criterion of the file `name`, by the criterion's name.

    `bounds` are the ends of a scale of numbers. `rubric` chooses one, if the file has several.
    """
    records = _as_records(_of_one_rubric(filter(is_rating_or_plain_verdict, rows), name, rubric))
    chunks = database.chunks(records, _ROWS_PER_FRAME)
    frames = [pd.DataFrame(chunk, columns=_COLUMNS) for chunk in chunks]
    if not frames:
        raise FoilError(f"{name} holds no scores.")
    by_criterion = pd.concat(frames, ignore_index=True).groupby("criterion", sort=False)
    tables = {str(criterion): table for criterion, table in by_criterion}
    if len(tables) > 1 and "" in tables:
        where = _location_of_first(tables[""], name)
        raise FoilError(where, ": this score has no criterion, though others do.")
    if len(tables) > MAX_CRITERIA:
        raise FoilError(f"{name} has {len(tables):,} criteria, past the limit of {MAX_CRITERIA}.")

    criteria = {}
    for criterion, table in tables.items():
        rated = _read_criterion(table.copy(), name, bounds)
        # The criteria share one error rate.
        criteria[criterion] = rated._replace(scores=rated.scores.spending(1 / len(tables)))
    return criteria


def assuming_independence(scores: Scores) -> Scores:
    """Return the scores of a file that does not say whether its items are independent.

    Related items make intervals too narrow, so a gap that looks significant is only a caution.
    """
    return replace(scores, sampling=replace(scores.sampling, assumed_independent=True))


def note_on_clusters() -> Advice:
    """Return the note on such a file, which says how to lift the caution."""
    return Advice(
        "Nothing in the file says which items share a question or a conversation, so the intervals "
        "may be too narrow, and no gap between groups is called significant. "
        "Name that column with ",
        Option("column", "cluster=NAME"),
        " or, if no items are related, say so with ",
        Option("independent"),
        ".",
    )


def is_rating_or_plain_verdict(row: RatingRow) -> bool:
    """Tell whether a row is a person's, or a verdict on an item as it is.

    Exported verdicts include those on masked and altered text.
    """
    return row.kind == "human" or not row.extra.get("variant")


def _of_one_rubric(
    rows: Iterable[RatingRow], file_name: str, wanted: str | None
) -> Iterator[RatingRow]:
    """Yield the rows on the wanted rubric or on none. If none is wanted, refuse a mixture."""
    first_rubric = None
    for row in rows:
        rubric = row.extra.get("rubric")
        if rubric is not None and wanted not in (None, rubric):
            continue
        first_rubric = first_rubric or rubric
        if rubric and rubric != first_rubric:
            raise FoilError(
                f"{file_name} holds scores on '{first_rubric}' and on '{rubric}'. Choose one with ",
                Option("rubric"),
                ".",
            )
        yield row


def _as_records(rows: Iterable[RatingRow]) -> Iterator[tuple[Any, ...]]:
    """Yield the values of `_COLUMNS` for each row. At most one column describes its rater."""
    copied_from = attrgetter(*_COPIED)
    for row in rows:
        method = row.extra.get("method", "")
        about = row.about.values() if row.about else ("",)
        yield (*copied_from(row), row.group or None, row.cluster or None, method, *about)


def _read_criterion(
    table: pd.DataFrame, file_name: str, bounds: tuple[float, float] | None
) -> RatedCriterion:
    """Check the rows on one criterion, and arrange them as scores. The table is changed."""
    measurement = _encode_words(table, file_name)
    table["code"], _ = pd.factorize(table["item"])
    if table["cluster"].isna().all():
        table["cluster"] = _clusters_by_text(table)
    items = _items_in(table, file_name)

    people = table[table["kind"] == "human"]
    _refuse_conflicts(people, ["code", "rater"], "score", file_name)
    if bounds and measurement is None:
        _refuse_off_scale(people, bounds, file_name)
    people = people.drop_duplicates(["code", "rater"])
    if measurement is None:
        measurement = measurement_of_numbers(people["score"].to_numpy(float), bounds)
    about_raters = _about_raters(people, file_name)

    verdicts = _named_by_method(table[table["kind"] == "judge"])
    scores = Scores.from_frames(
        items,
        people.assign(item=people["code"]),
        verdicts.assign(item=verdicts["code"]),
        measurement,
    )
    if items["probability"][scores.sampled].isna().any():
        scores = checked_for_hand_picking(scores, among=np.ones(len(items), bool))
    return RatedCriterion(scores, about_raters, has_clusters=bool(table["cluster"].notna().any()))


def _clusters_by_text(table: pd.DataFrame) -> pd.Series | None:
    """Return the text of each row's item as its cluster, or None if the texts show no clusters.

    Texts that all differ may still be the turns of one conversation. A few texts are fixed prompts
    or instructions, and not a sample of questions.
    """
    text_by_item = table[table["text"] != ""].groupby("code")["text"].first()
    if not MIN_RATED_QUESTIONS <= text_by_item.nunique() < len(text_by_item):
        return None
    return table["code"].map(text_by_item)


def _encode_words(table: pd.DataFrame, file_name: str) -> Measurement | None:
    """If the answers are words, give each its number as `score`, and return what those mean."""
    is_word = table["word"] != ""
    if not is_word.any():
        return None
    if not is_word.all():
        example = table["word"][is_word].iloc[0]
        raise FoilError(
            f"{file_name}: some scores are words, such as '{example}', and some numbers."
        )
    measurement = measurement_of_words(table["word"], file_name)
    numbers = {word.casefold(): number for number, word in enumerate(measurement.categories)}
    table["score"] = table["word"].str.casefold().map(numbers)
    return measurement


def _items_in(table: pd.DataFrame, file_name: str) -> pd.DataFrame:
    """Return each item's name, group, cluster and probability, by its code."""
    for column in ("group", "cluster"):
        _refuse_conflicts(table.dropna(subset=column), ["code"], column, file_name)
    items = table.groupby("code")[["item", "group", "cluster", "probability"]].first()
    lacks_a_group = items["group"].isna()
    if lacks_a_group.any() and not lacks_a_group.all():
        item = items["item"][lacks_a_group].iloc[0]
        raise FoilError(f"{file_name}: the item '{item}' has no group, though others do. Add one.")
    # An item with no cluster is one by itself.
    return items.fillna({"group": NO_GROUP, "cluster": "item " + items["item"]})


def _named_by_method(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Give a judge a name for each method that it used, such as sampling or probabilities.

    Scores that were reached by different methods are never pooled. A judge of one keeps its name.
    """
    is_mixed = verdicts.groupby("rater")["method"].transform("nunique") > 1
    with_method = verdicts["rater"] + " (" + verdicts["method"] + ")"
    return verdicts.assign(rater=verdicts["rater"].where(~is_mixed, with_method))


def _about_raters(people: pd.DataFrame, file_name: str) -> list[str]:
    """Return what the file says of each rater, in the order of their names."""
    described = people[people["about"] != ""].drop_duplicates(["rater", "about"])
    conflicts = described[described.duplicated("rater")]
    if not conflicts.empty:
        rater = conflicts["rater"].iloc[0]
        where = _location_of_first(conflicts, file_name)
        raise FoilError(where, f": {rater} is in two groups of raters.")
    about = dict(zip(described["rater"], described["about"], strict=True))
    return [about.get(rater, "") for rater in sorted(people["rater"].unique())]


def _refuse_off_scale(people: pd.DataFrame, bounds: tuple[float, float], file_name: str) -> None:
    """Refuse a person's score that lies outside the bounds."""
    outside = people[~people["score"].between(*bounds)]
    if not outside.empty:
        score = outside["score"].iloc[0]
        raise FoilError(
            _location_of_first(outside, file_name), f": {score:g} is not on the given scale."
        )


def _refuse_conflicts(table: pd.DataFrame, keys: list[str], column: str, file_name: str) -> None:
    """Refuse two rows that have the same keys, and different values in a column."""
    distinct = table.drop_duplicates([*keys, column])
    conflicts = distinct[distinct.duplicated(keys)]
    if conflicts.empty:
        return
    row = conflicts.iloc[0]
    whose = f" from {row['rater']}" if "rater" in keys else ""
    raise FoilError(
        _location_of_first(conflicts, file_name),
        f": the item '{row['item']}' already has another {column}{whose}. Keep one.",
    )


def _location_of_first(rows: pd.DataFrame, file_name: str) -> Place:
    """Return where in the file the first of these rows is."""
    return Place(file_name, int(rows["line"].iloc[0]))
