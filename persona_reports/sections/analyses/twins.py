"""Summing up a student's gains on the problem that was discussed, and on a twin of that problem.

A twin is a second problem like the one that was discussed, which shows whether the help carries
over. A row here has the tested gain in accuracy on each, under the keys "discussed" and "twin". A
difference stands out if it is significant, or would be but for a caution such as failed calls.
"""

from persona_reports.sections.analyses.common import SheetRow
from persona_reports.sections.claims import stands_out

# The values of a question's attribute "asked", and what a sentence calls each.
ASKED = {"discussed": "the problem discussed", "twin": "a twin of the problem discussed"}


def where_gain_shows(row: SheetRow) -> str | None:
    """Return "twin" if a gain stands out there, or else "discussed" if one does there, or None."""
    for asked in ("twin", "discussed"):
        if stands_out(row[asked]) and row[asked]["difference"].estimate > 0:
            return asked
    return None


def gain_summary(row: SheetRow, if_on_the_twin: str) -> str:
    """Sum up a row's gains in a few words. `if_on_the_twin` is the words for a gain on the twin."""
    asked = where_gain_shows(row)
    if asked is None:
        return "no gain found"
    if row[asked]["caution"]:
        return "unclear"
    return if_on_the_twin if asked == "twin" else "helps only on the problem discussed"


def twin_bound_sentence(row: SheetRow) -> str:
    """Return a further sentence that bounds the gain on the twin, where none was found there."""
    gain = row["twin"]["difference"]
    if where_gain_shows(row) == "twin" or not gain.known:
        return ""
    most = max(gain.high, 0) * 100
    return f" No gain was found on its twin, where it is at most {most:.0f} points."
