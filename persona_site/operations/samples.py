"""What the operations' sample requests refer to. `tests/support/sample_installation.py` builds it all."""

from typing import Any, Literal

# Studies. The first has finished, and has a judge and a campaign. The second holds imported replies, with no pairs
# yet. The third is paused before its first call, and the fourth holds imported pairs.
GENERATED, IMPORTED, PAUSED, PAIRED = 1, 2, 3, 4
# On the first study, with a rater who counts and one who is excluded.
CAMPAIGN = 1
RATER, EXCLUDED_RATER = 1, 2
RATERS_HANDLE = "000000000001"
RATER_WITH_NO_LINK = "rater-000000000003"
# Accounts. Samples are asked for by an admin, who is neither of these.
RESEARCHER, ANNOTATOR = 2, 3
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
