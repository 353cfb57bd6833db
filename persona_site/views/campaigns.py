from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from annotation.campaigns import overview
from annotation.models import Rater, Rating, Turn
from annotation.rating import invitations
from annotation.rating.onboarding import consent_text
from generation.models import Study
from persona_core.errors import FoilError
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations import campaigns, raters, sentences
from persona_site.operations.requests import CampaignExtension
from persona_site.views import background, campaign_preview, disagreements
from persona_site.views.campaign_form import CampaignForm, lines_of
from persona_site.views.forms import acting, posted, reporting_errors, seen_in, whole_number
from persona_site.workers import in_place


def listing(request: HttpRequest, study: Study) -> HttpResponseBase:
    form = CampaignForm(study, request.POST if request.method == "POST" else None)
    if "add" not in request.POST and form.is_valid():
        with reporting_errors(request, form):
            wanted = form.request()
            if "preview" not in request.POST:
                return background.start(
                    request, campaigns.open_campaign.request(study, wanted), _opened
                )
            if wanted.plan.mask or wanted.plan.mask_terms or wanted.plan.mask_pair:
                return background.start(
                    request, campaigns.preview_mask.request(study, wanted), _previewed
                )
            return campaign_preview.of_plan(request, study, wanted, None)
    return _listing(request, study, form)


