"""Files of ratings and verdicts: analysed where they lie, or imported into a study."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import pandas as pd
from django.db import transaction

from annotation.ratings_import import existing_scores, store_ratings
from generation import database
from generation.errors import FoilError
from generation.models import Item, Rubric, Study
from generation.models.studies import NO_GROUP
from generation.states import lock
from generation.tables import RatingRow
from judges.models import Verdict
from judges.panel import active_judges, imported_judge
from persona_stats.scores import Scale, Scores

_FIELDS = ["item", "rater", "kind", "score", "group", "cluster", "probability", "method", "line"]
_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class ImportedRatings:
    ratings: Counter[str]
    verdicts: Counter[str]
    already_there: int


def scores_in(
    rows: Iterable[RatingRow], name: str, bounds: tuple[float, float] | None = None, rubric: str | None = None
) -> Scores:
    records = (
        (
            r.item,
            r.rater,
            r.kind,
            r.score,
            r.group or None,
            r.cluster or None,
            r.probability,
            r.extra.get("method", ""),
            r.line,
        )
        for r in _of_one_rubric(filter(_is_plain, rows), name, rubric)
    )
    parts = [pd.DataFrame(chunk, columns=_FIELDS) for chunk in database.chunks(records, 100_000)]
    if not parts:
        raise FoilError(f"{name} holds no scores.")
    table = pd.concat(parts, ignore_index=True)
    table["code"] = pd.factorize(table["item"])[0]
    for column in ("group", "cluster"):
        _refuse_conflicts(table.dropna(subset=column), ["code"], column, name)
    items = table.groupby("code")[["item", "group", "cluster", "probability"]].first()
    if items["group"].notna().any() and (lacking := items["group"].isna()).any():
        raise FoilError(f"{name}: the item '{items['item'][lacking].iloc[0]}' has no group, though others do. Add one.")
    items = items.fillna({"group": NO_GROUP, "cluster": "item " + items["item"]})
    people, verdicts = (table[table["kind"] == kind].copy() for kind in ("human", "judge"))
    _refuse_conflicts(people, ["code", "rater"], "score", name)
    if bounds and (off := people[~people["score"].between(*bounds)]).size:
        raise FoilError(f"{name}, line {off['line'].iloc[0]}: {off['score'].iloc[0]:g} is not on the given scale.")
    mixed = verdicts.groupby("rater")["method"].transform("nunique") > 1
    verdicts["rater"] = verdicts["rater"].where(~mixed, verdicts["rater"] + " (" + verdicts["method"] + ")")
    people, verdicts = (
        part.assign(item=part["code"]) for part in (people.drop_duplicates(["code", "rater"]), verdicts)
    )
    step = Scale.of(people["score"].to_numpy(float)).step
    return Scores.from_frames(items, people, verdicts, Scale(*bounds, step) if bounds else None)


@transaction.atomic
def import_ratings(
    study: Study, rubric: Rubric, rows: Iterable[RatingRow], name: str, *, dry_run: bool = False
) -> ImportedRatings:
    """All or nothing. A rating that is already there adds nothing, and one that differs is refused."""
    lock(study.pk)
    placed = _placed(study, rubric, rows, name)
    known, new_ratings, problems = existing_scores(study, rubric), [], []
    for item, row in placed:
        if row.kind == "human" and (row.rater, item) not in known:
            known[row.rater, item] = row.score
            new_ratings.append((item, row))
        elif row.kind == "human" and (earlier := known[row.rater, item]) != row.score:
            problems.append(
                f"{name}, line {row.line}: {row.rater} already gave '{row.item}' {earlier:g}. Keep one score."
            )
    _refuse(problems)
    store_ratings(study, rubric, new_ratings)
    verdicts = _store_verdicts(study, rubric, [(item, row) for item, row in placed if row.kind == "judge"], name)
    transaction.set_rollback(dry_run)
    ratings = Counter(row.rater for _, row in new_ratings)
    return ImportedRatings(ratings, verdicts, len(placed) - ratings.total() - verdicts.total())


def _is_plain(row: RatingRow) -> bool:
    """Exported verdicts include those on masked and altered text, which are not the item's own."""
    return row.kind == "human" or not row.extra.get("variant")


