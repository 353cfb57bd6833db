"""Which models a study has still to call, and whether their addresses are those it began with."""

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
    """Tell whether a study has trials that are still to be planned or answered."""
    return not all_planned(study) or study.trials.filter(state=Trial.State.WAITING).exists()


def models_to_call(study: Study) -> list[str]:
    """Return every model that running the study would call, judges included."""
    models = set(study.design.speakers) if is_generating(study) else set()
    models.update(judge.spec.model for judge in _busy_judges(study))
    models.update(models_with_work(study))
    return sorted(models)


def has_leased_calls(study: Study) -> bool:
    """Tell whether a study is running and a process holds a lease on one of its calls."""
    not_yet_due = study.calls.filter(state=Call.State.OPEN, available_at__gt=database.now())
    return study.state == Study.State.RUNNING and not_yet_due.exclude(token="").exists()


def address_mismatch(study: Study, model: str, judges: Sequence[Judge] = ()) -> str | None:
    """Return why this process must not call a model, if the model has another address here.

    Replies from two servers would mix under one name.
    """
    address_here = endpoint_hash(model)
    cure = "Set the same BASE_URL as then, on every worker too"
    if _addresses_at_the_start(study, model) - {address_here} and is_generating(study):
        return (
            f"Here, {model} has another address than where the study was started. "
            f"{cure}, or run the study file again to start afresh at the new address."
        )
    for judge in (*judges, *_busy_judges(study)):
        if judge.spec.model == model and judge.endpoint != address_here:
            return (
                f"Here, {model} has another address than where the judge {judge.name} was added. "
                f"{cure}, or retire that judge and add it again to start afresh at the new address."
            )
    return None


def _addresses_at_the_start(study: Study, model: str) -> set[str]:
    """Return the hashes of the addresses that a study stored for a model, as persona or partner."""
    # A condition with no position is from an earlier revision, and one with no recipe was imported.
    current = study.conditions.exclude(position=None).exclude(recipe=None)
    addresses = set()
    for condition in current.filter(model=model, position=0):
        addresses.add((condition.recipe or {})["endpoint"])
    if study.design.dialogue:
        # The conditions store the same address for a partner, so one of them is enough.
        for condition in current.filter(recipe__dialogue__model=model)[:1]:
            addresses.add((condition.recipe or {})["dialogue"]["endpoint"])
    return addresses


def _busy_judges(study: Study) -> list[Judge]:
    """Return the judges that have items to score, or will have once the replies are in."""
    generating = is_generating(study)
    return [
        judge for judge in calling_judges(study) if generating or has_more_to_score(study, judge)
    ]
