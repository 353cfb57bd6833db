"""Who may send how large a request. This is decided from the headers, before the body is read."""

from collections.abc import Callable
from importlib import import_module

from django.conf import settings
from django.contrib import auth
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse, JsonResponse

from persona_site.accounts.tokens import PersonalToken
from persona_site.middleware.safeguards import plain_error
from persona_site.models import User

# What anyone may send. It is far more than a rater's form or a sign-in needs, and the server keeps
# it in memory.
SMALL_BODY_BYTES = 500_000


def refusal(request: HttpRequest, size: int) -> HttpResponse | None:
    """Return the answer to a request whose body has at least this size, or None to allow it."""
    if size <= SMALL_BODY_BYTES:
        return None
    if size > settings.MAX_UPLOAD_BYTES:
        limit = f"Uploads are limited to {settings.MAX_UPLOAD_BYTES >> 30} GB."
        cure = "Compress the file with gzip, or import it with the foil command."
        return _error(request, "Too large", f"{limit} {cure}", 413)
    try:
        if _is_from_a_researcher(request):
            return None
    except (OperationalError, InterfaceError):
        return _error(
            request, "Not saved", "The database is out of reach. Send it again in a moment.", 503
        )
    if _is_for_the_api(request):
        return JsonResponse({"detail": "Unauthorized"}, status=401)
    advice = (
        "Nothing was saved. Go back and shorten what you wrote. "
        "To upload a file, sign in as a researcher first."
    )
    return plain_error("Too large", advice, 413)


def _is_for_the_api(request: HttpRequest) -> bool:
    return request.path.startswith("/api/")


def _is_from_a_researcher(request: HttpRequest) -> bool:
    """Say whether the request has an API token, or the session of someone who does research."""
    if _is_for_the_api(request):
        return PersonalToken()(request) is not None
    # Django's own middleware has not run yet. It replaces this session when it does.
    session_key = request.COOKIES.get(settings.SESSION_COOKIE_NAME)
    request.session = import_module(settings.SESSION_ENGINE).SessionStore(session_key)
    user = auth.get_user(request)
    return isinstance(user, User) and user.does_research


def _error(request: HttpRequest, title: str, message: str, status: int) -> HttpResponse:
    """Return an error as JSON for the API, and as a page for anyone else."""
    if _is_for_the_api(request):
        return JsonResponse({"detail": message}, status=status)
    return plain_error(title, message, status)


class BodyLimits:
    """Apply the limits under any WSGI server. It must come before middleware that reads a form."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        """Refuse a body that is too large for its sender, or pass the request on."""
        try:
            size = int(request.META.get("CONTENT_LENGTH", 0))
        except ValueError:
            # Django reads the length in the same way, and then reads no body.
            size = 0
        response = refusal(request, size)
        return self._get_response(request) if response is None else response
