"""Moving trials on once their calls are answered: to the next step, or to a grade and an item."""

import json
import time
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, get_args

from django.db.models import QuerySet

from generation.backends.base import Message
from generation.models import Call, Condition, Grade, Question, Study, Trial
from generation.pipeline import talking
from generation.pipeline.pairing import Done, add_items
from generation.pipeline.planning import BATCH
from generation.queue import faults
from generation.queue.calls import Wanted, enqueue
from generation.studyfile.recipes import Recipe
from persona_core import database
from persona_core.errors import FoilError
from persona_measures.measures.grading import outcome as grading
from persona_measures.measures.grading.graders import GRADERS, grade_reply, is_slow
from persona_measures.measures.grading.outcome import Outcome

_CHANCES = ("call__model", "call__probabilities")
_REPLY = ("call__text", "call__finish_reason", "call__flags")
_SLOW_SECONDS = 1

# By trial: its grade, or what grading it raised.
SlowGrades = dict[int, grading.GradeResult | BaseException]


def grade_slowly(study: Study) -> SlowGrades:
    """Give a second's worth of the grades that take too long to give while the study is locked."""
    waiting = Trial.objects.filter(
        study=study, state=Trial.State.WAITING, call__state=Call.State.DONE
    )
    if GRADERS.is_built_in(grader := study.design.grader):
        # Most right answers are a plain number or a letter, and need not be fetched to learn that they are quick.
        waiting = waiting.exclude(question__answer__regex=r"^([0-9]+|[A-J]|yes|no)$")
    grades: SlowGrades = {}
    until = time.monotonic() + _SLOW_SECONDS
    for trial in waiting.select_related("question", "call", "condition").order_by("id")[:BATCH]:
        # If the plug-in is not installed here, that is no fault of the trial's.
        GRADERS.get(grader)
        call = None
        try:
            call = _last_reply(trial) if is_slow(grader, trial.question) else None
            if call:
                trial.call = call
                grades[trial.pk] = grade_trial(trial, grader)
        except faults.DATABASE_TROUBLE:
            raise
        except faults.ANY_FAULT as error:
            # Foil's own graders raise this when they cannot run on this machine.
            if call and isinstance(error, FoilError) and GRADERS.is_built_in(grader):
                raise
            grades[trial.pk] = error
        if time.monotonic() > until:
            break
    return grades


def _last_reply(trial: Trial) -> Call | None:
    """The call to grade, if the trial's latest one ends it."""
    recipe = Recipe(**(trial.condition.recipe or {}))
    if len(trial.earlier_call_ids) + 1 < len(recipe.steps):
        return None
    if not recipe.dialogue:
        return trial.call
    talk = talking.resumed(recipe, trial)
    by_partner = talk.is_partners_turn
    talk.hear(trial.response.strip())
    return (
        None
        if talk.next_move()
        else Call.objects.get(pk=trial.earlier_call_ids[-1])
        if by_partner
        else trial.call
    )


def grade_trial(trial: Trial, grader: str) -> grading.GradeResult:
    grade = grade_reply(
        trial.question, trial.call.text, trial.call.finish_reason, trial.call.flags, grader=grader
    )
    if not isinstance(grade, grading.GradeResult) or grade.outcome not in get_args(Outcome):
        raise FoilError(f"The grader '{grader}' gave {grade!r:.60}, which is not a grade.")
    return grade


def settle_trials(study: Study, slow_grades: SlowGrades) -> int:
    """Fail, step on or finish the trials whose call has ended, and count them. Call it with the study locked.

    A trial that raises anything fails alone. Its reply is kept, and its call records the cause.
    """
    waiting = Trial.objects.filter(study=study, state=Trial.State.WAITING).exclude(
        call__state=Call.State.OPEN
    )
    columns = (
        *Done._fields,
        "call_id",
        "earlier_call_ids",
        "turns",
        "call__state",
        *_REPLY,
        *_CHANCES,
    )
    trials = list(waiting.order_by("id").values(*columns)[:BATCH])
    grades = {
        pk: grade for pk, grade in slow_grades.items() if not isinstance(grade, BaseException)
    }
    errors = {pk: error for pk, error in slow_grades.items() if isinstance(error, BaseException)}
    ungradable = [trial for trial in trials if trial["id"] in errors]
    for trial in ungradable:
        _fail(study, trial, faults.describe(errors[trial["id"]], "Grading the reply"))
    settled = len(ungradable)

    def settle(some: Sequence[talking.Row]) -> None:
        nonlocal settled
        # Copies, since a try that is rolled back must leave no trace.
        settled += _settle(study, [trial.copy() for trial in some], grades)

    for trial, error in faults.isolate(
        [trial for trial in trials if trial["id"] not in errors], settle
    ):
        _fail(study, trial, faults.describe(error, "Grading the reply, or going on from it,"))
        settled += 1
    return settled


