"""Importing a file of people's ratings and judges' verdicts into a study.

To "stage" rows is to write them unseen, and then publish them all at once. A "part" is a rubric
with one criterion alone, and the "whole" is the rubric that it comes from. An answer's `Key` is the
form in which answers are compared: a number, or else its JSON text.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from django.db import transaction

from annotation.campaigns.ratings_import import (
    existing_scores,
    store_rater_details,
    store_ratings,
    withdrawn_among,
)
from annotation.campaigns.scores import scores_on
from generation.models import Item, Rubric, Study
from generation.pipeline.stages import staged
from generation.queue.states import lock
from judges.calibration.rating_files import is_rating_or_plain_verdict
from judges.models import Judge, Verdict
from judges.scoring.panel import active_judges, imported_judge, retired_import
from persona_core import database, progress
from persona_core.advice import Advice, Option, Place, joined
from persona_core.documents import Document
from persona_core.errors import FoilError
from persona_core.tables.names import column_name
from persona_core.tables.rows import RatingRow
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Key, Scale
from persona_measures.scales.inference import infer_scale_keys

_PROBLEMS_SHOWN = 10
_KEYS_PER_QUERY = 900
_VERDICT_COLUMNS = ("item_id", "repeat", "score", "scores", "stated")

# Rows of the file, each with its item's id.
_ItemRows = list[tuple[int, RatingRow]]
# The values of `_VERDICT_COLUMNS` for each of a judge's verdicts on one item.
_ItemVerdicts = list[tuple[Any, ...]]


@dataclass(frozen=True)
class ImportedRatings:
    """How many rows an import added for each rater and each judge, and how many it passed over."""

    ratings: Counter[str]
    verdicts: Counter[str]
    already_there: int
    # Rows of raters who have withdrawn from the study.
    withdrawn: int = 0


class _NewVerdicts(NamedTuple):
    """What a file adds to one judge's verdicts on one criterion."""

    part: Rubric
    judge_name: str
    by_item: list[_ItemVerdicts]


def import_ratings(
    study: Study, rubric: Rubric, rows: Iterable[RatingRow], name: str, *, dry_run: bool = False
) -> ImportedRatings:
    """Stage the ratings and verdicts of the file `name`. If any row is refused, none is stored.

    A rating that is already there adds nothing, and one that differs from it is refused. With
    `dry_run`, the rows are checked and counted, and none is stored.
    """
    with staged(study) as change:
        all_rows = _match_to_study(study, rubric, rows, name)
        kept = _without_withdrawn(study, all_rows)
        rater_details = _rater_details(kept, name)
        ratings: _ItemRows = []
        verdicts: list[_NewVerdicts] = []
        for place, part in enumerate(rubric.parts):
            criterion = part.spec.criterion_name
            part_rows = [(item_id, row) for item_id, row in kept if row.criterion == criterion]
            stored_ratings = existing_scores(study, rubric, place)
            ratings += _new_ratings(stored_ratings, part.spec.scale, part_rows, name)
            verdicts += _new_verdicts(study, part, part_rows, name)
        if not dry_run:
            for new in verdicts:
                _store_verdicts(study, rubric, new)
            store_ratings(study, rubric, ratings, change)
            change.on_publish(partial(store_rater_details, study, rubric, rater_details))

    by_rater = Counter(row.rater for _, row in ratings)
    by_judge: Counter[str] = Counter()
    for new in verdicts:
        if new.by_item:
            by_judge[new.judge_name] += sum(map(len, new.by_item))
    return ImportedRatings(
        ratings=by_rater,
        verdicts=by_judge,
        already_there=len(kept) - by_rater.total() - by_judge.total(),
        withdrawn=len(all_rows) - len(kept),
    )


def rubric_from(rows: Sequence[RatingRow], name: str) -> RubricSpec:
    """Make up a rubric that fits the ratings in the file `name`, where Foil was given none."""
    by_criterion: dict[str, list[RatingRow]] = {}
    for row in rows:
        by_criterion.setdefault(row.criterion or "rating", []).append(row)
    criteria: list[Any] = []
    for title, criterion_rows in by_criterion.items():
        keys = {
            "question": f"{title}, as rated elsewhere.",
            **infer_scale_keys(criterion_rows, name),
        }
        criteria.append([column_name(title), keys])
    content = {"name": "imported", "title": "Rating", "unit": "single", "criteria": criteria}
    try:
        # The document has no name, since it is not a file whose lines an error could point to.
        return Document("", content).validate(RubricSpec)
    except FoilError as error:
        raise FoilError(
            f"No rubric can be made from the scores in {name} ({error}) Name one with ",
            Option("rubric"),
            ".",
        ) from None


