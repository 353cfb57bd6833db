"""Settling trials once their calls are answered: to the next step, or to a grade and items.

A trial has a step for each of its prompts, and may then have the turns of a conversation. Grades
that are slow to work out are given beforehand, while the study is not locked.
"""

import json
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import get_args

from django.db.models import QuerySet

from generation.backends.base import Message
from generation.models import Call, Condition, Grade, Question, Study, Trial
from generation.pipeline import talking
from generation.pipeline.pairing import DoneTrial, add_items
from generation.pipeline.planning import BATCH
from generation.pipeline.talking import TrialRow
from generation.queue import faults
from generation.queue.calls import Wanted, enqueue
from generation.studyfile.recipes import Recipe
from persona_core import database
from persona_core.errors import FoilError
from persona_measures.measures.grading import outcome as grading
from persona_measures.measures.grading.graders import GRADERS, grade_reply, is_slow
from persona_measures.measures.grading.outcome import GradeResult, Outcome

# What is read of each trial that is settled.
_COLUMNS = (
    *DoneTrial._fields,
    "call_id",
    "earlier_call_ids",
    "turns",
    "call__state",
    "call__text",
    "call__finish_reason",
    "call__flags",
    "call__model",
    "call__probabilities",
)
_SLOW_SECONDS = 1

# By trial: its grade, or what grading it raised.
SlowGrades = dict[int, GradeResult | BaseException]


def run_slow_graders(study: Study) -> SlowGrades:
    """Work out the grades that take too long to give while the study is locked.

    It stops after about a second, and stores nothing: pass its result to `settle_trials`.
    """
    grader = study.design.grader
    waiting = Trial.objects.filter(
        study=study, state=Trial.State.WAITING, call__state=Call.State.DONE
    )
    if GRADERS.is_built_in(grader):
        # Most right answers are a plain number or a letter, and those are known to be quick.
        waiting = waiting.exclude(question__answer__regex=r"^([0-9]+|[A-J]|yes|no)$")
    grades: SlowGrades = {}
    until = time.monotonic() + _SLOW_SECONDS
    for trial in waiting.select_related("question", "call", "condition").order_by("id")[:BATCH]:
        # This raises if the plug-in is not installed here, which is no fault of the trial's.
        GRADERS.get(grader)
        call = None
        try:
            if is_slow(grader, trial.question):
                call = _last_reply(trial)
            if call:
                trial.call = call
                grades[trial.pk] = grade_trial(trial, grader)
        except faults.DATABASE_TROUBLE:
            raise
        except faults.ANY_FAULT as error:
            # Foil's graders raise a FoilError when they cannot run on this machine.
            if call and isinstance(error, FoilError) and GRADERS.is_built_in(grader):
                raise
            grades[trial.pk] = error
        if time.monotonic() > until:
            break
    return grades


def _last_reply(trial: Trial) -> Call | None:
    """Return the call whose reply is to be graded, or None if the trial has further to go."""
    recipe = Recipe(**(trial.condition.recipe or {}))
    if len(trial.earlier_call_ids) + 1 < len(recipe.steps):
        return None
    if not recipe.dialogue:
        return trial.call
    talk = talking.resumed(recipe, trial)
    partner_spoke_last = talk.is_partners_turn
    talk.hear(trial.response.strip())
    if talk.next_move():
        return None
    if partner_spoke_last:
        return Call.objects.get(pk=trial.earlier_call_ids[-1])
    return trial.call


def grade_trial(trial: Trial, grader: str) -> GradeResult:
    """Grade a trial's reply, and refuse anything from a plug-in that is not a grade."""
    grade = grade_reply(
        trial.question, trial.call.text, trial.call.finish_reason, trial.call.flags, grader=grader
    )
    if not isinstance(grade, GradeResult) or grade.outcome not in get_args(Outcome):
        raise FoilError(f"The grader '{grader}' gave {grade!r:.60}, which is not a grade.")
    return grade


