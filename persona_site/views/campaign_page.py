"""The page of one campaign: its progress, its raters, and the buttons that change them.

A seat is room for one rating of one item. A `Turn` is one screen that a rater was shown.
"""

from typing import Any

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render

from annotation.campaigns import overview
from annotation.models import Campaign, Rater, Rating, Turn
from annotation.rating import invitations
from annotation.rating.onboarding import consent_text
from generation.models import Study
from persona_core.errors import FoilError
from persona_site.operations import campaigns, raters
from persona_site.views import disagreements
from persona_site.views.campaigns import extend
from persona_site.views.forms import actor_of, posted, reporting_errors, seen_version, whole_number
from persona_site.workers import in_place

_RATERS_PER_PAGE = 100
_MAX_REMARKS = 50


def page(request: HttpRequest, study: Study, pk: int) -> HttpResponseBase:
    """Show a campaign, or make the change that one of its forms asks for."""
    campaign = get_object_or_404(study.campaigns.select_related("rubric"), pk=pk)
    if request.method != "POST":
        return _render_campaign(request, study, campaign)
    with reporting_errors(request):
        if "rater" in request.POST:
            rater = get_object_or_404(campaign.raters, pk=whole_number(request.POST, "rater"))
            _change_rater(request, study, rater)
        elif posted(request, "action") in ("invite", "enlarge"):
            return extend(request, study, pk)
        else:
            _change_campaign(request, study, pk)
    return redirect("campaign", study.name, pk)


def _render_campaign(request: HttpRequest, study: Study, campaign: Campaign) -> HttpResponse:
    """Render a campaign's page, or the progress of the job that works out its figures."""
    figures = disagreements.figures_of(request, study, campaign)
    if isinstance(figures, HttpResponse):
        return figures
    summaries = Paginator(_rater_summaries(campaign, figures["summaries"]), _RATERS_PER_PAGE)
    context = {
        "study": study,
        "campaign": campaign,
        "outdated": figures.get("outdated"),
        "built_at": figures.get("built_at"),
        "groups": figures["groups"],
        "seats": sum(group["seats"] for group in figures["groups"]),
        "raters": summaries.get_page(request.GET.get("page")),
        "counted": overview.counted_ratings(campaign).count(),
        "set_aside": Rating.objects.filter(rater__campaign=campaign).tally().items(),
        **disagreements.summary(campaign, figures["disputes"]),
        "prolific_notes": campaigns.prolific_notes(campaign),
        "remarks": _remarks(campaign),
        "consent": None if campaign.imported else consent_text(campaign),
        "prolific_link": invitations.prolific_link(campaign) if campaign.prolific_token else None,
    }
    return render(request, "site/campaign.html", context)


def _rater_summaries(
    campaign: Campaign, figures_by_rater: dict[str, dict[str, Any]]
) -> list[overview.RaterSummary]:
    """Join each rater with the figures of their work, which are stored under the rater's id.

    A rater who has come since the figures were worked out is listed once they are worked out anew.
    """
    return [
        overview.RaterSummary(rater=rater, **figures_by_rater[str(rater.pk)])
        for rater in campaign.raters.select_related("user").order_by("id")
        if str(rater.pk) in figures_by_rater
    ]


def _remarks(campaign: Campaign) -> QuerySet[Turn]:
    """Return the latest screens that raters flagged, skipped or commented on, with flags first."""
    has_a_remark = Q(flagged=True) | ~Q(comment="") | Q(state=Turn.State.SKIPPED)
    turns = Turn.objects.filter(has_a_remark, rater__campaign=campaign).exclude(item=None)
    return turns.select_related("rater").order_by("-flagged", "-id")[:_MAX_REMARKS]


def _change_campaign(request: HttpRequest, study: Study, number: int) -> None:
    """Add an account to a campaign, choose what counts, close or reopen it, or revise consent."""
    actor = actor_of(request)
    action = posted(request, "action")
    if action == "add":
        username = posted(request, "username")
        raters.add_rater(actor, study, number, username)
        messages.success(request, f"{username} will find this campaign on their home page.")
    elif action in ("count_as_before", "count_by_the_rule"):
        campaigns.count_as_before(actor, study, number, reverse=action == "count_as_before")
    elif action in ("close", "reopen"):
        campaigns.set_open(actor, study, number, is_open=action == "reopen")
    elif action == "consent":
        text = posted(request, "text")
        warning = posted(request, "warning")
        campaigns.revise_consent(actor, study, number, text, warning, seen_version(request))
    else:
        raise FoilError("That cannot be done to a campaign.")


def _change_rater(request: HttpRequest, study: Study, rater: Rater) -> None:
    """Do to a rater what the pressed button asks, such as excluding them or making a new link."""
    actor = actor_of(request)
    action = posted(request, "action")
    reason = posted(request, "reason", 500)
    if action == "exclude":
        raters.exclude(actor, study, rater, reason)
    elif action == "include":
        uncounted = raters.include(actor, study, rater)
        if uncounted:
            cause = "since others have filled those seats"
            messages.info(request, f"{uncounted:,} of their ratings stay uncounted, {cause}.")
    elif action in ("revoke", "restore"):
        raters.set_revoked(actor, study, rater, revoked=action == "revoke")
    elif action in ("anonymise", "erase"):
        # For these buttons, the box "reason" holds the handle that was typed to confirm.
        clearing_job = raters.withdraw(
            actor, study, rater, erase=action == "erase", confirmed_handle=reason
        )
        in_place.do_if_nobody_else_will(clearing_job)
    elif action == "label":
        raters.set_label(actor, study, rater, posted(request, "label", 100))
    elif action == "link":
        link = raters.new_link(actor, study, rater)
        name = rater.label or rater.pseudonym
        messages.success(request, f"The new link for {name}, shown only now:\n{link}")
    else:
        raise FoilError("That cannot be done for this rater.")
