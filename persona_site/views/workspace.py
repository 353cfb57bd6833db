"""Making a study in the browser: a form fills in a preset, and its file can then be edited and previewed."""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from generation.models import Study
from persona_core.documents import read_document
from persona_core.tables.hub import NAMED_SETS
from persona_site import presets
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations import editing, uploads
from persona_site.operations.gate import callable_models
from persona_site.operations.requests import StudyOptions
from persona_site.operations.sources import overrides_of
from persona_site.operations.typed import listed
from persona_site.views import background, editor, imported_design
from persona_site.views.forms import Form, acting, reporting_errors, study_name_field


def _presets() -> list[tuple[str, str]]:
    return [
        (name, f"{name}: {read_document(presets.study_file(name)).data['title']}")
        for name in presets.names()
    ]


class CopyForm(Form):
    name = study_name_field()


class PresetForm(Form):
    preset = forms.ChoiceField(choices=_presets, initial="contrast")
    name = study_name_field()
    models = forms.MultipleChoiceField(widget=forms.CheckboxSelectMultiple)
    judges = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="For presets with a rubric. With none, the first model judges.",
    )
    tutors = forms.MultipleChoiceField(
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="For tutoring. With none, the tutor is scripted.",
    )
    parameters = forms.CharField(
        required=False,
        widget=forms.Textarea({"rows": 2}),
        help_text="More to send to the models, one to a line, such as: reasoning_effort=low",
    )
    personas = forms.CharField(
        required=False,
        help_text="Keep only these of the preset's, such as: hispanic. You can add your own on the next page.",
    )
    dataset = forms.ChoiceField(
        label="Questions",
        required=False,
        choices=[("", "The preset's own"), *((name, name) for name in NAMED_SETS)],
    )
    limit = forms.IntegerField(
        label="How many questions", required=False, help_text="Leave empty for the preset's sample."
    )
    file = forms.FileField(
        label="Or your own questions",
        required=False,
        help_text="A table with the columns question and answer.",
    )

    def __init__(self, allowed: list[str], *sent: Any) -> None:
        super().__init__(*sent)
        for name in ("models", "judges", "tutors"):
            self.fields[name].choices = [(model, model) for model in allowed]  # type: ignore[attr-defined]

    def study_file(self) -> str:
        given = self.given
        questions = uploads.keep_upload(given["file"]) if given["file"] else None
        options = StudyOptions.among(
            given
            | {
                "model": given["models"],
                "judge": given["judges"],
                "tutor": given["tutors"],
                "questions": questions,
            }
        )
        return uploads.from_preset(
            given["preset"],
            overrides_of(options, on_site=True),
            listed(given["personas"]),
            given["dataset"],
        )


def new(request: HttpRequest) -> HttpResponseBase:
    allowed = callable_models(acting(request))
    form = PresetForm(allowed, *((request.POST, request.FILES) if request.method == "POST" else ()))
    if form.is_valid():
        with reporting_errors(request, form):
            return editor.open_with(request, form.study_file(), None)
    return render(request, "site/new.html", {"form": form, "allowed": allowed})


def write(request: HttpRequest, study: Study | None = None) -> HttpResponseBase:
    if study and study.is_imported:
        return imported_design.page(request, study)
    if request.method == "POST":
        return editor.act(request, study)
    return editor.open_with(
        request, editing.study_file(acting(request), study) if study else "", study
    )


def copy(request: HttpRequest, study: Study) -> HttpResponseBase:
    form = CopyForm(
        request.POST if request.method == "POST" else None,
        initial={"name": f"{study.name[:75]}-copy"},
    )
    if form.is_valid():
        with reporting_errors(request, form):
            name = form.given["name"]
            if study.is_imported:
                return background.start(
                    request, editing.copy_imported.request(study, name), _copied
                )
            return editor.open_with(request, editing.study_file(acting(request), study, name), None)
    return render(request, "site/copy.html", {"study": study, "form": form})


@background.presenter
def _copied(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    form = CopyForm(background.form_of(job))
    form.is_valid()
    with reporting_errors(request, form):
        queue.result_of(job)
        return redirect("study", form.given["name"])
    return render(request, "site/copy.html", {"study": study, "form": form})
