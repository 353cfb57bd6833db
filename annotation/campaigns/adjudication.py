"""Adjudications: a researcher's decisions on items that raters disagreed about.

For each item and criterion, the latest decision stands.
"""

from typing import Any

from django.db.models import QuerySet

from annotation.models import Adjudication, Campaign
from generation.models import Item
from persona_measures.scales import Answer


def decisions_on_rubric(campaign: Campaign, criterion: int = 0) -> QuerySet[Adjudication]:
    """Return the decisions on one criterion, in all the study's campaigns on the same rubric.

    `criterion` is an index into the rubric's criteria, here and in the functions below.
    """
    return Adjudication.objects.filter(
        campaign__study=campaign.study_id, campaign__rubric=campaign.rubric_id, criterion=criterion
    )


def standing_decisions(campaign: Campaign, criterion: int = 0) -> dict[int, Adjudication]:
    """Return the latest decision on one criterion of each item, by the item's id."""
    oldest_first = decisions_on_rubric(campaign, criterion).order_by("id")
    return {decision.item_id: decision for decision in oldest_first}


def decide(
    campaign: Campaign, item: Item, answer: Answer, note: str, author: Any, criterion: int = 0
) -> None:
    """Store a researcher's decision on one criterion of an item."""
    pseudonym = pseudonym_for(campaign.study_id, author and author.pk)
    Adjudication.objects.create(
        campaign=campaign,
        item=item,
        criterion=criterion,
        **Adjudication.fields_for([answer]),
        note=note,
        author=author,
        pseudonym=pseudonym,
    )


def pseudonym_for(study_id: int, author_id: int | None) -> str:
    """Return the name that an adjudicator has in a study's exports, or the next unused one."""
    named = Adjudication.objects.filter(campaign__study=study_id).exclude(pseudonym="")
    earlier_decision = named.filter(author=author_id).first() if author_id else None
    if earlier_decision:
        return earlier_decision.pseudonym
    adjudicators = named.values("pseudonym").distinct().count()
    return f"adjudicator-{adjudicators + 1}"
