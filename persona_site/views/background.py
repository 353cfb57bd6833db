"""Asking for a job from a page, and showing how it ended.

A view starts a job, and names the presenter that turns the ended job into a response. A quick job
is presented at once. For a slow one the browser watches the job's page, which then leads back to
the view's address, where the job is presented once. So no address keeps showing an old result.
"""

import json
import time
from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, QueryDict
from django.shortcuts import redirect, render
from django.urls import reverse

from generation.models import Study
from persona_reports.exports.tables import NoSuchTable
from persona_site.accounts.access import signed_in
from persona_site.jobs import queue
from persona_site.middleware.once import form_key
from persona_site.middleware.safeguards import plain_error
from persona_site.models import Job
from persona_site.views.wording import in_site_words
from persona_site.workers import waiting

View = Callable[..., HttpResponseBase]
# It is given the request, the ended job, and the arguments of the view's address.
Presenter = Callable[..., HttpResponseBase]

# A browser is kept waiting this long before it is shown the progress instead.
SECONDS_BEFORE_PROGRESS = 4.0
# The session's key for the jobs that have yet to be presented: their ids, by the view's address.
_ENDED_JOBS = "ended jobs"
_presenters: dict[str, Presenter] = {}


def _name_of(function: Presenter) -> str:
    """Return the name under which a job's context refers to a presenter."""
    return f"{function.__module__}.{function.__name__}"


def presenter(function: Presenter) -> Presenter:
    """Register a presenter, so that any process can find it by the name in a job's context."""
    _presenters[_name_of(function)] = function
    return function


def start(
    request: HttpRequest,
    job_request: queue.Request,
    present: Presenter,
    form: QueryDict | None = None,
    **notes: Any,
) -> HttpResponseBase:
    """Ask for a job, and answer with its presenter's response or a redirect to its progress.

    `form` holds the fields to keep with the job, by default the posted ones. The presenter gets
    those with `form_of`, and the notes with `notes_of`.
    """
    if form is None:
        form = request.POST
    fields = dict(form.lists())
    fields.pop("csrfmiddlewaretoken", None)
    context = {
        "presenter": _name_of(present),
        "address": request.path,
        "form": fields,
        "notes": notes,
    }
    # Requests with the same key share a job: equal ones that only read, or one form sent twice.
    key: str | None
    if job_request.only_reads and not fields:
        key = waiting.read_only_key(request, job_request)
    else:
        key = form_key(request)
    job = queue.enqueue(job_request, signed_in(request), key=key, context=context)

    if is_a_browser(request):
        job = waiting.wait_for(job, SECONDS_BEFORE_PROGRESS)
    else:
        job = waiting.wait_to_the_end(job)
    if job.is_open:
        return redirect("job", job.pk)
    assert request.resolver_match is not None
    return present(request, job, **request.resolver_match.kwargs)


def form_of(job: Job) -> QueryDict:
    """Return the fields that were sent with the request for a job."""
    form = QueryDict(mutable=True)
    for name, values in json.loads(job.context)["form"].items():
        form.setlist(name, values)
    return form


def notes_of(job: Job) -> dict[str, Any]:
    """Return the keyword arguments that a view gave to `start` for its presenter."""
    return dict(json.loads(job.context)["notes"])


def is_a_browser(request: HttpRequest) -> bool:
    """Tell a browser from a script, which expects the result itself however long that takes."""
    return "text/html" in request.headers.get("Accept", "") and "wait" not in request.GET


def with_jobs(view: View) -> View:
    """Wrap a view so that it presents a job that its visitor has just watched to its end.

    The wrapper also answers for a job that is gone, or that too many are waiting for.
    """

    @wraps(view)
    def view_or_presenter(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        """Present the watched job if there is one, and else call the view."""
        try:
            job = _take_watched_job(request)
            if job is None:
                return view(request, **arguments)
            present = _presenters[json.loads(job.context)["presenter"]]
            return present(request, job, **arguments)
        except waiting.TooManyWaiting:
            return waiting.busy()
        except waiting.JobIsGone as error:
            return plain_error("No longer kept", str(error), 410)

    return view_or_presenter


@presenter
def download(request: HttpRequest, job: Job, **arguments: Any) -> HttpResponseBase:
    """Send the file that a job has made, or say why it could not be made."""
    try:
        return waiting.send_file(job)
    except queue.JobFailed as failure:
        if failure.code == NoSuchTable.code:
            raise Http404 from None
        status = 500 if failure.code == queue.JobBroke.code else 400
        return plain_error("This could not be made", in_site_words(failure.message), status)


def job_page(request: HttpRequest, job_id: str) -> HttpResponse:
    """Show a job's progress, and once it has ended, lead back to the page that asked for it."""
    job = Job.objects.filter(pk=job_id, user=signed_in(request)).defer("request").first()
    if job and job.is_open:
        job = waiting.wait_for(job, 0)
    context = json.loads(job.context) if job else {}
    if job is None or "address" not in context:
        return plain_error("No longer kept", str(waiting.JobIsGone()), 404)
    if job.is_open:
        return progress_page(request, job, None, request.path)

    # A download leaves the browser on the page that it came from, so that page first has to stop
    # saying that the job is at work.
    has_a_file = context["presenter"] == _name_of(download) and job.state == Job.State.DONE
    if has_a_file and "now" not in request.GET:
        return progress_page(request, job, None, f"{reverse('job', args=[job.pk])}?now=1")

    ended_jobs = request.session.get(_ENDED_JOBS, {})
    request.session[_ENDED_JOBS] = ended_jobs | {context["address"]: job.pk}
    return redirect(context["address"])


def progress_page(
    request: HttpRequest, job: Job, study: Study | None, address: str
) -> HttpResponse:
    """Show how far a job has got, and load `address` after a second."""
    context = {
        "study": study,
        "job": job,
        "address": address,
        "seconds": max(int(time.time() - job.created_at), 0),
    }
    response = render(request, "site/wait.html", context, status=202)
    response["Refresh"] = f"1; url={address}"
    response["Cache-Control"] = "no-store"
    return response


def _take_watched_job(request: HttpRequest) -> Job | None:
    """Return the ended job that waits to be presented at this address, and forget it."""
    if request.method != "GET" or request.path not in request.session.get(_ENDED_JOBS, {}):
        return None
    job_id = request.session[_ENDED_JOBS].pop(request.path)
    request.session.modified = True
    return Job.objects.filter(pk=job_id, user=signed_in(request)).first()
