"""What a stored study already has of a planned one, and what its models have shown of their habits."""

from collections import Counter

from django.db.models import Count, Q

from generation.backends.providers import is_openai_compatible
from generation.models import Call, Item, Rubric, Study, Trial
from generation.models.trials import ItemQuerySet
from generation.pipeline.costs import AlreadyDone, Habits
from generation.queue.endpoints import known_capabilities
from generation.studyfile.load import LoadedStudy
from generation.studyfile.recipes import condition_key
from generation.studyfile.spec import JudgeSpec
from judges.models import Verdict
from judges.scoring.panel import judge_key
from persona_measures.rubrics.spec import RubricSpec
from persona_site.installation import upgrades as installation

_ENOUGH_TO_MEASURE, _MEASURED = 20, 1000


def items_left_behind(study: Study, edited: LoadedStudy) -> ItemQuerySet:
    wanted = {condition_key(levels, recipe.stored) for levels, recipe in edited.conditions}
    gone = [pk for pk, key in study.conditions.values_list("id", "key") if key not in wanted]
    touched = Q(first__condition__in=gone) | Q(second__condition__in=gone)
    touched |= Q(first__question__in=_unasked(study, edited)) | Q(
        first__repeat__gte=edited.spec.repeats
    )
    before, after = (
        pairs and (pairs.vary, pairs.levels) for pairs in (study.design.pairs, edited.spec.pairs)
    )
    return Item.objects.current(study).filter(
        touched if before == after else touched | Q(second__isnull=False)
    )


def generated(study: Study | None, planned: LoadedStudy) -> AlreadyDone:
    if study is None:
        return AlreadyDone()
    trials = Trial.objects.filter(
        study=study, state=Trial.State.DONE, repeat__lt=planned.spec.repeats
    )
    counts = (
        trials.exclude(question__in=_unasked(study, planned))
        .values_list("condition__key")
        .annotate(Count("id"))
    )
    checks = set(
        study.calls.filter(kind=Call.Kind.UPTAKE, state=Call.State.DONE).values_list(
            "key", flat=True
        )
    )
    return AlreadyDone(dict(counts), lambda wanted: wanted.key in checks)


def judged(
    study: Study | None, planned: LoadedStudy, judge: JudgeSpec, rubric: RubricSpec
) -> Counter[str]:
    """The verdicts that it has given, under "" and, for its self-checks, under "checks"."""
    if study is None:
        return Counter()
    given = Verdict.objects.filter(
        judge__study=study, judge__key=judge_key(judge, Rubric.unsaved(rubric))
    )
    given = given.exclude(state__in=[Verdict.State.WAITING, Verdict.State.FAILED])
    kept = given.filter(item__in=Item.objects.current(study)).exclude(
        item__in=items_left_behind(study, planned)
    )
    return Counter(
        {"": kept.filter(variant="").count(), "checks": kept.exclude(variant="").count()}
    )


def habits(study: Study | None, kind: Call.Kind, model: str) -> Habits:
    known = (
        known_capabilities(model).get("")
        if is_openai_compatible(model) and installation.is_there()
        else None
    )
    thinks = bool(known and known.thinking_room and not known.off_switch)
    if not study or not (usage := study.usage.filter(model=model).first()):
        return Habits(thinks)
    answered = study.calls.filter(model=model, kind=kind, state=Call.State.DONE).order_by("-id")
    lengths = list(answered.values_list("completion_tokens", flat=True)[:_MEASURED])
    if len(lengths) < _ENOUGH_TO_MEASURE:
        return Habits(thinks)
    return Habits(
        thinks, sum(lengths) / len(lengths), usage.cached_tokens / max(usage.prompt_tokens, 1)
    )


def _unasked(study: Study, planned: LoadedStudy) -> list[int]:
    return [
        pk
        for pk, key in study.questions.values_list("id", "key")
        if key not in planned.questions.rows
    ]
