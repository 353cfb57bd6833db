"""JSON over HTTP, with personal tokens. Each route is one operation."""

from typing import Any, Literal, Self

from django.http import HttpRequest, HttpResponseBase
from ninja import File, Form, Query, UploadedFile
from pydantic import Field, model_validator
from typing_extensions import TypedDict

from annotation.campaigns.masking import MaskCheck
from generation.models import Study
from judges.calibration.results import Calibration
from persona_reports.exports.formats import CONTENT_TYPES
from persona_reports.sections.types import BiasReport
from persona_site.accounts.access import signed_in
from persona_site.api.base import answers, api, as_response, ended_job, flat, given, result_of
from persona_site.jobs import files, queue
from persona_site.operations import (
    campaigns,
    downloads,
    grading,
    imports,
    judging,
    requests,
    sentences,
    studies,
    uploads,
)
from persona_site.operations.actors import Actor, open_study
from persona_site.running.costs import Plan
from persona_site.running.progress import Status, status_of
from persona_site.workers import waiting

__all__ = ["api"]


class StudyFile(requests.StartOptions):
    """`questions` is the name of an uploaded file."""

    text: str | None = Field(None, description="The study file, as YAML or JSON")
    preset: str | None = Field(None, description="A preset's name, in place of the text")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.text is None) == (self.preset is None):
            raise ValueError("give either 'text' or 'preset'.")
        return self

    @property
    def sent(self) -> requests.SentStudy:
        return requests.SentStudy.of(text=self.text, preset=self.preset)

    @property
    def options(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class PlannedFile(requests.PowerOptions, StudyFile):
    pass


class NewCampaign(requests.NewCampaign):
    invite: requests.Links = Field(0, description="invitation links to make")


class ListedStudy(TypedDict):
    name: str
    state: str


class Uploaded(TypedDict):
    file: str


class StartedStudy(Status):
    notes: list[str]


class ImportedResponses(imports.ImportedResponses):
    detail: str


class ImportedRatings(imports.ImportedRatings):
    detail: str


RunQuery: Any = flat(requests.RunOptions, "RunQuery")
ResponsesForm: Any = flat(requests.ResponsesImport, "ResponsesImport")
RatingsQuery: Any = flat(requests.RatingsImport, "RatingsQuery")
CalibrationQuery: Any = flat(requests.StudyCalibrationOptions, "CalibrationQuery")
ReportQuery: Any = flat(requests.ReportOptions, "ReportQuery")
TableQuery: Any = flat(requests.ExportOptions, "TableQuery", format="jsonl")
ReleaseQuery: Any = flat(requests.ReleaseOptions, "ReleaseQuery")


def _a_file(*content_types: str) -> dict[str, Any]:
    content = {kind: {"schema": {"type": "string", "format": "binary"}} for kind in content_types}
    return {"response": answers(None), "openapi_extra": {"responses": {200: {"content": content}}}}


def _study(request: HttpRequest, name: str) -> Study:
    return open_study(Actor.of(request.user), name)


def _with_links(request: HttpRequest, study: Study, wanted: queue.Request) -> HttpResponseBase:
    return as_response(
        campaigns.with_links(Actor.of(request.user), study, result_of(request, wanted))
    )


@api.get("/studies", summary="Your studies", response=answers(list[ListedStudy]))
def list_studies(request: HttpRequest) -> HttpResponseBase:
    return as_response(
        list(Actor.of(request.user).studies.order_by("name").values("name", "state"))
    )


@api.post(
    "/questions",
    summary="Upload a question file, and get the name to use for it",
    response=answers(Uploaded),
)
def upload_questions(request: HttpRequest, file: File[UploadedFile]) -> HttpResponseBase:
    return as_response(Uploaded(file=uploads.keep_upload(file)))


@api.post(
    "/plans",
    summary="Check a study file, and get its prompts, cost and power",
    response=answers(Plan),
)
def plan(request: HttpRequest, body: PlannedFile) -> HttpResponseBase:
    return as_response(
        result_of(
            request,
            studies.plan_sent_study.request(body.sent, requests.PlanOptions.among(body.options)),
        )
    )


@api.post(
    "/studies", summary="Create or revise a study, and start it", response=answers(StartedStudy)
)
def start_study(request: HttpRequest, body: StudyFile) -> HttpResponseBase:
    started = result_of(
        request,
        studies.start_sent_study.request(body.sent, requests.StartOptions.among(body.options)),
    )
    return as_response(
        StartedStudy(**status_of(_study(request, started["study"])), notes=started["notes"])
    )


@api.get("/studies/{name}", summary="Progress, failures and usage", response=answers(Status))
def status(request: HttpRequest, name: str) -> HttpResponseBase:
    return as_response(status_of(_study(request, name)))


@api.post(
    "/studies/{name}/run/{action}",
    summary="Pause, resume, cancel or retry",
    response=answers(Status),
)
def run(
    request: HttpRequest,
    name: str,
    action: Literal["pause", "resume", "cancel", "retry"],
    query: Query[RunQuery],
) -> HttpResponseBase:
    studies.steer(
        Actor.of(request.user),
        _study(request, name),
        action,
        requests.RunOptions.among(given(query)),
    )
    return status(request, name)


@api.post(
    "/studies/{name}/regrade", summary="Grade the replies again", response=answers(grading.Regraded)
)
def regrade(request: HttpRequest, name: str, body: requests.RegradeOptions) -> HttpResponseBase:
    return as_response(result_of(request, grading.regrade.request(_study(request, name), body)))


@api.post(
    "/studies/{name}/responses",
    summary="Import responses or pairs",
    response=answers(ImportedResponses),
)
def import_responses(
    request: HttpRequest, name: str, form: Form[ResponsesForm], file: File[UploadedFile]
) -> HttpResponseBase:
    options = requests.ResponsesImport.among(given(form))
    upload = files.store_upload(file, signed_in(request))
    done: imports.ImportedResponses = result_of(
        request, imports.import_uploaded_responses.request(name, upload, options)
    )
    return as_response(ImportedResponses(**done, detail=sentences.imported_responses(done)))


@api.post(
    "/studies/{name}/ratings",
    summary="Import ratings or verdicts",
    response=answers(ImportedRatings),
)
def import_ratings(
    request: HttpRequest, name: str, file: File[UploadedFile], query: Query[RatingsQuery]
) -> HttpResponseBase:
    options = requests.RatingsImport.among(given(query))
    study = _study(request, name)
    upload = files.store_upload(file, signed_in(request))
    done: imports.ImportedRatings = result_of(
        request, imports.import_uploaded_ratings.request(study, upload, options)
    )
    return as_response(ImportedRatings(**done, detail=sentences.imported_ratings(done)))


@api.post(
    "/studies/{name}/judges",
    summary="List, add, revise, check or retire judges",
    response=answers(judging.JudgePanel),
)
def change_judges(request: HttpRequest, name: str, body: requests.JudgeOptions) -> HttpResponseBase:
    return as_response(
        result_of(request, judging.change_judges.request(_study(request, name), body))
    )


@api.post(
    "/studies/{name}/campaigns",
    summary="Open a campaign; 'plan' has the keys of a campaign file",
    response=answers(campaigns.OpenedCampaign),
)
def campaign(request: HttpRequest, name: str, body: NewCampaign) -> HttpResponseBase:
    study = _study(request, name)
    # The API's default for `invite` differs from the command's, so it is stated.
    wanted = body.model_copy(update={"invite": body.invite})
    return _with_links(request, study, campaigns.open_campaign.request(study, wanted))


@api.post(
    "/studies/{name}/mask",
    summary="Preview a campaign's mask; nothing is stored",
    response=answers(MaskCheck),
)
def preview_mask(request: HttpRequest, name: str, body: NewCampaign) -> HttpResponseBase:
    return as_response(
        result_of(request, campaigns.preview_mask.request(_study(request, name), body))
    )


@api.post(
    "/studies/{name}/campaigns/{number}",
    summary="Add items or invitation links to a campaign",
    response=answers(campaigns.OpenedCampaign),
)
def extend_campaign(
    request: HttpRequest, name: str, number: int, body: requests.CampaignExtension
) -> HttpResponseBase:
    study = _study(request, name)
    return _with_links(request, study, campaigns.extend_campaign.request(study, number, body))


@api.get(
    "/studies/{name}/calibration", summary="Judges against people", response=answers(Calibration)
)
def calibration(
    request: HttpRequest, name: str, query: Query[CalibrationQuery]
) -> HttpResponseBase:
    options = requests.StudyCalibrationOptions.among(given(query))
    job = ended_job(request, downloads.calibration_file.request(_study(request, name), options))
    return waiting.send_json(job)


@api.get("/studies/{name}/report", summary="The bias report", response=answers(BiasReport))
def report(request: HttpRequest, name: str, query: Query[ReportQuery]) -> HttpResponseBase:
    options = requests.ReportOptions.among(given(query))
    job = ended_job(request, downloads.report_file.request(_study(request, name), "json", options))
    return waiting.send_json(job)


@api.get(
    "/studies/{name}/tables/{table}",
    summary="One exported table, such as responses",
    **_a_file(*CONTENT_TYPES.values()),
)
def table(
    request: HttpRequest, name: str, table: str, query: Query[TableQuery]
) -> HttpResponseBase:
    options = requests.ExportOptions.among(given(query))
    return waiting.send_file(
        ended_job(request, downloads.table_file.request(_study(request, name), table, options))
    )


@api.get(
    "/studies/{name}/release",
    summary="The study as a data set, in a zip file",
    **_a_file("application/zip"),
)
def release(request: HttpRequest, name: str, query: Query[ReleaseQuery]) -> HttpResponseBase:
    options = requests.ReleaseOptions.among(given(query))
    return waiting.send_file(
        ended_job(request, downloads.release_request(_study(request, name), options))
    )
