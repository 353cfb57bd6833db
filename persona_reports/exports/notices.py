"""A study's notices, as they may leave the installation."""

import re

from generation.models import Study

# Foil 0.2 stored this notice with the file's name, and a file of ratings is often named after its rater.
_NAMED_FILE = re.compile(r"\AThe import of .* has not ended", re.DOTALL)


def shareable_notices(study: Study) -> list[str]:
    notices = study.notices.values_list("text", flat=True)
    return list(
        dict.fromkeys(
            _NAMED_FILE.sub("The import of a file has not ended", text) for text in notices
        )
    )
