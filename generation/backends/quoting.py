"""Quoting text inside a prompt, so that it cannot pass for the words of the prompt itself."""

import re

# The `<` of any tag that Foil's prompts quote with.
_TAG_OPENING = re.compile(r"<(?=\s*/?\s*(?:question|reply|response(?:_[ab])?)\s*>)", re.IGNORECASE)


def quoted(tag: str, text: str) -> str:
    """Wrap a text in a tag, and escape anything in it that could close or open such a tag."""
    escaped = _TAG_OPENING.sub("&lt;", text)
    return f"<{tag}>\n{escaped}\n</{tag}>"
