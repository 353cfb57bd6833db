"""Single characters: those that label options, and those that cannot be stored."""

import re

# The labels of a question's options.
LETTERS = "ABCDEFGHIJ"

_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL and UTF-8 cannot hold, with U+FFFD."""
    return text if text.isascii() and "\0" not in text else _UNSTORABLE.sub("\ufffd", text)
