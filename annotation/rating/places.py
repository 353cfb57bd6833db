"""Places for Prolific participants, who are let in only when work can be kept for them.

A participant's "place" is a promise that they can rate `rater.place` items in all. It lapses at
`rater.place_until` unless it is renewed. A "seat" is room for one rating of an item.
"""

import math
import time

from django.db.models import F, Sum
from django.utils import timezone

from annotation.models import Campaign, OutdatedItem, Rater
from annotation.rating import reseating


def usual_share(campaign: Campaign) -> int:
    """Return how many items a participant is promised, if there are enough."""
    return min(campaign.limit_per_rater or campaign.size, campaign.size)


def free_places(campaign: Campaign) -> int:
    """Return how many more participants could start now."""
    seats = max(unpromised_seats(campaign), 0)
    return math.ceil(seats / usual_share(campaign))


def unpromised_seats(campaign: Campaign) -> int:
    """Return the number of empty seats, less those promised to participants who hold a place."""
    holders = campaign.raters.filter(
        place_until__gt=time.time(), standing=Rater.Standing.ACTIVE, excluded=False, revoked=False
    )
    promised = holders.aggregate(left=Sum(F("place") - F("answered")))["left"] or 0
    outdated_items = OutdatedItem.objects.values("item")
    empty_seats = campaign.seats.filter(filled=False).exclude(item__in=outdated_items)
    return empty_seats.count() - int(promised)


def admit(rater: Rater) -> bool:
    """Take or renew a participant's place, and tell whether the rater may go on.

    The caller holds the rater's lock.
    """
    campaign = rater.campaign
    now = time.time()
    if not campaign.prolific_token:
        return True
    if not rater.prolific_id:
        # Other raters get only what no participant was promised.
        return unpromised_seats(campaign) > 0
    if rater.finished_at:
        return False
    holds_a_place = (rater.place_until or 0) > now
    if not holds_a_place:
        reseating.lock(campaign)
        items = min(usual_share(campaign) - rater.answered, unpromised_seats(campaign))
        if items <= 0:
            return False
        rater.place = rater.answered + items
    rater.place_until = now + campaign.lease_seconds
    rater.save(update_fields=["place", "place_until"])
    return True


def leave(rater: Rater) -> None:
    """Give up the place of a participant for whom there is nothing more.

    One who rated anything has finished, and has earned the completion code.
    """
    if rater.answered and not rater.finished_at and not rater.is_stopped:
        rater.place = rater.answered
        rater.finished_at = timezone.now()
    rater.place_until = None
    rater.save(update_fields=["place", "place_until", "finished_at"])
