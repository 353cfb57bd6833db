"""Asking a model who it is, to see whether it took on its persona at all."""

import json
import random
from collections.abc import Iterable, Iterator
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

# A study has these checks if it lists this among its analyses.
ANALYSIS = "persona-uptake"
_OPTIONS = 4


class Check(NamedTuple):
    """A multiple-choice question that asks a persona who it is. `answer` is the right letter."""

    persona: str
    wanted: Wanted
    options: list[str]
    answer: str


def checks(
    design: Design, conditions: Iterable[tuple[dict[str, str], Recipe]], question: Asked
) -> Iterator[Check]:
    """Yield the checks of each persona that is neither a baseline nor a compound of others.

    Only conditions with the other compared factors at their reference levels are checked.
    `question` may be any of the study's: it is needed only to fill in the system prompt.
    """
    if ANALYSIS not in design.analyses:
        return
    factor = design.persona_factor
    texts = _persona_texts(design)
    other_factors = [name for name in design.compare if name not in (factor, "model")]
    for levels, recipe in conditions:
        at_reference = all(levels[name] == design.reference(name) for name in other_factors)
        if levels[factor] in texts and at_reference:
            yield from _checks_of(levels[factor], texts, recipe, question)


def _persona_texts(design: Design) -> dict[str, str]:
    """Return the description of each persona that is neither a baseline nor a compound."""
    texts = {}
    for name, level in design.factors[design.persona_factor].items():
        is_simple = level.attributes.get("family") not in ("baseline", "compound")
        if is_simple and level.attributes.get("text"):
            texts[name] = str(level.attributes["text"])
    return texts


def _checks_of(
    persona: str, texts: dict[str, str], recipe: Recipe, question: Asked
) -> Iterator[Check]:
    """Yield one persona's checks, with the right option in each place in turn.

    A taste for one letter then scores as chance.
    """
    other_texts = [text for name, text in texts.items() if name != persona]
    distractors = random.Random(persona).sample(other_texts, min(len(other_texts), _OPTIONS - 1))
    if not distractors:
        return
    messages = recipe.request(question, 0).messages
    system = [message for message in messages if message["role"] == "system"]
    for place in range(len(distractors) + 1):
        options = [*distractors[:place], texts[persona], *distractors[place:]]
        content = f"Which of these are you?\n{lettered(options)}\nGive the letter only."
        request = Request(
            [*system, Message(role="user", content=content)],
            max_tokens=256,
            options=list(LETTERS[: len(options)]),
            prefill="Answer:",
            parameters=recipe.parameters,
        )
        wanted = Wanted(recipe.model, recipe.endpoint, request)
        yield Check(persona, wanted, options, LETTERS[place])


def stored_checks(study: Study) -> list[Check]:
    """Return the checks of a stored study's current conditions."""
    if ANALYSIS not in study.design.analyses or study.is_imported:
        return []
    conditions = [
        (condition.levels, Recipe(**(condition.recipe or {})))
        for condition in study.conditions.exclude(position=None).order_by("id")
    ]
    return list(checks(study.design, conditions, study.questions.get(position=0)))


def uptake_results(study: Study) -> Iterator[tuple[str, str, bool]]:
    """Yield, for each answered check, the model, the persona, and whether the model picked it."""
    if study.is_imported and ANALYSIS in study.design.analyses:
        # An imported study keeps only each check's result.
        for call in study.calls.filter(kind=Call.Kind.UPTAKE).order_by("id"):
            persona, picked = json.loads(call.text)
            yield call.model, persona, picked
        return
    all_checks = stored_checks(study)
    keys = [check.wanted.key for check in all_checks]
    replies = by_key(Call, study.pk, keys, "text")
    states = by_key(Call, study.pk, keys, "state")
    for check, key in zip(all_checks, keys, strict=True):
        if states.get(key) == Call.State.DONE:
            graded = grade(replies[key], question="", answer=check.answer, choices=check.options)
            yield check.wanted.model, check.persona, graded.outcome == "correct"
