"""Importing responses, and the Data page, which imports ratings and exports tables."""

from typing import Any

from django import forms
from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render

from generation.models import Study
from persona_core.tables.intake import AsRead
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
from persona_site.views.forms import post_data, post_files, reporting_errors
from persona_site.views.reports import chosen_group
from persona_site.views.wording import in_site_words


class RatingsForm(UploadForm):
    """The form that imports a table of ratings or verdicts into a study."""

    rubric = forms.CharField(required=False, help_text="Its name, if not the study's main one.")
    judges = forms.CharField(
        required=False, help_text="With no 'kind' column: the raters that are judges, not people."
    )
    field_order = ["file", "columns", "rubric", "judges"]
    # What the file's columns can be used as. The preview has a menu for each.
    roles = ("item", "rater", "score", "kind", "group")


class ResponsesForm(UploadForm):
    """The form that imports a table of responses as a study, or adds them to an imported one."""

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
        label="Leave out the rows that cannot be graded", required=False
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
    """Show the form for a file of responses, or preview or import the file that was sent."""
    form = ResponsesForm(post_data(request), post_files(request))
    if form.is_valid():
        with reporting_errors(request, form):
            uploads = form.stored_uploads(signed_in(request))
            options = ResponsesImport.among(form.options)
            job_request = imports.import_uploaded_responses.request(
                form.submitted["study"], uploads["file"], options, uploads.get("join")
            )
            return background.start(
                request, job_request, _imported_responses, form.fields_to_keep()
            )
    return render(request, "site/import.html", {"form": form})


@background.presenter
def _imported_responses(request: HttpRequest, job: Job) -> HttpResponse:
    """Lead to the imported study, or show the form again with the preview or the error."""
    form = ResponsesForm(background.form_of(job))
    result = _result_or_form_error(form, job)
    summary = sentences.imported_responses(result) if result else ""
    if result and not form.previewing:
        _announce_import(request, summary, result["read"])
        return redirect("study", result["study"])
    return render(request, "site/import.html", {"form": form, "checked": summary})


def page(request: HttpRequest, study: Study) -> HttpResponseBase:
    """Show the Data page, or preview or import the file of ratings that was sent."""
    form = RatingsForm(post_data(request), post_files(request))
    if form.is_valid():
        with reporting_errors(request, form):
            upload = form.stored_uploads(signed_in(request))["file"]
            options = RatingsImport.among(form.options)
            job_request = imports.import_uploaded_ratings.request(study, upload, options)
            return background.start(request, job_request, _imported_ratings, form.fields_to_keep())
    return _render_data_page(request, study, form)


@background.presenter
def _imported_ratings(request: HttpRequest, job: Job, study: Study) -> HttpResponse:
    """Say which ratings were imported, or show the form again with the preview or the error."""
    form = RatingsForm(background.form_of(job))
    result = _result_or_form_error(form, job)
    summary = sentences.imported_ratings(result) if result else ""
    if result and not form.previewing:
        _announce_import(request, summary, result["read"])
        return redirect("data", study.name)
    return _render_data_page(request, study, form, summary)


def download(
    request: HttpRequest, study: Study, table: str, form: str, personal: bool = False
) -> HttpResponseBase:
    """Send one of a study's tables as a file. `form` is the file's extension."""
    if form not in CONTENT_TYPES:
        raise Http404
    options = ExportOptions.of(format=form, group=chosen_group(request, study), personal=personal)
    job_request = downloads.table_file.request(study, table, options)
    return background.start(request, job_request, background.download)


def release(request: HttpRequest, study: Study) -> HttpResponseBase:
    """Send a study's tables as a zip file that is fit to publish."""
    with reporting_errors(request):
        options = ReleaseOptions.among(request.GET.dict() | {"group": chosen_group(request, study)})
        job_request = downloads.release_request(study, options)
        return background.start(request, job_request, background.download)
    return redirect("data", study.name)


def _result_or_form_error(form: UploadForm, job: Job) -> Any:
    """Return an import's result, or put its error on the form and return None.

    Either way, the form is told how the file was read.
    """
    # A form can be given an error only once it has been cleaned.
    form.is_valid()
    try:
        result = queue.result_of(job)
    except queue.JobFailed as failure:
        form.read = failure.details.get("read")
        form.add_error(None, in_site_words(failure.message))
        return None
    form.read = result["read"]
    return result


def _announce_import(request: HttpRequest, summary: str, read: AsRead) -> None:
    """Have the next page say what was imported, and how the file was read."""
    messages.success(request, f"{summary}\n{in_site_words(sentences.as_read(read))}")


def _render_data_page(
    request: HttpRequest, study: Study, form: RatingsForm, preview_summary: str = ""
) -> HttpResponse:
    """Render the links to a study's tables, above the form that imports ratings."""
    table_names = []
    for table in StudyTables(study).all():
        # The evidence is of use only beside the other tables, in a release.
        if table.name != "evidence" and (not table.optional or has_rows(table)):
            table_names.append(table.name)
    context = {
        "study": study,
        "form": form,
        "checked": preview_summary,
        "tables": table_names,
        "forms": list(CONTENT_TYPES),
        "groups": list(study.design.factors.get(study.design.group or "", ())),
        "group": chosen_group(request, study),
    }
    return render(request, "site/data.html", context)
