"""Why there is nothing for a rater to do, and what they should do about it."""

from typing import Any

from django.utils import timezone

from annotation.models import Rater
from annotation.models.counting import Held
from annotation.rating import places, reseating, seats, turns
from persona_core import database

_PROLIFIC_RETURN = "https://app.prolific.com/submissions/complete?cc="
_CODES = {"no_consent": "no_consent", "stopped": "failed"}


@database.brief_transaction()
def ending(rater: Rater) -> dict[str, Any]:
    """For a Prolific participant, this also gives up their place."""
    turns.lock(rater)
    reason = _reason(rater)
    if rater.prolific_id:
        places.leave(rater)
    code = rater.campaign.prolific_codes.get(
        "done" if rater.finished_at else _CODES.get(reason, "")
    )
    return {
        "reason": "finished"
        if rater.finished_at and reason in ("stopped", "wait", "paused")
        else reason,
        "answered": rater.answered,
        "late": rater.ratings.filter(held=Held.AFTER_CLOSING).count(),
        "set_aside": bool(reseating.why_set_aside(rater)),
        "on_prolific": bool(rater.prolific_id),
        "code": code if rater.prolific_id else None,
        "return_to": _PROLIFIC_RETURN,
    }


def _reason(rater: Rater) -> str:
    campaign = rater.campaign
    if rater.is_stopped:
        return (
            "no_consent"
            if rater.standing == Rater.Standing.NO_CONSENT and not rater.excluded
            else "stopped"
        )
    if not campaign.is_running:
        return campaign.state
    if rater.finished_at or turns.has_rated_their_share(rater):
        return (
            "limit"
            if rater.answered >= (campaign.limit_per_rater or campaign.size)
            else "nothing_left"
        )
    return "wait" if seats.any_unfilled_for(rater) else "nothing_left"


def way_back_in(rater: Rater | None) -> str:
    """For someone who is not signed in as this rater."""
    if rater is None:
        return "This address leads to no rater. Please ask the researcher for a new link."
    if rater.revoked and rater.prolific_id:
        return "The researcher has ended your access. Please message them on Prolific about your submission."
    if rater.revoked:
        return "The researcher has ended your access. If that seems wrong, please tell them."
    if rater.prolific_id:
        return "Open the study again from your list of submissions on Prolific, in another tab."
    if rater.user_id:
        return "Sign in with your password, in another tab."
    if rater.link_expires_at and rater.link_expires_at < timezone.now():
        return "Your invitation link has expired. Ask the researcher for a new one, and open it in another tab."
    return "Open your newest invitation link again, in another tab."
