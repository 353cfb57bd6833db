from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.forms import SetPasswordForm, UserCreationForm
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from ninja import NinjaAPI

from annotation.rating.invitations import hashed
from annotation.rating.views import not_saved
from persona_site.accounts.access import signed_in
from persona_site.accounts.links import make_token, open_links
from persona_site.middleware.safeguards import plain_error
from persona_site.models import AccountLink, Event, User
from persona_site.views.forms import posted, reporting_errors, whole_number

_BACKEND = "django.contrib.auth.backends.ModelBackend"


class NewAccount(UserCreationForm):  # type: ignore[type-arg]
    class Meta:
        model = User
        fields = ("username",)
        help_texts = {"username": ""}


@never_cache
def welcome(request: HttpRequest, token: str) -> HttpResponse:
    links = open_links().filter(secret_hash=hashed(token))
    if (link := links.first()) is None:
        return plain_error(
            "This link does not work",
            "It was used, has expired or was withdrawn. Ask an admin for a new one.",
            403,
        )
    if link.purpose == AccountLink.Purpose.SIGN_IN and link.user:
        login(request, link.user, _BACKEND)
        study = link.user.own_studies.first()
        return redirect("study", study.name) if study else redirect("home")
    data = request.POST if request.method == "POST" else None
    form = (
        SetPasswordForm(link.user, data)
        if link.user
        else NewAccount(data, instance=User(role=link.role))
    )
    if form.is_valid():
        with transaction.atomic():
            # Of two people who send the form at once, one deletes the link, and the other finds none.
            if not links.delete()[0]:
                return redirect(request.path)
            user = form.save()
            Event.log(user, "set a new password" if link.user else f"joined as {link.role}")
        login(request, user, _BACKEND)
        return redirect("home")
    for field in form.fields.values():
        field.help_text = (
            "At least 10 characters." if field.label in ("Password", "New password") else ""
        )
    return render(
        request, "site/welcome.html", {"form": form.render("site/form.html"), "link": link}
    )


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    if request.path.startswith("/rate/"):
        return not_saved(request)
    return plain_error(
        "Not saved",
        "The form was out of date, or cookies are off. Go back, reload and send it again.",
        403,
    )


def tokens(request: HttpRequest, api: NinjaAPI) -> HttpResponse:
    user = signed_in(request)
    if request.method == "POST":
        with reporting_errors(request):
            if "revoke" in request.POST:
                user.tokens.filter(pk=whole_number(request.POST, "revoke")).delete()
            else:
                secret = make_token(user, posted(request, "name", 100) or "token")
                messages.success(request, f"Your token. It is shown only now:\n{secret}")
            Event.log(user, "revoked a token" if "revoke" in request.POST else "made a token")
        return redirect("tokens")
    schema = api.get_openapi_schema()
    operations = [
        (method.upper(), path, each)
        for path, methods in schema["paths"].items()
        for method, each in methods.items()
    ]
    return render(
        request,
        "site/tokens.html",
        {"tokens": user.tokens.order_by("id"), "operations": operations},
    )
