"""Who may rate what.

An item has one seat for each rating that it may get. A rater leases a seat while the item is on
their screen, and their rating fills it. A seat is taken by an UPDATE that only one rater can win.
These statements run for every rating, so they are plain SQL. Callers hold the rater's row lock.

Items are served in numbered "rounds", and `rater.from_round` is where a rater's search begins. In
some campaigns a few raters, the "panel", all rate the items of the first rounds. A rater's "twins"
are the same person's `Rater` rows in other campaigns, on the same rubric and text.
"""

import time
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import QuerySet

from annotation.models import Campaign, OutdatedItem, Rater, Rating, Seat, Turn
from generation.models.stages import is_visible_sql
from persona_core.statements import changed, rows

_SEATS = Seat._meta.db_table
# More than the raters that a site serves at the same moment.
_MAX_SEATS_TRIED = 16
# How many untouched seats are fetched, so that there are several items to choose among.
_SEATS_FETCHED = 48

# Conditions on a seat.
_IS_FREE = "NOT filled AND (leased_until IS NULL OR leased_until < %s)"
_IN_THE_STUDY = f"item_id NOT IN (SELECT item_id FROM {OutdatedItem._meta.db_table})"
# The draw that added the seat is complete. Until then, its rows carry a `stage` that hides them.
_IS_DRAWN = is_visible_sql("stage")
# The rater has had no screen (a `Turn`) of the item, unless its lease ran out. The offset makes
# PostgreSQL look each item up. Early in a campaign, it would otherwise compare every seat with
# every screen.
_UNSEEN = f"""{_IN_THE_STUDY} AND NOT EXISTS (
    SELECT 1 FROM {Turn._meta.db_table} turn
    WHERE turn.rater_id = %s AND turn.item_id = seat.item_id AND turn.state <> 'lapsed'
    LIMIT 1 OFFSET 0)"""
_NOT_RATED_BY_A_TWIN = f"""NOT EXISTS (
    SELECT 1 FROM {Rating._meta.db_table} rating
    WHERE rating.item_id = seat.item_id AND rating."current" AND {is_visible_sql("rating.stage")}
        AND rating.rater_id IN (SELECT id FROM {Rater._meta.db_table} WHERE twin_key = %s)
    LIMIT 1 OFFSET 0)"""

# Queries for a campaign's seats, with the columns of an `Offer`.
_OFFERS = f'SELECT id, item_id, number, "group", round FROM {_SEATS} seat WHERE campaign_id = %s'
_GIVEN_BACK = f"{_OFFERS} AND NOT filled AND leased_until IS NOT NULL AND leased_until < %s"
_UNTOUCHED = f"{_OFFERS} AND leased_until IS NULL AND round >= %s AND {_IS_DRAWN}"
_UNFILLED = f"{_OFFERS} AND NOT filled AND {_IS_DRAWN}"
_FREE_ON_ITEM = f"""SELECT id FROM {_SEATS}
    WHERE campaign_id = %s AND item_id = %s AND {_IS_FREE} AND {_IN_THE_STUDY} ORDER BY number"""

# The condition names only columns of the seat itself: PostgreSQL checks those again after waiting.
_LEASE = f"UPDATE {_SEATS} SET rater_id = %s, leased_until = %s WHERE id = %s AND {_IS_FREE}"
_LEASE_FIRST_UNLOCKED = f"""UPDATE {_SEATS} SET rater_id = %s, leased_until = %s
    WHERE id = (
        SELECT id FROM {_SEATS} WHERE id = ANY (%s::bigint[]) AND {_IS_FREE}
        ORDER BY array_position(%s::bigint[], id) LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)
    RETURNING id"""
_EXTEND_LEASE = f"""UPDATE {_SEATS} SET leased_until = %s
    WHERE campaign_id = %s AND item_id = %s AND rater_id = %s AND {_IN_THE_STUDY}"""
_FILL_LEASED = f"""UPDATE {_SEATS} SET filled = TRUE
    WHERE campaign_id = %s AND item_id = %s AND rater_id = %s"""


class Offer(NamedTuple):
    """A seat that a rater could take."""

    id: int
    item_id: int
    number: int
    group: str
    round: int


def take_next(rater: Rater) -> Offer | None:
    """Lease a seat on an item that the rater has not seen. Started items come first."""
    if rater.campaign.panel and not rater.from_round:
        _join_or_pass_the_panel(rater)
    while offers := _find_best_offers(rater) or _find_seats_left_by_panel(rater):
        taken = _lease_one_of(rater, offers)
        if taken:
            return taken
    return None


