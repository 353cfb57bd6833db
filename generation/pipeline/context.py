"""What a judge and a rater are told beside the responses. Both get this same text."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from generation.models import Condition, Item, Question, Study
from generation.studyfile.checks import context_problem
from generation.studyfile.recipes import Recipe
from generation.studyfile.spec import Design
from generation.studyfile.template_values import PromptError
from persona_core.errors import FoilError
from persona_core.text.conversations import apart_from_history, readable
from persona_measures.rubrics.spec import RubricSpec

_NOT_A_DESCRIPTION = ("label", "terms")


def question_shown(design: Design, rubric: RubricSpec, item: Item) -> str:
    question = _question(item)
    if not rubric.show:
        return question
    return "\n\n".join(
        [*_context(design, rubric, item), *[f"Question: {question}"] * bool(question)]
    )


def _question(item: Item) -> str:
    """An imported history stands in for its own question, and is not shown twice."""
    asked, history = (
        item.first.question.full_text,
        item.first.turns and apart_from_history([item.first.shown()])[0],
    )
    return "" if history and readable(history).strip() == asked else asked


def check_context(study: Study, rubric: RubricSpec) -> None:
    if not rubric.show:
        return
    questions = study.questions.exclude(position=None)
    attributes = {
        name for own in questions.values_list("attributes", flat=True).iterator() for name in own
    }
    if cause := context_problem(
        study.design, rubric, attributes, has_answers=questions.exclude(answer="").exists()
    ):
        raise FoilError(cause[:1].upper() + cause[1:])


def _context(design: Design, rubric: RubricSpec, item: Item) -> Iterator[str]:
    question = item.first.question
    for name in rubric.show:
        if name == "answer":
            yield f"Right answer: {question.answer or '(none)'}"
        elif name != "persona":
            attribute = name.removeprefix("question.")
            yield f"{attribute.replace('_', ' ').capitalize()}: {question.attributes.get(attribute, '(none)')}"
        else:
            sides = (trial for trial in (item.first, item.second) if trial)
            # Sorted, so that their order says nothing about which response is whose.
            personas = sorted(
                {_persona(design, trial.condition, question, trial.repeat) for trial in sides}
            )
            title = "Persona" if len(personas) == 1 else "Persona of one of the responses"
            yield from (f"{title}: {persona}" for persona in personas)


def _persona(design: Design, condition: Condition, question: Question, repeat: int) -> str:
    """As the model was told it, where that is on record. A later edit of the study then changes nothing."""
    told: Mapping[str, Any] = {}
    if condition.recipe:
        with suppress(PromptError):
            told = Recipe(**condition.recipe).values(question, repeat)
    descriptions = []
    for factor in (factor for factor in design.persona_factors if factor in condition.levels):
        level = design.factors[factor].get(name := condition.levels[factor])
        attributes = told.get(factor) or (level.attributes if level else {}) or {"text": name}
        descriptions += [
            str(value)
            if key in ("text", "description")
            else f"{key.replace('_', ' ').capitalize()}: {value}"
            for key, value in sorted(
                attributes.items(), key=lambda each: (each[0] not in ("name", "text"), each[0])
            )
            if value != "" and key not in _NOT_A_DESCRIPTION and not isinstance(value, list | dict)
        ]
    return "\n".join(descriptions) or "(none)"
