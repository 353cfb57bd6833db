"""Changing a study's grades.

A reply is doubtful if the grading rules found no answer in it, or only inferred one. Rows written
inside `staged` stay hidden until its `publishing` block commits.
"""

from django.db import transaction
from typing_extensions import TypedDict

from generation.models import Study, Trial
from generation.pipeline import regrading
from generation.pipeline.stages import staged
from persona_core.advice import Option
from persona_core.errors import FoilError
from persona_measures.measures.grading import outcome as grading
from persona_measures.measures.grading.graders import GRADERS
from persona_site.operations import gate, samples
from persona_site.operations.actors import Actor, requires_study_access
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import RegradeOptions
from persona_site.operations.samples import Sample


class GradeChange(TypedDict):
    """How many replies went from one outcome to another."""

    before: str
    after: str
    replies: int


class Regraded(TypedDict):
    """What grading again has changed.

    `asked` replies go to the reading model. Its readings become grades when the study has finished.
    """

    regraded: int
    # The version of the grading rules that were applied.
    version: int
    changes: list[GradeChange]
    asked: int


@operation(
    Effect.STAGES,
    Sample(study=samples.IMPORTED, options={"model": "openai/judge"}),
    title="Grading again",
    needs_the_site=True,
)
@requires_study_access
def regrade(actor: Actor, study: Study, options: RegradeOptions) -> Regraded:
    """Grade a study's replies again, and have a model read the doubtful ones if one is named."""
    if options.inferred and not options.model:
        raise FoilError(
            "Name the model that is to read the inferred answers, with ", Option("model"), "."
        )
    if options.model and not GRADERS.is_built_in(study.design.grader):
        raise FoilError(
            "A model can read replies for Foil's own graders only, "
            f"and not for '{study.design.grader}'.",
            option="model",
        )
    if options.model:
        # Only to learn of a refusal before any grade changes.
        with transaction.atomic():
            gate.admit(actor, study, options, [options.model])
            transaction.set_rollback(True)
    with staged(study) as change:
        changes = regrading.regrade(study)
        with change.publishing():
            asked = 0
            if options.model and regrading.doubtful(study, inferred=options.inferred).exists():
                gate.admit(actor, study, options, [options.model])
                asked = regrading.ask_reader(study, options.model, options.inferred)
            also_logged = f", and had {options.model} read" if asked else ""
            actor.log(f"regraded {changes.total():,} replies{also_logged}", study)
            differences = [
                GradeChange(before=old, after=new, replies=count)
                for (old, new), count in changes.items()
                if old != new
            ]
            result = Regraded(
                regraded=changes.total(),
                version=grading.GRADER_VERSION,
                changes=differences,
                asked=asked,
            )
            return actor.record_result(result)


@operation(Effect.WRITES, Sample(study=samples.GENERATED, trial=1, outcome="abstained", note=""))
@requires_study_access
def overrule_grade(actor: Actor, study: Study, trial: Trial, outcome: str, note: str) -> None:
    """Replace a reply's grade with the outcome that a person chose."""
    regrading.overrule(trial, outcome, actor.user, note)
    actor.log(f"overruled the grade of response {trial.pk}", study)


@operation(Effect.WRITES, Sample(study=samples.GENERATED, trial=1, answer="7", declined=False))
@requires_study_access
def record_reading(actor: Actor, study: Study, trial: Trial, answer: str, declined: bool) -> None:
    """Store the answer that a person read in a reply, or that the reply declines to give one."""
    regrading.record_reading(trial, answer, actor.user, declined=declined)
    actor.log(f"read the answer of response {trial.pk}", study)