def renew(rater: Rater, item_id: int) -> bool:
    """Extend the rater's lease on an item, and tell whether they have a seat on it.

    If the seat has gone to someone else, this tries for another.
    """
    if rater.twin_key and _ratings_by_twins(rater, item_id).exists():
        return False
    if changed(_EXTEND_LEASE, _lease_end(rater), rater.campaign_id, item_id, rater.pk):
        return True
    free_seats = rows(_FREE_ON_ITEM, rater.campaign_id, item_id, time.time())
    return any(_lease(rater, seat_id) for (seat_id,) in free_seats)


def fill(rater: Rater, item_id: int) -> bool:
    """Give the rater's rating of an item a seat, and tell whether there was one.

    If so, the person gives up any seat that a twin fills on that item in an open campaign.
    """
    if not _take_and_fill(rater, item_id):
        return False
    if rater.twin_key:
        _replace_earlier_ratings(rater, item_id)
    return True


def unseat(rating: Rating) -> None:
    """Give up the seat that a rating fills."""
    seat = Seat.objects.filter(
        campaign_id=rating.rater.campaign_id, item_id=rating.item_id, rater=rating.rater_id
    )
    seat.update(rater=None, leased_until=0, filled=False)
    Rating.objects.filter(pk=rating.pk).update(seated=False)


def give_back(rater: Rater, item_id: int) -> None:
    """End the rater's lease on an item that they have not rated."""
    leased = Seat.objects.filter(
        campaign_id=rater.campaign_id, rater=rater, item_id=item_id, filled=False
    )
    leased.update(rater=None, leased_until=0)


def any_unfilled_for(rater: Rater) -> bool:
    """Tell whether there could yet be work for the rater, if others were to leave."""
    return bool(_seats_new_to(rater, _UNFILLED, [rater.campaign_id], "LIMIT 1"))


def _take_and_fill(rater: Rater, item_id: int) -> bool:
    """Fill the rater's seat on an item, or else any that is not filled. Tells whether it could.

    A rating goes before someone else's lease, since whoever holds that may never come back.
    """
    if changed(_FILL_LEASED, rater.campaign_id, item_id, rater.pk):
        return True
    # Locking them all makes whoever frees one of them wait, and then see this rating.
    item_seats = Seat.objects.filter(campaign_id=rater.campaign_id, item_id=item_id)
    locked = item_seats.order_by("id").select_for_update()
    usable = [seat for seat in locked if not seat.filled or seat.rater_id == rater.pk]
    if not usable:
        return False
    # The rater's seat is best, and then the one whose lease ends first.
    best = min(usable, key=lambda seat: (seat.rater_id != rater.pk, seat.leased_until or 0))
    best_seat = Seat.objects.filter(pk=best.pk)
    return bool(best_seat.update(rater=rater, leased_until=_lease_end(rater), filled=True))


def _replace_earlier_ratings(rater: Rater, item_id: int) -> None:
    """Pass any other seat that the person fills on an item to the oldest rating that waits.

    They can have had the item on their screen in two campaigns at once.
    """
    by_twins = _ratings_by_twins(rater, item_id)
    for earlier in by_twins.filter(seated=True, rater__campaign__is_open=True):
        unseat(earlier)
        of_the_item = Rating.objects.filter(rater__campaign=earlier.rater.campaign_id, item=item_id)
        waiting = of_the_item.waiting_for_a_seat().exclude(rater__twin_key=rater.twin_key)
        successor = waiting.order_by("id").first()
        if successor and _take_and_fill(successor.rater, item_id):
            Rating.objects.filter(pk=successor.pk).update(seated=True)


def _ratings_by_twins(rater: Rater, item_id: int) -> QuerySet[Rating]:
    """Return the same person's current ratings of an item in other campaigns."""
    by_the_person = Rating.objects.filter(
        rater__twin_key=rater.twin_key, item=item_id, current=True
    )
    return by_the_person.exclude(rater=rater)


def _seats_new_to(
    rater: Rater, query: str, values: list[Any], order_and_limit: str
) -> list[tuple[Any, ...]]:
    """Run a query for seats, keeping to items that the rater has not seen and no twin has rated."""
    query = f"{query} AND {_UNSEEN}"
    values = [*values, rater.pk]
    if rater.twin_key:
        query += f" AND {_NOT_RATED_BY_A_TWIN}"
        values.append(rater.twin_key)
    return rows(f"{query} {order_and_limit}", *values)


