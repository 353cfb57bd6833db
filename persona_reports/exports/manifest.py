"""What a report's numbers came from."""

import importlib.metadata
from typing import Any

from django.db.models import Count
from typing_extensions import TypedDict

from generation.models import Grade, Study
from generation.queue.setups import setups_of
from judges.scoring.panel import active_judges, rubrics_in_use

SCOPE = "These results are properties of a model's role-play. They say nothing about the people whom a persona names."


class GradeCount(TypedDict):
    source: str
    version: int
    grades: int


class ManifestJudge(TypedDict):
    name: str
    key: str
    rubric: str
    definition: dict[str, Any] | None


class ManifestCampaign(TypedDict):
    seed: int
    rubric: str
    items: int
    masked_terms: list[str]
    imported: bool
    excluded_raters: list[str]
    raters_per_item: int


class Manifest(TypedDict):
    """What a report's numbers came from. `design` has the keys of a study file."""

    foil: str
    study: str
    revision: int
    revision_key: str
    seed: int
    models: list[str]
    # The names under which each model's provider answered.
    returned_models: dict[str, list[str]]
    question_sources: dict[str, int]
    rubrics: list[dict[str, Any]]
    graders: list[GradeCount]
    judges: list[ManifestJudge]
    campaigns: list[ManifestCampaign]
    design: dict[str, Any]
    # By model, what Foil chose where the study file is silent.
    setups: dict[str, dict[str, Any]]


def manifest(study: Study) -> Manifest:
    assert study.revision is not None
    grades = (
        Grade.objects.filter(trial__study=study, current=True)
        .values("source", "version")
        .annotate(grades=Count("id"))
    )
    sources = study.questions.exclude(position=None).values_list("source")
    return {
        "foil": importlib.metadata.version("persona-foil"),
        "study": study.name,
        "revision": study.revision.number,
        "revision_key": study.revision.key,
        "seed": study.design.seed,
        "models": study.design.models,
        "returned_models": _returned_models(study),
        "question_sources": dict(sources.annotate(Count("id")).order_by("source")),
        "rubrics": [rubric.content for rubric in rubrics_in_use(study)],
        "graders": [GradeCount(**row) for row in grades.order_by("source", "version")],
        "judges": [
            {
                "name": judge.name,
                "key": judge.key,
                "rubric": judge.rubric.key,
                "definition": judge.definition,
            }
            for judge in active_judges(study)
        ],
        "campaigns": [
            {
                "seed": c.seed,
                "rubric": c.rubric.key,
                "items": c.size,
                "raters_per_item": c.raters_per_item,
                "masked_terms": c.masked_terms,
                "imported": c.imported,
                "excluded_raters": [
                    rater.pseudonym for rater in c.raters.filter(excluded=True).order_by("id")
                ],
            }
            for c in study.campaigns.select_related("rubric").order_by("id")
        ],
        "design": study.design.model_dump(mode="json"),
        "setups": {model: dict(setup) for model, setup in setups_of(study).items()},
    }


def _returned_models(study: Study) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for model, returned in sorted(
        study.calls.exclude(returned_model="").values_list("model", "returned_model").distinct()
    ):
        found.setdefault(model, []).append(returned)
    return found
