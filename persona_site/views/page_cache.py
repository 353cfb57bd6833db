"""Showing the last result of a page's job while its study is unchanged, and asking for a new one after that."""

import importlib.metadata
import json
from datetime import UTC, datetime
from typing import Any

from django.db.models import Count, Max, Q, Sum
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.safestring import mark_safe

from annotation.models import Rater, Rating, Turn
from generation.models import Grade, Study
from generation.models.stages import Stage
from generation.pipeline.tallies import trial_tally
from judges.models import Verdict
from persona_core.keys import content_key
from persona_reports.models import TextFeature
from persona_reports.sections.analyses import texts
from persona_site.accounts.access import signed_in
from persona_site.jobs import queue
from persona_site.middleware.safeguards import plain_error
from persona_site.models import Job
from persona_site.operations.actors import NotAllowed
from persona_site.views import background
from persona_site.views.forms import acting
from persona_site.views.wording import in_site_words
from persona_site.workers import waiting

# Pages made by other code are not to be served.
_VERSION = [importlib.metadata.version("persona-foil"), 4]
_KEPT_SECONDS = 7 * 86_400
# A page that has been replaced may still be open in a browser that has yet to fetch its charts.
_KEPT_ONCE_REPLACED = 300
# Below this many trials, a campaign's or a judge's figures take less time than a job would.
_SMALL_STUDY = 2000
# These depend on the machine, or on who asked, so the next visitor's page is tried afresh.
_PASSING_ERRORS = (queue.JobBroke.code, NotAllowed.code)
_CHART_HEADERS = {
    "Cache-Control": "private, max-age=86400",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; sandbox",
}


def cached_page(
    request: HttpRequest, study: Study, wanted: queue.Request, also_depends_on: object = None
) -> dict[str, Any] | HttpResponse:
    """Return the result of a page's job, or a response to send in the page's place. Raises the job's FoilError.

    A result that is out of date has "outdated" and "built_at" too, and its successor is being worked out.
    """
    key = content_key("page", [_VERSION, wanted.operation, wanted.arguments])
    last = _last_result(key)
    job = queue.open_jobs().filter(key=key).first()
    if job is None:
        made_from = json.loads(last.context) if last else {}
        last_ids = _last_ids_of(study, made_from.get("last_ids", {}))
        state = content_key("study", [fingerprint(study, last_ids), also_depends_on])
        if last and made_from["state"] == state:
            return _shown(last)
        job = _ask_for(request, wanted, key, {"state": state, "last_ids": last_ids}, last)

    if not background.is_a_browser(request):
        job = waiting.wait_to_the_end(job)
    elif last and _seconds_taken(last) > background.SECONDS_BEFORE_PROGRESS:
        job = waiting.wait_for(job, 0)
    else:
        job = waiting.wait_for(job, background.SECONDS_BEFORE_PROGRESS)

    failure = _failure_of(job)
    if failure and failure.code == queue.JobBroke.code:
        return plain_error("This could not be worked out", in_site_words(failure.message), 500)
    if not job.is_open:
        return _shown(job)
    if last and last.state == Job.State.DONE:
        return _shown(last) | {
            "outdated": True,
            "built_at": datetime.fromtimestamp(last.created_at, UTC),
        }
    return background.progress_page(request, job, study, request.get_full_path())


def figures(
    request: HttpRequest,
    study: Study,
    operation: Any,
    subject: object,
    also_depends_on: object = None,
) -> dict[str, Any] | HttpResponse:
    """Return an operation's figures on a campaign or a judge: at once for a small study, and else as a cached page."""
    assert study.revision is not None
    if (
        study.revision.imported_trials + sum(study.revision.trials_by_model.values())
        <= _SMALL_STUDY
    ):
        return dict(operation(acting(request), study, subject))
    return cached_page(request, study, operation.request(study, subject), also_depends_on)


