"""Keeping secrets and personal data out of the log, whichever library writes the line."""

import logging
import re

_HIDDEN = "[hidden]"
# In each pattern, the group "kept" stays in the log and the rest of the match is hidden.
_SECRETS = (
    # The rest of a link, with any query: Prolific's has the participant's id. A redirect quotes
    # the slashes.
    re.compile(r"(?P<kept>(?:/|%2F)(?:join|welcome|prolific)(?:/|%2F))[^\s'\"]+", re.IGNORECASE),
    # An API token.
    re.compile(r"(?P<kept>foil_)[A-Za-z0-9_-]{43}"),
    # A link's token by itself, as an error may quote it. Unlike a hash or a name, it has both small
    # and capital letters.
    re.compile(
        r"(?P<kept>)(?<![\w-])(?=[\w-]{0,31}[a-z])(?=[\w-]{0,31}[A-Z])[\w-]{32}(?![\w-])", re.ASCII
    ),
    # PostgreSQL quotes the row or the statement that it refused, and a row can hold a name or a
    # comment.
    re.compile(
        r"^(?P<kept>DETAIL: +(?=Key |Failing row )|LINE \d+: |CONTEXT: +)"
        r".*?(?=\n\nThe above |\n\nDuring |\Z)",
        re.MULTILINE | re.DOTALL,
    ),
)


def without_secrets(text: str) -> str:
    """Hide the links, tokens and quoted rows in a text."""
    for secret in _SECRETS:
        text = secret.sub(rf"\g<kept>{_HIDDEN}", text)
    return text


class NoSecrets(logging.Filter):
    """A filter that takes secrets out of a record's message and its traceback."""

    def __init__(self) -> None:
        super().__init__()
        # Naming gunicorn's loggers in the settings would remove the handlers that it gives them.
        for name in ("gunicorn.error", "gunicorn.access"):
            logging.getLogger(name).addFilter(self)

    def filter(self, record: logging.LogRecord) -> bool:
        """Rewrite a record, and let it through."""
        try:
            message = record.getMessage()
        except (TypeError, ValueError, KeyError):
            # A filter's error would reach whoever logged the line.
            message = f"{record.msg} {record.args}"
        record.msg = without_secrets(message)
        record.args = ()
        if record.exc_info:
            record.exc_text = without_secrets(logging.Formatter().formatException(record.exc_info))
        return True
