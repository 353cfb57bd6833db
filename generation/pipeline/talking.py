"""Moving conversations on by a turn, once the call for the last one is answered.

A conversation is between the persona and a second model, its partner. Each turn is one call.
`recipes` are by their condition's id, and `questions` by their id.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from generation.backends.base import Message
from generation.models import Call, Question, Study, Trial
from generation.models.passages import whole_requests
from generation.queue.calls import Wanted, enqueue
from generation.studyfile.dialogues import Talk
from generation.studyfile.recipes import Recipe
from persona_core import database
from persona_core.text.conversations import utterances
from persona_core.text.thinking import visible_text

EMPTY_TURN = "The turn was empty, so the conversation could not go on."
# A trial's columns and those of its latest call, as `QuerySet.values` gives them.
TrialRow = dict[str, Any]

# PostgreSQL keeps every version of a row for a while, so rewriting a long conversation at each
# turn would fill the disk. Past this many calls, `Trial.turns` is written only when the
# conversation stops. Until then the later turns are read from the calls.
_SHORT_CONVERSATION = 8


def messages_sent(study_id: int, call_ids: Sequence[int]) -> dict[int, list[Message]]:
    """Return the messages of each call's request, by the call's id."""
    stored = dict(Call.objects.filter(id__in=call_ids).values_list("id", "request"))
    requests = whole_requests(study_id, stored.values())
    return {call_id: request["messages"] for call_id, request in zip(stored, requests, strict=True)}


def resumed(recipe: Recipe, trial: Trial) -> Talk:
    """Return a trial's conversation as it stood when its latest call was queued."""
    names = ("condition_id", "question_id", "repeat", "call_id", "earlier_call_ids", "turns")
    row = {name: getattr(trial, name) for name in names}
    recipes = {trial.condition_id: recipe}
    questions = {trial.question_id: trial.question}
    [talk] = _resume(trial.study_id, [row], recipes, questions)
    return talk


def _resume(
    study_id: int,
    trials: Sequence[TrialRow],
    recipes: Mapping[int, Recipe],
    questions: Mapping[int, Question],
) -> list[Talk]:
    """Return each trial's conversation as it stood when its latest call was queued."""
    # Until the persona's first reply, no turn is stored, and the request holds all that there is.
    openings = messages_sent(study_id, [trial["call_id"] for trial in trials if not trial["turns"]])
    talks = []
    for trial in trials:
        recipe = recipes[trial["condition_id"]]
        question = questions[trial["question_id"]]
        if trial["turns"]:
            talk = Talk(recipe, question, trial["repeat"], utterances(trial["turns"]))
            # The reply to the recipe's last step is the conversation's first turn.
            calls_of_turns = trial["earlier_call_ids"][len(recipe.steps) - 1 :]
            _catch_up(talk, calls_of_turns)
        else:
            talk = Talk.opened(recipe, question, trial["repeat"], openings[trial["call_id"]])
        talks.append(talk)
    return talks


def _catch_up(talk: Talk, answered_calls: Sequence[int]) -> None:
    """Add the replies that came after the turns were last stored."""
    stored_count = sum(turn.kind == "turn" for turn in talk.turns)
    unheard = answered_calls[stored_count:]
    if not unheard:
        return
    replies = database.look_up(Call, "id", unheard, "text")
    for call_id in unheard:
        talk.hear(visible_text(replies[call_id]).strip())
    # If the latest call asks the closing prompt, this adds that prompt to the turns.
    talk.next_move()


def take_turns(
    study: Study,
    trials: Sequence[TrialRow],
    recipes: Mapping[int, Recipe],
    questions: Mapping[int, Question],
) -> tuple[list[TrialRow], list[TrialRow]]:
    """Queue each conversation's next turn.

    Returns the trials that have come to their end, and those that an empty turn broke off. The
    latter have their turns stored, and their calls marked as failed.
    """
    ended = []
    broken = []
    going = []
    wanted = []
    for trial, talk in zip(trials, _resume(study.pk, trials, recipes, questions), strict=True):
        reply = visible_text(trial["call__text"]).strip()
        if not reply:
            broken.append(trial)
            continue
        talk.hear(reply)
        move = talk.next_move()
        if move:
            going.append(trial | {"turns": talk.turns, "is_opening": not trial["turns"]})
            wanted.append(Wanted(*move, trial["repeat"]))
        else:
            ended.append(trial | {"turns": talk.turns})
    _move_on(going, enqueue(study, Call.Kind.GENERATE, wanted, continued=True))
    _store_turns(study, broken, recipes, questions)
    # As a failed call, it is left out of every figure, and a retry asks for it again.
    Call.objects.filter(id__in=[trial["call_id"] for trial in broken]).update(
        state=Call.State.FAILED, error=EMPTY_TURN
    )
    return ended, broken


def _move_on(trials: Sequence[TrialRow], next_calls: Sequence[int]) -> None:
    """Point each trial at its next call, and store its turns while they are few."""
    with_turns = []
    without_turns = []
    for trial, next_call in zip(trials, next_calls, strict=True):
        earlier = [*trial["earlier_call_ids"], trial["call_id"]]
        if trial["is_opening"] or len(earlier) <= _SHORT_CONVERSATION:
            with_turns.append(
                (next_call, json.dumps(earlier), json.dumps(trial["turns"]), trial["id"])
            )
        else:
            without_turns.append((next_call, json.dumps(earlier), trial["id"]))
    database.update(Trial, ("call_id", "earlier_call_ids", "turns"), "id = %s", with_turns)
    database.update(Trial, ("call_id", "earlier_call_ids"), "id = %s", without_turns)


def store_stopped(
    study: Study,
    trials: Sequence[TrialRow],
    recipes: Mapping[int, Recipe],
    questions: Mapping[int, Question],
) -> None:
    """Store all that was said in those of the trials whose latest call failed or was filtered."""
    stopped = [
        trial
        for trial in trials
        if trial["call__state"] == Call.State.FAILED or "filtered" in trial["call__flags"]
    ]
    _store_turns(study, stopped, recipes, questions)


def _store_turns(
    study: Study,
    trials: Sequence[TrialRow],
    recipes: Mapping[int, Recipe],
    questions: Mapping[int, Question],
) -> None:
    """Store the whole conversation so far of each trial that has begun one."""
    begun = [trial for trial in trials if trial["turns"]]
    talks = _resume(study.pk, begun, recipes, questions)
    rows = [(json.dumps(talk.turns), trial["id"]) for trial, talk in zip(begun, talks, strict=True)]
    database.update(Trial, ("turns",), "id = %s", rows)


def close(trials: Sequence[TrialRow]) -> None:
    """Store conversations that have ended.

    If the partner had the last word, the reply before that becomes the trial's response, in the
    database and in the row that was passed in.
    """
    rows = []
    for trial in trials:
        if trial["turns"][-1].role == "user":
            call = Call.objects.get(pk=trial["earlier_call_ids"][-1])
            trial["call_id"] = call.pk
            trial["call__text"] = call.text
            trial["call__finish_reason"] = call.finish_reason
            trial["call__flags"] = call.flags
        rows.append((trial["call_id"], json.dumps(trial["turns"]), trial["id"]))
    database.update(Trial, ("call_id", "turns"), "id = %s", rows)
