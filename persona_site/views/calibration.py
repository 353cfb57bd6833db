from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from annotation.campaigns.lifecycle import newest_open
from generation.models import Study
from judges.calibration.study import asked_of_raters
from judges.models import Judge
from judges.scoring import panel
from judges.scoring.frames import criterion_named
from persona_core.errors import FoilError
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations import campaigns, pages, sentences
from persona_site.operations.gate import callable_models
from persona_site.operations.judging import change_judges
from persona_site.operations.requests import JudgeOptions, StudyCalibrationOptions
from persona_site.views import background
from persona_site.views.forms import acting, posted, reporting_errors
from persona_site.views.page_cache import cached_page, figures
from persona_site.views.wording import in_site_words


def page(request: HttpRequest, study: Study) -> HttpResponse:
    context: dict[str, Any] = {
        "study": study,
        "rubrics": [part for whole in panel.rubrics_in_use(study) for part in whole.parts],
    }
    try:
        options = _options(request.GET)
        rubric, place = criterion_named(study, options.rubric, options.criterion)

        # However the page was asked for, the same choices are the same job.
        choices = options.model_dump() | {
            "rubric": rubric.key,
            "criterion": rubric.parts[place].spec.criterion_name,
        }
        wanted = pages.calibration_page.request(study, StudyCalibrationOptions.of(**choices))
        made = cached_page(request, study, wanted)
        if isinstance(made, HttpResponse):
            return made
    except FoilError as error:
        return render(
            request, "site/calibration.html", context | {"problem": in_site_words(error.message)}
        )
    context |= {
        "rubric": rubric.parts[place],
        "whole": rubric,
        "asked": asked_of_raters(list(study.campaigns.filter(rubric=rubric))),
        "more": sum(plan["more"] for plan in made["plan"].values()),
        "campaign": newest_open(study, rubric, made["variant"]),
        "models": callable_models(acting(request), study),
    }
    return render(request, "site/calibration.html", options.model_dump() | context | made)


@require_POST
def act(request: HttpRequest, study: Study) -> HttpResponseBase:
    with reporting_errors(request):
        action = posted(request, "action")
        if action == "enlarge":
            wanted = campaigns.enlarge_as_planned.request(study, _options(request.POST))
            return background.start(request, wanted, _enlarged)
        form = request.POST.dict()
        asked = (
            {"check": form.get("check") or True}
            if action == "check"
            else {"judge": [posted(request, "model")]}
        )
        wanted = change_judges.request(study, JudgeOptions.among(form | asked))
        return background.start(request, wanted, _changed_judges)
    return redirect("calibration", study.name)


@background.presenter
def _enlarged(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    with reporting_errors(request):
        enlarged = queue.result_of(job)
        messages.success(request, f"{enlarged['added']:,} items were added to the sample.")
        return redirect("campaign", study.name, enlarged["campaign"])
    return redirect("calibration", study.name)


@background.presenter
def _changed_judges(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    with reporting_errors(request):
        messages.success(request, sentences.judging(queue.result_of(job)))
        return redirect("study", study.name)
    return redirect("calibration", study.name)


def judge(request: HttpRequest, study: Study, pk: int) -> HttpResponseBase:
    chosen = get_object_or_404(panel.active_judges(study), pk=pk)
    if request.method == "POST":
        with reporting_errors(request):
            if "retire" in request.POST:
                options = JudgeOptions.of(retire=chosen.name)
            else:
                options = JudgeOptions.of(
                    revise=chosen.name,
                    criterion=chosen.rubric.spec.criterion_name,
                    prompt=posted(request, "prompt"),
                    example=request.POST.getlist("example"),
                    drop_example=request.POST.getlist("drop_example"),
                )
            return background.start(request, change_judges.request(study, options), _changed_judge)
    return _judge_page(request, study, chosen, request.POST)


@background.presenter
def _changed_judge(request: HttpRequest, job: Job, study: Study, pk: int) -> HttpResponse:
    form = background.form_of(job)
    with reporting_errors(request):
        said = sentences.judging(queue.result_of(job))
        if "retire" in form:
            return redirect("calibration", study.name)
        messages.success(request, f"{said} Calibration will rank it on the held-out questions.")
        return redirect("study", study.name)
    return _judge_page(request, study, get_object_or_404(panel.active_judges(study), pk=pk), form)


def _judge_page(request: HttpRequest, study: Study, chosen: Judge, form: QueryDict) -> HttpResponse:
    made = figures(request, study, pages.judge_disagreements, chosen)
    if isinstance(made, HttpResponse):
        return made
    prompt = form.get("prompt", (chosen.definition or {}).get("prompt"))
    return render(
        request, "site/judge.html", made | {"study": study, "judge": chosen, "prompt": prompt}
    )


def _options(values: Any) -> StudyCalibrationOptions:
    """An empty `text` asks for the text as it is."""
    return StudyCalibrationOptions.among(
        values.dict() | ({"text": "unmasked"} if values.get("text") == "" else {})
    )
