"""Template filters that show Markdown as HTML."""

import re

from django import template

from annotation.rating.rendering import rendered

register = template.Library()
register.filter("prose", rendered)


@register.filter
def reflowed(text: str) -> str:
    """Join the lines of each paragraph, in a text that was wrapped to suit its file.

    This is for guidelines. In a model's reply, every line break is meant.
    """
    return re.sub(r"(?<=\S)\n(?=[A-Za-z(\"])", " ", text)
