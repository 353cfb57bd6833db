"""Telling cheaply whether anything has changed that a study's figures are made from."""

from typing import Any

from django.db.models import Count, Max, Q, Sum

from annotation.models import Rater, Rating, Turn
from generation.models import Grade, Study
from generation.models.stages import Stage
from generation.pipeline.tallies import trial_tally
from judges.models import Verdict
from persona_reports.models import TextFeature
from persona_reports.sections.analyses import texts


def last_ids_of(study: Study, known_ids: dict[str, int]) -> dict[str, int]:
    """Return the ids of a study's last grade and last verdict.

    It may have millions of each, so the search starts at `known_ids`, an earlier result of this.
    """
    rows_by_name: dict[str, Any] = {
        "grade": Grade.objects.filter(trial__study=study),
        "verdict": Verdict.objects.filter(judge__study=study),
    }
    last_ids = {}
    for name, rows in rows_by_name.items():
        known_id = known_ids.get(name, 0)
        later_id = rows.filter(id__gt=known_id).aggregate(last=Max("id"))["last"]
        last_ids[name] = later_id or known_id
    return last_ids


def fingerprint(study: Study, last_ids: dict[str, int]) -> list[object]:
    """Return values, fit for JSON, of which one changes whenever a figure of the study can.

    Grades, items and verdicts are only ever added, so their last ids stand for them.
    """
    stages = Stage.objects.filter(study_name=study.name).order_by("id")
    verdicts = Verdict.objects.filter(judge__study=study)
    return [
        study.revision_id,
        study.state,
        str(study.started_at),
        study.notices.count(),
        vars(trial_tally(study)),
        last_ids,
        # A stage is a change, such as an import, whose rows are still hidden. They may have lower
        # ids than the last visible ones, so only the stage's end shows that they have appeared.
        list(stages.values_list("id", flat=True)),
        study.items.aggregate(last=Max("id")),
        TextFeature.objects.aggregate(last=Max("id")) if texts.needs_texts(study) else None,
        study.usage.aggregate(calls=Sum("calls")),
        [verdicts.filter(state=state).count() for state in ("waiting", "failed")],
        *_fingerprint_of_ratings(study),
        list(study.judges.order_by("id").values_list("id", "position", "name")),
        *_fingerprint_of_campaigns(study),
    ]


def _fingerprint_of_ratings(study: Study) -> list[object]:
    """Return values that change when a rating is added or erased, or starts or stops counting.

    One counts only if it is `seated` (it fills a place at its item) and is not `held` back.
    """
    ratings = Rating.objects.filter(rater__campaign__study=study)
    totals = ratings.aggregate(
        last=Max("id"), all=Count("id"), seated=Sum("id", filter=Q(seated=True))
    )
    # PostgreSQL's sum of ids is a decimal, which JSON does not have.
    return [str(totals), ratings.filter(~Q(held="")).count()]


def _fingerprint_of_campaigns(study: Study) -> list[object]:
    """Return values that change with a campaign's size or state, a skip, or an excluded rater."""
    campaigns = study.campaigns.order_by("id").values_list("id", "size", "is_open")
    skips = Turn.objects.filter(rater__campaign__study=study, state=Turn.State.SKIPPED)
    raters = Rater.objects.filter(campaign__study=study).order_by("id")
    raters_set_aside = raters.exclude(excluded=False, standing=Rater.Standing.ACTIVE).values_list(
        "handle", "excluded", "exclusion_reason", "standing", "counts_anyway"
    )
    return [list(campaigns), skips.count(), list(raters_set_aside)]
