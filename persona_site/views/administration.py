"""The admins' pages: People, for accounts, and System, for workers, models and the log."""

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db import transaction
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from generation.models import Call
from generation.queue.presence import live_workers
from persona_site.accounts import links
from persona_site.jobs import queue
from persona_site.models import AllowedModel, Event, User
from persona_site.operations import administration, doctor
from persona_site.running.liveness import worker_problems
from persona_site.views.forms import actor_of, posted, reporting_errors, whole_number

_EVENTS_PER_PAGE = 200


def people(request: HttpRequest) -> HttpResponse:
    """List the accounts and the links that are still open, or change one of them."""
    if request.method == "POST":
        with reporting_errors(request), transaction.atomic():
            _change_people(request)
        return redirect("people")
    context = {
        "people": User.objects.order_by("username").prefetch_related("tokens"),
        "links": links.open_links().select_related("user", "made_by").order_by("id"),
        "roles": User.Role.values,
    }
    return render(request, "site/people.html", context)


def system(request: HttpRequest) -> HttpResponse:
    """Show the workers, the waiting work, its stalls and the log, or allow or withdraw a model."""
    if request.method == "POST":
        with reporting_errors(request):
            is_allowed = posted(request, "action") == "allow"
            model = posted(request, "model", 320)
            administration.set_allowed(actor_of(request), model, allowed=is_allowed)
        return redirect("system")

    open_calls = Call.objects.filter(state=Call.State.OPEN)
    by_study_and_model = open_calls.values("study__name", "study__state", "model")
    events = Paginator(Event.objects.order_by("-id"), _EVENTS_PER_PAGE)
    context = {
        "distributed": bool(settings.REDIS_URL),
        "workers": live_workers(),
        "problems": [*doctor.stalls(), *worker_problems()],
        "queue": by_study_and_model.annotate(calls=Count("id")).order_by("study__name"),
        "models": AllowedModel.objects.order_by("name"),
        "events": events.get_page(request.GET.get("page")),
        "jobs": queue.open_jobs().select_related("study").defer("request", "context"),
    }
    return render(request, "site/system.html", context)


def _change_people(request: HttpRequest) -> None:
    """Do what the pressed button asks: make or withdraw an invitation, or change an account."""
    admin = actor_of(request)
    action = posted(request, "action")
    role = posted(request, "role")
    if action == "invite":
        link = administration.invite_person(admin, role)
        messages.success(
            request, f"Send this link to the new {role}. It is shown only now:\n{link}"
        )
    elif action == "withdraw":
        administration.withdraw_invitation(admin, whole_number(request.POST, "id"))
    else:
        _change_account(request, action, role)


def _change_account(request: HttpRequest, action: str, role: str) -> None:
    """Revoke a person's token, make them a password link, or set their role or their access."""
    admin = actor_of(request)
    user = get_object_or_404(User, pk=whole_number(request.POST, "id"))
    if action == "revoke":
        administration.revoke_token(admin, user, whole_number(request.POST, "token"))
    elif action == "reset":
        link = administration.password_link(admin, user)
        messages.success(
            request, f"With this link, {user} can set a new password. It is shown only now:\n{link}"
        )
    else:
        # None leaves the role, or the access, as it is.
        new_role = role if action == "role" else None
        is_active = {"enable": True, "disable": False}.get(action)
        administration.change_account(admin, user, role=new_role, active=is_active)
