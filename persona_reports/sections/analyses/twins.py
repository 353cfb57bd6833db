"""Summing up a student's gains on the problem that was discussed, and on a twin of that problem.

A twin is a second problem like the one that was discussed, which shows whether the help carries
over. A row here has the tested gain in accuracy on each, under the keys "discussed" and "twin". A
difference stands out if it is significant, or would be but for a caution such as failed calls.
"""

from persona_reports.claims.denials import bound_sentences, largest_bound
from persona_reports.claims.statements import (
    Statement,
    format_bound,
    kind_of,
    stands_out,
    stated_gap,
)
from persona_reports.sections.analyses.common import SheetRow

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
    if asked == "twin":
        return if_on_the_twin
    if kind_of(row["twin"]) == "no difference" or stands_out(row["twin"]):
        return "helps only on the problem discussed"
    return "helps on the problem discussed; undecided on its twin"


def twin_bound_sentence(row: SheetRow) -> str:
    """Return a further sentence that bounds the gain on the twin, where none was found there."""
    if stands_out(row["twin"]):
        return ""
    bound = row["twin"]["claim"]["bound"]
    if bound is None:
        return " The data say nothing of a gain on its twin."
    return f" No gain was found on its twin, where it is at most {format_bound(bound, 'points')}."


def no_gain_statement(row: SheetRow, helper: str) -> Statement:
    """State that no gain was found with some help, and how large one could be."""
    # Where accuracy was lower with the help, there is no gain to bound.
    gains = [row[asked] for asked in ASKED if not stands_out(row[asked])]
    text = f"no gain was found with {helper}, on the problem discussed or on its twin."
    if not gains:
        return Statement("caution", f"{text} Accuracy was lower on both.")
    is_small = all(kind_of(gain) == "no difference" for gain in gains)
    return Statement(
        "no difference" if is_small else "undecided",
        " ".join([text, *bound_sentences(gains, "points", "gain")]),
        gaps=[stated_gap(gain) for gain in gains],
        bound=largest_bound(gains),
    )
