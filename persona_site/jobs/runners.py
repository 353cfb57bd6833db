"""Recording which job runners are alive, and noticing when jobs have none.

A runner is a process that takes jobs. The site's runner, which `foil serve` starts, is stored
with `beside_the_site` set, and takes any job. A Celery worker's takes none that `needs_the_site`.
"""

from django.db.models import QuerySet

from persona_core import database
from persona_site.jobs import queue, sessions
from persona_site.models import Job, JobRunner

# A runner with no heartbeat for this long is taken to be dead.
SILENCE_SECONDS = 30.0


def record_heartbeat(name: str, *, is_site_runner: bool) -> None:
    """Store a runner's heartbeat."""
    now = database.now()
    with sessions.runner_transaction():
        if not JobRunner.objects.filter(name=name).update(seen_at=now):
            JobRunner.objects.create(name=name, beside_the_site=is_site_runner, seen_at=now)


def record_stop(name: str) -> None:
    """Forget a runner that is stopping in good order."""
    JobRunner.objects.filter(name=name).delete()


def forget_the_dead() -> None:
    """Delete the rows of runners that have gone silent. The site calls this when it starts."""
    JobRunner.objects.filter(seen_at__lt=database.now() - SILENCE_SECONDS).delete()


def live_runners() -> QuerySet[JobRunner]:
    """Return the runners that have been heard from in the last half minute."""
    return JobRunner.objects.filter(seen_at__gt=database.now() - SILENCE_SECONDS)


def can_be_taken(job: Job) -> bool:
    """Tell whether a live runner would take this job."""
    runners = live_runners()
    if job.needs_the_site:
        runners = runners.filter(beside_the_site=True)
    return runners.exists()


def stalls() -> list[str]:
    """Return a sentence, with its cure, for each way in which jobs are not being done."""
    long_ago = database.now() - SILENCE_SECONDS
    problems = []
    # A runner that stops in good order takes its row with it. After an hour, the site is taken to
    # have been given up.
    last_runner = JobRunner.objects.filter(beside_the_site=True).order_by("seen_at").last()
    if last_runner and long_ago - 3600 < last_runner.seen_at < long_ago:
        problems.append(
            f"The site's job runner {last_runner.name} has fallen silent. "
            "If the site is meant to be running, restart 'foil serve'."
        )

    waiting = queue.open_jobs().filter(available_at__lt=long_ago).only("title", "needs_the_site")
    titles = sorted({job.title for job in waiting if not can_be_taken(job)})
    if titles:
        problems.append(
            f"Jobs are waiting, and nothing is there to do them ({'; '.join(titles)}). "
            "Start 'foil serve'."
        )
    return problems