def settle_trials(study: Study, slow_grades: SlowGrades) -> int:
    """Fail, move on or finish the trials whose call has ended, and count them.

    A trial that raises anything fails alone. Its reply is kept, and its call records the cause.
    Call it with the study locked.
    """
    waiting = Trial.objects.filter(study=study, state=Trial.State.WAITING)
    answered = waiting.exclude(call__state=Call.State.OPEN).order_by("id")
    settled = 0
    trials = []
    grades = {}
    for trial in list(answered.values(*_COLUMNS)[:BATCH]):
        slow_grade = slow_grades.get(trial["id"])
        if isinstance(slow_grade, BaseException):
            _fail(study, trial, faults.describe(slow_grade, "Grading the reply"))
            settled += 1
            continue
        trials.append(trial)
        if slow_grade:
            grades[trial["id"]] = slow_grade

    def settle(batch: Sequence[TrialRow]) -> None:
        nonlocal settled
        # They are copied, since a try that is rolled back must leave no trace.
        settled += _settle(study, [trial.copy() for trial in batch], grades)

    for trial, error in faults.isolate(trials, settle):
        _fail(study, trial, faults.describe(error, "Grading the reply, or going on from it,"))
        settled += 1
    return settled


def _fail(study: Study, trial: TrialRow, cause: str) -> None:
    """Mark a trial as failed, with the cause on its call, and keep its conversation so far."""

    def store_conversation(stopped: Sequence[TrialRow]) -> None:
        recipe = Recipe(**(Condition.objects.get(pk=trial["condition_id"]).recipe or {}))
        questions = Question.objects.in_bulk([trial["question_id"]])
        talking.store_stopped(study, stopped, {trial["condition_id"]: recipe}, questions)

    if trial["turns"]:
        # This may meet the same fault again. The turns then stay as they were last stored.
        faults.isolate([trial | {"call__state": Call.State.FAILED}], store_conversation)
    Trial.objects.filter(pk=trial["id"]).update(state=Trial.State.FAILED)
    Call.objects.filter(pk=trial["call_id"]).update(error=cause)


def faulty_trials(study: Study) -> QuerySet[Trial]:
    """Return the trials that failed although their call was answered."""
    failed = study.trials.filter(state=Trial.State.FAILED)
    return failed.filter(call__state=Call.State.DONE, call__kind=Call.Kind.GENERATE)


def retry_faulty_trials(study: Study) -> int:
    """Have faulty trials graded again, which costs nothing. Call it with the study locked."""
    faulty = faulty_trials(study)
    Call.objects.filter(id__in=faulty.values("call")).update(error="")
    return faulty.update(state=Trial.State.WAITING)


@dataclass
class _NextSteps:
    """Trials whose call has ended, by what is to be done with them."""

    to_fail: list[TrialRow] = field(default_factory=list)
    # Their reply was filtered or empty, so a later step would go on from nothing.
    to_end_early: list[TrialRow] = field(default_factory=list)
    to_next_step: list[TrialRow] = field(default_factory=list)
    to_take_a_turn: list[TrialRow] = field(default_factory=list)
    to_grade: list[TrialRow] = field(default_factory=list)

    def add(self, trial: TrialRow, recipe: Recipe) -> None:
        """Put a trial in the list that its call and its recipe lead to."""
        has_more_steps = len(trial["earlier_call_ids"]) + 1 < len(recipe.steps)
        if trial["call__state"] == Call.State.FAILED:
            self.to_fail.append(trial)
        elif "filtered" in trial["call__flags"]:
            self.to_end_early.append(trial)
        elif has_more_steps and trial["call__text"].strip():
            self.to_next_step.append(trial)
        elif has_more_steps:
            self.to_end_early.append(trial)
        elif recipe.dialogue:
            self.to_take_a_turn.append(trial)
        else:
            self.to_grade.append(trial)


