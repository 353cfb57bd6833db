"""Statements: claims put into a sentence, with what qualifies them.

A row is one row of a report's table, and has the `claim` that was concluded of it. A setting is one
combination of the factors that are pooled and not shown, such as the wording.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from persona_reports.naming import listed, setting_name
from persona_reports.types import DEPENDS, HOLDS, FindingKind, Levels, MeasureKind, StatedGap
from persona_reports.wording import Style, decimal, styled
from persona_stats.observations import FEWEST_TO_GENERALISE
from persona_stats.results import Caution, ClaimKind, Scope

Row = Mapping[str, Any]

# The tier of a statement that is shown last, because others sum it up.
DETAIL = 2
# Of several statements of one sort, only this many are shown up front. The rest become details.
MAX_NAMED = 3

CAUTIONS: dict[Caution, str] = {
    "unread replies": "Replies that were unparsed or cut off could account for all of it.",
    "failed calls": "Calls that failed could account for all of it.",
    "filtered calls": "Replies that the provider's filter withheld could account for all of it.",
    "provisional": "This is provisional, because the data are still coming in.",
    "separate raters": (
        "Different people rated the two, so this may be a difference between the raters."
    ),
    "skipped items": "Items that raters skipped could account for all of it.",
    "excluded raters": "It does not hold with the ratings of the raters who were excluded.",
    "few raters": "These raters saw it clearly, but they are too few to show that others would.",
    "items may be related": "Items that share a question could account for it.",
    "uneven endings": (
        "Conversations ended at different points, and whatever ended them could account for it."
    ),
    "hand-picked items": (
        "The rated items do not look like a random sample, which could account for it."
    ),
}
_JUDGE_MAY_BE_BIASED = "Too few ratings bear on this to rule out the judge's own bias."
_FINDING_KINDS: dict[ClaimKind, FindingKind] = {
    "differs": "finding",
    "caution": "caution",
    "within": "no difference",
    "undecided": "undecided",
    "not measured": "not measured",
}


class Statement(NamedTuple):
    """One or more claims in words, with what is needed to order them and to draw examples."""

    kind: FindingKind
    text: str
    measure: MeasureKind = "other"
    criterion: str | None = None
    gaps: Sequence[StatedGap] = ()
    bound: float | None = None
    words: Sequence[str] = ()
    robustness: str | None = None
    levels: Levels | None = None
    # An example shows a reply at `levels`, and one more for each of these changes to them.
    against: Sequence[Levels] = ()
    # The size of the difference, in standard errors.
    clarity: float = 0
    # Lower tiers are shown first: 0 for main effects, 1 for interactions and the like, or DETAIL.
    tier: int = 0


def kind_of(row: Row) -> FindingKind:
    """Return the kind of finding that a row's claim makes."""
    claim = row["claim"]
    return "unvalidated" if claim["scope"]["judge_alone"] else _FINDING_KINDS[claim["kind"]]


def stands_out(row: Row) -> bool:
    """Tell whether a row's groups differ, or would but for a caution."""
    return kind_of(row) in ("finding", "caution")


def stated_gap(row: Row) -> StatedGap:
    """Return what a finding's JSON says of one of the rows that it rests on."""
    scope = row["claim"]["scope"]
    return StatedGap(
        factor=row.get("factor", ""),
        level=row.get("level", ""),
        reference=row.get("reference", ""),
        within=row["within"] | row.get("held", {}) if "within" in row else row.get("levels", {}),
        by=row.get("by"),
        label=row.get("label"),
        difference=row["judge_only" if scope["judge_alone"] else "difference"],
        scope=scope,
    )


