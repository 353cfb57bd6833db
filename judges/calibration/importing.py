"""Importing a file of ratings and verdicts into a study."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from django.db import transaction

from annotation.campaigns.ratings_import import (
    existing_scores,
    store_ratings,
    store_what_is_known,
    withdrawn_among,
)
from annotation.campaigns.scores import scores_on
from generation.models import Item, Rubric, Study
from generation.pipeline.stages import staged
from generation.queue.states import lock
from judges.calibration.rating_files import is_plain
from judges.models import Verdict
from judges.scoring.panel import active_judges, imported_judge, retired_import
from persona_core import database, progress
from persona_core.advice import Advice, Option, Place, joined
from persona_core.documents import Document
from persona_core.errors import FoilError
from persona_core.tables.names import column_name
from persona_core.tables.rows import RatingRow
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer, Key, Scale
from persona_measures.scales.inference import keys_for

_PROBLEMS_SHOWN = 10
# Each row with its item's id.
_Placed = list[tuple[int, RatingRow]]
# Each verdict's item, repeat, score, scores and stated score.
_OnAnItem = list[tuple[Any, ...]]


@dataclass(frozen=True)
class ImportedRatings:
    ratings: Counter[str]
    verdicts: Counter[str]
    already_there: int
    withdrawn: int = 0


def import_ratings(
    study: Study, rubric: Rubric, rows: Iterable[RatingRow], name: str, *, dry_run: bool = False
) -> ImportedRatings:
    """Stage a file's ratings and verdicts. If any row is refused, none is stored.

    A rating that is already there adds nothing, and one that differs from it is refused.
    """
    with staged(study) as change:
        read = _placed(study, rubric, rows, name)
        gone = withdrawn_among(study, (row.rater for _, row in read if row.kind == "human"))
        placed = [(item, row) for item, row in read if row.kind != "human" or row.rater not in gone]
        ratings, verdicts, about = [], [], _about_raters([row for _, row in placed], name)
        for place, part in enumerate(rubric.parts):
            own = [each for each in placed if each[1].criterion == part.spec.criterion_name]
            ratings += _new_ratings(
                existing_scores(study, rubric, place), part.spec.scale, own, name
            )
            verdicts += [(part, *each) for each in _new_verdicts(study, part, own, name).items()]
        if not dry_run:
            for part, label, new in verdicts:
                _store_verdicts(study, Rubric.stored(part.spec), rubric, label, new)
            store_ratings(study, rubric, ratings, change)
            change.on_publish(partial(store_what_is_known, study, rubric, about))
    by_rater, by_judge = Counter(row.rater for _, row in ratings), Counter[str]()
    for _, label, new in verdicts:
        by_judge += Counter({label: sum(map(len, new))})
    return ImportedRatings(
        by_rater,
        by_judge,
        len(placed) - by_rater.total() - by_judge.total(),
        len(read) - len(placed),
    )


def _new_ratings(
    known: dict[tuple[str, int], list[Key]], scale: Scale, rows: _Placed, name: str
) -> _Placed:
    new, problems = [], []
    for item, row in rows:
        if row.kind == "human" and (row.rater, item) not in known:
            known[row.rater, item] = [scale.key_of(row.score)]
            new.append((item, row))
        elif row.kind == "human" and scale.key_of(row.score) not in known[row.rater, item]:
            given = _spelt(scale, known[row.rater, item][-1])
            problems.append(
                Advice(
                    Place(name, row.line),
                    f": {row.rater} already gave '{row.item}' {given}. Keep one score.",
                )
            )
    _refuse(problems)
    return new


def _placed(
    study: Study, rubric: Rubric, rows: Iterable[RatingRow], name: str
) -> list[tuple[int, RatingRow]]:
    placed, problems = [], []
    criteria = {column_name(name): name for name in rubric.spec.by_name}
    criteria |= {"": rubric.spec.criterion_name} if len(criteria) == 1 else {}
    items = Item.objects.filter(study=study).of(rubric.spec.unit)
    for chunk in database.chunks(filter(is_plain, rows), 900):
        ids = dict(items.filter(key__in={row.item for row in chunk}).values_list("key", "id"))
        for row in chunk:
            where = Place(name, row.line)
            if row.extra.get("rubric", rubric.spec.name) != rubric.spec.name:
                continue
            if row.item not in ids:
                problems.append(
                    Advice(
                        where,
                        f", column 'item': '{study.name}' has no item '{row.item}'. Use the ids of its items export.",
                    )
                )
            elif (criterion := criteria.get(column_name(row.criterion))) is None:
                problems.append(
                    Advice(
                        where,
                        f", column 'criterion': '{row.criterion}' is not one of: {', '.join(rubric.spec.by_name)}.",
                    )
                )
            elif (answer := rubric.spec.by_name[criterion].scale.from_cell(_cell(row))) is None:
                scale = rubric.spec.by_name[criterion].scale
                cell = _cell(row)
                written = format(cell, "g") if isinstance(cell, float) else str(cell)[:100]
                problems.append(
                    Advice(
                        where,
                        f", column '{scale.column}': {written} is not {scale.allowed_in_files}.",
                    )
                )
            else:
                placed.append(
                    (
                        ids[row.item],
                        row
                        if (row.criterion, row.score) == (criterion, answer)
                        else replace(row, criterion=criterion, score=answer),
                    )
                )
        progress.report(f"Checking the file: {len(placed):,} scores")
        if len(problems) >= _PROBLEMS_SHOWN:
            break
    _refuse(problems)
    if not placed:
        raise FoilError(f"{name} holds no scores for the rubric '{rubric.spec.name}'.")
    return placed


def _cell(row: RatingRow) -> Any:
    """Return what the file has for a row's answer: its whole cell, its word or its number."""
    if row.cell is not None:
        return row.cell
    return row.word or float(row.score)


