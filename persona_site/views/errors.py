import sys

from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse

from persona_site.middleware.safeguards import database_away, plain_error


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    cause = "Either the form was too large, or the site was reached by an address other than its FOIL_URL."
    return plain_error("Bad request", cause, 400)


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return plain_error(
        "Not allowed", "Your role does not reach this page. An admin can change it.", 403
    )


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return plain_error(
        "Not found", "There is no such page, or it has not been shared with you.", 404
    )


def broken(request: HttpRequest) -> HttpResponse:
    if isinstance(sys.exception(), OperationalError | InterfaceError):
        return database_away()
    return plain_error(
        "Something went wrong", "Nothing was saved. The server's log has the details.", 500
    )
