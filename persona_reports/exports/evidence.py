"""What a report needs beyond replies, verdicts and ratings, as rows of a kind, a subject and JSON."""

import json
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from django.db.models import QuerySet

from annotation.models import Campaign, Turn
from generation.importing.options import SIDE
from generation.importing.staging import reply_key
from generation.models import Call, Condition, Item, Probe, Question, Study, Trial
from generation.pipeline.pairing import item_key
from generation.pipeline.revisions import arrange_conditions, insert_questions
from generation.pipeline.uptake import uptake_results
from generation.studyfile.recipes import condition_key
from generation.studyfile.spec import MODEL_FACTOR
from judges.scoring.frames import study_scores
from persona_core import database
from persona_core.frames import rows_of
from persona_core.tables.rows import QuestionRow

COLUMNS = ("kind", "about", "content")
_PLACE = ("condition_id", "question__key", "repeat")
SAMPLING = "sampling"
_WHOEVER_SKIPPED = "(raters who skipped items)"
_FAILED = "This call failed before the study was exported."


def evidence_rows(
    study: Study, trials: QuerySet[Trial], group: str | None
) -> Iterator[tuple[str, str, str]]:
    """A trial is named by the key that its reply will have once imported."""
    levels = dict(study.conditions.values_list("id", "levels"))
    conditions = {pk: condition_key(own, None) for pk, own in levels.items()}

    def named(condition: int, question: str, repeat: int) -> str:
        return reply_key(conditions[condition], question, repeat)

    for trial in trials.filter(state=Trial.State.FAILED).select_related("question").iterator():
        asked = trial.question
        question = [
            asked.text,
            asked.answer,
            asked.choices,
            asked.given_id,
            asked.source,
            asked.attributes,
        ]
        yield (
            "failed trial",
            asked.key,
            json.dumps(
                [levels[trial.condition_id], trial.repeat, question, *filter(None, [trial.turns])]
            ),
        )
    if "self-refinement" in study.design.analyses:
        current = set(trials.order_by().values_list("condition_id", flat=True).distinct())
        done = trials.filter(state=Trial.State.DONE).exclude(earlier_call_ids=[])
        for chunk in database.chunks(rows_of(done, "earlier_call_ids", *_PLACE), 900):
            begun = [(json.loads(earlier)[0], place) for earlier, *place in chunk]
            sharing = Trial.objects.filter(call__in=[call for call, _ in begun]).order_by("id")
            names = {
                call: named(*place)
                for call, *place in rows_of(sharing, "call_id", *_PLACE)
                if place[0] in current
            }
            yield from (
                ("first step", named(*place), json.dumps(names[call]))
                for call, place in begun
                if call in names
            )
    probes = Probe.objects.filter(
        revision=study.revision, trial__in=trials, call__state=Call.State.DONE
    ).order_by("id")
    for *result, condition, key, repeat in rows_of(
        probes, "run", "call__model", "call__text", *(f"trial__{name}" for name in _PLACE)
    ):
        yield "probe", named(condition, key, repeat), json.dumps(result)
    for model, persona, recognised in uptake_results(study):
        if group in (None, persona):
            yield "persona check", model, json.dumps([persona, recognised])
    yield from _sampling_rows(study, trials)
    if not (study.design.pairs and study.design.pairs.vary == SIDE):
        items = Item.objects.current(study).filter(first__in=trials)
        # With no edit, only an id that came with an imported file can be unusual.
        items = (
            items if study.revisions.count() > 1 else items.exclude(key__regex=r"^i[0-9a-f]{19}$")
        )
        for key, second, first, *place in rows_of(
            items, "key", "second__condition_id", *(f"first__{n}" for n in _PLACE), "turn"
        ):
            if key != (
                usual := item_key([levels[side] for side in (first, second) if side], *place)
            ):
                yield "item id", usual, json.dumps(key)


def _sampling_rows(study: Study, trials: QuerySet[Trial]) -> Iterator[tuple[str, str, str]]:
    """The items that raters skipped, and those that came too late to be drawn, as the estimates see them."""
    for rubric in {campaign.rubric for campaign in study.campaigns.select_related("rubric")}:
        campaigns = list(study.campaigns.filter(rubric=rubric).order_by("id"))
        for variant, campaign in {c.text_variant: c.pk for c in campaigns}.items():
            items = study_scores(study, rubric, variant).items
            items = items[items["skipped"] | ~items["drawable"]]
            own = (
                set(Item.objects.filter(first__in=trials).values_list("id", flat=True))
                if len(items)
                else set()
            )
            for item in items[items.index.isin(own)].fillna({"probability": 0}).to_dict("records"):
                chance = item["probability"] if item["drawable"] else 0
                yield (
                    SAMPLING,
                    item["key"],
                    json.dumps([campaign, item["group"], chance, bool(item["skipped"])]),
                )


def store_sampling(
    study: Study, campaigns: dict[str, Campaign], rows: Iterable[tuple[str, Any]]
) -> None:
    for key, (number, group, chance, skipped) in rows:
        campaign, item = campaigns[str(number)], study.items.get(key=key)
        campaign.sample.update_or_create(
            item=item, defaults={"group": group, "round": 0, "probability": chance}
        )
        if skipped:
            rater = campaign.raters.get_or_create(imported_name=_WHOEVER_SKIPPED)[0]
            rater.turns.create(number=item.pk, item=item, state=Turn.State.SKIPPED, shown_at=0)


def store_evidence(study: Study, rows: Iterator[tuple[str, str, Any]]) -> None:
    for numbered_rows in database.chunks(enumerate(rows), 2000):
        database.in_short_transactions(numbered_rows, partial(_store_rows, study))
    arrange_conditions(study, dict(study.conditions.order_by("id").values_list("key", "levels")))


def _store_rows(study: Study, numbered_rows: Iterable[tuple[int, tuple[str, str, Any]]]) -> None:
    for number, (kind, about, content) in numbered_rows:
        key = f"evidence {number}"
        if kind == "failed trial":
            _store_failure(study, key, about, *content)
        elif kind == "first step":
            earlier = study.calls.get(key=content).pk
            Trial.objects.filter(call=study.calls.get(key=about)).update(earlier_call_ids=[earlier])
        elif kind == "probe":
            run, model, text = content
            call = study.calls.create(
                key=key, kind=Call.Kind.PROBE, state=Call.State.DONE, model=model, text=text
            )
            trial = Trial.objects.get(call=study.calls.get(key=about))
            Probe.objects.create(
                revision_id=study.revision_id or 0, trial=trial, run=run, call=call
            )
        elif kind == "persona check":
            text = json.dumps(content)
            study.calls.create(
                key=key, kind=Call.Kind.UPTAKE, state=Call.State.DONE, model=about, text=text
            )
        elif kind == "item id":
            study.items.filter(key=about).update(key=content)


def _store_failure(
    study: Study,
    key: str,
    asked: str,
    levels: dict[str, str],
    repeat: int,
    row: list[Any],
    turns: Any = None,
) -> None:
    insert_questions(study, [(asked, QuestionRow(*row))], position=0)
    about = {"model": levels[MODEL_FACTOR], "levels": levels}
    Trial.objects.create(
        study=study,
        condition=Condition.objects.get_or_create(
            study=study, key=condition_key(levels, None), defaults=about
        )[0],
        question_id=database.by_key(Question, study.pk, [asked])[asked],
        repeat=repeat,
        state=Trial.State.FAILED,
        turns=turns,
        call=study.calls.create(
            key=key, kind=Call.Kind.IMPORTED, state=Call.State.DONE, error=_FAILED
        ),
    )
