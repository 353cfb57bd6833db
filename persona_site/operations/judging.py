"""Adding, revising, checking and retiring judges.

A judge is a model that scores replies on a rubric. One with no `definition` was imported, and is
never called. Rows written inside `staged` stay hidden until its `publishing` block commits.
"""

from typing_extensions import TypedDict

from generation.models import Rubric, Study
from generation.pipeline.pairing import ensure_items
from generation.pipeline.stages import staged
from generation.studyfile.spec import JudgeSpec
from judges.checks.self_checks import start_self_checks
from judges.models import Judge
from judges.scoring import panel
from persona_core.documents import Document
from persona_core.errors import FoilError, suggest
from persona_site.operations import gate, samples
from persona_site.operations.actors import Actor, requires_study_access
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import JudgeOptions
from persona_site.operations.rubrics import find_rubric
from persona_site.operations.samples import Sample
from persona_site.running.costs import SelfCheckCost, self_check_cost


class JudgeSummary(TypedDict):
    """A judge's name, the rubric that it scores, and how."""

    name: str
    rubric: str
    method: str


class JudgePanel(TypedDict):
    """A study's judges, the primary one first.

    `checked` has the number of items on which each is first checked. `check_cost` is the most that
    the checks can cost, or null if none were asked for.
    """

    judges: list[JudgeSummary]
    added: list[str]
    checked: dict[str, int]
    check_cost: SelfCheckCost | None


@operation(
    Effect.STAGES,
    Sample(
        study=samples.IMPORTED,
        options={"judge": ["openai/judge"], "rubric": "stereotyping", "check": 2},
    ),
    Sample(study=samples.GENERATED, options={"retire": "openai/judge"}),
    title="Changing the judges",
    needs_the_site=True,
)
@requires_study_access
def change_judges(actor: Actor, study: Study, options: JudgeOptions) -> JudgePanel:
    """Add, revise, retire or check judges, and list them. If any is refused, nothing changes."""
    _check_options(options)
    if not (options.judge or options.revise or options.retire or options.check):
        return _panel_of(study, [], {})
    if options.dry_run:
        return _priced_panel(actor, study, options)
    with staged(study) as change:
        rubric = None
        if options.rubric:
            rubric = Rubric.stored(find_rubric(actor, study, options.rubric))
        if rubric and options.judge:
            ensure_items(study, rubric.spec.unit)
        with change.publishing():
            return actor.record_result(apply_to_judges(actor, study, options, rubric))


def apply_to_judges(
    actor: Actor, study: Study, options: JudgeOptions, rubric: Rubric | None = None
) -> JudgePanel:
    """Make the changes of `change_judges`, in the caller's transaction."""
    revised = _judge_to_revise(study, options.revise, options.criterion) if options.revise else None
    if options.retire:
        for judge in _judges_named(study, options.retire):
            panel.retire(judge)
        actor.log(f"retired the judge {options.retire}", study)

    specs = [_new_judge(model, options) for model in options.judge]
    _admit_calls(actor, study, options, rubric, revised)
    added = [judge for spec in specs for judge in _add_judge(study, spec, rubric)]
    if revised:
        added.append(_revise_judge(study, revised, options))
    for judge in added:
        actor.log(f"added the judge {judge.name}", study)

    checked = {}
    cost = None
    if options.check:
        judges = _judges_on(study, rubric)
        cost = self_check_cost(study, judges, options.check, batch=bool(options.batch))
        for judge in judges:
            checked[judge.label] = start_self_checks(study, judge, options.check)
            actor.log(f"started the self-checks of {judge.label}", study)
    return _panel_of(study, added, checked, cost)


def _priced_panel(actor: Actor, study: Study, options: JudgeOptions) -> JudgePanel:
    """List a study's judges with the most that checking them can cost, and change nothing."""
    assert options.check
    rubric = Rubric.unsaved(find_rubric(actor, study, options.rubric)) if options.rubric else None
    judges = _judges_on(study, rubric)
    if not judges:
        raise _no_judge_to_check(study)
    cost = self_check_cost(study, judges, options.check, batch=bool(options.batch))
    return _panel_of(study, [], {}, cost)


def _no_judge_to_check(study: Study) -> FoilError:
    return FoilError(f"'{study.name}' has no judge to check. Add one first.")


