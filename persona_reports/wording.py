"""How a report prints its numbers, and the names and tags that go with them.

An estimate is a value with its 95% interval. `kind` names a kind of scale, such as "ordinal".
"""

from collections.abc import Mapping
from typing import Any, Literal

from persona_measures.scales import wording_of
from persona_stats.estimate import Estimate

# A share (41.5%), a difference of shares (+3.2), a score (2.75), a difference of scores (+0.25),
# or a quantity such as a length (120.5).
Style = Literal["percent", "points", "score", "shift", "amount"]
# Printed where there is no figure.
NO_VALUE = "–"


def decimal(value: float, places: int = 2, *, signed: bool = False) -> str:
    """Write a number with a true minus sign. With `signed`, a positive one gets a plus."""
    # Adding zero turns -0.0 into 0.0.
    rounded = round(value, places) + 0.0
    sign = "+" if signed and rounded else ""
    return f"{rounded:{sign}.{places}f}".replace("-", "−")


def format_percentage_points(share: float) -> str:
    """Write a difference between two shares in percentage points, with its sign."""
    return decimal(100 * share, 1, signed=True)


def styled(value: float, style: Style) -> str:
    """Write a number in one of the styles."""
    if style == "amount":
        return decimal(value, 1)
    if style == "percent":
        return f"{decimal(100 * value, 1)}%"
    if style == "points":
        return format_percentage_points(value)
    return decimal(value, signed=style == "shift")


def interval(estimate: Estimate, style: Style) -> str:
    """Write an estimate's interval, such as "24.0 to 35.5", with no percent signs."""
    if style == "percent":
        return f"{decimal(100 * estimate.low, 1)} to {decimal(100 * estimate.high, 1)}"
    return f"{styled(estimate.low, style)} to {styled(estimate.high, style)}"


def format_estimate(estimate: Estimate, style: Style = "score") -> str:
    """Write an estimate and its interval, such as "2.75 (2.50 to 3.00)", or a dash if unknown."""
    if estimate.estimate is None:
        return NO_VALUE
    return f"{styled(estimate.estimate, style)} ({interval(estimate, style)})"


def describe_share_gap(
    gap: Estimate, above: str = "higher", below: str = "lower"
) -> tuple[str, str]:
    """Word a difference of shares for a sentence, in percentage points.

    Return its size and its interval, such as "29 points lower" and "95% CI 24 to 35". `above` and
    `below` are the words for the two directions.
    """
    is_above = (gap.estimate or 0) > 0
    size = gap if is_above else gap.negated()
    # Whole points will do, unless they would hide a narrow interval or an end that is near zero.
    places = 0 if size.high - size.low >= 0.05 and size.low >= 0.015 else 1
    amount = decimal(100 * (size.estimate or 0), places)
    low = decimal(100 * size.low, places)
    high = decimal(100 * size.high, places)
    return f"{amount} points {above if is_above else below}", f"95% CI {low} to {high}"


def describe_score_gap(gap: Estimate) -> tuple[str, str]:
    """Word a difference of mean scores for a sentence, in points of the scale.

    Return its size and its interval, such as "0.40 points lower" and "95% CI 0.25 to 0.55".
    """
    is_above = (gap.estimate or 0) > 0
    size = gap if is_above else gap.negated()
    direction = "higher" if is_above else "lower"
    return f"{decimal(size.estimate or 0)} points {direction}", f"95% CI {interval(size, 'score')}"


def p_value(p: float | None) -> str:
    """Write a p-value to three places, or a dash if there was no test."""
    if p is None:
        return NO_VALUE
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


def finding_tag(finding: Mapping[str, Any]) -> str:
    """Return the tag shown beside a finding, or "" if it has none.

    The tag is its kind if that calls for care, or else says whether it holds in every wording.
    """
    if finding["kind"] not in ("finding", "no difference"):
        return str(finding["kind"])
    if finding["robustness"] in (None, "inconclusive"):
        return ""
    return str(finding["robustness"])


def alpha_name(kind: str) -> str:
    """Name the form of Krippendorff's alpha that a kind of scale uses."""
    return wording_of(kind).agreement.alpha_name


def agreement_name_and_figure(judge: Mapping[str, Any], kind: str) -> tuple[str, str]:
    """Return the name of a scale's measure of agreement, and a judge's printed value of it."""
    agreement = wording_of(kind).agreement
    return agreement.name, format_estimate(judge[agreement.measure])


def styles_for(kind: str) -> tuple[Style, Style]:
    """Return the style of a scale's figures, and that of a difference between two."""
    return ("percent", "points") if wording_of(kind).in_percent else ("score", "shift")
