"""What the site's forms share."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest

from persona_core.errors import FoilError
from persona_core.text.characters import storable
from persona_site.operations.actors import Actor
from persona_site.views.wording import in_site_words


class Form(forms.Form):
    template_name = "site/form.html"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""

    @property
    def given(self) -> dict[str, Any]:
        """Its values under a request's names. Their limits are the request's to check."""
        values = {
            "column" if name == "columns" else name: value
            for name, value in self.cleaned_data.items()
        }
        return {
            name: value.replace("\r\n", "\n") if isinstance(value, str) else value
            for name, value in values.items()
        }


def study_name_field() -> forms.Field:
    return forms.RegexField(
        r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,79}$",
        label="Study name",
        help_text="Letters, digits, '.', '_' and '-'.",
    )


def acting(request: HttpRequest) -> Actor:
    return Actor.of(request.user)


@contextmanager
def reporting_errors(request: HttpRequest, form: forms.BaseForm | None = None) -> Iterator[None]:
    """Show a curable problem on the form or, with none, on the next page."""
    try:
        yield
    except FoilError as error:
        if form:
            form.add_error(None, in_site_words(error.message))
        else:
            messages.error(request, in_site_words(error.message))


def posted(request: HttpRequest, name: str, longest: int = 20_000) -> str:
    if len(text := storable(request.POST.get(name, "")).replace("\r\n", "\n").strip()) > longest:
        raise FoilError(f"Not saved: '{name}' can have at most {longest:,} characters.")
    return text


def whole_number(
    values: Mapping[str, Any], name: str, lowest: int = 0, highest: int = 2**31 - 1
) -> int:
    text = str(values.get(name, "")).strip()
    if not (
        text.isascii() and text.isdigit() and len(text) < 12 and lowest <= int(text) <= highest
    ):
        raise FoilError(f"'{name}' must be a whole number from {lowest:,} to {highest:,}.")
    return int(text)


def seen_in(request: HttpRequest) -> int:
    """Return the version that a form showed of whatever it changes."""
    return whole_number(request.POST, "seen")
