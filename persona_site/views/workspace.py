"""Making a study in the browser: from a preset, from a written file, or as a copy.

Each way leads to the editor, where the study file can be changed and previewed before it starts.
"""

from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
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
from persona_site.views.forms import (
    Form,
    actor_of,
    post_data,
    post_files,
    reporting_errors,
    study_name_field,
)


def _preset_choices() -> list[tuple[str, str]]:
    """Return the menu of presets, each with its title."""
    choices = []
    for name in presets.names():
        title = read_document(presets.study_file(name)).data["title"]
        choices.append((name, f"{name}: {title}"))
    return choices


class CopyForm(Form):
    """The name of a study's copy."""

    name = study_name_field()


class PresetForm(Form):
    """A preset, and the few things that most people change in one."""

    preset = forms.ChoiceField(choices=_preset_choices, initial="contrast")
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
        help_text=(
            "Keep only these of the preset's, such as: hispanic. "
            "You can add your own on the next page."
        ),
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

    def __init__(self, allowed_models: list[str], data: QueryDict | None, files: Any) -> None:
        super().__init__(data, files)
        for name in ("models", "judges", "tutors"):
            self.set_choices(name, [(model, model) for model in allowed_models])

    def study_file(self) -> str:
        """Return the text of the preset's study file, with a valid form's choices written in."""
        values = self.submitted
        values["model"] = values["models"]
        values["judge"] = values["judges"]
        values["tutor"] = values["tutors"]
        values["questions"] = uploads.keep_upload(values["file"]) if values["file"] else None
        overrides = overrides_of(StudyOptions.among(values), on_site=True)
        personas = listed(values["personas"])
        return uploads.from_preset(values["preset"], overrides, personas, values["dataset"])


def new(request: HttpRequest) -> HttpResponseBase:
    """Show the form for a preset, or open its study file in the editor."""
    allowed_models = callable_models(actor_of(request))
    form = PresetForm(allowed_models, post_data(request), post_files(request))
    if form.is_valid():
        with reporting_errors(request, form):
            return editor.open_with(request, form.study_file(), None)
    return render(request, "site/new.html", {"form": form, "allowed": allowed_models})


def write(request: HttpRequest, study: Study | None = None) -> HttpResponseBase:
    """Edit a study's file or, with no study, an empty one. An imported study has a form instead."""
    if study and study.is_imported:
        return imported_design.page(request, study)
    if request.method == "POST":
        return editor.act(request, study)
    text = editing.study_file(actor_of(request), study) if study else ""
    return editor.open_with(request, text, study)


def copy(request: HttpRequest, study: Study) -> HttpResponseBase:
    """Ask for a copy's name. Then copy an imported study, or open another's file in the editor."""
    form = CopyForm(post_data(request), initial={"name": f"{study.name[:75]}-copy"})
    if form.is_valid():
        with reporting_errors(request, form):
            name = form.submitted["name"]
            if study.is_imported:
                job_request = editing.copy_imported.request(study, name)
                return background.start(request, job_request, _copied)
            text = editing.study_file(actor_of(request), study, name)
            return editor.open_with(request, text, None)
    return render(request, "site/copy.html", {"study": study, "form": form})


@background.presenter
def _copied(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    """Lead to the copy of an imported study, or show the form again with the error."""
    form = CopyForm(background.form_of(job))
    # A form has its values, and can be given an error, only once it has been cleaned.
    form.is_valid()
    with reporting_errors(request, form):
        # This raises the job's error, if it has one.
        queue.result_of(job)
        return redirect("study", form.submitted["name"])
    return render(request, "site/copy.html", {"study": study, "form": form})
