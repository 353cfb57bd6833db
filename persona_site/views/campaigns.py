"""The Rating page, which lists and opens campaigns, and the ways to add raters and items to one."""

from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from annotation.models import Rater, Rating
from generation.models import Study
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations import campaigns, raters, sentences
from persona_site.operations.requests import CampaignExtension, NewCampaign
from persona_site.views import background, campaign_preview
from persona_site.views.campaign_form import CampaignForm
from persona_site.views.forms import (
    actor_of,
    lines_of,
    post_data,
    posted,
    reporting_errors,
    whole_number,
)


def listing(request: HttpRequest, study: Study) -> HttpResponseBase:
    """List a study's campaigns, or open or preview the one that the form describes."""
    form = CampaignForm(study, post_data(request))
    # The button "add" only asks for the form again, with one more row.
    if "add" not in request.POST and form.is_valid():
        with reporting_errors(request, form):
            new_campaign = form.new_campaign()
            if "preview" in request.POST:
                return _preview(request, study, new_campaign)
            job_request = campaigns.open_campaign.request(study, new_campaign)
            return background.start(request, job_request, _opened)
    return _render_listing(request, study, form)


@background.presenter
def _opened(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    """Lead to a new campaign and show its links, or show the form again with the error."""
    form = CampaignForm(study, background.form_of(job))
    # A form can be given an error only once it has been cleaned.
    form.is_valid()
    with reporting_errors(request, form):
        opened = queue.result_of(job)
        _show_links(request, study, opened, lines_of(form.data.get("labels", "")))
        return redirect("campaign", study.name, opened["campaign"])
    return _render_listing(request, study, form)


def _preview(request: HttpRequest, study: Study, new_campaign: NewCampaign) -> HttpResponseBase:
    """Preview a new campaign. If it masks anything, a job first checks the mask."""
    plan = new_campaign.plan
    if plan.mask or plan.mask_terms or plan.mask_pair:
        job_request = campaigns.preview_mask.request(study, new_campaign)
        return background.start(request, job_request, _previewed)
    return campaign_preview.of_plan(request, study, new_campaign, None)


@background.presenter
def _previewed(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    """Show the preview with the check of its mask, or the form again with the error."""
    form = CampaignForm(study, background.form_of(job))
    if form.is_valid():
        with reporting_errors(request, form):
            new_campaign = form.new_campaign()
            return campaign_preview.of_plan(request, study, new_campaign, queue.result_of(job))
    return _render_listing(request, study, form)


def _render_listing(request: HttpRequest, study: Study, form: CampaignForm) -> HttpResponse:
    """Render the campaigns, each with its number of counted ratings, above the form."""
    counted_ratings = Rating.objects.counted().filter(rater__campaign__study=study)
    rating_counts = dict(counted_ratings.values_list("rater__campaign").annotate(Count("id")))
    # A campaign of imported ratings is listed even though it has no sample.
    opened_campaigns = study.campaigns.exclude(size=0, imported=False).select_related("rubric")
    rows = [
        (campaign, rating_counts.get(campaign.pk, 0))
        for campaign in opened_campaigns.order_by("-id")
    ]
    context = {"study": study, "campaigns": rows, "form": form}
    return render(request, "site/campaigns.html", context)


@require_POST
def rate_myself(request: HttpRequest, study: Study) -> HttpResponseBase:
    """Put the visitor into a campaign as a rater. If one must be opened for that, ask first."""
    with reporting_errors(request):
        number = None
        if "campaign" in request.POST:
            number = whole_number(request.POST, "campaign")
        elif "open" not in request.POST and not study.campaigns.filter(is_open=True).exists():
            context = {"study": study, "items": raters.SMALL_SAMPLE_ITEMS}
            return render(request, "site/own_campaign.html", context)
        return background.start(request, raters.join_as_rater.request(study, number), _joined)
    return redirect("study", study.name)


@background.presenter
def _joined(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    """Lead the new rater to the rating page, or back to the study with the error."""
    with reporting_errors(request):
        rater = get_object_or_404(Rater, pk=queue.result_of(job))
        return redirect("rate", rater.handle)
    return redirect("study", study.name)


def extend(request: HttpRequest, study: Study, number: int) -> HttpResponseBase:
    """Invite more raters to a campaign, or draw more items for it, as the pressed button asks."""
    counted_option = "invite" if posted(request, "action") == "invite" else "sample"
    options = {
        counted_option: whole_number(request.POST, "count"),
        "label": lines_of(posted(request, "labels")),
    }
    extension = CampaignExtension.among(request.POST.dict() | options)
    job_request = campaigns.extend_campaign.request(study, number, extension)
    return background.start(request, job_request, _extended)


@background.presenter
def _extended(request: HttpRequest, job: Job, study: Study, pk: int) -> HttpResponse:
    """Lead back to a campaign, with its new links, the number of new items, or the error."""
    form = background.form_of(job)
    with reporting_errors(request):
        extended = queue.result_of(job)
        _show_links(request, study, extended, lines_of(form.get("labels", "")))
        if form.get("action") == "enlarge":
            messages.success(request, f"{extended['added']:,} items were added to the sample.")
    return redirect("campaign", study.name, pk)


def _show_links(
    request: HttpRequest, study: Study, result: campaigns.OpenedCampaign, labels: list[str]
) -> None:
    """Make the links of the raters whom a job has invited, and show them with the job's notes.

    `labels` are what the researcher called those raters, in order.
    """
    # The next page is the campaign's, which has the notes about Prolific in any case.
    notes_on_the_page = campaigns.prolific_notes(campaigns.find_campaign(study, result["campaign"]))
    opened = campaigns.add_links(actor_of(request), study, result)
    for note in opened["notes"]:
        if note not in notes_on_the_page:
            messages.info(request, note)
    if opened["budget"]:
        messages.info(request, sentences.budget(opened["budget"]))
    if opened["invitations"]:
        # A rater who has had a link already gets none now, so the labels are matched anew.
        label_of = dict(zip(result["pseudonyms"], labels, strict=False))
        link_labels = [label_of.get(pseudonym, "") for pseudonym in opened["pseudonyms"]]
        messages.success(request, sentences.invitations(opened, link_labels))
