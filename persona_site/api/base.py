"""Tokens, errors, and the refusal of unknown fields."""

import hashlib
import json
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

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

_STATUSES = {
    NoSuchStudy.code: 404,
    NoSuchTable.code: 404,
    NotAllowed.code: 403,
    queue.JobBroke.code: 500,
}


class _StorableJson(Parser):
    """JSON can spell characters that no database or reply can hold."""

    def parse_body(self, request: HttpRequest) -> Any:
        return _storable(super().parse_body(request))


def _storable(value: Any) -> Any:
    if isinstance(value, dict):
        return {storable(key): _storable(entry) for key, entry in value.items()}
    return (
        [*map(_storable, value)]
        if isinstance(value, list)
        else storable(value)
        if isinstance(value, str)
        else value
    )


class _Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        return _operation_id(operation.view_func)


def _operation_id(view: Callable[..., Any]) -> str:
    """Generated clients name their methods by it, so it does not follow the module."""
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
    """Its cause and cure in words; or, with status 422, each field that is wrong."""

    detail: str | list[dict[str, Any]]
    code: str | None = Field(None, description="The kind of problem, such as no_such_study.")
    option: str | None = Field(None, description="The field that is at fault, or would cure it.")


def answers(result: Any) -> dict[Any, Any]:
    return {200: result, frozenset({400, 401, 403, 404, 422}): Problem}


def as_response(result: object) -> HttpResponse:
    """The same JSON as the command prints."""
    return JsonResponse(API_WORDING.apply(as_json(result)), safe=False)


def flat(request: type[Options], name: str, **defaults: Any) -> Any:
    """A request's fields for a form or a query, where a list is typed as text. The request itself holds the limits."""
    fields: dict[str, Any] = {}
    for field, info in request.model_fields.items():
        plain = next(
            (kind for kind in (bool, float, int) if info.annotation in (kind, kind | None)), str
        )
        default = defaults.get(field, info.default if plain is not str else None)
        fields[field_for(field)] = (
            plain | None,
            Field(default, description=info.description),
        )
    return create_model(name, __base__=Schema, **fields)


def given(fields: Any) -> dict[str, Any]:
    values: dict[str, Any] = fields.model_dump()
    return values | {"column": values.get("columns")}


def ended_job(request: HttpRequest, wanted: queue.Request) -> Job:
    """Have a job done, and wait for it. A request that is sent again with the same Idempotency-Key acts once."""
    user = signed_in(request)
    if wanted.only_reads:
        job = queue.enqueue(wanted, user, key=waiting.key_of_reading(request, wanted))
    elif "Idempotency-Key" in request.headers:
        key = content_key("sent again", [user.pk, request.path, request.headers["Idempotency-Key"]])
        context = {"sent": _digest_of(request)}
        job = queue.enqueue(wanted, user, key=key, context=context)
        if json.loads(job.context) != context:
            raise FoilError(
                "Nothing was changed: this Idempotency-Key was used for a different request. Use a new one."
            )
    else:
        job = queue.enqueue(wanted, user)
    return waiting.wait_to_the_end(job)


def _digest_of(request: HttpRequest) -> str:
    """Hash what a request asks for. A multipart body is taken apart, since its boundary differs each time."""
    if request.content_type != "multipart/form-data":
        return content_key(
            "request", [dict(request.GET.lists()), hashlib.sha256(request.body).hexdigest()]
        )
    uploads = hashlib.sha256()
    for name in sorted(request.FILES):
        for upload in request.FILES.getlist(name):
            for chunk in upload.chunks():
                uploads.update(chunk)
    return content_key(
        "request", [dict(request.GET.lists()), dict(request.POST.lists()), uploads.hexdigest()]
    )


def result_of(request: HttpRequest, wanted: queue.Request) -> Any:
    return queue.result_of(ended_job(request, wanted))


@api.exception_handler(FoilError)
def _curable(request: HttpRequest, error: Any) -> HttpResponse:
    problem = {
        "detail": API_WORDING.apply(error.message),
        "code": error.code,
        "option": error.option and field_for(error.option),
    }
    return api.create_response(request, problem, status=_STATUSES.get(error.code, 400))


@api.exception_handler(waiting.TooManyWaiting)
def _busy(request: HttpRequest, error: Any) -> HttpResponse:
    return waiting.busy()


def _refusing_unknown_fields(view: Callable[..., Any]) -> Callable[..., Any]:
    """A misspelt field would otherwise be left at its default. JSON bodies check themselves."""

    @wraps(view)
    def checked(request: HttpRequest, **arguments: Any) -> Any:
        query, form = _known_fields()[_operation_id(view)]
        problems = [
            {
                "type": "unknown_key",
                "loc": [place, name],
                "msg": f"unknown field. {suggest(name, known)}",
            }
            for place, sent, known in (
                ("query", request.GET, query),
                ("form", [*request.POST, *request.FILES], form),
            )
            for name in sent
            if known is not None and name not in known
        ]
        if problems:
            raise ValidationError(problems)
        return view(request, **arguments)

    return checked


@cache
def _known_fields() -> dict[str, tuple[list[str], list[str] | None]]:
    """By operation: its query's fields, and its form's unless its body is JSON."""
    known = {}
    for operation in (
        each for methods in api.get_openapi_schema()["paths"].values() for each in methods.values()
    ):
        content = operation.get("requestBody", {}).get("content", {})
        form = list(content.get("multipart/form-data", {}).get("schema", {}).get("properties", ()))
        query = [
            parameter["name"] for parameter in operation["parameters"] if parameter["in"] == "query"
        ]
        known[operation["operationId"]] = query, None if "application/json" in content else form
    return known


api.add_decorator(_refusing_unknown_fields)
