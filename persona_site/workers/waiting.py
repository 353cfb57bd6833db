"""Waiting for a job in a web request, and sending the file that it made, for the site and API."""

import math
import threading
import time
from typing import Any

from django.http import (
    HttpRequest,
    HttpResponse,
    HttpResponseBase,
    JsonResponse,
    StreamingHttpResponse,
)
from django.utils.http import content_disposition_header

from persona_core.errors import FoilError
from persona_core.keys import content_key
from persona_site.jobs import files, queue
from persona_site.models import Job, StoredFile
from persona_site.workers import in_place

# How many requests may wait for jobs in one process. The server has threads for raters besides.
MOST_WAITING = 6
_waiting_slots = threading.BoundedSemaphore(MOST_WAITING)
# A sent file is kept a little longer, for anyone else who was waiting for the same job.
_KEPT_AFTER_SENDING_SECONDS = 60
_SLOWEST_BYTES_A_SECOND = 1e6


class TooManyWaiting(Exception):
    """A script has to ask again. Its job goes on meanwhile."""


class JobIsGone(FoilError):
    """The job, or its file, has expired or has been purged."""

    code = "job_is_gone"

    def __init__(self) -> None:
        super().__init__(
            "The result is no longer kept. If this was to change something, look whether it did."
        )


def read_only_key(request: HttpRequest, job_request: queue.Request) -> str:
    """Return the key under which one person's equal requests to read something share a job."""
    return content_key("reading", [request.user.pk, job_request.operation, job_request.arguments])


def wait_for(job: Job, seconds: float) -> Job:
    """Return the job once it has ended, or as it is after so many seconds.

    If too many requests are waiting already, return it at once.
    """
    if not _waiting_slots.acquire(blocking=False):
        return _reloaded(job)
    try:
        return _wait(job, seconds)
    finally:
        _waiting_slots.release()


def wait_to_the_end(job: Job) -> Job:
    """Wait for a job on behalf of a script, which expects the result itself.

    If too many requests are waiting already and the job only reads, raise TooManyWaiting.
    """
    job = wait_for(job, math.inf)
    if job.is_open and job.only_reads:
        raise TooManyWaiting
    # One that changes something cannot be asked for again, so it is waited for regardless.
    return _wait(job, math.inf)


def busy() -> HttpResponse:
    """Return the response that asks a script to come back in a few seconds."""
    body = {"detail": "Foil is working on this and on much else. Ask again in a few seconds."}
    return JsonResponse(body, status=503, headers={"Retry-After": "5"})


def file_of(job: Job, file_id: Any) -> StoredFile:
    """Return one of a job's files by its id."""
    file = job.files.filter(pk=file_id).first()
    if file is None:
        raise JobIsGone
    return file


def send_file(job: Job) -> HttpResponseBase:
    """Answer with the file that is an ended job's result, and let it expire soon after."""
    file = file_of(job, queue.result_of(job))
    seconds_to_send = file.size / _SLOWEST_BYTES_A_SECOND
    queue.keep_for(Job.objects.filter(pk=job.pk), seconds_to_send + _KEPT_AFTER_SENDING_SECONDS)
    headers = {
        "Content-Length": file.size,
        "Content-Disposition": content_disposition_header(True, file.name),
    }
    return StreamingHttpResponse(files.chunks_of(file), file.content_type, headers=headers)


def send_json(job: Job) -> HttpResponse:
    """Answer with the JSON in the file that is an ended job's result."""
    return HttpResponse(content_of(job, queue.result_of(job)), "application/json")


def content_of(job: Job, file_id: Any) -> bytes:
    """Return all the bytes of one of a job's files."""
    return b"".join(files.chunks_of(file_of(job, file_id)))


def _wait(job: Job, seconds: float) -> Job:
    """Look at a job, less and less often, until it ends or the time is up.

    If no runner would take the job, it is done here.
    """
    began = time.monotonic()
    while job.is_open:
        in_place.do_if_nobody_else_will(job)
        job = _reloaded(job)
        waited = time.monotonic() - began
        if not job.is_open or waited >= seconds:
            break
        time.sleep(min(0.03 + waited / 10, 0.5))
    return job


def _reloaded(job: Job) -> Job:
    """Read a job's row afresh."""
    reloaded = Job.objects.filter(pk=job.pk).defer("request").first()
    if reloaded is None:
        raise JobIsGone
    return reloaded
