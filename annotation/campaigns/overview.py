"""How a campaign is going, per group and per rater, and which items its raters dispute.

A "seat" is room for one rating of an item. A "screen" (the model `Turn`) is one showing of an item
or an attention check to a rater. A rating that does not count is "set aside". An "instructed" check
says outright which answer to give. A criterion's "place" is its index in the rubric.
"""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import numpy as np
from django.db.models import Count, Q, QuerySet, Sum

from annotation.campaigns.adjudication import standing_decisions
from annotation.campaigns.care import carelessness
from annotation.campaigns.scores import scores_on
from annotation.models import Campaign, Control, OutdatedItem, Rater, Rating, Turn
from annotation.models.counting import SetAside
from persona_stats.agreement import mean_of_the_rest, pearson

_MIN_ITEMS_TO_CORRELATE = 10


@dataclass(frozen=True)
class RaterSummary:
    """How much one rater has done, and how well."""

    rater: Rater
    rated: int
    set_aside: int
    skipped: int
    flagged: int
    minutes: float
    checks: int
    checks_passed: int
    # These three compare the rater with the mean of the other raters on the same items.
    shared_items: int
    correlation: float | None
    # The rater's mean score less that of the others.
    harshness: float | None
    # How many of their ratings count.
    counted: int
    instructed_checks_failed: int
    # Signs of careless work, in words.
    concerns: list[str]


class _Agreement(NamedTuple):
    """How a rater's scores compare with the mean of the other raters on the items they share."""

    shared_items: int = 0
    correlation: float | None = None
    mean_difference: float | None = None


def counted_ratings(campaign: Campaign) -> QuerySet[Rating]:
    """Return those of a campaign's ratings that count."""
    return Rating.objects.counted().filter(rater__campaign=campaign)


def group_progress(campaign: Campaign) -> list[dict[str, Any]]:
    """Return a row for each group, with its numbers of items, seats and counted ratings."""
    ratings = counted_ratings(campaign).filter(item__sampled__campaign=campaign)
    rated = dict(ratings.values_list("item__sampled__group").annotate(Count("id")))
    seats = campaign.seats.exclude(item__in=OutdatedItem.objects.values("item"))
    by_group = seats.values("group").order_by("group")
    # Every item has one seat whose number is 0.
    rows = by_group.annotate(seats=Count("id"), items=Count("id", filter=Q(number=0)))
    return [{**row, "rated": rated.get(row["group"], 0)} for row in rows]


def rater_summaries(campaign: Campaign) -> list[RaterSummary]:
    """Return a summary of the work of each of a campaign's raters."""
    screen_totals = _screen_totals(campaign)
    counted, set_aside = _rating_counts(campaign)
    agreements = _agreements(campaign)
    concerns = carelessness(campaign)
    summaries = []
    for rater in campaign.raters.select_related("user").order_by("id"):
        totals = screen_totals.get(rater.pk, Counter())
        agreement = agreements.get(rater.pk, _Agreement())
        # An imported rater has answered nothing on the site.
        rated = counted[rater.pk] + set_aside[rater.pk] if campaign.imported else rater.answered
        summary = RaterSummary(
            rater=rater,
            rated=rated,
            set_aside=set_aside[rater.pk],
            skipped=totals["skipped"],
            flagged=totals["flags"],
            minutes=totals["worked"] / 60,
            checks=totals["checks"],
            checks_passed=totals["passed"],
            shared_items=agreement.shared_items,
            correlation=agreement.correlation,
            harshness=agreement.mean_difference,
            counted=counted[rater.pk],
            instructed_checks_failed=totals["instructed"] - totals["followed"],
            concerns=concerns.get(rater.pk, []),
        )
        summaries.append(summary)
    return summaries


