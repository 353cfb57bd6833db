"""The home page and a study's overview, with the buttons that steer, share and delete a study."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from annotation.campaigns.removal import being_deleted
from annotation.models import Rating
from annotation.rating.invitations import raters_of_visitor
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
from persona_site.running.progress import estimate_minutes_left, status_of, waits_for_a_local_model
from persona_site.views import background
from persona_site.views.forms import actor_of, posted, reporting_errors, whole_number
from persona_site.workers import in_place


def home(request: HttpRequest) -> HttpResponse:
    """List the visitor's studies, and the campaigns in which they rate.

    An invited rater has no account, so this page is open to anyone who is in a campaign.
    """
    raters = raters_of_visitor(request)
    user = request.user
    context: dict[str, Any] = {"raters": raters, "studies": (), "deleting": []}
    if isinstance(user, User):
        deleted_studies = being_deleted() if user.is_admin else being_deleted().filter(owner=user)
        context["studies"] = studies_of(user).order_by("-id")
        # For each study that is being deleted, how many calls are left to remove.
        context["deleting"] = [study.calls.count() for study in deleted_studies]
    elif not raters:
        return redirect("sign-in")
    return render(request, "site/home.html", context)


def overview(request: HttpRequest, study: Study) -> HttpResponse:
    """Show a study's progress, its design, and with whom it is shared."""
    design = study.design
    # The first of the reported factors is the model, which has no reference level.
    compared_factors = design.reported_factors[1:]
    factors = []
    for name, levels in design.factors.items():
        reference = design.reference(name) if name in compared_factors else None
        factors.append({"name": name, "levels": list(levels), "reference": reference})
    context = {"factors": factors, "may_share": actor_of(request).owns(study)}
    return render(request, "site/study.html", _progress_context(study) | context)


def progress(request: HttpRequest, study: Study) -> HttpResponse:
    """Render only the overview's progress, which site.js fetches while the study is running."""
    return render(request, "site/progress.html", _progress_context(study))


@require_POST
def control(request: HttpRequest, study: Study) -> HttpResponseBase:
    """Pause, resume, cancel, retry or regrade a study, as the pressed button asks."""
    with reporting_errors(request):
        action = posted(request, "action")
        if action == "regrade":
            job_request = grading.regrade.request(study, RegradeOptions.among(request.POST))
            return background.start(request, job_request, _regraded)
        # This is no job, so that a study can be paused whatever has become of the runner.
        studies.steer(actor_of(request), study, action, RunOptions.among(request.POST))
    return redirect("study", study.name)


@background.presenter
def _regraded(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    """Lead to the overview, and say what the regrading has changed or why it failed."""
    with reporting_errors(request):
        result = queue.result_of(job)
        lines = [sentences.regraded(result)]
        if result["asked"]:
            model = background.form_of(job)["model"]
            lines.append(f"{model} is reading {result['asked']:,} doubtful replies.")
        messages.success(request, "\n".join(lines))
    return redirect("study", study.name)


@require_POST
def share(request: HttpRequest, study: Study) -> HttpResponse:
    """Let another researcher work on a study, or stop that."""
    with reporting_errors(request):
        username = posted(request, "username")
        is_stopping = "stop" in request.POST
        studies.share_study(actor_of(request), study, username, stop=is_stopping)
        when = "no longer" if is_stopping else "now"
        messages.success(request, f"{username} can {when} work on this study.")
    return redirect("study", study.name)


def delete(request: HttpRequest, study: Study) -> HttpResponse:
    """Ask for a study's name and, if it has ratings, for leave to lose them. Then delete it."""
    rating_count = Rating.objects.filter(rater__campaign__study=study).count()
    if request.method == "POST":
        with reporting_errors(request):
            confirmed_ratings = 0
            if "ratings" in request.POST:
                confirmed_ratings = whole_number(request.POST, "ratings")
            clearing_job = studies.delete_study(
                actor_of(request),
                study,
                confirmed_name=posted(request, "name"),
                confirmed_ratings=confirmed_ratings,
            )
            in_place.do_if_nobody_else_will(clearing_job)
            return redirect("home")
    return render(request, "site/delete.html", {"study": study, "ratings": rating_count})


def _progress_context(study: Study) -> dict[str, Any]:
    """Return how far a study has got, and what is needed to suggest its next step."""
    status = status_of(study)
    judges = active_judges(study)
    tallies = {
        "Responses": status["trials"],
        "Verdicts": status["verdicts"],
        "Probes": status["probes"],
    }
    bars = [(title, tally) for title, tally in tallies.items() if tally["total"]]
    unfinished = sum(tally["total"] - tally["done"] - tally["failed"] for _, tally in bars)
    return {
        "study": study,
        "status": status,
        "is_unattended": study in unattended_studies(),
        "bars": bars,
        "is_local": waits_for_a_local_model(study),
        "minutes_left": estimate_minutes_left(study, unfinished),
        "has_items": study.items.exists(),
        "has_open_campaign": study.campaigns.filter(is_open=True).exists(),
        "has_judge": judges.exists(),
        # Verdicts on a reversed scale are made only by a judge's self-checks.
        "checked": Verdict.objects.filter(judge__in=judges, variant=REVERSED).exists(),
        "ratings": Rating.objects.counted().filter(rater__campaign__study=study).count(),
    }
