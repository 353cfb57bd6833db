"""The Report page, and the report's files."""

from typing import Any

from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import reverse
from django.utils.http import urlencode

from generation.models import Study
from generation.queue.states import check_group
from persona_core.errors import FoilError
from persona_reports.naming import Names
from persona_site.middleware.safeguards import plain_error
from persona_site.operations import downloads, pages
from persona_site.operations.requests import ReportOptions
from persona_site.views import background
from persona_site.views.page_cache import cached_page
from persona_site.views.wording import in_site_words


def chosen_group(request: HttpRequest, study: Study) -> str | None:
    """Return the group that the query names, or None for all. An unknown one is not found."""
    group = request.GET.get("group") or None
    try:
        check_group(study, group)
    except FoilError:
        raise Http404 from None
    return group


def page(request: HttpRequest, study: Study) -> HttpResponse:
    """Show a study's bias report, for all groups or for one."""
    group = chosen_group(request, study)
    # The report links to each of its tables by adding the table's name to this address.
    query = urlencode({"group": group or "", "table": ""})
    tables_address = f"{reverse('report-download', args=[study.name, 'csv'])}?{query}"
    try:
        job_request = pages.report_page.request(study, group, tables_address)
        report = cached_page(request, study, job_request)
    except FoilError as error:
        return plain_error("This could not be worked out", in_site_words(error.message), 400)
    if isinstance(report, HttpResponse):
        return report

    names = Names(study.design)
    factor = study.design.group or ""
    labels = {level: names.label(factor, level) for level in study.design.factors.get(factor, ())}
    context = {"study": study, "group": group, "label": labels.get(group or ""), "groups": labels}
    return render(request, "site/report.html", report | context)


def download(request: HttpRequest, study: Study, form: Any) -> HttpResponseBase:
    """Send the report, or the table that the query names, as a file. `form` is its extension."""
    if form not in downloads.REPORT_TYPES:
        raise Http404
    options = ReportOptions.of(group=chosen_group(request, study))
    job_request = downloads.report_file.request(study, form, options, request.GET.get("table"))
    return background.start(request, job_request, background.download)
