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
from persona_site.operations import downloads, pages, results
from persona_site.operations.requests import ReportOptions
from persona_site.views import background
from persona_site.views.fingerprints import fingerprint, last_ids_of
from persona_site.views.forms import actor_of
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


def chosen_earlier_study(request: HttpRequest) -> Study | None:
    """Return the study that the query compares with. One that is not shared is not found."""
    try:
        return results.earlier_study(actor_of(request), request.GET.get("against") or None)
    except FoilError:
        raise Http404 from None


def other_study_names(request: HttpRequest, study: Study) -> list[str]:
    """Return the names of the studies that the visitor could compare this one with."""
    others = actor_of(request).studies.exclude(pk=study.pk).order_by("name")
    return list(others.values_list("name", flat=True))


def page(request: HttpRequest, study: Study) -> HttpResponse:
    """Show a study's bias report, for all groups or for one."""
    group = chosen_group(request, study)
    earlier = chosen_earlier_study(request)
    against = earlier.name if earlier else None
    earlier_state = fingerprint(earlier, last_ids_of(earlier, {})) if earlier else None
    # The report links to each of its tables by adding the table's name to this address.
    query = urlencode({"group": group or "", "against": against or "", "table": ""})
    tables_address = f"{reverse('report-download', args=[study.name, 'csv'])}?{query}"
    try:
        job_request = pages.report_page.request(study, group, tables_address, against)
        report = cached_page(request, study, job_request, earlier_state)
    except FoilError as error:
        return plain_error("This could not be worked out", in_site_words(error.message), 400)
    if isinstance(report, HttpResponse):
        return report

    names = Names(study.design)
    factor = study.design.group or ""
    labels = {level: names.label(factor, level) for level in study.design.factors.get(factor, ())}
    context = {"study": study, "group": group, "label": labels.get(group or ""), "groups": labels}
    choices = {"against": against, "others": other_study_names(request, study)}
    return render(request, "site/report.html", report | context | choices)


def download(request: HttpRequest, study: Study, form: Any) -> HttpResponseBase:
    """Send the report, or the table that the query names, as a file. `form` is its extension."""
    if form not in downloads.REPORT_TYPES:
        raise Http404
    earlier = chosen_earlier_study(request)
    against = earlier.name if earlier else None
    options = ReportOptions.of(group=chosen_group(request, study), against=against)
    job_request = downloads.report_file.request(study, form, options, request.GET.get("table"))
    return background.start(request, job_request, background.download)
