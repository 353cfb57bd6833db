"""Showing the last result of a page's job, and asking for a new one once its study has changed."""

import importlib.metadata
import json
from datetime import UTC, datetime
from typing import Any

from django.http import Http404, HttpRequest, HttpResponse
from django.utils.safestring import mark_safe

from generation.models import Study
from persona_core.keys import content_key
from persona_site.accounts.access import signed_in
from persona_site.jobs import queue
from persona_site.middleware.safeguards import plain_error
from persona_site.models import Job
from persona_site.operations.actors import NotAllowed
from persona_site.views import background
from persona_site.views.fingerprints import fingerprint, last_ids_of
from persona_site.views.forms import actor_of
from persona_site.views.wording import in_site_words
from persona_site.workers import waiting

# Pages made by other code are not to be served.
_VERSION = [importlib.metadata.version("persona-foil"), 6]
_KEPT_SECONDS = 7 * 86_400
# A page that has been replaced may still be open in a browser that has yet to fetch its charts.
_KEPT_SECONDS_ONCE_REPLACED = 300
# Up to this many trials, a campaign's or a judge's figures take less time than a job would.
_MOST_TRIALS_WITHOUT_A_JOB = 2000
# These errors depend on the machine, or on who asked, so the next visitor's page is tried afresh.
_TRANSIENT_CODES = (queue.JobBroke.code, NotAllowed.code)
_CHART_HEADERS = {
    "Cache-Control": "private, max-age=86400",
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox"
    ),
}


def cached_page(
    request: HttpRequest, study: Study, job_request: queue.Request, also_depends_on: object = None
) -> dict[str, Any] | HttpResponse:
    """Return the result of a page's job, or a response to send in the page's place.

    A result that is out of date has "outdated" and "built_at" too, and its successor is being
    worked out. If the job ended with a FoilError, that is raised.
    """
    key = content_key("page", [_VERSION, job_request.operation, job_request.arguments])
    last_job = _last_ended_job(key)
    job = queue.open_jobs().filter(key=key).first()
    if job is None:
        made_from = json.loads(last_job.context) if last_job else {}
        last_ids = last_ids_of(study, made_from.get("last_ids", {}))
        state = content_key("study", [fingerprint(study, last_ids), also_depends_on])
        if last_job and made_from["state"] == state:
            return _page_of(last_job)
        job = _ask_anew(request, job_request, key, {"state": state, "last_ids": last_ids}, last_job)

    job = _wait_if_worthwhile(request, job, last_job)
    failure = _failure_of(job)
    if failure and failure.code == queue.JobBroke.code:
        return plain_error("This could not be worked out", in_site_words(failure.message), 500)
    if not job.is_open:
        return _page_of(job)
    if last_job and last_job.state == Job.State.DONE:
        built_at = datetime.fromtimestamp(last_job.created_at, UTC)
        return _page_of(last_job) | {"outdated": True, "built_at": built_at}
    return background.progress_page(request, job, study, request.get_full_path())


def figures(
    request: HttpRequest,
    study: Study,
    operation: Any,
    subject: object,
    also_depends_on: object = None,
) -> dict[str, Any] | HttpResponse:
    """Return an operation's figures on a campaign or a judge, or a response to send meanwhile.

    A small study's figures are worked out at once, and a larger one's are a cached page.
    """
    assert study.revision is not None
    trial_count = study.revision.imported_trials + sum(study.revision.trials_by_model.values())
    if trial_count <= _MOST_TRIALS_WITHOUT_A_JOB:
        return dict(operation(actor_of(request), study, subject))
    return cached_page(request, study, operation.request(study, subject), also_depends_on)


def chart(request: HttpRequest, study: Study, key: str, number: int) -> HttpResponse:
    """Send one of the charts that a page's job has drawn. `key` is the job's id."""
    job = Job.objects.filter(pk=key, study=study, state=Job.State.DONE, only_reads=True).first()
    if job is None:
        raise Http404
    result = queue.result_of(job)
    if not isinstance(result, dict) or number >= len(result.get("chart_files", ())):
        raise Http404
    drawing = waiting.content_of(job, result["chart_files"][number])
    return HttpResponse(drawing, "image/svg+xml", headers=_CHART_HEADERS)


def _last_ended_job(key: str) -> Job | None:
    """Return a page's latest job that ended with a result, or with an error that would recur."""
    ended_jobs = Job.objects.filter(key=key).exclude(state=Job.State.OPEN).order_by("-ended_at")
    for job in ended_jobs[:5]:
        failure = _failure_of(job)
        if failure is None or failure.code not in _TRANSIENT_CODES:
            return job
    return None


def _ask_anew(
    request: HttpRequest,
    job_request: queue.Request,
    key: str,
    made_from: dict[str, Any],
    last_job: Job | None,
) -> Job:
    """Queue a page's job. Its last result is kept to show meanwhile, and older ones soon expire."""
    job = queue.enqueue(
        job_request, signed_in(request), key=key, context=made_from, kept_seconds=_KEPT_SECONDS
    )
    if last_job:
        older_jobs = Job.objects.filter(key=key, ended_at__lt=last_job.ended_at)
        queue.keep_for(older_jobs, _KEPT_SECONDS_ONCE_REPLACED)
    return job


def _wait_if_worthwhile(request: HttpRequest, job: Job, last_job: Job | None) -> Job:
    """Wait for a job, and return it as it then stands.

    A script waits to the end. A browser waits a few seconds, or not at all if the page took longer
    than that the last time.
    """
    if not background.is_a_browser(request):
        return waiting.wait_to_the_end(job)
    if last_job and _seconds_taken(last_job) > background.SECONDS_BEFORE_PROGRESS:
        return waiting.wait_for(job, 0)
    return waiting.wait_for(job, background.SECONDS_BEFORE_PROGRESS)


def _page_of(job: Job) -> dict[str, Any]:
    """Return an ended job's result, with the HTML that it has stored as "body"."""
    result: dict[str, Any] = queue.result_of(job)
    if "body_file" in result:
        # One of Foil's templates rendered this, so it is escaped already.
        result["body"] = mark_safe(waiting.content_of(job, result["body_file"]).decode())
    return result


def _failure_of(job: Job) -> queue.JobFailed | None:
    """Return the error with which a job ended, if it failed."""
    if job.state == Job.State.FAILED:
        try:
            queue.result_of(job)
        except queue.JobFailed as failure:
            return failure
    return None


def _seconds_taken(job: Job) -> float:
    """Return how long an ended job took, from the moment when it was asked for."""
    return (job.ended_at or job.created_at) - job.created_at
