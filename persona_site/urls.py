"""The site's addresses, each with its view and the rule for who may reach it."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.contrib.auth.views import LoginView, LogoutView
from django.urls import URLPattern, include, path

from persona_site.accounts.access import RULES, Rule
from persona_site.api.routes import api
from persona_site.views import (
    accounts,
    administration,
    background,
    calibration,
    campaign_page,
    campaign_preview,
    campaigns,
    data,
    disagreements,
    doubtful,
    gate,
    health,
    item_page,
    items,
    page_cache,
    personas,
    raters,
    reports,
    response_page,
    responses,
    studies,
    workspace,
)


def route(address: str, view: Callable[..., Any], name: str, rule: Rule) -> URLPattern:
    """Return a route, and register its rule. A view that needs an account can also start jobs."""
    RULES[name] = rule
    if rule not in (Rule.ANYONE, Rule.CHECKED_BY_VIEW):
        view = background.with_jobs(view)
    return path(address, view, name=name)


def in_study(
    address: str, view: Callable[..., Any], name: str, rule: Rule = Rule.STUDY_TEAM
) -> URLPattern:
    """Return a route under a study's address. By default it is for the study's team."""
    return route(f"studies/<str:study>/{address}", view, name, rule)


urlpatterns = [
    path("", include("annotation.rating.urls")),
    route("", studies.home, "home", Rule.ANYONE),
    route("health/", health.everything, "health", Rule.ANYONE),
    route("health/site/", health.site, "site-health", Rule.ANYONE),
    route("sign-in/", LoginView.as_view(template_name="site/sign_in.html"), "sign-in", Rule.ANYONE),
    route("sign-out/", LogoutView.as_view(), "sign-out", Rule.ANYONE),
    route("welcome/<str:token>/", accounts.welcome, "welcome", Rule.CHECKED_BY_VIEW),
    route("import/", data.import_responses, "import-responses", Rule.RESEARCHER),
    route("new/", workspace.new, "new", Rule.RESEARCHER),
    route("new/file/", workspace.write, "write", Rule.RESEARCHER),
    route("new/personas/", personas.page, "personas", Rule.RESEARCHER),
    route("tokens/", partial(accounts.tokens, api=api), "tokens", Rule.RESEARCHER),
    route("jobs/<slug:job_id>/", background.job_page, "job", Rule.RESEARCHER),
    path("api/", api.urls),
    route("people/", administration.people, "people", Rule.ADMIN),
    route("system/", administration.system, "system", Rule.ADMIN),
    in_study("", studies.overview, "study"),
    in_study("progress/", studies.progress, "progress"),
    in_study("control/", studies.control, "control"),
    in_study("edit/", workspace.write, "edit"),
    in_study("copy/", workspace.copy, "copy"),
    in_study("delete/", studies.delete, "delete", Rule.STUDY_OWNER),
    in_study("release.zip", data.release, "release"),
    in_study("share/", studies.share, "share", Rule.STUDY_OWNER),
    in_study("responses/", responses.browse, "responses"),
    in_study("responses/<int:pk>/", response_page.page, "response"),
    in_study("responses/doubtful/", doubtful.queue, "doubtful"),
    in_study("items/", items.browse, "items"),
    in_study("items/<int:pk>/", item_page.page, "item"),
    in_study("campaigns/", campaigns.listing, "campaigns"),
    in_study("campaigns/<int:pk>/", campaign_page.page, "campaign"),
    in_study("campaigns/<int:pk>/preview/", campaign_preview.of_campaign, "campaign-preview"),
    in_study("campaigns/<int:pk>/disagreements/", disagreements.queue, "disagreements"),
    in_study("campaigns/<int:pk>/pay/", raters.pay, "pay", Rule.ADMIN),
    in_study(
        "campaigns/<int:pk>/raters/<int:number>/withdrawal/",
        raters.withdrawal,
        "withdrawal",
        Rule.ADMIN,
    ),
    in_study("rate/", campaigns.rate_myself, "rate-myself"),
    in_study("calibration/", calibration.page, "calibration"),
    in_study("calibration.zip", calibration.download, "calibration-download"),
    in_study("calibration/act/", calibration.act, "calibration-act"),
    in_study("judges/<int:pk>/", calibration.judge_page, "judge"),
    in_study("report/", reports.page, "report"),
    in_study("report.<str:form>", reports.download, "report-download"),
    in_study("gate/", gate.page, "gate"),
    in_study("charts/<slug:key>/<int:number>.svg", page_cache.chart, "chart"),
    in_study("data/", data.page, "data"),
    in_study("data/<slug:table>.<str:form>", data.download, "data-download"),
    in_study(
        "personal/<slug:table>.<str:form>",
        partial(data.download, personal=True),
        "personal-download",
        Rule.ADMIN,
    ),
]

handler400 = "persona_site.views.errors.bad_request"
handler403 = "persona_site.views.errors.forbidden"
handler404 = "persona_site.views.errors.not_found"
handler500 = "persona_site.views.errors.broken"
