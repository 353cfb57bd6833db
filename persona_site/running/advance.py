"""Moving a study on, short of calling a model. Each round is safe to repeat, from anywhere.

To plan is to store the calls that are to be made next, which workers then make. To settle is to
turn an answered call into a trial's grade or a judge's verdict.
"""

import logging

from django.db import transaction

from annotation.campaigns import edits
from generation.models import Call, Study, Trial
from generation.pipeline.planning import UNBUILT, plan_trials, retry_unbuilt
from generation.pipeline.probing import plan_probes
from generation.pipeline.regrading import apply_all_readings, regrade
from generation.pipeline.revisions import register
from generation.pipeline.settling import (
    SlowGrades,
    retry_faulty_trials,
    run_slow_graders,
    settle_trials,
)
from generation.queue import faults
from generation.queue.claims import EXHAUSTED
from generation.queue.sessions import worker_transaction
from generation.queue.states import lock, pause, resume
from generation.studyfile.load import LoadedStudy
from judges.checks.rounds import advance_self_checks
from judges.models import Verdict
from judges.scoring.panel import follow_study_file, rewind_judges
from judges.scoring.verdicts import (
    all_judged,
    retry_faulty_verdicts,
    schedule_verdicts,
    settle_verdicts,
)
from persona_core.errors import FoilError
from persona_site.running.outstanding import is_generating

logger = logging.getLogger(__name__)


def advance(study_id: int) -> int:
    """Run one round: grade and store what has been answered, and plan the next calls.

    Return how much was done, which is zero when the study only waits for its calls.
    """
    studies = Study.objects.exclude(revision=None).select_related("revision")
    study = studies.filter(pk=study_id).first()
    if study is None:
        return 0
    # Slow grading comes before the lock is taken.
    return _advance(study_id, run_slow_graders(study))


@worker_transaction(patient=True)
def _advance(study_id: int, slow_grades: SlowGrades) -> int:
    """Do the part of a round that needs the study's lock, unless another process holds it.

    A study with nothing left to do is marked as finished. `slow_grades` were worked out beforehand.
    """
    study = lock(study_id, wait=False)
    if study is None or study.revision is None:
        return 0
    done = settle_trials(study, slow_grades) + settle_verdicts(study)
    if study.state != Study.State.RUNNING:
        return done
    done += plan_trials(study) + schedule_verdicts(study)
    if done or not _is_complete(study):
        return done

    # Probes and the judges' self-checks come last.
    has_more_work = plan_probes(study) or advance_self_checks(study)
    if not has_more_work:
        apply_all_readings(study)
        Study.objects.filter(pk=study_id).update(state=Study.State.FINISHED, batch=False)
    return 0


def advance_until_waiting(study: Study) -> None:
    """Advance a study until it only waits for its calls. If a round raises, pause it."""
    try:
        while advance(study.pk):
            pass
    except faults.DATABASE_TROUBLE:
        raise
    except faults.ANY_FAULT as error:
        was_running = pause(study, faults.describe(error, "Planning its work"))
        if was_running and not isinstance(error, FoilError):
            logger.exception("Planning the study %s failed.", study.pk)
    study.refresh_from_db()


@transaction.atomic
def store(loaded: LoadedStudy) -> tuple[Study, list[str]]:
    """Store a study or its new revision. Return it, with notes for its user on the changes.

    An edit also regrades the replies if the grader changed, pauses the campaigns that it affects,
    and brings the judges into line with the file.
    """
    known = Study.objects.filter(name=loaded.spec.name).exclude(revision=None).first()
    earlier = known.design if known else None
    study, notes = register(loaded)
    if notes:
        rewind_judges(study)
    if earlier and earlier.grader != study.design.grader:
        count = regrade(study, everything=True).total()
        notes.append(f"Its {count:,} replies were graded again by {study.design.grader}.")
    if earlier and known and known.revision != study.revision:
        paused = edits.follow_edit(study, earlier)
        if paused:
            notes.append(
                f"Rating is paused in {edits.name_campaigns(paused)}. "
                "Resume it on the study's Rating page."
            )
    return study, [*notes, *follow_study_file(study, earlier)]


@transaction.atomic
def start(
    study: Study, *, by_site: bool, concurrency: int | None = None, batch: bool | None = None
) -> None:
    """Set a study running, and give new attempts to the calls that only ran out of them.

    `by_site` has the site's worker make the calls, and not a command. With `batch` None, a run
    stays in the provider's batches, or out of them, until it finishes.
    """
    retry(study, everything=False)
    Study.objects.filter(pk=study.pk).update(
        run_by_site=by_site,
        concurrency=concurrency or study.concurrency,
        batch=study.batch if batch is None else batch,
    )
    resume(study)


@transaction.atomic
def retry(study: Study, *, everything: bool = True) -> int:
    """Reopen failed calls, trials and verdicts so that they are tried again, and count them.

    What failed through no call's fault is always tried again. Without `everything`, the only calls
    that are reopened are those that ran out of attempts.
    """
    lock(study.pk)
    count = retry_faulty_trials(study) + retry_faulty_verdicts(study) + retry_unbuilt(study)
    calls = Call.objects.filter(study=study, state=Call.State.FAILED).exclude(flags=[UNBUILT])
    if not everything:
        calls = calls.filter(flags=[EXHAUSTED])
    trials = Trial.objects.filter(study=study, state=Trial.State.FAILED, call__in=calls)
    trials.update(state=Trial.State.WAITING)
    verdicts = Verdict.objects.filter(state=Verdict.State.FAILED, call__in=calls)
    verdicts.update(state=Verdict.State.WAITING)
    count += calls.update(state=Call.State.OPEN, attempts=0, available_at=0, token="", flags=[])
    return count


def _is_complete(study: Study) -> bool:
    """Tell whether a study has nothing left to generate, to judge or to wait for."""
    is_waiting = study.calls.filter(state=Call.State.OPEN).exists() or study.batch_jobs.exists()
    return not is_generating(study) and all_judged(study) and not is_waiting
