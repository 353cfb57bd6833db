"""Making a campaign's seats follow the counting rule, after anything that the rule reads has changed."""

from django.db import transaction

from annotation.models import Campaign, Rater, Rating, counting
from annotation.rating import seats


@transaction.atomic
def reseat(campaign: Campaign) -> None:
    """Take the seats of ratings that are set aside, and give them to waiting ratings, oldest first."""
    affected = _with_campaigns_of_twins(campaign)
    for seated_campaign in affected:
        lock(seated_campaign)
    for seated_campaign in affected:
        _free_seats(seated_campaign)
    for seated_campaign in affected:
        _seat_waiting_ratings(seated_campaign)


def free_seats_of_repeats() -> None:
    """Reseat open campaigns in which an earlier release let one person fill a second seat on an item."""
    ratings = Rating.objects.filter(
        current=True, seated=True, rater__campaign__is_open=True
    ).repeated()
    for campaign in Campaign.objects.filter(id__in=ratings.values("rater__campaign")):
        reseat(campaign)


def _with_campaigns_of_twins(campaign: Campaign) -> list[Campaign]:
    """Return the campaigns with seats that a change here can affect, since a twin's rating may now count."""
    twin_keys = campaign.raters.filter(twin_key__isnull=False).values("twin_key")
    others = Rater.objects.filter(twin_key__in=twin_keys).values_list("campaign", flat=True)
    return list(
        Campaign.objects.filter(id__in={campaign.pk, *others}, imported=False).order_by("id")
    )


def _free_seats(campaign: Campaign) -> None:
    aside = campaign.raters.filter(counting.any_of(counting.about_raters()))
    campaign.seats.filter(rater__in=aside).update(rater=None, leased_until=0, filled=False)
    Rating.objects.filter(rater__in=aside, seated=True).update(seated=False)
    # Nobody could take a seat in a closed campaign, and an empty one would make it seem to have stopped early.
    if campaign.is_open:
        for rating in Rating.objects.filter(
            rater__campaign=campaign, current=True, seated=True
        ).repeated():
            seats.unseat(rating)


def _seat_waiting_ratings(campaign: Campaign) -> None:
    waiting = Rating.objects.filter(rater__campaign=campaign).waiting_for_a_seat()
    for rating in waiting.select_related("rater__campaign").order_by("id"):
        if seats.fill(rating.rater, rating.item_id):
            Rating.objects.filter(pk=rating.pk).update(seated=True)


def lock(campaign: Campaign) -> None:
    """Locks are taken in one order: a rater, then the campaign, then seats."""
    Campaign.objects.filter(pk=campaign.pk).select_for_update(no_key=True).values("id").get()


def why_set_aside(rater: Rater) -> str:
    """Empty if nothing about the rater keeps their ratings from counting."""
    whys = Rater.objects.filter(pk=rater.pk).annotate(
        why=counting.first_of(counting.about_raters())
    )
    return str(whys.values_list("why", flat=True).get())
