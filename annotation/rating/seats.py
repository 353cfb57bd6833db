"""Who may rate what. Capacity is a constraint: a seat is taken by an UPDATE that only one rater can win.

These statements run for every rating, so they are plain SQL. Callers hold the rater's row lock.
"""

import time
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import QuerySet

from annotation.models import Campaign, OutdatedItem, Rater, Rating, Seat, Turn
from generation.models.stages import is_visible_sql
from persona_core.statements import changed, rows

_SEATS, _TURNS = Seat._meta.db_table, Turn._meta.db_table
_IN_THE_STUDY = f"item_id NOT IN (SELECT item_id FROM {OutdatedItem._meta.db_table})"
# The offset makes PostgreSQL look each item up. Early in a campaign, it would compare every seat with every turn.
_UNSEEN = f"""{_IN_THE_STUDY} AND NOT EXISTS (SELECT 1 FROM {_TURNS} turn
    WHERE turn.rater_id = %s AND turn.item_id = seat.item_id AND turn.state <> 'lapsed' LIMIT 1 OFFSET 0)"""
_NOT_RATED_BY_A_TWIN = f"""NOT EXISTS (SELECT 1 FROM {Rating._meta.db_table} rating
    WHERE rating.item_id = seat.item_id AND rating."current" AND {is_visible_sql("rating.stage")}
    AND rating.rater_id IN (SELECT id FROM {Rater._meta.db_table} WHERE twin_key = %s) LIMIT 1 OFFSET 0)"""
_COLUMNS = f'SELECT id, item_id, number, "group", round FROM {_SEATS} seat WHERE campaign_id = %s'
_GIVEN_BACK = f"{_COLUMNS} AND NOT filled AND leased_until IS NOT NULL AND leased_until < %s"
# Raters write to no stage, so one condition serves them all.
_DRAWN = is_visible_sql("stage")
_UNTOUCHED = f"{_COLUMNS} AND leased_until IS NULL AND round >= %s AND {_DRAWN}"
_IS_FREE = "NOT filled AND (leased_until IS NULL OR leased_until < %s)"
# More than the raters that a site serves at the same moment.
_SEATS_TRIED = 16
_LEASE_FIRST_UNLOCKED = f"""UPDATE {_SEATS} SET rater_id = %s, leased_until = %s WHERE id = (
    SELECT id FROM {_SEATS} WHERE id = ANY (%s::bigint[]) AND {_IS_FREE}
    ORDER BY array_position(%s::bigint[], id) LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED) RETURNING id"""


class Offer(NamedTuple):
    id: int
    item_id: int
    number: int
    group: str
    round: int


def take_next(rater: Rater) -> Offer | None:
    """Lease a seat on an item that the rater has not seen. Started items come first."""
    if rater.campaign.panel and not rater.from_round:
        _join_or_pass_the_panel(rater)
    while offers := _best_offers(rater) or _left_by_the_panel(rater):
        taken = _lease_one_of(rater, offers)
        if taken:
            return taken
    return None


def renew(rater: Rater, item_id: int) -> bool:
    """Extend the rater's lease on an item. If the seat has gone to someone else, try for another."""
    if rater.twin_key and _ratings_by_twins(rater, item_id).exists():
        return False
    own = f"""UPDATE {_SEATS} SET leased_until = %s
        WHERE campaign_id = %s AND item_id = %s AND rater_id = %s AND {_IN_THE_STUDY}"""
    if changed(own, _lease_end(rater), rater.campaign_id, item_id, rater.pk):
        return True
    free = f"""SELECT id FROM {_SEATS}
        WHERE campaign_id = %s AND item_id = %s AND {_IS_FREE} AND {_IN_THE_STUDY} ORDER BY number"""
    return any(_lease(rater, pk) for (pk,) in rows(free, rater.campaign_id, item_id, time.time()))


def fill(rater: Rater, item_id: int) -> bool:
    """Seat a rating. It goes before a mere lease, since whoever holds that may never come back."""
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


def _replace_earlier_ratings(rater: Rater, item_id: int) -> None:
    """Pass on any other seat that the person fills on the item. They can have had it open in two campaigns at once."""
    for earlier in _ratings_by_twins(rater, item_id).filter(
        seated=True, rater__campaign__is_open=True
    ):
        unseat(earlier)
        waiting = Rating.objects.filter(
            rater__campaign=earlier.rater.campaign_id, item=item_id
        ).waiting_for_a_seat()
        successor = waiting.exclude(rater__twin_key=rater.twin_key).order_by("id").first()
        if successor and _take_and_fill(successor.rater, item_id):
            Rating.objects.filter(pk=successor.pk).update(seated=True)


def _ratings_by_twins(rater: Rater, item_id: int) -> QuerySet[Rating]:
    return Rating.objects.filter(
        rater__twin_key=rater.twin_key, item=item_id, current=True
    ).exclude(rater=rater)


