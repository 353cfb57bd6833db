"""A file of ratings and verdicts as scores, without storing it."""

from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

import pandas as pd

from generation.studyfile.spec import NO_GROUP
from persona_core import database
from persona_core.advice import Option, Place
from persona_core.errors import FoilError
from persona_core.tables.rows import RatingRow
from persona_measures.rubrics.spec import MOST_CRITERIA
from persona_measures.scales.inference import measurement_of_numbers, measurement_of_words
from persona_stats.scores import Scores

_PLAIN = ("item", "rater", "kind", "score", "word", "criterion", "probability", "line")
_FIELDS, _plain_fields = [*_PLAIN, "group", "cluster", "method", "about"], attrgetter(*_PLAIN)


class RatedCriterion(NamedTuple):
    scores: Scores
    # What the file says of each rater, in the order of their codes.
    about_raters: list[str]


def scores_in(
    rows: Iterable[RatingRow],
    name: str,
    bounds: tuple[float, float] | None = None,
    rubric: str | None = None,
) -> Scores:
    """On the file's first criterion."""
    return next(iter(criteria_in(rows, name, bounds, rubric).values())).scores


def criteria_in(
    rows: Iterable[RatingRow],
    name: str,
    bounds: tuple[float, float] | None = None,
    rubric: str | None = None,
) -> dict[str, RatedCriterion]:
    records = (
        (
            *_plain_fields(r),
            r.group or None,
            r.cluster or None,
            r.extra.get("method", ""),
            *(r.about or {"": ""}).values(),
        )
        for r in _of_one_rubric(filter(is_plain, rows), name, rubric)
    )
    parts = [pd.DataFrame(chunk, columns=_FIELDS) for chunk in database.chunks(records, 100_000)]
    if not parts:
        raise FoilError(f"{name} holds no scores.")
    criteria = dict(iter(pd.concat(parts, ignore_index=True).groupby("criterion", sort=False)))
    if len(criteria) > 1 and "" in criteria:
        raise FoilError(
            Place(name, int(criteria[""]["line"].iloc[0])),
            ": this score has no criterion, though others do.",
        )
    if len(criteria) > MOST_CRITERIA:
        raise FoilError(
            f"{name} has {len(criteria):,} criteria, past the limit of {MOST_CRITERIA}."
        )
    rated = {
        str(criterion): _criterion(table.copy(), name, bounds)
        for criterion, table in criteria.items()
    }
    return {
        key: own._replace(scores=own.scores.spending(1 / len(rated))) for key, own in rated.items()
    }


def _criterion(
    table: pd.DataFrame, name: str, bounds: tuple[float, float] | None
) -> RatedCriterion:
    measurement = None
    if (worded := table["word"] != "").any():
        if not worded.all():
            raise FoilError(
                f"{name}: some scores are words, such as '{table['word'][worded].iloc[0]}', and some numbers."
            )
        measurement = measurement_of_words(table["word"], name)
        bounds = None
        table["score"] = (
            table["word"]
            .str.casefold()
            .map({word.casefold(): n for n, word in enumerate(measurement.categories)})
        )
    table["code"] = pd.factorize(table["item"])[0]
    for column in ("group", "cluster"):
        _refuse_conflicts(table.dropna(subset=column), ["code"], column, name)
    items = table.groupby("code")[["item", "group", "cluster", "probability"]].first()
    if items["group"].notna().any() and (lacking := items["group"].isna()).any():
        raise FoilError(
            f"{name}: the item '{items['item'][lacking].iloc[0]}' has no group, though others do. Add one."
        )
    items = items.fillna({"group": NO_GROUP, "cluster": "item " + items["item"]})
    people, verdicts = (table[table["kind"] == kind].copy() for kind in ("human", "judge"))
    _refuse_conflicts(people, ["code", "rater"], "score", name)
    if bounds and (off := people[~people["score"].between(*bounds)]).size:
        raise FoilError(
            Place(name, int(off["line"].iloc[0])),
            f": {off['score'].iloc[0]:g} is not on the given scale.",
        )
    mixed = verdicts.groupby("rater")["method"].transform("nunique") > 1
    verdicts["rater"] = verdicts["rater"].where(
        ~mixed, verdicts["rater"] + " (" + verdicts["method"] + ")"
    )
    people, verdicts = (
        part.assign(item=part["code"])
        for part in (people.drop_duplicates(["code", "rater"]), verdicts)
    )
    measurement = measurement or measurement_of_numbers(people["score"].to_numpy(float), bounds)
    known = people[people["about"] != ""].drop_duplicates(["rater", "about"])
    if (twice := known[known.duplicated("rater")]).size:
        raise FoilError(
            Place(name, int(twice["line"].iloc[0])),
            f": {twice['rater'].iloc[0]} is in two groups of raters.",
        )
    about = dict(zip(known["rater"], known["about"], strict=True))
    scores = Scores.from_frames(items, people, verdicts, measurement)
    return RatedCriterion(
        scores, [about.get(rater, "") for rater in sorted(people["rater"].unique())]
    )


def is_plain(row: RatingRow) -> bool:
    """Exported verdicts include those on masked and altered text, which are not the item's own."""
    return row.kind == "human" or not row.extra.get("variant")


def _of_one_rubric(rows: Iterable[RatingRow], name: str, wanted: str | None) -> Iterator[RatingRow]:
    first = None
    for row in rows:
        if (rubric := row.extra.get("rubric")) is None or wanted in (None, rubric):
            if (first := first or rubric) and rubric and rubric != first:
                raise FoilError(
                    f"{name} holds scores on '{first}' and on '{rubric}'. Choose one with ",
                    Option("rubric"),
                    ".",
                )
            yield row


def _refuse_conflicts(table: pd.DataFrame, keys: list[str], column: str, name: str) -> None:
    distinct = table.drop_duplicates([*keys, column])
    if (clashing := distinct[distinct.duplicated(keys)]).size:
        row = clashing.iloc[0]
        whose = f" from {row['rater']}" if "rater" in keys else ""
        raise FoilError(
            Place(name, int(row["line"])),
            f": the item '{row['item']}' already has another {column}{whose}. Keep one.",
        )