def _fail(study: Study, trial: talking.Row, cause: str) -> None:
    def store_conversation(stopped: Sequence[talking.Row]) -> None:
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
    """Have their replies graded again, which costs nothing. Call it with the study locked."""
    faulty = faulty_trials(study)
    Call.objects.filter(id__in=faulty.values("call")).update(error="")
    return faulty.update(state=Trial.State.WAITING)


def _settle(
    study: Study, trials: list[talking.Row], slow_grades: dict[int, grading.GradeResult]
) -> int:
    conditions = Condition.objects.filter(id__in={trial["condition_id"] for trial in trials})
    recipes = {
        pk: Recipe(**(recipe or {})) for pk, recipe in conditions.values_list("id", "recipe")
    }
    questions = Question.objects.in_bulk({trial["question_id"] for trial in trials})
    unfinished: list[Any] = []
    failed, finished = [], []
    talks, answered = list[talking.Row](), list[talking.Row]()
    for trial in trials:
        if trial["call__state"] == Call.State.FAILED:
            failed.append(trial["id"])
        elif "filtered" in trial["call__flags"]:
            # A later step would go on from a reply that is not there.
            finished.append(trial)
        elif len(trial["earlier_call_ids"]) + 1 < len(recipes[trial["condition_id"]].steps):
            (unfinished if trial["call__text"].strip() else finished).append(trial)
        else:
            (talks if recipes[trial["condition_id"]].dialogue else answered).append(trial)
    talking.store_stopped(study, trials, recipes, questions)
    ended, broken = talking.take_turns(study, talks, recipes, questions)
    failed += [trial["id"] for trial in broken]

    def can_be_graded(trial: dict[str, Any]) -> bool:
        return trial["id"] in slow_grades or not is_slow(
            study.design.grader, questions[trial["question_id"]]
        )

    talking.close(closed := list(filter(can_be_graded, ended)))
    finished += [*filter(can_be_graded, answered), *closed]
    Trial.objects.filter(id__in=failed).update(state=Trial.State.FAILED)
    Trial.objects.filter(id__in=[trial["id"] for trial in finished]).update(state=Trial.State.DONE)
    _step_on(study, unfinished, recipes, questions)
    grade = partial(grade_reply, grader=study.design.grader)
    store_grades(
        (
            t["id"],
            slow_grades.get(t["id"])
            or grade(questions[t["question_id"]], *(t[name] for name in _REPLY)),
        )
        for t in finished
    )
    _note_unlikely_options(study, finished)
    add_items(study, [Done(*(trial[name] for name in Done._fields)) for trial in finished])
    return len(failed) + len(unfinished) + len(finished) + len(talks) - len(ended) - len(broken)


def store_grades(
    grades: Iterable[tuple[int, grading.GradeResult]],
    source: Grade.Source = Grade.Source.RULES,
    *,
    current: bool = True,
) -> None:
    rows = [
        (trial, g.outcome, g.extracted or "", g.rule, *(g.span or (None, None)))
        for trial, g in grades
    ]
    names = ("trial_id", "outcome", "extracted", "rule", "span_start", "span_end")
    database.insert(
        Grade, names, rows, version=grading.GRADER_VERSION, source=source.value, current=current
    )


def _note_unlikely_options(study: Study, trials: list[dict[str, Any]]) -> None:
    scored = ([trial[name] for name in _CHANCES] for trial in trials)
    for model in {model for model, chances in scored if chances and sum(chances.values()) < 0.1}:
        text = (
            f"In some replies, {model} gave the options' letters under a tenth of its probability, and the likeliest "
            "letter was counted. To let it answer in its own form, remove 'reply: option' from the prompt."
        )
        study.notices.get_or_create(text=text)


def _step_on(
    study: Study,
    trials: list[dict[str, Any]],
    recipes: dict[int, Recipe],
    questions: dict[int, Question],
) -> None:
    if not trials:
        return
    asked = talking.messages_sent(study.pk, [trial["call_id"] for trial in trials])
    wanted = []
    for trial in trials:
        recipe, step = recipes[trial["condition_id"]], len(trial["earlier_call_ids"]) + 1
        history = [
            *asked[trial["call_id"]],
            Message(role="assistant", content=trial["call__text"]),
        ]
        request = recipe.request(questions[trial["question_id"]], trial["repeat"], step, history)
        wanted.append(Wanted(recipe.model, recipe.endpoint, request, trial["repeat"]))
    rows = [
        (call_id, json.dumps([*trial["earlier_call_ids"], trial["call_id"]]), trial["id"])
        for trial, call_id in zip(
            trials, enqueue(study, Call.Kind.GENERATE, wanted, continued=True), strict=True
        )
    ]
    database.update(Trial, ("call_id", "earlier_call_ids"), "id = %s", rows)
