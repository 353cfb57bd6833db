"""The ids and file names that the operations' sample requests refer to.

Each operation is registered with a `Sample`, on which the tests kill it and repeat it.
`tests/support/sample_installation.py` builds the installation that has these rows and files.
"""

from typing import Any, Literal

# The ids of the studies.
GENERATED = 1  # It has finished, and has a judge and a campaign.
IMPORTED = 2  # It holds imported replies, with no pairs yet.
PAUSED = 3  # It is paused before its first call.
PAIRED = 4  # It holds imported pairs.
# On the first study, with a rater who counts and one who is excluded.
CAMPAIGN = 1
RATER = 1
EXCLUDED_RATER = 2
RATERS_HANDLE = "000000000001"
RATER_WITH_NO_LINK = "rater-000000000003"
# Accounts. Samples are asked for by an admin, who is neither of these.
RESEARCHER = 2
ANNOTATOR = 3
# Files, which lie in the working folder and are also stored as uploads under these ids.
RESPONSES_FILE = "responses.jsonl"
RATINGS_FILE = "ratings.csv"
# Files that only lie in the working folder.
MORE_RATINGS_FILE = "more-ratings.csv"
EXPORT_FOLDER = "export"
BACKUP_FILE = "backup.gz"
STUDY_FILE = "study.yaml"

Installation = Literal["sample", "empty", "last release"]


class Sample:
    """A request in its stored form, and the installation on which it is to be tried."""

    def __init__(self, on: Installation = "sample", **request: Any) -> None:
        self.installation = on
        self.request = request
