"""Planning, starting, resuming, sharing and deleting studies.

Rows written inside `staged` stay hidden until its `publishing` block commits.
"""

from collections.abc import Callable
from dataclasses import dataclass

from django.db import transaction
from typing_extensions import TypedDict

from annotation.campaigns import removal
from generation.models import Study
from generation.pipeline.stages import staged
from generation.queue import states
from persona_core.errors import FoilError
from persona_core.tables.intake import AsRead
from persona_site import presets
from persona_site.models import AllowedModel, Job, User
from persona_site.operations import gate, judging, samples, upkeep, uploads
from persona_site.operations.actors import COMMAND_LINE, Actor, open_study, requires_study_access
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import (
    JudgeOptions,
    PlanOptions,
    PowerOptions,
    RunOptions,
    SentStudy,
    StartOptions,
    StudyOptions,
)
from persona_site.operations.samples import Sample
from persona_site.operations.sources import Prepared, Source, Text, names_a_file, prepare
from persona_site.operations.stopping import cancel_study, pause_study
from persona_site.running import advance, following
from persona_site.running.costs import Plan, plan_of
from persona_site.running.power import power_of

# The options of the sample requests.
_SAMPLE_OPTIONS = {"model": ["openai/writer"], "limit": 1}


class EditedMeanwhile(FoilError):
    """Someone else has changed the study since the editor showed it."""

    code = "edited_meanwhile"


@dataclass(frozen=True)
class Expected:
    """What the editor showed to the person who pressed Start."""

    # The name of the study that was being edited, or None for a new one.
    study: str | None
    revision: int | None
    # An edit that touches ratings is held back until its warning has been accepted.
    accepted_warning: str | None = None


class StartedByName(TypedDict):
    """The name of a study that was started, and notes for its user.

    `study` is null if nothing was started, because the edit's warning has yet to be accepted.
    """

    study: str | None
    notes: list[str]


@dataclass(frozen=True)
class Started:
    """A study that has been set running, and how its file of questions was read."""

    study: Study
    # What its user should know about how it differs from the stored study, or from today's preset.
    notes: list[str]
    read: AsRead | None = None


def plan_study(actor: Actor, source: Source, options: StudyOptions) -> Plan:
    """Return a study's size, cost and power. This calls no model, and makes no database."""
    prepared = prepare(actor, source, options)
    spec = prepared.loaded.spec
    models = [*spec.speakers, *(judge.model for judge in spec.judges)]
    gate.check_workers_can_load(spec.grader, models)

    power_options = options if isinstance(options, PowerOptions) else PowerOptions.of()
    pilot = open_study(actor, power_options.pilot) if power_options.pilot else None
    # The option is in percentage points.
    gap = power_options.gap / 100 if power_options.gap else None
    power = power_of(prepared.loaded, gap, power_options.rated_gap, pilot)

    stored = prepared.stored
    if isinstance(options, PlanOptions) and options.batch is not None:
        batch = options.batch
    else:
        batch = bool(stored and stored.batch)
    plan = plan_of(prepared.loaded, power, stored, batch=batch)
    return plan | {
        "notes": prepared.notes,
        "edit_warning": prepared.edit_warning,
        "can_upgrade": prepared.can_upgrade,
    }


@operation(
    Effect.READS,
    Sample(sent={"preset": "tutoring"}, options=_SAMPLE_OPTIONS),
    title="Checking the study",
    needs_the_site=True,
)
def plan_sent_study(actor: Actor, sent: SentStudy, options: PlanOptions) -> Plan:
    """Plan a study file or a preset that came through the site or the API."""
    return plan_study(actor, _source_of(sent), options)


@operation(Effect.STAGES, Sample(source=samples.STUDY_FILE, options={"repeats": 2}))
def start_study(actor: Actor, source: Source, options: StartOptions) -> Started:
    """Create a study or revise it, and set it running."""
    stored = _stored_study(actor, source)
    if stored:
        return _start_stored(actor, stored, options)
    return _start(actor, prepare(actor, source, options), options)


