"""Keeping a finished study's report page until anything beneath it changes."""

from collections.abc import Callable

from django.core.cache import cache
from django.db.models import Count, Max, Q

from annotation.models import Rater, Rating
from generation.keys import content_key
from generation.models import Grade, Item, Study
from judges.models import Verdict
from persona_site.models import TextFeature

_KEPT_SECONDS = 3600


def remembered(study: Study, group: str | None, make: Callable[[], str]) -> str:
    if study.state != Study.State.FINISHED:
        return make()
    key = content_key("report page", [study.pk, str(study.created_at), group, _beneath(study)])
    return str(cache.get_or_set(key, make, _KEPT_SECONDS))


def _beneath(study: Study) -> list[object]:
    """Grades, items and verdicts are only ever added while a study is finished, so their last ids stand for them."""
    ratings = Rating.objects.filter(rater__campaign__study=study)
    return [
        *(study.revision_id, str(study.started_at), study.notices.count()),
        *(model.objects.aggregate(last=Max("id")) for model in (Grade, Item, Verdict, TextFeature)),
        ratings.aggregate(last=Max("id"), all=Count("id"), counted=Count("id", filter=Q(seated=True))),
        list(study.judges.order_by("id").values_list("id", "position")),
        list(study.campaigns.order_by("id").values_list("id", "size")),
        list(
            Rater.objects.filter(campaign__study=study, excluded=True)
            .order_by("id")
            .values_list("handle", "exclusion_reason")
        ),
    ]
