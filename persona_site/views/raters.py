"""What only an admin does for a campaign's raters: paying them, and removing their data."""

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
from persona_site.views.forms import Form, acting, posted, reporting_errors
from persona_site.workers import in_place


class BonusForm(Form):
    hourly = forms.FloatField(label="Pay per hour", min_value=0, max_value=10_000)
    reward = forms.FloatField(
        label="The study's reward on Prolific", min_value=0, max_value=100_000
    )


def pay(request: HttpRequest, study: Study, pk: int) -> HttpResponse:
    campaign = get_object_or_404(study.campaigns, pk=pk, imported=False)
    listed, form = (
        raters.submissions(acting(request), study, pk),
        BonusForm(request.GET if "hourly" in request.GET else None),
    )
    lists = {"approve": payments.approval_list(listed)}
    if form.is_valid():
        lists["bonus"] = payments.bonus_list(listed, **form.given)
    if (name := request.GET.get("download")) in lists:
        disposition = content_disposition_header(True, f"{study.name}-campaign-{pk}-{name}.txt")
        return HttpResponse(lists[name], "text/plain", headers={"Content-Disposition": disposition})
    context = {"study": study, "campaign": campaign, "submissions": listed, "form": form}
    return render(request, "site/pay.html", context | lists)


def withdrawal(request: HttpRequest, study: Study, pk: int, number: int) -> HttpResponse:
    rater = get_object_or_404(Rater, campaign__study=study, campaign=pk, pk=number)
    look_alikes = possible_other_places(rater)
    if request.method == "POST":
        with reporting_errors(request):
            if (action := posted(request, "action")) not in ("anonymise", "erase"):
                raise FoilError("Nothing was changed. Choose whether to anonymise or to erase.")
            clearing = raters.withdraw(
                acting(request),
                study,
                rater,
                erase=action == "erase",
                confirmed_handle=posted(request, "reason"),
            )
            in_place.do_if_nobody_else_will(clearing)
            messages.success(
                request, f"The rater was {action}d. Foil clears what they left from its files next."
            )
            # Their name is gone now, so nothing else would lead to these.
            for other in look_alikes:
                where = f"campaign {other.campaign_id} of {other.campaign.study.name}"
                messages.info(
                    request,
                    f"{other.pseudonym} in {where} may be the same person, and was not withdrawn.",
                )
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
