"""Making items out of finished trials.

An item is what a judge or a person rates. Its unit is a "pair" of trials, a "single" one, or one
"turn" of a conversation. Two conditions are partners if their trials are paired.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django.db.models import Q

from generation.models import Item, Question, Study, Trial
from generation.pipeline.stages import staged
from persona_core import database
from persona_core.keys import content_key
from persona_core.text.conversations import persona_turns, utterances

_TRIALS_AT_ONCE = 250


class DoneTrial(NamedTuple):
    """As much of a finished trial as is needed to make its items."""

    id: int
    condition_id: int
    question_id: int
    repeat: int


class _NewItem(NamedTuple):
    first: DoneTrial
    second: DoneTrial | None = None
    turn: int | None = None

    @property
    def trials(self) -> list[DoneTrial]:
        return [self.first, self.second] if self.second else [self.first]


def add_items(study: Study, trials: Sequence[DoneTrial]) -> None:
    """Store the items that these trials complete, for each of the study's rubrics."""
    if not trials:
        return
    for rubric in study.design.rubrics:
        _store(study, _items_of(study, trials, rubric.unit))


def ensure_items(study: Study, unit: str) -> None:
    """Make single responses or turns into items, when a campaign or a judge first asks for them."""
    if unit != "pair" and not study.design.rubric_for(unit):
        add_items_for_all(study, unit)


def add_items_for_all(study: Study, unit: str, partners: Mapping[int, int] | None = None) -> None:
    """Add the items for a unit of rating that the study did not have when its trials finished.

    They are written in short transactions, and appear all at once. `partners` pairs the conditions
    by id, where those pairs are not stored yet.
    """
    # The conditions of an import that is being staged are not yet among the current ones.
    trials = study.trials.all() if partners is not None else Trial.objects.current(study)
    finished = trials.filter(state=Trial.State.DONE).order_by("id").values_list(*DoneTrial._fields)
    last_id = 0
    with staged(study):
        while True:
            page = [DoneTrial(*row) for row in finished.filter(id__gt=last_id)[:_TRIALS_AT_ONCE]]
            if not page:
                return
            items = _items_of(study, page, unit, partners)
            with database.brief_transaction(for_a_rater=False):
                _store(study, items)
            last_id = page[-1].id
            database.let_others_write()


def item_key(
    sides: Sequence[object], question_key: str, repeat: int, turn: int | None = None
) -> str:
    """Return the key by which exports and imports name an item. `sides` identify its conditions."""
    identity = [sides, question_key, repeat]
    if turn:
        identity.append(turn)
    # The letter keeps a spreadsheet from reading the key as a number.
    return "i" + content_key("item", identity)[:19]


def _items_of(
    study: Study, trials: Sequence[DoneTrial], unit: str, partners: Mapping[int, int] | None = None
) -> list[_NewItem]:
    """Return the pairs, single responses or turns that these trials make."""
    if unit == "pair":
        if partners is None:
            partners = _stored_partners(study, trials)
        return _pairs(trials, partners)
    if unit == "single":
        return [_NewItem(trial) for trial in trials]

    stored = Trial.objects.filter(id__in=[trial.id for trial in trials])
    turn_counts = {
        trial_id: len(persona_turns(utterances(turns))) if turns else 1
        for trial_id, turns in stored.values_list("id", "turns")
    }
    return [
        _NewItem(trial, turn=turn)
        for trial in trials
        for turn in range(1, turn_counts[trial.id] + 1)
    ]


def _stored_partners(study: Study, trials: Sequence[DoneTrial]) -> dict[int, int]:
    """Map the first condition of each pair that these trials belong to, to the second."""
    condition_ids = {trial.condition_id for trial in trials}
    involved = study.conditions.filter(Q(id__in=condition_ids) | Q(partner__in=condition_ids))
    return {first: second for first, second in involved.values_list("id", "partner") if second}


def _pairs(trials: Sequence[DoneTrial], all_partners: Mapping[int, int]) -> list[_NewItem]:
    """Return the pairs of finished trials of which at least one is among these."""
    condition_ids = {trial.condition_id for trial in trials}
    partners = {
        first: second
        for first, second in all_partners.items()
        if first in condition_ids or second in condition_ids
    }
    candidates = Trial.objects.filter(
        condition__in={*partners, *partners.values()},
        question__in={trial.question_id for trial in trials},
    )
    finished: dict[tuple[int | None, int, int], DoneTrial] = {}
    for *columns, state in candidates.values_list(*DoneTrial._fields, "state"):
        if state == Trial.State.DONE:
            trial = DoneTrial(*columns)
            finished[trial.condition_id, trial.question_id, trial.repeat] = trial

    new_ids = {trial.id for trial in trials}
    pairs = []
    for first in sorted(finished.values()):
        second = finished.get((partners.get(first.condition_id), first.question_id, first.repeat))
        if second and (first.id in new_ids or second.id in new_ids):
            pairs.append(_NewItem(first, second))
    return pairs


def _store(study: Study, items: Sequence[_NewItem]) -> None:
    """Insert the items that the study does not have yet.

    Keys come from the levels, so that an export read into another installation has the same ones.
    """
    trials = [trial for item in items for trial in item.trials]
    conditions = study.conditions.filter(id__in={trial.condition_id for trial in trials})
    questions = Question.objects.filter(id__in={trial.question_id for trial in trials})
    question_keys = dict(questions.values_list("id", "key"))
    identifying_columns = ["levels"]
    if study.revisions.count() > 1:
        # After an edit, the same levels may have other prompts. An item that finds its key taken
        # gets one from its conditions' keys instead.
        identifying_columns.append("key")

    for column in identifying_columns:
        identities = dict(conditions.values_list("id", column))
        rows = []
        for item in items:
            first = item.first
            sides = [identities[trial.condition_id] for trial in item.trials]
            key = item_key(sides, question_keys[first.question_id], first.repeat, item.turn)
            rows.append((key, first.id, item.second.id if item.second else None, item.turn))
        database.insert(Item, ("key", "first_id", "second_id", "turn"), rows, study_id=study.pk)
