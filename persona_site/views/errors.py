"""The pages that Django shows when a request fails."""

import sys

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse

from persona_site.middleware.safeguards import database_unavailable, plain_error


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Answer 400, with the two usual reasons for which Django rejects a request."""
    cause = (
        "Either the form was too large, "
        "or the site was reached by an address other than its FOIL_URL."
    )
    return plain_error("Bad request", cause, 400)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Answer 403 to someone whose role does not reach a page."""
    cause = "Your role does not reach this page. An admin can change it."
    return plain_error("Not allowed", cause, 403)


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    """Answer 404, in the same words for a page that is missing and for one that is private."""
    cause = "There is no such page, or it has not been shared with you."
    return plain_error("Not found", cause, 404)


def broken(request: HttpRequest) -> HttpResponse:
    """Answer for an exception that nothing caught, and say so if the database is the cause."""
    if isinstance(sys.exception(), OperationalError | InterfaceError):
        return database_unavailable()
    advice = "Nothing was saved. The server's log has the details."
    return plain_error("Something went wrong", advice, 500)