def _take_and_fill(rater: Rater, item_id: int) -> bool:
    own = f"UPDATE {_SEATS} SET filled = TRUE WHERE campaign_id = %s AND item_id = %s AND rater_id = %s"
    if changed(own, rater.campaign_id, item_id, rater.pk):
        return True
    # Locking them all makes whoever frees one of them wait, and then see this rating.
    locked = (
        Seat.objects.filter(campaign_id=rater.campaign_id, item_id=item_id)
        .order_by("id")
        .select_for_update()
    )
    usable = [seat for seat in locked if not seat.filled or seat.rater_id == rater.pk]
    if not usable:
        return False
    best = min(usable, key=lambda seat: (seat.rater_id != rater.pk, seat.leased_until or 0))
    return bool(
        Seat.objects.filter(pk=best.pk).update(
            rater=rater, leased_until=_lease_end(rater), filled=True
        )
    )


def any_unfilled_for(rater: Rater) -> bool:
    """Whether there could yet be work for the rater, if others were to leave."""
    return bool(
        _new_to(rater, f"{_COLUMNS} AND NOT filled AND {_DRAWN}", [rater.campaign_id], "LIMIT 1")
    )


def give_back(rater: Rater, item_id: int) -> None:
    leased = Seat.objects.filter(
        campaign_id=rater.campaign_id, rater=rater, item_id=item_id, filled=False
    )
    leased.update(rater=None, leased_until=0)


def _new_to(rater: Rater, select: str, values: list[Any], ending: str) -> list[tuple[Any, ...]]:
    """Select seats on items that the person has not seen here, nor rated on the same rubric and text elsewhere."""
    if rater.twin_key:
        return rows(
            f"{select} AND {_UNSEEN} AND {_NOT_RATED_BY_A_TWIN} {ending}",
            *values,
            rater.pk,
            rater.twin_key,
        )
    return rows(f"{select} AND {_UNSEEN} {ending}", *values, rater.pk)


def _best_offers(rater: Rater) -> list[Offer]:
    """Return the next few seats that the rater could take, the best first."""
    if given_back := _new_to(
        rater, _GIVEN_BACK, [rater.campaign_id, time.time()], "ORDER BY round, id LIMIT 1"
    ):
        return [Offer(*given_back[0])]
    by_item: dict[int, list[Offer]] = {}
    for row in _new_to(
        rater, _UNTOUCHED, [rater.campaign_id, rater.from_round], "ORDER BY round, id LIMIT 48"
    ):
        by_item.setdefault(row[1], []).append(Offer(*row))
    if not by_item:
        return []

    def rank(seats: list[Offer]) -> tuple[int, bool, int]:
        # Spreading each rater evenly over the groups keeps a harsh rater from passing for a group effect.
        return seats[0].round, seats[0].number == 0, rater.shown_by_group.get(seats[0].group, 0)

    offers = [offer for seats in sorted(by_item.values(), key=rank) for offer in seats]
    rater.from_round = offers[0].round
    return offers


def _join_or_pass_the_panel(rater: Rater) -> None:
    """The first to arrive rate the shared items, so that each has enough of them for the alt-test."""
    campaign = rater.campaign
    campaign.refresh_from_db(
        fields=["panel"], from_queryset=Campaign.objects.select_for_update(no_key=True)
    )
    members = [
        member.pk
        for member in campaign.raters.filter(id__in=campaign.panel["raters"])
        if not member.is_stopped
    ]
    if rater.pk not in members and len(members) < campaign.panel["size"]:
        campaign.panel["raters"] = [*members, rater.pk]
        campaign.save(update_fields=["panel"])
    elif rater.pk not in members:
        rater.from_round = campaign.panel["last_round"] + 1


def _left_by_the_panel(rater: Rater) -> list[Offer]:
    """Shared seats go to others only when nothing else is left, and nobody on the panel is at work."""
    if not (panel := rater.campaign.panel) or rater.from_round <= panel["last_round"]:
        return []
    at_work = Seat.objects.filter(
        campaign_id=rater.campaign_id, filled=False, leased_until__gt=time.time()
    )
    if at_work.filter(rater__in=panel["raters"]).exists():
        return []
    reached, rater.from_round = rater.from_round, 0
    offers = _best_offers(rater)
    if not offers:
        rater.from_round = reached
    return offers


def _lease_one_of(rater: Rater, offers: list[Offer]) -> Offer | None:
    """Lease the best seat that nobody else is taking. Otherwise a crowd would queue for one seat after another."""
    best = offers[0]
    if connection.vendor == "postgresql":
        by_id = {offer.id: offer for offer in offers[:_SEATS_TRIED]}
        ids = "{" + ",".join(map(str, by_id)) + "}"
        leased = rows(_LEASE_FIRST_UNLOCKED, rater.pk, _lease_end(rater), ids, time.time(), ids)
        if leased:
            return by_id[leased[0][0]]
    # Whoever is taking the best one may yet roll back, so this waits to see.
    return best if _lease(rater, best.id) else None


def _lease(rater: Rater, seat_id: int) -> bool:
    # The condition names only the seat's own columns: PostgreSQL checks those again after waiting.
    take = f"UPDATE {_SEATS} SET rater_id = %s, leased_until = %s WHERE id = %s AND {_IS_FREE}"
    return changed(take, rater.pk, _lease_end(rater), seat_id, time.time())


def _lease_end(rater: Rater) -> float:
    return time.time() + rater.campaign.lease_seconds
