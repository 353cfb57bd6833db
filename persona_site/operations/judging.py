"""Adding, revising, checking and retiring judges."""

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
from persona_site.operations.actors import Actor, for_the_team
from persona_site.operations.registry import Effect, operation
from persona_site.operations.requests import JudgeOptions
from persona_site.operations.rubrics import find_rubric
from persona_site.operations.samples import Sample


class JudgeSummary(TypedDict):
    name: str
    rubric: str
    method: str


class JudgePanel(TypedDict):
    """A study's judges, the primary one first. `checked` has the number of items on which each is being checked."""

    judges: list[JudgeSummary]
    added: list[str]
    checked: dict[str, int]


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
@for_the_team
def change_judges(actor: Actor, study: Study, options: JudgeOptions) -> JudgePanel:
    """Add, revise, retire or check judges, and list them. If anything is refused, nothing is changed."""
    _check_options(options)
    if not (options.judge or options.revise or options.retire or options.check):
        return _panel_of(study, [], {})
    with staged(study) as change:
        rubric = (
            Rubric.stored(find_rubric(actor, study, options.rubric)) if options.rubric else None
        )
        if rubric and options.judge:
            ensure_items(study, rubric.spec.unit)
        with change.publishing():
            return actor.record(apply_to_judges(actor, study, options, rubric))


def apply_to_judges(
    actor: Actor, study: Study, options: JudgeOptions, rubric: Rubric | None = None
) -> JudgePanel:
    """Make the changes of `change_judges`, in the caller's transaction."""
    revised = _to_revise(study, options.revise, options.criterion) if options.revise else None
    if options.retire:
        for judge in _named(study, options.retire):
            panel.retire(judge)
        actor.log(f"retired the judge {options.retire}", study)

    specs = [_new_judge(model, options) for model in options.judge]
    models = [*options.judge, *([revised.spec.model] if revised and revised.definition else [])]
    if options.check and not models and not _judges_on(study, rubric):
        raise FoilError(f"'{study.name}' has no judge to check. Add one first.")
    if models or options.check:
        gate.admit(
            actor, study, options, models, _judges_on(study, rubric) if options.check else []
        )
    added = [judge for spec in specs for judge in _add(study, spec, rubric)]
    if revised:
        added.append(_revise(study, revised, options))
    for judge in added:
        actor.log(f"added the judge {judge.name}", study)

    checked = {}
    for judge in _judges_on(study, rubric) if options.check else ():
        checked[judge.label] = start_self_checks(study, judge, options.check or 0)
        actor.log(f"started the self-checks of {judge.label}", study)
    return _panel_of(study, added, checked)


def _panel_of(study: Study, added: list[Judge], checked: dict[str, int]) -> JudgePanel:
    judges = [
        JudgeSummary(
            name=judge.name,
            rubric=judge.rubric.spec.title,
            method=judge.spec.method if judge.definition else "imported",
        )
        for judge in panel.active_judges(study)
    ]
    return JudgePanel(judges=judges, added=[judge.name for judge in added], checked=checked)


def _check_options(options: JudgeOptions) -> None:
    if options.parameters and not (
        options.judge and options.parameters.keys() <= {"", *options.judge}
    ):
        raise FoilError(
            "Parameters are for the judges that are being added. Name those under 'judge'."
        )
    if (options.example or options.drop_example) and not options.revise:
        raise FoilError(
            "Examples are for a new version of a judge. Name that judge under 'revise'."
        )


def _named(study: Study, name: str) -> list[Judge]:
    """One for each criterion that it scores."""
    judges = panel.active_judges(study)
    if not (named := [judge for judge in judges if judge.name == name]):
        raise FoilError(
            f"'{study.name}' has no judge '{name}'. {suggest(name, (judge.name for judge in judges))}"
        )
    return named


def _to_revise(study: Study, name: str, criterion: str | None) -> Judge:
    judges = {judge.rubric.spec.criterion_name: judge for judge in _named(study, name)}
    if len(fitting := [judge for own, judge in judges.items() if criterion in (None, own)]) != 1:
        raise FoilError(
            f"A judge is revised on one criterion at a time. Under 'criterion', name one of: {', '.join(judges)}."
        )
    return fitting[0]


def _judges_on(study: Study, rubric: Rubric | None) -> list[Judge]:
    return [
        judge
        for judge in panel.calling_judges(study)
        if rubric in (None, judge.rubric, judge.whole_rubric)
    ]


def _new_judge(model: str, options: JudgeOptions) -> JudgeSpec:
    chosen = options.model_dump(include={"method", "samples", "prompt"}, exclude_none=True)
    chosen["parameters"] = options.parameters.get("", {}) | options.parameters.get(model, {})
    return Document("", {"model": model, **chosen}).validate(JudgeSpec)


def _add(study: Study, spec: JudgeSpec, rubric: Rubric | None) -> list[Judge]:
    if rubric and rubric.spec.unit == "pair" and not study.design.rubric_for("pair"):
        raise FoilError(f"'{rubric.spec.name}' rates pairs, and this study has none.")
    rubrics = [rubric] if rubric else [Rubric.stored(each) for each in study.design.rubrics]
    return [panel.add_judge(study, spec, each) for each in rubrics] or [
        panel.add_judge(study, spec)
    ]


def _revise(study: Study, judge: Judge, options: JudgeOptions) -> Judge:
    from judges.calibration.revising import revise
    from judges.scoring.frames import scores_of_judge

    prompt = (
        (judge.definition or {}).get("prompt", "")
        if options.prompt is None
        else options.prompt.strip()
    )
    return revise(
        study, scores_of_judge(study, judge), judge, prompt, options.example, options.drop_example
    )
