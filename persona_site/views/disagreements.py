"""Adjudicating a campaign's disagreements, one after another.

A dispute is one criterion of one item, on which raters gave different answers. It is a dictionary
with "item_id", "criterion" (its place in the rubric), "apart" (how far apart the answers are) and,
once decisions have been added, "decided".
"""

from collections.abc import Iterable
from typing import Any

from django.db.models import Count, Max, Sum
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from annotation.campaigns import overview
from annotation.campaigns.adjudication import decisions_on_rubric
from annotation.models import Campaign, Rating, Turn
from annotation.rating import pages
from annotation.rating.scale_fields import ScaleField
from generation.models import Item, Study
from generation.pipeline.context import question_shown
from persona_core.text.characters import storable
from persona_measures.scales import Scale
from persona_site.operations.campaigns import adjudicate
from persona_site.operations.pages import campaign_figures
from persona_site.views import page_cache
from persona_site.views.forms import actor_of, posted, reporting_errors, seen_version, whole_number

_MAX_IN_SUMMARY = 10
# This query names no dispute, so it leads to the end of the queue.
_END_OF_QUEUE = "item=end"


class _DisputeQueue:
    """A campaign's disputes, widest first. Each is addressed by a query string."""

    def __init__(self, disputes: list[dict[str, Any]]) -> None:
        # Deciding one must not reshuffle the rest, or going back would lead somewhere else.
        self.disputes = sorted(
            disputes,
            key=lambda dispute: (-dispute["apart"], dispute["item_id"], dispute["criterion"]),
        )
        self.queries = [
            _query_for(dispute["item_id"], dispute["criterion"]) for dispute in self.disputes
        ]
        self.undecided_positions = [
            position for position, dispute in enumerate(self.disputes) if dispute["decided"] is None
        ]

    def position_of(self, item_id: str | None, criterion: str | None) -> int | None:
        """Find a dispute or, if no item is named, the first undecided one. None is the end."""
        if not item_id:
            return self.undecided_positions[0] if self.undecided_positions else None
        query = _query_for(item_id, criterion)
        return self.queries.index(query) if query in self.queries else None

    def query_after(self, position: int | None) -> str:
        """Return the query for the next undecided dispute, or for the end of the queue."""
        if position is not None:
            for later_position in self.undecided_positions:
                if later_position > position:
                    return self.queries[later_position]
        return _END_OF_QUEUE

    def query_before(self, position: int | None) -> str | None:
        """Return the query for the dispute before, whether or not it is decided."""
        if position is None:
            position = len(self.queries)
        return self.queries[position - 1] if position > 0 else None


def figures_of(
    request: HttpRequest, study: Study, campaign: Campaign
) -> dict[str, Any] | HttpResponse:
    """Return a campaign's progress, raters' summaries and disputes, or a page to show meanwhile."""
    # These change when a rater joins, moves on or answers, though no rating may have been added.
    raters = campaign.raters.aggregate(count=Count("id"), last=Max("id"), turns=Sum("last_turn"))
    answers = Turn.objects.filter(rater__campaign=campaign).aggregate(changes=Sum("changes"))
    return page_cache.figures(
        request, study, campaign_figures, campaign, also_depends_on=str([raters, answers])
    )


def summary(campaign: Campaign, disputes: list[dict[str, Any]]) -> dict[str, Any]:
    """Count the disputes, and describe the first few, for the campaign's page."""
    disputes = overview.with_decisions(campaign, disputes)
    first_disputes = disputes[:_MAX_IN_SUMMARY]
    item_ids = [dispute["item_id"] for dispute in first_disputes]
    items = Item.objects.filter(id__in=item_ids)
    questions = dict(items.values_list("id", "first__question__text"))
    ratings = list(overview.counted_ratings(campaign).filter(item__in=item_ids))
    criteria = campaign.rubric.spec.parts

    for dispute in first_disputes:
        place = dispute["criterion"]
        scale = criteria[place].scale
        item_ratings = [rating for rating in ratings if rating.item_id == dispute["item_id"]]
        item_ratings = _sorted_by_answer(item_ratings, scale, place)
        decided = dispute["decided"]
        dispute["question"] = questions[dispute["item_id"]]
        dispute["address"] = _query_for(dispute["item_id"], place)
        dispute["scores"] = [scale.in_words(rating.answers[place]) for rating in item_ratings]
        dispute["title"] = criteria[place].title if len(criteria) > 1 else ""
        dispute["decision"] = None if decided is None else scale.in_words(decided)
    return {
        "disagreements": first_disputes,
        "disputed": len(disputes),
        "undecided": sum(dispute["decided"] is None for dispute in disputes),
    }


