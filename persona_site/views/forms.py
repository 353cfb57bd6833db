"""What the site's forms share: reading what was sent, and showing what was wrong with it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from django import forms
from django.contrib import messages
from django.http import HttpRequest, QueryDict

from persona_core.errors import FoilError
from persona_core.text.characters import storable
from persona_site.operations.actors import Actor
from persona_site.views.wording import in_site_words

_MAX_DIGITS = 11


class Form(forms.Form):
    """A form that is laid out as a grid of labelled fields."""

    template_name = "site/form.html"

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.label_suffix = ""

    @property
    def submitted(self) -> dict[str, Any]:
        """A copy of the cleaned values, under the names that an operation's request has for them.

        Their limits are left for the request to check.
        """
        values = {}
        for name, value in self.cleaned_data.items():
            option_name = "column" if name == "columns" else name
            values[option_name] = with_plain_newlines(value) if isinstance(value, str) else value
        return values

    def set_choices(self, name: str, choices: Any) -> None:
        """Fill the menu or the checkboxes of the field with this name."""
        cast(forms.ChoiceField, self.fields[name]).choices = choices


def study_name_field() -> forms.Field:
    """Return the field in which a new study is named."""
    return forms.RegexField(
        r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,79}$",
        label="Study name",
        help_text="Letters, digits, '.', '_' and '-'.",
    )


def actor_of(request: HttpRequest) -> Actor:
    """Return the signed-in visitor, as the actor in whose name an operation is called."""
    return Actor.of(request.user)


@contextmanager
def reporting_errors(request: HttpRequest, form: forms.BaseForm | None = None) -> Iterator[None]:
    """Catch a FoilError, and show it on the form or, with no form, on the next page.

    The view then goes on after the `with` block.
    """
    try:
        yield
    except FoilError as error:
        if form:
            form.add_error(None, in_site_words(error.message))
        else:
            messages.error(request, in_site_words(error.message))


def post_data(request: HttpRequest) -> QueryDict | None:
    """Return the fields that were posted, or None, which leaves a form unbound."""
    return request.POST if request.method == "POST" else None


def post_files(request: HttpRequest) -> Any:
    """Return the files that were posted, or None, which leaves a form unbound."""
    return request.FILES if request.method == "POST" else None


def posted(request: HttpRequest, name: str, max_length: int = 20_000) -> str:
    """Return a posted field's text, stripped and fit to store. Refuse one that is too long."""
    text = with_plain_newlines(storable(request.POST.get(name, ""))).strip()
    if len(text) > max_length:
        raise FoilError(f"Not saved: '{name}' can have at most {max_length:,} characters.")
    return text


def whole_number(
    values: Mapping[str, Any], name: str, minimum: int = 0, maximum: int = 2**31 - 1
) -> int:
    """Return a field of a form or a query as a whole number. Refuse anything else."""
    text = str(values.get(name, "")).strip()
    is_a_number = text.isascii() and text.isdigit() and len(text) <= _MAX_DIGITS
    if not is_a_number or not minimum <= int(text) <= maximum:
        raise FoilError(f"'{name}' must be a whole number from {minimum:,} to {maximum:,}.")
    return int(text)


def seen_version(request: HttpRequest) -> int:
    """Return the hidden field "seen": the version of the data that the form was opened on.

    The caller refuses the form if the data have changed since.
    """
    return whole_number(request.POST, "seen")


def lines_of(text: str) -> list[str]:
    """Return the lines of a text box, stripped, and without the empty ones."""
    return [line.strip() for line in text.splitlines() if line.strip()]


def with_plain_newlines(text: str) -> str:
    """Remove the carriage return that a browser sends with each line break."""
    return text.replace("\r\n", "\n")