def chart(request: HttpRequest, study: Study, key: str, number: int) -> HttpResponse:
    job = Job.objects.filter(pk=key, study=study, state=Job.State.DONE, only_reads=True).first()
    result = queue.result_of(job) if job else None
    if job is None or not isinstance(result, dict) or number >= len(result.get("chart_files", ())):
        raise Http404
    return HttpResponse(
        waiting.content_of(job, result["chart_files"][number]),
        "image/svg+xml",
        headers=_CHART_HEADERS,
    )


def _last_ids_of(study: Study, known: dict[str, int]) -> dict[str, int]:
    """Return the ids of a study's last grade and verdict. It may have millions, so the search starts at known ones."""
    rows: dict[str, Any] = {
        "grade": Grade.objects.filter(trial__study=study),
        "verdict": Verdict.objects.filter(judge__study=study),
    }
    last_ids = {}
    for name, of_study in rows.items():
        start = known.get(name, 0)
        last_ids[name] = of_study.filter(id__gt=start).aggregate(last=Max("id"))["last"] or start
    return last_ids


def fingerprint(study: Study, last_ids: dict[str, int]) -> list[object]:
    """Return what changes whenever a figure of the study can. Grades, items and verdicts are only ever added."""
    ratings = Rating.objects.filter(rater__campaign__study=study)
    raters = Rater.objects.filter(campaign__study=study).exclude(
        excluded=False, standing=Rater.Standing.ACTIVE
    )
    return [
        *(
            study.revision_id,
            study.state,
            str(study.started_at),
            study.notices.count(),
            vars(trial_tally(study)),
        ),
        last_ids,
        # Staged rows are published after they got their ids, and later ones may have been seen by then.
        list(
            Stage.objects.filter(study_name=study.name).order_by("id").values_list("id", flat=True)
        ),
        study.items.aggregate(last=Max("id")),
        TextFeature.objects.aggregate(last=Max("id")) if texts.needs_texts(study) else None,
        study.usage.aggregate(calls=Sum("calls")),
        [
            Verdict.objects.filter(judge__study=study, state=state).count()
            for state in ("waiting", "failed")
        ],
        # PostgreSQL's sum of ids is a decimal, which JSON does not have.
        str(
            ratings.aggregate(
                last=Max("id"), all=Count("id"), seated=Sum("id", filter=Q(seated=True))
            )
        ),
        ratings.filter(~Q(held="")).count(),
        list(study.judges.order_by("id").values_list("id", "position", "name")),
        list(study.campaigns.order_by("id").values_list("id", "size", "is_open")),
        Turn.objects.filter(rater__campaign__study=study, state=Turn.State.SKIPPED).count(),
        list(
            raters.order_by("id").values_list(
                "handle", "excluded", "exclusion_reason", "standing", "counts_anyway"
            )
        ),
    ]


def _last_result(key: str) -> Job | None:
    """Return a page's latest job that ended with a result, or with an error that lies in the study."""
    ended = Job.objects.filter(key=key).exclude(state=Job.State.OPEN).order_by("-ended_at")
    for job in ended[:5]:
        failure = _failure_of(job)
        if failure is None or failure.code not in _PASSING_ERRORS:
            return job
    return None


def _ask_for(
    request: HttpRequest,
    wanted: queue.Request,
    key: str,
    made_from: dict[str, Any],
    last: Job | None,
) -> Job:
    """Ask for a page anew. Its last result is shown until then, and the earlier ones are let go."""
    job = queue.enqueue(
        wanted, signed_in(request), key=key, context=made_from, kept_seconds=_KEPT_SECONDS
    )
    if last:
        queue.keep_for(Job.objects.filter(key=key, ended_at__lt=last.ended_at), _KEPT_ONCE_REPLACED)
    return job


def _shown(job: Job) -> dict[str, Any]:
    result: dict[str, Any] = queue.result_of(job)
    if "body_file" in result:
        # Foil's own template rendered this.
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
    return (job.ended_at or job.created_at) - job.created_at
