"""Which judges a study has."""

import itertools
from typing import Literal

from django.db import transaction
from django.db.models import Max, QuerySet

from generation.backends.providers import endpoint_hash
from generation.models import Call, Rubric, Study
from generation.pipeline.context import check_context
from generation.queue.budget import price_obstacle
from generation.queue.states import lock, reopen
from generation.studyfile.spec import Design, JudgeSpec
from judges.models import Judge, Verdict
from judges.scoring.prompts import PROMPT_VERSION
from persona_core.database import chunks
from persona_core.errors import FoilError
from persona_core.keys import content_key
from persona_measures.rubrics.spec import RubricSpec

# The study file's judges come before any that were added later.
_FIRST_ADDED_POSITION = 1000


def active_judges(study: Study) -> QuerySet[Judge]:
    return (
        study.judges.exclude(position=None).select_related("rubric", "whole").order_by("position")
    )


def calling_judges(study: Study) -> QuerySet[Judge]:
    """Those that call a model, which imported ones do not."""
    return active_judges(study).exclude(definition=None)


def rubrics_in_use(study: Study, *, store: bool = True) -> list[Rubric]:
    """The study's main rubric first."""
    own = map(Rubric.stored if store else Rubric.unsaved, study.design.rubrics)
    others = [
        *(j.whole_rubric for j in active_judges(study)),
        *(c.rubric for c in study.campaigns.order_by("id")),
    ]
    return list({rubric.key: rubric for rubric in (*own, *others)}.values())


def follow_study_file(study: Study, earlier: Design | None = None) -> list[str]:
    """Give the study the judges that its file names, and say what its user might not expect.

    What was done by hand to a judge that the earlier revision named too is left as it is.
    """
    design, before = study.design, list(calling_judges(study))
    by_hand, notes, position = (
        _changed_by_hand(study, earlier) if earlier else {},
        [],
        itertools.count(),
    )
    study.judges.filter(origin=Judge.Origin.FILE).update(position=None)
    for spec, part, whole in _by_criterion(design):
        judge, role = (
            _stored(study, spec, Rubric.stored(part), Rubric.stored(whole)),
            _role(spec, part),
        )
        if by_hand.get(role) == "retired":
            notes.append(
                f"The judge {spec.label} was retired, and stays so. To use it again, add it as a judge."
            )
        elif role not in by_hand or judge.position is None:
            judge.origin, judge.position = Judge.Origin.FILE, next(position)
            judge.name = _free_name(judge, spec.label)
            judge.save(update_fields=["origin", "position", "name"])
            if any(_role_of(old) == role and old.endpoint != judge.endpoint for old in before):
                notes.append(
                    f"The judge {judge.name} has another server address, so it scores every item afresh."
                )
    for judge in study.judges.filter(pk__in=[old.pk for old in before], position=None):
        retire(judge)
    return list(dict.fromkeys(notes))


def start_over(study: Study) -> None:
    study.judges.update(last_item=0, last_masked=0)


@transaction.atomic
def add_judge(
    study: Study, spec: JudgeSpec, rubric: Rubric | None = None, *, tuned: bool = False
) -> Judge:
    """It scores every criterion of the rubric. Returns it as the judge of the first."""
    whole = rubric or _rubric_of(study, spec)
    if not whole.spec.measured_parts:
        raise FoilError(f"The rubric '{whole.spec.name}' has nothing that a judge can score.")
    added = [
        add_part(study, spec.on(part), Rubric.stored(part), whole, tuned=tuned)
        for part in whole.spec.measured_parts
    ]
    return added[0]


@transaction.atomic
def add_part(
    study: Study, spec: JudgeSpec, part: Rubric, whole: Rubric, *, tuned: bool = False
) -> Judge:
    if cause := price_obstacle(study, spec.model):
        raise FoilError(cause)
    check_context(study, part.spec)
    reopen(study)
    judge = _stored(study, study.design.completing(spec), part, whole)
    if judge.position is None:
        judge.origin, judge.tuned = Judge.Origin.ADDED, judge.tuned or tuned
        _activate(judge, spec.label)
    return judge


def imported_judge(study: Study, name: str, rubric: Rubric, whole: Rubric | None = None) -> Judge:
    defaults = {
        "origin": Judge.Origin.IMPORTED,
        "rubric": rubric,
        "whole": None if whole == rubric else whole,
    }
    judge, new = study.judges.get_or_create(key=_imported_key(name, rubric), defaults=defaults)
    if new:
        _activate(judge, name)
    return judge


def retired_import(study: Study, name: str, rubric: Rubric) -> Judge | None:
    return study.judges.filter(key=_imported_key(name, rubric), position=None).first()


