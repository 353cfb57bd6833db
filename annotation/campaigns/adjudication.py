"""A researcher's decisions on items. For each item and criterion, the latest stands."""

from typing import Any

from django.db.models import QuerySet

from annotation.models import Adjudication, Campaign
from generation.models import Item
from persona_measures.scales import Answer


def decisions_on_rubric(campaign: Campaign, criterion: int = 0) -> QuerySet[Adjudication]:
    """`criterion` is its place among the rubric's."""
    same = {"campaign__study": campaign.study_id, "campaign__rubric": campaign.rubric_id}
    return Adjudication.objects.filter(**same, criterion=criterion)


def standing_decisions(campaign: Campaign, criterion: int = 0) -> dict[int, Adjudication]:
    return {
        decision.item_id: decision
        for decision in decisions_on_rubric(campaign, criterion).order_by("id")
    }


def decide(
    campaign: Campaign, item: Item, answer: Answer, note: str, author: Any, criterion: int = 0
) -> None:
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
    named = Adjudication.objects.filter(campaign__study=study_id).exclude(pseudonym="")
    own = named.filter(author=author_id).first() if author_id else None
    return (
        own.pseudonym if own else f"adjudicator-{named.values('pseudonym').distinct().count() + 1}"
    )
