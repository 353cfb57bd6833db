"""What a study has still to ask of which model."""

from collections.abc import Sequence

from generation.backends.providers import endpoint_hash
from generation.models import Call, Study, Trial
from generation.pipeline.planning import all_planned
from generation.queue.calls import models_with_work
from judges.models import Judge
from judges.scoring.panel import calling_judges
from judges.scoring.verdicts import has_more_to_score
from persona_core import database


def is_generating(study: Study) -> bool:
    return not all_planned(study) or study.trials.filter(state=Trial.State.WAITING).exists()


def models_to_call(study: Study) -> list[str]:
    generators = study.design.speakers if is_generating(study) else []
    return sorted(
        {
            *generators,
            *(judge.spec.model for judge in _busy_judges(study)),
            *models_with_work(study),
        }
    )


def has_a_runner(study: Study) -> bool:
    """Whether some process holds a lease on one of its calls."""
    leased = study.calls.filter(state=Call.State.OPEN, available_at__gt=database.now()).exclude(
        token=""
    )
    return study.state == Study.State.RUNNING and leased.exists()


def moved_server(study: Study, model: str, judges: Sequence[Judge] = ()) -> str | None:
    """Why this process must not call the model: replies from two servers would mix under one name."""
    here, same = endpoint_hash(model), "Set the same BASE_URL as then, on every worker too"
    current = study.conditions.exclude(position=None).exclude(recipe=None)
    addresses = {
        (each.recipe or {})["endpoint"] for each in current.filter(model=model, position=0)
    }
    if study.design.dialogue:
        as_partner = current.filter(recipe__dialogue__model=model)[:1]
        addresses |= {(each.recipe or {})["dialogue"]["endpoint"] for each in as_partner}
    if addresses - {here} and is_generating(study):
        cure = f"{same}, or run the study file again to start afresh at the new address."
        return f"Here, {model} has another address than where the study was started. {cure}"
    for judge in (*judges, *_busy_judges(study)):
        if judge.spec.model == model and judge.endpoint != here:
            cure = (
                f"{same}, or retire that judge and add it again to start afresh at the new address."
            )
            return f"Here, {model} has another address than where the judge {judge.name} was added. {cure}"
    return None


def _busy_judges(study: Study) -> list[Judge]:
    generating = is_generating(study)
    return [
        judge for judge in calling_judges(study) if generating or has_more_to_score(study, judge)
    ]
