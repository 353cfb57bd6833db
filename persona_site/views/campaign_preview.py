"""A campaign's pages as a rater will see them, one below the other. Nothing is stored.

A `Control` is an item whose right answer is known: a practice item or an attention check. A mask
hides the words that would give the persona away.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.template.loader import render_to_string

from annotation.campaigns import masking
from annotation.campaigns.controls import controls_for
from annotation.campaigns.masking import MaskCheck
from annotation.models import Campaign, ConsentText, Control
from annotation.rating import pages
from annotation.rating.onboarding import consent_text
from generation.models import Item, Study, Trial
from generation.pipeline.context import question_shown
from persona_core.text.conversations import persona_turns, utterances
from persona_site.operations import campaigns
from persona_site.operations.requests import NewCampaign
from persona_site.views.forms import actor_of

_MAX_CHECKS = 5


class _Screen(NamedTuple):
    """One of a rater's pages: its title in the preview, its template, and what that is given."""

    title: str
    template: str
    context: dict[str, Any]


def of_plan(
    request: HttpRequest, study: Study, new_campaign: NewCampaign, mask_check: MaskCheck | None
) -> HttpResponse:
    """Preview a campaign that has yet to be opened."""
    plan = new_campaign.plan
    campaign = campaigns.draft_campaign(actor_of(request), study, new_campaign)
    consent = ConsentText(version=1, text=plan.consent, warning=plan.warning)
    return _preview(request, campaign, consent, controls_for(campaign, plan), mask_check)


def of_campaign(request: HttpRequest, study: Study, pk: int) -> HttpResponse:
    """Preview a campaign that has been opened."""
    campaign = get_object_or_404(study.campaigns, pk=pk, imported=False)
    mask_check = masking.check_mask(campaign) if campaign.masked_terms else None
    controls = list(campaign.controls.order_by("id"))
    return _preview(request, campaign, consent_text(campaign), controls, mask_check)


def _preview(
    request: HttpRequest,
    campaign: Campaign,
    consent: ConsentText,
    controls: Sequence[Control],
    mask_check: MaskCheck | None,
) -> HttpResponse:
    """Render a campaign's screens on one page, below an account of what any mask hides."""
    shared_context = pages.campaign_context(campaign) | {
        "frame": "annotation/fragment.html",
        "turn": {"state": "open"},
        "answered": 0,
        "total": campaign.limit_per_rater or campaign.size or "…",
    }
    rendered_screens = []
    for screen in _screens(campaign, consent, controls):
        html = render_to_string(screen.template, shared_context | screen.context)
        rendered_screens.append((screen.title, html))
    context = {
        "screens": rendered_screens,
        "check": mask_check,
        "leakage": masking.leakage_in_words(mask_check["leakage"]) if mask_check else None,
    }
    return render(request, "site/campaign_preview.html", context)


def _screens(
    campaign: Campaign, consent: ConsentText, controls: Sequence[Control]
) -> Iterator[_Screen]:
    """Yield the screens before the rating, the practice items, one item and the first checks."""
    rubric = campaign.rubric.spec
    practice_items = [control for control in controls if control.kind == Control.Kind.PRACTICE]
    checks = [control for control in controls if control.kind == Control.Kind.CHECK]

    yield _Screen("Consent", "annotation/consent.html", {"consent": consent})
    if campaign.questionnaire:
        questions = {"questions": campaign.questionnaire}
        yield _Screen("Questionnaire", "annotation/questionnaire.html", questions)
    yield _Screen("Guidelines", "annotation/guidelines.html", {})

    for control in practice_items:
        texts = pages.item_texts(campaign, control.question, control.shown)
        feedback = pages.feedback(rubric, control, control.answers)
        context = texts | {"practice": True, "feedback": feedback}
        yield _Screen("A practice item, once answered", "annotation/item.html", context)

    item = _example_item(campaign)
    if item:
        question = question_shown(campaign.study.design, rubric, item)
        texts = pages.item_texts(campaign, question, item.responses)
        yield _Screen("An item", "annotation/item.html", texts)

    for control in checks[:_MAX_CHECKS]:
        score = rubric.in_words(control.answers, as_shown=True)
        texts = pages.item_texts(campaign, control.question, control.shown)
        title = f"An attention check, whose right score is {score}"
        yield _Screen(title, "annotation/item.html", texts)


def _example_item(campaign: Campaign) -> Item | None:
    """Return an item of the sort that a campaign rates, if the study has the replies for one."""
    unit = campaign.rubric.spec.unit
    if unit == "pair":
        pairs = Item.objects.ratable(campaign.study, "pair").with_texts()
        return pairs.order_by("first__question__key", "key").first()

    # Single responses become items only when a campaign or a judge first asks for them, so this
    # item is made from a trial, and is not stored.
    finished_trials = Trial.objects.current(campaign.study).filter(state=Trial.State.DONE)
    trial = finished_trials.order_by("question__key", "id").first()
    if trial is None:
        return None
    return Item(first=trial, turn=_example_turn(trial) if unit == "turn" else None)


def _example_turn(trial: Trial) -> int:
    """Return the number of the persona's second turn, or of its last if it has fewer."""
    return min(len(persona_turns(utterances(trial.turns))), 2)