def _spelt(scale: Scale, key: Key) -> str:
    """Spell a stored answer. An imported number may lie between two points, and is not rounded."""
    return scale.in_words(key if isinstance(key, float) else scale.answer_of(key))


def _comparable(key: Key) -> Key:
    """Round a key that is a number, since a file may have dropped its last digits."""
    return round(key, 9) if isinstance(key, float) else key


def _as_verdict(item: int, repeat: int, answer: Answer) -> tuple[Any, ...]:
    """Return the columns of an imported verdict. One that is a number is also its stated score."""
    score, scores = Verdict.columns_for([answer])
    return item, repeat, score, scores, score


def _about_raters(rows: list[RatingRow], name: str) -> dict[str, dict[str, str]]:
    about: dict[str, dict[str, str]] = {}
    for row in rows:
        for column, value in (row.about or {}).items():
            if value and about.setdefault(row.rater, {}).setdefault(column, value) != value:
                _refuse(
                    [
                        Advice(
                            Place(name, row.line),
                            f": {row.rater} already has another '{column}'. Keep one.",
                        )
                    ]
                )
    return about


def rubric_from(rows: Sequence[RatingRow], name: str) -> RubricSpec:
    """For ratings that were made elsewhere, on a rubric that Foil was not given."""
    by_criterion: dict[str, list[RatingRow]] = {}
    for row in rows:
        by_criterion.setdefault(row.criterion or "rating", []).append(row)
    criteria: list[Any] = []
    for title, own in by_criterion.items():
        described = {"question": f"{title}, as rated elsewhere.", **keys_for(own, name)}
        criteria.append([column_name(title), described])
    try:
        return Document(
            "", {"name": "imported", "title": "Rating", "unit": "single", "criteria": criteria}
        ).validate(RubricSpec)
    except FoilError as error:
        raise FoilError(
            f"No rubric can be made from the scores in {name} ({error}) Name one with ",
            Option("rubric"),
            ".",
        ) from None


def _new_verdicts(
    study: Study, part: Rubric, rows: _Placed, name: str
) -> dict[str, list[_OnAnItem]]:
    """By judge."""
    by_judge: dict[str, dict[int, list[RatingRow]]] = {}
    for item, row in rows:
        if row.kind == "judge":
            by_judge.setdefault(row.rater, {}).setdefault(item, []).append(row)
    existing, new = (
        {judge.name: judge for judge in active_judges(study).filter(rubric__key=part.key)},
        {},
    )
    for label, given in by_judge.items():
        judge = existing.get(label) or retired_import(study, label, part)
        stored: dict[int, set[Key]] = {}
        if judge:
            scored = scores_on(judge.verdicts.filter(variant=""), part.spec, 0, item="item_id")
            for item, key in scored.itertuples(index=False):
                stored.setdefault(item, set()).add(_comparable(key))
        for item, on_item in given.items():
            differs = {_comparable(part.spec.scale.key_of(row.score)) for row in on_item}
            differs -= stored.get(item, set())
            if differs and (item in stored or (judge and judge.definition)):
                raise FoilError(
                    Place(name, on_item[0].line),
                    f": the judge '{label}' has other scores. Give these another name.",
                )
        unstored = ((item, on_item) for item, on_item in given.items() if item not in stored)
        new[label] = [
            [_as_verdict(item, n, row.score) for n, row in enumerate(on_item)]
            for item, on_item in unstored
        ]
    return new


def _store_verdicts(
    study: Study, part: Rubric, whole: Rubric, label: str, new: list[_OnAnItem]
) -> None:
    with transaction.atomic():
        lock(study.pk)
        judge = active_judges(study).filter(rubric=part, name=label).first() or imported_judge(
            study, label, part, whole
        )
    names, same = (
        ("item_id", "repeat", "score", "scores", "stated"),
        {"state": "scored", "method": "imported"},
    )
    database.in_short_transactions(
        new,
        lambda some: database.insert(Verdict, names, [*chain(*some)], judge_id=judge.pk, **same),
        "Storing verdicts",
    )


def _refuse(problems: Sequence[str]) -> None:
    if problems:
        raise FoilError(joined([*problems[:_PROBLEMS_SHOWN], "Nothing was imported."]))
