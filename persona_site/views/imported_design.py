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
from persona_site.views.forms import Form, post_data, reporting_errors


class DesignForm(Form):
    """What an imported study compares, pairs and rates."""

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
    """Show an imported study's design, or save the changes that were sent."""
    form = _form_for(study, post_data(request))
    if form.is_valid():
        with reporting_errors(request, form):
            job_request = editing.redesign.request(study, ResponsesImport.among(form.submitted))
            return background.start(request, job_request, _redesigned)
    return _render_design(request, study, form)


@background.presenter
def _redesigned(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    """Lead to the study whose design was saved, or show the form again with the error."""
    form = _form_for(study, background.form_of(job))
    # A form can be given an error only once it has been cleaned.
    form.is_valid()
    with reporting_errors(request, form):
        # This raises the job's error, if it has one.
        queue.result_of(job)
        messages.success(request, "The design is saved.")
        return redirect("study", study.name)
    return _render_design(request, study, form)


def _form_for(study: Study, data: QueryDict | None) -> DesignForm:
    """Return the form, which starts out with the study's present design."""
    design = study.design
    initial = {
        "compare": ", ".join(f"{factor}={level}" for factor, level in design.compare.items()),
        "group": design.group,
        "pair": f"{design.pairs.vary}={','.join(design.pairs.levels)}" if design.pairs else "",
    }
    return DesignForm(data, initial=initial)


def _render_design(request: HttpRequest, study: Study, form: DesignForm) -> HttpResponse:
    """Render the form, below the factors and levels that it can name."""
    factors = {
        name: list(levels) for name, levels in study.design.factors.items() if name != MODEL_FACTOR
    }
    context = {"study": study, "form": form, "factors": factors}
    return render(request, "site/imported_design.html", context)
