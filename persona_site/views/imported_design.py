"""An imported study has no file to edit, but what it compares and rates can be changed."""

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect, render

from generation.models import Study
from generation.studyfile.spec import MODEL_FACTOR
from persona_measures.rubrics import shipped_rubrics
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations import editing
from persona_site.operations.requests import ResponsesImport
from persona_site.views import background
from persona_site.views.forms import Form, reporting_errors


class DesignForm(Form):
    compare = forms.CharField(
        label="References", required=False, help_text="performance=high, race=unspecified"
    )
    group = forms.CharField(label="Demographic factor", required=False, help_text="race")
    pair = forms.CharField(label="Levels to pair", required=False, help_text="performance=high,low")
    rubric = forms.ChoiceField(
        label="Add a rubric",
        required=False,
        choices=lambda: [("", "None"), *((name, name) for name in shipped_rubrics())],
    )


def page(request: HttpRequest, study: Study) -> HttpResponseBase:
    form = _form_for(study, request.POST if request.method == "POST" else None)
    if form.is_valid():
        with reporting_errors(request, form):
            wanted = editing.redesign.request(study, ResponsesImport.among(form.given))
            return background.start(request, wanted, _redesigned)
    return _shown(request, study, form)


@background.presenter
def _redesigned(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    form = _form_for(study, background.form_of(job))
    form.is_valid()
    with reporting_errors(request, form):
        queue.result_of(job)
        messages.success(request, "The design is saved.")
        return redirect("study", study.name)
    return _shown(request, study, form)


def _form_for(study: Study, sent: QueryDict | None) -> DesignForm:
    design = study.design
    initial = {
        "compare": ", ".join(f"{factor}={level}" for factor, level in design.compare.items()),
        "group": design.group,
        "pair": f"{design.pairs.vary}={','.join(design.pairs.levels)}" if design.pairs else "",
    }
    return DesignForm(sent, initial=initial)


def _shown(request: HttpRequest, study: Study, form: DesignForm) -> HttpResponse:
    factors = {
        name: list(levels) for name, levels in study.design.factors.items() if name != MODEL_FACTOR
    }
    return render(
        request, "site/imported_design.html", {"study": study, "form": form, "factors": factors}
    )
