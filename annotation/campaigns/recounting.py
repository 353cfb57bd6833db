"""Applying today's counting rule to campaigns of format 1, and the way back to their old count.

The counting rule decides which ratings enter the statistics. Format 1, the first version of Foil's
stored data, had another. A "seat" is room for one rating of an item, and to "reseat" a campaign is
to give its seats to the ratings that count. A "screen" (a `Turn`) is one showing of an item.
"""

from typing import Any

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from annotation.campaigns.adjudication import pseudonym_for
from annotation.campaigns.edits import mark_outdated_items
from annotation.models import Campaign, OutdatedItem, Rating, Turn, counting
from annotation.rating.reseating import reseat
from persona_core.errors import FoilError


def recount_stored_campaigns() -> None:
    """Apply the counting rule to every campaign to which it has not been applied yet."""
    campaigns = Campaign.objects.filter(recount__isnull=True)
    for campaign in campaigns.select_related("study__revision").order_by("id"):
        _recount(campaign)


@transaction.atomic
def _recount(campaign: Campaign) -> None:
    """Bring a campaign of format 1 up to date, and record what that changed in its count."""
    _bring_raters_up_to_date(campaign)
    for decision in campaign.adjudications.filter(pseudonym="").order_by("id"):
        decision.pseudonym = pseudonym_for(campaign.study_id, decision.author_id)
        decision.save(update_fields=["pseudonym"])
    if not campaign.study.is_imported:
        mark_outdated_items(campaign.study)
    campaign.recount = _reseat_and_compare(campaign)
    outdated = campaign.sample.filter(item__in=OutdatedItem.objects.values("item"))
    campaign.paused = campaign.is_open and outdated.exists()
    campaign.save(update_fields=["recount", "paused"])


def _reseat_and_compare(campaign: Campaign) -> dict[str, Any]:
    """Reseat a campaign. Returns whose ratings stopped counting and which began to, if any did."""
    ratings = Rating.objects.filter(rater__campaign=campaign)
    once_counted = ratings.filter(current=True, seated=True, rater__excluded=False)
    dropped = once_counted.filter(counting.any_of(counting.about_raters("rater__")))
    # A rater is listed once for each of their ratings.
    raters_of_dropped = list(dropped.values_list("rater", flat=True))

    waiting_before = set(ratings.waiting_for_a_seat().values_list("id", flat=True))
    reseat(campaign)
    waiting_after = set(ratings.waiting_for_a_seat().values_list("id", flat=True))
    newly_seated = waiting_before - waiting_after
    if not raters_of_dropped and not newly_seated:
        return {}
    return {
        "raters": sorted(set(raters_of_dropped)),
        "set_aside": len(raters_of_dropped),
        "seated": sorted(newly_seated),
        "reversed": False,
    }


def _bring_raters_up_to_date(campaign: Campaign) -> None:
    """Fill in what format 1 did not record about screens and raters.

    It counted checks among a rater's items, and did not record who was given the completion code.
    """
    Turn.objects.filter(rater__campaign=campaign, first_score=None).update(first_score=F("score"))
    if campaign.imported:
        return
    for rater in campaign.raters.all():
        rater.answered = rater.ratings.filter(current=True).count()
        is_at_work = rater.turns.filter(number=rater.last_turn, state=Turn.State.OPEN).exists()
        if rater.prolific_id and rater.answered and not is_at_work and not rater.is_stopped:
            # `place` is the number of items that a participant was promised.
            rater.place = rater.answered
            rater.finished_at = timezone.now()
        rater.save(update_fields=["answered", "place", "finished_at"])


@transaction.atomic
def count_as_before(campaign: Campaign, *, reverse: bool) -> None:
    """With `reverse`, undo what an upgrade changed in a campaign's count. Without, redo it."""
    changes = campaign.recount
    if not changes:
        raise FoilError("No upgrade has changed what counts in this campaign.")
    for rating in Rating.objects.filter(id__in=changes["seated"], current=True):
        if reverse:
            seat = campaign.seats.filter(rater=rating.rater_id, item=rating.item_id)
            seat.update(rater=None, leased_until=0, filled=False)
            rating.held = counting.Held.AS_BEFORE
            rating.seated = False
        else:
            rating.held = ""
        rating.save(update_fields=["held", "seated"])
    campaign.raters.filter(id__in=changes["raters"]).update(counts_anyway=reverse)
    campaign.recount = changes | {"reversed": reverse}
    campaign.save(update_fields=["recount"])
    reseat(campaign)
