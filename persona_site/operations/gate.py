"""The one way to spend money. Whatever would make a study call a model asks here first.

The gate knows the study's state, its budget, the admin's list of models, and whether whoever does
the work can reach the model. Once a study is let through, the queue holds it to its budget call by
call.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from django.conf import settings
from django.db import transaction

from generation.backends.names import check_name
from generation.backends.providers import PROVIDERS, provider_for, provider_name
from generation.models import Study
from generation.queue import states
from generation.queue.batch_jobs import can_batch
from generation.queue.budget import budget_problem, price_problem
from judges.models import Judge
from judges.scoring.panel import calling_judges
from persona_core.errors import FoilError
from persona_core.plugins import Registry
from persona_measures.measures.grading.graders import GRADERS
from persona_site.models import AllowedModel
from persona_site.operations.actors import Actor
from persona_site.operations.requests import RunOptions
from persona_site.running import advance, outstanding


def callable_models(actor: Actor, study: Study | None = None) -> list[str]:
    """Return the models that an actor may call from the site.

    Those are the ones that an admin allowed. An admin can also use any that the study calls.
    """
    models = list(AllowedModel.objects.order_by("name").values_list("name", flat=True))
    if study and actor.is_admin:
        if not study.is_imported:
            models += study.design.speakers
        models += [judge.spec.model for judge in calling_judges(study)]
    return list(dict.fromkeys(models))


def not_allowed(model: object, allowed: Sequence[str]) -> str:
    """Say that a model is not allowed, and which are."""
    listed = ", ".join(allowed) or "none"
    return f"'{model}' is not on the list of models that an admin has allowed: {listed}."


@transaction.atomic
def start(actor: Actor, study: Study, options: RunOptions) -> None:
    """Set the whole study running, whatever its state, unless its models cannot be called."""
    _lock(study)
    advance.start(
        study, by_site=actor.on_site, concurrency=options.concurrency, batch=options.batch
    )
    # Starting puts failed calls back, so only now is it known which models are needed.
    models = outstanding.models_to_call(study)
    _check_models(actor, study, models)
    _check_batch(options, models)


@transaction.atomic
def admit(
    actor: Actor,
    study: Study,
    options: RunOptions,
    models: Sequence[str] = (),
    judges: Sequence[Judge] = (),
) -> None:
    """Set a study running so that calls to these models or stored judges can be added, or refuse.

    It refuses a cancelled study, a paused one that has other calls to make, and a model that cannot
    be called or is over the budget.
    """
    _lock(study)
    wanted = {*models, *(judge.spec.model for judge in judges)}
    waiting = outstanding.models_to_call(study)
    refuse_if_cancelled(study)
    is_paused = study.state == Study.State.PAUSED
    if is_paused and (outstanding.is_generating(study) or not wanted.issuperset(waiting)):
        raise FoilError(
            f"'{study.name}' is paused with calls to {', '.join(waiting)} still to make, and this "
            "would pay for those too. Resume the study first, or retire the judge that they are "
            "for."
        )

    # The site's worker makes the calls, unless a command is making them already.
    by_site = actor.on_site and (study.run_by_site or not outstanding.has_leased_calls(study))
    advance.start(study, by_site=by_site, concurrency=options.concurrency, batch=options.batch)
    _check_batch(options, sorted(wanted))
    _check_models(actor, study, sorted({*wanted, *outstanding.models_to_call(study)}), judges)
    for model in sorted(wanted):
        cause = budget_problem(study, model)
        if cause:
            raise FoilError(cause)


def judge_what_was_added(actor: Actor, study: Study) -> None:
    """Set a study's judges to score what an import or a masked campaign has added.

    Call it in the transaction that makes those rows visible. If the judges may not be called from
    the site, the study is paused with the cause.
    """
    _lock(study)
    if not outstanding.models_to_call(study):
        return
    states.reopen(study)
    if not actor.on_site:
        return

    judges = list(calling_judges(study))
    try:
        _check_models(actor, study, [judge.spec.model for judge in judges], judges)
    except FoilError as error:
        states.pause(study, f"Its judges have more to score, but cannot be called. {error}")
        return
    if not outstanding.is_generating(study) and not outstanding.has_leased_calls(study):
        Study.objects.filter(pk=study.pk).update(run_by_site=True)


def stop_calling(model: str) -> None:
    """Pause the site's studies that would call a model which an admin has withdrawn."""
    running = Study.objects.filter(state=Study.State.RUNNING, run_by_site=True)
    for study in running.exclude(revision=None):
        if model in outstanding.models_to_call(study):
            states.pause(study, f"An admin has withdrawn the model {model}.")


def refuse_if_cancelled(study: Study) -> None:
    """Refuse to add calls to a study that was cancelled."""
    if study.state == Study.State.CANCELLED:
        raise FoilError(
            f"'{study.name}' was cancelled, so it calls no model. "
            "To carry on with it, resume it first."
        )


def check_workers_can_load(grader: str | None, models: Iterable[str]) -> None:
    """Refuse a grader or a provider that only this process has, if Celery workers do the work."""
    if not settings.REDIS_URL:
        return
    plugins: list[tuple[Registry[Any], str]] = [(GRADERS, grader)] if grader else []
    plugins += [(PROVIDERS, provider_name(model)) for model in models]
    for registry, name in plugins:
        if not registry.is_installed(name):
            raise FoilError(
                f"The {registry.kind} '{name}' is defined only in this process, so Celery workers "
                "could not load it. Put it in a package with a 'foil' entry point and install that "
                "on the workers, or unset REDIS_URL."
            )


def _check_batch(options: RunOptions, models: Sequence[str]) -> None:
    """Refuse to run in batches if none of the models has a batch endpoint."""
    if options.batch and models and not any(map(can_batch, models)):
        raise FoilError(
            f"Foil knows of no batch endpoint for {' or '.join(models)}, so nothing would be "
            "cheaper. Leave the option 'batch' out."
        )


def _lock(study: Study) -> None:
    """Lock a study until the transaction ends, and read its row afresh."""
    states.lock(study.pk)
    study.refresh_from_db()


def _check_models(
    actor: Actor, study: Study, models: Sequence[str], judges: Sequence[Judge] = ()
) -> None:
    """Refuse if a model is not allowed, has no price for a budget, or cannot be reached.

    Also refuse a grader or a provider that whoever does the work could not load. `judges` are
    stored ones that are about to be called, whose models must still have the same address.
    """
    allowed = callable_models(actor, study) if actor.on_site else None
    grader = study.design.grader if outstanding.is_generating(study) else None
    for model in models:
        check_name(model)
        if allowed is not None and model not in allowed:
            raise FoilError(not_allowed(model, allowed))
        cause = price_problem(study, model)
        if cause:
            raise FoilError(cause)
        # Keys and addresses are the business of whoever makes the calls.
        if not settings.REDIS_URL:
            if not actor.on_site:
                provider_for(model).check(model)
            cause = outstanding.address_mismatch(study, model, judges)
            if cause:
                raise FoilError(cause)
    if grader:
        # This raises if there is no such grader.
        GRADERS.get(grader)
    check_workers_can_load(grader, models)
