"""The Calibration page, which compares judges with people, and the page of one judge."""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from annotation.campaigns.lifecycle import newest_open
from generation.models import Study
from judges.calibration.study import questions_asked_of_raters
from judges.defaults import SELF_CHECK_ITEMS
from judges.models import Judge
from judges.scoring import panel
from persona_core.errors import FoilError
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations import campaigns, downloads, pages, results, sentences
from persona_site.operations.gate import callable_models
from persona_site.operations.judging import change_judges
from persona_site.operations.requests import JudgeOptions, StudyCalibrationOptions
from persona_site.views import background, page_cache
from persona_site.views.forms import actor_of, posted, reporting_errors
from persona_site.views.wording import in_site_words


def page(request: HttpRequest, study: Study) -> HttpResponse:
    """Show how well the judges agree with the raters, on the criterion that the query chooses."""
    criteria = []
    for rubric_in_use in panel.rubrics_in_use(study):
        criteria.extend(rubric_in_use.parts)
    context: dict[str, Any] = {"study": study, "rubrics": criteria}
    try:
        options = _calibration_options(request.GET)
        rubric, place = results.criterion_to_calibrate(study, options.rubric, options.criterion)
        criterion = rubric.parts[place]

        # However the page was asked for, the same choices are the same job.
        choices = options.model_dump()
        choices["rubric"] = rubric.key
        choices["criterion"] = criterion.spec.criterion_name
        job_request = pages.calibration_page.request(study, StudyCalibrationOptions.of(**choices))
        calibration = page_cache.cached_page(request, study, job_request)
    except FoilError as error:
        context["problem"] = in_site_words(error.message)
        return render(request, "site/calibration.html", context)
    if isinstance(calibration, HttpResponse):
        # The figures are still being worked out, and this is the page that waits for them.
        return calibration

    context |= {
        "rubric": criterion,
        "whole": rubric,
        # The questions about themselves that raters have answered, by which they can be compared.
        "asked": questions_asked_of_raters(list(study.campaigns.filter(rubric=rubric))),
        # How many more items need rating.
        "more": sum(group_plan["more"] for group_plan in calibration["plan"].values()),
        "campaign": newest_open(study, rubric, calibration["variant"]),
        "models": callable_models(actor_of(request), study),
        "check_items": SELF_CHECK_ITEMS,
    }
    if calibration.get("check_cost"):
        context["cost_of_checks"] = sentences.self_check_cost(calibration["check_cost"])
    return render(request, "site/calibration.html", options.model_dump() | context | calibration)


def download(request: HttpRequest, study: Study) -> HttpResponseBase:
    """Send the calibration's page, JSON, tables and charts as a zip file."""
    with reporting_errors(request):
        job_request = downloads.calibration_zip.request(study, _calibration_options(request.GET))
        return background.start(request, job_request, background.download)
    return redirect("calibration", study.name)


@require_POST
def act(request: HttpRequest, study: Study) -> HttpResponseBase:
    """Enlarge a campaign as the page has planned, price or run the self-checks, or add a judge."""
    with reporting_errors(request):
        action = posted(request, "action")
        if action == "enlarge":
            options = _calibration_options(request.POST)
            job_request = campaigns.enlarge_as_planned.request(study, options)
            return background.start(request, job_request, _enlarged)

        fields: dict[str, Any] = request.POST.dict()
        if action in ("check", "price"):
            fields["dry_run"] = action == "price"
            # With no number of items, the self-checks take their usual number.
            fields["check"] = fields.get("check") or True
        else:
            fields["judge"] = [posted(request, "model")]
        job_request = change_judges.request(study, JudgeOptions.among(fields))
        return background.start(request, job_request, _changed_judges)
    return redirect("calibration", study.name)


@background.presenter
def _enlarged(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    """Lead to the campaign that was enlarged, or back to the Calibration page with the error."""
    with reporting_errors(request):
        enlarged = queue.result_of(job)
        messages.success(request, f"{enlarged['added']:,} items were added to the sample.")
        return redirect("campaign", study.name, enlarged["campaign"])
    return redirect("calibration", study.name)


@background.presenter
def _changed_judges(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    """Lead to the progress of the judges' new calls, or else back to the Calibration page."""
    with reporting_errors(request):
        changed = queue.result_of(job)
        messages.success(request, sentences.judging(changed))
        if changed["added"] or changed["checked"]:
            return redirect("study", study.name)
    return redirect("calibration", study.name)


def judge_page(request: HttpRequest, study: Study, pk: int) -> HttpResponseBase:
    """Show where a judge disagrees most with the raters, or revise or retire it."""
    judge = get_object_or_404(panel.active_judges(study), pk=pk)
    if request.method == "POST":
        with reporting_errors(request):
            job_request = change_judges.request(study, _posted_change(request, judge))
            return background.start(request, job_request, _changed_judge)
    return _render_judge(request, study, judge, request.POST)


def _posted_change(request: HttpRequest, judge: Judge) -> JudgeOptions:
    """Return the options that retire a judge or make a new version of it, as the form asks."""
    if "retire" in request.POST:
        return JudgeOptions.of(retire=judge.name)
    return JudgeOptions.of(
        revise=judge.name,
        criterion=judge.rubric.spec.criterion_name,
        prompt=posted(request, "prompt"),
        example=request.POST.getlist("example"),
        drop_example=request.POST.getlist("drop_example"),
    )


@background.presenter
def _changed_judge(request: HttpRequest, job: Job, study: Study, pk: int) -> HttpResponse:
    """Lead on from a judge that was retired or revised, or show its form again with the error."""
    form = background.form_of(job)
    with reporting_errors(request):
        summary = sentences.judging(queue.result_of(job))
        if "retire" in form:
            return redirect("calibration", study.name)
        messages.success(request, f"{summary} Calibration will rank it on the held-out questions.")
        return redirect("study", study.name)
    judge = get_object_or_404(panel.active_judges(study), pk=pk)
    return _render_judge(request, study, judge, form)


def _render_judge(
    request: HttpRequest, study: Study, judge: Judge, form: QueryDict
) -> HttpResponse:
    """Render a judge's page, keeping any prompt that was typed into `form`."""
    figures = page_cache.figures(request, study, pages.judge_disagreements, judge)
    if isinstance(figures, HttpResponse):
        # The figures are still being worked out, and this is the page that waits for them.
        return figures
    stored_prompt = (judge.definition or {}).get("prompt")
    context = {"study": study, "judge": judge, "prompt": form.get("prompt", stored_prompt)}
    return render(request, "site/judge.html", figures | context)


def _calibration_options(fields: QueryDict) -> StudyCalibrationOptions:
    """Read a calibration's options from a query or a form. An empty `text` means unmasked text."""
    values = fields.dict()
    if values.get("text") == "":
        values["text"] = "unmasked"
    return StudyCalibrationOptions.among(values)
