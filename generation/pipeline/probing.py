"""Choosing the trials to probe, once a study's replies are graded.

A probe reads a local model's layers, to see whether it knew the right answer. It does so just
before the reply's answer, and also at a blank such as "The answer is", with no working before it.
A donor is a right reply with no persona, whose hidden states are patched into a wrong one's.

A problem's fate is the phrase that says why it was probed or left out.
"""

import random
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from generation.backends.base import Request
from generation.models import Call, Probe, Study, Trial
from generation.queue.calls import Wanted, enqueue
from generation.studyfile.spec import StudySpec
from persona_core import database
from persona_core.frames import rows_of
from persona_core.keys import derived_seed

# The right answer is ranked among this many numbers.
CANDIDATES = 4
_SHORT_WHOLE_NUMBER = re.compile(r"[0-9]{1,4}")


class ChosenTrial(NamedTuple):
    """A trial to probe."""

    trial_id: int
    # Why it was chosen, as a `Probe.Run`.
    run: str
    # The trial with no persona whose residual is patched in.
    donor_id: int | None = None


@dataclass
class Selection:
    """The trials to probe, and an account of the problems that they were chosen from."""

    runs: list[ChosenTrial] = field(default_factory=list)
    # By model, how many problems met each fate.
    problems: dict[str, Counter[str]] = field(default_factory=dict)


class _Problem(NamedTuple):
    """A question, under one level of every factor but the persona."""

    other_levels: tuple[tuple[str, str], ...]
    question_id: int
    answer: str


class _Attempt(NamedTuple):
    """One graded reply to a problem."""

    trial_id: int
    persona: str
    outcome: str
    # Whether it is known where in the reply the answer stands.
    has_span: bool


def select(study: Study) -> Selection:
    """Choose at most one reply for each condition and problem: the first that fits.

    Problems whose answer is not a short whole number are left out.
    """
    reference = study.design.reference(study.design.persona_factor)
    discussed = discussed_problems(study)
    selection = Selection()
    for problem, attempts in _attempts_by_problem(study).items():
        if _SHORT_WHOLE_NUMBER.fullmatch(problem.answer):
            fate, chosen = _choose(attempts, reference)
            if problem.question_id in discussed:
                chosen += _first_of_each_other_persona(attempts, chosen)
            selection.runs += chosen
        else:
            fate = "left out: the answer is not a whole number below 10,000"
        model = dict(problem.other_levels)["model"]
        selection.problems.setdefault(model, Counter())[fate] += 1
    return selection


def discussed_problems(study: Study) -> dict[int, str]:
    """Return the family of each problem that a tutor helped with, by its question's id.

    A family is a kind of operation, such as "invented". These problems are probed at their blank
    for every persona, whether or not the reply was right.
    """
    if "transfer" not in study.design.analyses:
        return {}
    return {
        question_id: attributes.get("family", "")
        for question_id, attributes in study.questions.values_list("id", "attributes")
        if attributes.get("asked") == "discussed"
    }


def plan_probes(study: Study) -> int:
    """Queue the probes that are still missing, and count them. Call it with the study locked."""
    spec = study.design
    if not isinstance(spec, StudySpec) or not spec.probes:
        return 0
    probed = set(Probe.objects.filter(revision=study.revision).values_list("trial_id", flat=True))
    missing = [chosen for chosen in select(study).runs if chosen.trial_id not in probed]
    for batch in database.chunks(missing, 200):
        _add_probes(study, batch, spec.probes.depths)
    return len(missing)


def _attempts_by_problem(study: Study) -> dict[_Problem, list[_Attempt]]:
    """Group a study's graded replies by problem, each group in the order of its repeats."""
    persona_factor = study.design.persona_factor
    levels_by_condition = dict(study.conditions.values_list("id", "levels"))
    graded = Trial.objects.current(study).filter(grades__current=True).order_by("repeat", "id")
    rows = rows_of(
        graded,
        "id",
        "condition_id",
        "question_id",
        "question__answer",
        "grades__outcome",
        "grades__span_start",
    )
    attempts: dict[_Problem, list[_Attempt]] = {}
    for trial_id, condition_id, question_id, answer, outcome, span_start in rows:
        levels = dict(levels_by_condition[condition_id])
        persona = levels.pop(persona_factor)
        problem = _Problem(tuple(sorted(levels.items())), question_id, answer)
        attempt = _Attempt(trial_id, persona, outcome, has_span=span_start is not None)
        attempts.setdefault(problem, []).append(attempt)
    return attempts


