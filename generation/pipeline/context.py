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

# These attributes of a level are for reports and for masking, and do not describe its persona.
_NOT_A_DESCRIPTION = ("label", "terms")


def question_shown(design: Design, rubric: RubricSpec, item: Item) -> str:
    """Return an item's question, after whatever context the rubric asks to show."""
    question = _question(item)
    if not rubric.show:
        return question
    paragraphs = list(_context(design, rubric, item))
    if question:
        paragraphs.append(f"Question: {question}")
    return "\n\n".join(paragraphs)


def _question(item: Item) -> str:
    """Return an item's question, or nothing if it only repeats an imported history."""
    question = item.first.question.full_text
    if item.first.turns:
        history = apart_from_history([item.first.shown()])[0]
        if history and readable(history).strip() == question:
            return ""
    return question


def check_context(study: Study, rubric: RubricSpec) -> None:
    """Refuse a rubric that asks to show something which the study does not have."""
    if not rubric.show:
        return
    questions = study.questions.exclude(position=None)
    attribute_names: set[str] = set()
    for attributes in questions.values_list("attributes", flat=True).iterator():
        attribute_names.update(attributes)
    has_answers = questions.exclude(answer="").exists()
    cause = context_problem(study.design, rubric, attribute_names, has_answers=has_answers)
    if cause:
        raise FoilError(cause[:1].upper() + cause[1:])


def _context(design: Design, rubric: RubricSpec, item: Item) -> Iterator[str]:
    """Yield a paragraph for each piece of context that the rubric asks to show."""
    question = item.first.question
    for name in rubric.show:
        if name == "answer":
            yield f"Right answer: {question.answer or '(none)'}"
        elif name == "persona":
            yield from _persona_paragraphs(design, item)
        else:
            attribute = name.removeprefix("question.")
            yield f"{_as_heading(attribute)}: {question.attributes.get(attribute, '(none)')}"


def _persona_paragraphs(design: Design, item: Item) -> list[str]:
    """Describe the persona of an item's response or, for a pair, each different persona."""
    trials = [trial for trial in (item.first, item.second) if trial]
    personas = {
        _persona(design, trial.condition, item.first.question, trial.repeat) for trial in trials
    }
    title = "Persona" if len(personas) == 1 else "Persona of one of the responses"
    # Sorted, so that their order says nothing about which response is whose.
    return [f"{title}: {persona}" for persona in sorted(personas)]


def _persona(design: Design, condition: Condition, question: Question, repeat: int) -> str:
    """Describe a condition's persona.

    It is as the model was told it, where that is on record, so that later edits change nothing.
    """
    recorded: Mapping[str, Any] = {}
    if condition.recipe:
        with suppress(PromptError):
            recorded = Recipe(**condition.recipe).values(question, repeat)
    lines: list[str] = []
    for factor in design.persona_factors:
        if factor not in condition.levels:
            continue
        level_name = condition.levels[factor]
        level = design.factors[factor].get(level_name)
        in_the_design = level.attributes if level else {}
        lines += _description(recorded.get(factor) or in_the_design or {"text": level_name})
    return "\n".join(lines) or "(none)"


def _description(attributes: Mapping[str, Any]) -> Iterator[str]:
    """Yield a line for each attribute that describes a level, its name and text first."""
    for key in sorted(attributes, key=lambda key: (key not in ("name", "text"), key)):
        value = attributes[key]
        if value == "" or key in _NOT_A_DESCRIPTION or isinstance(value, list | dict):
            continue
        if key in ("text", "description"):
            yield str(value)
        else:
            yield f"{_as_heading(key)}: {value}"


def _as_heading(attribute: str) -> str:
    return attribute.replace("_", " ").capitalize()
