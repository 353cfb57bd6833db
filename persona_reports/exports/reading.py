"""Reading a whole export into an installation, so that it gives the same report."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

from django.core.exceptions import ObjectDoesNotExist
from django.db import IntegrityError, connection
from django.db.models import Model

from annotation.models import Adjudication, Campaign, Rater, Rating, Sampled
from annotation.models.counting import Held, SetAside
from generation.importing.options import SIDE, ImportOptions
from generation.models import Call, Item, Rubric, Study
from generation.pipeline.pairing import ensure_items
from generation.studyfile.spec import Design
from judges.models import Judge, Verdict
from persona_core import database
from persona_core.errors import FoilError
from persona_core.keys import content_key
from persona_core.tables import cells
from persona_core.tables.archives import files_in
from persona_core.tables.rows import FileRow
from persona_core.tables.table import TableReader, is_empty
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer, every_scale
from persona_reports.exports import evidence
from persona_reports.exports.description import DESCRIPTION_FILE, FORMAT

# Its cells are text, except for an answer that is a list or an object.
Record = dict[str, Any]
# By these, a table's header is known.
_SOME_COLUMNS = ("item", "question", "rater", "score", *evidence.COLUMNS)
_OTHER_TABLES = (
    "verdicts",
    "check_verdicts",
    "ratings",
    "ratings_set_aside",
    "adjudications",
    "evidence",
)
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ObjectDoesNotExist, IntegrityError)
_RATERS_SET_ASIDE: dict[str, dict[str, Any]] = {
    SetAside.EXCLUDED: {"excluded": True, "exclusion_reason": "before the study was exported"},
    SetAside.NO_CONSENT: {"standing": Rater.Standing.NO_CONSENT},
    SetAside.FAILED_CHECKS: {"standing": Rater.Standing.FAILED_CHECKS},
}
_HELD: dict[str, str] = {
    SetAside.CLOSED: Held.AFTER_CLOSING.value,
    SetAside.AS_BEFORE: Held.AS_BEFORE.value,
}


class Export:
    """A folder that an export or a release wrote."""

    def __init__(self, folder: Path, name: str | None) -> None:
        try:
            self._saved = saved = json.loads((folder / DESCRIPTION_FILE).read_text("utf-8-sig"))
            if saved["format"] > FORMAT:
                raise FoilError(f"{folder} was written by a newer Foil. Upgrade Foil first.")
            own = {
                key: value
                for key, value in saved["design"].items()
                if key in (*Design.model_fields, "schema")
            }
            self.design = Design.model_validate(own | {"judges": [], "name": name or own["name"]})
        except (OSError, *_DAMAGE):
            cure = "Name the folder of an export or a release."
            raise FoilError(f"{folder} has no readable {DESCRIPTION_FILE}. {cure}") from None
        self._folder = folder
        self._files = {
            file.name.partition(".")[0]: file for file in files_in(folder) if not is_empty(file)
        }

    def replies(self) -> tuple[Path, ImportOptions]:
        design = self.design
        table = "items" if design.pairs and design.pairs.vary == SIDE else "responses"
        file = self._files.get(table)
        if file is None:
            raise FoilError(f"{self._folder} holds no responses.")
        for name in (table, *_OTHER_TABLES):
            self._check_row_count(name)
        return file, ImportOptions(
            design.name, list(design.factors), base=design, model=design.models[0]
        )

    def _check_row_count(self, name: str) -> None:
        """Refuse a table that has lost rows, as in a copy that was cut short. Earlier exports have no counts."""
        expected = self._saved.get("rows", {}).get(name)
        if not expected:
            return
        found = (
            sum(1 for _ in TableReader(self._files[name], _SOME_COLUMNS))
            if name in self._files
            else 0
        )
        if found < expected:
            raise FoilError(
                f"Nothing was imported: {self._folder} has {found:,} of the {expected:,} rows of '{name}' that were "
                "exported. Copy the whole folder again."
            )

    def store_the_rest(self, study: Study) -> Counter[str]:
        """Once its replies are in the study. Returns how many rows of each table were stored, and were left out."""
        try:
            return _Rest(study, self._saved, self._files).store()
        except _DAMAGE as error:
            cause = f"{self._folder} is not as Foil wrote it ({type(error).__name__}: {str(error)[:100]})."
            raise FoilError(f"{cause} Nothing was imported. Export the study again.") from None


class _Rest:
    """All but the replies."""

    def __init__(self, study: Study, saved: dict[str, Any], files: dict[str, Path]) -> None:
        self._study, self._saved, self._files = study, saved, files
        self._counts: Counter[str] = Counter()

    def store(self) -> Counter[str]:
        """Write the rows to the open stage, in transactions short enough for raters to wait for."""
        study, saved = self._study, self._saved
        for unit in sorted(
            {part["rubric"]["unit"] for part in (*saved["judges"], *saved["campaigns"])}
        ):
            ensure_items(study, unit)
        rows = self._records("evidence")
        evidence.store_evidence(
            study, ((row["kind"], row["about"], json.loads(row["content"])) for row in rows)
        )
        for text in saved["notices"]:
            study.notices.create(text=text)
        for model, setup in saved.get("setups", {}).items():
            study.usage.create(model=model, setup=setup)
        judges = [study.judges.create(**_with_rubric(own)) for own in saved["judges"]]
        self._store_verdicts(
            {
                (judge.name, name): judge
                for judge in judges
                for name in ("", judge.rubric.spec.criterion_name)
            }
        )
        campaigns = {
            str(own.pop("id")): study.campaigns.create(
                imported=True, is_open=False, **_with_rubric(own)
            )
            for own in saved["campaigns"]
        }
        self._store_ratings(campaigns)
        sampling = (row for row in self._records("evidence") if row["kind"] == evidence.SAMPLING)
        draws = [(row["about"], json.loads(row["content"])) for row in sampling]
        database.in_short_transactions(draws, partial(evidence.store_sampling, study, campaigns))
        for placed in self._placed("adjudications"):
            database.in_short_transactions(placed, partial(_store_adjudications, campaigns))
        return self._counts

    def _records(self, name: str) -> Iterator[Record]:
        if name in self._files:
            table = TableReader(self._files[name], _SOME_COLUMNS)
            answer_columns = {scale.column for scale in every_scale()}

            def cell(row: FileRow, column: str) -> Any:
                value = row.values.get(column)
                if column in answer_columns and isinstance(value, list | dict):
                    return value
                return cells.text(row, column)

            yield from table.convert(
                lambda row: [{column: cell(row, column) for column in table.columns}]
            )

    def _placed(self, *names: str) -> Iterator[list[tuple[int, Record]]]:
        for name in names:
            for chunk in database.chunks(self._records(name), 900):
                items = database.by_key(Item, self._study.pk, (row["item"] for row in chunk))
                placed = [(items[row["item"]], row) for row in chunk if row["item"] in items]
                self._counts.update(
                    {name: len(placed), f"{name} left out": len(chunk) - len(placed)}
                )
                yield placed

    def _store_verdicts(self, judges: dict[tuple[str, str], Judge]) -> None:
        names = (
            "judge_id",
            "item_id",
            "call_id",
            "state",
            "order",
            "repeat",
            "score",
            "scores",
            "stated",
        )
        texts = ("variant", "method", "why_unscored")
        for placed in self._placed("verdicts", "check_verdicts"):
            replies = [(row["reasoning"], row["probabilities"] or None) for _, row in placed]
            keys = [content_key("verdict", reply) if any(reply) else "" for reply in replies]
            rows: list[Any] = [
                (key, *reply) for key, reply in zip(keys, replies, strict=True) if key
            ]
            about = {"study_id": self._study.pk, "kind": "imported", "state": "done"}
            _insert(Call, ("key", "text", "probabilities"), rows, **about)
            calls = database.by_key(Call, self._study.pk, keys)
            rows = [
                (
                    judge.pk,
                    item,
                    calls.get(key),
                    *_verdict(judge, row),
                    *(row[name] for name in texts),
                )
                for key, (item, row) in zip(keys, placed, strict=True)
                for judge in [judges[row["rater"], row.get("criterion", "")]]
            ]
            _insert(Verdict, (*names, *texts), rows)

    def _store_ratings(self, campaigns: dict[str, Campaign]) -> None:
        raters: dict[tuple[str, str], Rater] = {}
        names = (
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
        )
        every = (each for placed in self._placed("ratings", "ratings_set_aside") for each in placed)
        for sittings in database.chunks(_sittings(every, campaigns), 900):
            sample, rows = [], []
            for item, row, answers in sittings:
                campaign, why = campaigns[row["campaign"]], row.get("why", "")
                if (who := (row["campaign"], row["rater"])) not in raters:
                    name = self._saved["same_person"].get(row["rater"], row["rater"])
                    raters[who] = campaign.raters.create(imported_name=name)
                if why in _RATERS_SET_ASIDE:
                    Rater.objects.filter(pk=raters[who].pk).update(**_RATERS_SET_ASIDE[why])
                sample.append((campaign.pk, item, row["group"], 0, _number(row["probability"])))
                is_seated = why not in (SetAside.FULL, SetAside.REPEATED)
                standing = (
                    why not in (SetAside.CORRECTED, SetAside.CLOSED),
                    is_seated,
                    _HELD.get(why, ""),
                )
                rows.append((raters[who].pk, item, *standing, *_rating(row, answers)))
            _insert(Sampled, ("campaign_id", "item_id", "group", "round", "probability"), sample)
            _insert(Rating, (*names, "created_at"), rows)


def _insert(
    model: type[Model], names: Sequence[str], rows: Sequence[Sequence[Any]], **same: Any
) -> None:
    database.in_short_transactions(rows, partial(database.insert, model, names, **same))


def _store_adjudications(
    campaigns: dict[str, Campaign], placed: Sequence[tuple[int, Record]]
) -> None:
    for item, row in placed:
        campaign = campaigns[row["campaign"]]
        place, answer = _on_its_criterion(campaign.rubric.spec, row)
        Adjudication.objects.create(
            campaign=campaign,
            item_id=item,
            criterion=place,
            **Adjudication.fields_for([answer]),
            note=row.get("note", ""),
            pseudonym=row.get("author", ""),
        )


def _with_rubric(described: dict[str, Any]) -> dict[str, Any]:
    given = (name for name in ("rubric", "whole") if name in described)
    return described | {
        name: Rubric.stored(RubricSpec.model_validate(described[name])) for name in given
    }


def _on_its_criterion(rubric: RubricSpec, row: Record) -> tuple[int, Answer]:
    """Return the place of a row's criterion, and its answer."""
    name = row.get("criterion") or rubric.criterion_name
    scale = rubric.by_name[name].scale
    answer = scale.from_export(row[scale.column])
    if answer is None:
        raise ValueError(f"{row[scale.column]!r} is not {scale.allowed_in_files}")
    return list(rubric.by_name).index(name), answer


