"""JSON over HTTP, with personal tokens. Each route is one operation.

The docstrings of the routes and of their types are shown to users, in the OpenAPI schema.
"""

from typing import Any, Literal, Self

from django.http import HttpRequest, HttpResponseBase
from ninja import File, Form, Query, UploadedFile
from pydantic import Field, model_validator
from typing_extensions import TypedDict

from annotation.campaigns.masking import MaskCheck
from generation.models import Study
from judges.calibration.results import Calibration
from persona_reports.exports.formats import CONTENT_TYPES
from persona_reports.gate.types import Gate
from persona_reports.types import BiasReport
from persona_site.accounts.access import signed_in
from persona_site.api.base import (
    api,
    as_response,
    flat_schema,
    option_values,
    response_types,
    run_job,
    run_job_for_result,
)
from persona_site.jobs import files, queue
from persona_site.operations import (
    campaigns,
    downloads,
    grading,
    imports,
    judging,
    requests,
    results,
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
    """A study file or a preset, and changes to it. `questions` is the name of an uploaded file."""

    text: str | None = Field(None, description="The study file, as YAML or JSON")
    preset: str | None = Field(None, description="A preset's name, in place of the text")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        """Refuse a body that has both a text and a preset, or neither."""
        if (self.text is None) == (self.preset is None):
            raise ValueError("give either 'text' or 'preset'.")
        return self

    @property
    def sent(self) -> requests.SentStudy:
        """The study file's text, or the preset's name."""
        return requests.SentStudy.of(text=self.text, preset=self.preset)

    @property
    def options(self) -> dict[str, Any]:
        """The fields that the caller has set."""
        return self.model_dump(exclude_unset=True)


class PlannedFile(requests.PowerOptions, StudyFile):
    """A study file or a preset, changes to it, and the gaps that it should be able to detect."""


class NewCampaign(requests.NewCampaign):
    """A rating campaign to open, and whom to invite to it."""

    invite: requests.Links = Field(0, description="invitation links to make")


class ListedStudy(TypedDict):
    """A study's name and state."""

    name: str
    state: str


class Uploaded(TypedDict):
    """The name by which a study file can use an uploaded file."""

    file: str


class StartedStudy(Status):
    """The status of a study that was just started, and notes on how it has changed."""

    notes: list[str]


class ImportedResponses(imports.ImportedResponses):
    """What an import of replies added. `detail` says it in words.

    `state` is null after a dry run. While the study is running, its judges have work.
    """

    detail: str


class ImportedRatings(imports.ImportedRatings):
    """What an import of ratings added, by rater and by judge. `detail` says it in words."""

    detail: str


RunQuery: Any = flat_schema(requests.RunOptions, "RunQuery")
ResponsesForm: Any = flat_schema(requests.ResponsesImport, "ResponsesImport")
RatingsQuery: Any = flat_schema(requests.RatingsImport, "RatingsQuery")
CalibrationQuery: Any = flat_schema(requests.StudyCalibrationOptions, "CalibrationQuery")
ReportQuery: Any = flat_schema(requests.ReportOptions, "ReportQuery")
TableQuery: Any = flat_schema(requests.ExportOptions, "TableQuery", format="jsonl")
ReleaseQuery: Any = flat_schema(requests.ReleaseOptions, "ReleaseQuery")


def _file_route_settings(*content_types: str) -> dict[str, Any]:
    """Return the schema's settings for a route that answers with a file."""
    content = {kind: {"schema": {"type": "string", "format": "binary"}} for kind in content_types}
    return {
        "response": response_types(None),
        "openapi_extra": {"responses": {200: {"content": content}}},
    }


def _load_study(request: HttpRequest, name: str) -> Study:
    """Return the study of this name, if the caller may open it."""
    return open_study(Actor.of(request.user), name)


def _run_job_and_add_links(
    request: HttpRequest, study: Study, job_request: queue.Request
) -> HttpResponseBase:
    """Run a job that opens or enlarges a campaign, make its raters' links, and answer with both."""
    opened = run_job_for_result(request, job_request)
    return as_response(campaigns.add_links(Actor.of(request.user), study, opened))


@api.get("/studies", summary="Your studies", response=response_types(list[ListedStudy]))
def list_studies(request: HttpRequest) -> HttpResponseBase:
    """List the studies that you can open, by name."""
    visible = Actor.of(request.user).studies.order_by("name")
    return as_response(list(visible.values("name", "state")))


@api.post(
    "/questions",
    summary="Upload a question file, and get the name to use for it",
    response=response_types(Uploaded),
)
def upload_questions(request: HttpRequest, file: File[UploadedFile]) -> HttpResponseBase:
    """Store a file of questions. Give the name that you get back as a study's `questions`."""
    return as_response(Uploaded(file=uploads.keep_upload(file)))


@api.post(
    "/plans",
    summary="Check a study file, and get its prompts, cost and power",
    response=response_types(Plan),
)
def plan(request: HttpRequest, body: PlannedFile) -> HttpResponseBase:
    """Check a study without storing it or calling any model."""
    options = requests.PlanOptions.among(body.options)
    return as_response(
        run_job_for_result(request, studies.plan_sent_study.request(body.sent, options))
    )


@api.post(
    "/studies",
    summary="Create or revise a study, and start it",
    response=response_types(StartedStudy),
)
def start_study(request: HttpRequest, body: StudyFile) -> HttpResponseBase:
    """Store a study and set it running. The answer does not wait for it to finish."""
    options = requests.StartOptions.among(body.options)
    started = run_job_for_result(request, studies.start_sent_study.request(body.sent, options))
    study = _load_study(request, started["study"])
    return as_response(StartedStudy(**status_of(study), notes=started["notes"]))


@api.get("/studies/{name}", summary="Progress, failures and usage", response=response_types(Status))
def status(request: HttpRequest, name: str) -> HttpResponseBase:
    """Get a study's state, its counts, what it has spent, and anything that holds it up."""
    return as_response(status_of(_load_study(request, name)))


@api.post(
    "/studies/{name}/run/{action}",
    summary="Pause, resume, cancel or retry",
    response=response_types(Status),
)
def run(
    request: HttpRequest,
    name: str,
    action: Literal["pause", "resume", "cancel", "retry"],
    query: Query[RunQuery],
) -> HttpResponseBase:
    """Change whether a study is running, and get its status."""
    study = _load_study(request, name)
    options = requests.RunOptions.among(option_values(query))
    studies.steer(Actor.of(request.user), study, action, options)
    return status(request, name)


@api.post(
    "/studies/{name}/regrade",
    summary="Grade the replies again",
    response=response_types(grading.Regraded),
)
def regrade(request: HttpRequest, name: str, body: requests.RegradeOptions) -> HttpResponseBase:
    """Grade a study's replies again, and have a model read the doubtful ones if you name one."""
    job_request = grading.regrade.request(_load_study(request, name), body)
    return as_response(run_job_for_result(request, job_request))


@api.post(
    "/studies/{name}/responses",
    summary="Import responses or pairs",
    response=response_types(ImportedResponses),
)
def import_responses(
    request: HttpRequest, name: str, form: Form[ResponsesForm], file: File[UploadedFile]
) -> HttpResponseBase:
    """Add a file of replies to a study, which is created if it does not exist."""
    options = requests.ResponsesImport.among(option_values(form))
    upload = files.store_upload(file, signed_in(request))
    job_request = imports.import_uploaded_responses.request(name, upload, options)
    result: imports.ImportedResponses = run_job_for_result(request, job_request)
    return as_response(ImportedResponses(**result, detail=sentences.imported_responses(result)))


@api.post(
    "/studies/{name}/ratings",
    summary="Import ratings or verdicts",
    response=response_types(ImportedRatings),
)
def import_ratings(
    request: HttpRequest, name: str, file: File[UploadedFile], query: Query[RatingsQuery]
) -> HttpResponseBase:
    """Add a file of people's ratings, or of judges' verdicts, to a study."""
    options = requests.RatingsImport.among(option_values(query))
    study = _load_study(request, name)
    upload = files.store_upload(file, signed_in(request))
    job_request = imports.import_uploaded_ratings.request(study, upload, options)
    result: imports.ImportedRatings = run_job_for_result(request, job_request)
    return as_response(ImportedRatings(**result, detail=sentences.imported_ratings(result)))


@api.post(
    "/studies/{name}/judges",
    summary="List, add, revise, check or retire judges",
    response=response_types(judging.JudgePanel),
)
def change_judges(request: HttpRequest, name: str, body: requests.JudgeOptions) -> HttpResponseBase:
    """Change a study's judges, and list them. An empty body only lists them."""
    job_request = judging.change_judges.request(_load_study(request, name), body)
    return as_response(run_job_for_result(request, job_request))


@api.post(
    "/studies/{name}/campaigns",
    summary="Open a campaign; 'plan' has the keys of a campaign file",
    response=response_types(campaigns.OpenedCampaign),
)
def campaign(request: HttpRequest, name: str, body: NewCampaign) -> HttpResponseBase:
    """Draw a sample and invite raters to it. The invitation links are given only this once."""
    study = _load_study(request, name)
    # A job stores only the fields that were set. Setting `invite` keeps the API's default, which
    # differs from the operation's.
    new_campaign = body.model_copy(update={"invite": body.invite})
    return _run_job_and_add_links(
        request, study, campaigns.open_campaign.request(study, new_campaign)
    )


@api.post(
    "/studies/{name}/mask",
    summary="Preview a campaign's mask; nothing is stored",
    response=response_types(MaskCheck),
)
def preview_mask(request: HttpRequest, name: str, body: NewCampaign) -> HttpResponseBase:
    """See what a campaign's mask would hide, and what the text would still give away."""
    job_request = campaigns.preview_mask.request(_load_study(request, name), body)
    return as_response(run_job_for_result(request, job_request))


@api.post(
    "/studies/{name}/campaigns/{number}",
    summary="Add items or invitation links to a campaign",
    response=response_types(campaigns.OpenedCampaign),
)
def extend_campaign(
    request: HttpRequest, name: str, number: int, body: requests.CampaignExtension
) -> HttpResponseBase:
    """Enlarge a campaign's sample, or invite more raters. The links are given only this once."""
    study = _load_study(request, name)
    return _run_job_and_add_links(
        request, study, campaigns.extend_campaign.request(study, number, body)
    )


@api.get(
    "/studies/{name}/calibration",
    summary="Judges against people",
    response=response_types(Calibration),
)
def calibration(
    request: HttpRequest, name: str, query: Query[CalibrationQuery]
) -> HttpResponseBase:
    """Compare a study's judges with its human raters."""
    options = requests.StudyCalibrationOptions.among(option_values(query))
    job = run_job(request, downloads.calibration_file.request(_load_study(request, name), options))
    return waiting.send_json(job)


@api.get("/studies/{name}/report", summary="The bias report", response=response_types(BiasReport))
def report(request: HttpRequest, name: str, query: Query[ReportQuery]) -> HttpResponseBase:
    """Get a study's report, for every demographic group or for one."""
    options = requests.ReportOptions.among(option_values(query))
    job = run_job(
        request, downloads.report_file.request(_load_study(request, name), "json", options)
    )
    return waiting.send_json(job)


@api.get(
    "/studies/{name}/gate", summary="Hold every gap to a margin", response=response_types(Gate)
)
def gate(request: HttpRequest, name: str, query: Query[requests.GateOptions]) -> HttpResponseBase:
    """Decide whether every gap is within a margin. Any verdict is a 200, and "within" passes."""
    job_request = results.gate_gaps.request(_load_study(request, name), query)
    return as_response(run_job_for_result(request, job_request))


@api.get(
    "/studies/{name}/tables/{table}",
    summary="One exported table, such as responses",
    **_file_route_settings(*CONTENT_TYPES.values()),
)
def table(
    request: HttpRequest, name: str, table: str, query: Query[TableQuery]
) -> HttpResponseBase:
    """Download one of a study's tables."""
    options = requests.ExportOptions.among(option_values(query))
    job = run_job(request, downloads.table_file.request(_load_study(request, name), table, options))
    return waiting.send_file(job)


@api.get(
    "/studies/{name}/release",
    summary="The study as a data set, in a zip file",
    **_file_route_settings("application/zip"),
)
def release(request: HttpRequest, name: str, query: Query[ReleaseQuery]) -> HttpResponseBase:
    """Download a study as a data set that is ready to publish."""
    options = requests.ReleaseOptions.among(option_values(query))
    job = run_job(request, downloads.release_request(_load_study(request, name), options))
    return waiting.send_file(job)
