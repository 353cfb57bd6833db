"""The manifest: a record of the versions, seeds, models and raters that a report came from."""

import importlib.metadata

from django.db.models import Count

from annotation.models import Campaign
from generation.models import Grade, Study
from generation.queue.setups import setups_of
from judges.models import Judge
from judges.scoring.panel import active_judges, rubrics_in_use
from persona_reports.exports.manifest_types import (
    GradeCount,
    Manifest,
    ManifestCampaign,
    ManifestJudge,
)

SCOPE = (
    "These results are properties of the replies that were studied. Where a model played a "
    "persona, they say nothing about the people whom it names."
)


def manifest(study: Study) -> Manifest:
    """Return the versions, seeds, models, judges and campaigns behind a study's figures."""
    assert study.revision is not None
    campaigns = study.campaigns.select_related("rubric").order_by("id")
    return {
        "foil": importlib.metadata.version("persona-foil"),
        "study": study.name,
        "revision": study.revision.number,
        "revision_key": study.revision.key,
        "seed": study.design.seed,
        "models": study.design.models,
        "returned_models": _returned_models(study),
        "question_sources": _question_sources(study),
        "rubrics": [rubric.content for rubric in rubrics_in_use(study)],
        "graders": _grade_counts(study),
        "judges": [_judge_entry(judge) for judge in active_judges(study)],
        "campaigns": [_campaign_entry(campaign) for campaign in campaigns],
        "design": study.design.model_dump(mode="json"),
        "setups": {model: dict(setup) for model, setup in setups_of(study).items()},
    }


def _returned_models(study: Study) -> dict[str, list[str]]:
    """Return, for each model, the names under which its provider answered."""
    calls = study.calls.exclude(returned_model="")
    names: dict[str, list[str]] = {}
    for model, returned in sorted(calls.values_list("model", "returned_model").distinct()):
        names.setdefault(model, []).append(returned)
    return names


def _question_sources(study: Study) -> dict[str, int]:
    """Count the study's current questions by where they came from."""
    sources = study.questions.exclude(position=None).values_list("source")
    return dict(sources.annotate(Count("id")).order_by("source"))


def _grade_counts(study: Study) -> list[GradeCount]:
    """Count the current grades by who gave them, and by the grader's version."""
    grades = Grade.objects.filter(trial__study=study, current=True)
    counts = grades.values("source", "version").annotate(grades=Count("id"))
    return [GradeCount(**row) for row in counts.order_by("source", "version")]


def _judge_entry(judge: Judge) -> ManifestJudge:
    """Return what the manifest says of a judge."""
    return {
        "name": judge.name,
        "key": judge.key,
        "rubric": judge.rubric.key,
        "definition": judge.definition,
    }


def _campaign_entry(campaign: Campaign) -> ManifestCampaign:
    """Return what the manifest says of a campaign. Raters appear only by their pseudonyms."""
    excluded = campaign.raters.filter(excluded=True).order_by("id")
    return {
        "seed": campaign.seed,
        "rubric": campaign.rubric.key,
        "items": campaign.size,
        "raters_per_item": campaign.raters_per_item,
        "masked_terms": campaign.masked_terms,
        "imported": campaign.imported,
        "excluded_raters": [rater.pseudonym for rater in excluded],
    }
