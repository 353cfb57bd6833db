"""A campaign's pages as a rater will see them, one below the other. Nothing is stored."""

from collections.abc import Sequence
from typing import Any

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
from persona_core.text.conversations import own_turns, utterances
from persona_site.operations import campaigns
from persona_site.operations.requests import NewCampaign
from persona_site.views.forms import acting

_MOST_CHECKS = 5


def of_plan(
    request: HttpRequest, study: Study, wanted: NewCampaign, check: MaskCheck | None
) -> HttpResponse:
    campaign, plan = campaigns.draft_campaign(acting(request), study, wanted), wanted.plan
    consent = ConsentText(version=1, text=plan.consent, warning=plan.warning)
    return _preview(request, campaign, consent, controls_for(campaign, plan), check)


def of_campaign(request: HttpRequest, study: Study, pk: int) -> HttpResponse:
    campaign = get_object_or_404(study.campaigns, pk=pk, imported=False)
    check = masking.check_mask(campaign) if campaign.masked_terms else None
    return _preview(
        request, campaign, consent_text(campaign), list(campaign.controls.order_by("id")), check
    )


def _preview(
    request: HttpRequest,
    campaign: Campaign,
    consent: ConsentText,
    controls: Sequence[Control],
    check: MaskCheck | None,
) -> HttpResponse:
    spec = campaign.rubric.spec
    shared = pages.frame(campaign) | {"frame": "annotation/fragment.html"}
    shared |= {
        "turn": {"state": "open"},
        "answered": 0,
        "total": campaign.limit_per_rater or campaign.size or "…",
    }
    screens: list[tuple[str, str, dict[str, Any]]] = [("Consent", "consent", {"consent": consent})]
    screens += [("Questionnaire", "questionnaire", {"questions": campaign.questionnaire})] * bool(
        campaign.questionnaire
    )
    screens.append(("Guidelines", "guidelines", {}))
    for control in (each for each in controls if each.kind == Control.Kind.PRACTICE):
        answered = {"practice": True, "turn": {"state": "open"}}
        answered["feedback"] = pages.feedback(spec, control, control.answers)
        texts = pages.item_texts(campaign, control.question, control.shown)
        screens.append(("A practice item, once answered", "item", texts | answered))
    for item in _an_item(campaign):
        texts = pages.item_texts(
            campaign, question_shown(campaign.study.design, spec, item), item.responses
        )
        screens.append(("An item", "item", texts))
    for control in [each for each in controls if each.kind == Control.Kind.CHECK][:_MOST_CHECKS]:
        texts = pages.item_texts(campaign, control.question, control.shown)
        screens.append(
            (
                f"An attention check, whose right score is {spec.in_words(control.answers, as_shown=True)}",
                "item",
                texts,
            )
        )
    context = {
        "screens": [
            (title, render_to_string(f"annotation/{name}.html", shared | own))
            for title, name, own in screens
        ],
        "check": check,
        "leakage": check and masking.leakage_in_words(check["leakage"]),
    }
    return render(request, "site/campaign_preview.html", context)


def _an_item(campaign: Campaign) -> list[Item]:
    """Single responses become items only when a campaign or a judge first asks for them."""
    if campaign.rubric.spec.unit == "pair":
        return list(
            Item.objects.ratable(campaign.study, "pair")
            .with_texts()
            .order_by("first__question__key", "key")[:1]
        )
    done = (
        Trial.objects.current(campaign.study)
        .filter(state=Trial.State.DONE)
        .order_by("question__key", "id")
    )
    return [
        Item(first=trial, turn=_a_turn(trial) if campaign.rubric.spec.unit == "turn" else None)
        for trial in done[:1]
    ]


def _a_turn(trial: Trial) -> int:
    return min(len(own_turns(utterances(trial.turns))), 2)