@background.presenter
def _opened(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    form = CampaignForm(study, background.form_of(job))
    form.is_valid()
    with reporting_errors(request, form):
        opened = queue.result_of(job)
        _show_links(request, study, opened, lines_of(form.data.get("labels", "")))
        return redirect("campaign", study.name, opened["campaign"])
    return _listing(request, study, form)


@background.presenter
def _previewed(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    form = CampaignForm(study, background.form_of(job))
    if form.is_valid():
        with reporting_errors(request, form):
            return campaign_preview.of_plan(request, study, form.request(), queue.result_of(job))
    return _listing(request, study, form)


def _listing(request: HttpRequest, study: Study, form: CampaignForm) -> HttpResponse:
    counted = Rating.objects.counted().filter(rater__campaign__study=study)
    rated = dict(counted.values_list("rater__campaign").annotate(Count("id")))
    opened_ones = (
        study.campaigns.exclude(size=0, imported=False).select_related("rubric").order_by("-id")
    )
    listed = [(each, rated.get(each.pk, 0)) for each in opened_ones]
    return render(
        request, "site/campaigns.html", {"study": study, "campaigns": listed, "form": form}
    )


def campaign(request: HttpRequest, study: Study, pk: int) -> HttpResponseBase:
    shown = get_object_or_404(study.campaigns.select_related("rubric"), pk=pk)
    if request.method == "POST":
        with reporting_errors(request):
            if "rater" in request.POST:
                _change_rater(
                    request,
                    study,
                    get_object_or_404(shown.raters, pk=whole_number(request.POST, "rater")),
                )
            elif posted(request, "action") in ("invite", "enlarge"):
                return _extend(request, study, pk)
            else:
                _change_campaign(request, study, pk)
        return redirect("campaign", study.name, pk)

    made = disagreements.figures_of(request, study, shown)
    if isinstance(made, HttpResponse):
        return made
    # A rater who has come since the figures were worked out is listed once they have been worked out anew.
    summaries = [
        overview.RaterSummary(rater=rater, **made["summaries"][str(rater.pk)])
        for rater in shown.raters.select_related("user").order_by("id")
        if str(rater.pk) in made["summaries"]
    ]
    noted = Turn.objects.filter(
        Q(flagged=True) | ~Q(comment="") | Q(state=Turn.State.SKIPPED), rater__campaign=shown
    )
    context = {
        "study": study,
        "campaign": shown,
        "outdated": made.get("outdated"),
        "built_at": made.get("built_at"),
        "groups": made["groups"],
        "seats": sum(row["seats"] for row in made["groups"]),
        "raters": Paginator(summaries, 100).get_page(request.GET.get("page")),
        "counted": overview.counted_ratings(shown).count(),
        "set_aside": Rating.objects.filter(rater__campaign=shown).tally().items(),
        **disagreements.listed(shown, made["disputes"]),
        "prolific_notes": campaigns.prolific_notes(shown),
        "remarks": noted.exclude(item=None)
        .select_related("rater")
        .order_by("-flagged", "-id")[:50],
        "consent": None if shown.imported else consent_text(shown),
        "prolific_link": invitations.prolific_link(shown) if shown.prolific_token else None,
    }
    return render(request, "site/campaign.html", context)


@require_POST
def rate_myself(request: HttpRequest, study: Study) -> HttpResponseBase:
    with reporting_errors(request):
        number = whole_number(request.POST, "campaign") if "campaign" in request.POST else None
        if (
            number is None
            and "open" not in request.POST
            and not study.campaigns.filter(is_open=True).exists()
        ):
            return render(
                request, "site/own_campaign.html", {"study": study, "items": raters.SMALL_SAMPLE}
            )
        return background.start(request, raters.join_as_rater.request(study, number), _joined)
    return redirect("study", study.name)


@background.presenter
def _joined(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    with reporting_errors(request):
        return redirect("rate", get_object_or_404(Rater, pk=queue.result_of(job)).handle)
    return redirect("study", study.name)


def _extend(request: HttpRequest, study: Study, number: int) -> HttpResponseBase:
    field = "invite" if posted(request, "action") == "invite" else "sample"
    asked = {
        field: whole_number(request.POST, "count"),
        "label": lines_of(posted(request, "labels")),
    }
    extension = CampaignExtension.among(request.POST.dict() | asked)
    return background.start(
        request, campaigns.extend_campaign.request(study, number, extension), _extended
    )


@background.presenter
def _extended(request: HttpRequest, job: Job, study: Study, pk: int) -> HttpResponse:
    form = background.form_of(job)
    with reporting_errors(request):
        extended = queue.result_of(job)
        _show_links(request, study, extended, lines_of(form.get("labels", "")))
        if form.get("action") == "enlarge":
            messages.success(request, f"{extended['added']:,} items were added to the sample.")
    return redirect("campaign", study.name, pk)


def _show_links(
    request: HttpRequest, study: Study, stored: campaigns.OpenedCampaign, labels: list[str]
) -> None:
    opened = campaigns.with_links(acting(request), study, stored)
    label_of = dict(zip(stored["pseudonyms"], labels, strict=False))
    labels = [label_of.get(pseudonym, "") for pseudonym in opened["pseudonyms"]]
    # The campaign's page has its own, current word on Prolific.
    for note in (note for note in opened["notes"] if "Prolific" not in note):
        messages.info(request, note)
    if opened["budget"]:
        messages.info(request, sentences.budget(opened["budget"]))
    if opened["invitations"]:
        messages.success(request, sentences.invitations(opened, labels))


def _change_campaign(request: HttpRequest, study: Study, number: int) -> None:
    actor, action = acting(request), posted(request, "action")
    if action == "add":
        raters.add_rater(actor, study, number, name := posted(request, "username"))
        messages.success(request, f"{name} will find this campaign on their home page.")
    elif action in ("count_as_before", "count_by_the_rule"):
        campaigns.count_as_before(actor, study, number, reverse=action == "count_as_before")
    elif action in ("close", "reopen"):
        campaigns.set_open(actor, study, number, is_open=action == "reopen")
    elif action == "consent":
        campaigns.revise_consent(
            actor,
            study,
            number,
            posted(request, "text"),
            posted(request, "warning"),
            seen_in(request),
        )
    else:
        raise FoilError("That cannot be done to a campaign.")


def _change_rater(request: HttpRequest, study: Study, rater: Rater) -> None:
    actor, action, reason = (
        acting(request),
        posted(request, "action"),
        posted(request, "reason", 500),
    )
    if action == "exclude":
        raters.exclude(actor, study, rater, reason)
    elif action == "include":
        if aside := raters.include(actor, study, rater):
            messages.info(
                request,
                f"{aside:,} of their ratings stay uncounted, since others have filled those seats.",
            )
    elif action in ("revoke", "restore"):
        raters.set_revoked(actor, study, rater, revoked=action == "revoke")
    elif action in ("anonymise", "erase"):
        clearing = raters.withdraw(
            actor, study, rater, erase=action == "erase", confirmed_handle=reason
        )
        in_place.do_if_nobody_else_will(clearing)
    elif action == "label":
        raters.set_label(actor, study, rater, posted(request, "label", 100))
    elif action == "link":
        link = raters.new_link(actor, study, rater)
        messages.success(
            request, f"The new link for {rater.label or rater.pseudonym}, shown only now:\n{link}"
        )
    else:
        raise FoilError("That cannot be done for this rater.")