def queue(request: HttpRequest, study: Study, pk: int) -> HttpResponse:
    """Show one dispute, or store the decision on it and lead to the next."""
    campaign = get_object_or_404(study.campaigns.select_related("rubric"), pk=pk)
    figures = figures_of(request, study, campaign)
    if not isinstance(figures, HttpResponse):
        disputes = figures["disputes"]
    elif request.method == "POST":
        # A decision is stored even while the list of disputes is being worked out.
        disputes = []
    else:
        return figures

    dispute_queue = _DisputeQueue(overview.with_decisions(campaign, disputes))
    fields = request.POST if request.method == "POST" else request.GET
    position = dispute_queue.position_of(fields.get("item"), fields.get("criterion"))
    next_query = dispute_queue.query_after(position)
    if request.method == "POST":
        with reporting_errors(request):
            item_id = whole_number(request.POST, "item")
            item = get_object_or_404(Item, sampled__campaign=campaign, pk=item_id)
            decide_as_posted(request, study, campaign, item)
            return redirect(f"{request.path}?{next_query}")

    context = {
        "study": study,
        "campaign": campaign,
        "left": len(dispute_queue.undecided_positions),
        "following": next_query,
        "previous": dispute_queue.query_before(position),
    }
    if position is not None:
        context |= _dispute_context(study, campaign, dispute_queue.disputes[position])
    return render(request, "site/disagreements.html", context)


def decide_as_posted(request: HttpRequest, study: Study, campaign: Campaign, item: Item) -> None:
    """Store the decision that a form holds about one criterion of an item.

    The form's "criterion" is its index in the rubric, which this module calls its place.
    """
    values = [storable(value) for value in request.POST.getlist("score")]
    note = posted(request, "note", 2000)
    place = whole_number(request.POST, "criterion") if "criterion" in request.POST else 0
    adjudicate(actor_of(request), study, campaign, item, values, note, seen_version(request), place)


def _dispute_context(study: Study, campaign: Campaign, dispute: dict[str, Any]) -> dict[str, Any]:
    """Return what the page shows of a dispute: the item, its ratings and any earlier decisions."""
    item = Item.objects.with_texts().get(pk=dispute["item_id"])
    place = dispute["criterion"]
    rubric = campaign.rubric.spec
    scale = rubric.scales[place]
    texts = pages.item_texts(campaign, question_shown(study.design, rubric, item), item.responses)
    item_ratings = overview.counted_ratings(campaign).filter(item=item).select_related("rater")
    ratings = _sorted_by_answer(item_ratings, scale, place)
    decisions = decisions_on_rubric(campaign, place).filter(item=item).order_by("-id")
    return texts | {
        "item": item,
        "place": place,
        "field": ScaleField(rubric.parts[place]),
        "ratings": [(scale.as_shown(rating.answers[place]), rating) for rating in ratings],
        "decisions": [
            (scale.as_shown(decision.answers[0]), decision.note) for decision in decisions
        ],
    }


def _query_for(item_id: int | str, criterion: int | str | None) -> str:
    """Return the query string that leads to a dispute. The first criterion is left out."""
    if criterion in (0, "0", None):
        return f"item={item_id}"
    return f"item={item_id}&criterion={criterion}"


def _sorted_by_answer(ratings: Iterable[Rating], scale: Scale, place: int) -> list[Rating]:
    """Return the ratings that answer the criterion at `place`, in the order of their answers."""
    answered = [rating for rating in ratings if rating.answers[place] is not None]
    return sorted(answered, key=lambda rating: scale.key_of(rating.answers[place]))