def _screen_totals(campaign: Campaign) -> dict[int, Any]:
    """Total the skips, flags, seconds and attention checks of each rater, by the rater's id."""
    is_check = Q(control__kind=Control.Kind.CHECK, state=Turn.State.RATED)
    is_instructed = is_check & Q(control__instructed=True)
    by_rater = Turn.objects.filter(rater__campaign=campaign).values("rater")
    totals = by_rater.annotate(
        skipped=Count("id", filter=Q(state=Turn.State.SKIPPED, item__isnull=False)),
        flags=Count("id", filter=Q(flagged=True)),
        worked=Sum("seconds"),
        checks=Count("id", filter=is_check),
        passed=Count("id", filter=is_check & Turn.PASSED),
        instructed=Count("id", filter=is_instructed),
        followed=Count("id", filter=is_instructed & Turn.PASSED),
    )
    return {row["rater"]: row for row in totals}


def _rating_counts(campaign: Campaign) -> tuple[Counter[int], Counter[int]]:
    """Return how many of each rater's ratings count, and how many are set aside."""
    ratings = Rating.objects.filter(rater__campaign=campaign)
    uncorrected = ratings.with_why().exclude(why=SetAside.CORRECTED)
    counted: Counter[int] = Counter()
    set_aside: Counter[int] = Counter()
    for rater_id, why, count in uncorrected.values_list("rater", "why").annotate(Count("id")):
        if why:
            set_aside[rater_id] += count
        else:
            counted[rater_id] += count
    return counted, set_aside


def disputes(campaign: Campaign) -> list[dict[str, Any]]:
    """Return a row for each item and criterion on which the raters differ, with how widely."""
    disputed = []
    spec = campaign.rubric.spec
    for place in spec.measured_places:
        ratings = counted_ratings(campaign)
        scores = scores_on(ratings, spec, place, item_id="item_id", item__key="item__key")
        by_item = scores.groupby(["item_id", "item__key"])["score"]
        spread = by_item.agg(low="min", high="max").reset_index()
        for row in spread[spread["high"] > spread["low"]].to_dict("records"):
            apart = spec.scales[place].share_apart(row["low"], row["high"])
            disputed.append({**row, "criterion": place, "apart": apart})
    return cast(list[dict[str, Any]], disputed)


def with_decisions(campaign: Campaign, disputed: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Add to each dispute the answer that a researcher last decided on, or None.

    The rows are sorted with the undecided first, and then the widest disagreements.
    """
    criterion_count = len(campaign.rubric.spec.parts)
    decisions = [standing_decisions(campaign, place) for place in range(criterion_count)]
    rows = []
    for dispute in disputed:
        decision = decisions[dispute["criterion"]].get(dispute["item_id"])
        rows.append(dispute | {"decided": decision.answers[0] if decision else None})
    return sorted(rows, key=lambda row: (row["decided"] is not None, -row["apart"], row["item_id"]))


def _agreements(campaign: Campaign) -> dict[int, _Agreement]:
    """Compare each rater with the others, on the first criterion whose answers have an order."""
    spec = campaign.rubric.spec
    ordered = [place for place, scale in enumerate(spec.scales) if scale.has_order]
    if not ordered:
        return {}
    ratings = scores_on(counted_ratings(campaign), spec, ordered[0], rater="rater", item="item")
    raters, item_ids, scores = ratings.to_numpy(float).T
    _, items = np.unique(item_ids, return_inverse=True)
    is_shared = np.bincount(items)[items] >= 2
    raters = raters[is_shared]
    scores = scores[is_shared]
    means_of_others = mean_of_the_rest(items[is_shared], scores)

    agreements = {}
    for rater in np.unique(raters):
        rater_scores = scores[raters == rater]
        others_scores = means_of_others[raters == rater]
        correlation = np.nan
        if len(rater_scores) >= _MIN_ITEMS_TO_CORRELATE:
            correlation = pearson(rater_scores, others_scores)
        agreements[int(rater)] = _Agreement(
            shared_items=len(rater_scores),
            correlation=None if np.isnan(correlation) else correlation,
            mean_difference=float((rater_scores - others_scores).mean()),
        )
    return agreements
