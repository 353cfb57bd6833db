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
    try:
        check_group(study, group := request.GET.get("group") or None)
    except FoilError:
        raise Http404 from None
    return group


def page(request: HttpRequest, study: Study) -> HttpResponse:
    group = chosen_group(request, study)

    query = urlencode({"group": group or "", "table": ""})
    tables_address = f"{reverse('report-download', args=[study.name, 'csv'])}?{query}"
    try:
        made = cached_page(request, study, pages.report_page.request(study, group, tables_address))
    except FoilError as error:
        return plain_error("This could not be worked out", in_site_words(error.message), 400)
    if isinstance(made, HttpResponse):
        return made
    names, factor = Names(study.design), study.design.group or ""
    groups = {level: names.label(factor, level) for level in study.design.factors.get(factor, ())}
    context = {"study": study, "group": group, "label": groups.get(group or ""), "groups": groups}
    return render(request, "site/report.html", made | context)


def download(request: HttpRequest, study: Study, form: Any) -> HttpResponseBase:
    if form not in downloads.REPORT_TYPES:
        raise Http404
    options = ReportOptions.of(group=chosen_group(request, study))
    wanted = downloads.report_file.request(study, form, options, request.GET.get("table"))
    return background.start(request, wanted, background.download)
