"""Claims: tested differences stated as sentences, with what qualifies them.

A row is one row of a report's table. A caution is a reason, such as failed calls, why a significant
difference may be an artefact. A setting is one combination of the factors that are pooled and not
shown, such as the wording.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from persona_reports.sections.gaps import DEPENDS, HOLDS
from persona_reports.sections.types import FindingKind, Levels
from persona_reports.wording import Style, styled
from persona_stats.estimate import ALPHA, Estimate
from persona_stats.results import Caution

# The tier of a claim that is shown last, because other claims sum it up.
DETAIL = 2
CAUTIONS: dict[Caution, str] = {
    "unread replies": "Replies that were unparsed or cut off could account for all of it.",
    "failed calls": "Calls that failed could account for all of it.",
    "filtered calls": "Replies that the provider's filter withheld could account for all of it.",
    "provisional": "This is provisional, because ratings are still coming in.",
    "separate raters": (
        "Different people rated the two, so this may be a difference between the raters."
    ),
    "skipped items": "Items that raters skipped could account for all of it.",
}


class Claim(NamedTuple):
    """A finding in words, with what is needed to order it and to draw its examples."""

    kind: FindingKind
    text: str
    robustness: str | None = None
    levels: Levels | None = None
    # The size of the difference, in standard errors.
    clarity: float = 0
    # An example shows a reply at `levels`, and one more for each of these changes to them.
    against: Sequence[Levels] = ()
    criterion: str | None = None
    # Lower tiers are shown first: 0 for main effects, 1 for interactions and the like, or DETAIL.
    tier: int = 0
    # False if the claim does not compare its levels with their references, as one about drift.
    is_a_gap: bool = True


def stands_out(row: Mapping[str, Any]) -> bool:
    """Tell whether a tested row is significant, or would be but for a caution."""
    return bool(row["significant"] or row["caution"])


def seen_by_the_judge_alone(row: Mapping[str, Any]) -> bool:
    """Tell whether the judge finds a gap that people's ratings are too few to test."""
    judge_p = row["judge_only_p_adjusted"]
    return row["p_adjusted"] is None and judge_p is not None and judge_p < ALPHA


def claim_from_row(
    text: str,
    row: Mapping[str, Any],
    levels: Levels | None = None,
    gap: Estimate | None = None,
    style: Style = "points",
) -> Claim:
    """Make a claim about a row that `stands_out`, from its sentence and whatever qualifies it.

    `levels` and `gap` are the row's, unless they are passed.
    """
    gap = gap or row["difference"]
    return Claim(
        kind="caution" if row["caution"] else "finding",
        text=" ".join([text, *_qualifications(row, style)]),
        robustness=row["robustness"] if row.get("across_settings") else None,
        levels=levels or row.get("levels"),
        clarity=abs(gap.estimate or 0) / gap.standard_error,
    )


def _qualifications(row: Mapping[str, Any], style: Style) -> list[str]:
    """Return the sentences that qualify a finding. With one setting, none is about settings."""
    if row["caution"]:
        return [CAUTIONS[row["caution"]]]
    sentences = []
    spread = row.get("across_settings")
    if spread and row["robustness"] in (HOLDS, DEPENDS):
        lowest = styled(spread["lowest"], style)
        highest = styled(spread["highest"], style)
        sentences.append(
            f"From one setting to another, the difference ran from {lowest} to {highest}."
        )
    elif spread:
        sentences.append("It is not clear that this holds in every setting.")
    if row.get("inferred", {}).get("decisive"):
        sentences.append("It rests on answers that were inferred from the working, and not stated.")
    return sentences