@operation(
    Effect.STAGES,
    Sample(sent={"preset": "tutoring"}, options=_SAMPLE_OPTIONS),
    title="Starting the study",
    needs_the_site=True,
)
def start_sent_study(
    actor: Actor, sent: SentStudy, options: StartOptions, expected: Expected | None = None
) -> StartedByName:
    """Start a study file from the site or the API.

    `expected` is what the editor showed. With it, nothing starts if the study has changed since, or
    if the edit has a warning that was not accepted.
    """
    source = _source_of(sent)
    stored = _stored_study(actor, source)
    if stored:
        return _by_name(_start_stored(actor, stored, options))
    prepared = prepare(actor, source, options)
    if expected and prepared.edit_warning not in (None, expected.accepted_warning):
        return StartedByName(study=None, notes=[])
    return _by_name(_start(actor, prepared, options, expected))


def start_demo() -> Study:
    """Start the demo, to be run by the site and owned by an account that is made for it.

    Its models are added to those that the site may call.
    """
    prepared = prepare(COMMAND_LINE, presets.DEMO, StartOptions.of())
    with staged(prepared.loaded.spec.name) as change, change.publishing():
        study = _store_and_start(COMMAND_LINE, prepared, StartOptions.of(), None).study
        # A name that no form accepts, so that it cannot be anyone's real account.
        if study.owner is None:
            study.owner, _ = User.objects.get_or_create(
                username="demo user", defaults={"role": User.Role.RESEARCHER}
            )
        study.run_by_site = True
        study.save(update_fields=["owner", "run_by_site"])
        for model in (*study.design.models, *(judge.model for judge in study.design.judges)):
            _, is_new = AllowedModel.objects.get_or_create(name=model)
            if is_new:
                COMMAND_LINE.log("allowed the model", model)
    return study


def _source_of(sent: SentStudy) -> Source:
    """Return the text that was sent, or else the name of the preset."""
    if sent.text is not None:
        return Text(sent.text)
    return sent.preset or ""


def _stored_study(actor: Actor, source: Source) -> Study | None:
    """Return the stored study that a name means, if it means no file or preset."""
    if isinstance(source, str) and not names_a_file(source):
        return actor.studies.filter(name=source).first()
    return None


def _by_name(started: Started) -> StartedByName:
    """Return a start's result in a form that a job can store."""
    return StartedByName(study=started.study.name, notes=started.notes)


def _start(
    actor: Actor, prepared: Prepared, options: StartOptions, expected: Expected | None = None
) -> Started:
    """Store a prepared study and set it running, all or nothing."""
    with staged(prepared.loaded.spec.name) as change, change.publishing():
        started = _store_and_start(actor, prepared, options, expected)
        actor.record_result(_by_name(started), started.study)
    return started


def _store_and_start(
    actor: Actor, prepared: Prepared, options: StartOptions, expected: Expected | None
) -> Started:
    """Store a study's new revision and set it running. The caller holds the transaction."""
    name = prepared.loaded.spec.name
    earlier = Study.objects.filter(name=name).first()
    if expected:
        _validate_expected(name, earlier, expected)
    actor.require_available_name(name)

    study, change_notes = advance.store(prepared.loaded)
    if actor.on_site or not earlier or study.revision != earlier.revision:
        owner = earlier.owner if earlier else actor.user
        Study.objects.filter(pk=study.pk).update(source=prepared.text, owner=owner)
    uploads.link_to_study(study, prepared.text)
    gate.start(actor, study, options)
    actor.log(f"ran revision {study.revision and study.revision.number}", study)

    notes = list(prepared.notes)
    if prepared.edit_warning:
        notes.append(prepared.edit_warning)
    notes += change_notes
    return Started(study, notes, prepared.loaded.questions.read)


def _validate_expected(name: str, earlier: Study | None, expected: Expected) -> None:
    """Refuse if starting would change another study or revision than the editor showed."""
    if expected.study is None:
        if earlier:
            raise FoilError(f"The name '{name}' is taken. Choose another.")
    elif name != expected.study:
        raise FoilError(
            f"This study is called '{expected.study}'. Under the name '{name}' it would be a "
            "second study, paid for afresh. Change the name back, or paste the file into a new "
            "study."
        )
    elif earlier is None:
        raise FoilError(f"Not started: the study '{name}' has been deleted.")
    elif expected.revision != earlier.revision_id:
        raise EditedMeanwhile(
            "Not started: the study has been edited since you opened this page. Compare your text "
            "with the stored one, in another tab. To replace it all the same, start again."
        )


