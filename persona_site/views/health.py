"""What a monitor or a load balancer asks.

Anyone may ask, so no answer names a study or a machine.
"""

import shutil

from django.conf import settings
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse

from persona_site.operations import doctor

_MIN_FREE_BYTES = 50 * 2**20


def site(request: HttpRequest) -> HttpResponse:
    """Answer 200 while this machine can serve raters."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    if shutil.disk_usage(settings.FOIL_HOME).free < _MIN_FREE_BYTES:
        return _unavailable("The disk that holds FOIL_HOME is nearly full.")
    return JsonResponse({"status": "ok"})


def everything(request: HttpRequest) -> HttpResponse:
    """Answer 200 while the site does, and its jobs and studies are moving too."""
    response = site(request)
    if response.status_code == 200 and doctor.stalls():
        return _unavailable("Work is not moving. To see why, run: foil doctor")
    return response


def _unavailable(cause: str) -> HttpResponse:
    """Answer 503, with the cause."""
    return JsonResponse({"status": cause}, status=503)
