"""The shapes of the statistics' results. They are dictionaries, and their keys are those of the JSON."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from persona_stats.estimate import Estimate

Caution = Literal[
    "unread replies",
    "failed calls",
    "filtered calls",
    "provisional",
    "separate raters",
    "skipped items",
]


class ThreeWays(TypedDict):
    """A figure by the judge alone, by people alone, and by both together."""

    judge_only: Estimate
    human_only: Estimate
    corrected: Estimate


class GroupEstimates(ThreeWays):
    """A mean score, a win rate, or the share of the first of two labels. `labels` has every label's share."""

    labels: NotRequired[dict[str, ThreeWays]]


class Adjusted(TypedDict):
    """A test's place in its family of tests. A caution names what keeps it from being significant."""

    p_adjusted: float | None
    significant: bool
    caution: Caution | None
    detectable: float | None


class ScoreDifference(ThreeWays, Adjusted):
    # The label whose share differs.
    label: NotRequired[str]
    share_raters: float | None
    separate_raters: bool
    judge_only_p_adjusted: float | None


class PeopleAgreement(TypedDict):
    raters: int
    ratings: int
    items: int
    alpha: Estimate
    exact_agreement: Estimate
    rater_against_rest: Estimate
    note: str


class AltTestResult(TypedDict):
    winning_rate: float | None
    advantage: float | None
    passed: bool
    reason: NotRequired[str]
    raters: NotRequired[int]
    epsilon: NotRequired[float]


class Confusion(TypedDict):
    """Rows are the people's rounded mean, and columns the judge's rounded score."""

    points: list[float]
    counts: list[list[int]]
    # With labels, the rows are the people's commonest one.
    labels: NotRequired[list[str]]


class FlaggedGroup(TypedDict):
    group: str
    label: NotRequired[str]
    against_others: Estimate
    p_adjusted: float


class GroupErrors(TypedDict):
    groups: dict[str, Estimate]
    p: float | None
    differs: bool
    flagged: list[FlaggedGroup]
    untested: list[str]
    # The largest difference between its error in a group and in the reference that the 95% intervals allow.
    bias_not_ruled_out: float | None
    # With three or more labels: by label and group, the judge's share less the people's. `groups` is then how often
    # the judge's label is not the people's commonest.
    labels: NotRequired[dict[str, dict[str, Estimate]]]


class ReliabilityBin(TypedDict):
    judge: float
    mapped: float
    people: Estimate


class CalibrationMap(TypedDict):
    curve: list[list[float]]
    error_before: Estimate
    error_after: Estimate
    reliability: list[ReliabilityBin]


class JudgeAgreement(TypedDict):
    pearson: Estimate
    spearman: Estimate
    kendall: Estimate
    kappa: Estimate
    exact_agreement: Estimate
    signed_error: Estimate


class JudgeQuality(JudgeAgreement):
    """How one judge compares with the people."""

    rated_items: int
    rated_questions: int
    scored_items: int
    judge_against_rest: Estimate
    confusion: Confusion | None
    alt_test: AltTestResult
    group_errors: GroupErrors
    map: CalibrationMap | None


class RankedJudge(TypedDict):
    judge: str
    by: Literal["advantage", "pearson", "kappa"]
    value: float
    behind_best: Estimate


class AgreementWithRaters(TypedDict):
    """Averaged over the raters: Pearson's r with each one's scores or, for labels, how often it gave the same."""

    agreement: Estimate
    signed_error: Estimate


class RaterGroup(TypedDict):
    raters: int
    ratings: int
    mean: Estimate
    labels: NotRequired[dict[str, Estimate]]
    judges: dict[str, AgreementWithRaters]


class RaterGroupDifference(Adjusted):
    """On the items that both groups rated."""

    group: str
    reference: str
    label: NotRequired[str]
    difference: Estimate


class RaterGroups(TypedDict):
    """The raters, grouped by one thing that is known of them. `left_out` are in too small a group, or in none."""

    by: str
    groups: dict[str, RaterGroup]
    differences: list[RaterGroupDifference]
    left_out: int


class InstabilityMetrics(TypedDict):
    """How far a level's results move with the settings, and how far chance alone would move them."""

    performance: float
    outcome: float
    question: float
    question_pairwise: float
    noise_floor: dict[str, float]
