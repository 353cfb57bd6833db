"""Every form acts once, however often it is sent.

Django masks the CSRF token anew for each page, so the same token with the same values is the same
press of a button. A form that acts answers with a redirect, and a second sending is led to the
same place.
"""

import json
import time
from collections.abc import Callable
from datetime import timedelta

from django.db import IntegrityError, InterfaceError, OperationalError, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.middleware.csrf import CSRF_TOKEN_LENGTH
from django.utils import timezone
from django.utils.crypto import salted_hmac

from persona_site.middleware.safeguards import database_unavailable, plain_error
from persona_site.models import SentForm

# A rater's form names the screen that it answers, so it is safe to repeat. The API has no forms.
_EXEMPT_PATHS = ("/rate/", "/api/")
# How long a second sending waits for the first to be answered.
_MAX_WAIT_SECONDS = 20
# A repeat within this time is taken for a double click. A later one is told that nothing was done.
_DOUBLE_CLICK = timedelta(minutes=1)
_REMEMBERED_FOR = timedelta(days=1)


class ActOnce:
    """Middleware that lets only the first sending of a form reach its view.

    It stands outside the sessions, so that the first sending's messages are stored before the
    second moves on.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        """Pass the request on, unless it is a form that was sent before."""
        key = form_key(request)
        if key is None:
            return self._get_response(request)
        try:
            response = _claim_or_answer(key)
            if response is None:
                response = self._get_response(request)
                _record_outcome(key, request, response)
        except (OperationalError, InterfaceError):
            return database_unavailable()
        return response


def form_key(request: HttpRequest) -> str | None:
    """Return what identifies this press of a button, or None if this is not a page's form."""
    if request.method != "POST" or request.path.startswith(_EXEMPT_PATHS):
        return None
    if len(request.POST.get("csrfmiddlewaretoken", "")) != CSRF_TOKEN_LENGTH:
        return None
    uploads = [
        (field, file.name, file.size) for field, files in request.FILES.lists() for file in files
    ]
    content = json.dumps([request.get_full_path(), list(request.POST.lists()), uploads])
    return salted_hmac("sent form", content, algorithm="sha256").hexdigest()


def _claim_or_answer(key: str) -> HttpResponse | None:
    """Return None if this sending may act. Otherwise wait for the first, and answer as it did."""
    deadline = time.monotonic() + _MAX_WAIT_SECONDS
    while not _claim(key):
        first = SentForm.objects.filter(key=key).first()
        if first and first.location is not None:
            return _answer_to_a_repeat(first)
        if time.monotonic() > deadline:
            advice = (
                "Foil is still working on it, or was stopped meanwhile. "
                "Look at the result before you fill it in again."
            )
            return plain_error("This form was already sent", advice, 409)
        time.sleep(0.1)
    return None


def _claim(key: str) -> bool:
    """Record that a form is being acted on. Return False if another sending has done so."""
    try:
        with transaction.atomic():
            SentForm.objects.filter(sent_at__lt=timezone.now() - _REMEMBERED_FOR).delete()
            SentForm.objects.create(key=key)
    except IntegrityError:
        return False
    return True


def _record_outcome(key: str, request: HttpRequest, response: HttpResponse) -> None:
    """Store where a form led. One that did not act is forgotten, so it can be sent again."""
    sent_form = SentForm.objects.filter(key=key)
    if not isinstance(response, HttpResponseRedirect):
        sent_form.delete()
        return
    # A browser that drops the first answer would otherwise never get the cookie that signs it in.
    new_cookies = [
        cookie.OutputString()
        for name, cookie in response.cookies.items()
        if request.COOKIES.get(name) != cookie.value
    ]
    sent_form.update(location=response.url, cookies="\n".join(new_cookies), sent_at=timezone.now())


def _answer_to_a_repeat(first: SentForm) -> HttpResponse:
    """Lead a double click to where the first click led, and refuse a later repeat."""
    if timezone.now() - first.sent_at > _DOUBLE_CLICK:
        advice = (
            "Nothing was done this time. To do the same again, go back and reload the page first."
        )
        return plain_error("This form was already sent", advice, 409)
    response = HttpResponseRedirect(first.location or "/")
    for cookie in first.cookies.splitlines():
        response.cookies.load(cookie)
    return response
