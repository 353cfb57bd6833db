"""What the API's routes share: tokens, jobs, errors, and the refusal of unknown fields."""

import hashlib
import json
from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any, NamedTuple

from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja import NinjaAPI, Schema
from ninja.errors import ValidationError
from ninja.operation import Operation
from ninja.parser import Parser
from pydantic import Field, create_model

from persona_core.errors import FoilError, suggest
from persona_core.keys import content_key
from persona_core.strict_json import as_json
from persona_core.text.characters import storable
from persona_reports.exports.tables import NoSuchTable
from persona_site.accounts.access import signed_in
from persona_site.accounts.tokens import PersonalToken
from persona_site.api.wording import API_WORDING, field_for
from persona_site.jobs import queue
from persona_site.models import Job
from persona_site.operations.actors import NoSuchStudy, NotAllowed
from persona_site.operations.requests import Options
from persona_site.workers import waiting

# The HTTP status for each error's code. Any other is answered with 400.
_STATUSES = {
    NoSuchStudy.code: 404,
    NoSuchTable.code: 404,
    NotAllowed.code: 403,
    queue.JobBroke.code: 500,
}


class _StorableJson(Parser):
    """A parser that replaces the characters which JSON can spell and no database can hold."""

    def parse_body(self, request: HttpRequest) -> Any:
        return _storable(super().parse_body(request))


