"""Making a campaign's seats follow the counting rule, after anything that it reads has changed.

A "seat" is room for one rating of an item, and the counting rule says which ratings are "set aside"
from the statistics. "Twins" are one person's `Rater` rows in campaigns on the same rubric and text.
If twins rate the same item, only one rating counts, and the others are "repeated".
"""

from django.db import transaction

from annotation.models import Campaign, Rater, Rating, counting
from annotation.rating import seats


@transaction.atomic
def reseat(campaign: Campaign) -> None:
    """Take away the seats of ratings that are set aside, and seat waiting ratings, oldest first."""
    affected = _with_campaigns_of_twins(campaign)
    for seated_campaign in affected:
        lock(seated_campaign)
    for seated_campaign in affected:
        _free_seats(seated_campaign)
    for seated_campaign in affected:
        _seat_waiting_ratings(seated_campaign)


def free_seats_of_repeats() -> None:
    """Reseat open campaigns in which an earlier release let a person fill two seats on an item."""
    seated = Rating.objects.filter(current=True, seated=True, rater__campaign__is_open=True)
    for campaign in Campaign.objects.filter(id__in=seated.repeated().values("rater__campaign")):
        reseat(campaign)


def _with_campaigns_of_twins(campaign: Campaign) -> list[Campaign]:
    """Return a campaign and the others in which its raters rate the same rubric and text.

    A change here can make a rating count there. Imported campaigns have no seats, and are left out.
    """
    twin_keys = campaign.raters.filter(twin_key__isnull=False).values("twin_key")
    other_ids = Rater.objects.filter(twin_key__in=twin_keys).values_list("campaign", flat=True)
    campaigns = Campaign.objects.filter(id__in={campaign.pk, *other_ids}, imported=False)
    return list(campaigns.order_by("id"))


def _free_seats(campaign: Campaign) -> None:
    """Empty the seats of raters whose ratings do not count, and of repeated ratings."""
    uncounted_raters = campaign.raters.filter(counting.any_of(counting.about_raters()))
    their_seats = campaign.seats.filter(rater__in=uncounted_raters)
    their_seats.update(rater=None, leased_until=0, filled=False)
    Rating.objects.filter(rater__in=uncounted_raters, seated=True).update(seated=False)
    # Nobody could take a seat in a closed campaign, and an empty one would make it seem to have
    # stopped early.
    if campaign.is_open:
        seated = Rating.objects.filter(rater__campaign=campaign, current=True, seated=True)
        for rating in seated.repeated():
            seats.unseat(rating)


def _seat_waiting_ratings(campaign: Campaign) -> None:
    """Give the free seats to the ratings that wait for one, oldest first."""
    waiting = Rating.objects.filter(rater__campaign=campaign).waiting_for_a_seat()
    for rating in waiting.select_related("rater__campaign").order_by("id"):
        if seats.fill(rating.rater, rating.item_id):
            Rating.objects.filter(pk=rating.pk).update(seated=True)


def lock(campaign: Campaign) -> None:
    """Lock a campaign's row until the transaction ends.

    Locks are always taken in one order: a rater, then the campaign, then seats.
    """
    Campaign.objects.filter(pk=campaign.pk).select_for_update(no_key=True).values("id").get()


def why_set_aside(rater: Rater) -> str:
    """Return what about a rater keeps their ratings from counting, or "" if nothing does."""
    first_reason = counting.first_of(counting.about_raters())
    row = Rater.objects.filter(pk=rater.pk).annotate(why=first_reason)
    return str(row.values_list("why", flat=True).get())
