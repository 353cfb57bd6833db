"""Pausing a study whose first replies are nearly all useless, before the rest are paid for."""

from collections import Counter
from collections.abc import Iterator

from generation.backends.providers import provider_for
from generation.models import Call, Study, Usage
from generation.queue.endpoints import note
from judges.models import Judge, Verdict
from judges.scoring.verdicts import is_readable
from persona_core.endings import ending_of

ENOUGH, NEARLY_ALL = 20, 0.9
_USABLE = "usable"
_CURES = {
    "empty": "It is probably spending its tokens on thinking. Raise {limit}, or lower its effort under 'parameters'.",
    "cut off": "Raise {limit}.",
    "filtered": "The provider withholds them. Reword the prompts, or use another model.",
    "unreadable": "They state no score. Use another model as the judge, or another method.",
}


def vet(study: Study, model: str, answered: list[int]) -> str | None:
    """Each revision's replies, and each judge's, are decided on once. So resuming goes on regardless."""
    usage = Usage.objects.select_for_update().get(study=study, model=model)
    tallies = {work: Counter(tally) for work, tally in usage.first_replies.items()}
    cause = None
    for work, judge, ending in _endings(
        study, answered, {w for w, t in tallies.items() if t.total() >= ENOUGH}
    ):
        if (tally := tallies.setdefault(work, Counter())).total() < ENOUGH:
            tally[ending] += 1
            if tally.total() == ENOUGH and ENOUGH - tally[_USABLE] >= NEARLY_ALL * ENOUGH:
                cause = _decide(study, model, judge, tally) or cause
    if tallies != usage.first_replies:
        Usage.objects.filter(pk=usage.pk).update(first_replies=tallies)
    return cause


def _decide(study: Study, model: str, judge: Judge | None, tally: Counter[str]) -> str | None:
    worst, limit = (
        tally.most_common(1)[0][0],
        "its 'max_tokens'" if judge else "'max_tokens' under 'decoding'",
    )
    found = " or ".join(ending for ending, _ in tally.most_common() if ending != _USABLE)
    text = (
        f"Of the first {ENOUGH} replies from {f'the judge {judge.name}' if judge else model}, "
        f"{ENOUGH - tally[_USABLE]} were {found}. {_CURES[worst].format(limit=limit)}"
    )
    if provider_for(model).local and worst != "empty":
        # It costs nothing, and a short limit is a usual way to try a study out.
        note(study.pk, [text])
        return None
    return f"{text} Resuming without a change pays for more of the same."


def _endings(
    study: Study, answered: list[int], decided: set[str]
) -> Iterator[tuple[str, Judge | None, str]]:
    if (generating := f"revision {study.revision_id}") not in decided:
        for call in Call.objects.filter(id__in=answered, kind=Call.Kind.GENERATE).order_by("id"):
            yield generating, None, _ending(call)
    for judge in study.judges.exclude(definition=None).exclude(position=None):
        if (judging := f"judge {judge.pk}") not in decided:
            verdicts = Verdict.objects.filter(call__in=answered, judge=judge).values("call")
            for call in Call.objects.filter(id__in=verdicts).order_by("id"):
                unread = "unreadable" if (ending := _ending(call)) == _USABLE else ending
                yield judging, judge, _USABLE if is_readable(judge, call) else unread


def _ending(call: Call) -> str:
    if "filtered" in call.flags:
        return "filtered"
    if not call.text.strip() and not call.refused:
        return "empty"
    return "cut off" if ending_of(call.finish_reason) == "cut_off" else _USABLE
