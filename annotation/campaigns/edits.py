"""What an edit of a study does to its campaigns.

A sampled item is "outdated" once an edit has taken it out of the study.
"""

from collections.abc import Collection

from django.db import transaction

from annotation.models import Campaign, OutdatedItem, Sampled
from generation.models import Item, Study
from generation.studyfile.spec import Design
from persona_core import database


@transaction.atomic
def follow_edit(study: Study, earlier: Design) -> list[Campaign]:
    """Pause the running campaigns whose items or rubric an edit changed, and return them.

    `earlier` is the design before the edit. An edit that undoes such a change resumes them. The
    record of outdated items is brought up to date too.
    """
    outdated_before, outdated_now = mark_outdated_items(study)
    newly_outdated = outdated_now - outdated_before
    newly_paused = []
    for campaign in study.campaigns.filter(is_open=True).select_related("rubric").order_by("id"):
        sample = set(campaign.sample.values_list("item_id", flat=True))
        had_rubric = campaign.rubric.spec in earlier.rubrics
        has_rubric = campaign.rubric.spec in study.design.rubrics
        is_touched = sample & newly_outdated or (had_rubric and not has_rubric)
        is_restored = sample & outdated_before or (has_rubric and not had_rubric)
        if is_touched:
            if not campaign.paused:
                newly_paused.append(campaign)
            campaign.paused = True
        elif is_restored and not sample & outdated_now:
            campaign.paused = False
        campaign.save(update_fields=["paused"])
    return newly_paused


@transaction.atomic
def mark_outdated_items(study: Study) -> tuple[set[int], set[int]]:
    """Record which sampled items the study no longer holds.

    Returns the ids of those that were outdated before, and of those that are now.
    """
    marks = OutdatedItem.objects.filter(item__study=study)
    before = set(marks.values_list("item_id", flat=True))
    sampled = Sampled.objects.filter(campaign__study=study)
    gone = sampled.exclude(item__in=Item.objects.current(study))
    now = set(gone.values_list("item_id", flat=True))
    marks.delete()
    database.insert(OutdatedItem, ["item_id"], [(item_id,) for item_id in now])
    return before, now


def name_campaigns(campaigns: Collection[Campaign]) -> str:
    """Name some campaigns for a message, as in "campaigns 1, 2"."""
    noun = "campaigns" if len(campaigns) > 1 else "campaign"
    numbers = ", ".join(str(campaign.pk) for campaign in campaigns)
    return f"{noun} {numbers}"