@operation(Effect.WRITES, Sample(study=samples.PAUSED, options={}))
@requires_study_access
def resume_study(actor: Actor, study: Study, options: RunOptions) -> None:
    """Set a stored study running, whatever its state."""
    gate.start(actor, study, options)
    actor.log("chose to resume", study)


@operation(Effect.WRITES, Sample(study=samples.PAUSED, options={}))
@requires_study_access
def retry_failed_calls(actor: Actor, study: Study, options: RunOptions) -> int:
    """Put a study's failed work back and set it running. Return how much was put back."""
    gate.refuse_if_cancelled(states.lock(study.pk) or study)
    count = advance.retry(study)
    gate.start(actor, study, options)
    actor.log("chose to retry", study)
    return count


@operation(Effect.RESUMES, Sample(study=samples.PAUSED, options={"batch": True}))
@requires_study_access
def run_to_its_end(
    actor: Actor,
    study: Study,
    options: RunOptions,
    tell: Callable[[str], None] = print,
    show: following.Show | None = None,
) -> None:
    """Resume a study, and make its calls in this process or watch the workers make them.

    `tell` is given messages. `show` draws the progress, in place of the terminal's bars.
    """
    resume_study(actor, study, options)
    following.follow(study, tell, show)


def steer(actor: Actor, study: Study, action: str, options: RunOptions) -> None:
    """Pause, cancel, resume or retry a study, for a button or a route that names the action."""
    if action == "pause":
        pause_study(actor, study)
    elif action == "cancel":
        cancel_study(actor, study)
    elif action == "resume":
        resume_study(actor, study, options)
    elif action == "retry":
        retry_failed_calls(actor, study, options)


@operation(Effect.WRITES, Sample(study=samples.GENERATED, username="ben"))
def share_study(actor: Actor, study: Study, username: str, *, stop: bool = False) -> None:
    """Let another researcher work on a study, or with `stop` no longer."""
    actor.require_owner(study)
    person = User.objects.filter(username=username).first()
    if person is None or not (person.does_research or stop):
        raise FoilError(f"There is no researcher called '{username}'. An admin can invite one.")
    if not person.is_active and not stop:
        raise FoilError(f"The account '{username}' is disabled. An admin can enable it.")
    if stop:
        study.shared_with.remove(person)
        actor.log("stopped sharing with", study, account=person.username)
    else:
        study.shared_with.add(person)
        actor.log("shared with", study, account=person.username)


@operation(
    Effect.STAGES, Sample(study=samples.IMPORTED, confirmed_name="imported", confirmed_ratings=0)
)
def delete_study(actor: Actor, study: Study, *, confirmed_name: str, confirmed_ratings: int) -> Job:
    """Take a study out of everyone's reach, and return the job that removes its rows.

    The actor must have confirmed its name, and the number of human ratings that will be lost.
    """
    actor.require_owner(study)
    if confirmed_name != study.name:
        raise FoilError("Nothing was deleted: that is not the study's name.")
    with staged(study, wait=False) as change, change.publishing():
        if study.batch_jobs.filter(withdrawn=False).exists():
            raise FoilError(
                "Nothing was deleted: the study has batches at the provider. "
                "Cancel it first, to stop those."
            )
        removal.begin_deletion(study, confirmed_ratings=confirmed_ratings)
        uploads.delete_uploads_of(study)
        actor.log(f"deleted the study, with {confirmed_ratings:,} human ratings", study.name)
        return actor.record_result(upkeep.purge_copies_of(study))


@transaction.atomic
def _start_stored(actor: Actor, study: Study, options: StartOptions) -> Started:
    """Run a stored study by its name, as for an imported one. Only judges can be added."""
    for option in StudyOptions.model_fields:
        if option != "judge" and getattr(options, option):
            raise FoilError(
                f"'{option}' changes a study file, and '{study.name}' is a stored study. "
                "Name its file."
            )
    resume_study(actor, study, options)
    judging.apply_to_judges(actor, study, JudgeOptions.of(judge=options.judge))
    started = Started(study, [])
    actor.record_result(_by_name(started), study)
    return started
