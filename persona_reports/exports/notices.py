"""A study's notices, the warnings stored with it, made safe to publish."""

import re

from generation.models import Study

# Foil 0.2 stored this notice with the file's name, and a file of ratings is often named after its
# rater. Only the text was stored, so only the text can tell which notice it is.
_NOTICE_WITH_A_FILE_NAME = re.compile(r"\AThe import of .* has not ended", re.DOTALL)


def shareable_notices(study: Study) -> list[str]:
    """Return a study's notices, each once, without any file's name."""
    notices = [
        _NOTICE_WITH_A_FILE_NAME.sub("The import of a file has not ended", text)
        for text in study.notices.values_list("text", flat=True)
    ]
    return list(dict.fromkeys(notices))
