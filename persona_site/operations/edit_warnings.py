"""What an edit would do to a study's ratings, said before it is made."""

from django.db.models import Q

from annotation.campaigns import edits
from annotation.models import Rating
from generation.models import Study
from generation.studyfile.load import LoadedStudy
from persona_reports.naming import counted
from persona_site.running.so_far import items_left_behind


def edit_warning(study: Study, edited: LoadedStudy) -> str | None:
    """Return a warning if the edit would take ratings out of the report, or pause campaigns."""
    if not study.campaigns.exists():
        return None
    left_behind = Q(sample__item__in=items_left_behind(study, edited))
    left_behind |= Q(rubric__in=_dropped_rubric_ids(study, edited))
    running = study.campaigns.filter(left_behind, is_open=True, paused=False)
    campaigns_to_pause = list(running.distinct().order_by("id"))
    rating_count = ratings_left_behind(study, edited)

    effects = []
    if rating_count:
        ratings = counted(rating_count, "human rating")
        effects.append(f"takes {ratings} out of the report's main figures")
    if campaigns_to_pause:
        effects.append(f"pauses {edits.name_campaigns(campaigns_to_pause)}")
    if not effects:
        return None
    return (
        f"This edit {' and '.join(effects)}. "
        "No rating is deleted, and undoing the edit brings them all back."
    )


def ratings_left_behind(study: Study, edited: LoadedStudy) -> int:
    """Count the ratings whose item or rubric the edited study no longer has."""
    left_behind = Q(item__in=items_left_behind(study, edited))
    left_behind |= Q(rater__campaign__rubric__in=_dropped_rubric_ids(study, edited))
    return Rating.objects.counted().filter(left_behind, rater__campaign__study=study).count()


def _dropped_rubric_ids(study: Study, edited: LoadedStudy) -> list[int]:
    """Return the ids of the campaigns' rubrics that the edit rewords or removes."""
    dropped = [rubric for rubric in study.design.rubrics if rubric not in edited.spec.rubrics]
    campaigns = study.campaigns.select_related("rubric")
    return [campaign.rubric_id for campaign in campaigns if campaign.rubric.spec in dropped]
