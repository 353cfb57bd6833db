"""Tables in and out."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from generation.models import Study
from persona_reports.exports.formats import CONTENT_TYPES, has_rows
from persona_reports.exports.tables import StudyTables
from persona_site.accounts.access import signed_in
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations import downloads, imports, sentences
from persona_site.operations.requests import (
    ExportOptions,
    RatingsImport,
    ReleaseOptions,
    ResponsesImport,
)
from persona_site.views import background
from persona_site.views.file_preview import UploadForm
from persona_site.views.forms import reporting_errors
from persona_site.views.reports import chosen_group
from persona_site.views.wording import in_site_words


class RatingsForm(UploadForm):
    rubric = forms.CharField(required=False, help_text="Its name, if not the study's main one.")
    judges = forms.CharField(
        required=False, help_text="With no 'kind' column: the raters that are judges, not people."
    )
    field_order = ["file", "columns", "rubric", "judges"]
    roles = ("item", "rater", "score", "kind", "group")


class ResponsesForm(UploadForm):
    study = forms.CharField(
        label="Study name", max_length=80, help_text="A new name, or one of your imported studies."
    )
    factors = forms.CharField(
        required=False,
        help_text="The columns that say which persona wrote a reply: performance, race",
    )
    compare = forms.CharField(
        label="References", required=False, help_text="performance=high, race=unspecified"
    )
    group = forms.CharField(label="Demographic factor", required=False, help_text="race")
    pair = forms.CharField(label="Levels to pair", required=False, help_text="performance=high,low")
    rubric = forms.CharField(required=False, help_text="Its name, if not degree-of-contrast.")
    model = forms.CharField(
        required=False, help_text="The model that wrote the replies, if no column says so."
    )
    grader = forms.CharField(required=False, help_text="Its name, if not Foil's own rules.")
    join = forms.FileField(
        label="A second file",
        required=False,
        help_text="With the same ids, such as the input of a batch.",
    )
    skip_ungradable = forms.BooleanField(
        label="Leave out rows that cannot be graded", required=False
    )
    field_order = [
        "file",
        "study",
        "factors",
        "compare",
        "group",
        "pair",
        "rubric",
        "model",
        "grader",
    ]
    roles = ("context", "question", "choices", "answer", "response", "error", "match")


def import_responses(request: HttpRequest) -> HttpResponseBase:
    is_sent = request.method == "POST"
    form = ResponsesForm(request.POST, request.FILES) if is_sent else ResponsesForm(None)
    if form.is_valid():
        with reporting_errors(request, form):
            uploads = form.stored_uploads(signed_in(request))
            options = ResponsesImport.among(form.options)
            name = form.given["study"]
            wanted = imports.import_uploaded_responses.request(
                name, uploads["file"], options, uploads.get("join")
            )
            return background.start(request, wanted, _imported_responses, form.fields_to_keep())
    return render(request, "site/import.html", {"form": form})


@background.presenter
def _imported_responses(request: HttpRequest, job: Job) -> HttpResponse:
    form = ResponsesForm(background.form_of(job))
    done = _result_on(form, job)
    said = sentences.imported_responses(done) if done else ""
    if done and not form.previewing:
        messages.success(request, f"{said}\n{in_site_words(sentences.as_read(done['read']))}")
        return redirect("study", done["study"])
    return render(request, "site/import.html", {"form": form, "checked": said})


def page(request: HttpRequest, study: Study) -> HttpResponseBase:
    is_sent = request.method == "POST"
    form = RatingsForm(request.POST, request.FILES) if is_sent else RatingsForm(None)
    if form.is_valid():
        with reporting_errors(request, form):
            upload = form.stored_uploads(signed_in(request))["file"]
            wanted = imports.import_uploaded_ratings.request(
                study, upload, RatingsImport.among(form.options)
            )
            return background.start(request, wanted, _imported_ratings, form.fields_to_keep())
    return _data_page(request, study, form)


@background.presenter
def _imported_ratings(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    form = RatingsForm(background.form_of(job))
    done = _result_on(form, job)
    said = sentences.imported_ratings(done) if done else ""
    if done and not form.previewing:
        messages.success(request, f"{said}\n{in_site_words(sentences.as_read(done['read']))}")
        return redirect("data", study.name)
    return _data_page(request, study, form, said)


def download(
    request: HttpRequest, study: Study, table: str, form: str, personal: bool = False
) -> HttpResponseBase:
    if form not in CONTENT_TYPES:
        raise Http404
    options = ExportOptions.of(format=form, group=chosen_group(request, study), personal=personal)
    return background.start(
        request, downloads.table_file.request(study, table, options), background.download
    )


def release(request: HttpRequest, study: Study) -> HttpResponseBase:
    with reporting_errors(request):
        options = ReleaseOptions.among(request.GET.dict() | {"group": chosen_group(request, study)})
        return background.start(
            request, downloads.release_request(study, options), background.download
        )
    return redirect("data", study.name)


def _result_on(form: UploadForm, job: Job) -> Any:
    """Return an import's result, or put its error on the form. Either way the form shows how the file was read."""
    form.is_valid()
    try:
        done = queue.result_of(job)
    except queue.JobFailed as failure:
        form.read = failure.details.get("read")
        form.add_error(None, in_site_words(failure.message))
        return None
    form.read = done["read"]
    return done


def _data_page(
    request: HttpRequest, study: Study, form: RatingsForm, checked: str = ""
) -> HttpResponse:
    # The evidence is of use only beside the other tables, in a release.
    offered = (table for table in StudyTables(study).all() if table.name != "evidence")
    context = {
        "study": study,
        "form": form,
        "checked": checked,
        "tables": [table.name for table in offered if not table.optional or has_rows(table)],
        "forms": list(CONTENT_TYPES),
        "groups": list(study.design.factors.get(study.design.group or "", ())),
        "group": chosen_group(request, study),
    }
    return render(request, "site/data.html", context)
