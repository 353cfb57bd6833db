"""Why there is nothing for a rater to do, and what they should do about it.

A Prolific participant's "place" is a promise of some items, which is kept while they work. They are
paid by taking a completion code back to Prolific.
"""

from typing import Any

from django.utils import timezone

from annotation.models import Rater
from annotation.models.counting import Held
from annotation.rating import places, reseating, seats, turns
from persona_core import database

_PROLIFIC_RETURN = "https://app.prolific.com/submissions/complete?cc="
# Which of a campaign's completion codes goes with each reason for ending unfinished.
_CODE_NAMES = {"no_consent": "no_consent", "stopped": "failed"}


@database.brief_transaction()
def ending(rater: Rater) -> dict[str, Any]:
    """Return what the last page tells a rater. A Prolific participant gives up their place."""
    turns.lock(rater)
    reason = _reason(rater)
    code = None
    if rater.prolific_id:
        places.leave(rater)
        code_name = "done" if rater.finished_at else _CODE_NAMES.get(reason, "")
        code = rater.campaign.prolific_codes.get(code_name)
    if rater.finished_at and reason in ("stopped", "wait", "paused"):
        reason = "finished"
    return {
        "reason": reason,
        "answered": rater.answered,
        # The ratings that arrived after the campaign had closed.
        "late": rater.ratings.filter(held=Held.AFTER_CLOSING).count(),
        # Whether something about the rater keeps their ratings from counting.
        "set_aside": bool(reseating.why_set_aside(rater)),
        "on_prolific": bool(rater.prolific_id),
        "code": code,
        "return_to": _PROLIFIC_RETURN,
    }


def _reason(rater: Rater) -> str:
    """Return a word for why the rater gets no item, by which the last page chooses its text."""
    campaign = rater.campaign
    if rater.is_stopped:
        has_only_declined = rater.standing == Rater.Standing.NO_CONSENT and not rater.excluded
        return "no_consent" if has_only_declined else "stopped"
    if not campaign.is_running:
        return campaign.state
    if rater.finished_at or turns.has_rated_their_share(rater):
        limit = campaign.limit_per_rater or campaign.size
        return "limit" if rater.answered >= limit else "nothing_left"
    # Items that others have on their screens may yet come free.
    return "wait" if seats.any_unfilled_for(rater) else "nothing_left"


def way_back_in(rater: Rater | None) -> str:
    """Return advice for someone who is at a rater's address, and is not signed in as that rater."""
    if rater is None:
        return "This address leads to no rater. Please ask the researcher for a new link."
    if rater.revoked and rater.prolific_id:
        return (
            "The researcher has ended your access. "
            "Please message them on Prolific about your submission."
        )
    if rater.revoked:
        return "The researcher has ended your access. If that seems wrong, please tell them."
    if rater.prolific_id:
        return "Open the study again from your list of submissions on Prolific, in another tab."
    if rater.user_id:
        return "Sign in with your password, in another tab."
    if rater.link_expires_at and rater.link_expires_at < timezone.now():
        return (
            "Your invitation link has expired. "
            "Ask the researcher for a new one, and open it in another tab."
        )
    return "Open your newest invitation link again, in another tab."
