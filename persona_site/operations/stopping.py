"""Pausing and cancelling studies.

These are apart from `studies` because they import little, so a command can stop a run quickly.
"""

from django.db import transaction

from generation.models import Study
from generation.queue import states
from persona_core.errors import FoilError
from persona_site.operations import samples
from persona_site.operations.actors import Actor, requires_study_access
from persona_site.operations.registry import Effect, operation
from persona_site.operations.samples import Sample


@operation(Effect.WRITES, Sample(study=samples.PAUSED))
@requires_study_access
def pause_study(actor: Actor, study: Study) -> bool:
    """Stop calling models for a study. Return False if it was not running."""
    actor.log("chose to pause", study)
    return states.pause(study, f"It was paused by {actor.name if actor.on_site else 'a command'}.")


@operation(Effect.RESUMES, Sample(study=samples.PAUSED))
@requires_study_access
def cancel_study(actor: Actor, study: Study) -> bool:
    """Give a study up, and stop its batches at the provider. Return False if it had ended.

    If a batch cannot be stopped this raises, though the study stays cancelled.
    """
    with transaction.atomic():
        was_cancelled = states.cancel(study)
        if was_cancelled:
            actor.log("chose to cancel", study)
    problems = _withdraw_batches(study)
    if problems:
        raise FoilError(" ".join([f"'{study.name}' is cancelled.", *problems]))
    return was_cancelled


def _withdraw_batches(study: Study) -> list[str]:
    """Stop a study's batches at the provider, and return what went wrong."""
    if not study.batch_jobs.exists():
        return []
    # The provider's client is slow to load.
    from generation.queue.batch_lane import withdraw

    return withdraw(study)
