"""Storing an export's judges, campaigns, scores and evidence, once its replies are in a study.

A campaign is a sample of items that people rate. A rating is "set aside" if it is kept but does not
count, and the export gives the reason under "why". The evidence table holds whatever else a report
needs, such as failed trials.
"""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import chain, groupby
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from django.db import connection
from django.db.models import Model
from pydantic import Field, PositiveInt, TypeAdapter

from annotation.models import Adjudication, Campaign, Rater, Rating, Sampled
from annotation.models.counting import Held, SetAside
from generation.models import Call, Item, Rubric, Study
from generation.pipeline.pairing import ensure_items
from judges.models import Judge, Verdict
from persona_core import database
from persona_core.keys import content_key
from persona_core.tables import cells
from persona_core.tables.rows import FileRow
from persona_core.tables.table import TableReader
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer, every_scale
from persona_reports.exports import evidence
from persona_reports.exports.evidence_import import Evidence, store_evidence, store_sampling

_LOOKS = TypeAdapter(dict[str, dict[str, Annotated[list[PositiveInt], Field(max_length=1000)]]])

# A row of an exported table. Its cells are text, except for an answer that is a list or an object.
Record = dict[str, Any]

# By these, a table's header is known.
_HEADER_WORDS = ("item", "question", "rater", "score", *evidence.COLUMNS)
# By the reason why a rating was set aside: the rater's fields that set it aside again.
_RATER_FIELDS_BY_REASON: dict[str, dict[str, Any]] = {
    SetAside.EXCLUDED: {"excluded": True, "exclusion_reason": "before the study was exported"},
    SetAside.NO_CONSENT: {"standing": Rater.Standing.NO_CONSENT},
    SetAside.FAILED_CHECKS: {"standing": Rater.Standing.FAILED_CHECKS},
}
# Likewise, the value of the rating's `held` field.
_HELD_BY_REASON: dict[str, str] = {
    SetAside.CLOSED: Held.AFTER_CLOSING.value,
    SetAside.AS_BEFORE: Held.AS_BEFORE.value,
}
_SAMPLED_FIELDS = ("campaign_id", "item_id", "group", "round", "probability")
_VERDICT_FIELDS = (
    "judge_id",
    "item_id",
    "call_id",
    "state",
    "order",
    "repeat",
    "score",
    "scores",
    "stated",
    "variant",
    "method",
    "why_unscored",
)
_RATING_FIELDS = (
    "rater_id",
    "item_id",
    "current",
    "seated",
    "held",
    "score",
    "scores",
    "swapped",
    "seconds",
    "flagged",
    "comment",
    "created_at",
)


class _ItemRecord(NamedTuple):
    """A row of an exported table, with the id that its item has in the new study."""

    item_id: int
    record: Record


class _WholeRating(NamedTuple):
    """One rating, put together again from the rows of its criteria."""

    item_id: int
    # The first of its rows. They differ only in the criterion and the answer.
    record: Record
    answers: list[Answer]


def open_table(file: Path) -> TableReader:
    """Open one of an export's tables, in whichever format it is."""
    return TableReader(file, _HEADER_WORDS)


