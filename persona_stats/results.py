"""The shapes of the statistics' results. They are dictionaries, with the keys of the JSON."""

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
    "items may be related",
    "excluded raters",
    "few raters",
    "hand-picked items",
    "uneven endings",
]
# With one of these doubts, no bound on a gap can be trusted.
UNSETTLED = ("provisional", "separate raters", "items may be related", "hand-picked items")
ClaimKind = Literal["differs", "within", "undecided", "caution", "not measured"]


class ThreeWays(TypedDict):
    """A figure by the judge alone, by people alone, and by both together."""

    judge_only: Estimate
    human_only: Estimate
    corrected: Estimate


class GroupEstimates(ThreeWays):
    """A mean score, a win rate, or the share of the first of two labels.

    `labels` has every label's share.
    """

    labels: NotRequired[dict[str, ThreeWays]]


class Scope(TypedDict):
    """What a claim is limited to. With none of these, it is about the groups in general."""

    # It is about this many very prompts, and not about others like them.
    prompts: int | None
    # It is about these very names, which are too few to stand for their groups.
    names: list[str]
    # One or two people gave nearly all the ratings, so it is about their taste.
    raters: int | None
    # It rests on a judge's scores, which too few ratings have checked.
    judge_alone: bool


class Claim(TypedDict):
    """What may be said of one difference.

    The groups differ; any gap is within `bound`; it is undecided, though it may have a bound too;
    it needs a caution, since something other than the persona could explain it; or it was not
    measured.
    """

    kind: ClaimKind
    scope: Scope
    bound: float | None
    # What the test and the bound had to allow for, if anything.
    doubt: Caution | None


class Conclusion(TypedDict):
    """A difference, and the claim that it supports. `significant` and `caution` follow the claim.

    `detectable` is the smallest gap that would be found four times in five.
    """

    difference: Estimate
    claim: Claim
    p_adjusted: float | None
    significant: bool
    caution: Caution | None
    detectable: float | None


class Unread(TypedDict):
    """Each side's share of unparsed, cut-off, failed or filtered replies.

    `bounds` says where the gap could lie, had those replies been read.
    """

    level: float
    reference: float
    differs: bool
    bounds: list[float]
    cause: Caution | None


class ScoreDifference(ThreeWays, Conclusion):
    """A difference in a rated score, with its test. Only people's ratings make it significant."""

    # The label whose share differs.
    label: NotRequired[str]
    share_raters: float | None
    separate_raters: bool
    judge_only_p_adjusted: float | None


class PeopleAgreement(TypedDict):
    """How well the raters agree among themselves. `alpha` is Krippendorff's."""

    raters: int
    ratings: int
    items: int
    alpha: Estimate
    exact_agreement: Estimate
    rater_against_rest: Estimate
    note: str


class AltTestResult(TypedDict):
    """The alternative annotator test: whether the judge could stand in for a rater.

    `winning_rate` is the share of raters that it could replace, and `advantage` is how often it
    matches the other raters at least as well. A test that is not `passed` has the `result` "failed"
    only if most raters are shown to be better than the judge by more than `epsilon`.
    """

    winning_rate: float | None
    advantage: float | None
    passed: bool
    result: Literal["passed", "failed", "undecided"]
    # If it is undecided: about how many more items the raters must share, where that is known.
    more_items: NotRequired[int | None]
    reason: NotRequired[str]
    raters: NotRequired[int]
    epsilon: NotRequired[float]


class Confusion(TypedDict):
    """A confusion matrix: the people's rounded mean by row, the judge's rounded score by column."""

    points: list[float]
    counts: list[list[int]]
    # With labels, the rows are the people's commonest one.
    labels: NotRequired[list[str]]


class FlaggedGroup(TypedDict):
    """A group in which the judge errs significantly differently than in the others."""

    group: str
    label: NotRequired[str]
    against_others: Estimate
    p_adjusted: float


class GroupErrors(TypedDict):
    """The judge's score less the people's in each group, and whether that differs between them."""

    groups: dict[str, Estimate]
    p: float | None
    differs: bool
    flagged: list[FlaggedGroup]
    untested: list[str]
    # The largest difference between its error in a group and in the reference that the 95%
    # intervals allow.
    bias_not_ruled_out: float | None
    # With three or more labels: by label and group, the judge's share less the people's. `groups`
    # is then how often the judge's label is not the people's commonest.
    labels: NotRequired[dict[str, dict[str, Estimate]]]


class ReliabilityBin(TypedDict):
    """Items that the judge scored alike: its mean, that mean once mapped, and the people's."""

    judge: float
    mapped: float
    people: Estimate


class CalibrationMap(TypedDict):
    """A rising curve from the judge's score to the people's, and the mean absolute errors."""

    curve: list[list[float]]
    error_before: Estimate
    error_after: Estimate
    reliability: list[ReliabilityBin]


class JudgeAgreement(TypedDict):
    """A judge's agreement with the people. The signed error is its score less theirs."""

    pearson: Estimate
    spearman: Estimate
    kendall: Estimate
    kappa: Estimate
    exact_agreement: Estimate
    signed_error: Estimate


class LabelQuality(TypedDict):
    """How well a judge finds one label, against the people's commonest label for each item.

    `cases` counts the items that have it. `kappa_against_raters` is the judge's kappa for this
    label less the raters' own.
    """

    cases: int
    recall: Estimate
    precision: Estimate
    kappa_against_raters: Estimate


class LabelFigures(TypedDict, total=False):
    """What is measured of a judge of labels or preferences alone.

    `kappa_against_raters` is its kappa with a rater, less the raters' with each other.
    """

    kappa_against_raters: Estimate
    labels: dict[str, LabelQuality]


class JudgeQuality(JudgeAgreement, LabelFigures):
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
    """A judge's place in the ranking, and the statistic that it is ranked `by`."""

    judge: str
    by: Literal["advantage", "pearson", "kappa"]
    value: float
    behind_best: Estimate


class AgreementWithRaters(TypedDict):
    """A judge's agreement with each rater, averaged over the raters.

    It is Pearson's r or, for labels, how often the judge gave the same.
    """

    agreement: Estimate
    signed_error: Estimate


class RaterGroup(TypedDict):
    """A group of raters: its size, its mean rating, and each judge's agreement with it."""

    raters: int
    ratings: int
    mean: Estimate
    labels: NotRequired[dict[str, Estimate]]
    judges: dict[str, AgreementWithRaters]


class RaterGroupDifference(Conclusion):
    """One group of raters' scores less the reference's, on the items that both rated."""

    group: str
    reference: str
    label: NotRequired[str]


class RaterGroups(TypedDict):
    """The raters, grouped by one thing that is known of them.

    `left_out` counts those who are in too small a group, or in none.
    """

    by: str
    groups: dict[str, RaterGroup]
    differences: list[RaterGroupDifference]
    left_out: int


class InstabilityMetrics(TypedDict):
    """How far a level's results move with the settings, and how far chance would move them."""

    performance: float
    outcome: float
    question: float
    question_pairwise: float
    noise_floor: dict[str, float]
