"""The shape of a calibration."""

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
    verdict: str
    reasons: list[str]
    more_ratings: int


class StoredJudge(TypedDict, total=False):
    """What is known of a study's own judge, and not of one in a file."""

    id: int
    origin: str
    tuned: bool
    methods: dict[str, int]
    unscored: dict[str, int]
    checks: SelfChecks
    length_effect: Estimate


class CalibratedJudge(JudgeQuality, Standing, StoredJudge):
    pass


class GroupDifference(ScoreDifference):
    group: str
    reference: str


class RatingsNeeded(TypedDict):
    items: int
    rated: int
    more: int
    reachable: bool


class RatingsPlan(TypedDict):
    width: float
    groups: dict[str, RatingsNeeded]


class CriterionCalibration(TypedDict):
    """Judges against people, and each group's score."""

    study: NotRequired[str]
    rubric: NotRequired[str]
    humans: PeopleAgreement
    judges: dict[str, CalibratedJudge]
    primary_judge: str | None
    ranking: list[RankedJudge]
    ranked_on: NotRequired[str]
    groups: dict[str, GroupEstimates]
    differences: list[GroupDifference]
    reference: str
    adjustment: str
    plan: RatingsPlan
    paper_correlation: float
    notes: list[str]
    kind: str
    labels: list[str]
    criterion: NotRequired[str]
    rater_groups: NotRequired[RaterGroups]


class Calibration(CriterionCalibration):
    """That of one criterion. Where there are several, `criteria` has them all."""

    criteria: NotRequired[dict[str, CriterionCalibration]]
