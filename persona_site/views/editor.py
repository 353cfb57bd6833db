"""The page on which a study file is edited, previewed and started.

Throughout, `study` is the study that is being edited, or None while a new one is being written.
The form's "seen" is the id of the revision that the page was opened on, by which an edit that
someone else made meanwhile is noticed.
"""

from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect, render

from generation.models import Study
from generation.studyfile.load import Overrides
from persona_core.errors import FoilError
from persona_core.tables.table import UNGRADABLE_ROWS
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations import sentences, studies, uploads
from persona_site.operations.requests import PlanOptions, PowerOptions, SentStudy, StartOptions
from persona_site.views import background
from persona_site.views.file_preview import chosen_columns, column_menus
from persona_site.views.forms import actor_of, posted, seen_version
from persona_site.views.wording import EditorWording

# What the columns of a file of questions can be used as.
_QUESTION_ROLES = ("context", "question", "choices", "answer")


def open_with(request: HttpRequest, text: str, study: Study | None) -> HttpResponseBase:
    """Show the editor with a text that Foil has made or kept."""
    form = QueryDict(mutable=True)
    form["text"] = text
    if study:
        form["seen"] = str(study.revision_id)
    if study and study.batch:
        form["batch"] = "on"
    return _preview(request, form, study)


def act(request: HttpRequest, study: Study | None) -> HttpResponseBase:
    """Preview or start the text that was sent."""
    form = request.POST.copy()
    try:
        text = posted(request, "text", 2_000_000)
        # If the choice of questions is refused, the page shows the text as it was sent.
        form["text"] = text
        form["text"] = _with_questions_as_chosen(request, text)
        # The page shows new questions as Foil reads them before it starts anything.
        if text and "start" in form and not _changes_the_questions(request):
            return _start(request, form, study)
        return _preview(request, form, study)
    except FoilError as error:
        return _render_editor(request, form, study, error=error)


def _changes_the_questions(request: HttpRequest) -> bool:
    """Tell whether the form brings a file of questions, or a new way to read the present one."""
    return bool(
        "file" in request.FILES
        or "skip_ungradable" in request.POST
        or request.POST.get("encoding")
        or chosen_columns(_QUESTION_ROLES, request.POST)
    )


def _with_questions_as_chosen(request: HttpRequest, text: str) -> str:
    """Write into the study file any upload of questions, and any choice of how to read them."""
    if "file" in request.FILES:
        text = _with_uploaded_questions(request, text)
    if not text:
        return text
    columns = chosen_columns(_QUESTION_ROLES, request.POST)
    if columns:
        text = uploads.with_columns(text, columns)
    encoding = request.POST.get("encoding", "").strip()
    if encoding:
        text = uploads.with_overrides(text, Overrides(encoding=encoding))
    if "skip_ungradable" in request.POST:
        text = uploads.with_overrides(text, Overrides(skip_ungradable=True))
    return text


def _with_uploaded_questions(request: HttpRequest, text: str) -> str:
    """Keep the uploaded questions, and name them in the study file unless that is still empty."""
    upload = request.FILES["file"]
    name = uploads.keep_upload(upload)
    if text:
        text = uploads.with_overrides(text, Overrides(questions=name))
        messages.success(request, f"The study's questions now come from {upload}.")
    else:
        messages.success(request, f"Uploaded. Use it in the study file as: questions: {name}")
    return text


def _preview(request: HttpRequest, form: QueryDict, study: Study | None) -> HttpResponseBase:
    """Ask for the plan of the form's text: its prompts, its cost and what it can detect."""
    if not form["text"]:
        return _render_editor(request, form, study)
    values: dict[str, Any] = {name: form.get(name) for name in PowerOptions.model_fields}
    options = PlanOptions.among(values | {"upgrade": "upgrade" in form, "batch": "batch" in form})
    job_request = studies.plan_sent_study.request(SentStudy.of(text=form["text"]), options)
    # On the way from "Copy", the address names a study that is not the one being written.
    return background.start(request, job_request, _previewed, form, is_new=study is None)


@background.presenter
def _previewed(request: HttpRequest, job: Job, study: Study | None = None) -> HttpResponse:
    """Show the editor with the plan that a job has made, or with the file's problems."""
    form = background.form_of(job)
    edited_study = None if background.notes_of(job)["is_new"] else study
    try:
        return _render_editor(request, form, edited_study, plan=queue.result_of(job))
    except queue.JobFailed as failure:
        return _render_editor(request, form, edited_study, error=failure)


def _start(request: HttpRequest, form: QueryDict, study: Study | None) -> HttpResponseBase:
    """Ask for the form's text to be stored and run, unless the study was edited meanwhile."""
    expected = studies.Expected(
        study=study.name if study else None,
        revision=seen_version(request) if study else None,
        accepted_warning=form.get("accepted"),
    )
    options = StartOptions.of(upgrade="upgrade" in form, batch="batch" in form)
    sent_study = SentStudy.of(text=form["text"])
    job_request = studies.start_sent_study.request(sent_study, options, expected)
    return background.start(request, job_request, _started, form)


@background.presenter
def _started(request: HttpRequest, job: Job, study: Study | None = None) -> HttpResponseBase:
    """Lead to the study that was started, or show the editor again with what held it back."""
    form = background.form_of(job)
    try:
        started = queue.result_of(job)
        if started["study"] is None:
            # The preview shows the warning that has yet to be accepted.
            return _preview(request, form, study)
    except FoilError as error:
        if study and error.code == studies.EditedMeanwhile.code:
            # The visitor has now been told of the other edit, so a second try goes through.
            form["seen"] = str(study.revision_id)
        return _render_editor(request, form, study, error=error)
    for note in started["notes"]:
        messages.info(request, note)
    return redirect("study", started["study"])


def _render_editor(
    request: HttpRequest,
    form: QueryDict,
    study: Study | None,
    plan: Any = None,
    error: FoilError | None = None,
) -> HttpResponse:
    """Render the editor with the form's text, and with its plan or its error if it has either."""
    text = str(form.get("text", ""))
    current_revision = study.revision_id if study else None
    context: dict[str, Any] = {
        "study": study,
        "text": text,
        "sent": form,
        "upgrade": "upgrade" in form,
        "batch": "batch" in form,
        "seen": form.get("seen") or current_revision,
        "pilots": actor_of(request).studies.order_by("name").values_list("name", flat=True),
    }
    questions_as_read = None
    if plan:
        questions_as_read = plan["read"]
        context["plan"] = plan
        context["costs"] = sentences.cost_notes(plan)
        context["power"] = sentences.power(plan["power"])
    if error:
        questions_as_read = error.details.get("read")
        context["problems"] = _problems_of(error, text.split("\n"))
        context["ungradable"] = error.code == UNGRADABLE_ROWS
    context["read"] = questions_as_read
    context["mapping"] = column_menus(_QUESTION_ROLES, questions_as_read, {})
    return render(request, "site/editor.html", context)


def _problems_of(error: FoilError, lines: list[str]) -> list[dict[str, Any]]:
    """List an error's problems. Those in the study file come with their line's number and text."""
    wording = EditorWording()
    if error.details.get("document") != uploads.NAME_IN_MESSAGES:
        return [{"message": line} for line in wording.apply(error.message).split("\n")]
    notices = []
    for problem in error.details["problems"]:
        notice = {"message": wording.apply(problem["message"])}
        if problem["line"] <= len(lines):
            notice["line"] = problem["line"]
            notice["text"] = lines[problem["line"] - 1]
        notices.append(notice)
    return notices
