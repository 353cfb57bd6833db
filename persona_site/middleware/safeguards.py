"""What holds for every request and response."""

from collections.abc import Callable

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string

# Charts are SVG images in data addresses, where they can run no script.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def plain_error(title: str, message: str, status: int) -> HttpResponse:
    """Return an error page that needs neither the database nor a user."""
    page = render_to_string("site/error.html", {"title": title, "message": message})
    return HttpResponse(page, status=status)


def database_unavailable() -> HttpResponse:
    """Return the page that says that the database cannot be reached."""
    return plain_error(
        "Not saved", "The database is out of reach. Reload this page to try again.", 503
    )


def with_policy(response: HttpResponse) -> HttpResponse:
    """Add the content security policy, unless the response has one of its own."""
    response.headers.setdefault("Content-Security-Policy", _POLICY)
    return response


class Safeguards:
    """Refuse impossible addresses, set the security policy, and explain a database outage."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        """Pass the request on, and add the policy to its response."""
        # PostgreSQL cannot even search for a text that holds NUL.
        if "\0" in request.path or "%00" in request.META.get("QUERY_STRING", ""):
            return with_policy(
                plain_error("Bad request", "The address holds a NUL character.", 400)
            )
        return with_policy(self._get_response(request))

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        """Answer for a view that could not reach the database."""
        if isinstance(error, OperationalError | InterfaceError):
            return database_unavailable()
        return None
