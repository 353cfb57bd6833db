"""Waiting for a job in a web request, and sending the file that it made. The site and the API share this."""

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

# In each process. The server has threads for raters beyond these.
MOST_WAITING = 6
_waiting = threading.BoundedSemaphore(MOST_WAITING)
# A file that has been sent is kept a little longer, for anyone else who was waiting for the same job.
_KEPT_AFTER_SENDING = 60
_SLOWEST_BYTES_A_SECOND = 1e6


class TooManyWaiting(Exception):
    """A script has to ask again. Its job goes on meanwhile."""


class JobIsGone(FoilError):
    code = "job_is_gone"

    def __init__(self) -> None:
        super().__init__(
            "The result is no longer kept. If this was to change something, look whether it did."
        )


def key_of_reading(request: HttpRequest, wanted: queue.Request) -> str:
    """Return the key under which one person's equal requests to read something share a job."""
    return content_key("reading", [request.user.pk, wanted.operation, wanted.arguments])


def wait_for(job: Job, seconds: float) -> Job:
    """Return the job once it has ended, or as it is after so many seconds. If too many wait already, this does not."""
    if not _waiting.acquire(blocking=False):
        return _reloaded(job)
    try:
        return _wait(job, seconds)
    finally:
        _waiting.release()


def wait_to_the_end(job: Job) -> Job:
    """Wait for a job on behalf of a script, which expects the result itself."""
    job = wait_for(job, math.inf)
    if job.is_open and job.only_reads:
        raise TooManyWaiting
    # One that changes something cannot be asked for again, so it is waited for regardless.
    return _wait(job, math.inf)


def busy() -> HttpResponse:
    said = {"detail": "Foil is working on this and on much else. Ask again in a few seconds."}
    return JsonResponse(said, status=503, headers={"Retry-After": "5"})


def file_of(job: Job, file_id: Any) -> StoredFile:
    file = job.files.filter(pk=file_id).first()
    if file is None:
        raise JobIsGone
    return file


def send_file(job: Job) -> HttpResponseBase:
    """Answer with the file that is an ended job's result, as a download."""
    file = file_of(job, queue.result_of(job))
    queue.keep_for(
        Job.objects.filter(pk=job.pk), _KEPT_AFTER_SENDING + file.size / _SLOWEST_BYTES_A_SECOND
    )
    headers = {
        "Content-Length": file.size,
        "Content-Disposition": content_disposition_header(True, file.name),
    }
    return StreamingHttpResponse(files.chunks_of(file), file.content_type, headers=headers)


def send_json(job: Job) -> HttpResponse:
    """Answer with the JSON in the file that is an ended job's result."""
    return HttpResponse(content_of(job, queue.result_of(job)), "application/json")


def content_of(job: Job, file_id: Any) -> bytes:
    return b"".join(files.chunks_of(file_of(job, file_id)))


def _wait(job: Job, seconds: float) -> Job:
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
    reloaded = Job.objects.filter(pk=job.pk).defer("request").first()
    if reloaded is None:
        raise JobIsGone
    return reloaded
