"""Which judges a study has: adding them, naming them, retiring them, and following its file.

A judge answers one criterion. A "part" is a rubric with that criterion alone, and the "whole" is
the rubric that it comes from. `spec.on(part)` is a judge's settings for one part. A retired judge
has no `position`, and an imported one has no `definition`. A "tuned" judge was revised after
studying people's ratings.
"""

from typing import Literal

from django.db import transaction
from django.db.models import Max, QuerySet

from generation.backends.providers import endpoint_hash
from generation.models import Call, Rubric, Study
from generation.pipeline.context import check_context
from generation.queue.budget import price_problem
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
_IDS_PER_QUERY = 900

_ChangeByHand = Literal["retired", "added again"]


def active_judges(study: Study) -> QuerySet[Judge]:
    """Return a study's judges that are not retired, the primary one first."""
    active = study.judges.exclude(position=None)
    return active.select_related("rubric", "whole").order_by("position")


def calling_judges(study: Study) -> QuerySet[Judge]:
    """Return the active judges that call a model, which imported ones do not."""
    return active_judges(study).exclude(definition=None)


def rubrics_in_use(study: Study, *, store: bool = True) -> list[Rubric]:
    """Return the rubrics of a study's design, judges and campaigns, its main rubric first.

    Without `store`, a rubric of the design that has no row yet is not given one.
    """
    as_row = Rubric.stored if store else Rubric.unsaved
    rubrics = [as_row(spec) for spec in study.design.rubrics]
    rubrics += [judge.whole_rubric for judge in active_judges(study)]
    rubrics += [campaign.rubric for campaign in study.campaigns.order_by("id")]
    by_key = {rubric.key: rubric for rubric in rubrics}
    return list(by_key.values())


def follow_study_file(study: Study, earlier: Design | None = None) -> list[str]:
    """Give a study the judges that its file names, and retire those that it no longer names.

    What was done by hand to a judge that the `earlier` design named too is left as it is. Returns
    notes on what might be unexpected.
    """
    judges_before = list(calling_judges(study))
    by_hand = _changed_by_hand(study, earlier) if earlier else {}
    study.judges.filter(origin=Judge.Origin.FILE).update(position=None)
    notes = []
    position = 0
    for spec, part, whole in _judges_of_design(study.design):
        judge = _get_or_create(study, spec, Rubric.stored(part), Rubric.stored(whole))
        role = _role(spec, part)
        if by_hand.get(role) == "retired":
            notes.append(
                f"The judge {spec.label} was retired, and stays so. "
                "To use it again, add it as a judge."
            )
            continue
        if by_hand.get(role) == "added again" and judge.position is not None:
            continue
        judge.origin = Judge.Origin.FILE
        judge.position = position
        judge.name = _free_name(judge, spec.label)
        judge.save(update_fields=["origin", "position", "name"])
        position += 1
        if any(_role_of(old) == role and old.endpoint != judge.endpoint for old in judges_before):
            notes.append(
                f"The judge {judge.name} has another server address, "
                "so it scores every item afresh."
            )
    for dropped in study.judges.filter(pk__in=[old.pk for old in judges_before], position=None):
        retire(dropped)
    # A model that scores several criteria has made each note several times.
    return list(dict.fromkeys(notes))


def rewind_judges(study: Study) -> None:
    """Have every judge go through the items from the start, to ask for any verdict it lacks."""
    study.judges.update(last_item=0, last_masked=0)


@transaction.atomic
def add_judge(
    study: Study, spec: JudgeSpec, rubric: Rubric | None = None, *, tuned: bool = False
) -> Judge:
    """Add a model as a judge of each criterion of a rubric, and return the judge of the first."""
    whole = rubric or _default_rubric(study, spec)
    if not whole.spec.measured_parts:
        raise FoilError(f"The rubric '{whole.spec.name}' has nothing that a judge can score.")
    added = []
    for part in whole.spec.measured_parts:
        added.append(
            add_criterion_judge(study, spec.on(part), Rubric.stored(part), whole, tuned=tuned)
        )
    return added[0]


@transaction.atomic
def add_criterion_judge(
    study: Study, spec: JudgeSpec, part: Rubric, whole: Rubric, *, tuned: bool = False
) -> Judge:
    """Add a judge of one criterion, or bring it back if it was retired, and return it.

    The study is reopened, so that the judge's calls are made.
    """
    problem = price_problem(study, spec.model)
    if problem:
        raise FoilError(problem)
    check_context(study, part.spec)
    reopen(study)
    judge = _get_or_create(study, study.design.with_study_parameters(spec), part, whole)
    if judge.position is None:
        judge.origin = Judge.Origin.ADDED
        judge.tuned = judge.tuned or tuned
        _activate(judge, spec.label)
    return judge


def imported_judge(study: Study, name: str, rubric: Rubric, whole: Rubric | None = None) -> Judge:
    """Return the judge that holds the scores imported under a name, and add it if it is new."""
    defaults = {
        "origin": Judge.Origin.IMPORTED,
        "rubric": rubric,
        "whole": None if whole == rubric else whole,
    }
    judge, is_new = study.judges.get_or_create(key=_imported_key(name, rubric), defaults=defaults)
    if is_new:
        _activate(judge, name)
    return judge


def retired_import(study: Study, name: str, rubric: Rubric) -> Judge | None:
    """Return the judge that was imported under a name, if it has been retired."""
    return study.judges.filter(key=_imported_key(name, rubric), position=None).first()


def _imported_key(name: str, rubric: Rubric) -> str:
    return content_key("imported judge", [name, rubric.key])


