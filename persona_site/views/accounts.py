"""A person's account: the link that opens it, and its API tokens."""

from django import forms
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth.forms import SetPasswordForm, UserCreationForm
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache
from ninja import NinjaAPI

from annotation.rating.invitations import hashed
from annotation.rating.views import signed_out_page
from persona_site.accounts.access import signed_in
from persona_site.accounts.links import make_token, open_links
from persona_site.middleware.safeguards import plain_error
from persona_site.models import AccountLink, Event, User
from persona_site.views.forms import post_data, posted, reporting_errors, whole_number

_BACKEND = "django.contrib.auth.backends.ModelBackend"
_NEW_PASSWORD_FIELDS = ("password1", "new_password1")


class NewAccount(UserCreationForm):  # type: ignore[type-arg]
    """The form on which an invited person chooses a name and a password."""

    class Meta:
        model = User
        fields = ("username",)
        help_texts = {"username": ""}


@never_cache
def welcome(request: HttpRequest, token: str) -> HttpResponse:
    """Follow an account link, which signs someone in, makes an account or sets a password."""
    matching_links = open_links().filter(secret_hash=hashed(token))
    link = matching_links.first()
    if link is None:
        cause = "It was used, has expired or was withdrawn. Ask an admin for a new one."
        return plain_error("This link does not work", cause, 403)
    if link.purpose == AccountLink.Purpose.SIGN_IN and link.user:
        login(request, link.user, _BACKEND)
        study = link.user.own_studies.first()
        return redirect("study", study.name) if study else redirect("home")

    form: SetPasswordForm[User] | NewAccount
    if link.user:
        form = SetPasswordForm(link.user, post_data(request))
    else:
        form = NewAccount(post_data(request), instance=User(role=link.role))
    if not form.is_valid():
        _shorten_help_texts(form)
        context = {"form": form.render("site/form.html"), "link": link}
        return render(request, "site/welcome.html", context)

    with transaction.atomic():
        # Of two people who send the form at once, one deletes the link and the other finds none.
        deleted_count, _ = matching_links.delete()
        if not deleted_count:
            return redirect(request.path)
        user = form.save()
        Event.log(user, "set a new password" if link.user else f"joined as {link.role}")
    login(request, user, _BACKEND)
    return redirect("home")


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Refuse a form whose CSRF token is missing or out of date."""
    if request.path.startswith("/rate/"):
        return signed_out_page(request)
    cause = "The form was out of date, or cookies are off. Go back, reload and send it again."
    return plain_error("Not saved", cause, 403)


def tokens(request: HttpRequest, api: NinjaAPI) -> HttpResponse:
    """List the visitor's API tokens and the API's operations, or make or revoke a token."""
    user = signed_in(request)
    if request.method == "POST":
        with reporting_errors(request):
            _change_tokens(request, user)
        return redirect("tokens")

    operations = []
    for path, methods in api.get_openapi_schema()["paths"].items():
        for method, operation in methods.items():
            operations.append((method.upper(), path, operation))
    context = {"tokens": user.tokens.order_by("id"), "operations": operations}
    return render(request, "site/tokens.html", context)


def _change_tokens(request: HttpRequest, user: User) -> None:
    """Revoke the token that the form names, or else make one and show its secret."""
    if "revoke" in request.POST:
        user.tokens.filter(pk=whole_number(request.POST, "revoke")).delete()
        Event.log(user, "revoked a token")
    else:
        secret = make_token(user, posted(request, "name", 100) or "token")
        messages.success(request, f"Your token. It is shown only now:\n{secret}")
        Event.log(user, "made a token")


def _shorten_help_texts(form: forms.BaseForm) -> None:
    """Replace Django's long hints with one line, beside the new password."""
    for name, field in form.fields.items():
        field.help_text = "At least 10 characters." if name in _NEW_PASSWORD_FIELDS else ""
