"""Turning a study into trials, a window at a time: a full-size study has millions.

The window is the number of open calls that are kept on the queue for each model. A trial is
"unbuilt" if its prompt could not be built.
"""

import json
from collections.abc import Sequence
from typing import NamedTuple

from generation.models import Call, Condition, Question, Study, Trial
from generation.pipeline.pairing import DoneTrial, add_items
from generation.pipeline.uptake import stored_checks
from generation.queue import faults
from generation.queue.batch_jobs import MAX_CALLS
from generation.queue.calls import Wanted, enqueue, open_calls
from generation.studyfile.recipes import Recipe
from persona_core import database
from persona_core.keys import content_key

# Open calls per model. Enough to keep many workers busy between two rounds of planning.
WINDOW = 2000
# How many trials are planned, or graded and moved on, in one transaction.
BATCH = 250
# A block's questions go through every condition before the next block starts. A study stopped
# half-way then has the same questions in all conditions, and a local batch shares its prefix.
_QUESTIONS_PER_BLOCK = 8
# The flag of a failed call with no request, which stands in for one that could not be built.
UNBUILT = "unbuilt"


class PlannedTrial(NamedTuple):
    """A trial that is about to be stored."""

    condition: Condition
    question: Question
    repeat: int


class _Position(NamedTuple):
    """A trial, by the positions of its condition and its question in the study."""

    condition: int
    question: int
    repeat: int


def window_of(study: Study) -> int:
    """Return how many open calls to keep for each model.

    A batch may take a day, so it has to hold much more than a worker does.
    """
    return 2 * MAX_CALLS if study.batch else WINDOW


def all_planned(study: Study) -> bool:
    """Tell whether every trial of the study's revision has been stored."""
    assert study.revision is not None
    return all(
        study.planned.get(model, 0) >= total
        for model, total in study.revision.trials_by_model.items()
    )


def plan_trials(study: Study) -> int:
    """Top up each model's open calls, and count the new trials. Call it with the study locked.

    A model's first trials come with its uptake checks, which ask it who it is.
    """
    assert study.revision is not None
    partners = study.design.partners
    added = 0
    for model, total in study.revision.trials_by_model.items():
        start = study.planned.get(model, 0)
        if start >= total:
            continue
        if sum(open_calls(study, speaker) for speaker in {model, *partners}) >= window_of(study):
            continue
        end = min(start + BATCH, total)
        study.planned[model] = end
        _create(study, model, _positions(study, model, range(start, end), total))
        if start == 0:
            requests = [check.wanted for check in stored_checks(study)]
            for_this_model = [wanted for wanted in requests if wanted.model == model]
            enqueue(study, Call.Kind.UPTAKE, for_this_model)
        added += end - start
    if added:
        study.save(update_fields=["planned"])
    return added


def _positions(study: Study, model: str, indexes: range, total: int) -> list[_Position]:
    """Return the trial at each of these indexes in the order of a model's `total` trials."""
    repeats = study.repeats or 1
    condition_count = study.conditions.filter(model=model).exclude(position=None).count()
    question_count = total // (condition_count * repeats)
    positions = []
    for index in indexes:
        block, in_block = divmod(index, _QUESTIONS_PER_BLOCK * condition_count * repeats)
        first_question = block * _QUESTIONS_PER_BLOCK
        # The last block may be short.
        block_size = min(_QUESTIONS_PER_BLOCK, question_count - first_question)
        condition, in_condition = divmod(in_block, block_size * repeats)
        question, repeat = divmod(in_condition, repeats)
        positions.append(_Position(condition, first_question + question, repeat))
    return positions


def _create(study: Study, model: str, positions: list[_Position]) -> None:
    """Store the trials at these positions, unless an earlier revision has made them.

    Finished trials from an earlier revision get any items that they now lack.
    """
    conditions = Condition.objects.filter(
        study=study, model=model, position__in={position.condition for position in positions}
    )
    questions = Question.objects.filter(
        study=study, position__in={position.question for position in positions}
    )
    condition_at = {condition.position: condition for condition in conditions}
    question_at = {question.position: question for question in questions}
    trials = [
        PlannedTrial(condition_at[condition], question_at[question], repeat)
        for condition, question, repeat in positions
    ]
    _add_trials(study, trials)
    if study.revisions.count() > 1:
        # Trials kept from an earlier revision may have new partners.
        kept = Trial.objects.filter(
            condition__in=conditions, question__in=questions, state=Trial.State.DONE
        )
        add_items(study, [DoneTrial(*row) for row in kept.values_list(*DoneTrial._fields)])


def retry_unbuilt(study: Study) -> int:
    """Try again to build the prompts that failed, and count them. Call it with the study locked."""
    stand_ins = study.calls.filter(state=Call.State.FAILED, flags=[UNBUILT])
    failed = study.trials.filter(state=Trial.State.FAILED, call__in=stand_ins)
    trials = [
        PlannedTrial(trial.condition, trial.question, trial.repeat)
        for trial in failed.select_related("condition", "question")
    ]
    # Their trials go with them.
    stand_ins.only("id").delete()
    for batch in database.chunks(trials, BATCH):
        _add_trials(study, batch)
    return len(trials)


def _add_trials(study: Study, trials: Sequence[PlannedTrial]) -> None:
    """Store trials with their first calls. One whose prompt cannot be built fails alone."""
    conditions = {trial.condition.pk: trial.condition for trial in trials}
    recipes = {pk: Recipe(**(condition.recipe or {})) for pk, condition in conditions.items()}

    def add(batch: Sequence[PlannedTrial]) -> None:
        """Queue the trials' first calls, and insert the trials."""
        wanted = []
        for condition, question, repeat in batch:
            recipe = recipes[condition.pk]
            request = recipe.request(question, repeat)
            wanted.append(Wanted(condition.model, recipe.endpoint, request, repeat))
        call_ids = enqueue(study, Call.Kind.GENERATE, wanted)
        _insert_trials(study, batch, call_ids, Trial.State.WAITING)

    for trial, error in faults.isolate(trials, add):
        _add_unbuilt(study, trial, faults.describe(error, "Building the prompt"))


def _add_unbuilt(study: Study, trial: PlannedTrial, cause: str) -> None:
    """Store a failed trial, with a call that holds the reason why it has no prompt."""
    key = content_key("unbuilt call", [trial.condition.key, trial.question.key, trial.repeat])
    columns = ("key", "model", "error", "flags")
    row = (key, trial.condition.model, cause, json.dumps([UNBUILT]))
    database.insert(Call, columns, [row], study_id=study.pk, kind="generate", state="failed")
    call_id = database.by_key(Call, study.pk, [key])[key]
    _insert_trials(study, [trial], [call_id], Trial.State.FAILED)


def _insert_trials(
    study: Study, trials: Sequence[PlannedTrial], call_ids: Sequence[int], state: Trial.State
) -> None:
    """Insert trials with their calls, skipping any that the study has already."""
    rows = [
        (trial.condition.pk, trial.question.pk, trial.repeat, call_id)
        for trial, call_id in zip(trials, call_ids, strict=True)
    ]
    columns = ("condition_id", "question_id", "repeat", "call_id")
    database.insert(Trial, columns, rows, study_id=study.pk, state=state.value)
