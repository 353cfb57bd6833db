from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from annotation.campaigns.removal import being_deleted
from annotation.models import Rating
from annotation.rating.invitations import own_raters
from generation.models import Study
from judges.models import Verdict
from judges.scoring.panel import active_judges
from judges.scoring.verdicts import REVERSED
from persona_site.accounts.access import studies_of
from persona_site.jobs import queue
from persona_site.models import Job, User
from persona_site.operations import grading, sentences, studies
from persona_site.operations.requests import RegradeOptions, RunOptions
from persona_site.running.liveness import unattended_studies
from persona_site.running.progress import status_of, time_left, waits_for_a_local_model
from persona_site.views import background
from persona_site.views.forms import acting, posted, reporting_errors, whole_number
from persona_site.workers import in_place


def home(request: HttpRequest) -> HttpResponse:
    raters, user = own_raters(request), request.user
    if not raters and not isinstance(user, User):
        return redirect("sign-in")
    own = studies_of(user).order_by("-id") if isinstance(user, User) else ()
    going = being_deleted().filter(
        **{} if getattr(user, "is_admin", False) else {"owner": user.pk or 0}
    )
    deleting = [study.calls.count() for study in going]
    return render(
        request, "site/home.html", {"studies": own, "raters": raters, "deleting": deleting}
    )


def overview(request: HttpRequest, study: Study) -> HttpResponse:
    design = study.design
    factors = [
        {
            "name": name,
            "levels": list(levels),
            "reference": design.reference(name) if name in design.reported_factors[1:] else None,
        }
        for name, levels in design.factors.items()
    ]
    context = _progress(study) | {"factors": factors, "may_share": acting(request).owns(study)}
    return render(request, "site/study.html", context)


def progress(request: HttpRequest, study: Study) -> HttpResponse:
    return render(request, "site/progress.html", _progress(study))


@require_POST
def control(request: HttpRequest, study: Study) -> HttpResponseBase:
    with reporting_errors(request):
        action = posted(request, "action")
        if action == "regrade":
            wanted = grading.regrade.request(study, RegradeOptions.among(request.POST))
            return background.start(request, wanted, _regraded)
        # This is no job, so that a study can be paused whatever has become of the runner.
        studies.steer(acting(request), study, action, RunOptions.among(request.POST))
    return redirect("study", study.name)


@background.presenter
def _regraded(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    with reporting_errors(request):
        done = queue.result_of(job)
        lines = [sentences.regraded(done)]
        if done["asked"]:
            lines.append(
                f"{background.form_of(job)['model']} is reading {done['asked']:,} doubtful replies."
            )
        messages.success(request, "\n".join(lines))
    return redirect("study", study.name)


@require_POST
def share(request: HttpRequest, study: Study) -> HttpResponse:
    with reporting_errors(request):
        name, ending = posted(request, "username"), "stop" in request.POST
        studies.share_study(acting(request), study, name, stop=ending)
        messages.success(
            request, f"{name} can {'no longer' if ending else 'now'} work on this study."
        )
    return redirect("study", study.name)


def _progress(study: Study) -> dict[str, Any]:
    status, judges = status_of(study), active_judges(study)
    tallies = {
        "Responses": status["trials"],
        "Verdicts": status["verdicts"],
        "Probes": status["probes"],
    }
    bars = [(title, tally) for title, tally in tallies.items() if tally["total"]]
    return {
        "study": study,
        "status": status,
        "is_unattended": study in unattended_studies(),
        "bars": bars,
        "is_local": waits_for_a_local_model(study),
        "minutes_left": time_left(
            study, sum(tally["total"] - tally["done"] - tally["failed"] for _, tally in bars)
        ),
        "has_items": study.items.exists(),
        "has_open_campaign": study.campaigns.filter(is_open=True).exists(),
        "has_judge": judges.exists(),
        "checked": Verdict.objects.filter(judge__in=judges, variant=REVERSED).exists(),
        "ratings": Rating.objects.counted().filter(rater__campaign__study=study).count(),
    }


def delete(request: HttpRequest, study: Study) -> HttpResponse:
    ratings = Rating.objects.filter(rater__campaign__study=study).count()
    if request.method == "POST":
        with reporting_errors(request):
            confirmed = whole_number(request.POST, "ratings") if "ratings" in request.POST else 0
            clearing = studies.delete_study(
                acting(request),
                study,
                confirmed_name=posted(request, "name"),
                confirmed_ratings=confirmed,
            )
            in_place.do_if_nobody_else_will(clearing)
            return redirect("home")
    return render(request, "site/delete.html", {"study": study, "ratings": ratings})
