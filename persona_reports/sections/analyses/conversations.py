"""How many conversations came to their end, and how many a failed or filtered turn cut off.

A cell is one combination of the levels that the report shows, such as one persona under one model.
"""

from collections.abc import Iterator

import pandas as pd

from persona_reports.data.outcomes import ENDINGS, UNANSWERED
from persona_reports.data.study import StoredStudyData
from persona_reports.naming import capitalised, counted
from persona_reports.sections.analyses.common import SheetRow, row_levels
from persona_reports.sheets import Sheet, column
from persona_stats.means import proportion

_INCOMPLETE_ENDINGS = [ENDINGS.index(ending) for ending in UNANSWERED]


def completeness(data: StoredStudyData) -> Sheet:
    """Tabulate each cell's conversations, and the share that a failed or filtered turn cut off."""
    trials = data.every_trial
    cell_of_condition = {
        condition: data.codes[data.key_of(levels)] for condition, levels in data.levels.items()
    }
    places_by_cell = trials.groupby(trials["condition"].map(cell_of_condition)).indices
    rows = [
        {"levels": data.levels_by_factor(key), **_endings(data, trials.iloc[places_by_cell[code]])}
        for key, code in data.codes.items()
        if code in places_by_cell
    ]
    varying = [factor for factor in data.factors if len(data.design.factors[factor]) > 1]
    columns = [
        *(column(capitalised(factor), "text", "levels", factor) for factor in varying),
        column("Conversations", "count", "conversations"),
        column("Incomplete", "percent", "incomplete"),
        column("A turn failed or was empty", "count", "failed"),
        column("A turn was filtered", "count", "filtered"),
    ]
    note = "An incomplete conversation is neither graded nor rated."
    all_complete = not trials["outcome"].isin(_INCOMPLETE_ENDINGS).any()
    return Sheet(
        "conversations", "Conversations", columns, rows, note, row_levels, detail=all_complete
    )


def _endings(data: StoredStudyData, trials: pd.DataFrame) -> SheetRow:
    """Count how some conversations ended."""
    endings = trials["outcome"]
    return {
        "conversations": len(trials),
        "failed": int((endings == ENDINGS.index("failed")).sum()),
        "filtered": int((endings == ENDINGS.index("filtered")).sum()),
        "incomplete": proportion(endings.isin(_INCOMPLETE_ENDINGS), data.units[trials["question"]]),
    }


def incomplete_warning(data: StoredStudyData) -> Iterator[str]:
    """Yield a warning if any conversation is incomplete."""
    incomplete = int(data.every_trial["outcome"].isin(_INCOMPLETE_ENDINGS).sum())
    if incomplete:
        yield (
            f"Of {counted(len(data.every_trial), 'conversation')}, "
            f"{counted(incomplete, 'is', 'are')} incomplete, because a turn failed, was empty or "
            "was filtered. The figures are those of the rest."
        )