class ScoreImport:
    """Stores all that an export holds beside its replies. `description` is its study.json."""

    def __init__(
        self, study: Study, description: dict[str, Any], file_by_table: dict[str, Path]
    ) -> None:
        self._study = study
        self._description = description
        self._file_by_table = file_by_table
        self._counts: Counter[str] = Counter()
        # The new rows, by what the tables call them.
        self._campaigns: dict[str, Campaign] = {}
        self._raters: dict[tuple[str, str], Rater] = {}

    def store(self) -> Counter[str]:
        """Write the rows, in transactions short enough for raters to wait for.

        The caller has opened a stage, which hides the new rows until all are written. Return how
        many rows of each table were stored, and how many were left out.
        """
        self._make_items()
        store_evidence(self._study, map(_as_evidence, self._records("evidence")))
        for text in self._description["notices"]:
            self._study.notices.create(text=text)
        for model, setup in self._description.get("setups", {}).items():
            self._study.usage.create(model=model, setup=setup)
        self._store_looks()
        self._store_verdicts(self._make_judges())
        self._make_campaigns()
        self._store_ratings()
        self._store_sampling()
        for chunk in self._with_item_ids("adjudications"):
            database.in_short_transactions(chunk, self._store_adjudications)
        return self._counts

    def _records(self, table_name: str) -> Iterator[Record]:
        """Yield the rows of a table, or nothing if the export does not have it."""
        if table_name not in self._file_by_table:
            return
        table = open_table(self._file_by_table[table_name])
        answer_columns = {scale.column for scale in every_scale()}

        def cell(row: FileRow, column: str) -> Any:
            """Return a cell as text, unless it is an answer that is a list or an object."""
            value = row.values.get(column)
            if column in answer_columns and isinstance(value, list | dict):
                return value
            return cells.text(row, column)

        yield from table.convert(
            lambda row: [{column: cell(row, column) for column in table.columns}]
        )

    def _with_item_ids(self, *table_names: str) -> Iterator[list[_ItemRecord]]:
        """Yield the tables' rows in chunks, and count them. A row with no such item is left out."""
        for table_name in table_names:
            for records in database.chunks(self._records(table_name), 900):
                item_keys = [record["item"] for record in records]
                item_ids = database.by_key(Item, self._study.pk, item_keys)
                chunk = [
                    _ItemRecord(item_ids[record["item"]], record)
                    for record in records
                    if record["item"] in item_ids
                ]
                self._counts[table_name] += len(chunk)
                self._counts[f"{table_name} left out"] += len(records) - len(chunk)
                yield chunk

    def _store_looks(self) -> None:
        """Carry over how often the results were seen, so that the copy is tested as strictly."""
        looks = _LOOKS.validate_python(self._description.get("looks", {}))
        self._study.looks = {
            kind: {cell: sorted(set(sizes)) for cell, sizes in by_cell.items()}
            for kind, by_cell in looks.items()
        }
        self._study.save(update_fields=["looks"])

    def _make_items(self) -> None:
        """Make the items of each unit that a judge or a campaign scored."""
        scorers = [*self._description["judges"], *self._description["campaigns"]]
        for unit in sorted({scorer["rubric"]["unit"] for scorer in scorers}):
            ensure_items(self._study, unit)

    def _make_judges(self) -> dict[tuple[str, str], Judge]:
        """Make the judges, and return them by their name and their criterion."""
        judges = {}
        for fields in self._description["judges"]:
            judge = self._study.judges.create(**_store_rubrics(fields))
            judges[judge.name, judge.rubric.spec.criterion_name] = judge
            # The tables of a study without `criteria` name no criterion.
            judges[judge.name, ""] = judge
        return judges

    def _make_campaigns(self) -> None:
        """Make the campaigns, closed and marked as imported."""
        for exported in self._description["campaigns"]:
            fields = _store_rubrics(exported)
            exported_id = str(fields.pop("id"))
            self._campaigns[exported_id] = self._study.campaigns.create(
                imported=True, is_open=False, **fields
            )

    def _store_verdicts(self, judges: dict[tuple[str, str], Judge]) -> None:
        """Store the verdicts, those of the self-checks among them."""
        for chunk in self._with_item_ids("verdicts", "check_verdicts"):
            call_ids = self._store_judges_replies([record for _, record in chunk])
            rows = []
            for (item_id, record), call_id in zip(chunk, call_ids, strict=True):
                judge = judges[record["rater"], record.get("criterion", "")]
                rows.append(_verdict_row(judge, item_id, call_id, record))
            _insert(Verdict, _VERDICT_FIELDS, rows)

    def _store_judges_replies(self, verdicts: list[Record]) -> list[int | None]:
        """Store each verdict's reply as a call, and return its id, or None if there is none."""
        keys = []
        rows = []
        for verdict in verdicts:
            reply = (verdict["reasoning"], verdict["probabilities"] or None)
            key = content_key("verdict", reply) if any(reply) else ""
            keys.append(key)
            if key:
                rows.append((key, *reply))
        fields = ("key", "text", "probabilities")
        _insert(Call, fields, rows, study_id=self._study.pk, kind="imported", state="done")
        call_ids = database.by_key(Call, self._study.pk, keys)
        return [call_ids.get(key) for key in keys]

    def _store_ratings(self) -> None:
        """Store the ratings, so that those that were set aside are set aside again."""
        records = chain.from_iterable(self._with_item_ids("ratings", "ratings_set_aside"))
        for ratings in database.chunks(_whole_ratings(records, self._campaigns), 900):
            sampled_rows = []
            rating_rows = []
            for rating in ratings:
                record = rating.record
                campaign = self._campaigns[record["campaign"]]
                rater = self._get_or_create_rater(record)
                rater_fields = _RATER_FIELDS_BY_REASON.get(record.get("why", ""))
                if rater_fields:
                    Rater.objects.filter(pk=rater.pk).update(**rater_fields)
                chance = _number(record["probability"])
                sampled_rows.append((campaign.pk, rating.item_id, record["group"], 0, chance))
                rating_rows.append(_rating_row(rater, rating))
            _insert(Sampled, _SAMPLED_FIELDS, sampled_rows)
            _insert(Rating, _RATING_FIELDS, rating_rows)

    def _get_or_create_rater(self, record: Record) -> Rater:
        """Return the rater who gave a rating, creating the row at their first rating."""
        pseudonym = record["rater"]
        key = (record["campaign"], pseudonym)
        if key not in self._raters:
            name = self._description["same_person"].get(pseudonym, pseudonym)
            campaign = self._campaigns[record["campaign"]]
            self._raters[key] = campaign.raters.create(imported_name=name)
        return self._raters[key]

    def _store_sampling(self) -> None:
        """Store the evidence about items that were skipped, or could not be drawn."""
        rows = [
            _as_evidence(record)
            for record in self._records("evidence")
            if record["kind"] == evidence.SAMPLING
        ]
        database.in_short_transactions(rows, partial(store_sampling, self._study, self._campaigns))

    def _store_adjudications(self, chunk: Sequence[_ItemRecord]) -> None:
        """Store researchers' decisions, under their pseudonyms."""
        for item_id, record in chunk:
            campaign = self._campaigns[record["campaign"]]
            place, answer = _criterion_and_answer(campaign.rubric.spec, record)
            Adjudication.objects.create(
                campaign=campaign,
                item_id=item_id,
                criterion=place,
                **Adjudication.fields_for([answer]),
                note=record.get("note", ""),
                pseudonym=record.get("author", ""),
            )


