"""Campaigns of format 1 under today's counting rule, and the way back to the count that they had."""

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from annotation.campaigns.adjudication import pseudonym_for
from annotation.campaigns.edits import mark_outdated_items
from annotation.models import Campaign, OutdatedItem, Rating, Turn, counting
from annotation.rating.reseating import reseat
from persona_core.errors import FoilError


def recount_stored_campaigns() -> None:
    for campaign in (
        Campaign.objects.filter(recount__isnull=True)
        .select_related("study__revision")
        .order_by("id")
    ):
        _recount(campaign)


@transaction.atomic
def _recount(campaign: Campaign) -> None:
    _bring_raters_up_to_date(campaign)
    for decision in campaign.adjudications.filter(pseudonym="").order_by("id"):
        decision.pseudonym = pseudonym_for(campaign.study_id, decision.author_id)
        decision.save(update_fields=["pseudonym"])
    if not campaign.study.is_imported:
        mark_outdated_items(campaign.study)
    ratings = Rating.objects.filter(rater__campaign=campaign)
    once_counted = ratings.filter(current=True, seated=True, rater__excluded=False)
    dropped = list(
        once_counted.filter(counting.any_of(counting.about_raters("rater__"))).values_list(
            "rater", flat=True
        )
    )
    waiting = set(ratings.waiting_for_a_seat().values_list("id", flat=True))
    reseat(campaign)
    seated = waiting - set(ratings.waiting_for_a_seat().values_list("id", flat=True))
    changes = {
        "raters": sorted(set(dropped)),
        "set_aside": len(dropped),
        "seated": sorted(seated),
        "reversed": False,
    }
    campaign.recount = changes if dropped or seated else {}
    campaign.paused = (
        campaign.is_open
        and campaign.sample.filter(item__in=OutdatedItem.objects.values("item")).exists()
    )
    campaign.save(update_fields=["recount", "paused"])


def _bring_raters_up_to_date(campaign: Campaign) -> None:
    """Format 1 counted checks among a rater's items, and did not record who was given the completion code."""
    Turn.objects.filter(rater__campaign=campaign, first_score=None).update(first_score=F("score"))
    for rater in () if campaign.imported else campaign.raters.all():
        rater.answered = rater.ratings.filter(current=True).count()
        is_at_work = rater.turns.filter(number=rater.last_turn, state=Turn.State.OPEN).exists()
        if rater.prolific_id and rater.answered and not is_at_work and not rater.is_stopped:
            rater.place, rater.finished_at = rater.answered, timezone.now()
        rater.save(update_fields=["answered", "place", "finished_at"])


@transaction.atomic
def count_as_before(campaign: Campaign, *, reverse: bool) -> None:
    if not (changes := campaign.recount):
        raise FoilError("No upgrade has changed what counts in this campaign.")
    for rating in Rating.objects.filter(id__in=changes["seated"], current=True):
        if reverse:
            own_seat = campaign.seats.filter(rater=rating.rater_id, item=rating.item_id)
            own_seat.update(rater=None, leased_until=0, filled=False)
        rating.held, rating.seated = (
            counting.Held.AS_BEFORE if reverse else "",
            rating.seated and not reverse,
        )
        rating.save(update_fields=["held", "seated"])
    campaign.raters.filter(id__in=changes["raters"]).update(counts_anyway=reverse)
    campaign.recount = changes | {"reversed": reverse}
    campaign.save(update_fields=["recount"])
    reseat(campaign)
