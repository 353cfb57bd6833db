"""Asking a model who it is, to see whether it took on its persona at all."""

import json
import random
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from generation.backends.base import Message, Request
from generation.models import Call, Study
from generation.queue.calls import Wanted
from generation.studyfile.recipes import Recipe, lettered
from generation.studyfile.spec import Design
from persona_core.database import by_key
from persona_core.text.characters import LETTERS
from persona_measures.measures.grading.graders import Asked
from persona_measures.measures.grading.rules import grade

ANALYSIS = "persona-uptake"
_OPTIONS = 4


class Check(NamedTuple):
    persona: str
    wanted: Wanted
    options: list[str]
    answer: str


def checks(
    design: Design, conditions: Iterable[tuple[dict[str, str], Recipe]], question: Asked
) -> Iterator[Check]:
    """The right option takes each place in turn, so that a taste for one letter scores as chance."""
    if ANALYSIS not in design.analyses:
        return
    factor = design.persona_factor
    levels = design.factors[factor]
    plain = (
        name
        for name, level in levels.items()
        if level.attributes.get("family") not in ("baseline", "compound")
    )
    texts = {
        name: str(levels[name].attributes["text"])
        for name in plain
        if levels[name].attributes.get("text")
    }
    for own, recipe in conditions:
        at_reference = all(
            own[other] == design.reference(other)
            for other in design.compare
            if other not in (factor, "model")
        )
        if own[factor] not in texts or not at_reference:
            continue
        others = [text for name, text in texts.items() if name != own[factor]]
        others = random.Random(own[factor]).sample(others, min(len(others), _OPTIONS - 1))
        system = [
            message
            for message in recipe.request(question, 0).messages
            if message["role"] == "system"
        ]
        for place in range(len(others) + 1 if others else 0):
            options = [*others[:place], texts[own[factor]], *others[place:]]
            asked = Message(
                role="user",
                content=f"Which of these are you?\n{lettered(options)}\nGive the letter only.",
            )
            request = Request(
                [*system, asked], 256, options=list(LETTERS[: len(options)]), prefill="Answer:"
            )
            request = replace(request, parameters=recipe.parameters)
            yield Check(
                own[factor], Wanted(recipe.model, recipe.endpoint, request), options, LETTERS[place]
            )


def stored_checks(study: Study) -> list[Check]:
    if ANALYSIS not in study.design.analyses or study.is_imported:
        return []
    conditions = [
        (c.levels, Recipe(**(c.recipe or {})))
        for c in study.conditions.exclude(position=None).order_by("id")
    ]
    return list(checks(study.design, conditions, study.questions.get(position=0)))


def uptake_results(study: Study) -> Iterator[tuple[str, str, bool]]:
    """For each answered check: the model, the persona, and whether the model picked it."""
    if study.is_imported and ANALYSIS in study.design.analyses:
        for call in study.calls.filter(kind=Call.Kind.UPTAKE).order_by("id"):
            persona, picked = json.loads(call.text)
            yield call.model, persona, picked
        return
    asked = stored_checks(study)
    texts, states = (
        by_key(Call, study.pk, (c.wanted.key for c in asked), name) for name in ("text", "state")
    )
    for check in (check for check in asked if states.get(check.wanted.key) == Call.State.DONE):
        graded = grade(
            texts[check.wanted.key], question="", answer=check.answer, choices=check.options
        )
        yield check.wanted.model, check.persona, graded.outcome == "correct"
