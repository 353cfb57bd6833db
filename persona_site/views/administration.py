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
from persona_site.jobs import queue as job_queue
from persona_site.models import AllowedModel, Event, User
from persona_site.operations import administration, doctor
from persona_site.running.liveness import worker_problems
from persona_site.views.forms import acting, posted, reporting_errors, whole_number


def people(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        with reporting_errors(request), transaction.atomic():
            _change_people(request, posted(request, "action"))
        return redirect("people")
    context = {
        "people": User.objects.order_by("username").prefetch_related("tokens"),
        "links": links.open_links().select_related("user", "made_by").order_by("id"),
        "roles": User.Role.values,
    }
    return render(request, "site/people.html", context)


def system(request: HttpRequest) -> HttpResponse:
    if request.method == "POST":
        with reporting_errors(request):
            allowed = posted(request, "action") == "allow"
            administration.set_allowed(
                acting(request), posted(request, "model", 320), allowed=allowed
            )
        return redirect("system")
    queue = Call.objects.filter(state=Call.State.OPEN).values(
        "study__name", "study__state", "model"
    )
    context = {
        "distributed": bool(settings.REDIS_URL),
        "workers": live_workers(),
        "problems": [*doctor.stalls(), *worker_problems()],
        "queue": queue.annotate(calls=Count("id")).order_by("study__name"),
        "models": AllowedModel.objects.order_by("name"),
        "events": Paginator(Event.objects.order_by("-id"), 200).get_page(request.GET.get("page")),
        "jobs": job_queue.open_jobs().select_related("study").defer("request", "context"),
    }
    return render(request, "site/system.html", context)


def _change_people(request: HttpRequest, action: str) -> None:
    admin, role = acting(request), posted(request, "role")
    if action == "invite":
        link = administration.invite_person(admin, role)
        return messages.success(
            request, f"Send this link to the new {role}. It is shown only now:\n{link}"
        )
    if action == "withdraw":
        return administration.withdraw_invitation(admin, whole_number(request.POST, "id"))
    user = get_object_or_404(User, pk=whole_number(request.POST, "id"))
    if action == "revoke":
        return administration.revoke_token(admin, user, whole_number(request.POST, "token"))
    if action == "reset":
        link = administration.password_link(admin, user)
        return messages.success(
            request, f"With this link, {user} can set a new password. It is shown only now:\n{link}"
        )
    active = {"enable": True, "disable": False}.get(action)
    return administration.change_account(
        admin, user, role=role if action == "role" else None, active=active
    )
