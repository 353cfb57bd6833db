"""Who may reach which route. A route with no rule is refused."""

from collections.abc import Callable
from enum import Enum
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from generation.models import Study
from persona_site.models import User


class Rule(Enum):
    """Who may reach a route."""

    ANYONE = "anyone"
    # The view itself checks a secret link, or a rater's session.
    CHECKED_BY_VIEW = "checked by the view"
    RESEARCHER = "researcher"
    # The study's owner, those it is shared with, and admins.
    STUDY_TEAM = "study team"
    STUDY_OWNER = "study owner"
    ADMIN = "admin"


# By the route's name. `persona_site.urls` adds the rule of each route that it defines.
RULES: dict[str, Rule] = {
    "join": Rule.CHECKED_BY_VIEW,
    "prolific": Rule.CHECKED_BY_VIEW,
    "rate": Rule.CHECKED_BY_VIEW,
}


def studies_of(user: User) -> QuerySet[Study]:
    """Return the studies that a user may open."""
    studies = Study.objects.exclude(revision=None).select_related("revision", "owner")
    if user.is_admin:
        return studies
    if not user.does_research:
        return studies.none()
    shared = Study.shared_with.through.objects.filter(user=user).values("study")
    return studies.filter(Q(owner=user) | Q(id__in=shared))


def _rule_for(request: HttpRequest) -> Rule | None:
    """Return the rule of a request's route, if it has one."""
    match = request.resolver_match
    if match is None:
        return None
    if match.namespace == "api":
        # The API takes a token in place of a session, and finds studies through `studies_of` too.
        return Rule.CHECKED_BY_VIEW
    return RULES.get(match.view_name)


def signed_in(request: HttpRequest) -> User:
    """Return the user of a request whose route needs an account."""
    assert isinstance(request.user, User)
    return request.user


class AccessRules:
    """Middleware that applies each route's rule before its view runs."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        """Pass the request on. The check is in `process_view`, once the route is known."""
        return self._get_response(request)

    def process_view(
        self, request: HttpRequest, view: object, args: object, kwargs: dict[str, Any]
    ) -> HttpResponse | None:
        """Let a request through, send it to sign in, or refuse it.

        This also turns a study's name into the study, so that no view can forget the check.
        """
        rule = _rule_for(request)
        if rule in (Rule.ANYONE, Rule.CHECKED_BY_VIEW):
            return None
        user = request.user
        if not isinstance(user, User):
            return redirect_to_login(request.get_full_path())
        if rule is None or not user.does_research or (rule == Rule.ADMIN and not user.is_admin):
            raise PermissionDenied
        if "study" in kwargs:
            study = get_object_or_404(studies_of(user), name=kwargs["study"])
            if rule == Rule.STUDY_OWNER and not (user.is_admin or study.owner == user):
                raise PermissionDenied
            kwargs["study"] = study
        return None
