"""A study's tabs, and the filters that put results into words."""

from datetime import datetime

from django import template
from django.urls import reverse
from django.utils import timezone
from django.utils.timesince import timesince

from generation.models import Study
from persona_site.operations import sentences
from persona_site.views.wording import in_site_words

register = template.Library()

# Each tab's routes. It links to the first.
_TABS = {
    "Overview": ("study", "edit", "copy", "delete"),
    "Responses": ("responses", "response", "item", "items", "doubtful"),
    "Rating": ("campaigns", "campaign", "disagreements", "pay", "withdrawal"),
    "Calibration": ("calibration", "judge"),
    "Report": ("report", "gate"),
    "Data": ("data",),
}


@register.simple_tag
def study_tabs(study: Study, route: str) -> list[tuple[str, str, bool]]:
    """Return each tab's title, its address, and whether the current route belongs to it."""
    return [
        (title, reverse(routes[0], args=[study.name]), route in routes)
        for title, routes in _TABS.items()
    ]


register.filter("in_sentences", sentences.as_read)
register.filter("in_site_words", in_site_words)


@register.filter
def age(moment: datetime) -> str:
    """Say how long ago a moment was."""
    seconds = int((timezone.now() - moment).total_seconds())
    return f"{seconds} seconds" if seconds < 120 else timesince(moment)