def _insert(
    model: type[Model], fields: Sequence[str], rows: Sequence[Sequence[Any]], **constants: Any
) -> None:
    """Insert rows in short transactions. `constants` are the fields that all of them share."""
    database.in_short_transactions(rows, partial(database.insert, model, fields, **constants))


def _as_evidence(record: Record) -> Evidence:
    return Evidence(record["kind"], record["about"], json.loads(record["content"]))


def _store_rubrics(exported: dict[str, Any]) -> dict[str, Any]:
    """Store the rubrics among a judge's or a campaign's fields, and put their rows in place.

    A judge's "rubric" is its one criterion, and "whole" is the rubric that has that criterion.
    """
    fields = dict(exported)
    for name in ("rubric", "whole"):
        if name in fields:
            fields[name] = Rubric.stored(RubricSpec.model_validate(fields[name]))
    return fields


def _criterion_and_answer(rubric: RubricSpec, record: Record) -> tuple[int, Answer]:
    """Return the place of a row's criterion in its rubric, and the row's answer."""
    name = record.get("criterion") or rubric.criterion_name
    scale = rubric.by_name[name].scale
    answer = scale.from_export(record[scale.column])
    if answer is None:
        raise ValueError(f"{record[scale.column]!r} is not {scale.allowed_in_files}")
    return list(rubric.by_name).index(name), answer


def _whole_ratings(
    records: Iterable[_ItemRecord], campaigns: dict[str, Campaign]
) -> Iterator[_WholeRating]:
    """Put ratings together again. Their criteria are on adjacent rows, in the rubric's order."""
    for _, adjacent_records in groupby(records, _rating_identity):
        ratings: list[_WholeRating] = []
        previous_place = math.inf
        for item_id, record in adjacent_records:
            rubric = campaigns[record["campaign"]].rubric.spec
            place, answer = _criterion_and_answer(rubric, record)
            # Two ratings can share a second, so a criterion that comes again starts another.
            if place <= previous_place:
                ratings.append(_WholeRating(item_id, record, [None] * len(rubric.parts)))
            ratings[-1].answers[place] = answer
            previous_place = place
        yield from ratings


def _rating_identity(row: _ItemRecord) -> tuple[Any, ...]:
    """Return the cells by which the rows of one rating are told from those of the next."""
    return row.item_id, *map(row.record.get, ("campaign", "rater", "time", "why"))


def _verdict_row(
    judge: Judge, item_id: int, call_id: int | None, record: Record
) -> tuple[Any, ...]:
    """Return the values of `_VERDICT_FIELDS` for an exported verdict."""
    rubric = judge.rubric.spec
    answer = None
    if record[rubric.scale.column] != "":
        _, answer = _criterion_and_answer(rubric, record)
    return (
        judge.pk,
        item_id,
        call_id,
        "unscored" if answer is None else "scored",
        int(record["order"]),
        int(record["repeat"]),
        *Verdict.columns_for([answer]),
        _number(record["stated"]),
        record["variant"],
        record["method"],
        record["why_unscored"],
    )


def _rating_row(rater: Rater, rating: _WholeRating) -> tuple[Any, ...]:
    """Return the values of `_RATING_FIELDS` for an exported rating."""
    record = rating.record
    why_set_aside = record.get("why", "")
    is_current = why_set_aside not in (SetAside.CORRECTED, SetAside.CLOSED)
    # A rating is seated if it fills one of the places for raters at its item.
    is_seated = why_set_aside not in (SetAside.FULL, SetAside.REPEATED)
    created_at = connection.ops.adapt_datetimefield_value(datetime.fromisoformat(record["time"]))
    return (
        rater.pk,
        rating.item_id,
        is_current,
        is_seated,
        _HELD_BY_REASON.get(why_set_aside, ""),
        *Rating.columns_for(rating.answers),
        _boolean(record["swapped"]),
        _number(record["seconds"]),
        bool(_boolean(record["flagged"])),
        record.get("comment", ""),
        created_at,
    )


def _number(text: str) -> float | None:
    return float(text) if text else None


def _boolean(text: str) -> bool | None:
    return text.lower() == "true" if text else None
