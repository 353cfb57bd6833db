"""The page of one item: its responses, and what judges, raters and adjudicators made of it."""

from typing import NamedTuple

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from annotation.campaigns.adjudication import decisions_on_rubric
from annotation.models import Adjudication, Campaign, Rating
from annotation.rating.scale_fields import ScaleField
from generation.models import Item, Study
from judges.models import Verdict
from persona_site.views.disagreements import decide_as_posted
from persona_site.views.forms import reporting_errors, whole_number


class _DecisionForm(NamedTuple):
    """The form that adjudicates one criterion of an item, with its decisions, latest first."""

    campaign: Campaign
    # The criterion's index in the rubric.
    place: int
    field: ScaleField
    decisions: list[Adjudication]


def page(request: HttpRequest, study: Study, pk: int) -> HttpResponse:
    """Show an item with all of its scores, or store a decision on it."""
    item = get_object_or_404(Item.objects.with_texts(), study=study, pk=pk)
    campaigns = study.campaigns.filter(sample__item=item).select_related("rubric")
    if request.method == "POST":
        with reporting_errors(request):
            campaign = get_object_or_404(campaigns, pk=whole_number(request.POST, "campaign"))
            decide_as_posted(request, study, campaign, item)
            messages.success(request, "Your decision is stored beside the ratings.")
        return redirect("item", study.name, pk)

    trials = [trial for trial in (item.first, item.second) if trial]
    ratings = Rating.objects.filter(item=item).with_why()
    context = {
        "study": study,
        "item": item,
        "trials": [(trial, trial.shown(item.turn)) for trial in trials],
        "verdicts": _verdicts_on(item),
        "ratings": ratings.select_related("rater__campaign__rubric").order_by("rater", "id"),
        "decisions": _decision_forms(item, campaigns),
    }
    return render(request, "site/item.html", context)


def _verdicts_on(item: Item) -> list[Verdict]:
    """Return the current judges' verdicts on an item, masked or not, without their self-checks."""
    verdicts = (
        item.verdicts.filter(judge__position__isnull=False)
        .exclude(state="waiting")
        .select_related("judge__rubric", "call")
        .order_by("judge__position", "variant", "order", "repeat")
    )
    # The variant is empty for the plain text. Any other than a masked one is a self-check's.
    return [
        verdict
        for verdict in verdicts
        if not verdict.variant or verdict.variant.startswith("masked")
    ]


def _decision_forms(item: Item, campaigns: QuerySet[Campaign]) -> list[_DecisionForm]:
    """Return a form for each criterion on which these campaigns rate an item."""
    # A decision is about an item and a rubric, however many campaigns share them.
    campaign_by_rubric = {campaign.rubric_id: campaign for campaign in campaigns.order_by("id")}
    forms = []
    for campaign in campaign_by_rubric.values():
        for place, criterion in enumerate(campaign.rubric.spec.parts):
            decisions = decisions_on_rubric(campaign, place).filter(item=item).order_by("-id")
            forms.append(_DecisionForm(campaign, place, ScaleField(criterion), list(decisions)))
    return forms
