"""Running a study in this process, or watching the workers run it, until it ends.

An executor plans the study's calls, and makes them or wakes Celery's workers. A tally counts how
much of one kind of work is done.
"""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from functools import partial

from django.conf import settings
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TaskID,
    TextColumn,
    TimeRemainingColumn,
)

from generation.models import Study, Worker
from generation.pipeline.tallies import Tally, probe_tally, trial_tally
from persona_core.advice import Action, Advice, joined
from persona_core.database import retry_on_database_error
from persona_core.errors import FoilError
from persona_site.running import liveness, progress
from persona_site.running.advance import advance_until_waiting, start
from persona_site.running.executors import (
    EMBEDDED_LEASE_SECONDS,
    IDLE_SECONDS,
    WAITING_FOR_REPLIES,
    Executor,
    run_round,
)

_LOG_EVERY_SECONDS = 15.0
# Workers get this long to show themselves before any is reported as missing.
_WORKER_START_SECONDS = 3.0

Tell = Callable[[str], None]
# Is given the tallies about once a second, and whether they are the last.
Show = Callable[[Mapping[str, Tally], bool], None]


def run_to_end(study: Study, tell: Tell, concurrency: int | None = None) -> None:
    """Start the study, whatever its state, and follow it."""
    start(study, by_site=False, concurrency=concurrency)
    follow(study, tell)


def follow(study: Study, tell: Tell, show: Show | None = None) -> None:
    """Keep a study moving and show its progress, until it is no longer running.

    `tell` is given messages, and `show` replaces the terminal's progress bars. Raises FoilError if
    the study pauses, is cancelled, or ends with failed calls.
    """
    display = nullcontext(show) if show else _terminal_display(tell)
    with _executor(tell) as executor, display as show_tallies:
        reporter = _Reporter(study, show_tallies, tell)
        reload = partial(study.refresh_from_db, fields=["state", "pause_cause", "planned", "batch"])
        began = time.monotonic()
        has_ended = False
        while not has_ended:
            # The rest between rounds starts short and grows, so that a small study ends quickly.
            idle_seconds = min(0.04 + (time.monotonic() - began) / 10, IDLE_SECONDS)
            retry_on_database_error(partial(run_round, [study], executor, idle_seconds))
            retry_on_database_error(reload)
            has_ended = study.state != Study.State.RUNNING
            retry_on_database_error(partial(reporter.update, final=has_ended))
    advance_until_waiting(study)
    _raise_unless_complete(study)


def _raise_unless_complete(study: Study) -> None:
    """Raise an error that says how to go on, unless the study finished with no failed call."""
    if study.state == Study.State.PAUSED:
        raise FoilError(
            f"'{study.name}' is paused. {study.pause_cause} ",
            Action("resume", study.name),
            code="study_paused",
        )
    if study.state == Study.State.CANCELLED:
        raise FoilError(
            f"'{study.name}' was cancelled. What it has is kept. ",
            Action("resume", study.name),
            code="study_cancelled",
        )
    causes = progress.failure_causes(study)
    if causes:
        heading = f"'{study.name}' has finished, but some calls failed."
        lines = [f"  {cause['calls']:,} × {cause['model']}: {cause['error']}" for cause in causes]
        cure = Advice("They are left out of the results. ", Action("retry", study.name))
        raise FoilError(joined([heading, *lines, cure]), code="calls_failed")


@contextmanager
def _executor(tell: Tell) -> Iterator[Executor]:
    """Yield an executor, and finish it however the block ends.

    No thread may go on spending in a process that lives on, such as a notebook's.
    """
    switch_interval = sys.getswitchinterval()
    if settings.REDIS_URL:
        from persona_site.running.distributed import CeleryExecutor

        executor: Executor = CeleryExecutor()
    else:
        executor = Executor(Worker.Kind.COMMAND, EMBEDDED_LEASE_SECONDS)
    try:
        yield executor
    except KeyboardInterrupt:
        if settings.REDIS_URL:
            tell("The workers carry on until the study is paused.")
        else:
            tell("Run it again to resume.")
        if executor.is_busy():
            tell(WAITING_FOR_REPLIES)
        raise
    finally:
        executor.finish()
        sys.setswitchinterval(switch_interval)


@contextmanager
def _terminal_display(tell: Tell) -> Iterator[Show]:
    """Yield a function that draws progress bars or, for a file, writes a line now and then."""
    columns = (
        TextColumn("{task.description}"),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), disable=not sys.stderr.isatty()) as bars:
        tasks: dict[str, TaskID] = {}
        logged_at = time.monotonic()

        def show(tallies: Mapping[str, Tally], final: bool) -> None:
            """Bring the bars up to date, or write a line if one is due."""
            nonlocal logged_at
            for name, tally in tallies.items():
                if name not in tasks:
                    tasks[name] = bars.add_task(name.capitalize())
                bars.update(tasks[name], total=tally.total, completed=tally.ended)
            if bars.disable and (final or time.monotonic() - logged_at > _LOG_EVERY_SECONDS):
                counts = [
                    f"{tally.done:,} of {tally.total:,} {name}" for name, tally in tallies.items()
                ]
                tell(", ".join(counts))
                logged_at = time.monotonic()

        yield show


class _Reporter:
    """Shows a study's tallies about once a second, and tells each of its notices once."""

    def __init__(self, study: Study, show: Show, tell: Tell) -> None:
        self._study = study
        self._show = show
        self._tell = tell
        self._began = time.monotonic()
        self._due_at = self._began
        self._told: set[str] = set()

    def update(self, *, final: bool) -> None:
        """Report, if a report is due or this is the last one."""
        started = time.monotonic()
        if started < self._due_at and not final:
            return
        tallies = {
            "responses": trial_tally(self._study),
            "verdicts": progress.verdict_tally(self._study),
            "probes": probe_tally(self._study),
        }
        self._show({name: tally for name, tally in tallies.items() if tally.total}, final)

        notices = list(self._study.notices.values_list("text", flat=True))
        notices += progress.remarks(self._study)
        if started - self._began > _WORKER_START_SECONDS:
            notices += map(liveness.unserved_notice, liveness.unserved_models(self._study))
            notices += liveness.worker_notices(self._study)
        for notice in notices:
            if notice not in self._told:
                self._tell(Advice("Note: ", notice))
                self._told.add(notice)
        # On a huge study the counting must not take more than a twentieth of the time.
        self._due_at = started + max(1, 20 * (time.monotonic() - started))
