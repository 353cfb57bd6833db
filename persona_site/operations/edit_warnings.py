"""What an edit would do to a study's ratings, said before it is made."""

from django.db.models import Q

from annotation.campaigns import edits
from annotation.models import Rating
from generation.models import Study
from generation.studyfile.load import LoadedStudy
from persona_reports.naming import counted
from persona_site.running.so_far import items_left_behind


def edit_warning(study: Study, edited: LoadedStudy) -> str | None:
    if not study.campaigns.exists():
        return None
    touched = Q(sample__item__in=items_left_behind(study, edited)) | Q(
        rubric__in=_reworded(study, edited)
    )
    running = list(
        study.campaigns.filter(touched, is_open=True, paused=False).distinct().order_by("id")
    )
    ratings = ratings_left_behind(study, edited)
    effects = [f"takes {counted(ratings, 'human rating')} out of the report's main figures"] * bool(
        ratings
    )
    effects += [f"pauses {edits.named(running)}"] * bool(running)
    if not effects:
        return None
    return f"This edit {' and '.join(effects)}. No rating is deleted, and undoing the edit brings them all back."


def ratings_left_behind(study: Study, edited: LoadedStudy) -> int:
    touched = Q(item__in=items_left_behind(study, edited)) | Q(
        rater__campaign__rubric__in=_reworded(study, edited)
    )
    return Rating.objects.counted().filter(touched, rater__campaign__study=study).count()


def _reworded(study: Study, edited: LoadedStudy) -> list[int]:
    dropped = [rubric for rubric in study.design.rubrics if rubric not in edited.spec.rubrics]
    return [
        each.rubric_id
        for each in study.campaigns.select_related("rubric")
        if each.rubric.spec in dropped
    ]