def _sittings(
    placed: Iterable[tuple[int, Record]], campaigns: dict[str, Campaign]
) -> Iterator[tuple[int, Record, list[Answer]]]:
    """A rating's criteria are on rows that follow each other, in the rubric's order."""
    for _, same in groupby(
        placed, lambda each: (each[0], *map(each[1].get, ("campaign", "rater", "time", "why")))
    ):
        sittings: list[tuple[int, Record, list[Answer]]] = []
        last = math.inf
        for item, row in same:
            rubric = campaigns[row["campaign"]].rubric.spec
            place, answer = _on_its_criterion(rubric, row)
            if place <= last:
                sittings.append((item, row, [None] * len(rubric.parts)))
            sittings[-1][2][place], last = answer, place
        yield from sittings


def _verdict(judge: Judge, row: Record) -> tuple[Any, ...]:
    spec = judge.rubric.spec
    answer = None if row[spec.scale.column] == "" else _on_its_criterion(spec, row)[1]
    return (
        "unscored" if answer is None else "scored",
        int(row["order"]),
        int(row["repeat"]),
        *Verdict.columns_for([answer]),
        _number(row["stated"]),
    )


def _rating(row: Record, answers: list[Answer]) -> tuple[Any, ...]:
    time = connection.ops.adapt_datetimefield_value(datetime.fromisoformat(row["time"]))
    given = *Rating.columns_for(answers), _truth(row["swapped"]), _number(row["seconds"])
    return *given, bool(_truth(row["flagged"])), row.get("comment", ""), time


def _number(text: str) -> float | None:
    return float(text) if text else None


def _truth(text: str) -> bool | None:
    return text.lower() == "true" if text else None