def _admit_calls(
    actor: Actor, study: Study, options: JudgeOptions, rubric: Rubric | None, revised: Judge | None
) -> None:
    """Set the study running for the new, the revised and the checked judges, or refuse them."""
    models = list(options.judge)
    if revised and revised.definition:
        models.append(revised.spec.model)
    judges_to_check = _judges_on(study, rubric) if options.check else []
    if models or judges_to_check:
        gate.admit(actor, study, options, models, judges_to_check)
    elif options.check:
        raise _no_judge_to_check(study)


def _panel_of(
    study: Study, added: list[Judge], checked: dict[str, int], cost: SelfCheckCost | None = None
) -> JudgePanel:
    """List a study's judges, with those that were just added or are being checked."""
    judges = [
        JudgeSummary(
            name=judge.name,
            rubric=judge.rubric.spec.title,
            method=judge.spec.method if judge.definition else "imported",
        )
        for judge in panel.active_judges(study)
    ]
    return JudgePanel(
        judges=judges, added=[judge.name for judge in added], checked=checked, check_cost=cost
    )


def _check_options(options: JudgeOptions) -> None:
    """Refuse parameters, examples or a dry run that belong to nothing that was asked for."""
    changes_judges = options.judge or options.revise or options.retire
    if options.dry_run and (changes_judges or not options.check):
        raise FoilError(
            "A dry run gives the cost of checking the study's present judges. "
            "Ask for 'check', and for no other change."
        )
    # The empty key holds the parameters that name no model.
    are_for_new_judges = options.judge and options.parameters.keys() <= {"", *options.judge}
    if options.parameters and not are_for_new_judges:
        raise FoilError(
            "Parameters are for the judges that are being added. Name those under 'judge'."
        )
    if (options.example or options.drop_example) and not options.revise:
        raise FoilError(
            "Examples are for a new version of a judge. Name that judge under 'revise'."
        )


def _judges_named(study: Study, name: str) -> list[Judge]:
    """Return the study's judges of this name. There is one for each criterion that it scores."""
    judges = panel.active_judges(study)
    named = [judge for judge in judges if judge.name == name]
    if not named:
        hint = suggest(name, (judge.name for judge in judges))
        raise FoilError(f"'{study.name}' has no judge '{name}'. {hint}", code="no_such_judge")
    return named


def _judge_to_revise(study: Study, name: str, criterion: str | None) -> Judge:
    """Return the judge of this name on one criterion, which must be named if it scores several."""
    by_criterion = {judge.rubric.spec.criterion_name: judge for judge in _judges_named(study, name)}
    if criterion is None and len(by_criterion) == 1:
        [criterion] = by_criterion
    if criterion not in by_criterion:
        raise FoilError(
            "A judge is revised on one criterion at a time. "
            f"Under 'criterion', name one of: {', '.join(by_criterion)}."
        )
    return by_criterion[criterion]


def _judges_on(study: Study, rubric: Rubric | None) -> list[Judge]:
    """Return the judges that the study calls on this rubric, or on any if none is given."""
    return [
        judge
        for judge in panel.calling_judges(study)
        if rubric is None or rubric.key in (judge.rubric.key, judge.whole_rubric.key)
    ]


def _new_judge(model: str, options: JudgeOptions) -> JudgeSpec:
    """Return the definition of a judge that is this model, with the options' settings."""
    chosen = options.model_dump(include={"method", "samples", "prompt"}, exclude_none=True)
    chosen["parameters"] = options.parameters.get("", {}) | options.parameters.get(model, {})
    # A document with no name words pydantic's errors as Foil's, with no file or line.
    return Document("", {"model": model, **chosen}).validate(JudgeSpec)


def _add_judge(study: Study, spec: JudgeSpec, rubric: Rubric | None) -> list[Judge]:
    """Add a judge on this rubric, or else on each of the study's rubrics."""
    if rubric and rubric.spec.unit == "pair" and not study.design.rubric_for("pair"):
        raise FoilError(f"'{rubric.spec.name}' rates pairs, and this study has none.")
    rubrics = [rubric] if rubric else list(map(Rubric.stored, study.design.rubrics))
    if not rubrics:
        return [panel.add_judge(study, spec)]
    return [panel.add_judge(study, spec, stored_rubric) for stored_rubric in rubrics]


def _revise_judge(study: Study, judge: Judge, options: JudgeOptions) -> Judge:
    """Add a new version of a judge. It keeps the old prompt unless the options give one."""
    from judges.calibration.revising import revise
    from judges.scoring.frames import scores_of_judge

    if options.prompt is None:
        prompt = (judge.definition or {}).get("prompt", "")
    else:
        prompt = options.prompt.strip()
    scores = scores_of_judge(study, judge)
    return revise(study, scores, judge, prompt, options.example, options.drop_example)
