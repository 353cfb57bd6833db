"""A paid participant is let in only when a share of the work can be kept for them."""

import math
import time

from django.db.models import F, Sum
from django.utils import timezone

from annotation.models import Campaign, OutdatedItem, Rater
from annotation.rating import reseating


def usual_share(campaign: Campaign) -> int:
    return min(campaign.limit_per_rater or campaign.size, campaign.size)


def free_places(campaign: Campaign) -> int:
    """How many more participants could start now."""
    return math.ceil(max(unpromised_seats(campaign), 0) / usual_share(campaign))


def unpromised_seats(campaign: Campaign) -> int:
    at_work = {"standing": Rater.Standing.ACTIVE, "excluded": False, "revoked": False}
    holding = campaign.raters.filter(place_until__gt=time.time(), **at_work)
    promised = holding.aggregate(left=Sum(F("place") - F("answered")))["left"] or 0
    empty = campaign.seats.filter(filled=False).exclude(
        item__in=OutdatedItem.objects.values("item")
    )
    return empty.count() - int(promised)


def admit(rater: Rater) -> bool:
    """Whether the rater may go on. A participant's place is taken or renewed. The caller holds the rater's lock."""
    campaign, now = rater.campaign, time.time()
    if not campaign.prolific_token:
        return True
    if not rater.prolific_id:
        return unpromised_seats(campaign) > 0
    if rater.finished_at:
        return False
    if (rater.place_until or 0) <= now:
        reseating.lock(campaign)
        if (items := min(usual_share(campaign) - rater.answered, unpromised_seats(campaign))) <= 0:
            return False
        rater.place = rater.answered + items
    rater.place_until = now + campaign.lease_seconds
    rater.save(update_fields=["place", "place_until"])
    return True


def leave(rater: Rater) -> None:
    """There is nothing more for a participant. One who rated anything has finished, and has earned the code."""
    if rater.answered and not rater.finished_at and not rater.is_stopped:
        rater.place, rater.finished_at = rater.answered, timezone.now()
    rater.place_until = None
    rater.save(update_fields=["place", "place_until", "finished_at"])
