"""What only an admin does for a campaign's raters: paying them, and removing their data.

A person has one `Rater` row, called a place, in each campaign that they joined.
"""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header

from annotation.campaigns import payments
from annotation.campaigns.withdrawal import possible_other_places
from annotation.models import Rater, Rating
from generation.models import Study
from persona_core.errors import FoilError
from persona_site.operations import raters
from persona_site.views.forms import Form, actor_of, posted, reporting_errors
from persona_site.workers import in_place


class BonusForm(Form):
    """The figures from which each Prolific participant's bonus is worked out."""

    hourly = forms.FloatField(label="Pay per hour", min_value=0, max_value=10_000)
    reward = forms.FloatField(
        label="The study's reward on Prolific", min_value=0, max_value=100_000
    )


def pay(request: HttpRequest, study: Study, pk: int) -> HttpResponse:
    """Show whom to approve on Prolific and the bonuses that are due, or send one of those lists."""
    campaign = get_object_or_404(study.campaigns, pk=pk, imported=False)
    submissions = raters.submissions(actor_of(request), study, pk)
    form = BonusForm(request.GET if "hourly" in request.GET else None)
    lists = {"approve": payments.approval_list(submissions)}
    if form.is_valid():
        lists["bonus"] = payments.bonus_list(submissions, **form.submitted)

    list_name = request.GET.get("download")
    if list_name in lists:
        file_name = f"{study.name}-campaign-{pk}-{list_name}.txt"
        headers = {"Content-Disposition": content_disposition_header(True, file_name)}
        return HttpResponse(lists[list_name], "text/plain", headers=headers)
    context = {"study": study, "campaign": campaign, "submissions": submissions, "form": form}
    return render(request, "site/pay.html", context | lists)


def withdrawal(request: HttpRequest, study: Study, pk: int, number: int) -> HttpResponse:
    """Say what withdrawing a rater would remove, or withdraw them once that is confirmed.

    `pk` is the campaign's id, and `number` the rater's.
    """
    rater = get_object_or_404(Rater, campaign__study=study, campaign=pk, pk=number)
    look_alikes = possible_other_places(rater)
    if request.method == "POST":
        with reporting_errors(request):
            _withdraw(request, study, rater)
            # Their name is gone now, so nothing else would lead to these.
            for other in look_alikes:
                campaign = f"campaign {other.campaign_id} of {other.campaign.study.name}"
                warning = "may be the same person, and was not withdrawn"
                messages.info(request, f"{other.pseudonym} in {campaign} {warning}.")
            return redirect("campaign", study.name, pk)
    places = rater.places()
    context = {
        "study": study,
        "rater": rater,
        "ratings": Rating.objects.filter(rater__in=places).count(),
        "other_places": places.exclude(pk=rater.pk),
        "elsewhere": look_alikes,
    }
    return render(request, "site/withdrawal.html", context)


def _withdraw(request: HttpRequest, study: Study, rater: Rater) -> None:
    """Anonymise or erase a rater, as the form asks."""
    action = posted(request, "action")
    if action not in ("anonymise", "erase"):
        raise FoilError("Nothing was changed. Choose whether to anonymise or to erase.")
    clearing_job = raters.withdraw(
        actor_of(request),
        study,
        rater,
        erase=action == "erase",
        confirmed_handle=posted(request, "reason"),
    )
    in_place.do_if_nobody_else_will(clearing_job)
    messages.success(
        request, f"The rater was {action}d. Foil clears what they left from its files next."
    )
