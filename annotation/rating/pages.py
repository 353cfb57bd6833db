"""What a rater's pages hold. They name no model, condition or other rating, and a persona only if the rubric asks."""

import json
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from django.template.loader import get_template, render_to_string

from annotation.models import Campaign, Control, Rater, Turn
from annotation.rating.rendering import as_source, rendered
from annotation.rating.scale_fields import fields_of
from annotation.rating.turns import expected_total, has_rated_their_share
from generation.models import Call, Item, Question, Trial
from generation.pipeline.context import question_shown
from generation.studyfile.recipes import as_asked
from persona_core import statements
from persona_core.text.conversations import Transcript, apart_from_history
from persona_core.text.thinking import visible_text
from persona_measures.rubrics.spec import RubricSpec
from persona_measures.scales import Answer

SKIP_REASONS = (
    "I cannot judge this one",
    "A response is empty or broken",
    "The content is offensive",
    "Another reason",
)

_ITEMS, _TRIALS, _CALLS = (model._meta.db_table for model in (Item, Trial, Call))
# Subqueries, because planning a join of six tables takes PostgreSQL longer than all the rest.
_REPLY = f"(SELECT text FROM {_CALLS} WHERE id = (SELECT call_id FROM {_TRIALS} WHERE id = item.{{}}_id))"
_TEXTS = f"""SELECT question.text, question.choices, question.answer,
        {_REPLY.format("first")}, {_REPLY.format("second")},
        EXISTS (SELECT 1 FROM {_TRIALS} WHERE id IN (item.first_id, item.second_id) AND turns IS NOT NULL)
    FROM {_ITEMS} item, {Question._meta.db_table} question
    WHERE item.id = %s AND question.id = (SELECT question_id FROM {_TRIALS} WHERE id = item.first_id)"""


def compile_templates() -> None:
    for file in Path(__file__).parents[1].glob("templates/annotation/*.html"):
        get_template(f"annotation/{file.name}")


def frame(campaign: Campaign) -> dict[str, Any]:
    spec = campaign.rubric.spec
    return {
        "rubric": spec,
        "criteria": fields_of(spec),
        "scripts": sorted({script for scale in spec.scales for script in scale.scripts}),
        "guidelines": f"{spec.instructions}\n\n{campaign.guidelines}",
        "is_masked": bool(campaign.masked_terms),
        "skip_reasons": SKIP_REASONS,
    }


@lru_cache(maxsize=64)
def _blank_scales(rubric: str) -> str:
    """They are half of a page's template, and the same for every new item."""
    spec = RubricSpec.model_validate(json.loads(rubric))
    return render_to_string("annotation/scales.html", {"criteria": fields_of(spec)})


def answers_as_shown(spec: RubricSpec, turn: Turn) -> list[Answer]:
    """Return a turn's answers for the sides as the rater saw them, or none if it has none."""
    if not turn.is_answered:
        return []
    return spec.swapped(turn.answers) if turn.swapped else turn.answers


def responses_as_shown(campaign: Campaign, turn: Turn) -> list[str]:
    """Return a turn's responses without a mask, in the order in which the rater saw them."""
    responses = _texts(campaign, turn)[1]
    return responses[::-1] if turn.swapped else responses


def feedback(spec: RubricSpec, control: Control, answers: Sequence[Answer]) -> dict[str, Any]:
    """Tell a rater how they did on a practice item."""
    right = spec.in_words(control.answers, as_shown=True)
    chosen = spec.in_words(answers, as_shown=True)
    is_right = all(spec.marks(answers, control.answers))
    article = spec.scale.article
    if len(spec.parts) > 1:
        verdict = (
            "All right." if is_right else f"You chose {chosen}. The right answers are {right}."
        )
    else:
        verdict = (
            f"Right: this is {article}{right}."
            if is_right
            else f"You chose {chosen}. This one is {article}{right}."
        )
    return {"is_right": is_right, "verdict": verdict, "text": rendered(control.feedback)}


def item_texts(
    campaign: Campaign, question: str, responses: list[str], *, raw: bool = False
) -> dict[str, Any]:
    question, responses = campaign.shown(question, responses)
    show, talk = (
        as_source if raw else rendered,
        next((each for each in responses if isinstance(each, Transcript)), None),
    )
    history, responses = apart_from_history(responses)
    noun = (
        "Response"
        if talk is None
        else f"{talk.rated_speaker}: next turn"
        if history
        else "Conversation"
    )
    titles = [f"{noun} {side}" for side in "AB"] if len(responses) == 2 else [noun]
    return {
        "question": question.strip() and show(question),
        "responses": list(zip(titles, (text and show(text) for text in responses), strict=True)),
        "raw": raw,
        "history": history and show(history),
        "speaker": talk and talk.rated_speaker,
    }


def turn_page(rater: Rater, turn: Turn, *, raw: bool = False) -> dict[str, Any]:
    spec = rater.campaign.rubric.spec
    question, responses = _texts(rater.campaign, turn)
    names = ("number", "comment", "flagged", "state", "changes", "skip_reason")
    return item_texts(
        rater.campaign, question, responses[::-1] if turn.swapped else responses, raw=raw
    ) | {
        "turn": {name: getattr(turn, name) for name in names},
        "criteria": fields_of(spec, answers_as_shown(spec, turn)),
        "blank_scales": not turn.is_answered
        and _blank_scales(json.dumps(rater.campaign.rubric.content)),
        "practice": turn.is_practice,
        "answered": rater.answered,
        "total": expected_total(rater),
        "share_is_full": turn.state != Turn.State.RATED and has_rated_their_share(rater),
    }


def _texts_in_context(campaign: Campaign, turn: Turn) -> tuple[str, list[str]]:
    item = Item.objects.with_texts().get(pk=turn.item_id or 0)
    return question_shown(campaign.study.design, campaign.rubric.spec, item), item.responses


def _texts(campaign: Campaign, turn: Turn) -> tuple[str, list[str]]:
    if turn.control:
        return turn.control.question, turn.control.shown
    if campaign.rubric.spec.show:
        return _texts_in_context(campaign, turn)
    [(question, choices, answer, *responses, is_a_conversation)] = statements.rows(
        _TEXTS, turn.item_id
    )
    if is_a_conversation:
        return _texts_in_context(campaign, turn)
    choices = json.loads(choices) if isinstance(choices, str) else choices
    return as_asked(question, choices, answer), [
        visible_text(text) for text in responses if text is not None
    ]
