"""Turning a study into trials, a window at a time: a full-size study has millions."""

import json
from collections.abc import Sequence

from generation.models import Call, Condition, Question, Study, Trial
from generation.pipeline.pairing import Done, add_items
from generation.pipeline.uptake import stored_checks
from generation.queue import faults
from generation.queue.batch_jobs import MOST_CALLS
from generation.queue.calls import Wanted, enqueue, open_calls
from generation.studyfile.recipes import Recipe
from persona_core import database
from persona_core.keys import content_key

# Open calls per model. Enough to keep many workers busy between two rounds of planning.
WINDOW = 2000
BATCH = 250
# A block's questions go through every condition before the next block starts. A study stopped half-way
# then has the same questions in all conditions, and a local batch shares its persona prefix.
_QUESTIONS_PER_BLOCK = 8
# On a failed call with no request, which stands in for one whose prompt could not be built.
UNBUILT = "unbuilt"

# A trial to be: its condition, its question and its repeat.
Place = tuple[Condition, Question, int]


def window_of(study: Study) -> int:
    """A batch may take a day, so it has to hold much more than a worker does."""
    return 2 * MOST_CALLS if study.batch else WINDOW


def all_planned(study: Study) -> bool:
    assert study.revision is not None
    return all(
        study.planned.get(model, 0) >= total
        for model, total in study.revision.trials_by_model.items()
    )


def plan_trials(study: Study) -> int:
    """Top up each model's open calls. The caller holds the study's lock."""
    assert study.revision is not None
    added, partners = 0, study.design.partners
    for model, total in study.revision.trials_by_model.items():
        start = study.planned.get(model, 0)
        if start < total and sum(
            open_calls(study, each) for each in {model, *partners}
        ) < window_of(study):
            study.planned[model] = min(start + BATCH, total)
            _create(study, model, _places(study, model, range(start, study.planned[model]), total))
            if not start:
                enqueue(
                    study,
                    Call.Kind.UPTAKE,
                    [check.wanted for check in stored_checks(study) if check.wanted.model == model],
                )
            added += study.planned[model] - start
    if added:
        study.save(update_fields=["planned"])
    return added


def _places(study: Study, model: str, indexes: range, total: int) -> list[tuple[int, int, int]]:
    """For each index in the model's order of work: a condition's position, a question's, and a repeat."""
    repeats = study.repeats or 1
    conditions = study.conditions.filter(model=model).exclude(position=None).count()
    questions, places = total // (conditions * repeats), []
    for index in indexes:
        block, within = divmod(index, _QUESTIONS_PER_BLOCK * conditions * repeats)
        first = block * _QUESTIONS_PER_BLOCK
        condition, within = divmod(within, min(_QUESTIONS_PER_BLOCK, questions - first) * repeats)
        places.append((condition, first + within // repeats, within % repeats))
    return places


def _create(study: Study, model: str, places: list[tuple[int, int, int]]) -> None:
    planned = Condition.objects.filter(
        study=study, model=model, position__in={place[0] for place in places}
    )
    conditions = {condition.position: condition for condition in planned}
    asked = Question.objects.filter(study=study, position__in={place[1] for place in places})
    questions = {question.position: question for question in asked}
    _add_trials(
        study,
        [
            (conditions[condition], questions[question], repeat)
            for condition, question, repeat in places
        ],
    )
    if study.revisions.count() > 1:
        # Trials kept from an earlier revision may have new partners.
        kept = Trial.objects.filter(
            condition__in=planned, question__in=asked, state=Trial.State.DONE
        )
        add_items(study, [Done(*row) for row in kept.values_list(*Done._fields)])


def retry_unbuilt(study: Study) -> int:
    """Build again the prompts that could not be built, and count them. Call it with the study locked."""
    stand_ins = study.calls.filter(state=Call.State.FAILED, flags=[UNBUILT])
    trials = study.trials.filter(state=Trial.State.FAILED, call__in=stand_ins).select_related(
        "condition", "question"
    )
    places = [(trial.condition, trial.question, trial.repeat) for trial in trials]
    # Their trials go with them.
    stand_ins.only("id").delete()
    for some in database.chunks(places, BATCH):
        _add_trials(study, some)
    return len(places)


def _add_trials(study: Study, places: Sequence[Place]) -> None:
    """Store trials with their first calls. One whose prompt cannot be built fails alone."""
    conditions = {condition.pk: condition for condition, _, _ in places}
    recipes = {pk: Recipe(**(condition.recipe or {})) for pk, condition in conditions.items()}

    def add(some: Sequence[Place]) -> None:
        wanted = []
        for condition, question, repeat in some:
            recipe = recipes[condition.pk]
            wanted.append(
                Wanted(condition.model, recipe.endpoint, recipe.request(question, repeat), repeat)
            )
        _insert_trials(study, some, enqueue(study, Call.Kind.GENERATE, wanted), Trial.State.WAITING)

    for place, error in faults.isolate(places, add):
        _add_unbuilt(study, place, faults.describe(error, "Building the prompt"))


def _add_unbuilt(study: Study, place: Place, cause: str) -> None:
    condition, question, repeat = place
    key = content_key("unbuilt call", [condition.key, question.key, repeat])
    row = (key, condition.model, cause, json.dumps([UNBUILT]))
    database.insert(
        Call,
        ("key", "model", "error", "flags"),
        [row],
        study_id=study.pk,
        kind="generate",
        state="failed",
    )
    _insert_trials(
        study, [place], [database.by_key(Call, study.pk, [key])[key]], Trial.State.FAILED
    )


def _insert_trials(
    study: Study, places: Sequence[Place], call_ids: Sequence[int], state: Trial.State
) -> None:
    rows = [
        (condition.pk, question.pk, repeat, call_id)
        for (condition, question, repeat), call_id in zip(places, call_ids, strict=True)
    ]
    names = ("condition_id", "question_id", "repeat", "call_id")
    database.insert(Trial, names, rows, study_id=study.pk, state=state.value)
