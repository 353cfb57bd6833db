"""How raters get in: by an invitation link, from Prolific, or with an account.

Only a hash of each link is stored, so a copy of the database lets nobody in. A browser's session
maps the "handle" (the random public name) of each rater that it is signed in as to that hash.
"""

import hashlib
import re
import secrets
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from annotation.defaults import LINK_DAYS
from annotation.models import Campaign, Rater, Withdrawal
from persona_core import statements
from persona_core.errors import FoilError

_SESSION_KEY = "raters"
_PROLIFIC_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def hashed(secret: str) -> str:
    """Return the hash that is stored in place of a token or a Prolific session."""
    return hashlib.sha256(secret.encode()).hexdigest()


def invite(campaign: Campaign, days: float = LINK_DAYS) -> str:
    """Add a rater to a campaign, and return their invitation link."""
    return new_link(campaign.raters.create(), days)


def new_link(rater: Rater, days: float = LINK_DAYS) -> str:
    """Give a rater a new invitation link that lasts for so many days, and return it."""
    return new_link_until(rater, timezone.now() + timedelta(days))


def new_link_until(rater: Rater, expires_at: datetime) -> str:
    """Give a rater a new invitation link that lasts until a given time, and return it.

    The earlier link stops working, and so does any browser that came in by it.
    """
    token = secrets.token_urlsafe(24)
    rater.secret_hash = hashed(token)
    rater.link_expires_at = expires_at
    rater.revoked = False
    rater.save(update_fields=["secret_hash", "link_expires_at", "revoked"])
    return settings.FOIL_URL + reverse("join", args=[token])


def invited_rater(token: str) -> Rater | None:
    """Return the rater whom a link invites, or None if it is unknown, revoked or expired."""
    is_invited = "secret_hash = %s AND NOT revoked AND link_expires_at IS NOT NULL"
    rater = statements.one(Rater, is_invited, hashed(token))
    if rater and rater.link_expires_at and rater.link_expires_at > timezone.now():
        return rater
    return None


def prolific_link(campaign: Campaign) -> str:
    """Return the address to give to Prolific, with the placeholders that Prolific fills in."""
    path = reverse("prolific", args=[campaign.prolific_token])
    query = "PROLIFIC_PID={{%PROLIFIC_PID%}}&STUDY_ID={{%STUDY_ID%}}&SESSION_ID={{%SESSION_ID%}}"
    return f"{settings.FOIL_URL}{path}?{query}"


def prolific_rater(campaign: Campaign, participant: str, session: str) -> Rater:
    """Return the rater for a participant who arrives from Prolific, and add them if they are new.

    A participant's id is no secret, so coming back also takes the session that they first came
    with.
    """
    if not _PROLIFIC_ID.fullmatch(participant) or not _PROLIFIC_ID.fullmatch(session):
        raise FoilError("This link lacks your Prolific ID. Open the study again from Prolific.")
    if Withdrawal.is_recorded(campaign.study_id, participant):
        raise FoilError(
            "You have withdrawn from this study, so you cannot take part again. "
            "Please return your submission."
        )
    rater, _ = campaign.raters.get_or_create(
        prolific_id=participant, defaults={"secret_hash": hashed(session)}
    )
    if rater.revoked or not secrets.compare_digest(rater.secret_hash, hashed(session)):
        raise FoilError(
            "This Prolific ID has already taken part. Please message the researcher on Prolific."
        )
    return rater


def sign_in(request: HttpRequest, rater: Rater) -> None:
    """Sign a browser in as a rater, beside any other raters that it is signed in as."""
    # A new session gets its key when it is saved.
    if request.session.session_key:
        request.session.cycle_key()
    signed_in = request.session.get(_SESSION_KEY, {})
    request.session[_SESSION_KEY] = signed_in | {rater.handle: rater.secret_hash}


def sign_out(session: dict[str, Any], handles: set[str]) -> bool:
    """Take these raters out of a session's data, and return whether any was in it."""
    signed_in = session.get(_SESSION_KEY, {})
    present = handles & signed_in.keys()
    for handle in present:
        del signed_in[handle]
    return bool(present)


def is_signed_in_as(request: HttpRequest, rater: Rater) -> bool:
    """Tell whether a request comes from this rater, by their account or their newest link."""
    if rater.revoked:
        return False
    if rater.user_id:
        return rater.user_id == request.user.pk
    return bool(request.session.get(_SESSION_KEY, {}).get(rater.handle) == rater.secret_hash)


def raters_of_visitor(request: HttpRequest) -> list[Rater]:
    """Return all the raters that a request is signed in as."""
    raters = Rater.objects.filter(handle__in=request.session.get(_SESSION_KEY, {}))
    if request.user.pk:
        raters |= Rater.objects.filter(user=request.user.pk)
    raters = raters.select_related("campaign__rubric")
    return [rater for rater in raters if is_signed_in_as(request, rater)]
