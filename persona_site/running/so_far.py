"""What a stored study already has of a planned one, and what its models' replies have been like."""

from typing import NamedTuple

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
from persona_site.installation import upgrades

# The fewest and the most replies from which a model's usual length is worked out.
_MIN_REPLIES_MEASURED = 20
_MAX_REPLIES_MEASURED = 1000


class Judged(NamedTuple):
    """How many verdicts a judge has given on the items themselves, and in its self-checks."""

    verdicts: int
    checks: int
    # Whether its self-checks may still take another round.
    is_being_checked: bool = False


def items_left_behind(study: Study, edited: LoadedStudy) -> ItemQuerySet:
    """Return the study's current items that the edited study would no longer have."""
    kept_keys = {condition_key(levels, recipe.stored) for levels, recipe in edited.conditions}
    dropped = [pk for pk, key in study.conditions.values_list("id", "key") if key not in kept_keys]
    touched = Q(first__condition__in=dropped) | Q(second__condition__in=dropped)
    touched |= Q(first__question__in=_dropped_question_ids(study, edited))
    touched |= Q(first__repeat__gte=edited.spec.repeats)

    old_pairs = study.design.pairs
    new_pairs = edited.spec.pairs
    old_pairing = old_pairs and (old_pairs.vary, old_pairs.levels)
    new_pairing = new_pairs and (new_pairs.vary, new_pairs.levels)
    if old_pairing != new_pairing:
        touched |= Q(second__isnull=False)
    return Item.objects.current(study).filter(touched)


def generated(study: Study | None, planned: LoadedStudy) -> AlreadyDone:
    """Return which of the planned trials the stored study has done.

    That includes its checks of uptake, the calls that test whether a model took its persona up.
    """
    if study is None:
        return AlreadyDone()
    trials = Trial.objects.filter(
        study=study, state=Trial.State.DONE, repeat__lt=planned.spec.repeats
    )
    trials = trials.exclude(question__in=_dropped_question_ids(study, planned))
    count_by_condition = trials.values_list("condition__key").annotate(Count("id"))
    checks = study.calls.filter(kind=Call.Kind.UPTAKE, state=Call.State.DONE)
    check_keys = set(checks.values_list("key", flat=True))
    return AlreadyDone(dict(count_by_condition), lambda wanted: wanted.key in check_keys)


def judged(
    study: Study | None, planned: LoadedStudy, judge: JudgeSpec, rubric: RubricSpec
) -> Judged:
    """Count the verdicts that a judge has given on the items that the planned study keeps."""
    if study is None:
        return Judged(0, 0)
    key = judge_key(judge, Rubric.unsaved(rubric))
    verdicts = (
        Verdict.objects.filter(judge__study=study, judge__key=key)
        .exclude(state__in=[Verdict.State.WAITING, Verdict.State.FAILED])
        .filter(item__in=Item.objects.current(study))
        .exclude(item__in=items_left_behind(study, planned))
    )
    return Judged(
        verdicts=verdicts.filter(variant="").count(),
        checks=verdicts.exclude(variant="").count(),
        is_being_checked=study.judges.filter(key=key, check_rounds__isnull=False).exists(),
    )


def habits(study: Study | None, kind: Call.Kind, model: str) -> Habits:
    """Return whether a model always thinks and, if the study has enough replies, their averages.

    Those are a reply's length in tokens, and the share of its prompt that the provider had cached.
    """
    thinks = _always_thinks(model)
    usage = study.usage.filter(model=model).first() if study else None
    if study is None or usage is None:
        return Habits(thinks)
    answered = study.calls.filter(model=model, kind=kind, state=Call.State.DONE).order_by("-id")
    lengths = list(answered.values_list("completion_tokens", flat=True)[:_MAX_REPLIES_MEASURED])
    if len(lengths) < _MIN_REPLIES_MEASURED:
        return Habits(thinks)
    mean_length = sum(lengths) / len(lengths)
    cached_share = usage.cached_tokens / max(usage.prompt_tokens, 1)
    return Habits(thinks, mean_length, cached_share)


def _always_thinks(model: str) -> bool:
    """Tell whether a model has been found to think, with no way to turn that off."""
    if not is_openai_compatible(model) or not upgrades.make_ready_if_it_exists():
        return False
    # The empty key is for requests with no extra parameters.
    known = known_capabilities(model).get("")
    return bool(known and known.thinking_room and not known.off_switch)


def _dropped_question_ids(study: Study, planned: LoadedStudy) -> list[int]:
    """Return the ids of the stored questions that the planned study does not ask."""
    stored = study.questions.values_list("id", "key")
    return [pk for pk, key in stored if key not in planned.questions.rows]