def _match_to_study(
    study: Study, rubric: Rubric, rows: Iterable[RatingRow], file_name: str
) -> _ItemRows:
    """Find each row's item and criterion, and read its answer. Refuses rows that do not fit."""
    spec = rubric.spec
    criteria = {column_name(name): name for name in spec.by_name}
    if len(criteria) == 1:
        # A row need not name the only criterion.
        criteria[""] = spec.criterion_name
    items = Item.objects.filter(study=study).of(spec.unit)
    matched = []
    problems = []
    for chunk in database.chunks(filter(is_rating_or_plain_verdict, rows), _KEYS_PER_QUERY):
        item_ids = dict(items.filter(key__in={row.item for row in chunk}).values_list("key", "id"))
        for row in chunk:
            # An export may hold the ratings on several rubrics.
            if row.extra.get("rubric", spec.name) != spec.name:
                continue
            try:
                item_id = _item_id_of(row, item_ids, study)
                matched.append((item_id, _with_answer(row, spec, criteria)))
            except _BadCell as bad:
                where = Place(file_name, row.line)
                problems.append(Advice(where, f", column '{bad.column}': {bad.problem}"))
        progress.report(f"Checking the file: {len(matched):,} scores")
        if len(problems) >= _PROBLEMS_SHOWN:
            break
    _refuse_if_any(problems)
    if not matched:
        raise FoilError(f"{file_name} holds no scores for the rubric '{spec.name}'.")
    return matched


class _BadCell(Exception):
    """One cell of a row does not fit the study or the rubric."""

    def __init__(self, column: str, problem: str) -> None:
        self.column = column
        self.problem = problem


def _item_id_of(row: RatingRow, item_ids: dict[str, int], study: Study) -> int:
    """Return the id of the item that a row names by its key."""
    if row.item not in item_ids:
        problem = f"'{study.name}' has no item '{row.item}'. Use the ids of its items export."
        raise _BadCell("item", problem)
    return item_ids[row.item]


def _with_answer(row: RatingRow, spec: RubricSpec, criteria: dict[str, str]) -> RatingRow:
    """Return a row with its criterion named as the rubric does, and its answer as its `score`.

    `criteria` maps each criterion's name, spelt as a column's would be, to that in the rubric.
    """
    criterion = criteria.get(column_name(row.criterion))
    if criterion is None:
        raise _BadCell("criterion", f"'{row.criterion}' is not one of: {', '.join(spec.by_name)}.")
    scale = spec.by_name[criterion].scale
    cell = _answer_cell(row)
    answer = scale.from_cell(cell)
    if answer is None:
        # A long cell is cut short for the message.
        written = format(cell, "g") if isinstance(cell, float) else str(cell)[:100]
        raise _BadCell(scale.column, f"{written} is not {scale.allowed_in_files}.")
    # Copying a row is slow, and a file may have a million.
    if row.criterion == criterion and row.score == answer:
        return row
    return replace(row, criterion=criterion, score=answer)


def _answer_cell(row: RatingRow) -> Any:
    """Return what the file has for a row's answer: its whole cell, its word or its number."""
    if row.cell is not None:
        return row.cell
    return row.word or float(row.score)


def _without_withdrawn(study: Study, rows: _ItemRows) -> _ItemRows:
    """Leave out the ratings of people who have withdrawn from the study."""
    withdrawn = withdrawn_among(study, (row.rater for _, row in rows if row.kind == "human"))
    return [
        (item_id, row) for item_id, row in rows if row.kind != "human" or row.rater not in withdrawn
    ]


def _rater_details(rows: _ItemRows, file_name: str) -> dict[str, dict[str, str]]:
    """Gather the columns that describe each rater, and refuse two values for one of them."""
    about: dict[str, dict[str, str]] = {}
    for _, row in rows:
        for column, value in (row.about or {}).items():
            if not value:
                continue
            first_value = about.setdefault(row.rater, {}).setdefault(column, value)
            if value != first_value:
                problem = f": {row.rater} already has another '{column}'. Keep one."
                _refuse_if_any([Advice(Place(file_name, row.line), problem)])
    return about


