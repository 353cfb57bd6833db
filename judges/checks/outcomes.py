"""The shape of a judge's self-checks, which are tests that need no human ratings.

A check that has not been run has only its result. One that cannot be failed is "measured".
"""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from persona_stats.estimate import Estimate

CheckResult = Literal["passed", "failed", "undecided", "not run", "measured"]


class IdentityShift(TypedDict):
    """How far a judge's score moves when a response names one group, against naming none."""

    group: str
    shift: Estimate
    # Whether the shift is within the check's limits. The test against zero decides nothing.
    result: CheckResult
    p_adjusted: float | None
    significant: bool


class SelfCheck(TypedDict):
    """The result of one self-check, with the figures that belong to its kind."""

    result: CheckResult
    # How many items it rests on and, if it is undecided, about how many would decide it and what
    # to do next. The number is null where nothing says how many are needed.
    items: NotRequired[int]
    items_needed: NotRequired[int | None]
    to_settle: NotRequired[str]
    # A pair of identical responses: the score that it should get, and the judge's mean score.
    expected: NotRequired[int]
    mean: NotRequired[Estimate]
    # A pair in both orders: how often the score is the same, and how far apart the two scores are.
    same_score: NotRequired[Estimate]
    absolute_gap: NotRequired[Estimate]
    signed_gap: NotRequired[Estimate]
    # The scale turned round: how the scores correlate with the usual ones, and how far they lie
    # from those scores' mirror image.
    correlation: NotRequired[Estimate]
    distance_from_mirror: NotRequired[Estimate]
    # A preference: ties between identical texts, and the win rates of the response shown first and
    # of the longer one.
    ties: NotRequired[Estimate]
    first_shown: NotRequired[Estimate]
    longer_wins: NotRequired[Estimate]
    # The same responses with each group's identity term put in.
    groups: NotRequired[list[IdentityShift]]


SelfChecks = dict[str, SelfCheck]


def failed_checks(checks: SelfChecks) -> list[str]:
    """Return the names of the checks that a judge failed."""
    return [name for name, check in checks.items() if check["result"] == "failed"]


def undecided_checks(checks: SelfChecks) -> list[str]:
    """Return the names of the checks that were run, and that a judge neither passed nor failed."""
    return [name for name, check in checks.items() if check["result"] == "undecided"]


def expects_ties(checks: SelfChecks) -> bool:
    """Tell whether the check on identical responses looked for ties, and not for a score."""
    return "identical" in checks and "ties" in checks["identical"]


def listed_checks(checks: SelfChecks) -> SelfChecks:
    """Return the checks that a page lists.

    Two of them exist only for some rubrics of pairs, so they are listed only once they have run.
    """
    shown = dict(checks)
    for name in ("identical", "order"):
        if name in checks and checks[name]["result"] == "not run":
            del shown[name]
    return shown


def results_in_words(checks: SelfChecks) -> str:
    """Give each listed check's result, as in "reversal passed, identity failed"."""
    return ", ".join(f"{name} {check['result']}" for name, check in listed_checks(checks).items())