def _imported_key(name: str, rubric: Rubric) -> str:
    return content_key("imported judge", [name, rubric.key])


@transaction.atomic
def retire(judge: Judge) -> None:
    """Its verdicts are kept. What it has not yet been asked is dropped, and would be asked for again if it returned."""
    lock(judge.study_id)
    Judge.objects.filter(pk=judge.pk).update(position=None, last_item=0, last_masked=0)
    unanswered = judge.verdicts.filter(
        state__in=[Verdict.State.WAITING, Verdict.State.FAILED], call__token=""
    )
    unanswered = unanswered.exclude(call__state=Call.State.DONE)
    for chunk in chunks(list(unanswered.values_list("id", "call_id")), 900):
        Verdict.objects.filter(id__in=[verdict for verdict, _ in chunk]).delete()
        Call.objects.filter(id__in=[call for _, call in chunk], verdicts=None).only("id").delete()


def judge_key(spec: JudgeSpec, rubric: Rubric) -> str:
    behaviour = spec.model_dump(exclude={"name", "unit"})
    return content_key("judge", [PROMPT_VERSION, behaviour, rubric.key, endpoint_hash(spec.model)])


def _by_criterion(design: Design) -> list[tuple[JudgeSpec, RubricSpec, RubricSpec]]:
    return [
        (spec.on(part), part, whole)
        for spec, whole in design.judging
        for part in whole.measured_parts
    ]


def _role(spec: JudgeSpec, part: RubricSpec) -> str:
    """What stays the same of a judge when its rubric's text or its server changes."""
    return spec.model_dump_json(exclude={"name", "unit"}) + part.unit + "".join(part.criteria)


def _role_of(judge: Judge) -> str:
    return _role(judge.spec, judge.rubric.spec)


def _changed_by_hand(study: Study, earlier: Design) -> dict[str, Literal["retired", "added again"]]:
    named = {_role(spec, part) for spec, part, _ in _by_criterion(earlier)}
    stored = {
        _role_of(judge) for judge in study.judges.exclude(definition=None).select_related("rubric")
    }
    origins = {_role_of(judge): judge.origin for judge in calling_judges(study).reverse()}
    return {
        role: "added again" if role in origins else "retired"
        for role in named & stored
        if origins.get(role) != Judge.Origin.FILE
    }


def _activate(judge: Judge, label: str) -> None:
    last = judge.study.judges.aggregate(last=Max("position"))["last"] or 0
    judge.position, judge.name = max(last + 1, _FIRST_ADDED_POSITION), _free_name(judge, label)
    judge.save()


def _rubric_of(study: Study, spec: JudgeSpec) -> Rubric:
    if (rubric := study.design.rubric_for(spec.unit)) is None:
        raise FoilError(
            f"'{study.name}' has no pairs for a judge to rate. Import it with a pair, or name a rubric."
        )
    return Rubric.stored(rubric)


def _stored(study: Study, spec: JudgeSpec, rubric: Rubric, whole: Rubric) -> Judge:
    for example in spec.examples:
        fits = rubric.spec.scale.from_cell(example.score) is not None and (
            example.criterion or whole == rubric
        )
        if not fits or (example.second is None) != (rubric.spec.unit != "pair"):
            raise FoilError(
                f"An example of the judge '{spec.label}' does not fit the rubric '{rubric.spec.name}'."
                + " With several criteria, each example names its 'criterion'." * (whole != rubric)
            )
    defaults = {
        "rubric": rubric,
        "definition": spec.model_dump(),
        "endpoint": endpoint_hash(spec.model),
    }
    judge = study.judges.get_or_create(key=judge_key(spec, rubric), defaults=defaults)[0]
    # An edit of another criterion leaves this one's verdicts as they are.
    if judge.whole_rubric != whole:
        judge.whole = None if whole == rubric else whole
        judge.save(update_fields=["whole"])
    return judge


def _free_name(judge: Judge, label: str) -> str:
    others = [
        other
        for other in active_judges(judge.study).exclude(pk=judge.pk)
        if not _are_siblings(judge, other)
    ]
    taken = {other.name for other in others}
    if any(other.name == label and other.rubric_id != judge.rubric_id for other in others):
        label = f"{label} ({judge.rubric.spec.name})"
    versions = (
        label if number == 1 else f"{label} v{number}" for number in range(1, len(taken) + 2)
    )
    return next(name for name in versions if name not in taken)


def _are_siblings(judge: Judge, other: Judge) -> bool:
    return (
        judge.whole_id is not None
        and judge.whole_id == other.whole_id
        and judge.rubric_id != other.rubric_id
    )
