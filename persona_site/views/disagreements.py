"""Adjudicating a campaign's disagreements, one after another."""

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
from persona_measures.scales import Answer, Scale
from persona_site.operations.campaigns import adjudicate
from persona_site.operations.pages import campaign_figures
from persona_site.views.forms import acting, posted, reporting_errors, seen_in, whole_number
from persona_site.views.page_cache import figures

_LISTED = 10


def figures_of(
    request: HttpRequest, study: Study, campaign: Campaign
) -> dict[str, Any] | HttpResponse:
    """Return a campaign's progress, its raters' summaries and its disputes, or a page to show meanwhile."""
    raters = campaign.raters.aggregate(count=Count("id"), last=Max("id"), turns=Sum("last_turn"))
    answers = Turn.objects.filter(rater__campaign=campaign).aggregate(changes=Sum("changes"))
    return figures(
        request, study, campaign_figures, campaign, also_depends_on=str([raters, answers])
    )


def listed(campaign: Campaign, disputes: list[dict[str, Any]]) -> dict[str, Any]:
    """The first few, for the campaign's page."""
    rows = overview.with_decisions(campaign, disputes)
    first = [row["item_id"] for row in rows[:_LISTED]]
    questions = dict(Item.objects.filter(id__in=first).values_list("id", "first__question__text"))
    ratings = list(overview.counted_ratings(campaign).filter(item__in=first))
    for row in rows[:_LISTED]:
        part = campaign.rubric.spec.parts[row["criterion"]]
        given = _on(
            part.scale,
            row["criterion"],
            (rating for rating in ratings if rating.item_id == row["item_id"]),
        )
        row["question"], row["address"] = questions[row["item_id"]], _address(row)
        row["scores"] = [part.scale.in_words(answer) for answer, _ in given]
        row["title"] = part.title if len(campaign.rubric.spec.parts) > 1 else ""
        row["decision"] = None if row["decided"] is None else part.scale.in_words(row["decided"])
    return {
        "disagreements": rows[:_LISTED],
        "disputed": len(rows),
        "undecided": sum(row["decided"] is None for row in rows),
    }


def queue(request: HttpRequest, study: Study, pk: int) -> HttpResponse:
    campaign = get_object_or_404(study.campaigns.select_related("rubric"), pk=pk)
    made = figures_of(request, study, campaign)
    if isinstance(made, HttpResponse) and request.method != "POST":
        return made
    # A decision is stored even while the list of disputes is being worked out.
    disputes = [] if isinstance(made, HttpResponse) else made["disputes"]
    # Deciding one must not reshuffle the rest, or going back would lead somewhere else.
    rows = sorted(
        overview.with_decisions(campaign, disputes),
        key=lambda row: (-row["apart"], row["item_id"], row["criterion"]),
    )
    order, undecided = (
        [*map(_address, rows)],
        [n for n, row in enumerate(rows) if row["decided"] is None],
    )
    asked = request.POST if request.method == "POST" else request.GET
    wanted = asked.get("item") and _address(
        {"item_id": asked["item"], "criterion": asked.get("criterion")}
    )
    place = (
        order.index(wanted) if wanted in order else None if wanted else next(iter(undecided), None)
    )
    following = next((order[n] for n in undecided if place is not None and n > place), "item=end")
    if request.method == "POST":
        with reporting_errors(request):
            item = get_object_or_404(
                Item, sampled__campaign=campaign, pk=whole_number(request.POST, "item")
            )
            decide_as_posted(request, study, campaign, item)
            return redirect(f"{request.path}?{following}")
    context: dict[str, Any] = {
        "study": study,
        "campaign": campaign,
        "left": len(undecided),
        "following": following,
    }
    context["previous"] = (
        (order[place - 1] if place else None) if place is not None else order and order[-1]
    )
    if place is not None:
        item, criterion = (
            Item.objects.with_texts().get(pk=rows[place]["item_id"]),
            rows[place]["criterion"],
        )
        spec, ratings = (
            campaign.rubric.spec,
            overview.counted_ratings(campaign).filter(item=item).select_related("rater"),
        )
        scale = spec.scales[criterion]
        context |= pages.item_texts(
            campaign, question_shown(study.design, spec, item), item.responses
        )
        context["ratings"] = [
            (scale.as_shown(answer), rating) for answer, rating in _on(scale, criterion, ratings)
        ]
        decisions = decisions_on_rubric(campaign, criterion).filter(item=item).order_by("-id")
        context["decisions"] = [
            (scale.as_shown(decision.answers[0]), decision.note) for decision in decisions
        ]
        context |= {"item": item, "place": criterion, "field": ScaleField(spec.parts[criterion])}
    return render(request, "site/disagreements.html", context)


def decide_as_posted(request: HttpRequest, study: Study, campaign: Campaign, item: Item) -> None:
    values = [storable(value) for value in request.POST.getlist("score")]
    note = posted(request, "note", 2000)
    criterion = whole_number(request.POST, "criterion") if "criterion" in request.POST else 0
    adjudicate(acting(request), study, campaign, item, values, note, seen_in(request), criterion)


def _address(row: dict[str, Any]) -> str:
    return f"item={row['item_id']}" + (
        f"&criterion={row['criterion']}" if row["criterion"] not in (0, "0", None) else ""
    )


def _on(scale: Scale, place: int, ratings: Iterable[Rating]) -> list[tuple[Answer, Rating]]:
    """Return the ratings that answer the criterion at `place`, each after its answer, in order."""
    answered = [
        (rating.answers[place], rating) for rating in ratings if rating.answers[place] is not None
    ]
    return sorted(answered, key=lambda pair: scale.key_of(pair[0]))
