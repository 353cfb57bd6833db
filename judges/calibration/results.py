"""The shape of a calibration, which compares judges' scores with people's ratings."""

from typing import NotRequired

from typing_extensions import TypedDict

from judges.checks.outcomes import SelfChecks
from persona_stats.estimate import Estimate
from persona_stats.results import (
    GroupEstimates,
    JudgeQuality,
    PeopleAgreement,
    RankedJudge,
    RaterGroups,
    ScoreDifference,
)


class Standing(TypedDict):
    """A verdict on a judge, the reasons for it, and how many more ratings would settle it."""

    verdict: str
    reasons: list[str]
    more_ratings: int


class StoredJudge(TypedDict, total=False):
    """What is known of a judge that a study holds, and not of one in a file."""

    id: int
    # How it came into the study: "file", "added", "imported" or "grader".
    origin: str
    # Whether it was revised after studying the people's ratings.
    tuned: bool
    # Its numbers of verdicts: the scored ones by method, and the others by why they have no score.
    methods: dict[str, int]
    unscored: dict[str, int]
    checks: SelfChecks
    # The correlation of its errors with the responses' lengths.
    length_effect: Estimate


class CalibratedJudge(JudgeQuality, Standing, StoredJudge):
    """How well one judge follows the people, and how far it can be used."""


class GroupDifference(ScoreDifference):
    """The difference between one group's score and that of the reference group."""

    group: str
    reference: str


class RatingsNeeded(TypedDict):
    """How many more of a group's items need rating, and whether it has that many."""

    items: int
    rated: int
    more: int
    reachable: bool


class RatingsPlan(TypedDict):
    """What each group needs for its interval to be no wider than `width`."""

    width: float
    groups: dict[str, RatingsNeeded]


class CriterionCalibration(TypedDict):
    """How the judges compare with people on one criterion, and each group's score."""

    study: NotRequired[str]
    rubric: NotRequired[str]
    humans: PeopleAgreement
    judges: dict[str, CalibratedJudge]
    primary_judge: str | None
    ranking: list[RankedJudge]
    # Which questions the ranking rests on, if not all of them.
    ranked_on: NotRequired[str]
    groups: dict[str, GroupEstimates]
    differences: list[GroupDifference]
    reference: str
    # How the p-values allow for there being several tests, in words.
    adjustment: str
    plan: RatingsPlan
    # A published judge's correlation with people, for comparison.
    paper_correlation: float
    notes: list[str]
    # The kind of scale, such as "ordinal", and its labels if it has any.
    kind: str
    labels: list[str]
    criterion: NotRequired[str]
    rater_groups: NotRequired[RaterGroups]


class Calibration(CriterionCalibration):
    """The calibration of one criterion. Where there are several, `criteria` has them all."""

    criteria: NotRequired[dict[str, CriterionCalibration]]