@transaction.atomic
def retire(judge: Judge) -> None:
    """Stop using a judge, and keep its verdicts.

    What it has not yet been asked is dropped, and would be asked for again if it returned.
    """
    lock(judge.study_id)
    Judge.objects.filter(pk=judge.pk).update(position=None, last_item=0, last_masked=0)
    # A call with a token is leased, and may yet be answered.
    unanswered = judge.verdicts.filter(
        state__in=[Verdict.State.WAITING, Verdict.State.FAILED], call__token=""
    )
    unanswered = unanswered.exclude(call__state=Call.State.DONE)
    for chunk in chunks(list(unanswered.values_list("id", "call_id")), _IDS_PER_QUERY):
        verdict_ids, call_ids = zip(*chunk, strict=True)
        Verdict.objects.filter(id__in=verdict_ids).delete()
        Call.objects.filter(id__in=call_ids, verdicts=None).only("id").delete()


def judge_key(spec: JudgeSpec, rubric: Rubric) -> str:
    """Return a key for all that decides a judge's verdicts: settings, prompt, rubric and server."""
    behaviour = spec.model_dump(exclude={"name", "unit"})
    return content_key("judge", [PROMPT_VERSION, behaviour, rubric.key, endpoint_hash(spec.model)])


def _judges_of_design(design: Design) -> list[tuple[JudgeSpec, RubricSpec, RubricSpec]]:
    """Return the settings, the part and the whole rubric of each judge that a design names."""
    judges = []
    for spec, whole in design.judging:
        judges += [(spec.on(part), part, whole) for part in whole.measured_parts]
    return judges


def _role(spec: JudgeSpec, part: RubricSpec) -> str:
    """Return a name for a judge that stays the same when its rubric's text or server changes."""
    return spec.model_dump_json(exclude={"name", "unit"}) + part.unit + "".join(part.criteria)


def _role_of(judge: Judge) -> str:
    return _role(judge.spec, judge.rubric.spec)


def _changed_by_hand(study: Study, earlier: Design) -> dict[str, _ChangeByHand]:
    """Return what a user has done to any of the judges of the earlier design, by their roles."""
    named_roles = {_role(spec, part) for spec, part, _ in _judges_of_design(earlier)}
    stored = study.judges.exclude(definition=None).select_related("rubric")
    stored_roles = {_role_of(judge) for judge in stored}
    # Of two active judges in one role, the first decides.
    origins = {_role_of(judge): judge.origin for judge in calling_judges(study).reverse()}
    changes: dict[str, _ChangeByHand] = {}
    for role in named_roles & stored_roles:
        if role not in origins:
            changes[role] = "retired"
        elif origins[role] != Judge.Origin.FILE:
            changes[role] = "added again"
    return changes


def _activate(judge: Judge, label: str) -> None:
    """Put a judge last among its study's active judges, under a name that is free."""
    last_position = judge.study.judges.aggregate(last=Max("position"))["last"] or 0
    judge.position = max(last_position + 1, _FIRST_ADDED_POSITION)
    judge.name = _free_name(judge, label)
    judge.save()


def _default_rubric(study: Study, spec: JudgeSpec) -> Rubric:
    """Return the study's rubric for the kind of item that a judge rates."""
    rubric = study.design.rubric_for(spec.unit)
    if rubric is None:
        raise FoilError(
            f"'{study.name}' has no pairs for a judge to rate. "
            "Import it with a pair, or name a rubric."
        )
    return Rubric.stored(rubric)


def _get_or_create(study: Study, spec: JudgeSpec, part: Rubric, whole: Rubric) -> Judge:
    """Return the stored judge that has these settings, and record `whole` as its rubric.

    A new one is not yet active. Examples that do not fit the rubric are refused.
    """
    _check_examples(spec, part, whole)
    defaults = {
        "rubric": part,
        "definition": spec.model_dump(),
        "endpoint": endpoint_hash(spec.model),
    }
    judge, _ = study.judges.get_or_create(key=judge_key(spec, part), defaults=defaults)
    # An edit of another criterion leaves this one's verdicts as they are.
    if judge.whole_rubric != whole:
        judge.whole = None if whole == part else whole
        judge.save(update_fields=["whole"])
    return judge


def _check_examples(spec: JudgeSpec, part: Rubric, whole: Rubric) -> None:
    """Refuse a judge with an example whose score, criterion or responses do not fit the rubric."""
    has_several_criteria = whole != part
    rates_pairs = part.spec.unit == "pair"
    for example in spec.examples:
        is_off_the_scale = part.spec.scale.from_cell(example.score) is None
        lacks_its_criterion = has_several_criteria and not example.criterion
        is_a_pair = example.second is not None
        if is_off_the_scale or lacks_its_criterion or is_a_pair != rates_pairs:
            message = (
                f"An example of the judge '{spec.label}' does not fit the rubric "
                f"'{part.spec.name}'."
            )
            if has_several_criteria:
                message += " With several criteria, each example names its 'criterion'."
            raise FoilError(message)


def _free_name(judge: Judge, label: str) -> str:
    """Return the label, with the rubric's name or a version added if another judge has it."""
    active = active_judges(judge.study).exclude(pk=judge.pk)
    others = [other for other in active if not _may_share_a_name(judge, other)]
    if any(other.name == label and other.rubric_id != judge.rubric_id for other in others):
        label = f"{label} ({judge.rubric.spec.name})"
    taken = {other.name for other in others}
    name = label
    version = 1
    while name in taken:
        version += 1
        name = f"{label} v{version}"
    return name


def _may_share_a_name(judge: Judge, other: Judge) -> bool:
    """Tell whether two judges answer different criteria of one rubric."""
    has_same_whole = judge.whole_id is not None and judge.whole_id == other.whole_id
    return has_same_whole and judge.rubric_id != other.rubric_id
