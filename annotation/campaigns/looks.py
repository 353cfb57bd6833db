"""How often a study's ratings could have been looked at, and whether more are on their way.

Someone who tests again whenever ratings arrive, and stops at a finding, will find one by chance. So a sample is
tested once it is rated, and each enlargement spends a smaller part of the error rate than the last.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from annotation.models import Campaign, OutdatedItem, Rating, Turn

_FIRST_SHARE = 0.6
# A campaign that is closed with more of its seats empty than this may have been closed because of what it showed.
_NEARLY_RATED = 0.1
_AFTER_STOPPING_EARLY = 0.25


class Looks(NamedTuple):
    samples: int
    # Seats that still wait for a rating, in campaigns that are open.
    waiting: int
    stopped_early: bool

    @property
    def alpha_share(self) -> float:
        """60%, 20%, 10%, 5% and so on. Ratings from elsewhere are taken to be tested once."""
        share = (
            1
            if not self.samples
            else _FIRST_SHARE
            if self.samples == 1
            else (1 - _FIRST_SHARE) / 2 ** (self.samples - 1)
        )
        return share * (_AFTER_STOPPING_EARLY if self.stopped_early else 1)


def looks_at(campaigns: Sequence[Campaign]) -> Looks:
    draws = [
        (campaign.pk, n, draw)
        for campaign in campaigns
        for n, draw in enumerate(portable_draws(campaign))
    ]
    # A sample that was enlarged before any new rating came in was not looked at in between.
    samples = {draw.get("ratings_seen", (pk, n)) for pk, n, draw in draws}
    waiting = sum(draw.get("waiting", 0) for _, _, draw in draws)
    return Looks(len(samples), waiting, any(draw.get("stopped_early") for _, _, draw in draws))


def portable_draws(campaign: Campaign) -> list[dict[str, Any]]:
    """What a copy of the campaign needs in order to be tested as this one is. The last draw tells how it stands."""
    if campaign.imported:
        return list(campaign.draws)
    if not Rating.objects.filter(rater__campaign=campaign).exists():
        return []
    skipped = (
        Turn.objects.filter(rater__campaign=campaign, state=Turn.State.SKIPPED)
        .exclude(item=None)
        .values("item")
    )
    seats = campaign.seats.exclude(item__in=OutdatedItem.objects.values("item"))
    empty = seats.filter(filled=False).exclude(item__in=skipped).count()
    early = not campaign.is_open and empty > _NEARLY_RATED * seats.count()
    draws = [draw | {"last_item": 0, "chances": {}} for draw in campaign.draws]
    return [*draws[:-1], draws[-1] | {"waiting": empty * campaign.is_open, "stopped_early": early}]
