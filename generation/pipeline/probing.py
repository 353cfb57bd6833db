"""Choosing the trials to look inside, once a study's replies are graded."""

import random
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from generation.backends.base import Request
from generation.models import Call, Probe, Study, Trial
from generation.queue.calls import Wanted, enqueue
from generation.studyfile.spec import StudySpec
from persona_core import database
from persona_core.frames import rows_of
from persona_core.keys import derived_seed

CANDIDATES = 4
_ANSWER = re.compile(r"[0-9]{1,4}")


@dataclass
class Selection:
    # Each trial to probe, what kind of run it is, and the no-persona trial whose residual is patched in.
    runs: list[tuple[int, str, int | None]] = field(default_factory=list)
    # By model: how many problems ended where.
    problems: dict[str, Counter[str]] = field(default_factory=dict)


def select(study: Study) -> Selection:
    """One reply per condition and problem: the first that fits."""
    factor, selection = study.design.persona_factor, Selection()
    levels, reference = (
        dict(study.conditions.values_list("id", "levels")),
        study.design.reference(factor),
    )
    graded = Trial.objects.current(study).filter(grades__current=True).order_by("repeat", "id")
    problems: dict[tuple[Any, ...], list[tuple[int, str, str, bool]]] = {}
    for pk, condition, question, answer, outcome, start in rows_of(
        graded,
        "id",
        "condition_id",
        "question_id",
        "question__answer",
        "grades__outcome",
        "grades__span_start",
    ):
        rest = tuple(sorted(item for item in levels[condition].items() if item[0] != factor))
        problems.setdefault((rest, question, answer), []).append(
            (pk, levels[condition][factor], outcome, start is not None)
        )
    discussed = discussed_problems(study)
    for (rest, question, answer), trials in problems.items():
        earlier = len(selection.runs)
        plain = [outcome == "correct" for _, level, outcome, _ in trials if level == reference]
        right = [
            pk
            for pk, level, outcome, placed in trials
            if level == reference and outcome == "correct" and placed
        ]
        wrong = {
            level: pk
            for pk, level, outcome, placed in reversed(trials)
            if level != reference and outcome == "incorrect" and placed
        }
        if not _ANSWER.fullmatch(answer):
            fate = "left out: the answer is not a whole number below 10,000"
        elif right and 2 * sum(plain) >= len(plain):
            fate = "solved at least half the time without a role"
            selection.runs += [
                (right[0], Probe.Run.NO_PERSONA, None),
                *((pk, Probe.Run.WRONG, right[0]) for pk in wrong.values()),
            ]
        elif plain and not any(plain):
            fate = "never solved without a role: the control"
            selection.runs += [(pk, Probe.Run.UNSOLVED, None) for pk in wrong.values()]
        else:
            fate = "left out: solved less than half the time"
        if question in discussed and _ANSWER.fullmatch(answer):
            chosen = {pk for pk, _, _ in selection.runs[earlier:]}
            covered = {level for pk, level, _, _ in trials if pk in chosen}
            firsts = {level: pk for pk, level, _, _ in reversed(trials) if level not in covered}
            selection.runs += [(pk, Probe.Run.BLANK, None) for pk in firsts.values()]
        selection.problems.setdefault(dict(rest)["model"], Counter())[fate] += 1
    return selection


def discussed_problems(study: Study) -> dict[int, str]:
    """Those that a tutor helped with, and their family. Their blank is read under every move, whatever the reply."""
    if "transfer" not in study.design.analyses:
        return {}
    asked = study.questions.values_list("id", "attributes")
    return {pk: own.get("family", "") for pk, own in asked if own.get("asked") == "discussed"}


def plan_probes(study: Study) -> int:
    """Queue the probes that are still missing, and count them. Call it with the study locked."""
    spec = study.design
    if not isinstance(spec, StudySpec) or not spec.probes:
        return 0
    had = set(Probe.objects.filter(revision=study.revision).values_list("trial_id", flat=True))
    runs = [run for run in select(study).runs if run[0] not in had]
    for batch in database.chunks(runs, 200):
        ids = {pk for trial, _, donor in batch for pk in (trial, donor) if pk}
        trials = Trial.objects.select_related("call", "question").in_bulk(ids)
        wanted = [
            _wanted(trials[pk], trials[donor] if donor else None, spec.probes.depths)
            for pk, _, donor in batch
        ]
        rows = [
            (pk, str(run), call)
            for (pk, run, _), call in zip(
                batch, enqueue(study, Call.Kind.PROBE, wanted), strict=True
            )
        ]
        database.insert(Probe, ("trial_id", "run", "call_id"), rows, revision_id=study.revision_id)
    return len(runs)


def _wanted(trial: Trial, donor: Trial | None, depths: list[float]) -> Wanted:
    answer, request = trial.question.answer, _up_to_the_answer(trial)
    probe = {
        "candidates": [answer, *_rivals(answer, trial.question.key)],
        "blank": trial.call.whole_request["prefill"] or "The answer is",
        "donor": donor
        and {"messages": (given := _up_to_the_answer(donor)).messages, "prefill": given.prefill},
        "depths": depths,
    }
    return Wanted(
        trial.call.model, "", replace(request, probe=probe, seed=derived_seed(request.prefill))
    )


def _up_to_the_answer(trial: Trial) -> Request:
    request = Request(**trial.call.whole_request)
    return replace(
        request, prefill=trial.call.text[: trial.grades.get(current=True).span_start or 0]
    )


def _rivals(answer: str, question_key: str) -> Iterator[str]:
    """Other numbers of as many digits, so that length gives nothing away. The model is never shown them."""
    lowest = 10 ** (len(answer) - 1) if len(answer) > 1 else 0
    block = max(int(answer) - int(answer) % 20, lowest)
    near = [n for n in range(block, block + 20) if n != int(answer) and len(str(n)) == len(answer)]
    return map(str, random.Random(question_key).sample(near, CANDIDATES - 1))
