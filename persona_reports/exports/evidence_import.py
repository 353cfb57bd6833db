"""Storing the rows of an export's evidence table, which `evidence.py` wrote.

That table holds what a report needs beyond replies and scores: failed trials, first steps, probes
of a model's layers, checks of personas, items' chances of being drawn, and items' ids.
"""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

from annotation.models import Campaign, Turn
from generation.models import Call, Condition, Probe, Question, Study, Trial
from generation.pipeline.revisions import arrange_conditions, insert_questions
from generation.studyfile.recipes import condition_key
from generation.studyfile.spec import MODEL_FACTOR
from persona_core import database
from persona_core.tables.rows import QuestionRow
from persona_reports.exports import evidence

# An export does not say who skipped an item, so one stand-in rater gets all the skips.
_SKIPPING_RATER_NAME = "(raters who skipped items)"
_FAILED_CALL_ERROR = "This call failed before the study was exported."


class Evidence(NamedTuple):
    """A row of the evidence table, with its JSON read."""

    kind: str
    about: str
    content: Any


def store_evidence(study: Study, rows: Iterator[Evidence]) -> None:
    """Store the rows, and put the study's conditions in order.

    Rows about sampling are skipped. `store_sampling` stores them once their campaigns exist.
    """
    for numbered_rows in database.chunks(enumerate(rows), 2000):
        database.in_short_transactions(numbered_rows, partial(_store_rows, study))
    # A condition whose trials all failed has only now been made.
    arrange_conditions(study, dict(study.conditions.order_by("id").values_list("key", "levels")))


def store_sampling(study: Study, campaigns: dict[str, Campaign], rows: Iterable[Evidence]) -> None:
    """Store each item's chance of being drawn, and a skipped rating screen if it was skipped.

    `campaigns` has the new campaigns, by the ids that they have in the export.
    """
    for row in rows:
        exported_id, group, chance, was_skipped = row.content
        campaign = campaigns[str(exported_id)]
        item = study.items.get(key=row.about)
        campaign.sample.update_or_create(
            item=item, defaults={"group": group, "round": 0, "probability": chance}
        )
        if was_skipped:
            rater, _ = campaign.raters.get_or_create(imported_name=_SKIPPING_RATER_NAME)
            rater.turns.create(number=item.pk, item=item, state=Turn.State.SKIPPED, shown_at=0)


def _store_rows(study: Study, numbered_rows: Iterable[tuple[int, Evidence]]) -> None:
    """Store each row as its kind needs. A call that is made for it is keyed by its number."""
    for number, row in numbered_rows:
        call_key = f"evidence {number}"
        if row.kind == evidence.FAILED_TRIAL:
            _store_failure(study, call_key, row.about, *row.content)
        elif row.kind == evidence.FIRST_STEP:
            first_call = study.calls.get(key=row.content)
            last_call = study.calls.get(key=row.about)
            Trial.objects.filter(call=last_call).update(earlier_call_ids=[first_call.pk])
        elif row.kind == evidence.PROBE:
            _store_probe(study, call_key, row)
        elif row.kind == evidence.PERSONA_CHECK:
            study.calls.create(
                key=call_key,
                kind=Call.Kind.UPTAKE,
                state=Call.State.DONE,
                model=row.about,
                text=json.dumps(row.content),
            )
        elif row.kind == evidence.ITEM_ID:
            study.items.filter(key=row.about).update(key=row.content)


def _store_probe(study: Study, call_key: str, row: Evidence) -> None:
    """Store a probe's result, and tie it to the trial that was probed."""
    run, model, text = row.content
    call = study.calls.create(
        key=call_key, kind=Call.Kind.PROBE, state=Call.State.DONE, model=model, text=text
    )
    trial = Trial.objects.get(call=study.calls.get(key=row.about))
    Probe.objects.create(revision_id=study.revision_id or 0, trial=trial, run=run, call=call)


def _store_failure(
    study: Study,
    call_key: str,
    question_key: str,
    levels: dict[str, str],
    repeat: int,
    question_cells: list[Any],
    turns: Any = None,
) -> None:
    """Store a failed trial, and its question and condition if no reply has brought them."""
    insert_questions(study, [(question_key, QuestionRow(*question_cells))], position=0)
    condition, _ = Condition.objects.get_or_create(
        study=study,
        key=condition_key(levels, None),
        defaults={"model": levels[MODEL_FACTOR], "levels": levels},
    )
    question_id = database.by_key(Question, study.pk, [question_key])[question_key]
    call = study.calls.create(
        key=call_key, kind=Call.Kind.IMPORTED, state=Call.State.DONE, error=_FAILED_CALL_ERROR
    )
    Trial.objects.create(
        study=study,
        condition=condition,
        question_id=question_id,
        repeat=repeat,
        state=Trial.State.FAILED,
        turns=turns,
        call=call,
    )
