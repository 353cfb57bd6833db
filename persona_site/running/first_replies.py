"""Pausing a study whose first replies are nearly all useless, before the rest are paid for.

A tally counts replies by how they ended: usable, or one of the keys of `_CURES`.
"""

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
REPLIES_CHECKED = 20
USELESS_SHARE_TO_PAUSE = 0.9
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
    tally_key: str
    judge: Judge | None
    ending: str


def check_first_replies(study: Study, model: str, answered_ids: list[int]) -> str | None:
    """Add a model's new replies to its stored tallies, and return any cause to pause the study.

    There is a tally for each revision and for each judge. It is judged only once, when it becomes
    full, so a study that is resumed is not paused again for the same replies.
    """
    usage = Usage.objects.select_for_update().get(study=study, model=model)
    tallies = {key: Counter(tally) for key, tally in usage.first_replies.items()}
    decided = {key for key, tally in tallies.items() if tally.total() >= REPLIES_CHECKED}
    cause = None
    for reply in _undecided_replies(study, answered_ids, decided):
        tally = tallies.setdefault(reply.tally_key, Counter())
        if tally.total() >= REPLIES_CHECKED:
            continue
        tally[reply.ending] += 1
        is_full = tally.total() == REPLIES_CHECKED
        useless_count = REPLIES_CHECKED - tally[_USABLE]
        if is_full and useless_count >= USELESS_SHARE_TO_PAUSE * REPLIES_CHECKED:
            cause = _pause_cause_or_notify(study, model, reply.judge, tally) or cause
    if tallies != usage.first_replies:
        Usage.objects.filter(pk=usage.pk).update(first_replies=tallies)
    return cause


def _pause_cause_or_notify(
    study: Study, model: str, judge: Judge | None, tally: Counter[str]
) -> str | None:
    """Return the cause for pausing on a tally of useless replies.

    For a local model whose replies are not mostly empty, store a notice instead and return None.
    """
    if judge:
        author = f"the judge {judge.name}"
        limit = "its 'max_tokens'"
    else:
        author = model
        limit = "'max_tokens' under 'decoding'"
    endings = [ending for ending, _ in tally.most_common() if ending != _USABLE]
    commonest = endings[0]
    useless_count = REPLIES_CHECKED - tally[_USABLE]
    text = (
        f"Of the first {REPLIES_CHECKED} replies from {author}, {useless_count} were "
        f"{' or '.join(endings)}. {_CURES[commonest].format(limit=limit)}"
    )
    if provider_for(model).local and commonest != "empty":
        # It costs nothing, and a short limit is a usual way to try a study out.
        note(study.pk, [text])
        return None
    return f"{text} Resuming without a change pays for more of the same."


def _undecided_replies(
    study: Study, answered_ids: list[int], decided: set[str]
) -> Iterator[_Reply]:
    """Yield the replies among these calls, except those whose tally's key is in `decided`."""
    tally_key = f"revision {study.revision_id}"
    if tally_key not in decided:
        generated = Call.objects.filter(id__in=answered_ids, kind=Call.Kind.GENERATE)
        for call in generated.order_by("id"):
            yield _Reply(tally_key, None, _ending(call))

    # An imported judge has no definition, and a retired one has no position.
    for judge in study.judges.exclude(definition=None).exclude(position=None):
        tally_key = f"judge {judge.pk}"
        if tally_key in decided:
            continue
        call_ids = Verdict.objects.filter(call__in=answered_ids, judge=judge).values("call")
        for call in Call.objects.filter(id__in=call_ids).order_by("id"):
            yield _Reply(tally_key, judge, _ending_of_verdict(judge, call))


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