def _settle(study: Study, trials: list[TrialRow], slow_grades: dict[int, GradeResult]) -> int:
    """Take each trial's next step, and count those that moved. The rest await a slow grade."""
    conditions = Condition.objects.filter(id__in={trial["condition_id"] for trial in trials})
    recipes = {
        pk: Recipe(**(recipe or {})) for pk, recipe in conditions.values_list("id", "recipe")
    }
    questions = Question.objects.in_bulk({trial["question_id"] for trial in trials})
    steps = _NextSteps()
    for trial in trials:
        steps.add(trial, recipes[trial["condition_id"]])

    def can_be_graded(trial: TrialRow) -> bool:
        question = questions[trial["question_id"]]
        return trial["id"] in slow_grades or not is_slow(study.design.grader, question)

    talking.store_stopped(study, trials, recipes, questions)
    ended, broken = talking.take_turns(study, steps.to_take_a_turn, recipes, questions)
    still_talking = len(steps.to_take_a_turn) - len(ended) - len(broken)
    closed = [trial for trial in ended if can_be_graded(trial)]
    talking.close(closed)

    failed = [*steps.to_fail, *broken]
    finished = [*steps.to_end_early, *filter(can_be_graded, steps.to_grade), *closed]
    _set_state(failed, Trial.State.FAILED)
    _set_state(finished, Trial.State.DONE)
    _queue_next_steps(study, steps.to_next_step, recipes, questions)
    _finish(study, finished, questions, slow_grades)
    return len(failed) + len(finished) + len(steps.to_next_step) + still_talking


def _set_state(trials: list[TrialRow], state: Trial.State) -> None:
    Trial.objects.filter(id__in=[trial["id"] for trial in trials]).update(state=state)


def _finish(
    study: Study,
    trials: list[TrialRow],
    questions: dict[int, Question],
    slow_grades: dict[int, GradeResult],
) -> None:
    """Store the grades and the items of trials that are done, and any notice that they call for."""
    grader = study.design.grader
    grades = []
    for trial in trials:
        grade = slow_grades.get(trial["id"]) or grade_reply(
            questions[trial["question_id"]],
            trial["call__text"],
            trial["call__finish_reason"],
            trial["call__flags"],
            grader=grader,
        )
        grades.append((trial["id"], grade))
    store_grades(grades)
    _note_unlikely_options(study, trials)
    add_items(study, [DoneTrial(*(trial[name] for name in DoneTrial._fields)) for trial in trials])


def store_grades(
    grades: Iterable[tuple[int, GradeResult]],
    source: Grade.Source = Grade.Source.RULES,
    *,
    current: bool = True,
) -> None:
    """Insert grades, each given with its trial's id, under today's version of the grader."""
    rows = []
    for trial_id, grade in grades:
        span = grade.span or (None, None)
        rows.append((trial_id, grade.outcome, grade.extracted or "", grade.rule, *span))
    columns = ("trial_id", "outcome", "extracted", "rule", "span_start", "span_end")
    database.insert(
        Grade, columns, rows, version=grading.GRADER_VERSION, source=source.value, current=current
    )


def _note_unlikely_options(study: Study, trials: list[TrialRow]) -> None:
    """Note on the study each model that gave all the options' letters under 10% probability."""
    models = set()
    for trial in trials:
        probabilities = trial["call__probabilities"]
        if probabilities and sum(probabilities.values()) < 0.1:
            models.add(trial["call__model"])
    for model in models:
        text = (
            f"In some replies, {model} gave the options' letters under a tenth of its probability, "
            "and the likeliest letter was counted. To let it answer in its own form, remove "
            "'reply: option' from the prompt."
        )
        study.notices.get_or_create(text=text)


def _queue_next_steps(
    study: Study, trials: list[TrialRow], recipes: dict[int, Recipe], questions: dict[int, Question]
) -> None:
    """Queue each trial's next step, whose prompt holds the exchange so far."""
    if not trials:
        return
    sent = talking.messages_sent(study.pk, [trial["call_id"] for trial in trials])
    wanted = []
    for trial in trials:
        recipe = recipes[trial["condition_id"]]
        step = len(trial["earlier_call_ids"]) + 1
        history = [*sent[trial["call_id"]], Message(role="assistant", content=trial["call__text"])]
        request = recipe.request(questions[trial["question_id"]], trial["repeat"], step, history)
        wanted.append(Wanted(recipe.model, recipe.endpoint, request, trial["repeat"]))
    next_call_ids = enqueue(study, Call.Kind.GENERATE, wanted, continued=True)
    rows = []
    for trial, next_call_id in zip(trials, next_call_ids, strict=True):
        earlier_call_ids = [*trial["earlier_call_ids"], trial["call_id"]]
        rows.append((next_call_id, json.dumps(earlier_call_ids), trial["id"]))
    database.update(Trial, ("call_id", "earlier_call_ids"), "id = %s", rows)