def _new_ratings(
    known: dict[tuple[str, int], list[Key]], scale: Scale, rows: _ItemRows, file_name: str
) -> _ItemRows:
    """Return the people's rows that are not yet `known`, and refuse any that contradicts one.

    `known` has the stored answers by rater and item. The new ones are added to it.
    """
    new = []
    problems = []
    for item_id, row in rows:
        if row.kind != "human":
            continue
        key = scale.key_of(row.score)
        earlier_keys = known.get((row.rater, item_id))
        if earlier_keys is None:
            known[row.rater, item_id] = [key]
            new.append((item_id, row))
        elif key not in earlier_keys:
            earlier = _describe_answer(scale, earlier_keys[-1])
            problem = f": {row.rater} already gave '{row.item}' {earlier}. Keep one score."
            problems.append(Advice(Place(file_name, row.line), problem))
    _refuse_if_any(problems)
    return new


def _describe_answer(scale: Scale, key: Key) -> str:
    """Spell a stored answer. An imported number may lie between two points, and is not rounded."""
    return scale.in_words(key if isinstance(key, float) else scale.answer_of(key))


def _new_verdicts(
    study: Study, part: Rubric, rows: _ItemRows, file_name: str
) -> list[_NewVerdicts]:
    """Return each judge's verdicts on the items that it has none for yet.

    The file is refused if it contradicts a stored verdict, or adds any to a judge that Foil calls.
    """
    rows_by_judge: dict[str, dict[int, list[RatingRow]]] = {}
    for item_id, row in rows:
        if row.kind == "judge":
            rows_by_judge.setdefault(row.rater, {}).setdefault(item_id, []).append(row)
    active = {judge.name: judge for judge in active_judges(study).filter(rubric__key=part.key)}
    scale = part.spec.scale
    new = []
    for judge_name, rows_by_item in rows_by_judge.items():
        judge = active.get(judge_name) or retired_import(study, judge_name, part)
        stored = _stored_keys(judge, part) if judge else {}
        is_called_by_foil = bool(judge and judge.definition)
        by_item = []
        for item_id, item_rows in rows_by_item.items():
            if item_id not in stored and not is_called_by_foil:
                by_item.append(_as_verdicts(item_id, item_rows))
                continue
            keys = {_comparable(scale.key_of(row.score)) for row in item_rows}
            if not keys <= stored.get(item_id, set()):
                raise FoilError(
                    Place(file_name, item_rows[0].line),
                    f": the judge '{judge_name}' has other scores. Give these another name.",
                )
        new.append(_NewVerdicts(part, judge_name, by_item))
    return new


def _stored_keys(judge: Judge, part: Rubric) -> dict[int, set[Key]]:
    """Return the keys of a judge's answers on the plain text, by the item's id."""
    stored: dict[int, set[Key]] = {}
    unaltered = judge.verdicts.filter(variant="")
    only_criterion = 0
    scores = scores_on(unaltered, part.spec, only_criterion, item="item_id")
    for item_id, key in scores.itertuples(index=False):
        stored.setdefault(item_id, set()).add(_comparable(key))
    return stored


def _comparable(key: Key) -> Key:
    """Round a key that is a number, since a file may have dropped its last digits."""
    return round(key, 9) if isinstance(key, float) else key


def _as_verdicts(item_id: int, rows: list[RatingRow]) -> _ItemVerdicts:
    """Turn a judge's rows on one item into values of `_VERDICT_COLUMNS`, one repeat for each row.

    An answer that is a number is also stored as the score that the judge stated.
    """
    verdicts = []
    for repeat, row in enumerate(rows):
        score, scores = Verdict.columns_for([row.score])
        verdicts.append((item_id, repeat, score, scores, score))
    return verdicts


def _store_verdicts(study: Study, whole: Rubric, new: _NewVerdicts) -> None:
    """Stage a judge's new verdicts, and add the judge if the study lacks it."""
    part = Rubric.stored(new.part.spec)
    with transaction.atomic():
        lock(study.pk)
        active = active_judges(study).filter(rubric=part, name=new.judge_name).first()
        judge = active or imported_judge(study, new.judge_name, part, whole)

    def insert(items: Sequence[_ItemVerdicts]) -> None:
        """Insert all the verdicts on some items."""
        rows = list(chain.from_iterable(items))
        database.insert(
            Verdict, _VERDICT_COLUMNS, rows, judge_id=judge.pk, state="scored", method="imported"
        )

    database.in_short_transactions(new.by_item, insert, "Storing verdicts")


def _refuse_if_any(problems: Sequence[str]) -> None:
    """Refuse the import with the first few problems, if there are any."""
    if problems:
        raise FoilError(joined([*problems[:_PROBLEMS_SHOWN], "Nothing was imported."]))
