"""Making items out of finished trials."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django.db.models import Q

from generation.models import Item, Question, Study, Trial
from generation.pipeline.stages import staged
from persona_core import database
from persona_core.keys import content_key
from persona_core.text.conversations import own_turns, utterances


class Done(NamedTuple):
    id: int
    condition_id: int
    question_id: int
    repeat: int


def add_items(study: Study, trials: Sequence[Done]) -> None:
    for rubric in study.design.rubrics if trials else ():
        _store(study, _sides(study, trials, rubric.unit))


def ensure_items(study: Study, unit: str) -> None:
    """Single responses and turns become items when a campaign or a judge first asks for them."""
    if unit != "pair" and not study.design.rubric_for(unit):
        add_items_for_all(study, unit)


def add_items_for_all(study: Study, unit: str, partners: Mapping[int, int] | None = None) -> None:
    """Stage the items for a unit of rating that the study did not have when its trials finished.

    `partners` pairs the conditions by id, where those pairs are not stored yet.
    """
    # The conditions of an import that is being staged are not yet among the current ones.
    trials = study.trials.all() if partners is not None else Trial.objects.current(study)
    finished = trials.filter(state=Trial.State.DONE).order_by("id")
    last = 0
    with staged(study):
        while part := [
            Done(*row) for row in finished.filter(id__gt=last).values_list(*Done._fields)[:250]
        ]:
            sides = _sides(study, part, unit, partners)
            with database.brief_transaction(for_a_rater=False):
                _store(study, sides)
            last = part[-1].id
            database.give_way()


def item_key(
    sides: Sequence[object], question_key: str, repeat: int, turn: int | None = None
) -> str:
    # The letter keeps a spreadsheet from reading the key as a number.
    return "i" + content_key("item", [sides, question_key, repeat, *filter(None, [turn])])[:19]


def _sides(
    study: Study, trials: Sequence[Done], unit: str, partners: Mapping[int, int] | None = None
) -> Sequence[tuple[Done, Done | None, int | None]]:
    if unit == "pair":
        if partners is None:
            partners = _stored_partners(study, trials)
        return [(*pair, None) for pair in _pairs(trials, partners)]
    if unit == "single":
        return [(trial, None, None) for trial in trials]
    said = Trial.objects.filter(id__in=[trial.id for trial in trials]).values_list("id", "turns")
    counts = {pk: len(own_turns(utterances(turns))) if turns else 1 for pk, turns in said}
    return [(trial, None, turn + 1) for trial in trials for turn in range(counts[trial.id])]


def _stored_partners(study: Study, trials: Sequence[Done]) -> dict[int, int]:
    conditions = {trial.condition_id for trial in trials}
    involved = study.conditions.filter(Q(id__in=conditions) | Q(partner__in=conditions))
    return {first: second for first, second in involved.values_list("id", "partner") if second}


def _pairs(trials: Sequence[Done], every_partner: Mapping[int, int]) -> Sequence[tuple[Done, Done]]:
    conditions = {trial.condition_id for trial in trials}
    partners = {
        first: second
        for first, second in every_partner.items()
        if first in conditions or second in conditions
    }
    candidates = Trial.objects.filter(
        condition__in={*partners, *partners.values()},
        question__in={trial.question_id for trial in trials},
    )
    rows = candidates.values_list(*Done._fields, "state")
    finished = {row[1:4]: Done(*row[:4]) for row in rows if row[4] == Trial.State.DONE}
    new = {trial.id for trial in trials}
    pairs = (
        (first, finished.get((partners.get(first.condition_id), first.question_id, first.repeat)))
        for first in sorted(finished.values())
    )
    return [
        (first, second)
        for first, second in pairs
        if second and (first.id in new or second.id in new)
    ]


def _store(study: Study, items: Sequence[tuple[Done, Done | None, int | None]]) -> None:
    """Keys come from the levels, so that an export read into another installation has the same ones."""
    trials = [trial for item in items for trial in item[:2] if trial]
    conditions = study.conditions.filter(id__in={trial.condition_id for trial in trials})
    questions = dict(
        Question.objects.filter(id__in={t.question_id for t in trials}).values_list("id", "key")
    )
    # After an edit, the same levels may have other prompts. What finds its key taken gets one by its recipe.
    for identity in ("levels", "key") if study.revisions.count() > 1 else ("levels",):
        identities, rows = dict(conditions.values_list("id", identity)), []
        for first, second, turn in items:
            sides = [identities[trial.condition_id] for trial in (first, second) if trial]
            key = item_key(sides, questions[first.question_id], first.repeat, turn)
            rows.append((key, first.id, second.id if second else None, turn))
        database.insert(Item, ("key", "first_id", "second_id", "turn"), rows, study_id=study.pk)
