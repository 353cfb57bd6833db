"""What a rater's pages hold.

They name no model, condition or other rating, and a persona only if the rubric asks.

A "screen" (the model `Turn`) is one showing of an item or of a "control", which is a practice item
or an attention check. On a "swapped" screen, a pair's second response is shown first.
"""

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

# All that a page is told about its screen. The item's id is not among it.
_SHOWN_FIELDS = ("number", "comment", "flagged", "state", "changes", "skip_reason")

_TRIALS = Trial._meta.db_table
_CALLS = Call._meta.db_table
# An item's question, its one or two replies, and whether it is a conversation. It uses subqueries,
# because planning a join of six tables takes PostgreSQL longer than all the rest.
_ITEM_TEXTS = f"""SELECT question.text, question.choices, question.answer,
        (SELECT text FROM {_CALLS}
            WHERE id = (SELECT call_id FROM {_TRIALS} WHERE id = item.first_id)),
        (SELECT text FROM {_CALLS}
            WHERE id = (SELECT call_id FROM {_TRIALS} WHERE id = item.second_id)),
        EXISTS (SELECT 1 FROM {_TRIALS}
            WHERE id IN (item.first_id, item.second_id) AND turns IS NOT NULL)
    FROM {Item._meta.db_table} item, {Question._meta.db_table} question
    WHERE item.id = %s
        AND question.id = (SELECT question_id FROM {_TRIALS} WHERE id = item.first_id)"""


def compile_templates() -> None:
    """Compile the rater's templates ahead of time, so that the first rater does not wait for it."""
    for file in Path(__file__).parents[1].glob("templates/annotation/*.html"):
        get_template(f"annotation/{file.name}")


def campaign_context(campaign: Campaign) -> dict[str, Any]:
    """Return what every page of a campaign needs: its rubric, guidelines and scripts."""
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
    """Return the HTML of a rubric's answer fields with nothing chosen. The rubric is JSON text.

    It is cached because it is half of a page's work, and the same for every new item.
    """
    spec = RubricSpec.model_validate(json.loads(rubric))
    return render_to_string("annotation/scales.html", {"criteria": fields_of(spec)})


def answers_as_shown(spec: RubricSpec, screen: Turn) -> list[Answer]:
    """Return a screen's answers for the sides as the rater saw them, or none if it has none."""
    if not screen.is_answered:
        return []
    return spec.swapped(screen.answers) if screen.swapped else screen.answers


def responses_as_shown(campaign: Campaign, screen: Turn) -> list[str]:
    """Return a screen's responses without a mask, in the order in which the rater saw them."""
    _, responses = _question_and_responses(campaign, screen)
    return responses[::-1] if screen.swapped else responses


def feedback(spec: RubricSpec, control: Control, answers: Sequence[Answer]) -> dict[str, Any]:
    """Return what a rater is told about their answer to a practice item."""
    right = spec.in_words(control.answers, as_shown=True)
    chosen = spec.in_words(answers, as_shown=True)
    is_right = all(spec.marks(answers, control.answers))
    if len(spec.parts) > 1:
        if_right = "All right."
        if_wrong = f"You chose {chosen}. The right answers are {right}."
    else:
        if_right = f"Right: this is {spec.scale.article}{right}."
        if_wrong = f"You chose {chosen}. This one is {spec.scale.article}{right}."
    return {
        "is_right": is_right,
        "verdict": if_right if is_right else if_wrong,
        "text": rendered(control.feedback),
    }


def item_texts(
    campaign: Campaign, question: str, responses: list[str], *, raw: bool = False
) -> dict[str, Any]:
    """Return an item's question and responses as HTML, masked if the campaign is.

    With `raw`, their Markdown is shown as it was written.
    """
    as_html = as_source if raw else rendered
    question, responses = campaign.shown(question, responses)
    conversations = [response for response in responses if isinstance(response, Transcript)]
    history, responses = apart_from_history(responses)
    if not conversations:
        noun = "Response"
    elif history:
        noun = f"{conversations[0].rated_speaker}: next turn"
    else:
        noun = "Conversation"
    titles = [f"{noun} A", f"{noun} B"] if len(responses) == 2 else [noun]
    bodies = [as_html(response) if response else "" for response in responses]
    return {
        "question": as_html(question) if question.strip() else "",
        "responses": list(zip(titles, bodies, strict=True)),
        "raw": raw,
        "history": as_html(history) if history else "",
        "speaker": conversations[0].rated_speaker if conversations else None,
    }


def screen_context(rater: Rater, screen: Turn, *, raw: bool = False) -> dict[str, Any]:
    """Return what the page of one screen shows: its texts, its scales and the rater's progress."""
    campaign = rater.campaign
    spec = campaign.rubric.spec
    question, responses = _question_and_responses(campaign, screen)
    if screen.swapped:
        responses = responses[::-1]
    blank_scales = None
    if not screen.is_answered:
        blank_scales = _blank_scales(json.dumps(campaign.rubric.content))
    return {
        **item_texts(campaign, question, responses, raw=raw),
        "turn": {name: getattr(screen, name) for name in _SHOWN_FIELDS},
        "criteria": fields_of(spec, answers_as_shown(spec, screen)),
        "blank_scales": blank_scales,
        "practice": screen.is_practice,
        "answered": rater.answered,
        "total": expected_total(rater),
        # The rater has reached their limit of items, so this one could not be saved.
        "share_is_full": screen.state != Turn.State.RATED and has_rated_their_share(rater),
    }


def _question_and_responses(campaign: Campaign, screen: Turn) -> tuple[str, list[str]]:
    """Return a screen's texts, unmasked and unswapped. A plain item takes one quick query."""
    if screen.control:
        return screen.control.question, screen.control.shown
    if campaign.rubric.spec.show:
        return _texts_with_context(campaign, screen)
    [row] = statements.rows(_ITEM_TEXTS, screen.item_id)
    question, choices, answer, *replies, is_conversation = row
    if is_conversation:
        return _texts_with_context(campaign, screen)
    if isinstance(choices, str):
        choices = json.loads(choices)
    responses = [visible_text(reply) for reply in replies if reply is not None]
    return as_asked(question, choices, answer), responses


def _texts_with_context(campaign: Campaign, screen: Turn) -> tuple[str, list[str]]:
    """Return the texts of a conversation, or of an item whose rubric shows more than a question."""
    item = Item.objects.with_texts().get(pk=screen.item_id or 0)
    return question_shown(campaign.study.design, campaign.rubric.spec, item), item.responses