def _find_best_offers(rater: Rater) -> list[Offer]:
    """Return the next few seats that the rater could take, the best first.

    A seat that someone gave back comes alone. Otherwise this also moves `rater.from_round` on to
    the round of the best seat, without saving it.
    """
    given_back = _seats_new_to(
        rater, _GIVEN_BACK, [rater.campaign_id, time.time()], "ORDER BY round, id LIMIT 1"
    )
    if given_back:
        return [Offer(*given_back[0])]

    first_few = f"ORDER BY round, id LIMIT {_SEATS_FETCHED}"
    untouched = _seats_new_to(rater, _UNTOUCHED, [rater.campaign_id, rater.from_round], first_few)
    if not untouched:
        return []
    by_item: dict[int, list[Offer]] = {}
    for row in untouched:
        offer = Offer(*row)
        by_item.setdefault(offer.item_id, []).append(offer)

    def rank(item_offers: list[Offer]) -> tuple[int, bool, int]:
        """Rank an item by its round, whether it is started, and how often its group was shown."""
        first = item_offers[0]
        is_unstarted = first.number == 0
        # Spreading each rater evenly over the groups keeps a harsh rater from passing for an
        # effect of the group.
        return first.round, is_unstarted, rater.shown_by_group.get(first.group, 0)

    offers = []
    for item_offers in sorted(by_item.values(), key=rank):
        offers += item_offers
    rater.from_round = offers[0].round
    return offers


def _join_or_pass_the_panel(rater: Rater) -> None:
    """Put a rater on the panel if it has room, and otherwise start them after the panel's items.

    The first raters to arrive share those items, so that each has enough of them for the alt-test,
    which compares a judge with each rater in turn.
    """
    campaign = rater.campaign
    locked_campaigns = Campaign.objects.select_for_update(no_key=True)
    campaign.refresh_from_db(fields=["panel"], from_queryset=locked_campaigns)
    panellists = campaign.raters.filter(id__in=campaign.panel["raters"])
    active_ids = [panellist.pk for panellist in panellists if not panellist.is_stopped]
    if rater.pk in active_ids:
        return
    if len(active_ids) < campaign.panel["size"]:
        campaign.panel["raters"] = [*active_ids, rater.pk]
        campaign.save(update_fields=["panel"])
    else:
        rater.from_round = campaign.panel["last_round"] + 1


def _find_seats_left_by_panel(rater: Rater) -> list[Offer]:
    """Return seats on the panel's items for another rater, if nobody on the panel is at work.

    It is asked only when nothing else is left.
    """
    panel = rater.campaign.panel
    if not panel or rater.from_round <= panel["last_round"]:
        return []
    leased = Seat.objects.filter(
        campaign_id=rater.campaign_id, filled=False, leased_until__gt=time.time()
    )
    if leased.filter(rater__in=panel["raters"]).exists():
        return []
    round_reached = rater.from_round
    rater.from_round = 0
    offers = _find_best_offers(rater)
    if not offers:
        rater.from_round = round_reached
    return offers


def _lease_one_of(rater: Rater, offers: list[Offer]) -> Offer | None:
    """Lease the best of these seats that nobody else is taking, and return it.

    If everyone tried only for the best, a crowd would queue for one seat after another.
    """
    if connection.vendor == "postgresql":
        by_id = {offer.id: offer for offer in offers[:_MAX_SEATS_TRIED]}
        ids = "{" + ",".join(map(str, by_id)) + "}"
        leased = rows(_LEASE_FIRST_UNLOCKED, rater.pk, _lease_end(rater), ids, time.time(), ids)
        if leased:
            [(seat_id,)] = leased
            return by_id[seat_id]
    # Whoever is taking the best one may yet roll back, so this waits to see.
    best = offers[0]
    return best if _lease(rater, best.id) else None


def _lease(rater: Rater, seat_id: int) -> bool:
    """Lease a seat if it is still free, and tell whether it was."""
    return changed(_LEASE, rater.pk, _lease_end(rater), seat_id, time.time())


def _lease_end(rater: Rater) -> float:
    """Return when a lease that begins now runs out."""
    return time.time() + rater.campaign.lease_seconds