def _storable(value: Any) -> Any:
    """Return parsed JSON with each of its texts made fit to store."""
    if isinstance(value, dict):
        return {storable(key): _storable(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [_storable(entry) for entry in value]
    if isinstance(value, str):
        return storable(value)
    return value


class _Api(NinjaAPI):
    """The API, with ids for its operations that stay the same between releases."""

    def get_openapi_operation_id(self, operation: Operation) -> str:
        return _operation_id(operation.view_func)


def _operation_id(view: Callable[..., Any]) -> str:
    """Return a route's id. Generated clients name methods by it, so it omits the module."""
    return f"persona_site_api_{view.__name__}"


api = _Api(
    title="Foil",
    version="1",
    urls_namespace="api",
    auth=PersonalToken(),
    docs_url=None,
    parser=_StorableJson(),
)


class Problem(Schema):
    """What went wrong: its cause and cure in words or, with status 422, each wrong field."""

    detail: str | list[dict[str, Any]]
    code: str | None = Field(None, description="The kind of problem, such as no_such_study.")
    option: str | None = Field(None, description="The field that is at fault, or would cure it.")


def response_types(result: Any) -> dict[Any, Any]:
    """Return a route's responses for the schema: its result, or a `Problem`."""
    return {200: result, frozenset({400, 401, 403, 404, 422}): Problem}


def as_response(result: object) -> HttpResponse:
    """Answer with a result, as the same JSON that the command prints."""
    return JsonResponse(API_WORDING.apply(as_json(result)), safe=False)


def flat_schema(request: type[Options], name: str, **defaults: Any) -> Any:
    """Make a schema of a request's fields for a form or a query, where a list is sent as text.

    `name` is the schema's name, and `defaults` replace the request's. The schema checks no limits,
    since the request does.
    """
    fields: dict[str, Any] = {}
    for option, field in request.model_fields.items():
        plain_type = _plain_type(field.annotation)
        usual_default = None if plain_type is str else field.default
        default = defaults.get(option, usual_default)
        details = Field(default, description=field.description)
        fields[field_for(option)] = (plain_type | None, details)
    return create_model(name, __base__=Schema, **fields)


def _plain_type(annotation: object) -> type:
    """Return the type in which a field is sent in a form: a flag, a number, or else text."""
    for kind in (bool, float, int):
        if annotation in (kind, kind | None):
            return kind
    return str


def option_values(fields: Any) -> dict[str, Any]:
    """Return the values of a `flat_schema`, under the names of the request's options."""
    values: dict[str, Any] = fields.model_dump()
    return values | {"column": values.get("columns")}


def run_job(request: HttpRequest, job_request: queue.Request) -> Job:
    """Queue a job, wait for it to end, and return it.

    Equal requests that only read share one job. A change that is sent again with the same
    Idempotency-Key acts once, and that key is refused with any other request.
    """
    user = signed_in(request)
    if job_request.only_reads:
        job = queue.enqueue(job_request, user, key=waiting.read_only_key(request, job_request))
    elif "Idempotency-Key" in request.headers:
        key = content_key("sent again", [user.pk, request.path, request.headers["Idempotency-Key"]])
        context = {"sent": _digest_of(request)}
        job = queue.enqueue(job_request, user, key=key, context=context)
        if json.loads(job.context) != context:
            raise FoilError(
                "Nothing was changed: this Idempotency-Key was used for a different request. "
                "Use a new one."
            )
    else:
        job = queue.enqueue(job_request, user)
    return waiting.wait_to_the_end(job)


def _digest_of(request: HttpRequest) -> str:
    """Hash what a request asks for."""
    query = dict(request.GET.lists())
    if request.content_type != "multipart/form-data":
        return content_key("request", [query, hashlib.sha256(request.body).hexdigest()])
    # A multipart body is taken apart, since its boundary differs each time.
    uploads = hashlib.sha256()
    for name in sorted(request.FILES):
        for upload in request.FILES.getlist(name):
            for chunk in upload.chunks():
                uploads.update(chunk)
    return content_key("request", [query, dict(request.POST.lists()), uploads.hexdigest()])


def run_job_for_result(request: HttpRequest, job_request: queue.Request) -> Any:
    """Queue a job, wait for it, and return its result or raise its error."""
    return queue.result_of(run_job(request, job_request))


@api.exception_handler(FoilError)
def _handle_foil_error(request: HttpRequest, error: Any) -> HttpResponse:
    """Answer a FoilError with its message, its code and the field at fault."""
    problem = {
        "detail": API_WORDING.apply(error.message),
        "code": error.code,
        "option": error.option and field_for(error.option),
    }
    return api.create_response(request, problem, status=_STATUSES.get(error.code, 400))


@api.exception_handler(waiting.TooManyWaiting)
def _handle_too_many_waiting(request: HttpRequest, error: Any) -> HttpResponse:
    """Answer 503 when too many requests are already waiting for jobs."""
    return waiting.busy()


class _KnownFields(NamedTuple):
    """The names that one route takes."""

    query: list[str]
    # None if the body is JSON, which checks itself.
    form: list[str] | None


def _refusing_unknown_fields(view: Callable[..., Any]) -> Callable[..., Any]:
    """Make a route refuse a misspelt field, which would otherwise be left at its default."""

    @wraps(view)
    def checked(request: HttpRequest, **arguments: Any) -> Any:
        """Run the route if it knows every field that was sent."""
        known = _known_fields()[_operation_id(view)]
        problems = _unknown_fields("query", request.GET, known.query)
        form_fields = [*request.POST, *request.FILES]
        if known.form is not None:
            problems += _unknown_fields("form", form_fields, known.form)
        if problems:
            raise ValidationError(problems)
        return view(request, **arguments)

    return checked


def _unknown_fields(place: str, sent: Iterable[str], known: list[str]) -> list[dict[str, Any]]:
    """Return a problem, in pydantic's form, for each name that was sent and is not known."""
    problems = []
    for name in sent:
        if name not in known:
            message = f"unknown field. {suggest(name, known)}"
            problems.append({"type": "unknown_key", "loc": [place, name], "msg": message})
    return problems


@cache
def _known_fields() -> dict[str, _KnownFields]:
    """Read each route's fields from the schema, by the route's id."""
    known = {}
    for methods in api.get_openapi_schema()["paths"].values():
        for operation in methods.values():
            parameters = operation["parameters"]
            query = [parameter["name"] for parameter in parameters if parameter["in"] == "query"]
            content = operation.get("requestBody", {}).get("content", {})
            form = None
            if "application/json" not in content:
                form_schema = content.get("multipart/form-data", {}).get("schema", {})
                form = list(form_schema.get("properties", ()))
            known[operation["operationId"]] = _KnownFields(query, form)
    return known


api.add_decorator(_refusing_unknown_fields)
