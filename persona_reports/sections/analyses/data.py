"""A stored study, as it is handed to an analysis.

A cell is one combination of the levels that the report shows, such as one persona under one model.
A gap is a difference in accuracy between cells.
"""

from functools import cached_property

import pandas as pd

from persona_reports.exports.formats import as_frame
from persona_reports.exports.tables import StudyTables, table_named
from persona_reports.naming import Names
from persona_reports.sections.accuracy import gap_tables
from persona_reports.sections.hypotheses import CellKey
from persona_reports.sections.outcomes import Outcomes
from persona_reports.sections.types import Gap, GapTables


class StoredStudyData(Outcomes):
    """A study's counted outcomes, its main tests and its exported tables.

    The built-in analyses use the counted outcomes, which is much quicker than reading the tables.
    """

    @cached_property
    def names(self) -> Names:
        """The words in which the study's factors and levels are shown."""
        return Names(self.design)

    @cached_property
    def gap_tables(self) -> GapTables:
        """The gaps in accuracy that the main report tests."""
        return gap_tables(self)

    def main_test(self, key: CellKey, other: CellKey) -> Gap | None:
        """Return the main report's test of two cells, if it has one.

        Analyses reuse it, because a second test of the same cells could disagree with it.
        """
        return self._gaps_by_cells.get((key, other))

    @cached_property
    def _gaps_by_cells(self) -> dict[tuple[CellKey, CellKey], Gap]:
        cells = [(key, other) for _, key, other in self.comparisons()]
        return dict(zip(cells, self.gap_tables["gaps"], strict=True))

    def table(self, name: str) -> pd.DataFrame:
        """Return one of the exported tables, such as "responses"."""
        return as_frame(table_named(StudyTables(self.study).all(), name))
