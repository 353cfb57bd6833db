"""How often a study's ratings could have been looked at, and whether more are on their way.

Someone who tests again whenever ratings arrive, and stops at a finding, will find one by chance. So
a sample is tested once it is rated, and each enlargement spends a smaller part of the error rate
than the last.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from annotation.models import Campaign, OutdatedItem, Rating, Turn

# The share of the error rate that the first sample may spend.
_FIRST_SHARE = 0.6
# A seat is room for one rating. A campaign that is closed with more of its seats empty than this
# may have been closed because of what it showed, and counts as having stopped early.
_MAX_EMPTY_SHARE = 0.1
# What a look's share is multiplied by if a campaign stopped early.
_EARLY_STOP_FACTOR = 0.25


class Looks(NamedTuple):
    """The chances that a researcher had to look at some ratings and then decide to go on."""

    # The first sample, and each enlargement that came after new ratings.
    samples: int
    # Seats that still wait for a rating, in campaigns that are open.
    waiting: int
    stopped_early: bool

    @property
    def alpha_share(self) -> float:
        """The share of the error rate that this look may spend: 60%, 20%, 10%, 5% and so on."""
        share: float
        if not self.samples:
            # Ratings from elsewhere are taken to be tested once.
            share = 1
        elif self.samples == 1:
            share = _FIRST_SHARE
        else:
            share = (1 - _FIRST_SHARE) / 2 ** (self.samples - 1)
        if self.stopped_early:
            share *= _EARLY_STOP_FACTOR
        return share


def looks_at(campaigns: Sequence[Campaign]) -> Looks:
    """Count the looks that were possible at the ratings of some campaigns."""
    samples = set()
    waiting = 0
    stopped_early = False
    for campaign in campaigns:
        for number, draw in enumerate(portable_draws(campaign)):
            # A sample that was enlarged before any new rating came in was not looked at in between.
            # A draw that does not say how many there were counts by itself.
            samples.add(draw.get("ratings_seen", (campaign.pk, number)))
            waiting += draw.get("waiting", 0)
            if draw.get("stopped_early"):
                stopped_early = True
    return Looks(len(samples), waiting, stopped_early)


def portable_draws(campaign: Campaign) -> list[dict[str, Any]]:
    """Return the record of each time that a campaign drew items, in a form that can be exported.

    A study that imports these records is tested as strictly as this one. The last also says how
    many seats are waiting, and whether the campaign stopped early. A campaign that is run here and
    has no rating yet gives none.
    """
    if campaign.imported:
        return list(campaign.draws)
    if not Rating.objects.filter(rater__campaign=campaign).exists():
        return []
    skips = Turn.objects.filter(rater__campaign=campaign, state=Turn.State.SKIPPED)
    skipped_items = skips.exclude(item=None).values("item")
    seats = campaign.seats.exclude(item__in=OutdatedItem.objects.values("item"))
    empty_seats = seats.filter(filled=False).exclude(item__in=skipped_items).count()

    # Items have other ids in a copy, so what depends on their ids is blanked.
    draws = [draw | {"last_item": 0, "chances": {}} for draw in campaign.draws]
    stopped_early = not campaign.is_open and empty_seats > _MAX_EMPTY_SHARE * seats.count()
    draws[-1]["waiting"] = empty_seats if campaign.is_open else 0
    draws[-1]["stopped_early"] = stopped_early
    return draws