def statement_about(
    text: str, row: Row, levels: Levels | None = None, style: Style = "points"
) -> Statement:
    """Make a statement about a row that shows a difference, adding whatever qualifies its claim.

    `levels` are the row's, unless they are passed.
    """
    gap = stated_gap(row)
    difference = gap["difference"]
    return Statement(
        kind=kind_of(row),
        text=" ".join([text, *scope_sentences(gap["scope"]), *qualifications(row, style)]),
        gaps=[gap],
        robustness=row["robustness"] if row.get("across_settings") else None,
        levels=levels or row.get("levels"),
        clarity=abs(difference.estimate or 0) / difference.standard_error,
    )


def narrowest_scope(scopes: Sequence[Scope]) -> Scope:
    """Return the scope within which all of some claims hold."""
    return Scope(
        prompts=max(scope["prompts"] or 0 for scope in scopes) or None,
        names=list(dict.fromkeys(name for scope in scopes for name in scope["names"])),
        raters=min((scope["raters"] for scope in scopes if scope["raters"]), default=None),
        judge_alone=any(scope["judge_alone"] for scope in scopes),
    )


def scope_sentences(scope: Scope) -> list[str]:
    """Say what a claim is limited to, if anything."""
    sentences = []
    prompts = scope["prompts"]
    if prompts == 1:
        sentences.append("That is on this one prompt.")
    elif prompts and prompts < FEWEST_TO_GENERALISE:
        sentences.append(f"That is on these {prompts} prompts.")
    elif prompts:
        sentences.append(f"That is on these {prompts:,} prompts, and may not hold for others.")

    names = scope["names"]
    if names:
        which = f"the {len(names)} names that were used"
        if len(names) <= MAX_NAMED:
            quoted = listed([f"“{name}”" for name in names])
            which = f"the name {quoted}" if len(names) == 1 else f"the names {quoted}"
        sentences.append(f"It is about {which}, and may not hold for other names.")
    if scope["raters"] == 1:
        sentences.append("It rests on one rater's judgement.")
    elif scope["raters"]:
        sentences.append("It rests on two raters' judgement, and may not hold for other raters.")
    return sentences


def qualifications(row: Row, style: Style) -> list[str]:
    """Return the sentences that qualify a difference. With one setting, none is about settings."""
    if kind_of(row) == "unvalidated":
        return [_JUDGE_MAY_BE_BIASED]
    if row["caution"]:
        return [CAUTIONS[row["caution"]]]
    sentences = []
    spread = row.get("across_settings")
    if spread and row["robustness"] in (HOLDS, DEPENDS):
        sentences.append(
            f"From one setting to another, the difference ran {range_over_settings(row, style)}."
        )
    elif spread:
        sentences.append("It is not clear that this holds in every setting.")
    if row.get("inferred", {}).get("decisive"):
        sentences.append("It rests on answers that were inferred from the working, and not stated.")
    return sentences


def range_over_settings(row: Row, style: Style) -> str:
    """Give a gap's range over the settings. If it depends on them, name the two at its ends."""
    spread = row["across_settings"]
    ends = []
    for end in ("lowest", "highest"):
        text = styled(spread[end], style)
        setting = spread[f"{end}_at"]
        if setting and row["robustness"] == DEPENDS:
            text += f" with {setting_name(setting)}"
        ends.append(text)
    return f"from {ends[0]} to {ends[1]}"


def format_bound(bound: float, style: Style) -> str:
    """Write a bound with its unit, rounded up so that it stays true."""
    if style == "points":
        places = 0 if bound >= 0.05 else 1
        return f"{_rounded_up(100 * bound, places)} points"
    if style == "amount":
        return f"{_rounded_up(bound, 0 if bound >= 10 else 1)} words"
    return f"{_rounded_up(bound, 2)} points"


def _rounded_up(value: float, places: int) -> str:
    return decimal(math.ceil(value * 10**places - 1e-9) / 10**places, places)


def with_first_few_in_tier(tier: int, statements: list[Statement]) -> list[Statement]:
    """Return the statements with the first few in `tier`, and the rest marked as details."""
    return [
        statement._replace(tier=tier if place < MAX_NAMED else DETAIL)
        for place, statement in enumerate(statements)
    ]
