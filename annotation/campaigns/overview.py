"""How a campaign is going, per group and per rater."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from django.db.models import Count, Q, QuerySet, Sum

from annotation.campaigns.adjudication import standing_decisions
from annotation.campaigns.care import carelessness
from annotation.campaigns.scores import scores_on
from annotation.models import Campaign, Control, OutdatedItem, Rater, Rating, Turn
from annotation.models.counting import SetAside
from persona_stats.agreement import mean_of_the_rest, pearson

_FEWEST_TO_CORRELATE = 10


@dataclass(frozen=True)
class RaterSummary:
    rater: Rater
    rated: int
    set_aside: int
    skipped: int
    flagged: int
    minutes: float
    checks: int
    checks_passed: int
    # With the mean of the other raters on the same items.
    shared_items: int
    correlation: float | None
    harshness: float | None
    counted: int
    instructed_checks_failed: int
    # Signs of careless work, in words.
    concerns: list[str]


def counted_ratings(campaign: Campaign) -> QuerySet[Rating]:
    return Rating.objects.counted().filter(rater__campaign=campaign)


def group_progress(campaign: Campaign) -> list[dict[str, Any]]:
    seats = (
        campaign.seats.exclude(item__in=OutdatedItem.objects.values("item"))
        .values("group")
        .order_by("group")
    )
    ratings = counted_ratings(campaign).filter(item__sampled__campaign=campaign)
    rated = dict(ratings.values_list("item__sampled__group").annotate(Count("id")))
    rows = seats.annotate(seats=Count("id"), items=Count("id", filter=Q(number=0)))
    return [{**row, "rated": rated.get(row["group"], 0)} for row in rows]


def rater_summaries(campaign: Campaign) -> list[RaterSummary]:
    is_check = Q(control__kind=Control.Kind.CHECK, state=Turn.State.RATED)
    is_instructed = is_check & Q(control__instructed=True)
    turns = (
        Turn.objects.filter(rater__campaign=campaign)
        .values("rater")
        .annotate(
            skipped=Count("id", filter=Q(state=Turn.State.SKIPPED, item__isnull=False)),
            flags=Count("id", filter=Q(flagged=True)),
            worked=Sum("seconds"),
            checks=Count("id", filter=is_check),
            passed=Count("id", filter=is_check & Turn.PASSED),
            instructed=Count("id", filter=is_instructed),
            followed=Count("id", filter=is_instructed & Turn.PASSED),
        )
    )
    by_turns: dict[int, Any] = {row["rater"]: Counter(row) for row in turns}
    ratings = Rating.objects.filter(rater__campaign=campaign)
    by_why = (
        ratings.with_why()
        .exclude(why=SetAside.CORRECTED)
        .values_list("rater", "why")
        .annotate(Count("id"))
    )
    counted, aside = Counter[int](), Counter[int]()
    for pk, why, count in by_why:
        (aside if why else counted)[pk] += count
    agreement, concerns = _agreement(campaign), carelessness(campaign)
    unshared: tuple[int, float | None, float | None] = (0, None, None)
    return [
        RaterSummary(
            rater,
            counted[rater.pk] + aside[rater.pk] if campaign.imported else rater.answered,
            aside[rater.pk],
            (own := by_turns.get(rater.pk, Counter()))["skipped"],
            own["flags"],
            own["worked"] / 60,
            own["checks"],
            own["passed"],
            *agreement.get(rater.pk, unshared),
            counted[rater.pk],
            own["instructed"] - own["followed"],
            concerns.get(rater.pk, []),
        )
        for rater in campaign.raters.select_related("user").order_by("id")
    ]


def disputes(campaign: Campaign) -> list[dict[str, Any]]:
    """Return a row for each item and criterion on which the raters differ, with how far apart they are."""
    listed = []
    spec = campaign.rubric.spec
    for place in spec.measured_places:
        scores = scores_on(
            counted_ratings(campaign), spec, place, item_id="item_id", item__key="item__key"
        )
        spread = (
            scores.groupby(["item_id", "item__key"])["score"]
            .agg(low="min", high="max")
            .reset_index()
        )
        for row in spread[spread["high"] > spread["low"]].to_dict("records"):
            apart = spec.scales[place].share_apart(row["low"], row["high"])
            listed.append({**row, "criterion": place, "apart": apart})
    return cast(list[dict[str, Any]], listed)


def with_decisions(campaign: Campaign, disputed: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add its standing decision to each dispute. The undecided come first, and the furthest apart among them."""
    decisions = [
        standing_decisions(campaign, place) for place in range(len(campaign.rubric.spec.parts))
    ]
    listed = []
    for row in disputed:
        decision = decisions[row["criterion"]].get(row["item_id"])
        listed.append(row | {"decided": decision.answers[0] if decision else None})
    return sorted(
        listed, key=lambda row: (row["decided"] is not None, -row["apart"], row["item_id"])
    )


def _agreement(campaign: Campaign) -> dict[int, tuple[int, float | None, float | None]]:
    """On the first criterion whose answers have an order."""
    spec = campaign.rubric.spec
    place = next((place for place, scale in enumerate(spec.scales) if scale.has_order), None)
    if place is None:
        return {}
    ratings = scores_on(counted_ratings(campaign), spec, place, rater="rater", item="item")
    rows = ratings.to_numpy(float)
    items = np.unique(rows[:, 1], return_inverse=True)[1]
    shared = np.bincount(items)[items] >= 2
    raters, scores = rows[shared, 0], rows[shared, 2]
    rest = mean_of_the_rest(items[shared], scores)
    by_rater: dict[int, tuple[int, float | None, float | None]] = {}
    for rater in np.unique(raters):
        own, others = scores[raters == rater], rest[raters == rater]
        correlation = pearson(own, others) if len(own) >= _FEWEST_TO_CORRELATE else np.nan
        by_rater[int(rater)] = (
            len(own),
            None if np.isnan(correlation) else correlation,
            float((own - others).mean()),
        )
    return by_rater
