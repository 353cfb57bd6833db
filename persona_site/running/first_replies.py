"""Pausing a study whose first replies are nearly all useless, before the rest are paid for."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from generation.backends.providers import provider_for
from generation.models import Call, Study, Usage
from generation.queue.endpoints import note
from judges.models import Judge, Verdict
from judges.scoring.verdicts import is_readable
from persona_core.endings import ending_of

# How many replies are looked at, and what share of them must be useless.
ENOUGH = 20
NEARLY_ALL = 0.9
_USABLE = "usable"
_CURES = {
    "empty": (
        "It is probably spending its tokens on thinking. "
        "Raise {limit}, or lower its effort under 'parameters'."
    ),
    "cut off": "Raise {limit}.",
    "filtered": "The provider withholds them. Reword the prompts, or use another model.",
    "unreadable": "They state no score. Use another model as the judge, or another method.",
}


class _Reply(NamedTuple):
    """How one reply ended, and whose it is."""

    # The key of the tally that it counts in: a revision's or a judge's.
    work: str
    judge: Judge | None
    ending: str


def vet(study: Study, model: str, answered: list[int]) -> str | None:
    """Tally a model's newly answered calls, and return a cause if the study should pause.

    Each revision's replies, and each judge's, are decided on once. So resuming goes on regardless.
    """
    usage = Usage.objects.select_for_update().get(study=study, model=model)
    tallies = {work: Counter(tally) for work, tally in usage.first_replies.items()}
    decided = {work for work, tally in tallies.items() if tally.total() >= ENOUGH}
    cause = None
    for reply in _undecided_replies(study, answered, decided):
        tally = tallies.setdefault(reply.work, Counter())
        if tally.total() >= ENOUGH:
            continue
        tally[reply.ending] += 1
        if tally.total() == ENOUGH and ENOUGH - tally[_USABLE] >= NEARLY_ALL * ENOUGH:
            cause = _decide(study, model, reply.judge, tally) or cause
    if tallies != usage.first_replies:
        Usage.objects.filter(pk=usage.pk).update(first_replies=tallies)
    return cause


def _decide(study: Study, model: str, judge: Judge | None, tally: Counter[str]) -> str | None:
    """Return the cause for pausing on useless replies, or only leave a notice if they are free."""
    if judge:
        author = f"the judge {judge.name}"
        limit = "its 'max_tokens'"
    else:
        author = model
        limit = "'max_tokens' under 'decoding'"
    endings = [ending for ending, _ in tally.most_common() if ending != _USABLE]
    commonest = endings[0]
    text = (
        f"Of the first {ENOUGH} replies from {author}, {ENOUGH - tally[_USABLE]} were "
        f"{' or '.join(endings)}. {_CURES[commonest].format(limit=limit)}"
    )
    if provider_for(model).local and commonest != "empty":
        # It costs nothing, and a short limit is a usual way to try a study out.
        note(study.pk, [text])
        return None
    return f"{text} Resuming without a change pays for more of the same."


def _undecided_replies(study: Study, answered: list[int], decided: set[str]) -> Iterator[_Reply]:
    """Yield the answered calls of the revision, and of each judge, that is not yet decided on."""
    work = f"revision {study.revision_id}"
    if work not in decided:
        for call in Call.objects.filter(id__in=answered, kind=Call.Kind.GENERATE).order_by("id"):
            yield _Reply(work, None, _ending(call))

    for judge in study.judges.exclude(definition=None).exclude(position=None):
        work = f"judge {judge.pk}"
        if work in decided:
            continue
        call_ids = Verdict.objects.filter(call__in=answered, judge=judge).values("call")
        for call in Call.objects.filter(id__in=call_ids).order_by("id"):
            yield _Reply(work, judge, _ending_of_verdict(judge, call))


def _ending_of_verdict(judge: Judge, call: Call) -> str:
    """Return why no score can be read from a judge's reply, or that it is usable."""
    if is_readable(judge, call):
        return _USABLE
    ending = _ending(call)
    return "unreadable" if ending == _USABLE else ending


def _ending(call: Call) -> str:
    """Return whether a reply was filtered, empty, cut off or usable."""
    if "filtered" in call.flags:
        return "filtered"
    if not call.text.strip() and not call.refused:
        return "empty"
    return "cut off" if ending_of(call.finish_reason) == "cut_off" else _USABLE
