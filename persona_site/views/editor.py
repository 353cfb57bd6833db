"""The page on which a study file is edited, previewed and started."""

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
from persona_site.views.file_preview import chosen_columns, mapping_rows
from persona_site.views.forms import acting, posted, seen_in
from persona_site.views.wording import in_site_words

_QUESTION_ROLES = ("context", "question", "choices", "answer")


def open_with(request: HttpRequest, text: str, study: Study | None) -> HttpResponseBase:
    """Show the editor with a text that Foil has made or kept. `study` is None for a new one."""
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
        form["text"] = text
        form["text"] = _with_questions_as_chosen(request, text)
        # The page shows new questions as Foil reads them before it starts anything.
        has_new_questions = (
            "file" in request.FILES
            or "skip_ungradable" in form
            or form.get("encoding")
            or chosen_columns(_QUESTION_ROLES, form)
        )
        if not text or "start" not in form or has_new_questions:
            return _preview(request, form, study)

        expected = studies.Expected(
            study=study.name if study else None,
            revision=seen_in(request) if study else None,
            accepted_warning=form.get("accepted"),
        )
        options = StartOptions.of(upgrade="upgrade" in form, batch="batch" in form)
        wanted = studies.start_sent_study.request(
            SentStudy.of(text=form["text"]), options, expected
        )
        return background.start(request, wanted, _started, form)
    except FoilError as error:
        return _shown(request, form, study, error=error)


def _with_questions_as_chosen(request: HttpRequest, text: str) -> str:
    """Write into the study file any upload of questions, and any choice of how to read them."""
    if "file" in request.FILES:
        name = uploads.keep_upload(request.FILES["file"])
        if text:
            text = uploads.with_overrides(text, Overrides(questions=name))
            messages.success(
                request, f"The study's questions now come from {request.FILES['file']}."
            )
        else:
            messages.success(request, f"Uploaded. Use it in the study file as: questions: {name}")
    columns = chosen_columns(_QUESTION_ROLES, request.POST)
    if text and columns:
        text = uploads.with_columns(text, columns)
    encoding = request.POST.get("encoding", "").strip()
    if text and encoding:
        text = uploads.with_overrides(text, Overrides(encoding=encoding))
    if text and "skip_ungradable" in request.POST:
        text = uploads.with_overrides(text, Overrides(skip_ungradable=True))
    return text


def _preview(request: HttpRequest, form: QueryDict, study: Study | None) -> HttpResponseBase:
    if not form["text"]:
        return _shown(request, form, study)
    asked: dict[str, Any] = {name: form.get(name) for name in PowerOptions.model_fields}
    options = PlanOptions.among(asked | {"upgrade": "upgrade" in form, "batch": "batch" in form})
    wanted = studies.plan_sent_study.request(SentStudy.of(text=form["text"]), options)
    # On the way from "Copy", the address names a study that is not the one being written.
    return background.start(request, wanted, _previewed, form, is_new=study is None)


@background.presenter
def _previewed(request: HttpRequest, job: Job, study: Study | None = None) -> HttpResponse:
    form = background.form_of(job)
    edited = None if background.notes_of(job)["is_new"] else study
    try:
        return _shown(request, form, edited, plan=queue.result_of(job))
    except queue.JobFailed as failure:
        return _shown(request, form, edited, error=failure)


@background.presenter
def _started(request: HttpRequest, job: Job, study: Study | None = None) -> HttpResponseBase:
    form = background.form_of(job)
    try:
        started = queue.result_of(job)
        if started["study"] is None:
            # The preview shows the warning that has yet to be accepted.
            return _preview(request, form, study)
    except FoilError as error:
        if study and error.code == studies.EditedMeanwhile.code:
            form["seen"] = str(study.revision_id)
        return _shown(request, form, study, error=error)
    for note in started["notes"]:
        messages.info(request, note)
    return redirect("study", started["study"])


def _shown(
    request: HttpRequest,
    form: QueryDict,
    study: Study | None,
    plan: Any = None,
    error: FoilError | None = None,
) -> HttpResponse:
    text = str(form.get("text", ""))
    context: dict[str, Any] = {
        "study": study,
        "text": text,
        "sent": form,
        "upgrade": "upgrade" in form,
        "batch": "batch" in form,
        "seen": form.get("seen") or (study and study.revision_id),
        "pilots": acting(request).studies.order_by("name").values_list("name", flat=True),
    }
    read = None
    if plan:
        read = plan["read"]
        context |= {
            "plan": plan,
            "costs": sentences.cost_notes(plan),
            "power": sentences.power(plan["power"]),
        }
    if error:
        read = error.details.get("read")
        context["problems"] = _problems_of(error, text.split("\n"))
        context["ungradable"] = error.code == UNGRADABLE_ROWS
    context |= {"read": read, "mapping": mapping_rows(_QUESTION_ROLES, read, {})}
    return render(request, "site/editor.html", context)


def _problems_of(error: FoilError, lines: list[str]) -> list[dict[str, Any]]:
    """List an error's problems. Those in the study file come with their line's number and text."""
    if error.details.get("document") != uploads.NAME_IN_MESSAGES:
        return [{"message": line} for line in in_site_words(error.message).split("\n")]
    problems = []
    for problem in error.details["problems"]:
        shown = {"message": in_site_words(problem["message"])}
        if problem["line"] <= len(lines):
            shown["line"] = problem["line"]
            shown["text"] = lines[problem["line"] - 1]
        problems.append(shown)
    return problems
