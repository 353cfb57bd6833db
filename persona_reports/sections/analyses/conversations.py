"""How many conversations came to their end."""

from collections.abc import Iterator

import pandas as pd

from persona_reports.naming import capitalised, counted
from persona_reports.sections.analyses.data import StoredStudyData
from persona_reports.sections.outcomes import ENDINGS, UNANSWERED
from persona_reports.sheets import Sheet, column
from persona_stats.means import proportion

_BROKEN_OFF = [ENDINGS.index(each) for each in UNANSWERED]


def completeness(data: StoredStudyData) -> Sheet:
    trials, rows = data.every_trial, []
    cells = trials["condition"].map(
        {pk: data.codes[data.key_of(own)] for pk, own in data.levels.items()}
    )
    places = trials.groupby(cells).indices
    for key, code in data.codes.items():
        if code in places:
            own: pd.DataFrame = trials.iloc[places[code]]
            failed, filtered = (
                int((own["outcome"] == ENDINGS.index(each)).sum())
                for each in ("failed", "filtered")
            )
            share = proportion(own["outcome"].isin(_BROKEN_OFF), data.units[own["question"]])
            counts = {"conversations": len(own), "failed": failed, "filtered": filtered}
            rows.append({"levels": data.named(key), **counts, "incomplete": share})
    columns = [
        column(capitalised(f), "text", "levels", f)
        for f in data.factors
        if len(data.design.factors[f]) > 1
    ]
    columns += [
        column("Conversations", "count", "conversations"),
        column("Incomplete", "percent", "incomplete"),
    ]
    columns += [
        column("A turn failed or was empty", "count", "failed"),
        column("A turn was filtered", "count", "filtered"),
    ]
    note = "An incomplete conversation is neither graded nor rated."
    is_whole = not trials["outcome"].isin(_BROKEN_OFF).any()
    return Sheet(
        "conversations",
        "Conversations",
        columns,
        rows,
        note,
        lambda row: row["levels"],
        detail=is_whole,
    )


def incomplete_warning(data: StoredStudyData) -> Iterator[str]:
    if broken := int(data.every_trial["outcome"].isin(_BROKEN_OFF).sum()):
        yield (
            f"Of {counted(len(data.every_trial), 'conversation')}, {counted(broken, 'is', 'are')} incomplete, because "
            "a turn failed, was empty or was filtered. The figures are those of the rest."
        )
