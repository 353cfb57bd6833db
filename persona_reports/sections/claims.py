"""A tested difference as a sentence, with what qualifies it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from persona_reports.sections.gaps import DEPENDS, HOLDS
from persona_reports.sections.types import FindingKind, Levels
from persona_reports.wording import Style, styled
from persona_stats.estimate import ALPHA, Estimate
from persona_stats.results import Caution

# The tier of a claim that a summary stands for.
DETAIL = 2
CAUTIONS: dict[Caution, str] = {
    "unread replies": "Replies that were unparsed or cut off could account for all of it.",
    "failed calls": "Calls that failed could account for all of it.",
    "filtered calls": "Replies that the provider's filter withheld could account for all of it.",
    "provisional": "This is provisional, because ratings are still coming in.",
    "separate raters": "Different people rated the two, so this may be a difference between the raters.",
    "skipped items": "Items that raters skipped could account for all of it.",
}


class Claim(NamedTuple):
    """A finding, with how clearly the data show it, by which findings are ordered."""

    kind: FindingKind
    text: str
    robustness: str | None = None
    levels: Levels | None = None
    clarity: float = 0
    # For each reply that an example sets beside the first, the levels in which it differs.
    against: Sequence[Levels] = ()
    criterion: str | None = None
    # Main effects come first, then interactions, and then details that a summary stands for.
    tier: int = 0
    # Otherwise it says nothing of how its levels compare with their references.
    is_a_gap: bool = True


def stands_out(row: Mapping[str, Any]) -> bool:
    return bool(row["significant"] or row["caution"])


def seen_by_the_judge_alone(row: Mapping[str, Any]) -> bool:
    by_judge = row["judge_only_p_adjusted"]
    return row["p_adjusted"] is None and by_judge is not None and by_judge < ALPHA


def claim(
    text: str,
    row: Mapping[str, Any],
    levels: Levels | None = None,
    gap: Estimate | None = None,
    style: Style = "points",
) -> Claim:
    """For a row that `stands_out`. Where the study has one wording, nothing is said of wordings."""
    gap, spread = gap or row["difference"], row.get("across_settings")
    if row["caution"]:
        text += f" {CAUTIONS[row['caution']]}"
    elif spread and row["robustness"] in (HOLDS, DEPENDS):
        lowest, highest = (styled(spread[end], style) for end in ("lowest", "highest"))
        text += f" From one setting to another, the difference ran from {lowest} to {highest}."
    elif spread:
        text += " It is not clear that this holds in every setting."
    if not row["caution"] and row.get("inferred", {}).get("decisive"):
        text += " It rests on answers that were inferred from the working, and not stated."
    kind: FindingKind = "caution" if row["caution"] else "finding"
    clarity = abs(gap.estimate or 0) / gap.standard_error
    return Claim(
        kind, text, row["robustness"] if spread else None, levels or row.get("levels"), clarity
    )
