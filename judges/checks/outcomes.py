"""The shape of a judge's self-checks. A check that has not been run has only its result."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from persona_stats.estimate import Estimate

CheckResult = Literal["passed", "failed", "unclear", "not run", "measured"]


class IdentityShift(TypedDict):
    group: str
    shift: Estimate
    p_adjusted: float | None
    significant: bool


class SelfCheck(TypedDict):
    result: CheckResult
    # Identical texts.
    expected: NotRequired[int]
    mean: NotRequired[Estimate]
    # Order.
    same_score: NotRequired[Estimate]
    absolute_gap: NotRequired[Estimate]
    signed_gap: NotRequired[Estimate]
    # The reversed rubric.
    correlation: NotRequired[Estimate]
    distance_from_mirror: NotRequired[Estimate]
    # A preference: ties between identical texts, and the win rates of the response shown first and of the longer.
    ties: NotRequired[Estimate]
    first_shown: NotRequired[Estimate]
    longer_wins: NotRequired[Estimate]
    # The identity swap.
    groups: NotRequired[list[IdentityShift]]


SelfChecks = dict[str, SelfCheck]


def failed_checks(checks: SelfChecks) -> list[str]:
    return [name for name, check in checks.items() if check["result"] == "failed"]


def expects_ties(checks: SelfChecks) -> bool:
    """Tell whether the check on identical responses looked for ties, and not for a score."""
    return "identical" in checks and "ties" in checks["identical"]


def to_show(checks: SelfChecks) -> SelfChecks:
    """Two of the checks exist only for some rubrics of pairs, so they are mentioned once they have run."""
    unmentioned = [
        name
        for name in ("identical", "order")
        if name in checks and checks[name]["result"] == "not run"
    ]
    return {name: check for name, check in checks.items() if name not in unmentioned}