def _of_one_rubric(rows: Iterable[RatingRow], name: str, wanted: str | None) -> Iterator[RatingRow]:
    first = None
    for row in rows:
        if (rubric := row.extra.get("rubric")) is None or wanted in (None, rubric):
            if (first := first or rubric) and rubric and rubric != first:
                raise FoilError(f"{name} holds scores on '{first}' and on '{rubric}'. Choose one with --rubric.")
            yield row


def _placed(study: Study, rubric: Rubric, rows: Iterable[RatingRow], name: str) -> list[tuple[int, RatingRow]]:
    placed, problems = [], []
    lowest, highest = rubric.points[0], rubric.points[-1]
    items = Item.objects.filter(study=study, second__isnull=rubric.spec.unit == "single")
    for chunk in database.chunks(filter(_is_plain, rows), 900):
        ids = dict(items.filter(key__in={row.item for row in chunk}).values_list("key", "id"))
        for row in chunk:
            where = f"{name}, line {row.line}, column"
            if row.extra.get("rubric", rubric.spec.name) != rubric.spec.name:
                continue
            if row.item not in ids:
                problems.append(
                    f"{where} 'item': '{study.name}' has no item '{row.item}'. Use the ids of its items export."
                )
            elif not lowest <= row.score <= highest:
                problems.append(f"{where} 'score': {row.score:g} is not on the scale of {lowest} to {highest}.")
            else:
                placed.append((ids[row.item], row))
        if len(problems) >= _PROBLEMS_SHOWN:
            break
    _refuse(problems)
    if not placed:
        raise FoilError(f"{name} holds no scores for the rubric '{rubric.spec.name}'.")
    return placed


def _store_verdicts(study: Study, rubric: Rubric, rows: list[tuple[int, RatingRow]], name: str) -> Counter[str]:
    by_judge: dict[str, dict[int, list[RatingRow]]] = {}
    for item, row in rows:
        by_judge.setdefault(row.rater, {}).setdefault(item, []).append(row)
    existing = {judge.name: judge for judge in active_judges(study).filter(rubric=rubric)}
    added: Counter[str] = Counter()
    for label, given in by_judge.items():
        judge = existing.get(label) or imported_judge(study, label, rubric)
        stored: dict[int, list[Any]] = {}
        for item, score in judge.verdicts.filter(variant="").exclude(score=None).values_list("item_id", "score"):
            stored.setdefault(item, []).append(round(score or 0, 9))
        for item, found in given.items():
            if (item in stored or judge.definition) and {round(r.score, 9) for r in found} - set(stored.get(item, ())):
                raise FoilError(
                    f"{name}, line {found[0].line}: the judge '{label}' has other scores. Give these another name."
                )
        new = [(i, n, r.score, r.score) for i, found in given.items() if i not in stored for n, r in enumerate(found)]
        database.insert(
            Verdict,
            ("item_id", "repeat", "score", "stated"),
            new,
            judge_id=judge.pk,
            state="scored",
            method="imported",
        )
        added[label] = len(new)
    return +added


def _refuse_conflicts(table: pd.DataFrame, keys: list[str], column: str, name: str) -> None:
    distinct = table.drop_duplicates([*keys, column])
    if (clashing := distinct[distinct.duplicated(keys)]).size:
        row = clashing.iloc[0]
        whose = f" from {row['rater']}" if "rater" in keys else ""
        raise FoilError(
            f"{name}, line {row['line']}: the item '{row['item']}' already has another {column}{whose}. Keep one."
        )


def _refuse(problems: list[str]) -> None:
    if problems:
        raise FoilError("\n".join([*problems[:_PROBLEMS_SHOWN], "Nothing was imported."]))
