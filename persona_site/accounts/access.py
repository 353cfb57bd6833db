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
    ANYONE = "anyone"
    # The view itself checks a secret link, or a rater's own session.
    OWN_SECRET = "own secret"
    RESEARCHER = "researcher"
    # The study's owner, those it is shared with, and admins.
    STUDY_TEAM = "study team"
    STUDY_OWNER = "study owner"
    ADMIN = "admin"


RULES: dict[str, Rule] = {
    "join": Rule.OWN_SECRET,
    "prolific": Rule.OWN_SECRET,
    "rate": Rule.OWN_SECRET,
}


def studies_of(user: User) -> QuerySet[Study]:
    studies = Study.objects.exclude(revision=None).select_related("revision", "owner")
    if user.is_admin:
        return studies
    shared = Study.shared_with.through.objects.filter(user=user).values("study")
    return (
        studies.filter(Q(owner=user) | Q(id__in=shared)) if user.does_research else studies.none()
    )


def signed_in(request: HttpRequest) -> User:
    assert isinstance(request.user, User)
    return request.user


class AccessRules:
    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self._get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        return self._get_response(request)

    def process_view(
        self, request: HttpRequest, view: object, args: object, kwargs: dict[str, Any]
    ) -> HttpResponse | None:
        """Also turns a study's name into the study, so that no view can forget the check."""
        match = request.resolver_match
        # The API takes a token in place of a session, and finds studies through `studies_of` too.
        rule = match and (
            Rule.OWN_SECRET if match.namespace == "api" else RULES.get(match.view_name)
        )
        if rule in (Rule.ANYONE, Rule.OWN_SECRET):
            return None
        if not isinstance(user := request.user, User):
            return redirect_to_login(request.get_full_path())
        if rule is None or not user.does_research or (rule == Rule.ADMIN and not user.is_admin):
            raise PermissionDenied
        if "study" in kwargs:
            study = kwargs["study"] = get_object_or_404(studies_of(user), name=kwargs["study"])
            if rule == Rule.STUDY_OWNER and not (user.is_admin or study.owner == user):
                raise PermissionDenied
        return None
