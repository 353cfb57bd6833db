"""Whom to pay on Prolific, in the forms that its bulk tools take."""

import math
import time
from dataclasses import dataclass

from annotation.campaigns.overview import RaterSummary, rater_summaries
from annotation.models import Campaign, Rater

# What a researcher is advised to do with a submission.
APPROVE = "approve"
REVIEW = "review"
AT_WORK = "still at work"
NO_WORK = "nothing to pay"


@dataclass(frozen=True)
class Submission:
    """One participant's work, with advice on paying for it and the reason for that advice."""

    work: RaterSummary
    advice: str
    why: str


def submissions(campaign: Campaign) -> list[Submission]:
    """Return the submission of each of a campaign's Prolific participants."""
    participants = [work for work in rater_summaries(campaign) if work.rater.prolific_id]
    return [Submission(work, *_advice(work)) for work in participants]


def approval_list(listed: list[Submission]) -> str:
    """Return the ids of the participants to approve, one on each line."""
    return "".join(f"{work.rater.prolific_id}\n" for work in _approved_work(listed))


def bonus_list(listed: list[Submission], hourly: float, reward: float) -> str:
    """Return lines of "id,amount" that bring each approved participant up to the hourly rate.

    `reward` is what Prolific already pays each of them for taking part.
    """
    lines = []
    for work in _approved_work(listed):
        owed = work.minutes / 60 * hourly - reward
        # Rounding first keeps an error of floating point from adding a cent.
        cents = math.ceil(round(100 * owed, 6))
        if cents > 0:
            lines.append(f"{work.rater.prolific_id},{cents / 100:.2f}\n")
    return "".join(lines)


def _approved_work(listed: list[Submission]) -> list[RaterSummary]:
    return [submission.work for submission in listed if submission.advice == APPROVE]


def _advice(work: RaterSummary) -> tuple[str, str]:
    """Return what to do about a participant's work, and why."""
    rater = work.rater
    failed_checks = rater.standing == Rater.Standing.FAILED_CHECKS
    if failed_checks and not rater.counts_anyway:
        return REVIEW, _describe_failed_checks(work.instructed_checks_failed)
    if rater.excluded:
        return _review_if_they_rated(rater), "They were excluded."
    if rater.finished_at and work.skipped > rater.answered:
        return REVIEW, "They got the completion code, but skipped more items than they rated."
    if rater.finished_at:
        return APPROVE, "They got the completion code."
    if failed_checks:
        return APPROVE, "Their failed checks were overruled."
    return _advice_on_unfinished(rater)


def _advice_on_unfinished(rater: Rater) -> tuple[str, str]:
    """Return what to do about a participant who has not got the completion code, and why."""
    if rater.standing == Rater.Standing.FAILED_PRACTICE:
        return REVIEW, "They did not pass the practice."
    if rater.standing == Rater.Standing.NO_CONSENT:
        return _review_if_they_rated(rater), "They declined the consent form."
    # A place is a promise of some items, which is kept for a participant for a time.
    holds_a_place = (rater.place_until or 0) > time.time()
    if holds_a_place and rater.campaign.is_open and not rater.revoked:
        return AT_WORK, "They hold a place."
    if rater.answered:
        return REVIEW, "They stopped before the end."
    return NO_WORK, "They rated nothing."


def _review_if_they_rated(rater: Rater) -> str:
    return REVIEW if rater.answered else NO_WORK


def _describe_failed_checks(instructed_failed: int) -> str:
    """Say whether the failed checks were instructed ones, the only kind that Prolific accepts."""
    if instructed_failed:
        return f"They failed the checks, and {instructed_failed} of those were instructed."
    return "They failed checks of a kind that Prolific does not accept as grounds for rejection."
