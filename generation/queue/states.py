"""Finding and locking a study, and pausing, resuming or cancelling it.

A study's state is a column, so these work from any process.
"""

from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from generation.models import Study
from generation.queue.sessions import wait_past_frozen_workers
from persona_core.errors import FoilError, suggest


def find_study(name: str) -> Study:
    """Return the study of this name, or raise an error that suggests another."""
    studies = Study.objects.exclude(revision=None).select_related("revision")
    study = studies.filter(name=name).first()
    if study:
        return study
    names = list(studies.values_list("name", flat=True))
    cure = suggest(name, names) if names else "Run or import one first."
    raise FoilError(f"There is no study '{name}'. {cure}", code="no_such_study")


def check_group(study: Study, group: str | None) -> None:
    """Refuse the name of a demographic group that the study does not have."""
    if group is None:
        return
    if not study.design.group:
        raise FoilError(
            f"'{study.name}' has no demographic groups. Name a factor under 'group' first.",
            option="group",
        )
    groups = study.design.factors[study.design.group]
    if group not in groups:
        raise FoilError(f"There is no group '{group}'. {suggest(group, groups)}", option="group")


def lock(study_id: int, *, wait: bool = True) -> Study | None:
    """Return a study, locked against other planners until the transaction ends.

    Workers and raters carry on. Without `wait`, it returns None if another holds the lock.
    """

    def take_lock(*, skip_locked: bool = False) -> Study | None:
        studies = Study.objects.select_for_update(no_key=True, skip_locked=skip_locked, of=["self"])
        return studies.select_related("revision").filter(pk=study_id).first()

    study = take_lock(skip_locked=True)
    if study is None and wait:
        return wait_past_frozen_workers(take_lock)
    return study


@transaction.atomic
def pause(study: Study, cause: str) -> bool:
    """Pause a study, and say why. Returns False if it was not running."""
    lock(study.pk)
    return mark_paused(study.pk, cause)


def mark_paused(study_id: int, cause: str) -> bool:
    """Pause a study without calling `lock` first. Returns False if it was not running.

    Workers use it, since their transactions limit the wait for a lock, and `lock` does not.
    """
    running = Study.objects.filter(pk=study_id, state=Study.State.RUNNING)
    return bool(running.update(state=Study.State.PAUSED, pause_cause=cause))


@transaction.atomic
def cancel(study: Study) -> bool:
    """Give a study up. Returns False if it had already ended."""
    lock(study.pk)
    unfinished = _in_state(study, Study.State.RUNNING, Study.State.PAUSED)
    return bool(unfinished.update(state=Study.State.CANCELLED, pause_cause=""))


def resume(study: Study) -> None:
    """Set a study running, whatever its state."""
    Study.objects.filter(pk=study.pk).update(
        state=Study.State.RUNNING, pause_cause="", **_fresh_start(study)
    )


def reopen(study: Study) -> None:
    """Set a finished study running for new work. One that was paused or cancelled stays so."""
    lock(study.pk)
    _in_state(study, Study.State.FINISHED).update(state=Study.State.RUNNING, **_fresh_start(study))


def _fresh_start(study: Study) -> dict[str, object]:
    """Return the columns from which the speed of a new run is measured."""
    return {
        "started_at": timezone.now(),
        "calls_at_start": sum(study.usage.values_list("calls", flat=True)),
    }


def _in_state(study: Study, *states: Study.State) -> QuerySet[Study]:
    return Study.objects.filter(pk=study.pk, state__in=states)
