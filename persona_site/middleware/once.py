"""Every form acts once, however often it is sent.

Django masks the CSRF token anew for each page, so the same token with the same values is the same press of a button.
A form that acts answers with a redirect, and a second sending is led to the same place.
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

from persona_site.middleware.safeguards import database_away, plain_error
from persona_site.models import SentForm

# A rater's answers name their turn, which makes them safe to repeat. The API has no forms.
_ON_THEIR_OWN = ("/rate/", "/api/")
_MOST_WAIT_SECONDS = 20
_SAME_PRESS, _KEPT = timedelta(minutes=1), timedelta(days=1)


class ActOnce:
    """It stands outside the sessions, so that the first sending's messages are stored before the second moves on."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        key = form_key(request)
        if key is None:
            return self._get_response(request)
        try:
            return self._once(request, key)
        except (OperationalError, InterfaceError):
            return database_away()

    def _once(self, request: HttpRequest, key: str) -> HttpResponse:
        this, give_up = SentForm.objects.filter(key=key), time.monotonic() + _MOST_WAIT_SECONDS
        while not _claim(key):
            if (first := this.first()) and first.location is not None:
                return _repeated(first)
            if time.monotonic() > give_up:
                advice = (
                    "Foil is still working on it, or was stopped meanwhile. Look at the result before you fill it in "
                    "again."
                )
                return plain_error("This form was already sent", advice, 409)
            time.sleep(0.1)
        response = self._get_response(request)
        if isinstance(response, HttpResponseRedirect):
            # A browser that drops the first answer would otherwise never get the cookie that signs it in.
            new = [
                morsel
                for name, morsel in response.cookies.items()
                if request.COOKIES.get(name) != morsel.value
            ]
            this.update(
                location=response.url,
                cookies="\n".join(morsel.OutputString() for morsel in new),
                sent_at=timezone.now(),
            )
        else:
            this.delete()
        return response


def form_key(request: HttpRequest) -> str | None:
    """Return what identifies this press of a button, or None if the request is not a page's form."""
    if request.method != "POST" or request.path.startswith(_ON_THEIR_OWN):
        return None
    if len(request.POST.get("csrfmiddlewaretoken", "")) != CSRF_TOKEN_LENGTH:
        return None
    files = [
        (name, file.name, file.size) for name, files in request.FILES.lists() for file in files
    ]
    sent = json.dumps([request.get_full_path(), list(request.POST.lists()), files])
    return salted_hmac("sent form", sent, algorithm="sha256").hexdigest()


def _claim(key: str) -> bool:
    try:
        with transaction.atomic():
            SentForm.objects.filter(sent_at__lt=timezone.now() - _KEPT).delete()
            SentForm.objects.create(key=key)
    except IntegrityError:
        return False
    return True


def _repeated(first: SentForm) -> HttpResponse:
    if timezone.now() - first.sent_at > _SAME_PRESS:
        advice = (
            "Nothing was done this time. To do the same again, go back and reload the page first."
        )
        return plain_error("This form was already sent", advice, 409)
    response = HttpResponseRedirect(first.location or "/")
    for cookie in first.cookies.splitlines():
        response.cookies.load(cookie)
    return response
