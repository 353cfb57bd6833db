"""The list of a study's exported tables. Each can be read back in by `foil import`."""

from collections.abc import Sequence
from functools import partial

from generation.models import Study
from persona_core.errors import FoilError, suggest
from persona_reports.exports import evidence
from persona_reports.exports.reply_tables import ReplyTables
from persona_reports.exports.score_tables import ScoreTables
from persona_reports.exports.selection import Selection
from persona_reports.exports.table import Table


class NoSuchTable(FoilError):
    """The error for a table that the study or its report does not have."""

    code = "no_such_table"


def table_named(tables: Sequence[Table], name: str) -> Table:
    """Return the table with a name, or refuse with the nearest name."""
    for table in tables:
        if table.name == name:
            return table
    cure = suggest(name, [table.name for table in tables])
    raise NoSuchTable(f"There is no table '{name}'. {cure}")


class StudyTables:
    """The tables of a study, or of one of its groups. None of them says who a rater is."""

    def __init__(
        self, study: Study, group: str | None = None, *, typed_answers: bool = True
    ) -> None:
        """Without `typed_answers`, any text that people typed into an answer is left out."""
        self._selection = Selection(study, group)
        self._replies = ReplyTables(self._selection)
        self._scores = ScoreTables(self._selection, typed_answers=typed_answers)

    def all(self) -> list[Table]:
        """Return every table, the optional ones last. No row is read until it is asked for."""
        evidence_table = Table(
            "evidence",
            dict.fromkeys(evidence.COLUMNS, str),
            partial(evidence.evidence_rows, self._selection),
            optional=True,
        )
        return [
            self._replies.responses(),
            self._replies.items(),
            self._scores.verdicts(),
            self._scores.ratings(),
            self._scores.ratings_set_aside(),
            self._scores.skips(),
            self._scores.adjudications(),
            self._replies.failures(),
            self._scores.check_verdicts(),
            evidence_table,
        ]
