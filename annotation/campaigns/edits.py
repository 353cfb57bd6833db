"""What an edit of a study does to its campaigns."""

from collections.abc import Collection

from django.db import transaction

from annotation.models import Campaign, OutdatedItem, Sampled
from generation.models import Item, Study
from generation.studyfile.spec import Design
from persona_core import database


@transaction.atomic
def follow_edit(study: Study, earlier: Design) -> list[Campaign]:
    """Pauses the running campaigns that the edit touched, and returns them. Undoing the edit resumes them."""
    before, now = mark_outdated_items(study)
    reworded = [rubric for rubric in earlier.rubrics if rubric not in study.design.rubrics]
    paused = []
    for campaign in study.campaigns.filter(is_open=True).select_related("rubric").order_by("id"):
        sample, rubric = (
            set(campaign.sample.values_list("item_id", flat=True)),
            campaign.rubric.spec,
        )
        if sample & (now - before) or rubric in reworded:
            paused += [] if campaign.paused else [campaign]
            campaign.paused = True
        elif not sample & now and (
            sample & before or (rubric in study.design.rubrics and rubric not in earlier.rubrics)
        ):
            campaign.paused = False
        campaign.save(update_fields=["paused"])
    return paused


@transaction.atomic
def mark_outdated_items(study: Study) -> tuple[set[int], set[int]]:
    """Returns the sampled items that were outdated before, and those that are now."""
    marks = OutdatedItem.objects.filter(item__study=study)
    before = set(marks.values_list("item_id", flat=True))
    gone = Sampled.objects.filter(campaign__study=study).exclude(
        item__in=Item.objects.current(study)
    )
    now = set(gone.values_list("item_id", flat=True))
    marks.delete()
    database.insert(OutdatedItem, ["item_id"], [(item,) for item in now])
    return before, now


def named(campaigns: Collection[Campaign]) -> str:
    return f"campaign{'s' * (len(campaigns) > 1)} {', '.join(str(campaign.pk) for campaign in campaigns)}"
