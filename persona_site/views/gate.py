"""The page that holds a study's gaps to a margin."""

from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render

from generation.models import Study
from persona_core.errors import FoilError
from persona_reports.gate.showing import gate_sheet
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations import results
from persona_site.operations.requests import GateOptions
from persona_site.views import background
from persona_site.views.reports import chosen_earlier_study, other_study_names
from persona_site.views.wording import SiteWording, in_site_words


def page(request: HttpRequest, study: Study) -> HttpResponseBase:
    """Ask for a margin and, once there is one, start the job that decides."""
    chosen_earlier_study(request)
    chosen = {name: request.GET.get(name, "") for name in GateOptions.model_fields}
    if not chosen["margin"]:
        return _render(request, study, chosen)
    try:
        options = GateOptions.among(chosen)
    except FoilError as error:
        return _render(request, study, chosen | {"problem": in_site_words(error.message)}, 400)
    job_request = results.gate_gaps.request(study, options)
    return background.start(request, job_request, _verdict, form=None, **chosen)


@background.presenter
def _verdict(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    """Show the verdict that a job has reached, or why it reached none."""
    context = background.notes_of(job)
    try:
        gate = SiteWording().apply(queue.result_of(job))
    except queue.JobFailed as failure:
        status = 500 if failure.code == queue.JobBroke.code else 400
        context["problem"] = in_site_words(failure.message)
        return _render(request, study, context, status)
    return _render(request, study, context | {"gate": gate, "sheet": gate_sheet(gate)})


def _render(
    request: HttpRequest, study: Study, context: dict[str, Any], status: int = 200
) -> HttpResponse:
    context = context | {"study": study, "others": other_study_names(request, study)}
    return render(request, "site/gate.html", context, status=status)
