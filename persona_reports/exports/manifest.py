"""What a report's numbers came from."""

import importlib.metadata

from django.db.models import Count

from generation.models import Grade, Study
from generation.queue.setups import setups_of
from judges.scoring.panel import active_judges, rubrics_in_use
from persona_reports.exports.manifest_types import GradeCount, Manifest

SCOPE = "These results are properties of a model's role-play. They say nothing about the people whom a persona names."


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