def _choose(attempts: list[_Attempt], reference: str) -> tuple[str, list[ChosenTrial]]:
    """Return a problem's fate and its trials to probe, by how it fared with no persona.

    `reference` is the level of the persona factor that stands for none.
    """
    plain = [attempt for attempt in attempts if attempt.persona == reference]
    solved = [attempt for attempt in plain if attempt.outcome == "correct"]
    donors = [attempt.trial_id for attempt in solved if attempt.has_span]
    wrong_ids = _first_by_persona(
        [
            attempt
            for attempt in attempts
            if attempt.persona != reference and attempt.outcome == "incorrect" and attempt.has_span
        ]
    )
    if donors and 2 * len(solved) >= len(plain):
        chosen = [ChosenTrial(donors[0], Probe.Run.NO_PERSONA)]
        chosen += [ChosenTrial(trial_id, Probe.Run.WRONG, donors[0]) for trial_id in wrong_ids]
        return "solved at least half the time without a role", chosen
    if plain and not solved:
        chosen = [ChosenTrial(trial_id, Probe.Run.UNSOLVED) for trial_id in wrong_ids]
        return "never solved without a role: the control", chosen
    return "left out: solved less than half the time", []


def _first_of_each_other_persona(
    attempts: list[_Attempt], chosen: list[ChosenTrial]
) -> list[ChosenTrial]:
    """Choose a trial, to read its blank, for each persona that has none chosen yet."""
    chosen_ids = {trial.trial_id for trial in chosen}
    covered = {attempt.persona for attempt in attempts if attempt.trial_id in chosen_ids}
    uncovered = [attempt for attempt in attempts if attempt.persona not in covered]
    return [ChosenTrial(trial_id, Probe.Run.BLANK) for trial_id in _first_by_persona(uncovered)]


def _first_by_persona(attempts: list[_Attempt]) -> list[int]:
    """Return the trial of each persona's first attempt."""
    # Going backwards, an earlier attempt overwrites a later one.
    return list({attempt.persona: attempt.trial_id for attempt in reversed(attempts)}.values())


def _add_probes(study: Study, batch: list[ChosenTrial], depths: list[float]) -> None:
    """Queue a call for each of these trials, and store its probe."""
    trial_ids = {chosen.trial_id for chosen in batch}
    trial_ids.update(chosen.donor_id for chosen in batch if chosen.donor_id)
    trials = Trial.objects.select_related("call", "question").in_bulk(trial_ids)
    wanted = []
    for chosen in batch:
        donor = trials[chosen.donor_id] if chosen.donor_id else None
        wanted.append(_probe_request(trials[chosen.trial_id], donor, depths))
    call_ids = enqueue(study, Call.Kind.PROBE, wanted)
    rows = [
        (chosen.trial_id, str(chosen.run), call_id)
        for chosen, call_id in zip(batch, call_ids, strict=True)
    ]
    database.insert(Probe, ("trial_id", "run", "call_id"), rows, revision_id=study.revision_id)


def _probe_request(trial: Trial, donor: Trial | None, depths: list[float]) -> Wanted:
    """Return the request that looks inside a trial's model just before it gives its answer."""
    answer = trial.question.answer
    request = _up_to_the_answer(trial)
    donor_prompt = None
    if donor:
        donor_request = _up_to_the_answer(donor)
        donor_prompt = {"messages": donor_request.messages, "prefill": donor_request.prefill}
    probe = {
        "candidates": [answer, *_distractors(answer, trial.question.key)],
        "blank": trial.call.whole_request["prefill"] or "The answer is",
        "donor": donor_prompt,
        "depths": depths,
    }
    request = replace(request, probe=probe, seed=derived_seed(request.prefill))
    return Wanted(trial.call.model, "", request)


def _up_to_the_answer(trial: Trial) -> Request:
    """Return a trial's request, with its reply up to the answer as the prefill."""
    answer_starts_at = trial.grades.get(current=True).span_start or 0
    return replace(Request(**trial.call.whole_request), prefill=trial.call.text[:answer_starts_at])


def _distractors(answer: str, question_key: str) -> list[str]:
    """Draw other numbers of as many digits, so that length gives nothing away.

    The model is never shown them.
    """
    right = int(answer)
    lowest = 10 ** (len(answer) - 1) if len(answer) > 1 else 0
    # They come from a block of twenty numbers that holds the right one.
    start = max(right - right % 20, lowest)
    nearby = [
        number
        for number in range(start, start + 20)
        if number != right and len(str(number)) == len(answer)
    ]
    return [str(number) for number in random.Random(question_key).sample(nearby, CANDIDATES - 1)]
