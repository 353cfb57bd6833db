"""The exported "evidence" table: what a report needs beyond replies, verdicts and ratings.

Each row has a kind, the key of what it is about, and JSON. `evidence_import.py` stores them again.
A probe is a reading of a local model's layers during a trial.
"""

import json
from collections.abc import Iterator

from django.db.models import QuerySet

from generation.importing.options import SIDE
from generation.importing.staging import reply_key
from generation.models import Call, Item, Probe, Trial
from generation.pipeline.pairing import item_key
from generation.pipeline.uptake import uptake_results
from generation.studyfile.recipes import condition_key
from judges.scoring.frames import sampled_items
from persona_core import database
from persona_core.frames import rows_of
from persona_reports.exports.selection import Selection, named_rows

COLUMNS = ("kind", "about", "content")
# The kinds of row.
FAILED_TRIAL = "failed trial"
FIRST_STEP = "first step"
PROBE = "probe"
PERSONA_CHECK = "persona check"
SAMPLING = "sampling"
ITEM_ID = "item id"

# The fields that tell a trial from the study's others.
_TRIAL_IDENTITY = ("condition_id", "question__key", "repeat")
_USUAL_ITEM_KEY = r"^i[0-9a-f]{19}$"

_Rows = Iterator[tuple[str, str, str]]


def evidence_rows(selection: Selection) -> _Rows:
    """Yield the rows of every kind."""
    reply_keys = _ReplyKeys(selection)
    yield from _failed_trials(selection)
    if "self-refinement" in selection.study.design.analyses:
        yield from _first_steps(selection.trials(), reply_keys)
    yield from _probes(selection, reply_keys)
    yield from _persona_checks(selection)
    yield from _skipped_and_undrawable_items(selection)
    yield from _unusual_item_keys(selection)


class _ReplyKeys:
    """Names each trial by the key that its reply will have once it is imported."""

    def __init__(self, selection: Selection) -> None:
        self._condition_keys = {
            condition_id: condition_key(levels, None)
            for condition_id, levels in selection.levels_by_condition.items()
        }

    def of_trial(self, condition_id: int, question_key: str, repeat: int) -> str:
        """Return the key of one trial's reply."""
        return reply_key(self._condition_keys[condition_id], question_key, repeat)


def _failed_trials(selection: Selection) -> _Rows:
    """Yield each failed trial with its whole question, which may be in no other table."""
    failed = selection.trials().filter(state=Trial.State.FAILED)
    for trial in failed.select_related("question").iterator():
        question = trial.question
        question_cells = [
            question.text,
            question.answer,
            question.choices,
            question.given_id,
            question.source,
            question.attributes,
        ]
        content = [selection.levels_by_condition[trial.condition_id], trial.repeat, question_cells]
        if trial.turns:
            content.append(trial.turns)
        yield FAILED_TRIAL, question.key, json.dumps(content)


def _first_steps(trials: QuerySet[Trial], reply_keys: _ReplyKeys) -> _Rows:
    """Yield, for each trial of several steps, the key of the reply that was its first step."""
    condition_ids = set(trials.order_by().values_list("condition_id", flat=True).distinct())
    with_steps = trials.filter(state=Trial.State.DONE).exclude(earlier_call_ids=[])
    for chunk in database.chunks(rows_of(with_steps, "earlier_call_ids", *_TRIAL_IDENTITY), 900):
        first_calls = [(json.loads(call_ids)[0], place) for call_ids, *place in chunk]
        sharing = Trial.objects.filter(call__in=[call_id for call_id, _ in first_calls])
        sharing_rows = rows_of(sharing.order_by("id"), "call_id", *_TRIAL_IDENTITY)
        key_by_call = {
            call_id: reply_keys.of_trial(condition_id, question_key, repeat)
            for call_id, condition_id, question_key, repeat in sharing_rows
            if condition_id in condition_ids
        }
        for call_id, place in first_calls:
            if call_id in key_by_call:
                yield FIRST_STEP, reply_keys.of_trial(*place), json.dumps(key_by_call[call_id])


def _probes(selection: Selection, reply_keys: _ReplyKeys) -> _Rows:
    """Yield the result of each finished probe of a trial."""
    probes = Probe.objects.filter(
        revision=selection.study.revision, trial__in=selection.trials(), call__state=Call.State.DONE
    )
    fields = ["run", "call__model", "call__text", *(f"trial__{name}" for name in _TRIAL_IDENTITY)]
    for run, model, text, *place in rows_of(probes.order_by("id"), *fields):
        yield PROBE, reply_keys.of_trial(*place), json.dumps([run, model, text])


def _persona_checks(selection: Selection) -> _Rows:
    """Yield each check of whether a model took a persona on."""
    for model, persona, recognised in uptake_results(selection.study):
        if selection.group in (None, persona):
            yield PERSONA_CHECK, model, json.dumps([persona, recognised])


def _skipped_and_undrawable_items(selection: Selection) -> _Rows:
    """Yield the items that raters skipped, or that came too late to be drawn for rating.

    Each row has the campaign, the item's group, its chance of being drawn, and whether it was
    skipped. Estimates from the ratings need these.
    """
    study = selection.study
    for rubric in {campaign.rubric for campaign in study.campaigns.select_related("rubric")}:
        campaigns = study.campaigns.filter(rubric=rubric).order_by("id")
        latest_campaign_ids = {campaign.text_variant: campaign.pk for campaign in campaigns}
        for variant, campaign_id in latest_campaign_ids.items():
            items = sampled_items(study, rubric, variant)
            items = items[items["skipped"] | ~items["drawable"]]
            if items.empty:
                continue
            selected = Item.objects.filter(first__in=selection.trials())
            items = items[items.index.isin(set(selected.values_list("id", flat=True)))]
            for item in items.fillna({"probability": 0}).to_dict("records"):
                chance = item["probability"] if item["drawable"] else 0
                content = [campaign_id, item["group"], chance, bool(item["skipped"])]
                yield SAMPLING, item["key"], json.dumps(content)


def _unusual_item_keys(selection: Selection) -> _Rows:
    """Yield the key of each item to which an import would give another."""
    study = selection.study
    if study.design.pairs and study.design.pairs.vary == SIDE:
        # Such a study is imported from its table of items, which has their keys.
        return
    stored_items = Item.objects.current(study).filter(first__in=selection.trials())
    if study.revisions.count() <= 1:
        # With no edit, only an id that came with an imported file can be unusual.
        stored_items = stored_items.exclude(key__regex=_USUAL_ITEM_KEY)
    items = named_rows(
        stored_items,
        key="key",
        second_condition="second__condition_id",
        first_condition="first__condition_id",
        question_key="first__question__key",
        repeat="first__repeat",
        turn="turn",
    )
    for item in items:
        conditions = filter(None, [item.first_condition, item.second_condition])
        sides = [selection.levels_by_condition[condition_id] for condition_id in conditions]
        usual_key = item_key(sides, item.question_key, item.repeat, item.turn)
        if item.key != usual_key:
            yield ITEM_ID, usual_key, json.dumps(item.key)
