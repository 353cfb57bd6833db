"""Clearing away what has expired, what was abandoned, and what was erased.

A `Stage` marks the hidden rows of a change that is being prepared. A killed process leaves it
behind.
"""

from annotation.campaigns import removal
from generation.models import Study
from generation.models.stages import Stage
from generation.pipeline.stages import sweep_abandoned_stages
from persona_core import database, progress
from persona_site.installation import upgrades
from persona_site.jobs import files, queue, runners
from persona_site.models import Job, StoredFile
from persona_site.operations.actors import Actor
from persona_site.operations.registry import Effect, operation
from persona_site.operations.samples import Sample


@operation(Effect.RESUMES, Sample(), title="Tidying up")
def tidy(actor: Actor) -> None:
    """Delete expired jobs and files, and whatever killed processes have staged."""
    queue.expired_jobs().only("id").delete()
    files.sweep_files()
    sweep_abandoned_stages()


@operation(Effect.RESUMES, Sample(), title="Clearing erased data from the disk")
def clear_disk(actor: Actor) -> None:
    """Finish any deletions, and overwrite every trace of what has been deleted or erased."""
    upgrades.delete_upgrade_copies()
    removal.finish_deletions()
    files.sweep_files()
    progress.report("Rewriting the database")
    upgrades.overwrite_deleted_rows()


def purge_copies_of(study: Study) -> Job:
    """Delete the jobs and uploads that may hold a study's text or its raters' data.

    Queue and return the job that clears the disk. Call it in the transaction that erases that data,
    so that no crash can come between the two.
    """
    queue.purge_jobs(study, operations_to_keep=[clear_disk.name])
    # An upload is not tied to a study until it has been imported, so all of them go.
    files.expire(StoredFile.objects.all())
    return queue.enqueue(clear_disk.request(), None)


def ask_for_upkeep() -> list[Job]:
    """Queue and return any clearing or tidying job that is due. Job runners call this regularly."""
    jobs = []
    if _needs_clearing():
        jobs.append(queue.enqueue(clear_disk.request(), None))
    if _needs_tidying():
        jobs.append(queue.enqueue(tidy.request(), None))
    return jobs


def _needs_clearing() -> bool:
    """Tell whether erased data may be on the disk, with no job on its way to clear it."""
    clearings = Job.objects.filter(operation=clear_disk.name)
    if clearings.filter(state=Job.State.OPEN).exists():
        return False
    failed = clearings.filter(state=Job.State.FAILED)
    # One that failed is tried again when it expires, since erased data must not stay for want of
    # disk space.
    if failed.filter(pk__in=queue.expired_jobs()).exists():
        return True
    return bool(removal.being_deleted()) and not failed.exists()


def _needs_tidying() -> bool:
    """Tell whether anything has expired or is staged, with no job on its way to tidy it."""
    if queue.open_jobs().filter(operation=tidy.name).exists():
        return False
    return bool(queue.expired_jobs().exists() or files.unwanted_files() or Stage.objects.exists())


def stalls() -> list[str]:
    """Return a sentence, with its cure, if erased data has waited half a minute to be cleared."""
    waiting = queue.open_jobs().filter(
        operation=clear_disk.name, progress=upgrades.WAITING_FOR_READERS
    )
    if not waiting.filter(created_at__lt=database.now() - runners.SILENCE_SECONDS).exists():
        return []
    return [
        "Erased data is still on the disk, because another process, such as a backup, is reading "
        "the database. Let that finish, or end it."
    ]


def failed_clearing() -> str | None:
    """Return why erased data is still on the disk, if the last try at clearing it failed."""
    ended = Job.objects.filter(operation=clear_disk.name).exclude(state=Job.State.OPEN)
    last = ended.order_by("ended_at").last()
    try:
        if last:
            queue.result_of(last)
    except queue.JobFailed as failure:
        return str(failure)
    return None
