"""Whom to pay on Prolific, in the forms that its bulk tools take."""

import math
import time
from dataclasses import dataclass

from annotation.campaigns.overview import RaterSummary, rater_summaries
from annotation.models import Campaign, Rater

APPROVE, REVIEW, AT_WORK, NO_WORK = "approve", "review", "still at work", "nothing to pay"


@dataclass(frozen=True)
class Submission:
    work: RaterSummary
    advice: str
    why: str


def submissions(campaign: Campaign) -> list[Submission]:
    return [
        Submission(work, *_advice(work))
        for work in rater_summaries(campaign)
        if work.rater.prolific_id
    ]


def approval_list(listed: list[Submission]) -> str:
    """One participant's id on each line."""
    return "".join(f"{each.work.rater.prolific_id}\n" for each in listed if each.advice == APPROVE)


def bonus_list(listed: list[Submission], hourly: float, reward: float) -> str:
    """Lines of "id,amount" that bring each approved participant up to the hourly rate."""
    owed = (
        (
            each.work.rater.prolific_id,
            math.ceil(round(100 * (each.work.minutes / 60 * hourly - reward), 6)),
        )
        for each in listed
        if each.advice == APPROVE
    )
    return "".join(f"{participant},{cents / 100:.2f}\n" for participant, cents in owed if cents > 0)


def _advice(work: RaterSummary) -> tuple[str, str]:
    rater = work.rater
    if rater.standing == Rater.Standing.FAILED_CHECKS and not rater.counts_anyway:
        if work.instructed_checks_failed:
            return (
                REVIEW,
                f"They failed the checks, and {work.instructed_checks_failed} of those were instructed.",
            )
        return (
            REVIEW,
            "They failed checks of a kind that Prolific does not accept as grounds for rejection.",
        )
    if rater.excluded:
        return REVIEW if rater.answered else NO_WORK, "They were excluded."
    if rater.finished_at and work.skipped > rater.answered:
        return REVIEW, "They got the completion code, but skipped more items than they rated."
    if rater.finished_at or (
        rater.counts_anyway and rater.standing == Rater.Standing.FAILED_CHECKS
    ):
        return (
            APPROVE,
            "They got the completion code."
            if rater.finished_at
            else "Their failed checks were overruled.",
        )
    if rater.standing == Rater.Standing.FAILED_PRACTICE:
        return REVIEW, "They did not pass the practice."
    if rater.standing == Rater.Standing.NO_CONSENT:
        return REVIEW if rater.answered else NO_WORK, "They declined the consent form."
    if rater.campaign.is_open and not rater.revoked and (rater.place_until or 0) > time.time():
        return AT_WORK, "They hold a place."
    return (
        (REVIEW, "They stopped before the end.")
        if rater.answered
        else (NO_WORK, "They rated nothing.")
    )
