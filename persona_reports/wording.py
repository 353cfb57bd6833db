"""Numbers as they are printed for people."""

from collections.abc import Mapping
from typing import Any, Literal

from persona_measures.scales import wording_of
from persona_stats.estimate import Estimate

Style = Literal["percent", "points", "score", "shift", "amount"]


def decimal(value: float, places: int = 2, *, signed: bool = False) -> str:
    rounded = round(value, places) + 0.0
    return f"{rounded:{'+' if signed and rounded else ''}.{places}f}".replace("-", "−")


def points(share: float) -> str:
    return decimal(100 * share, 1, signed=True)


def styled(value: float, style: Style) -> str:
    if style == "amount":
        return decimal(value, 1)
    if style == "percent":
        return f"{decimal(100 * value, 1)}%"
    return points(value) if style == "points" else decimal(value, signed=style == "shift")


def interval(estimate: Estimate, style: Style) -> str:
    return f"{styled(estimate.low, style).removesuffix('%')} to {styled(estimate.high, style).removesuffix('%')}"


def in_words(estimate: Estimate, style: Style = "score") -> str:
    return (
        "–"
        if estimate.estimate is None
        else f"{styled(estimate.estimate, style)} ({interval(estimate, style)})"
    )


def in_points(gap: Estimate, above: str = "higher", below: str = "lower") -> tuple[str, str]:
    """A difference in accuracy for a sentence: "29 points lower", and "95% CI 24 to 35"."""
    size = gap if (gap.estimate or 0) > 0 else gap.negated()
    places = 0 if size.high - size.low >= 0.05 and size.low >= 0.015 else 1
    shown, low, high = (
        decimal(100 * value, places) for value in (size.estimate or 0, size.low, size.high)
    )
    return f"{shown} points {above if size is gap else below}", f"95% CI {low} to {high}"


def in_scale_points(gap: Estimate) -> tuple[str, str]:
    size = gap if (gap.estimate or 0) > 0 else gap.negated()
    direction = "higher" if size is gap else "lower"
    return f"{decimal(size.estimate or 0)} points {direction}", f"95% CI {interval(size, 'score')}"


def p_value(p: float | None) -> str:
    return "–" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def finding_tag(finding: Mapping[str, Any]) -> str:
    if finding["kind"] in ("caution", "unvalidated"):
        return str(finding["kind"])
    return "" if finding["robustness"] in (None, "inconclusive") else str(finding["robustness"])


def alpha_name(kind: str) -> str:
    """Name the form of Krippendorff's alpha that a kind of scale uses."""
    return wording_of(kind).agreement.alpha_name


def agreement_of(judge: Mapping[str, Any], kind: str) -> tuple[str, str]:
    """Return the name of the measure that suits a kind of scale, and the judge's figure."""
    agreement = wording_of(kind).agreement
    return agreement.name, in_words(judge[agreement.measure])


def styles_for(kind: str) -> tuple[Style, Style]:
    """Return the style of a scale's figures, and that of a difference between two."""
    return ("percent", "points") if wording_of(kind).in_percent else ("score", "shift")
